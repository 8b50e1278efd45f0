// The part of a horizontal axis that is in view. Charts that share one move together.

import { button, h } from "./elements.js";
import { clamp } from "./numbers.js";

export class Zoom {
  listeners = [];

  /** The axis runs from 0 to `extent`, and no less than `narrowest` of it is ever shown. */
  constructor(extent, narrowest) {
    Object.assign(this, { extent, narrowest: Math.min(narrowest, extent), from: 0, length: extent });
  }

  get to() {
    return this.from + this.length;
  }

  show(from, length) {
    this.length = clamp(length, this.narrowest, this.extent);
    this.from = clamp(from + (length - this.length) / 2, 0, this.extent - this.length);
    for (const listener of this.listeners) listener();
  }

  reset() {
    this.show(0, this.extent);
  }

  /** Moves by a fraction of the view. */
  pan(fraction) {
    this.show(this.from + fraction * this.length, this.length);
  }

  /** Magnifies, and keeps in place the point that is at the fraction `anchor` of the view. */
  magnify(factor, anchor = 0.5) {
    const length = clamp(this.length / factor, this.narrowest, this.extent);
    this.show(this.from + anchor * (this.length - length), length);
  }

  /** Brings a range to the middle, unless some of it is in view already. */
  reach(start, end) {
    if (end <= this.from || start >= this.to) this.show((start + end - this.length) / 2, this.length);
  }

  controls() {
    return h(
      "div.controls",
      button("+", () => this.magnify(2), "Zoom in"),
      button("−", () => this.magnify(0.5), "Zoom out"),
      button("Fit", () => this.reset()),
    );
  }
}
