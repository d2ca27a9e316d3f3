// The rows of the view as CSV, with every column and every digit.

import { element } from "./dom.js";

// As in writing.py: an apostrophe keeps a spreadsheet from running a cell, and any separator is quoted.
const FORMULA = /^'*\s*[-+=@]/;
const NEEDS_QUOTES = /[",;|\t\r\n]|^\s|\s$/;
// Text that a spreadsheet would turn into another number or a date, such as 007, 1E5, 3-4 or MAR1.
const MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*";
const CONVERTED = new RegExp(
  `^[ .(]*\\d[\\d .,:/%)e+-]*(${MONTH}[\\d ,/-]*)?$|^${MONTH}[ /-]?\\d[\\d ,/-]*$`,
  "i",
);
const UNHARMED = /^([-+]*|0|-?[1-9]\d{0,10})$/;

const quoted = (text) => (NEEDS_QUOTES.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

function keptAsText(text) {
  const isAtRisk = FORMULA.test(text) || CONVERTED.test(text.replace(/^'+/, ""));
  return quoted(isAtRisk && !UNHARMED.test(text) ? `'${text}` : text);
}

function csvNumber(value, decimal) {
  if (Number.isFinite(value)) return `${value}`.replace(".", decimal);
  return Number.isNaN(value) ? "" : keptAsText(value > 0 ? "inf" : "-inf");
}

/** A function from a row to its cell. */
function cellWriter(table, items, name, decimal) {
  const column = table.columns.get(name) ?? table.columns.get(table.labelColumns[name]);
  if (column.kind === "items") {
    const spelled = column.name === name ? items.spelledIds : items.spelledLabels;
    const inBraces = (codes) => `{${codes.map((code) => spelled[code]).join(", ")}}`;
    return (row) => quoted(inBraces(column.itemsOf(row)));
  }
  if (!column.texts) return (row) => csvNumber(column.values[row], decimal);
  // A spreadsheet keeps 15 digits of a number, and so would change a long id.
  const isSafe = (text) => column.kind !== "text" && /^-?\d/.test(text) && !/^-?\d{16}/.test(text);
  const safely = (text) => (column.kind === "number" ? text.replace(".", decimal) : quoted(text));
  const cells = column.texts.map((text) => (isSafe(text) ? safely(text) : keptAsText(text)));
  return (row) => cells[column.codes[row]] ?? "";
}

/** The report's title if it was given one, else the name of its file. */
function fileName({ title, noun }) {
  const stem = () => decodeURIComponent(location.pathname.split("/").at(-1)).replace(/\.html?$/i, "");
  const name = (title ?? stem()).replace(/[\s\p{Cc}\\/:*?"<>|]+/gu, " ").trim();
  return `${name.slice(0, 100) || `${noun}s`}.csv`;
}

/** A spreadsheet with decimal commas takes semicolons between its cells. */
export function downloadCsv(table, items, rows, decimal) {
  const separator = decimal === "," ? ";" : ",";
  const writers = table.exported.map((name) => cellWriter(table, items, name, decimal));
  const lines = Array.from(rows, (row) => `${writers.map((write) => write(row)).join(separator)}\r\n`);
  // Excel takes a file for UTF-8 only if it starts with a byte order mark.
  const header = `\ufeff${table.exported.map(keptAsText).join(separator)}\r\n`;
  const href = URL.createObjectURL(new Blob([header, lines.join("")], { type: "text/csv;charset=utf-8" }));
  element("a", { href, download: fileName(table) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
