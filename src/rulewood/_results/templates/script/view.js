// The view lives in the address: its conditions, its order and its columns.

import { ignored, readCondition } from "./conditions.js";

export const addressParameters = () => new URLSearchParams(location.hash.slice(1));

/** Changes the address. With `replace`, as while typing, the Back button skips the earlier view. */
export function writeAddress(change, replace) {
  const parameters = addressParameters();
  change(parameters);
  const address = new URL(location.href);
  address.hash = parameters.toString();
  if (address.href !== location.href) history[replace ? "replaceState" : "pushState"](null, "", address);
}

export function removeParameter(parameters, key, value) {
  const others = parameters.getAll(key).filter((other) => other !== value);
  parameters.delete(key);
  for (const other of others) parameters.append(key, other);
}

export function addParameter(parameters, key, value) {
  if (!parameters.getAll(key).includes(value)) parameters.append(key, value);
}

export function readView(table, items) {
  const parameters = addressParameters();
  const entries = [];
  for (const [key, value] of parameters) {
    if (["sort", "show", "hide"].includes(key)) {
      if (!table.columns.has(value)) entries.push(ignored(key, value, "this report has no such column"));
    } else if (key === "order") {
      if (!/^(a|de)scending$/.test(value)) entries.push(ignored(key, value, "write ascending or descending"));
    } else if (key !== "ids") {
      entries.push({ key, value, ...readCondition(table, items, key, value) });
    }
  }
  const conditions = entries.filter((entry) => entry.test);
  const sort = table.columns.get(parameters.get("sort"));
  // A column that is filtered or sorted by shows without being asked for.
  const names = new Set([
    ...table.first,
    ...parameters.getAll("show"),
    ...conditions.map((condition) => condition.column?.name),
    sort?.name,
  ]);
  const hidden = parameters.getAll("hide");
  const columns = [...names].map((name) => table.columns.get(name));
  return {
    conditions,
    problems: entries.flatMap((entry) => entry.problem ?? []),
    sort,
    showsIds: parameters.has("ids"),
    descending: parameters.get("order") !== "ascending",
    columns: columns.filter((column) => column && (column.kind === "items" || !hidden.includes(column.name))),
  };
}
