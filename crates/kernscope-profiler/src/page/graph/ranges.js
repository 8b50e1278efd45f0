// @ts-check
// Splits the children of a very long layer into ranges, which fold as layers do.

import { clamp } from "../parts/numbers.js";
import { Box } from "./box.js";

/** The time of a layout grows faster than its boxes do, so no box has more children than this. */
const MAX_CHILDREN = 120;
const MIN_RANGE = 25;
/** Up to this many layers, inputs and outputs stay outside the ranges, since one finds one's way by them. */
const MAX_LANDMARKS = 30;

/**
 * The boxes themselves if they are few, and otherwise ranges of them in the order of execution.
 * @param {Box[]} boxes
 * @returns {Box[]}
 */
export function inRanges(boxes) {
  if (boxes.length <= MAX_CHILDREN) return boxes;
  const ordered = boxes.toSorted((a, b) => a.position - b.position);
  const length = clamp(Math.ceil(Math.sqrt(boxes.length)), MIN_RANGE, MAX_CHILDREN);
  const landmarks = ordered.filter(({ kind }) => kind === "layer" || kind === "input" || kind === "output");
  const keptOutside = new Set(landmarks.length <= MAX_LANDMARKS ? landmarks : []);

  /** @type {Box[][]} */
  const parts = [[]];
  for (const box of ordered) {
    const last = parts[parts.length - 1];
    if (keptOutside.has(box)) parts.push([box], []);
    else if (last.length < length) last.push(box);
    else parts.push([box]);
  }
  return inRanges(parts.flatMap((part) => (part.length > 1 ? rangeOf(part) : part)));
}

/**
 * @param {Box[]} part
 * @returns {Box}
 */
function rangeOf(part) {
  const label = `${endOfRange(part, 0)} … ${endOfRange(part, -1)}`;
  const range = new Box("range", label, label);
  range.enclose(part);
  return range;
}

/**
 * The short name of the first or the last thing in a range. Its operator would not tell one range from another.
 * @param {Box[]} part
 * @param {0 | -1} end
 * @returns {string}
 */
function endOfRange(part, end) {
  const box = part[end === 0 ? 0 : part.length - 1];
  if (box.kind === "range") return endOfRange(box.children, end);
  return box.kind === "node" || box.kind === "fused" ? box.caption : box.label;
}
