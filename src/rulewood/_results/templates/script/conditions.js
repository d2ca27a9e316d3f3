// Turns one key and value of the address into a condition: its `words`, and a `test` of a row.

import { numberText, parseNumber, typedFromBound, unitOf } from "./format.js";

const INTEGER = /^-?\d+$/;

/** A condition may have a `problem` to report. One that cannot be understood has nothing else. */
export function readCondition(table, items, key, value) {
  const sides = key === "item" ? table.sides : table.sides.filter((side) => side.name === key);
  if (sides.length) return itemCondition(sides, items, key, value);
  if (key === "spot") return spotCondition(table, value);
  const [, prefix, name] = /^(min|max|is)_(.*)$/s.exec(key) ?? [];
  const column = table.columns.get(name);
  if (!prefix) return ignored(key, value, "the page knows no such filter");
  if (!column) return ignored(key, value, `this report has no column “${name}”`);
  if (prefix === "is" && column.texts) return choiceCondition(column, value);
  if (prefix === "is") return ignored(key, value, `“${name}” has no values to choose from`);
  if (column.kind !== "number") return ignored(key, value, `“${name}” holds no numbers`);
  if (Number.isNaN(parseNumber(value))) return ignored(key, value, `“${value}” is not a number`);
  return boundCondition(column, prefix === "min", value);
}

export const ignored = (key, value, reason) => ({ problem: `“${key}=${value}” was ignored: ${reason}.` });

function itemCondition(sides, items, key, name) {
  const codes = items.named(name);
  const wanted = new Uint8Array(items.ids.length);
  for (const code of codes) wanted[code] = 1;
  const lists = sides.map(({ offsets, codes }) => ({ offsets, codes }));
  const test = (row) => {
    for (const { offsets, codes } of lists) {
      for (let at = offsets[row]; at < offsets[row + 1]; at++) if (wanted[codes[at]]) return true;
    }
    return false;
  };
  const words = `${key === "item" ? "Item" : sides[0].label}: ${codes.length === 1 ? items.names[codes[0]] : name}`;
  if (codes.length) return { words, test, item: codes[0] };
  const near = items.resembling(name).slice(0, 3);
  const advice = near.length
    ? ` Did you mean ${near.map((code) => `“${items.names[code]}”`).join(" or ")}?`
    : "";
  return { words, test, problem: `No item in this report is called “${name}”.${advice}` };
}

function choiceCondition(column, value) {
  const { codes, texts } = column;
  const wanted = [...texts, ""].map((text) => text === value);
  return {
    column,
    words: `${column.label}: ${column.wording(value) || "(none)"}`,
    test: (row) => wanted[codes[row]],
  };
}

function boundCondition(column, isMin, text) {
  const bound = parseNumber(text);
  const words = `${column.label}: at ${isMin ? "least" : "most"} ${typedFromBound(text, column)}${unitOf(column)}`;
  const passes = (value, limit) => (isMin ? value >= limit : value <= limit);
  if (!column.texts) {
    const { values } = column;
    return { column, words, test: (row) => passes(values[row], bound) };
  }
  // A long integer does not fit a double.
  const wanted = column.texts.map((cell) =>
    INTEGER.test(cell) && INTEGER.test(text)
      ? passes(BigInt(cell), BigInt(text))
      : passes(parseNumber(cell), bound),
  );
  const { codes } = column;
  return { column, words, test: (row) => wanted[codes[row]] };
}

/** A spot of the chart is the least and the most of its x, and then of its y. */
function spotCondition(table, value) {
  const bounds = value.split(",").map((text) => parseNumber(text));
  if (bounds.length !== 4 || bounds.some(Number.isNaN))
    return ignored("spot", value, "it needs four numbers");
  const [x, y] = [table.chart.x, table.chart.y].map((name) => table.columns.get(name));
  const [left, right, bottom, top] = bounds;
  const span = (column, ...ends) =>
    `${column.label} ${[...new Set(ends.map((end) => numberText(end, column.format)))].join(" to ")}`;
  const [xs, ys] = [x.values, y.values];
  return {
    spot: bounds,
    words: `Dot: ${span(x, left, right)}, ${span(y, bottom, top)}`,
    test: (row) => xs[row] >= left && xs[row] <= right && ys[row] >= bottom && ys[row] <= top,
  };
}
