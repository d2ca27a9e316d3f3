// Unpacks the table that report.py wrote. A column is unpacked when it is first used.

import { parseNumber } from "./format.js";

const ARRAYS = { uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, float64: Float64Array };

// Each is one division of whole numbers, as in measures.py, and so gives the table's value to the last bit.
const MEASURES = {
  support: (a, _x, _y, n) => a / n,
  confidence: (a, x) => a / x,
  lift: (a, x, y, n) => (a * n) / (x * y),
  leverage: (a, x, y, n) => (a * n - x * y) / (n * n),
  jaccard: (a, x, y) => a / (x + y - a),
  conviction: (a, x, y, n) => (x * (n - y)) / (n * (x - a)),
  odds_ratio: (a, x, y, n) => (a * (n - x - y + a)) / ((x - a) * (y - a)),
};

export function unpacked({ type, data, constant }, length) {
  const text = atob(data ?? constant);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const values = new ARRAYS[type](bytes.buffer);
  return constant ? new ARRAYS[type](length).fill(values[0]) : values;
}

/**
 * A side has `offsets` into its item `codes`. A number has `values`, with NaN where one is missing.
 * Text, and a number that no double holds, has ascending `texts` and `codes` into them.
 */
class Column {
  #packed;
  #table;
  #cache = {};

  constructor(packed, table) {
    const { name, label, format, meaning, kind, texts } = packed;
    Object.assign(this, { name, label, format, meaning, kind, texts });
    // How a verdict reads on the page.
    this.wording = (text) => (format === "verdict" && table.verdicts[text]) || text;
    this.#packed = packed;
    this.#table = table;
  }

  get offsets() {
    this.#cache.offsets ??= this.#offsets();
    return this.#cache.offsets;
  }

  get codes() {
    const length = this.kind === "items" ? this.offsets.at(-1) : this.#table.length;
    this.#cache.codes ??= unpacked(this.#packed.codes, length);
    return this.#cache.codes;
  }

  get values() {
    this.#cache.values ??= this.#values();
    return this.#cache.values;
  }

  itemsOf(row) {
    return Array.from(this.codes.subarray(this.offsets[row], this.offsets[row + 1]));
  }

  #offsets() {
    const sizes = unpacked(this.#packed.sizes, this.#table.length);
    const offsets = new Uint32Array(sizes.length + 1);
    for (let row = 0; row < sizes.length; row++) offsets[row + 1] = offsets[row] + sizes[row];
    return offsets;
  }

  #values() {
    const { length, columns } = this.#table;
    if (this.#packed.values) return unpacked(this.#packed.values, length);
    if (this.texts) {
      const numbers = this.texts.map((text) => parseNumber(text));
      return Float64Array.from(this.codes, (code) => numbers[code] ?? NaN);
    }
    const [a, n] = ["count", "n"].map((name) => columns.get(name).values);
    const sideCounts = (side) =>
      columns.get(side)?.kind === "items" ? columns.get(`${side}_count`).values : n;
    const [x, y] = ["antecedent", "consequent"].map(sideCounts);
    const measure = MEASURES[this.name];
    return new Float64Array(length).map((_, row) => measure(a[row], x[row], y[row], n[row]));
  }
}

export function openTable(data) {
  const table = { ...data, columns: new Map() };
  for (const packed of data.columns) table.columns.set(packed.name, new Column(packed, table));
  table.sides = [...table.columns.values()].filter((column) => column.kind === "items");
  table.patterns = data.patterns && unpacked(data.patterns, data.length);
  table.patternSizes = [];
  for (const pattern of table.patterns ?? [])
    table.patternSizes[pattern] = (table.patternSizes[pattern] ?? 0) + 1;
  return table;
}
