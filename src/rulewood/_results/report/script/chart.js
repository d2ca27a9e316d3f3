// A dot for each row. Those that the filter leaves out are grey, and a click finds the rows under a dot.

import { byId, element } from "./dom.js";
import { countText, isPercentage, numberText } from "./format.js";
import { Scale } from "./scale.js";

const MARGIN = { left: 62, right: 20, top: 10, bottom: 44 };
const PAPER_SIZE = [690, 220];
const RAMP = ["#9fd3b4", "#7cc5a9", "#57b4a3", "#389f9f", "#248798", "#1f6d8d", "#23517c", "#253566"];
// Later colours lie on top.
const VERDICT_COLOURS = { inconclusive: "#a9b2bc", held: "#7cc5a9", stronger: "#1563b0", weaker: "#d2521f" };
const LEFT_OUT = "#e6e9eb";
const CELL = 2; // of the dots within a square of this side, only the topmost is drawn
const REACH = 14;

export class Chart {
  #canvas = byId("chart");

  constructor({ table, items, update }) {
    Object.assign(this, { table, items });
    const { x, y, colour } = table.chart;
    [this.x, this.y, this.colour] = [x, y, colour].map((name) => table.columns.get(name));
    this.isComparison = this.colour?.format === "verdict";
    const scale = (column) => (this.isComparison ? new Scale(this.x, this.y) : new Scale(column));
    [this.xScale, this.yScale] = [scale(this.x), scale(this.y)];
    this.#chooseColours();
    const label = `${this.y.label} against ${this.x.label}, a dot for each row of the table below`;
    this.#canvas.setAttribute("aria-label", label);
    this.#canvas.addEventListener("mousemove", (event) => this.#describe(this.#rowsAt(event)));
    this.#canvas.addEventListener("mouseleave", () => this.#describe([]));
    this.#canvas.addEventListener("click", (event) => {
      const rows = this.#rowsAt(event);
      const ends = ({ values }) =>
        [Math.min, Math.max].map((pick) =>
          rows.reduce((end, row) => pick(end, values[row]), values[rows[0]]),
        );
      if (rows.length)
        update((parameters) => parameters.set("spot", [...ends(this.x), ...ends(this.y)].join()));
    });
    addEventListener("resize", () => this.printing || this.#canvas.clientWidth === this.width || this.draw());
  }

  show({ conditions }, { charted }) {
    this.rows = charted;
    this.spot = conditions.find(({ spot }) => spot)?.spot;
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
    this.#describe([]);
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
        ...verdicts.reverse().flatMap((name) => [swatch("swatch", VERDICT_COLOURS[name]), name]),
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

  /** The row nearest the pointer, and all whose centres its dot covers. */
  #rowsAt({ offsetX, offsetY }) {
    const { xs, ys, radius } = this;
    let [nearest, least] = [-1, REACH ** 2];
    for (const row of this.rows) {
      const distance = (xs[row] - offsetX) ** 2 + (ys[row] - offsetY) ** 2;
      if (distance < least) [nearest, least] = [row, distance];
    }
    const isNear = (row) =>
      Math.abs(xs[row] - xs[nearest]) < radius && Math.abs(ys[row] - ys[nearest]) < radius;
    return nearest < 0 ? [] : this.rows.filter(isNear);
  }

  #describe(rows) {
    const names = (side) => side.itemsOf(rows[0]).map((code) => this.items.names[code]);
    const pattern = () => this.table.sides.map((side) => names(side).join(", ")).join(" → ");
    const others = rows.length > 1 ? `, and ${countText(rows.length - 1)} more` : "";
    byId("pointed").textContent = rows.length
      ? pattern() + others
      : `Click a dot to list its ${this.table.noun}s.`;
    this.#canvas.style.cursor = rows.length ? "pointer" : "";
  }
}
