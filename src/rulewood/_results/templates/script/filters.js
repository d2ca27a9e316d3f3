// The panel of filters: items, choices such as the store, and ranges of numbers.

import { byId, element, headingOf, optionFor } from "./dom.js";
import { boundFromTyped, isPercentage, typedFromBound, unitOf } from "./format.js";
import { itemPicker } from "./picker.js";

const MOST_CHOICES = 50;
const FIRST_RANGES = 4;
const SIGNS = { min: /^\s*(>=?|≥)/, max: /^\s*(<=?|≤)/ };

export class Filters {
  #choices = new Map();
  #bounds = new Map();
  #chosenRange;
  #hints = 0;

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
    for (const [key, { box, column, hint }] of isTyping ? [] : this.#bounds) {
      box.value = values.has(key) ? typedFromBound(values.get(key), column) : "";
      box.removeAttribute("aria-invalid");
      hint.textContent = "";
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
      select.append(new Option(column.wording(text) || "(none)", text));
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
    const hint = element("p", { id: `hint-${this.#hints++}`, class: "hint", role: "status" });
    const boxes = [this.#bound(column, "min", "at least", hint), this.#bound(column, "max", "at most", hint)];
    const caption = element("legend", { class: "caption" }, ...headingOf(column));
    const range = element("div", { class: "range" }, ...boxes);
    return byId("ranges").appendChild(element("fieldset", { class: "field" }, caption, range, hint));
  }

  #bound(column, end, words, hint) {
    const key = `${end}_${column.name}`;
    let isFirstEdit = true;
    const input = () => {
      const bound = boundFromTyped(box.value.replace(SIGNS[end], ""), column);
      const isInvalid = bound === undefined && box.value.trim() !== "";
      box.setAttribute("aria-invalid", isInvalid);
      hint.textContent = isInvalid ? faultOf(box.value.trim(), column, end) : adviceOn(bound, column);
      if (isInvalid) return;
      const change = (parameters) =>
        bound === undefined ? parameters.delete(key) : parameters.set(key, bound);
      this.update(change, { isTyping: true, replace: !isFirstEdit });
      isFirstEdit = false;
    };
    const box = element("input", {
      type: "text",
      name: key,
      autocomplete: "off",
      placeholder: words,
      "aria-label": `${column.label}, ${words}${isPercentage(column) ? ", in percent" : ""}`,
      "aria-describedby": hint.id,
      input,
      blur: () => {
        isFirstEdit = true;
      },
    });
    this.#bounds.set(key, { box, column, hint });
    return element("div", {}, box, element("span", { class: "unit", "aria-hidden": "true" }, unitOf(column)));
  }
}

function faultOf(typed, column, end) {
  const [other, words] = end === "min" ? ["max", "at most"] : ["min", "at least"];
  const example = isPercentage(column) ? "60 for 60%" : "20";
  const advice = SIGNS[other].test(typed) ? `Use the box “${words}”.` : `Type a number, such as ${example}.`;
  return `“${typed}” was not applied, so the filter is as before. ${advice}`;
}

/** A fraction that was typed for a percentage, where that fraction is within the column's range. */
function adviceOn(bound, column) {
  const percent = Number(bound && typedFromBound(bound, column));
  const mayBeFraction = column.format === "share" && percent > 0 && percent < 1;
  if (!mayBeFraction || !column.values.some((value) => value >= percent / 2)) return "";
  const meant = typedFromBound(`${percent}`, column);
  return `That is ${percent}%. For ${meant}%, type ${meant}.`;
}
