// @ts-check
// What the model's owner could change, and what such changes gave when they were tried.

import { card, h, meter } from "../parts/elements.js";
import { duration, percent, real } from "../parts/format.js";
import { largest } from "../parts/numbers.js";
import { openRows } from "../parts/state.js";

/** @import { KernelRow, LinkedProfile } from "./graph.js" */

/**
 * A piece of advice, or an opportunity, which has no `action`.
 * @typedef {{title: string, detail: string, action?: string, winnable_ms: number | null, kernels: number[]}} Gain
 */

/** @typedef {{option: string, time_ms: number | null, error: number | null, note: string}} Trial */

/**
 * @param {Gain[]} gains
 * @param {LinkedProfile & {wall_ms: number}} profile
 * @returns {HTMLElement}
 */
export function gainList(gains, profile) {
  const entries = gains.map(({ title, detail, action, winnable_ms: ms, kernels }) => {
    /** @type {() => KernelRow[]} */
    const rows = () => kernels.flatMap((at) => profile.kernels[at] ?? []);
    const name = h("strong.brief", { title }, title);
    const heading = kernels.length > 0 ? h("button.link", { onclick: () => openRows(profile.group(title, rows)) }, name) : name;
    const gain = ms !== null && [
      h("strong.good", duration(ms)),
      profile.wall_ms > 0 && h("p.muted", percent(Math.min(1, ms / profile.wall_ms))),
    ];
    return h("li", h("div", gain), h("div", heading, h("p.muted", withCode(detail)), action && h("p", withCode(action))));
  });
  return h("ol.entries", entries);
}

/**
 * Sentences whose flags and code are in backticks.
 * @param {string} text
 * @returns {(string | HTMLElement)[]}
 */
function withCode(text) {
  // Splitting on a group leaves its matches in the odd places.
  return text.split(/`([^`]*)`/).map((piece, at) => (at % 2 === 1 ? h("code.flag", piece) : piece));
}

/**
 * @param {{what_if?: Trial[]}} profile The first trial is the model as it is.
 * @returns {HTMLElement | null}
 */
export function whatIfSection({ what_if: trials = [] }) {
  if (trials.length === 0) return null;
  const baselineMs = trials[0].time_ms;
  const slowestMs = largest(trials.map((trial) => trial.time_ms ?? 0));
  const entries = trials.map(({ option, time_ms: ms, error, note }) => {
    const speed = baselineMs && ms ? baselineMs / ms : undefined;
    const remark = [error !== null && `error ${real(error)}`, note].filter(Boolean).join(" · ");
    return h(
      "li",
      h("code", option),
      meter((ms ?? 0) / (slowestMs || 1), "series-0"),
      h("span", ms === null ? "failed" : duration(ms)),
      h(speed && speed > 1 ? "strong.good" : "span.muted", speed && `${speed.toFixed(2)}×`),
      remark && h("p.muted.remark", remark),
    );
  });
  const note = "Each change as it was measured: its time, its speed, and its largest error in an output.";
  return card({ id: "what-if", title: "What if", note, controls: null, half: false }, h("ol.ranking", entries));
}
