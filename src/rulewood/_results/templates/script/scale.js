// Places a column's values between 0 and 1, and finds round values to mark.

import { isPercentage } from "./format.js";

export class Scale {
  /** It spans the finite values of all these columns. */
  constructor(...columns) {
    let [low, high, leastPositive] = [Infinity, -Infinity, Infinity];
    for (const { values } of columns) {
      for (let row = 0; row < values.length; row++) {
        const value = values[row];
        if (!Number.isFinite(value)) continue;
        if (value < low) low = value;
        if (value > high) high = value;
        if (value > 0 && value < leastPositive) leastPositive = value;
      }
    }
    [this.low, this.high] = low > high ? [0, 1] : [low, high];
    this.isWhole = columns[0].format === "count";
    // A linear scale would press most values against its lower end.
    this.isLog = !isPercentage(columns[0]) && low >= 0 && high >= 20 * leastPositive;
    this.leastPositive = leastPositive;
    this.start = this.#stretched(this.low);
    this.span = this.#stretched(this.high) - this.start;
  }

  /** On a log scale 0 stands a little below the least positive value. */
  #stretched(value) {
    return this.isLog ? Math.log(Math.max(value, this.leastPositive / 2)) : value;
  }

  /** Infinity is at the end, and NaN nowhere. */
  share(value) {
    if (!this.span && Number.isFinite(value)) return 0.5;
    return Math.min(Math.max((this.#stretched(value) - this.start) / this.span, 0), 1);
  }

  ticks(most) {
    const { low, high } = this;
    if (low === high) return [low];
    const within = (values) =>
      values.map((value) => Number(value.toPrecision(12))).filter((value) => value >= low && value <= high);
    if (this.isLog) {
      const first = Math.floor(Math.log10(this.leastPositive));
      const powers = Array.from({ length: Math.log10(high) - first + 1 }, (_, at) => 10 ** (first + at));
      const fine = powers.flatMap((power) => [power, 2 * power, 5 * power]);
      const coarse = powers.filter((_, at) => at % Math.ceil(powers.length / (most + 1)) === 0);
      const marks = within(fine).length <= most + 1 ? fine : coarse;
      return within([0, ...marks.filter((value) => value >= this.leastPositive)]);
    }
    const rough = Math.max((high - low) / most, this.isWhole ? 1 : 0);
    const unit = 10 ** Math.floor(Math.log10(rough));
    const step = unit * [1, 2, 5, 10].find((digit) => unit * digit >= rough * 0.999);
    return within(Array.from({ length: most + 2 }, (_, at) => (Math.floor(low / step) + at) * step));
  }
}
