// Bars in lanes over a zoomable axis, which is what both the timeline and the flame graph are.

import { chart } from "../parts/chart.js";
import { bisect, clamp, multiples, roundStep } from "../parts/numbers.js";
import { on, state } from "../parts/state.js";

export const LANE = { height: 23, bar: 21, stripe: 3, gap: 10, axis: 22, mostInTrack: 40, labelWidth: 54 };

/**
 * `tracks` are `{ name, lanes }`. A lane is a list of `{ start, end, label, colour, item }` in order, which do
 * not overlap. A bar may have a `shortLabel` for when it is narrow, the fraction of it that could be `won`,
 * and `facts()` of its own.
 * `tick(value, step)` labels the axis.
 */
export function laneChart({ label, tracks, zoom, tick }) {
  const lanes = [];
  let bottom = LANE.axis - LANE.gap;
  for (const track of tracks) {
    bottom += LANE.gap;
    for (const [depth, bars] of track.lanes.slice(0, LANE.mostInTrack).entries()) {
      lanes.push({ bars, top: bottom, name: depth === 0 ? track.name : undefined });
      bottom += LANE.height;
    }
  }
  const left = tracks.some((track) => track.name) ? LANE.labelWidth : 0;
  const groups = new Set(lanes.flatMap(({ bars }) => bars.map((bar) => bar.item).filter((item) => item.rows)));
  on("filter", () => groups.forEach((group) => (group.excluded = group.rows().every((row) => row.excluded))));

  const draw = (pen, plot) => {
    const step = roundStep((110 * zoom.length) / (plot.right - left));
    for (const value of multiples(zoom.from, zoom.to, step)) {
      pen.fill("line").box(Math.round(plot.x(value)), 2, 1, bottom);
      pen.fill("muted").text(tick(value, step), plot.x(value) + 5, 9, "left", plot.right - plot.x(value) - 5);
    }
    const selected = lanes.flatMap((lane) => drawLane(pen, plot, zoom, lane));
    for (const box of selected) pen.outline(...box);
  };

  // The bar last pointed at. A kernel has a bar in several lanes, and the keys go on from this one.
  let cursor;
  const pick = (x, y, plot) => {
    const lane = lanes.findIndex(({ top }) => top <= y && y < top + LANE.height);
    const bar = lane >= 0 && x >= left && nearestBar(lanes[lane].bars, plot.value(x));
    if (!bar || plot.x(bar.start) > x + 2 || plot.x(bar.end) < x - 2) return undefined;
    cursor = { lane, bar };
    return bar.item;
  };
  const findSelection = () => {
    if (cursor?.bar.item === state.selected) return cursor;
    const isSelected = (bar) => bar.item === state.selected;
    const lane = lanes.findLastIndex(({ bars }) => bars.some(isSelected));
    return lanes[lane] && { lane, bar: lanes[lane].bars.find(isSelected) };
  };
  const move = (across, down) => {
    const from = findSelection();
    const lane = from ? clamp(from.lane + down, 0, lanes.length - 1) : lanes.length - 1;
    const bars = lanes[lane].bars.filter((bar) => !bar.item.excluded || bar === from?.bar);
    const middle = from ? (from.bar.start + from.bar.end) / 2 : zoom.from;
    const at = lane === from?.lane ? bars.indexOf(from.bar) + across : bars.indexOf(nearestBar(bars, middle));
    if (!bars[at]) return undefined;
    cursor = { lane, bar: bars[at] };
    zoom.reach(cursor.bar.start, cursor.bar.end);
    return cursor.bar.item;
  };
  const fit = () => {
    const bar = findSelection()?.bar;
    if (bar) zoom.show(bar.start, bar.end - bar.start);
  };
  const markFacts = (item) => (cursor?.bar.item === item && cursor.bar.facts?.()) || [];
  return chart({ label, height: bottom + 2, left, zoom, draw, pick, move, fit, markFacts });
}

function nearestBar(bars, value) {
  const at = bisect(bars, (bar) => bar.end > value);
  const [before, after] = [bars[at - 1], bars[at]];
  return !after || (before && value - before.end < after.start - value) ? before : after;
}

/** Returns the boxes of the selection, which are outlined last. */
function drawLane(pen, plot, zoom, { bars, top, name }) {
  if (name) pen.fill("text").text(name, 0, top + LANE.bar / 2);
  const selected = [];
  // Of the bars that share a pixel only the first is drawn, but a dimmed one never hides another.
  const covered = { dimmed: 0, bright: 0 };
  for (let at = bisect(bars, (bar) => bar.end >= zoom.from); bars[at]?.start <= zoom.to; at++) {
    const { start, end, label, shortLabel = label, colour, item, won } = bars[at];
    const x = Math.round(Math.max(plot.left, plot.x(start)));
    const room = Math.max(1, Math.round(Math.min(plot.right, plot.x(end))) - x);
    if (item === state.selected) selected.push([x, top, Math.max(room - 1, 2), LANE.bar]);
    const look = item.excluded ? "dimmed" : "bright";
    if (x + room <= Math.max(covered[look], covered.bright)) continue;
    covered[look] = x + room;
    pen.fill(colour, item.excluded ? 0.2 : 1).box(x, top, room > 3 ? room - 1 : room, LANE.bar);
    if (won > 0 && room > 3 && !item.excluded) {
      const stripe = Math.min(room - 1, plot.x(start + won * (end - start)) - x);
      if (stripe > 0) pen.fill("winnable").box(x, top + LANE.bar - LANE.stripe, stripe, LANE.stripe);
    }
    if (room < 28) continue;
    const ink = item.excluded ? "muted" : colour === "frame" ? "text" : "ink";
    const text = pen.measure(label) <= room - 8 ? label : shortLabel;
    pen.fill(ink).text(text, x + 4, top + LANE.bar / 2 + 0.5, "left", room - 8);
  }
  return selected;
}
