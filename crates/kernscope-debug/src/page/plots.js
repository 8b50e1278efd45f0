// The values and the errors of each step, side by side in the order of execution.

import { along, chart } from "../parts/chart.js";
import { card, legend } from "../parts/elements.js";
import { real, whole } from "../parts/format.js";
import { clamp, largest, multiples, roundStep, smallest } from "../parts/numbers.js";
import { state } from "../parts/state.js";
import { isNotFinite, isPastTolerance } from "./steps.js";

const PLOT = { height: 230, top: 22, bottom: 206, left: 54 };
export const LARGEST_F16 = 65504;

/**
 * Linear near zero, and logarithmic on both sides of it. Beyond f16 the decades shrink, or else one mask that
 * holds the least f32 would flatten all other steps.
 */
function level(value) {
  const decades = Math.asinh(5 * Math.min(Math.abs(value), 1e307)) / Math.LN10;
  return Math.sign(value) * (Math.min(decades, 6) + Math.log10(1 + Math.max(0, decades - 6)));
}

const heightIn = (low, high) => (level) => PLOT.bottom - ((level - low) / (high - low)) * (PLOT.bottom - PLOT.top);
const stepColour = (step) => (step.findings.length > 0 ? "bad" : isNotFinite(step) ? "series-1" : "series-0");

export function rangesSection(steps, zoom) {
  const low = Math.min(-1, smallest(steps.map((step) => step.min ?? 0)));
  const high = Math.max(1, largest(steps.map((step) => step.max ?? 0)));
  const levelHeight = heightIn(level(low) - 0.2, level(high) + 0.2);
  const y = (value) => levelHeight(level(value));
  const ticks = [0];
  for (const tick of [1, 10, 100, 1e3, 1e4, 1e6, 1e38].flatMap((power) => [power, -power])) {
    if (low <= tick && tick <= high && ticks.every((other) => Math.abs(y(other) - y(tick)) > 15)) ticks.push(tick);
  }

  const bar = (pen, step, x, width, opacity) => {
    pen.fill(stepColour(step), opacity);
    if (isNotFinite(step)) pen.box(x, 4, width, 9);
    if (step.min != null && step.max != null) pen.box(x, y(step.max) - 1, width, y(step.min) - y(step.max) + 2);
  };
  const limits = (pen, plot) => {
    for (const limit of [LARGEST_F16, -LARGEST_F16].filter((limit) => low <= limit && limit <= high)) {
      pen.line([[plot.left, y(limit)], [plot.right, y(limit)]], "warning", { dashed: true });
      pen.text("limit of f16", plot.right - 4, y(limit) - 8, "right");
    }
    if (steps.some(isNotFinite)) pen.fill("muted").text("NaN, ∞", plot.left - 6, 9, "right");
  };
  const note = "The least and the greatest finite value in each step's output.";
  return card(
    { id: "values", title: "Value ranges", note, controls: zoom.controls() },
    stepChart("Value ranges by step", steps, zoom, ticks.map((tick) => [y(tick), real(tick)]), [bar], limits),
    legend([["series-0", "finite"], ["series-1", "holds NaN or infinity"], ["bad", "has a finding"]]),
  );
}

export function errorsSection(steps, zoom) {
  const levels = steps.flatMap((step) => [step.error, step.inherited, step.tolerance]).filter((value) => value > 0);
  const low = Math.floor(Math.log10(Math.min(1e-7, smallest(levels)))) - 1;
  const high = Math.ceil(Math.log10(Math.max(1e-5, largest(levels))));
  const levelHeight = heightIn(low, high);
  const y = (value) => levelHeight(Math.max(low, Math.log10(value)));
  const ticks = multiples(low + 1, high, Math.ceil((high - low) / 8)).map((power) => 10 ** power);

  const own = (pen, step, x, width, opacity) => {
    pen.fill(isPastTolerance(step) || step.findings.length > 0 ? "bad" : "series-0", opacity);
    if (step.error > 0) pen.box(x, y(step.error), width, PLOT.bottom - y(step.error));
  };
  const allowed = (pen, step, x, width, opacity) => {
    if (step.tolerance > 0) pen.fill("muted", opacity).box(x, y(step.tolerance), width, 1);
  };
  const inherited = (pen, step, x, width, opacity) => {
    if (step.inherited > 0) pen.fill("series-1", opacity).box(x, y(step.inherited) - 1.5, width, 3);
  };
  const tolerance = steps.some((step) => step.tolerance > 0) ? [["muted", "tolerance"]] : [];
  const note = "As a share of the size of the reference's row. A step is to blame for its own, and not for what came with its inputs.";
  return card(
    { id: "errors", title: "Errors", note, controls: zoom.controls() },
    stepChart("Errors by step", steps, zoom, [0, ...ticks].map((tick) => [y(tick), real(tick)]), [own, allowed, inherited]),
    legend([["series-0", "own"], ["bad", "own, too large"], ["series-1", "inherited"], ...tolerance]),
  );
}

/** For each column of pixels, one step that has the extremes of those which share it. */
function byPixel(steps, pitch) {
  const merged = [];
  for (let pixel = 0; pixel < steps.length * pitch; pixel++) {
    const all = steps.slice(Math.ceil(pixel / pitch), Math.ceil((pixel + 1) / pitch));
    const found = all.filter((step) => !step.excluded);
    const shared = found.length > 0 ? found : all;
    const first = shared[0];
    if (!first) break;
    let { min, max, error, inherited, tolerance, nans, infinities } = first;
    for (const step of shared) {
      if (step.min < (min ?? Infinity)) min = step.min ?? min;
      if (step.max > (max ?? -Infinity)) max = step.max ?? max;
      if (step.error > (error ?? 0)) ({ error, tolerance } = step);
      if (step.inherited > (inherited ?? 0)) inherited = step.inherited;
      nans ||= step.nans;
      infinities ||= step.infinities;
    }
    const index = steps[0].index + (pixel + 0.5) / pitch - 0.5;
    merged.push({ index, excluded: first.excluded, findings: [], min, max, error, inherited, tolerance, nans, infinities });
  }
  return merged;
}

/** A column for each step, in which each of `marks` draws. `ticks` are the `[y, text]` of the vertical axis. */
function stepChart(label, steps, zoom, ticks, marks, drawOver) {
  const draw = (pen, plot) => {
    for (const [y, text] of ticks) {
      pen.fill("line").box(plot.left, Math.round(y), plot.width, 1);
      pen.fill("muted").text(text, plot.left - 6, y, "right");
    }
    const pitch = plot.x(1) - plot.x(0);
    for (const index of multiples(zoom.from - 0.5, zoom.to - 0.5 - 20 / pitch, roundStep(Math.max(1, 70 / pitch)))) {
      pen.text(whole(index), plot.x(index + 0.5), PLOT.bottom + 14, "center");
    }
    const column = (step, narrowest) => {
      const width = Math.round(clamp(0.8 * pitch, narrowest, 48));
      const start = Math.round(plot.x(step.index + 0.5) - width / 2);
      const x = Math.max(plot.left, start);
      return { x, width: Math.max(0, start + width - x) };
    };
    // One mark goes through all steps before the next, so that the pen seldom changes its colour.
    const drawSteps = (shown, narrowest) => {
      const columns = shown.map((step) => column(step, narrowest));
      for (const mark of marks) {
        shown.forEach((step, at) => mark(pen, step, columns[at].x, columns[at].width, step.excluded ? 0.12 : 1));
      }
    };
    const inView = steps.slice(Math.floor(zoom.from), Math.ceil(zoom.to));
    drawSteps(pitch >= 1 ? inView : byPixel(inView, pitch), 1);
    // A finding must show even where many steps share a pixel.
    drawSteps(inView.filter((step) => step.findings.length > 0 && !step.excluded), 3);
    drawOver?.(pen, plot);
    if (inView.includes(state.selected)) {
      const { x, width } = column(state.selected, 3);
      pen.outline(x - 1, 1, width + 2, PLOT.bottom);
    }
  };
  const pick = (x, y, plot) => (x < plot.left ? undefined : steps[Math.floor(plot.value(x))]);
  const move = (across, down) => {
    const step = along(steps)(across, down);
    if (step) zoom.reach(step.index, step.index + 1);
    return step;
  };
  return chart({ label, height: PLOT.height, left: PLOT.left, zoom, draw, pick, move });
}
