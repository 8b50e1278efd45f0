// @ts-check
// The changes between two profiles, as rows.

import { duration, nodeList, whole } from "../parts/format.js";
import { sum } from "../parts/numbers.js";
import { briefOrigin, originFacts } from "../parts/origin.js";

/** @import { Fact, Row, SourceNode } from "../graph/box.js" */
/** @import { Origin } from "../parts/origin.js" */

/** @typedef {{name: string, dtype: string, shape: number[]}} SavedTensor */

/**
 * @typedef {object} KernelFields
 * @property {string} name
 * @property {string[]} nodes
 * @property {SavedTensor[]} inputs
 * @property {SavedTensor[]} outputs
 * @property {number | null} time_ms
 * @property {{name: string}[]} programs
 * @property {string} [on_host]
 */

/** @typedef {KernelFields & Origin} SavedKernel */

/**
 * @typedef {object} SavedProfile
 * @property {string} title
 * @property {string} device
 * @property {SavedTensor[]} inputs
 * @property {SavedTensor[]} [outputs]
 * @property {SavedKernel[]} kernels
 * @property {SourceNode[]} source_nodes
 */

/**
 * @typedef {object} Change
 * @property {string} name
 * @property {string} source
 * @property {string} [layer]
 * @property {number[]} before
 * @property {number[]} after
 * @property {number} before_ms
 * @property {number} after_ms
 * @property {number | null} percent JSON has no infinity, which is the change from no time at all.
 * @property {"slower" | "same" | "faster" | "removed"} verdict
 */

/** @typedef {Row & {change: Change, earlier: SavedKernel[], later: SavedKernel[], origin?: Origin, source: string, text: string}} ChangeRow */

/** The word for each verdict, and the class of its text. */
export const VERDICTS = {
  slower: { word: "slower", tone: "bad" },
  same: { word: "noise", tone: "muted" },
  faster: { word: "faster", tone: "good" },
  removed: { word: "removed", tone: "muted" },
};

/**
 * @param {SavedTensor} tensor
 * @returns {string}
 */
export function typeOfTensor({ dtype, shape }) {
  return `${dtype}[${shape.join("×")}]`;
}

/**
 * @param {number} ms
 * @returns {string}
 */
export function signedDuration(ms) {
  return ms === 0 ? "0" : `${ms > 0 ? "+" : "−"}${duration(Math.abs(ms))}`;
}

/**
 * Work that was removed has none, since it did not become faster.
 * @param {Change} change
 * @returns {string}
 */
export function signedPercent({ percent, verdict }) {
  if (percent === null || verdict === "removed") return "";
  return `${percent < 0 ? "−" : "+"}${Math.abs(percent).toFixed(1)}%`;
}

/**
 * @param {ChangeRow[]} rows
 * @returns {number} The time that they lost, in milliseconds.
 */
export function differenceOf(rows) {
  return sum(rows.map(({ change }) => change.after_ms - change.before_ms));
}

/**
 * @param {ChangeRow[]} rows
 * @returns {Fact[]}
 */
export function summariseChanges(rows) {
  const count = (/** @type {Change["verdict"]} */ verdict) => rows.filter(({ change }) => change.verdict === verdict).length;
  return [
    ["Before", duration(sum(rows.map(({ change }) => change.before_ms)))],
    ["After", duration(sum(rows.map(({ change }) => change.after_ms)))],
    ["Difference", signedDuration(differenceOf(rows))],
    ["Regressions", count("slower") > 0 && whole(count("slower"))],
    ["Improvements", count("faster") > 0 && whole(count("faster"))],
  ];
}

/**
 * @param {Change[]} changes
 * @param {SavedProfile} before
 * @param {SavedProfile} after
 * @returns {ChangeRow[]}
 */
export function changeRows(changes, before, after) {
  return changes.map((change, index) => {
    const earlier = change.before.flatMap((at) => before.kernels[at] ?? []);
    const later = change.after.flatMap((at) => after.kernels[at] ?? []);
    const kernels = [...later, ...earlier];
    const origin = kernels.find(briefOrigin);
    const nodes = [...new Set(later.flatMap((kernel) => kernel.nodes))];
    const source = origin ? briefOrigin(origin) : change.source || nodeList(nodes);
    const output = later.at(-1)?.outputs.map(typeOfTensor).join(" ");
    const { word } = VERDICTS[change.verdict];
    const text = [change.name, word, change.layer, source, ...kernels.flatMap(wordsOfKernel)].join(" ");
    /** @type {() => Fact[]} */
    const facts = () => [
      ["Verdict", word],
      ["Before", earlier.length > 0 && duration(change.before_ms)],
      ["After", later.length > 0 && duration(change.after_ms)],
      ["Change", signedPercent(change)],
      ...(origin ? originFacts(origin) : [/** @type {Fact} */ (["Source", source])]),
    ];
    return { index, title: change.name, change, earlier, later, nodes, origin, source, output, text, facts };
  });
}

/**
 * @param {SavedKernel} kernel
 * @returns {(string | undefined)[]} What a search finds it by.
 */
function wordsOfKernel({ nodes, module, location, inputs, outputs, programs }) {
  return [...nodes, module, location, ...[...inputs, ...outputs].map(typeOfTensor), ...programs.map(({ name }) => name)];
}
