// @ts-check
// The ways in which a page colours its graph.

import { h } from "../parts/elements.js";

/** @import { Row } from "./box.js" */

/** A colour of `theme.css`, and how much of it a box takes, from 0 to 1. @typedef {{colour: string, strength: number}} Shade */

/**
 * @template {Row} [R=Row]
 * @typedef {{
 *   name: string,
 *   ranking: string,
 *   measure(rows: R[]): number,
 *   figure(rows: R[]): string,
 *   shade(rows: R[], most: number): Shade | undefined,
 *   legend(most: number): Node | Node[],
 * }} Colouring
 * Each function takes the rows of one box. Beside the graph, the boxes with the highest `measure` are listed under
 * the heading `ranking`. `figure` is written in the box, and `most` is the highest measure of a box that is drawn.
 */

/**
 * The strength of a colour for a part of the largest amount. The root keeps small parts apart from none.
 * @param {number} amount
 * @param {number} most
 * @returns {number}
 */
export function strengthOf(amount, most) {
  return most > 0 ? Math.min(1, amount / most) ** 0.7 : 0;
}

/**
 * The legend of a colour that grows stronger from one value to another.
 * @param {string} colour
 * @param {string} low
 * @param {string} high
 * @returns {HTMLElement}
 */
export function ramp(colour, low, high) {
  return h("p.legend.scale", low, h("span.ramp", { style: `--to: var(--${colour})` }), high);
}
