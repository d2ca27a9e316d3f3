// Says what the view is, and offers its order and its columns.

import { byId, element, headingOf, onFirstClick, optionFor } from "./dom.js";
import { counted, countText } from "./format.js";
import { sortingBy } from "./table.js";
import { addParameter, removeParameter } from "./view.js";

const SAME_ROWS = { replace: true, keepsRows: true };

export class Toolbar {
  #ticks = new Map();

  constructor({ table, items, update }) {
    Object.assign(this, { table, update });
    const columns = [...table.columns.values()];
    const sort = byId("sort");
    sort.append(new Option(table.opening.words, ""), ...columns.map(optionFor));
    sort.addEventListener("change", () => {
      const column = columns[sort.selectedIndex - 1];
      update(sortingBy(column?.name, column?.kind === "number"));
    });
    byId("reverse").addEventListener("click", () =>
      update(sortingBy(this.view.sort.name, !this.view.descending)),
    );

    const chooser = byId("chooser");
    byId("columns").append(
      ...columns.filter(({ kind }) => kind !== "items").map((column) => this.#tick(column)),
    );
    byId("ids").parentElement.hidden = items.names === items.ids;
    byId("ids").addEventListener("change", ({ target }) =>
      update(
        (parameters) => (target.checked ? parameters.set("ids", "show") : parameters.delete("ids")),
        SAME_ROWS,
      ),
    );
    for (const type of ["click", "keyup"]) {
      document.addEventListener(type, ({ target }) => {
        if (!chooser.contains(target)) chooser.open = false;
      });
    }
    chooser.addEventListener("keydown", ({ key }) => {
      if (key !== "Escape") return;
      chooser.open = false;
      chooser.firstElementChild.focus();
    });
  }

  show(view, result) {
    this.view = view;
    byId("status").textContent = this.#status(result);
    byId("problems").textContent = view.problems.join(" ");
    byId("problems").hidden = !view.problems.length;
    this.#showConditions(view.conditions);
    this.#showOrder(view, result);
    for (const [column, tick] of this.#ticks) tick.checked = view.columns.includes(column);
    byId("ids").checked = view.showsIds;
    const explained = view.columns.filter((column) => column.meaning);
    byId("meanings").replaceChildren(
      ...explained.flatMap((column) => [
        element("dt", {}, ...headingOf(column)),
        element("dd", {}, column.meaning),
      ]),
    );
  }

  #status({ rows, patternCount }) {
    const { length, noun, patterns, patternSizes } = this.table;
    if (!patterns) return `${countText(rows.length)} of ${counted(length, noun)}`;
    const rules = `${countText(patternCount)} of ${counted(patternSizes.length, noun)}`;
    return `${rules}, in ${countText(rows.length)} of ${counted(length, "row")}`;
  }

  #showConditions(conditions) {
    const remover = (kind, words, removed) => {
      const click = onFirstClick(() => {
        this.update((parameters) => {
          for (const { key, value } of removed) removeParameter(parameters, key, value);
        });
        byId("status").focus({ preventScroll: true });
      });
      const label = kind === "remove" ? `Remove the filter ${words}` : undefined;
      return element(
        "li",
        {},
        element("button", { type: "button", class: kind, "aria-label": label, click }, words),
      );
    };
    const chips = conditions.map((condition) => remover("remove", condition.words, [condition]));
    if (chips.length > 1) chips.push(remover("clear", "Clear all", conditions));
    byId("conditions").replaceChildren(...chips);
    document.body.classList.toggle("filtered", chips.length > 0);
  }

  #showOrder({ sort, descending }, { hasExact }) {
    const [down, up] = sort?.kind === "number" ? ["Highest first", "Lowest first"] : ["Z to A", "A to Z"];
    const direction = descending ? down : up;
    const opening = `${hasExact ? "Just these items first. Then: " : ""}${this.table.opening.words}`;
    byId("sort").options[0].text = opening;
    byId("sort").value = sort?.name ?? "";
    byId("reverse").hidden = !sort;
    byId("reverse").textContent = `${direction} ${descending ? "↓" : "↑"}`;
    const words = sort ? `Sorted by “${sort.label}”. ${direction}` : opening;
    byId("order-words").textContent = `${words}.`;
  }

  #tick(column) {
    const change = () =>
      this.update((parameters) => {
        removeParameter(parameters, tick.checked ? "hide" : "show", column.name);
        addParameter(parameters, tick.checked ? "show" : "hide", column.name);
      }, SAME_ROWS);
    const tick = element("input", { type: "checkbox", name: `show_${column.name}`, change });
    this.#ticks.set(column, tick);
    return element("label", {}, tick, " ", ...headingOf(column));
  }
}
