// @ts-check
// The graph of a profile, coloured by time.

import { ramp, strengthOf } from "../graph/colouring.js";
import { graphSection } from "../graph/section.js";
import { legend } from "../parts/elements.js";
import { counted, duration } from "../parts/format.js";
import { sum } from "../parts/numbers.js";
import { tensorType, timeOf, winnableOf } from "./items.js";

/** @import { Fact, Row, SourceNode } from "../graph/box.js" */
/** @import { Colouring } from "../graph/colouring.js" */

/** @typedef {Row & {time_ms: number | null, deviceMs: number, colour: string}} KernelRow */

/**
 * The parts of what `linkProfile` gives that the graph reads.
 * @typedef {object} LinkedProfile
 * @property {KernelRow[]} kernels
 * @property {SourceNode[]} source_nodes
 * @property {{name: string, dtype: string, shape: number[]}[]} inputs
 * @property {{name: string}[]} [outputs]
 * @property {number} totalMs
 * @property {{title: string, colour: string}[]} operators
 * @property {(title: string, rows: () => KernelRow[]) => {facts(): Fact[]}} group
 */

/**
 * @param {LinkedProfile} profile
 * @returns {HTMLElement | null}
 */
export function profileGraphSection(profile) {
  const colourings = [];
  if (profile.totalMs > 0) colourings.push(byDuration("Time", "The slowest kernels", "heat", timeOf));
  if (winnableOf(profile.kernels) > 0) colourings.push(byDuration("Could win", "Where most could be won", "gain", winnableOf));
  colourings.push(byOperator(profile));

  const inputs = profile.inputs.map((input) => ({ name: input.name, type: tensorType(input) }));
  const outputs = (profile.outputs ?? []).map((output) => output.name);
  const model = { nodes: profile.source_nodes, inputs, outputs, rows: profile.kernels };
  return graphSection(model, { colourings, summarise: (kernels) => profile.group("", () => kernels).facts() });
}

/**
 * @param {string} name
 * @param {string} ranking
 * @param {string} colour
 * @param {(kernels: KernelRow[]) => number} measure In milliseconds.
 * @returns {Colouring<KernelRow>}
 */
function byDuration(name, ranking, colour, measure) {
  return {
    name,
    ranking,
    measure,
    figure: (kernels) => (measure(kernels) > 0 ? duration(measure(kernels)) : hostFigure(kernels)),
    shade: (kernels, most) => ({ colour, strength: strengthOf(measure(kernels), most) }),
    legend: (most) => ramp(colour, "0", duration(most)),
  };
}

/**
 * The host's time is never added to the GPU's, but a box that has only that must not look free.
 * @param {KernelRow[]} kernels
 * @returns {string}
 */
function hostFigure(kernels) {
  const hostMs = sum(kernels.map((kernel) => (kernel.time_ms ?? 0) - kernel.deviceMs));
  return hostMs > 0 ? `${duration(hostMs)} (host)` : "";
}

/**
 * @param {LinkedProfile} profile
 * @returns {Colouring<KernelRow>}
 */
function byOperator({ operators, totalMs }) {
  const named = operators.filter(({ colour }) => colour !== "other");
  const isTimed = totalMs > 0;
  return {
    name: "Operator",
    ranking: isTimed ? "The slowest kernels" : "The nodes with most kernels",
    measure: isTimed ? timeOf : (kernels) => kernels.length,
    figure: (kernels) => (isTimed ? duration(timeOf(kernels)) : counted(kernels.length, "kernel")),
    shade: (kernels) => {
      const [{ colour }] = kernels;
      return kernels.every((kernel) => kernel.colour === colour) ? { colour, strength: 0.5 } : undefined;
    },
    legend: () => legend(named.map(({ colour, title }) => [colour, title])),
  };
}
