// A box that suggests items as one types, and adds the chosen one to the filter.

import { element } from "./dom.js";
import { counted, countText } from "./format.js";
import { addParameter } from "./view.js";

const MOST_SUGGESTIONS = 10;

/** In how many of these rows' rules each item is, on these sides. */
function itemUses({ table, items }, rows, sides) {
  const uses = new Uint32Array(items.ids.length);
  const seen = new Set();
  for (const row of rows) {
    if (table.patterns && seen.size === seen.add(table.patterns[row]).size) continue;
    for (const { offsets, codes } of sides) {
      for (let at = offsets[row]; at < offsets[row + 1]; at++) uses[codes[at]]++;
    }
  }
  return uses;
}

export function itemPicker(app, key, caption, sides) {
  const { table, items, update } = app;
  const list = element("ul", {
    id: `${key}-suggestions`,
    role: "listbox",
    "aria-label": "Items",
    hidden: "",
  });
  const box = element("input", {
    id: `${key}-picker`,
    type: "text",
    role: "combobox",
    placeholder: "Type an item",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    "aria-autocomplete": "list",
    "aria-expanded": "false",
    "aria-controls": list.id,
    input: suggest,
    click: suggest,
    blur: leave,
    keydown,
  });
  // Or the box would lose the focus, and the list close, before the click.
  list.addEventListener("mousedown", (event) => event.preventDefault());
  let counting; // the rows of the view that `uses` is of
  let uses;
  let suggested = [];
  let active = -1;

  function suggest() {
    if (counting !== app.rows()) [counting, uses] = [app.rows(), itemUses(app, app.rows(), sides)];
    const found = items.resembling(box.value, uses);
    suggested = found.slice(0, MOST_SUGGESTIONS);
    const rest = found.length
      ? `${countText(found.length - suggested.length)} more: keep typing`
      : "No such item";
    list.replaceChildren(...suggested.map(option));
    if (found.length > suggested.length || !found.length) list.append(element("li", { class: "note" }, rest));
    list.hidden = false;
    box.setAttribute("aria-expanded", true);
    activate(box.value.trim() && suggested.length ? 0 : -1);
  }

  function option(code, at) {
    const [id, name] = [items.ids[code], items.names[code]];
    return element(
      "li",
      { id: `${list.id}-${at}`, role: "option", click: () => choose(code) },
      element("span", {}, element("bdi", {}, name), " ", id === name ? undefined : element("code", {}, id)),
      element("span", { class: "note" }, counted(uses[code], table.noun)),
    );
  }

  function activate(at) {
    active = at;
    for (const place of suggested.keys()) list.children[place].setAttribute("aria-selected", place === at);
    box.setAttribute("aria-activedescendant", at < 0 ? "" : list.children[at].id);
  }

  function close() {
    list.hidden = true;
    box.setAttribute("aria-expanded", false);
    activate(-1);
  }

  /** A word must not stay in the box, where it would pass for a filter. */
  function leave() {
    const [best] = box.value.trim() ? suggested : [];
    const isWhole = best !== undefined && items.isCalled(best, box.value);
    if (isWhole) return choose(best);
    box.value = "";
    close();
  }

  function choose(code) {
    box.value = "";
    close();
    update((parameters) => addParameter(parameters, key, items.ids[code]));
  }

  function keydown(event) {
    if (event.key === "Tab" && active >= 0) choose(suggested[active]);
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || !(step || event.key === "Enter" || event.key === "Escape")) return;
    event.preventDefault();
    if (event.key === "Escape") close();
    else if (list.hidden) suggest();
    else if (step) activate(Math.min(Math.max(active + step, 0), suggested.length - 1));
    else if (active >= 0) choose(suggested[active]);
  }

  return element(
    "div",
    { class: "field" },
    element("label", { class: "caption", for: box.id }, ...caption),
    box,
    list,
  );
}
