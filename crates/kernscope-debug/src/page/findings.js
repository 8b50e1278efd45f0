// What was found, and the options that repair it.

import { button, card, h } from "../parts/elements.js";
import { whole } from "../parts/format.js";
import { openRows } from "../parts/state.js";

const FINDINGS_AT_FIRST = 10;

export function findingsSection({ findings, repair }) {
  if (findings.length === 0 && !repair) return null;
  return card(
    { id: "findings", title: "Findings", note: "In the order of execution, so start with the first." },
    findingList(findings, "bad"),
    repair && [h("h3", "These options repair the model"), h("pre.command", repair)],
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
    more.remove();
  });
  return [list, findings.length > FINDINGS_AT_FIRST && more];
}

function findingEntry({ node, op, layer, kind, message, step }, tone) {
  const name = h("strong", node);
  const where = [op, layer && `in ${layer}`].filter(Boolean).join(" ");
  const heading = [step ? h("button.link", { onclick: () => openRows(step) }, name) : name, " ", h("span.muted", where)];
  return h("li", h("div", h(`span.badge.${tone}`, kind)), h("div", h("div", heading), h("p", message)));
}
