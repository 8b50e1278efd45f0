// @ts-check
// The top of a diff's page: the totals, and what became slower and faster.

import { card, empty, h, meter, tiles } from "../parts/elements.js";
import { counted, duration, whole } from "../parts/format.js";
import { largest } from "../parts/numbers.js";
import { openRows } from "../parts/state.js";
import { VERDICTS, differenceOf, signedDuration, signedPercent, summariseChanges } from "./changes.js";

/** @import { Change, ChangeRow } from "./changes.js" */

const MAX_KINDS = 8;

/**
 * @param {{run: Change | null, kernels: Change | null}} totals
 * @param {ChangeRow[]} rows
 * @returns {HTMLElement}
 */
export function diffFigures({ run, kernels }, rows) {
  /** @type {(name: string, change: Change) => unknown[]} */
  const total = (name, change) => {
    const { word, tone } = VERDICTS[change.verdict];
    const times = `${duration(change.before_ms)} → ${duration(change.after_ms)}, ${word}`;
    return [name, h(`span.${tone}`, signedPercent(change) || duration(change.after_ms)), times];
  };
  /** @type {(name: string, verdict: Change["verdict"]) => unknown[]} */
  const count = (name, verdict) => {
    const members = rows.filter(({ change }) => change.verdict === verdict);
    if (members.length === 0) return [name, "None"];
    return [name, h(`span.${VERDICTS[verdict].tone}`, whole(members.length)), `${signedDuration(differenceOf(members))} together`];
  };
  const figures = [
    run && total("One run", run),
    kernels && total("All kernels", kernels),
    count("Regressions", "slower"),
    count("Improvements", "faster"),
    rows.some(({ change }) => change.verdict === "removed") && count("Removed", "removed"),
    count("Within noise", "same"),
  ];
  return tiles(figures.filter(Boolean));
}

/**
 * The changes of one verdict. Those of one name are an entry, since a model repeats its layers.
 * @param {ChangeRow[]} rows
 * @param {"slower" | "faster"} verdict
 * @returns {HTMLElement}
 */
export function verdictSection(rows, verdict) {
  const byName = Map.groupBy(rows.filter(({ change }) => change.verdict === verdict), (row) => row.title);
  const kinds = [...byName]
    .map(([title, members]) => ({ title, members, ms: Math.abs(differenceOf(members)) }))
    .sort((a, b) => b.ms - a.ms);
  const most = largest(kinds.map(({ ms }) => ms));
  const { tone } = VERDICTS[verdict];

  const entries = kinds.slice(0, MAX_KINDS).map(({ title, members, ms }) => {
    const group = { title: `${title}, ${verdict}`, rows: () => members, facts: () => summariseChanges(members) };
    const name = h("button", { onclick: () => openRows(group), title }, h("span.clipped.link", title));
    const difference = h(`span.${tone}`, signedDuration(differenceOf(members)));
    return h("li", name, meter(ms / most, tone), difference, h("span.muted", `× ${whole(members.length)}`));
  });
  const rest = kinds.length - entries.length;
  const title = verdict === "slower" ? "Regressions" : "Improvements";
  return card(
    { id: verdict, title, note: "By kind of kernel. A name leads to its rows.", controls: null, half: true },
    entries.length > 0 ? h("ol.ranking", entries) : empty(`No kernel is ${verdict} by more than noise.`),
    rest > 0 && h("p.legend", `The table has ${counted(rest, "more kind")}.`),
  );
}
