// A dot for each row. Those that the filter leaves out are grey, and a click or Enter lists a dot's rows.

import { byId, element } from "./dom.js";
import { cellText, countText, isPercentage, numberText } from "./format.js";
import { Scale } from "./scale.js";

const MARGIN = { left: 62, right: 20, top: 10, bottom: 44 };
const PAPER_SIZE = [690, 220];
const RAMP = ["#9fd3b4", "#7cc5a9", "#57b4a3", "#389f9f", "#248798", "#1f6d8d", "#23517c", "#253566"];
// Later colours lie on top.
const VERDICT_COLOURS = { inconclusive: "#a9b2bc", held: "#7cc5a9", stronger: "#1563b0", weaker: "#d2521f" };
const LEFT_OUT = "#e6e9eb";
const CELL = 2; // of the dots within a square of this side, only the topmost is drawn
const REACH = 14;
const MOST_NAMED = 3;
const KEYS = { ArrowRight: ["xs", 1], ArrowLeft: ["xs", -1], ArrowDown: ["ys", 1], ArrowUp: ["ys", -1] };

export class Chart {
  #canvas = byId("chart");

  constructor({ table, items, update }) {
    Object.assign(this, { table, items, update });
    const { x, y, colour } = table.chart;
    [this.x, this.y, this.colour] = [x, y, colour].map((name) => table.columns.get(name));
    this.isComparison = this.colour?.format === "verdict";
    const scale = (column) => (this.isComparison ? new Scale(this.x, this.y) : new Scale(column));
    [this.xScale, this.yScale] = [scale(this.x), scale(this.y)];
    this.#chooseColours();
    const label = `${this.y.label} against ${this.x.label}, a dot for each row of the table below`;
    this.#canvas.setAttribute("aria-label", label);
    const on = (type, listener) => this.#canvas.addEventListener(type, listener);
    on("mousemove", (event) => this.#point(this.#rowAt(event)));
    on("mouseleave", () => this.#point(this.chosen));
    on("blur", () => this.#point(this.chosen));
    on("click", (event) => this.#choose(this.#rowAt(event)));
    on("keydown", (event) => this.#keydown(event));
    addEventListener("resize", () => this.printing || this.#canvas.clientWidth === this.width || this.draw());
  }

  show({ conditions }, { charted }) {
    this.rows = charted;
    this.spot = conditions.find(({ spot }) => spot)?.spot;
    const { test } = conditions.find(({ spot }) => spot) ?? {};
    this.chosen = test && charted.find(test);
    if (!this.spot) byId("results").style.minHeight = "";
    this.draw();
  }

  draw(printing = false) {
    const canvas = this.#canvas;
    const [width, height] = printing ? PAPER_SIZE : [canvas.clientWidth, canvas.clientHeight];
    this.printing = printing;
    if (width !== this.width || height !== this.height) this.#place(width, height);
    const density = printing ? 3 : devicePixelRatio;
    [canvas.width, canvas.height] = [width * density, height * density];
    const pen = canvas.getContext("2d");
    pen.scale(density, density);
    pen.fillStyle = "#fff";
    pen.fillRect(0, 0, width, height);
    this.#drawAxes(pen);
    this.radius = this.rows.length > 2000 ? 2 : this.rows.length > 200 ? 3 : 4;
    if (this.rows.length < this.table.length) {
      this.everyDot ??= this.#topmost(this.xs.keys());
      this.#drawDots(pen, this.everyDot, () => LEFT_OUT, this.table.length > 2000 ? 2 : this.radius);
    }
    this.#drawDots(pen, this.#topmost(this.rows), (row) => this.colours[this.tones[row]], this.radius);
    if (this.spot) {
      const [left, right, bottom, top] = this.spot;
      pen.beginPath();
      pen.arc(
        (this.#across(left) + this.#across(right)) / 2,
        (this.#down(bottom) + this.#down(top)) / 2,
        8,
        0,
        7,
      );
      Object.assign(pen, { strokeStyle: "#d2521f", lineWidth: 2 }).stroke();
    }
    this.#point(this.chosen);
  }

  #chooseColours() {
    const { colour, table } = this;
    const swatch = (kind, background) => element("span", { class: kind, style: `background: ${background}` });
    this.tones = new Uint8Array(table.length);
    if (this.isComparison) {
      const verdicts = Object.keys(VERDICT_COLOURS);
      const tones = colour.texts.map((verdict) => Math.max(verdicts.indexOf(verdict), 0));
      this.colours = Object.values(VERDICT_COLOURS);
      this.tones = this.tones.map((_, row) => tones[colour.codes[row]]);
      byId("legend").append(
        ...verdicts
          .reverse()
          .flatMap((name) => [swatch("swatch", VERDICT_COLOURS[name]), colour.wording(name)]),
      );
    } else if (colour) {
      const [scale, { values }] = [new Scale(colour), colour];
      this.colours = RAMP;
      this.tones = this.tones.map((_, row) => Math.round(scale.share(values[row]) * (RAMP.length - 1)));
      const [low, high] = [scale.low, scale.high].map((value) => numberText(value, colour.format));
      const ramp = swatch("swatch ramp", `linear-gradient(to right, ${RAMP})`);
      byId("legend").append(`${colour.label}: ${low}`, ramp, high);
    } else {
      this.colours = [RAMP[4]];
    }
  }

  #across(value) {
    return MARGIN.left + this.xScale.share(value) * (this.width - MARGIN.left - MARGIN.right);
  }

  #down(value) {
    return MARGIN.top + (1 - this.yScale.share(value)) * (this.height - MARGIN.top - MARGIN.bottom);
  }

  #place(width, height) {
    Object.assign(this, { width, height, everyDot: undefined });
    const [xs, ys] = [this.x.values, this.y.values];
    this.xs = new Float32Array(xs.length).map((_, row) => this.#across(xs[row]));
    this.ys = new Float32Array(ys.length).map((_, row) => this.#down(ys[row]));
  }

  #drawAxes(pen) {
    const { width, height, x, y, xScale, yScale } = this;
    const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
    const mark = (value, column) =>
      isPercentage(column) ? `${Number((100 * value).toPrecision(4))}%` : numberText(value, "number");
    const title = (column, scale) => `${column.label}${scale.isLog ? " (log scale)" : ""}`;
    Object.assign(pen, { font: `12px ${getComputedStyle(this.#canvas).fontFamily}`, textBaseline: "middle" });
    Object.assign(pen, { fillStyle: "#586270", strokeStyle: "#e9ecee", textAlign: "right" });
    pen.beginPath();
    for (const value of yScale.ticks(5)) {
      pen.moveTo(MARGIN.left - 4, this.#down(value));
      pen.lineTo(right, this.#down(value));
      pen.fillText(mark(value, y), MARGIN.left - 9, this.#down(value), MARGIN.left - 24);
    }
    pen.textAlign = "center";
    for (const value of xScale.ticks(Math.max(Math.floor(width / 85), 3))) {
      pen.moveTo(this.#across(value), MARGIN.top);
      pen.lineTo(this.#across(value), bottom + 4);
      pen.fillText(mark(value, x), this.#across(value), bottom + 15);
    }
    pen.stroke();
    if (this.isComparison) {
      pen.strokeStyle = "#a9b2bc";
      pen.stroke(new Path2D(`M${MARGIN.left} ${bottom}L${right} ${MARGIN.top}`));
    }
    pen.fillStyle = "#1b2430";
    pen.fillText(title(x, xScale), (MARGIN.left + right) / 2, height - 9);
    pen.save();
    pen.rotate(-Math.PI / 2);
    pen.fillText(title(y, yScale), -(MARGIN.top + bottom) / 2, 7);
    pen.restore();
  }

  /** The rows whose dots show, from the bottom one up. */
  #topmost(rows) {
    const { xs, ys, tones } = this;
    const cellsAcross = Math.ceil(this.width / CELL);
    const tops = new Int32Array(cellsAcross * Math.ceil(this.height / CELL)).fill(-1);
    for (const row of rows) {
      const cell = Math.floor(ys[row] / CELL) * cellsAcross + Math.floor(xs[row] / CELL);
      if (cell >= 0 && (tops[cell] < 0 || tones[row] > tones[tops[cell]])) tops[cell] = row;
    }
    return tops.filter((row) => row >= 0).sort((a, b) => tones[a] - tones[b]);
  }

  #drawDots(pen, rows, colourOf, radius) {
    let colour;
    for (const row of rows) {
      if (colour !== colourOf(row)) pen.fillStyle = colour = colourOf(row);
      pen.beginPath();
      pen.arc(this.xs[row], this.ys[row], radius, 0, 2 * Math.PI);
      pen.fill();
    }
  }

  /** The row nearest the pointer, if any is near. */
  #rowAt({ offsetX, offsetY }) {
    const { xs, ys } = this;
    let [nearest, least] = [undefined, REACH ** 2];
    for (const row of this.rows) {
      const distance = (xs[row] - offsetX) ** 2 + (ys[row] - offsetY) ** 2;
      if (distance < least) [nearest, least] = [row, distance];
    }
    return nearest;
  }

  /** The rows whose centres this one's dot covers. */
  #under(top) {
    const { xs, ys, radius } = this;
    return this.rows.filter(
      (row) => Math.abs(xs[row] - xs[top]) < radius && Math.abs(ys[row] - ys[top]) < radius,
    );
  }

  /** An arrow goes to the next dot in its direction; the first press, to the first row's. */
  #keydown(event) {
    if (event.key === "Enter" || event.key === " ") this.#choose(this.pointed);
    else if (event.key === "Escape") this.#point(undefined);
    else if (event.key in KEYS) {
      const [axis, step] = KEYS[event.key];
      const [along, across] = [this[axis], axis === "xs" ? this.ys : this.xs];
      const order = (a, b) => step * (along[a] - along[b] || across[a] - across[b]);
      const drawn = this.rows.filter((row) => !Number.isNaN(along[row] + across[row]));
      const ahead =
        this.pointed === undefined ? drawn.slice(0, 1) : drawn.filter((row) => order(row, this.pointed) > 0);
      if (ahead.length) this.#point(ahead.reduce((a, b) => (order(b, a) < 0 ? b : a)));
    } else return;
    event.preventDefault();
  }

  /** The chart stays where it is, though the table gets shorter and the line above it may wrap. */
  #choose(top) {
    if (top === undefined) return;
    const [rows, results] = [this.#under(top), byId("results")];
    const ends = ({ values }) =>
      [Math.min, Math.max].map((pick) => rows.reduce((end, row) => pick(end, values[row]), values[top]));
    const before = this.#canvas.getBoundingClientRect().top;
    results.style.minHeight = `${innerHeight - results.getBoundingClientRect().top}px`;
    this.update((parameters) => parameters.set("spot", [...ends(this.x), ...ends(this.y)].join()));
    scrollBy(0, this.#canvas.getBoundingClientRect().top - before);
    this.chosen = top;
    this.#point(top);
  }

  /** Names the rows of a dot right beside it. */
  #point(top) {
    const tip = byId("pointed");
    this.pointed = top;
    this.#canvas.style.cursor = top === undefined ? "" : "pointer";
    if (top === undefined || Number.isNaN(this.xs[top] + this.ys[top])) return tip.replaceChildren();
    const rows = this.#under(top);
    const lines = Array.from(rows.slice(0, MOST_NAMED), (row) => this.#line(row));
    if (rows.length > MOST_NAMED)
      lines.push(element("div", {}, `and ${countText(rows.length - MOST_NAMED)} more`));
    const box = element("div", {}, ...lines);
    tip.replaceChildren(box);
    const [x, y] = [this.xs[top], this.ys[top]];
    Object.assign(tip.style, { left: `${x}px`, top: `${y}px` });
    box.style.left = `${Math.max(Math.min(x - box.offsetWidth / 2, this.width - box.offsetWidth), 0) - x}px`;
    box.style.top = `${y > this.height / 2 ? -box.offsetHeight - REACH : REACH}px`;
  }

  #line(row) {
    const { sides, groups, columns } = this.table;
    const names = (side) => side.itemsOf(row).map((code) => this.items.names[code]);
    const facts = [...groups.map((name) => columns.get(name)), this.x, this.y].map(
      (column) => `${column.label}: ${cellText(column, row)}`,
    );
    const pattern = sides.map((side) => names(side).join(", ") || "any basket").join(" → ");
    return element(
      "div",
      {},
      element("bdi", {}, pattern),
      " ",
      element("div", { class: "note" }, facts.join(", ")),
    );
  }
}
