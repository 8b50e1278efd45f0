// @ts-check
// The graph of a check or a comparison, coloured by NaN, by error or by magnitude.

import { ramp } from "../graph/colouring.js";
import { graphSection } from "../graph/section.js";
import { legend } from "../parts/elements.js";
import { real, whole } from "../parts/format.js";
import { clamp, largest, sum } from "../parts/numbers.js";
import { LARGEST_F16 } from "./plots.js";
import { isNotFinite, isPastTolerance, magnitudeOf } from "./steps.js";

/** @import { Fact, Row, SourceNode } from "../graph/box.js" */
/** @import { Colouring } from "../graph/colouring.js" */

/** @typedef {{node: string, kind: string, step?: StepRow}} Finding */

/**
 * @typedef {object} StepFigures
 * @property {Finding[]} findings
 * @property {number} [nans]
 * @property {number} [infinities]
 * @property {number | null} [error]
 * @property {number | null} [inherited]
 */

/** @typedef {Row & StepFigures} StepRow */

/**
 * The parts of a diagnosis that the graph reads.
 * @typedef {object} LinkedDiagnosis
 * @property {StepRow[]} steps
 * @property {Finding[]} findings
 * @property {SourceNode[]} [source_nodes]
 * @property {{name: string, dtype: string, shape: number[]}[]} [inputs]
 * @property {string[]} [outputs]
 */

/** What a box says of each kind of finding that makes or brings a value that is not finite. */
const CAUSES_OF_NAN = new Map([["nan", "makes NaN"], ["inf", "makes ∞"], ["input", "bad input"], ["weight", "bad weight"]]);
/** The rounding of f32, at which an error has no colour. */
const LEAST_ERROR = 1e-7;

/**
 * @param {LinkedDiagnosis} diagnosis
 * @returns {HTMLElement | null}
 */
export function diagnosisGraphSection({ steps, findings, source_nodes: nodes = [], inputs = [], outputs = [] }) {
  const colourings = [];
  if (steps.some((step) => step.error != null)) colourings.push(byOwnError());
  if (steps.some((step) => step.inherited != null)) colourings.push(byInheritedError());
  if (steps.some(isNotFinite) || findings.some(({ kind }) => CAUSES_OF_NAN.has(kind))) colourings.push(byFirstNan(steps));
  colourings.push(byMagnitude());

  const model = {
    nodes,
    inputs: inputs.map(({ name, dtype, shape }) => ({ name, type: `${dtype}[${shape.join(", ")}]` })),
    outputs,
    rows: steps,
    suspects: new Set(findings.map((finding) => finding.node)),
  };
  return graphSection(model, { colourings, summarise: summariseSteps, firstRow: findings[0]?.step });
}

/**
 * @param {StepRow[]} steps
 * @param {(step: StepRow) => number | null | undefined} figure
 * @returns {number} The highest figure of the steps, or -1 if none has one.
 */
function worst(steps, figure) {
  return largest(steps.map((step) => figure(step) ?? -1));
}

/**
 * @param {number} figure As `worst` gives it.
 * @returns {string}
 */
function ifKnown(figure) {
  return figure >= 0 ? real(figure) : "";
}

/**
 * @param {StepRow[]} steps
 * @returns {Fact[]}
 */
function summariseSteps(steps) {
  const findings = sum(steps.map((step) => step.findings.length));
  const notFinite = steps.filter(isNotFinite).length;
  return [
    ["Steps", whole(steps.length)],
    ["Findings", findings > 0 && whole(findings)],
    ["With NaN or infinity", notFinite > 0 && whole(notFinite)],
    ["Largest own error", ifKnown(worst(steps, (step) => step.error))],
    ["Largest magnitude", ifKnown(worst(steps, magnitudeOf))],
  ];
}

/**
 * A colour that grows with the logarithm of a figure. The scale is fixed, so a healthy model stays pale.
 * @param {(step: StepRow) => number | null | undefined} figure
 * @param {number} low
 * @param {number} high
 * @returns {Omit<Colouring<StepRow>, "name" | "ranking">}
 */
function onLogScale(figure, low, high) {
  const strength = (/** @type {number} */ value) => Math.log(clamp(value, low, high) / low) / Math.log(high / low);
  return {
    measure: (steps) => worst(steps, figure),
    figure: (steps) => ifKnown(worst(steps, figure)),
    shade: (steps) => ({ colour: "heat", strength: strength(worst(steps, figure)) ** 2 }),
    legend: () => ramp("heat", real(low), real(high)),
  };
}

/** @returns {Colouring<StepRow>} */
function byOwnError() {
  const scale = onLogScale((step) => step.error, LEAST_ERROR, 1);
  const isWrong = (/** @type {StepRow} */ step) => step.findings.length > 0 || isPastTolerance(step);
  return {
    ...scale,
    name: "Own error",
    ranking: "The largest own errors",
    shade: (steps, most) => (steps.some(isWrong) ? { colour: "fault", strength: 1 } : scale.shade(steps, most)),
    legend: () => [ramp("heat", real(LEAST_ERROR), "1"), legend([["fault", "has a finding, or is past its tolerance"]])],
  };
}

/** @returns {Colouring<StepRow>} */
function byInheritedError() {
  return { name: "Inherited", ranking: "The largest inherited errors", ...onLogScale((step) => step.inherited, LEAST_ERROR, 1) };
}

/** @returns {Colouring<StepRow>} */
function byMagnitude() {
  return { name: "Magnitude", ranking: "The largest magnitudes", ...onLogScale(magnitudeOf, 1, LARGEST_F16) };
}

/**
 * Marks where bad values start, and how far they spread.
 * @param {StepRow[]} allSteps
 * @returns {Colouring<StepRow>}
 */
function byFirstNan(allSteps) {
  const causeOf = (/** @type {StepRow} */ step) => step.findings.map(({ kind }) => CAUSES_OF_NAN.get(kind)).find(Boolean);
  const firstNan = allSteps.find((step) => (step.nans ?? 0) > 0);
  const isStart = (/** @type {StepRow} */ step) => step === firstNan || causeOf(step) !== undefined;
  const earliness = (/** @type {StepRow} */ step) => allSteps.length - step.index;
  return {
    name: "First NaN",
    ranking: "The first with NaN or infinity",
    measure: (steps) => worst(steps.filter((step) => isStart(step) || isNotFinite(step)), earliness),
    figure: (steps) => {
      const start = steps.find(isStart);
      if (start) return start === firstNan ? "first NaN" : (causeOf(start) ?? "");
      if (steps.some((step) => (step.nans ?? 0) > 0)) return "NaN";
      return steps.some(isNotFinite) ? "∞" : "";
    },
    shade: (steps) => {
      if (steps.some(isStart)) return { colour: "fault", strength: 1 };
      return steps.some(isNotFinite) ? { colour: "heat", strength: 0.55 } : undefined;
    },
    legend: () => legend([["fault", "where NaN or infinity starts"], ["heat", "holds one"]]),
  };
}
