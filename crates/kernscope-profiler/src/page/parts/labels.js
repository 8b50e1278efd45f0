// @ts-check
// Places the labels of a chart where they cover neither each other nor its marks.

/** @import { Pen } from "./pen.js" */

/** @typedef {{left: number, top: number, right: number, bottom: number}} Rectangle */

const LABEL_HEIGHT = 13;

/**
 * @param {Rectangle} a
 * @param {Rectangle} b
 * @returns {boolean}
 */
export function overlap(a, b) {
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

export class LabelPlacer {
  /** @type {Rectangle[]} */
  #taken = [];
  #pen;
  #bounds;

  /**
   * @param {Pen} pen
   * @param {Rectangle} bounds What no label may leave.
   */
  constructor(pen, bounds) {
    this.#pen = pen;
    this.#bounds = bounds;
  }

  /**
   * Keeps later labels off a dot.
   * @param {number} x
   * @param {number} y
   * @param {number} radius
   */
  avoidDot(x, y, radius) {
    this.#taken.push({ left: x - radius, top: y - radius, right: x + radius, bottom: y + radius });
  }

  /**
   * Keeps later labels off a line, which it treats as a row of small dots.
   * @param {number[]} from
   * @param {number[]} to
   */
  avoidLine([fromX, fromY], [toX, toY]) {
    const steps = Math.ceil(Math.hypot(toX - fromX, toY - fromY) / 8);
    for (let step = 0; step < steps; step++) {
      this.avoidDot(fromX + ((toX - fromX) * step) / steps, fromY + ((toY - fromY) * step) / steps, 1);
    }
  }

  /**
   * Writes a text at the first of some places that is free, if one is.
   * @param {string} text
   * @param {[x: number, y: number, align: "left" | "center" | "right"][]} places
   * @param {number} room The most width that the text may take.
   */
  write(text, places, room = Infinity) {
    const width = Math.min(room, this.#pen.measure(text));
    for (const [x, y, align] of places) {
      const left = x - width * { left: 0, center: 0.5, right: 1 }[align];
      const label = { left, top: y - LABEL_HEIGHT / 2, right: left + width, bottom: y + LABEL_HEIGHT / 2 };
      if (!this.#isFree(label)) continue;
      this.#taken.push({ ...label, left: label.left - 4, right: label.right + 4 });
      this.#pen.text(text, left, y, "left", room);
      return;
    }
  }

  /**
   * @param {Rectangle} label
   * @returns {boolean}
   */
  #isFree(label) {
    const { left, top, right, bottom } = this.#bounds;
    const isInside = label.left >= left && label.right <= right && label.top >= top && label.bottom <= bottom;
    return isInside && !this.#taken.some((other) => overlap(label, other));
  }
}
