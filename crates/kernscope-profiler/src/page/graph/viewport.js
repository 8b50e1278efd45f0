// @ts-check
// The part of the graph that is in view.

import { clamp } from "../parts/numbers.js";

/** @import { Rectangle } from "../parts/labels.js" */

const MAX_SCALE = 2.5;
/** Text is easy to read from this scale on. */
const READABLE_SCALE = 0.85;
/** At this scale it can just be read, which on a phone is better than seeing only a part of each rank. */
const LEGIBLE_SCALE = 0.6;
/** The room around the graph, and around what is brought into view, in pixels. */
const VIEW_MARGIN = 16;

export class Viewport {
  /** @type {(() => void)[]} */
  listeners = [];
  /** The size of the canvas. */
  size = { width: 0, height: 0 };
  /** The size of the graph, at scale 1. */
  extent = { width: 1, height: 1 };
  /** Where the graph's top left corner is on the canvas. */
  x = 0;
  y = 0;
  scale = 1;

  /** @returns {Rectangle} What is in view, in the graph's coordinates. */
  get visible() {
    const { x: left, y: top } = this.toGraph(0, 0);
    const { x: right, y: bottom } = this.toGraph(this.size.width, this.size.height);
    return { left, top, right, bottom };
  }

  /**
   * @param {number} x
   * @param {number} y
   * @returns {{x: number, y: number}}
   */
  toGraph(x, y) {
    return { x: (x - this.x) / this.scale, y: (y - this.y) / this.scale };
  }

  /**
   * Moves by some pixels, but never so far that the graph leaves the middle of the view.
   * @param {number} across
   * @param {number} down
   */
  pan(across, down) {
    const { width, height } = this.size;
    /** @type {(offset: number, room: number, length: number) => number} */
    const confine = (offset, room, length) => clamp(offset, Math.min(0, room / 2 - length), Math.max(room - length, room / 2));
    this.x = confine(this.x + across, width, this.extent.width * this.scale);
    this.y = confine(this.y + down, height, this.extent.height * this.scale);
    for (const listener of this.listeners) listener();
  }

  /**
   * Magnifies, and keeps a point of the canvas in place.
   * @param {number} factor
   */
  magnify(factor, x = this.size.width / 2, y = this.size.height / 2) {
    const anchor = this.toGraph(x, y);
    const leastScale = Math.min(this.scale, this.#scaleOfWhole(), 0.5);
    this.scale = clamp(this.scale * factor, leastScale, MAX_SCALE);
    this.pan(x - anchor.x * this.scale - this.x, y - anchor.y * this.scale - this.y);
  }

  showWhole() {
    this.scale = this.#scaleOfWhole();
    this.centre({ left: 0, top: 0, right: this.extent.width, bottom: this.extent.height });
  }

  /**
   * Shows the whole graph if it can then be read, and otherwise its start.
   * @param {Rectangle} main The part to keep in the middle if the graph is too wide.
   */
  showStart({ left, right }) {
    const scaleOfWidth = (this.size.width - 2 * VIEW_MARGIN) / this.extent.width;
    this.scale = Math.max(clamp(scaleOfWidth, LEGIBLE_SCALE, READABLE_SCALE), this.#scaleOfWhole());
    this.centre({ left, top: 0, right, bottom: this.extent.height });
  }

  /**
   * Puts an area in the middle at full size or more.
   * @param {Rectangle} area
   */
  showClosely(area) {
    this.scale = Math.max(1, this.scale);
    this.centre(area);
  }

  /**
   * Puts an area in the middle, or its top at the top if it is too tall. No room is wasted beyond the graph's ends.
   * @param {Rectangle} area
   */
  centre({ left, top, right, bottom }) {
    const { width, height } = this.size;
    /** @type {(offset: number, room: number, length: number) => number} */
    const fill = (offset, room, length) => (length < room ? (room - length) / 2 : clamp(offset, room - length - VIEW_MARGIN, VIEW_MARGIN));
    const x = (width - (left + right) * this.scale) / 2;
    const y = Math.max((height - (top + bottom) * this.scale) / 2, VIEW_MARGIN - top * this.scale);
    this.x = fill(x, width, this.extent.width * this.scale);
    this.y = fill(y, height, this.extent.height * this.scale);
    this.pan(0, 0);
  }

  /**
   * Moves as little as brings an area into view, or its top left corner if it is too large.
   * @param {Rectangle} area
   */
  reach({ left, top, right, bottom }) {
    /** @type {(start: number, end: number, room: number) => number} */
    const shortfall = (start, end, room) => Math.max(VIEW_MARGIN - start, Math.min(0, room - VIEW_MARGIN - end));
    this.pan(
      shortfall(this.x + left * this.scale, this.x + right * this.scale, this.size.width),
      shortfall(this.y + top * this.scale, this.y + bottom * this.scale, this.size.height),
    );
  }

  /** @returns {number} */
  #scaleOfWhole() {
    const across = (this.size.width - 2 * VIEW_MARGIN) / this.extent.width;
    const down = (this.size.height - 2 * VIEW_MARGIN) / this.extent.height;
    return Math.min(1, across, down);
  }
}
