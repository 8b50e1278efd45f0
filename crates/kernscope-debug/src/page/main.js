// The page of `check` and `compare`.

import { readData } from "../parts/data.js";
import { h, notice, tiles } from "../parts/elements.js";
import { showPage } from "../parts/frame.js";
import { counted, nodeList, real, whole } from "../parts/format.js";
import { largest } from "../parts/numbers.js";
import { openRows, state } from "../parts/state.js";
import { switchableViews } from "../parts/views.js";
import { Zoom } from "../parts/zoom.js";
import { findingsSection, harmlessSection } from "./findings.js";
import { diagnosisGraphSection } from "./graph.js";
import { errorsSection, rangesSection } from "./plots.js";
import { isNotFinite, linkSteps, magnitudeOf, stepsSection } from "./steps.js";

const VIEW_NAMES = [
  { subject: "the real plan, with its fusions", action: "Show the plan" },
  { subject: "each node, run alone", action: "Show node by node" },
];

function headlines({ findings, steps, unjudged = [] }) {
  const extreme = (name, measure) => {
    const most = largest(steps.map((step) => measure(step) ?? -1));
    const step = steps.find((step) => measure(step) === most);
    if (!step) return undefined;
    const where = `${step.name} at ${nodeList(step.nodes) || `step ${step.index}`}`;
    return [name, real(most), h("button.link.brief", { onclick: () => openRows(step), title: where }, where)];
  };
  const kinds = [...new Set(findings.map((finding) => finding.kind))].join(", ");
  const none = unjudged.length > 0 ? h("span.bad", "No verdict") : h("span.good", "None");
  const figures = [
    ["Findings", findings.length > 0 ? h("span.bad", whole(findings.length)) : none, kinds],
    ["Steps", whole(steps.length), `${whole(steps.filter(isNotFinite).length)} with NaN or infinity`],
    extreme("Largest magnitude", magnitudeOf),
    extreme("Largest own error", (step) => step.error),
  ];
  return tiles(figures.filter(Boolean));
}

/** The sections that are made from one list of steps. Each list has findings of its own, which lead to its steps. */
function figuresView(saved, steps) {
  const result = { ...saved, steps, findings: structuredClone(saved.findings) };
  state.rows = linkSteps(result);
  const hasErrors = steps.some((step) => step.error != null);
  const zoom = new Zoom(steps.length, 8);
  // The graph comes first, since a finding leads to it only if its step has a box there.
  const graph = diagnosisGraphSection(result);
  const sections = [
    headlines(result),
    findingsSection(result),
    harmlessSection(result),
    graph,
    hasErrors && errorsSection(steps, zoom),
    steps.length > 0 && rangesSection(steps, zoom),
    stepsSection(steps, hasErrors),
  ];
  return { rows: steps, element: h("div.sections", sections) };
}

function showDebugPage(result) {
  const { command, model, device, reference, findings, nodes, unjudged = [] } = result;
  const plan = figuresView(result, result.steps);
  const none = unjudged.length > 0 ? "no verdict" : "no findings";
  const verdict = findings.length > 0 ? counted(findings.length, "finding") : none;
  const gaps = unjudged.length > 0 ? [`Not judged: ${unjudged.join(", ")}.`] : [];
  showPage(
    {
      title: `${command === "check" ? "Check" : "Comparison"}${model ? ` of ${model}` : ""}: ${verdict}`,
      subtitle: [`On ${device}`, reference && `against ${reference}`].filter(Boolean).join(", "),
      noun: "steps",
    },
    notice([...(result.generation ? [result.generation.verdict] : []), ...(result.notes ?? []), ...gaps]),
    nodes?.length > 0 ? switchableViews(plan, () => figuresView(result, nodes), VIEW_NAMES) : plan.element,
  );
}

showDebugPage(readData());
