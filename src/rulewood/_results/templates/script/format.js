// Numbers as people read and type them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const whole = formatter({ maximumFractionDigits: 0 });
const oneDecimal = formatter({ minimumFractionDigits: 1, maximumFractionDigits: 1 });
const twoDecimals = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const twoDigits = formatter({ minimumSignificantDigits: 2, maximumSignificantDigits: 2 });
const fourDigits = formatter({ maximumSignificantDigits: 4 });
const DECIMAL = /^([-+]?(?:\d+\.?\d*|\.\d+))(?:e([-+]?\d+))?$/i;

function percentage(share) {
  const percent = 100 * share;
  if (share === 0 || share === 1) return whole(percent);
  if (share < 1 && percent >= 99.95) return ">99.9";
  return Math.abs(percent) < 0.995 ? twoDigits(percent) : oneDecimal(percent);
}

function anyNumber(value) {
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e15)) return value.toExponential(1);
  return size < 1000 ? fourDigits(value) : whole(value);
}

function timesDigits(value) {
  if (value >= 9.995) return value >= 1000 ? whole : oneDecimal;
  return value > 0 && value < 0.1 ? twoDigits : twoDecimals;
}

const FORMATS = {
  count: whole,
  share: (value) => `${percentage(value)}%`,
  points: (value) => `${value > 0 ? "+" : ""}${oneDecimal(100 * value)} pts`,
  difference: (value) => `${value > 0 ? "+" : ""}${twoDecimals(value)}`,
  times: (value) => `${timesDigits(value)(value)}×`,
  chance: (value) => (value < 0.001 ? "<0.001" : twoDigits(value)),
  money: twoDecimals,
  number: anyNumber,
  // A user's number may be a year, a code or a price, so it keeps its digits unless they are very many.
  given: (value) => (Number.isInteger(value) || `${value}`.length < 12 ? `${value}` : anyNumber(value)),
};

export const isPercentage = (column) => column.format === "share" || column.format === "points";

export const unitOf = ({ format }) => ({ share: "%", points: "pts" })[format] ?? "";

export const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

export const countText = whole;

export function numberText(value, format) {
  if (Number.isNaN(value)) return "–";
  if (!Number.isFinite(value)) return value > 0 ? "∞" : "-∞";
  return (FORMATS[format] ?? anyNumber)(value);
}

export function cellText(column, row) {
  if (!column.texts) return numberText(column.values[row], column.format);
  return column.wording(column.texts[column.codes[row]] ?? "–");
}

/** A number as Python writes it, times a power of ten. Moving the point is exact: 57% is just 0.57. */
export function parseNumber(text, power = 0) {
  if (/^[-+]?inf(inity)?$/i.test(text)) return text.startsWith("-") ? -Infinity : Infinity;
  const parts = DECIMAL.exec(text);
  return parts ? Number(`${parts[1]}e${Number(parts[2] ?? 0) + power}`) : NaN;
}

/** What was typed in a filter, as the address holds it; or undefined if it is no number. */
export function boundFromTyped(typed, column) {
  let text = typed.replace(/[\s%×]/g, "");
  // The page itself prints 1,000 for a thousand; any other comma is a decimal one.
  text = /^-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(text) ? text.replaceAll(",", "") : text.replace(",", ".");
  if (Number.isNaN(parseNumber(text))) return undefined;
  return isPercentage(column) ? `${parseNumber(text, -2)}` : text;
}

export const typedFromBound = (bound, column) => (isPercentage(column) ? `${parseNumber(bound, 2)}` : bound);
