// The steps of a run as items, and their table.

import { card, empty, facts, h } from "../parts/elements.js";
import { nodeList, real, whole } from "../parts/format.js";
import { briefOrigin, nodesByLine, originCell, originFacts } from "../parts/origin.js";
import { table } from "../parts/table.js";

const optional = (value) => (value == null ? "" : real(value));
const nonZero = (count) => (count > 0 ? whole(count) : "");

export const isNotFinite = (step) => step.nans > 0 || step.infinities > 0;
export const magnitudeOf = (step) => (step.min == null ? null : Math.max(Math.abs(step.min), Math.abs(step.max)));
export const isPastTolerance = (step) => step.error > (step.tolerance ?? Infinity);

/** Makes items of the steps, and gives each finding the `step` of its node, if it has one. */
export function linkSteps({ steps, findings, source_nodes: sourceNodes = [] }) {
  const byName = new Map(sourceNodes.map((node) => [node.name, node]));
  const ofNode = new Map();
  const isSuspect = (step) => isNotFinite(step) || isPastTolerance(step);
  steps.forEach((step, index) => {
    const origins = step.nodes.map((name) => byName.get(name) ?? { name });
    const origin = origins.find((node) => briefOrigin(node) && step.name.startsWith(node.op)) ?? origins.find(briefOrigin);
    const source = origin ? briefOrigin(origin) : nodeList(step.nodes);
    const text = [step.name, step.output, ...origins.flatMap((node) => [node.name, node.module, node.location])].join(" ");
    Object.assign(step, { index, title: step.name, origin, origins, source, text, findings: [] });
    step.facts = () => [...measurements(step), ...(origin ? originFacts(origin) : [["Source", source]])];
    // A node in a loop has many steps, of which the first that went wrong is the one meant.
    for (const node of step.nodes) {
      if (!ofNode.has(node) || (isSuspect(step) && !isSuspect(ofNode.get(node)))) ofNode.set(node, step);
    }
  });
  for (const finding of findings) {
    // An input or a weight has no step, but its first reader is among the `nodes`.
    finding.step = [finding.node, ...(finding.nodes ?? [])].map((node) => ofNode.get(node)).find(Boolean);
    if (!finding.step) continue;
    finding.step.findings.push(finding);
    finding.step.text += ` finding ${finding.kind}`;
  }
  return steps;
}

function measurements(step) {
  return [
    ["Output", step.output],
    ["Values", step.min != null && step.max != null && `${real(step.min)} to ${real(step.max)}`],
    ["NaN", nonZero(step.nans)],
    ["Infinite", nonZero(step.infinities)],
    ["Own error", optional(step.error)],
    ["Inherited", optional(step.inherited)],
    ["Tolerance", optional(step.tolerance)],
  ];
}

export function stepsSection(steps, hasErrors) {
  const figure = (title, classes, field, format, isBad) => ({
    title,
    classes: `number${classes}`,
    key: (step) => step[field],
    cell: (step) => h(isBad?.(step) ? "span.bad" : "span", format(step[field])),
  });
  const name = (step) => [step.findings.length > 0 && [h("span.badge.bad", step.findings[0].kind), " "], step.name];
  // A narrow window has no columns for these counts.
  const source = (step) => [
    hasErrors && step.nans > 0 && h("span.instead.bad", `${whole(step.nans)} NaN\u00a0`),
    step.infinities > 0 && h("span.instead.bad", `${whole(step.infinities)} ∞\u00a0`),
    originCell(step.origin) ?? step.source,
  ];
  const errors = [
    figure("Own error", "", "error", optional, isPastTolerance),
    figure("Inherited", ".wide", "inherited", optional),
    figure("Tolerance", ".wide", "tolerance", optional),
  ];
  const columns = [
    { title: "#", classes: "index", key: (step) => step.index, cell: (step) => step.index },
    { title: "Step", classes: "name", key: (step) => step.name, cell: name },
    { title: "Source", classes: "source", key: (step) => step.source, cell: source },
    figure("Minimum", ".medium", "min", optional),
    figure("Maximum", ".medium", "max", optional),
    figure("NaN", hasErrors ? ".wide" : "", "nans", nonZero, isNotFinite),
    figure("Infinite", ".wide", "infinities", nonZero, isNotFinite),
    ...errors.filter(({ key }) => steps.some((step) => key(step) != null)),
  ];
  const details = (step) => [
    h("div", h("h3", step.name), facts(measurements(step))),
    h("div", h("h3", "Source nodes"), nodesByLine(step.origins)),
    step.findings.map((finding) => h("div.whole.entries", h("h3.bad", finding.node), h("p", finding.message))),
  ];
  const content = steps.length > 0 ? table("Steps", columns, details) : empty("No step ran.");
  return card({ id: "steps", title: "Steps", note: "A row opens to its source nodes and findings." }, content);
}
