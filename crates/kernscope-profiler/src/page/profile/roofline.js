// Each kernel's speed against its arithmetic for each byte, under the roof that the device's peaks make.

import { along, chart } from "../parts/chart.js";
import { card, empty, h } from "../parts/elements.js";
import { counted, duration, metric, real } from "../parts/format.js";
import { LabelPlacer } from "../parts/labels.js";
import { largest, multiples, smallest } from "../parts/numbers.js";
import { state } from "../parts/state.js";

const ROOFLINE = { height: 330, left: 78, top: 6, bottom: 292, crowd: 1000 };

export function rooflineSection(profile) {
  const heading = { id: "roofline", title: "Roofline", half: true };
  const timed = profile.kernels.filter((kernel) => kernel.deviceMs > 0);
  const points = timed
    .filter((kernel) => kernel.flops > 0 && kernel.bytes > 0)
    .map((kernel) => ({ kernel, intensity: kernel.flops / kernel.bytes, speed: kernel.flops / (kernel.deviceMs / 1e3) }));
  if (points.length === 0) return card(heading, empty("No kernel has both a time and arithmetic to do."));

  const { peaks } = profile;
  const usesHalves = timed.some((kernel) => kernel.inputs.some((input) => input.dtype === "f16"));
  const roofs = [["f32", peaks?.flops_per_second], ["f16", usesHalves && peaks?.f16_flops_per_second]]
    .filter(([, speed]) => speed > 0 && peaks.bytes_per_second > 0)
    .map(([name, speed]) => ({ name, speed, intensity: speed / peaks.bytes_per_second }));
  const note = roofs.length > 0 ? "The further below the roof, the more there is to win." : "The device's peaks were not measured, so there is no roof.";
  return card({ ...heading, note }, rooflineChart(points, roofs, peaks?.bytes_per_second), dotsNote(peaks, timed.length - points.length));
}

function dotsNote(peaks, unplotted) {
  const sentences = [
    "A dot's area is its time.",
    peaks && `Rings are launch-bound: a dispatch costs ${duration(peaks.dispatch_ms)}.`,
    peaks?.floor_ms && `With its timestamp, none reads as less than ${duration(peaks.floor_ms)}.`,
    unplotted > 0 && `Not shown: ${counted(unplotted, "kernel")} without arithmetic.`,
  ];
  return h("p.legend", sentences.filter(Boolean).join(" "));
}

function rooflineChart(points, roofs, bandwidth) {
  const { height, left, top, bottom } = ROOFLINE;
  const decades = (field) => {
    const levels = [...points, ...roofs].map((point) => Math.log10(point[field]));
    return [smallest(levels) - 0.4, largest(levels) + 0.4];
  };
  const [[west, east], [south, north]] = [decades("intensity"), decades("speed")];
  const x = (intensity, plot) => left + ((Math.log10(intensity) - west) / (east - west)) * (plot.right - left);
  const y = (speed) => bottom - ((Math.log10(speed) - south) / (north - south)) * (bottom - top);
  const slowest = largest(points.map((point) => point.kernel.deviceMs));
  const radius = (point) => Math.max(2.5, 10 * Math.sqrt(point.kernel.deviceMs / slowest));
  const largestFirst = points.toSorted((a, b) => b.kernel.deviceMs - a.kernel.deviceMs);

  const drawAxes = (pen, plot) => {
    for (const power of multiples(south, north, Math.ceil((north - south) / 8))) {
      pen.fill("line").box(left, Math.round(y(10 ** power)), plot.width, 1);
      pen.fill("muted").text(metric(10 ** power, "FLOP/s"), left - 6, y(10 ** power), "right");
    }
    for (const power of multiples(west, east, Math.ceil((50 * (east - west)) / (plot.right - left)))) {
      pen.fill("line").box(Math.round(x(10 ** power, plot)), top, 1, bottom - top);
      pen.fill("muted").text(real(10 ** power), x(10 ** power, plot), bottom + 11, "center");
    }
    pen.fill("muted").text("FLOP for each byte", (left + plot.right) / 2, bottom + 29, "center");
  };
  const foot = Math.max(10 ** west, 10 ** south / bandwidth);
  const drawRoofs = (pen, plot, labels) => {
    for (const { name, speed, intensity } of roofs) {
      const corners = [[x(foot, plot), y(foot * bandwidth)], [x(intensity, plot), y(speed)], [plot.right, y(speed)]];
      if (name === "f32") pen.fill("accent", 0.06).area([...corners, [plot.right, bottom], [corners[0][0], bottom]]);
      pen.line(corners, "accent", { width: 1.5, dashed: name === "f16" });
      labels.avoidLine(corners[0], corners[1]);
      labels.avoidLine(corners[1], corners[2]);
    }
  };
  const nameRoofs = (pen, plot, labels) => {
    if (roofs.length === 0) return;
    pen.fill("accent");
    for (const { name, speed, intensity } of roofs) {
      const corner = x(intensity, plot);
      const beside = (down) => [[corner, down, "left"], [plot.right, down, "right"], [corner - 6, down, "right"], [left + 4, down, "left"]];
      labels.write(`${name} ${metric(speed, "FLOP/s")}`, [-9, 10, -22, 24].flatMap((offset) => beside(y(speed) + offset)));
    }
    const onSlope = [0.5, 0.7, 0.3, 0.9, 0.1].map((part) => foot * (roofs[0].intensity / foot) ** part);
    const above = onSlope.map((intensity) => [x(intensity, plot) - 6, y(intensity * bandwidth) - 9, "right"]);
    const below = onSlope.map((intensity) => [x(intensity, plot) + 6, y(intensity * bandwidth) + 9, "left"]);
    labels.write(metric(bandwidth, "B/s"), [...above, ...below]);
  };
  const drawDots = (pen, plot, labels) => {
    // Of the dots in one small square only the largest is drawn, but a dimmed one never hides another.
    const [taken, side] = [new Set(), points.length > ROOFLINE.crowd ? 7 : 1];
    for (const point of largestFirst) {
      const { colour, bound, excluded } = point.kernel;
      const [across, down, isRing] = [x(point.intensity, plot), y(point.speed), bound === "launch"];
      const square = (Math.floor(across / side) * height + Math.floor(down / side)) * (excluded ? -1 : 1);
      if (taken.has(square)) continue;
      taken.add(square);
      pen.fill(colour, excluded ? 0.08 : 0.8).dot(across, down, radius(point) + (isRing ? 1 : 0), isRing);
      if (!excluded) labels.avoidDot(across, down, radius(point));
    }
    const selected = points.find((point) => point.kernel === state.selected);
    if (selected) pen.fill("text").dot(x(selected.intensity, plot), y(selected.speed), radius(selected) + 4, true);
  };
  // Each operator is named beside its largest dot, on a side where nothing is in the way.
  const leaders = [...Map.groupBy(largestFirst, (point) => point.kernel.op).values()].map(([first]) => first);
  const drawNames = (pen, plot, labels) => {
    pen.fill("text");
    for (const point of leaders.filter(({ kernel }) => kernel.colour !== "other" && !kernel.excluded)) {
      const [across, down] = [x(point.intensity, plot), y(point.speed)];
      const around = (gap) => [
        [across + gap, down, "left"],
        [across - gap, down, "right"],
        ...["center", "left", "right"].flatMap((align) => [[across, down + gap + 3, align], [across, down - gap - 3, align]]),
      ];
      labels.write(point.kernel.op, [6, 13].flatMap((gap) => around(radius(point) + gap)), 120);
    }
  };

  const pick = (atX, atY, plot) => {
    const distance = (point) => Math.hypot(x(point.intensity, plot) - atX, y(point.speed) - atY);
    const near = points.filter((point) => !point.kernel.excluded && distance(point) < radius(point) + 4);
    return near.sort((a, b) => distance(a) - distance(b))[0]?.kernel;
  };
  const draw = (pen, plot) => {
    const labels = new LabelPlacer(pen, { left, top: 0, right: plot.right, bottom });
    for (const part of [drawAxes, drawRoofs, drawDots, nameRoofs, drawNames]) part(pen, plot, labels);
  };
  return chart({ label: "Roofline", height, left, draw, pick, move: along(largestFirst.map((point) => point.kernel)) });
}
