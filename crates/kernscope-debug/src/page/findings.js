// What was found, and the options that repair it.

import { button, card, h } from "../parts/elements.js";
import { percent, whole } from "../parts/format.js";
import { codeExcerpt } from "../parts/origin.js";
import { openRows, showInGraph } from "../parts/state.js";

const FINDINGS_AT_FIRST = 10;

export function findingsSection({ findings, repair }) {
  if (findings.length === 0 && !repair) return null;
  return card(
    { id: "findings", title: "Findings", note: "In the order of execution, so start with the first." },
    findingList(findings, "bad"),
    repair && [
      h("h3", "These options repair the model"),
      h("pre.command", repair),
      h("p.muted", "For other runtimes, ", h("code.flag", "kernscope repair"), " writes a file that needs no options."),
    ],
  );
}

export function harmlessSection({ harmless = [] }) {
  if (harmless.length === 0) return null;
  const note = "These values are not finite, but no output depends on them.";
  return card({ id: "harmless", title: "Harmless", note }, findingList(harmless, "muted"));
}

function findingList(findings, tone) {
  const entry = (finding) => findingEntry(finding, tone);
  const list = h("ol.entries", findings.slice(0, FINDINGS_AT_FIRST).map(entry));
  const more = button(`Show all ${whole(findings.length)}`, () => {
    for (const finding of findings.slice(FINDINGS_AT_FIRST)) list.append(entry(finding));
    const firstNew = list.children[FINDINGS_AT_FIRST];
    firstNew.tabIndex = -1;
    firstNew.focus();
    more.remove();
  });
  return [list, findings.length > FINDINGS_AT_FIRST && more];
}

function findingEntry({ node, op, layer, module, location, code, kind, message, step, share }, tone) {
  const isLayer = share !== undefined;
  const name = h("strong", isLayer ? layer : node);
  const where = isLayer ? `${percent(share)} of the change` : [op, (module || layer) && `in ${module || layer}`].filter(Boolean).join(" ");
  const heading = [step ? h("button.link", { onclick: () => openRows(step) }, name) : name, " ", h("span.muted", where)];
  const locate = step?.box && button("Show in the graph", () => showInGraph(step));
  const body = h("div", h("div.heading", h("div", heading), locate), codeExcerpt({ location, code }), h("p", message));
  return h("li", h("div", h(`span.badge.${tone}`, kind)), body);
}
