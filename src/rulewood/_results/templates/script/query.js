// The rows of a view, in its order.

import { unpacked } from "./columns.js";

const sortedOrders = new Map();

const allRows = (table) => new Uint32Array(table.length).map((_, row) => row);

/** `charted` are the rows that meet every condition but the chart's own; `rows` meet that too. */
export function runQuery(table, items, view) {
  const key = view.sort && `${view.descending} ${view.sort.name}`;
  if (!sortedOrders.has(key)) sortedOrders.set(key, orderOf(table, items, view));
  const [spots, others] = [true, false].map((isSpot) =>
    view.conditions.filter(({ spot }) => !!spot === isSpot),
  );
  const charted = others.reduce(passing, sortedOrders.get(key));
  const { rows, hasExact } = exactFirst(table, view, spots.reduce(passing, charted));
  return {
    charted,
    hasExact,
    ...(table.patterns ? gathered(table, rows) : { rows, patternCount: rows.length }),
  };
}

/** Whoever names two or more items, and no order, is looking for the rule that has just those. */
function exactFirst({ sides }, { conditions, sort }, rows) {
  const named = new Set(conditions.flatMap(({ item }) => item ?? [])).size;
  if (sort || named < 2) return { rows };
  const isExact = (row) =>
    sides.reduce((size, { offsets }) => size + offsets[row + 1] - offsets[row], 0) === named;
  const exact = passing(rows, { test: isExact });
  const ordered = new Uint32Array(rows.length);
  ordered.set(exact);
  ordered.set(passing(rows, { test: (row) => !isExact(row) }), exact.length);
  return { rows: ordered, hasExact: exact.length > 0 };
}

function passing(rows, { test }) {
  const kept = new Uint32Array(rows.length);
  let count = 0;
  for (let at = 0; at < rows.length; at++) if (test(rows[at])) kept[count++] = rows[at];
  return kept.subarray(0, count);
}

/** As the table's own sort has it: missing values are last either way, and ties keep the table's order. */
function orderOf(table, items, { sort, descending }) {
  if (!sort) return table.opening.rows ? unpacked(table.opening.rows, table.length) : allRows(table);
  const sign = descending ? -1 : 1;
  if (sort.kind === "items") {
    const compare = itemsComparison(sort, items.ranks);
    return allRows(table).sort((a, b) => sign * compare(a, b) || a - b);
  }
  const keys = sort.texts ? sort.codes : sort.values;
  const values = sort.kind === "number" ? sort.values : undefined;
  const isMissing = (row) => (values ? Number.isNaN(values[row]) : keys[row] === sort.texts.length);
  const known = passing(allRows(table), { test: (row) => !isMissing(row) });
  const order = new Uint32Array(table.length);
  order.set(known.sort((a, b) => sign * (keys[a] - keys[b]) || a - b));
  order.set(passing(allRows(table), { test: isMissing }), known.length);
  return order;
}

function itemsComparison({ offsets, codes }, ranks) {
  return (a, b) => {
    let [left, right] = [offsets[a], offsets[b]];
    for (; left < offsets[a + 1] && right < offsets[b + 1]; left++, right++) {
      if (codes[left] !== codes[right]) return ranks[codes[left]] - ranks[codes[right]];
    }
    return offsets[a + 1] - left - (offsets[b + 1] - right);
  };
}

/** Each rule's groups together, at the place of the first of them. */
function gathered({ patterns, patternSizes }, rows) {
  const sizes = new Uint32Array(patternSizes.length);
  const met = [];
  for (const row of rows) if (sizes[patterns[row]]++ === 0) met.push(patterns[row]);
  const nextPlaces = new Uint32Array(sizes.length);
  let place = 0;
  for (const pattern of met) {
    nextPlaces[pattern] = place;
    place += sizes[pattern];
  }
  const together = new Uint32Array(rows.length);
  for (const row of rows) together[nextPlaces[patterns[row]]++] = row;
  return { rows: together, patternCount: met.length };
}
