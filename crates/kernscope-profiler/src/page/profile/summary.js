// The top of the page: the headline figures, what could be won, and where the time went.

import { card, empty, h, meter, notice, stack, swatch, tiles } from "../parts/elements.js";
import { counted, duration, percent, size, whole } from "../parts/format.js";
import { sum } from "../parts/numbers.js";
import { openRows } from "../parts/state.js";
import { gainList } from "./advice.js";
import { timeOf, winnableOf } from "./items.js";

/** The name and the colour of each part of the accounting. */
const PARTS_OF_A_RUN = {
  plan: ["plan", "series-4"],
  compile: ["compile", "series-3"],
  upload: ["upload", "series-2"],
  gpu: ["GPU work", "series-0"],
  host: ["host steps", "series-1"],
  idle: ["idle", "other"],
  download: ["download", "series-5"],
};

const COLOURS_OF_BOUNDS = { compute: "series-0", memory: "series-2", launch: "series-4", unknown: "other" };

export function headlineFigures(profile) {
  const { unprofiled, kernels, source_nodes: nodes, totalMs, onGpu } = profile;
  const winnable = winnableOf(kernels);
  const isPartial = onGpu && profile.gpu_ms === null;
  const kernelTime = isPartial ? (totalMs > 0 ? `≥ ${duration(totalMs)}` : "Unknown") : duration(totalMs);
  const figures = [
    ["One run", duration(profile.wall_ms), unprofiled ? `median of ${whole(unprofiled.runs)}, without profiling` : "with profiling"],
    [onGpu ? "GPU time" : "Kernel time", kernelTime, `in a profiled run of ${duration(profile.profiled_wall_ms)}`],
    profile.clock_step_ms > 0 && [
      "Doubt",
      `± ${duration(profile.gpu_doubt_ms ?? 0)}`,
      `${counted(profile.runs, "run")}, timed in steps of ${duration(profile.clock_step_ms)}`,
    ],
    winnable > 0 && totalMs > 0 && ["Kernels could win", h("span.good", duration(winnable)), "at most, at the device's peaks"],
    ["Kernels", whole(kernels.length), nodes.length > 0 && `from ${counted(nodes.length, "node")}`],
    ["Peak memory", size(profile.peak_bytes), `${size(profile.memory.weight_bytes)} of it weights`],
  ];
  return tiles(figures.filter(Boolean));
}

/** Reasons to trust the figures less. */
export function notices({ warnings = [] }) {
  return notice(warnings.map(({ title, detail }) => [h("strong", title), `: ${detail}`]));
}

export function opportunitiesSection(profile) {
  const { advice = [], opportunities } = profile;
  const verdict = profile.warnings ? "The figures are in doubt, as the warnings above say." : "Nothing stands out.";
  const reason = profile.peaks && profile.totalMs > 0 ? verdict : "That takes kernel times and the device's peaks.";
  let content = opportunities.length > 0 ? gainList(opportunities, profile) : empty(reason);
  if (advice.length > 0) {
    const forAuthors = h("details", h("summary.muted", "For those who write kernels"), content);
    content = [gainList(advice, profile), opportunities.length > 0 && forAuthors];
  }
  return card(
    { id: "summary", title: "What to fix", note: "What each change could win, in one run.", half: true },
    content,
  );
}

export function breakdownSection(profile) {
  const account = (heading, accounting) => {
    const parts = Object.entries(PARTS_OF_A_RUN).map(([field, [name, colour]]) => {
      return [field === "host" && !profile.onGpu ? "kernels" : name, accounting?.[`${field}_ms`] ?? 0, colour];
    });
    const total = sum(parts.map(([, ms]) => ms));
    return total > 0 && [h("h3", heading(duration(total))), stack(parts, duration)];
  };
  const bounds = Object.entries(COLOURS_OF_BOUNDS).map(([bound, colour]) => {
    return [bound, timeOf(profile.kernels.filter((kernel) => (kernel.bound ?? "unknown") === bound)), colour];
  });
  const loading = profile.load_ms === null ? "" : `, after ${duration(profile.load_ms)} of loading`;
  return card(
    { title: "Where the time goes", half: true },
    profile.kernels.length > 0 && [h("h3", "By operator, in the colours of the charts"), operatorRanking(profile)],
    profile.peaks && profile.totalMs > 0 && [h("h3", "By what limits each kernel"), stack(bounds, (ms) => percent(ms / profile.totalMs))],
    account((total) => `A profiled run: ${total}`, profile.accounting),
    account((total) => `The first run: ${total}${loading}`, profile.first_run),
  );
}

function operatorRanking({ operators, totalMs, kernels, group }) {
  const minor = operators.filter((operator) => operator.colour === "other");
  const rest = {
    ...group(`${minor.length} others`, () => minor.flatMap((operator) => operator.rows())),
    ms: sum(minor.map((operator) => operator.ms)),
    colour: "other",
  };
  const entry = (operator) => {
    const count = operator.rows().length;
    const share = totalMs > 0 ? operator.ms / totalMs : count / kernels.length;
    const name = [swatch(operator.colour), h("span.clipped", operator.title), h("span.muted", ` × ${whole(count)}`)];
    // An operator that has time, but none of the device's, ran on the host.
    const ms = operator.ms || sum(operator.rows().map((kernel) => kernel.time_ms ?? 0));
    return h(
      "li",
      h("button", { onclick: () => openRows(operator) }, name),
      meter(share, operator.colour),
      h("span", ms > 0 && duration(ms)),
      h("span.muted", ms > operator.ms ? "(host)" : share > 0 && percent(share)),
    );
  };
  return h("ol.ranking", (minor.length > 1 ? [...operators.slice(0, -minor.length), rest] : operators).map(entry));
}
