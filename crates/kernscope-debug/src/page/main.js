// The page of `check` and `compare`.

import { readData } from "../parts/data.js";
import { button, h, notice, tiles } from "../parts/elements.js";
import { showPage } from "../parts/frame.js";
import { counted, real, whole } from "../parts/format.js";
import { largest } from "../parts/numbers.js";
import { state } from "../parts/state.js";
import { Zoom } from "../parts/zoom.js";
import { findingsSection, harmlessSection } from "./findings.js";
import { errorsSection, rangesSection } from "./plots.js";
import { isNotFinite, linkSteps, stepsSection } from "./steps.js";

function headlines({ findings, steps, unjudged = [] }) {
  const extreme = (name, measure) => {
    const most = largest(steps.map((step) => measure(step) ?? -1));
    const step = steps.find((step) => measure(step) === most);
    return step && [name, real(most), h("div.clipped", `in step ${step.index}, ${step.name}`)];
  };
  const magnitude = (step) => (step.min == null ? null : Math.max(Math.abs(step.min), Math.abs(step.max)));
  const kinds = [...new Set(findings.map((finding) => finding.kind))].join(", ");
  const none = unjudged.length > 0 ? h("span.bad", "No verdict") : h("span.good", "None");
  const figures = [
    ["Findings", findings.length > 0 ? h("span.bad", whole(findings.length)) : none, kinds],
    ["Steps", whole(steps.length), `${whole(steps.filter(isNotFinite).length)} with NaN or infinity`],
    extreme("Largest magnitude", magnitude),
    extreme("Largest own error", (step) => step.error),
  ];
  return tiles(figures.filter(Boolean));
}

/** All sections are made from one list of steps, so the page starts afresh to show the other. */
function viewSwitch(isByNode) {
  const flip = () => {
    history.replaceState({ isByNode: !isByNode }, "");
    location.reload();
  };
  const [shown, other] = isByNode ? ["each node, run alone", "the plan"] : ["the real plan, with its fusions", "node by node"];
  return h("p.switch", h("span.muted", `The figures below are those of ${shown}.`), button(`Show ${other}`, flip));
}

function showDebugPage(result) {
  const { command, device, reference, findings, nodes, unjudged = [] } = result;
  const isByNode = nodes?.length > 0 && history.state?.isByNode;
  if (isByNode) result.steps = nodes;
  const steps = (state.rows = linkSteps(result));
  const hasErrors = steps.some((step) => step.error != null);
  const zoom = new Zoom(steps.length, 8);
  const none = unjudged.length > 0 ? "no verdict" : "no findings";
  const verdict = findings.length > 0 ? counted(findings.length, "finding") : none;
  const gaps = unjudged.length > 0 ? [`Not judged: ${unjudged.join(", ")}.`] : [];
  showPage(
    {
      title: `${command === "check" ? "Check" : "Comparison"}: ${verdict}`,
      subtitle: [`On ${device}`, reference && `against ${reference}`].filter(Boolean).join(", "),
      noun: "steps",
    },
    notice([...(result.notes ?? []), ...gaps]),
    headlines(result),
    findingsSection(result),
    harmlessSection(result),
    nodes?.length > 0 && viewSwitch(isByNode),
    hasErrors && errorsSection(steps, zoom),
    steps.length > 0 && rangesSection(steps, zoom),
    stepsSection(steps, hasErrors),
  );
}

showDebugPage(readData());
