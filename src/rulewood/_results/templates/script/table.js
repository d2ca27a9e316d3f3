// Draws the rows a page at a time.

import { byId, element, headingOf, onFirstClick, returnTo, setAvailable } from "./dom.js";
import { cellText, countText, numberText } from "./format.js";
import { addParameter } from "./view.js";

const PAGE_ROWS = 50;
const PRINTED_ROWS = 500;
const PRINTED_GROUPS = 10;
const PAPER_WIDTH = 58; // in em: A4 or Letter, less the margins
const WIDE_TEXT = 16;

export class RowsTable {
  #narrow = matchMedia("screen and (max-width: 700px)");

  constructor({ table, items, update }) {
    Object.assign(this, { table, items, update });
    byId("previous").addEventListener("click", () =>
      this.#turn(this.starts.length > 1 && this.starts.slice(0, -1)),
    );
    byId("next").addEventListener("click", () =>
      this.#turn(this.end < this.rows.length && [...this.starts, this.end]),
    );
    addEventListener("resize", () => this.printing || this.#fit());
  }

  show(view, { rows }, keepsPage) {
    Object.assign(this, { view, rows, starts: keepsPage ? this.starts : [0] });
    this.draw();
  }

  /** Paper gets more rows than a page, from the first on screen. */
  draw(printing = false) {
    const { rows, view } = this;
    const start = this.starts.at(-1);
    const blocks = this.#blocks(start, printing ? PRINTED_ROWS : PAGE_ROWS);
    const end = start + blocks.flat().length;
    Object.assign(this, { printing, end });
    const focused = document.activeElement.closest("th")?.dataset.column;
    const headings = view.columns.map((column) => this.#heading(column));
    const head = element("thead", {}, element("tr", {}, ...headings));
    byId("rows").replaceChildren(head, ...blocks.flatMap((block) => this.#parts(block)));
    this.#fit();
    headings.find((cell) => cell.dataset.column === focused)?.firstChild.focus({ preventScroll: true });

    const range = `Rows ${countText(start + 1)}–${countText(end)} of ${countText(rows.length)}`;
    const cut = printing && end - start < rows.length ? ` ${range} are printed.` : "";
    byId("page").textContent = rows.length ? range : "Nothing meets every filter.";
    byId("printed").textContent = cut;
    setAvailable(byId("previous"), start > 0);
    setAvailable(byId("next"), end < rows.length);
  }

  /** A table that is too wide is drawn tighter; as cards on a phone, or if paper would still cut it off. */
  #fit() {
    const [table, scroller] = [byId("rows"), byId("scroller")];
    if (this.printing) {
      table.className = "tight least";
      const width = table.offsetWidth / parseFloat(getComputedStyle(table).fontSize);
      table.className = width > PAPER_WIDTH ? "cards" : "tight";
    } else {
      table.className = this.#narrow.matches ? "cards" : "";
      if (table.offsetWidth > scroller.offsetWidth) table.classList.add("tight");
      // A name can stay in view only within what scrolls, which is the window unless the table is still too wide.
      scroller.className = table.offsetWidth > scroller.offsetWidth ? "" : "fits";
      scroller.classList.toggle("grouped", !!this.table.patterns);
      table.style.setProperty("--head", `${table.tHead.offsetHeight}px`);
    }
  }

  #turn(starts) {
    if (!starts) return;
    this.starts = starts;
    this.draw();
    returnTo(byId("toolbar"));
    byId("scroller").focus({ preventScroll: true });
  }

  /** The rows of a page, rule by rule. A page runs over, up to twice its size, to end with a whole rule. */
  #blocks(start, size) {
    const { patterns } = this.table;
    const blocks = [];
    for (const [at, row] of this.rows.subarray(start, start + 2 * size).entries()) {
      if (at && patterns && patterns[row] === patterns[blocks.at(-1)[0]]) blocks.at(-1).push(row);
      else if (at < size) blocks.push([row]);
      else break;
    }
    return blocks;
  }

  #heading(column) {
    const { sort, descending } = this.view;
    const { opening } = this.table;
    const isSorted = column.name === (sort ? sort.name : opening.column);
    const descends = sort ? descending : opening.descending;
    const highestFirst = column.kind === "number" && column.format !== "chance";
    const click = () => this.update(sortingBy(column.name, isSorted ? !descends : highestFirst));
    const order = descends ? "descending" : "ascending";
    return element(
      "th",
      {
        scope: "col",
        class: column.kind,
        "data-column": column.name,
        "aria-sort": isSorted ? order : undefined,
      },
      // Chromium leaves buttons out of the heading that it repeats on each printed page.
      element(this.printing ? "div" : "button", { title: column.meaning, click }, ...headingOf(column)),
    );
  }

  /** On paper a long block is cut, so that each page names its rule. */
  #parts(rows) {
    const size = this.printing ? PRINTED_GROUPS : rows.length;
    return Array.from({ length: Math.ceil(rows.length / size) }, (_, at) =>
      this.#block(rows.slice(at * size, (at + 1) * size), rows.length),
    );
  }

  /** A rule with groups has its name in a row of its own, which stays in view beside or above them. */
  #block(rows, shown) {
    const { patterns, patternSizes, sides } = this.table;
    const line = (row, columns) => element("tr", {}, ...columns.map((column) => this.#cell(column, row)));
    if (!patterns) return element("tbody", {}, line(rows[0], this.view.columns));
    const name = line(rows[0], sides);
    name.className = "name";
    for (const cell of name.cells) cell.rowSpan = rows.length + 1;
    const groupCount = patternSizes[patterns[rows[0]]];
    if (groupCount > shown) {
      const note = `${countText(shown)} of its ${countText(groupCount)} groups`;
      name.lastChild.firstChild.append(element("div", { class: "note" }, note));
    }
    const others = this.view.columns.filter((column) => column.kind !== "items");
    return element("tbody", {}, name, ...rows.map((row) => line(row, others)));
  }

  #cell(column, row) {
    const cell = element("td", {
      class: column.kind,
      "data-column": column.name,
      "data-label": column.label,
    });
    if (column.kind === "items") {
      const chips = column.itemsOf(row).flatMap((code) => [this.#item(column, code), " "]);
      cell.append(
        element("div", {}, ...(chips.length ? chips : [element("span", { class: "note" }, "any basket")])),
      );
      return cell;
    }
    const text = cellText(column, row);
    cell.append(column.format === "verdict" ? element("span", { class: `verdict ${text}` }, text) : text);
    cell.classList.toggle("wide", text.length > WIDE_TEXT || this.table.groups.includes(column.name));
    if (column.texts || Number.isNaN(column.values[row])) return cell;
    cell.title = column.values[row];
    if (Object.hasOwn(this.table.intervals, column.name)) {
      const ends = this.table.intervals[column.name].map((name) => this.table.columns.get(name).values[row]);
      const [low, high] = ends.map((end) => numberText(end, column.format).replace("×", ""));
      cell.append(element("div", { class: "note" }, `${low} to ${high}`));
    }
    if (/^confidence(_before)?$/.test(column.name) && column.format === "share") {
      cell.append(element("span", { class: "meter", style: `--share: ${100 * column.values[row]}%` }));
    }
    return cell;
  }

  #item(side, code) {
    const [id, name] = [this.items.ids[code], this.items.names[code]];
    const key = this.table.sides.length > 1 ? side.name : "item";
    const click = onFirstClick(() => this.update((parameters) => addParameter(parameters, key, id)));
    const chip = element("bdi", { class: "item", title: id === name ? undefined : id, click }, name);
    if (this.view.showsIds && id !== name) chip.append(" ", element("code", {}, id));
    return chip;
  }
}

/** The change to the address that sorts by a column; with no name, in the opening order. */
export const sortingBy = (name, descending) => (parameters) => {
  parameters.delete("sort");
  parameters.delete("order");
  if (name) parameters.set("sort", name);
  if (name && !descending) parameters.set("order", "ascending");
};
