// The panel of filters: items, choices such as the store, and ranges of numbers.

import { byId, element, headingOf, optionFor } from "./dom.js";
import { boundFromTyped, isPercentage, typedFromBound } from "./format.js";
import { itemPicker } from "./picker.js";

const MOST_CHOICES = 50;
const FIRST_RANGES = 4;

export class Filters {
  #choices = new Map();
  #bounds = new Map();
  #chosenRange;

  constructor(app) {
    const { table, update } = app;
    this.update = update;
    const columns = [...table.columns.values()];
    const isGroup = (column) => table.groups.includes(column.name);
    const isChoice = (column) =>
      isGroup(column) || (column.kind !== "number" && column.texts?.length <= MOST_CHOICES);
    const isRules = table.sides.length > 1;
    byId("pickers").append(
      itemPicker(app, "item", [isRules ? "Item, on either side" : "Item"], table.sides),
      ...(isRules ? table.sides : []).map((side) => itemPicker(app, side.name, headingOf(side), [side])),
      ...columns.filter(isChoice).map((column) => this.#choice(column)),
    );

    const adder = byId("add-range");
    const numbers = columns.filter((column) => column.kind === "number");
    adder.append(new Option("Another number…", ""), ...numbers.map(optionFor));
    adder.addEventListener("change", () => this.#chooseRange(numbers[adder.selectedIndex - 1]));
    const first = table.first.map((name) => table.columns.get(name));
    const ranged = first.filter((column) => column.kind === "number" && !isGroup(column));
    for (const column of ranged.slice(0, FIRST_RANGES)) this.#addRange(column);
    byId("more-filters").open = matchMedia("(min-width: 1001px)").matches;
  }

  /** Arrow keys choose every number on their way, so a range that was left empty gives way to the next. */
  #chooseRange(column) {
    const boxes = [...(this.#chosenRange?.elements ?? [])];
    if (boxes.every((box) => !box.value)) {
      for (const box of boxes) this.#bounds.delete(box.name);
      this.#chosenRange?.remove();
    }
    this.#chosenRange = column && this.#addRange(column);
  }

  show({ conditions }, isTyping) {
    const values = new Map(conditions.map(({ key, value }) => [key, value]));
    for (const { key, column } of conditions) if (column && !key.startsWith("is_")) this.#addRange(column);
    for (const [key, select] of this.#choices) {
      select.selectedIndex = [...select.options].findIndex((option, at) =>
        values.has(key) ? at > 0 && option.value === values.get(key) : true,
      );
    }
    for (const [key, { box, column }] of isTyping ? [] : this.#bounds) {
      box.value = values.has(key) ? typedFromBound(values.get(key), column) : "";
      box.removeAttribute("aria-invalid");
    }
  }

  #choice(column) {
    const key = `is_${column.name}`;
    const change = () =>
      this.update((parameters) =>
        select.selectedIndex ? parameters.set(key, select.value) : parameters.delete(key),
      );
    const select = element("select", { name: key, change }, new Option("All"));
    const hasMissing = column.codes.includes(column.texts.length);
    for (const text of new Set(hasMissing ? [...column.texts, ""] : column.texts)) {
      select.append(
        new Option((column.format === "verdict" ? text.replace("_", " ") : text) || "(none)", text),
      );
    }
    this.#choices.set(key, select);
    return element(
      "label",
      { class: "field" },
      element("span", { class: "caption" }, ...headingOf(column)),
      select,
    );
  }

  /** Gives the new fields, or nothing if the column has them already. */
  #addRange(column) {
    if (this.#bounds.has(`min_${column.name}`)) return undefined;
    const boxes = [this.#bound(column, "min", "at least"), this.#bound(column, "max", "at most")];
    const caption = element("legend", { class: "caption" }, ...headingOf(column));
    const range = element(
      "fieldset",
      { class: "field" },
      caption,
      element("div", { class: "range" }, ...boxes),
    );
    return byId("ranges").appendChild(range);
  }

  #bound(column, end, words) {
    const key = `${end}_${column.name}`;
    let isFirstEdit = true;
    const input = () => {
      const bound = boundFromTyped(box.value, column);
      box.setAttribute("aria-invalid", bound === undefined && box.value.trim() !== "");
      const change = (parameters) =>
        bound === undefined ? parameters.delete(key) : parameters.set(key, bound);
      this.update(change, { isTyping: true, replace: !isFirstEdit });
      isFirstEdit = false;
    };
    const box = element("input", {
      type: "text",
      name: key,
      autocomplete: "off",
      placeholder: isPercentage(column) ? `${words}, %` : words,
      "aria-label": `${column.label} (${column.name}), ${words}${isPercentage(column) ? ", in percent" : ""}`,
      input,
      blur: () => {
        isFirstEdit = true;
      },
    });
    this.#bounds.set(key, { box, column });
    return box;
  }
}
