// Turns the report's kernels and layers into items, and works out what all sections need to know of them.

import { duration, metric, nodeList, percent, whole } from "../parts/format.js";
import { sum } from "../parts/numbers.js";
import { briefOrigin, originFacts } from "../parts/origin.js";

const SERIES = 7;

export const tensorType = ({ dtype, shape }) => `${dtype}[${shape.join("×")}]`;
export const timeOf = (kernels) => sum(kernels.map((kernel) => kernel.deviceMs));
export const winnableOf = (kernels) => sum(kernels.map((kernel) => (kernel.deviceMs > 0 && kernel.winnable_ms) || 0));
export const perSecond = (amount, ms, unit) => amount > 0 && ms > 0 && metric(amount / (ms / 1e3), `${unit}/s`);

/**
 * The report, with `onGpu`, `totalMs`, `operators` by falling time, and `group`, which makes an item of some
 * kernels. The two clocks are never added, so a kernel's `deviceMs` is zero unless the device's clock took it.
 */
export function linkProfile(report) {
  const { kernels, layers } = report;
  const onGpu = kernels.some((kernel) => !["host", "nothing ran"].includes(kernel.clock));
  for (const kernel of kernels) kernel.deviceMs = onGpu && kernel.clock === "host" ? 0 : (kernel.time_ms ?? 0);
  const totalMs = timeOf(kernels);
  const withShare = (ms) => ms > 0 && `${duration(ms)} (${percent(ms / totalMs)})`;
  const group = (title, rows) => ({
    title,
    rows,
    facts: () => [
      ["Time", withShare(timeOf(rows()))],
      ["Kernels", whole(rows().length)],
      ["Could win", withShare(winnableOf(rows()))],
    ],
  });

  layers.forEach((layer, at) => {
    const outer = layer.parent < at ? layers[layer.parent] : undefined;
    Object.assign(layer, { members: [], ancestry: [...(outer?.ancestry ?? []), layer] });
    Object.assign(layer, group(outer ? `${outer.title}/${layer.name}` : layer.name, () => layer.members));
  });
  kernels.forEach((kernel, index) => {
    linkKernel(kernel, index, layers[kernel.layer], withShare(kernel.deviceMs));
    for (const layer of kernel.layers) layer.members.push(kernel);
  });

  const operators = [...Map.groupBy(kernels, (kernel) => kernel.op)]
    .map(([name, members]) => ({ ...group(name, () => members), ms: timeOf(members) }))
    .sort((a, b) => b.ms - a.ms || b.rows().length - a.rows().length);
  operators.forEach((operator, rank) => {
    operator.colour = rank < SERIES ? `series-${rank}` : "other";
    for (const kernel of operator.rows()) kernel.colour = operator.colour;
  });
  return { ...report, onGpu, totalMs, operators, group };
}

function linkKernel(kernel, index, layer, share) {
  const { name, nodes, caller, bound, clock, time_ms: ms } = kernel;
  kernel.index = index;
  kernel.title = name;
  kernel.layers = layer?.ancestry ?? [];
  kernel.output = kernel.outputs.map(tensorType).join(" ");
  kernel.source = briefOrigin(kernel) || nodeList(nodes) || [layer?.title, caller].filter(Boolean).join(" · ");
  kernel.time = ms === null ? clock : duration(ms) + (ms > kernel.deviceMs ? " (host)" : "");
  kernel.doubt = kernel.doubt_ms > 0 && `± ${duration(kernel.doubt_ms)}`;
  kernel.limit = kernel.on_host ? "host step" : (bound ?? "");
  const types = [...kernel.inputs, ...kernel.outputs].map(tensorType);
  const programs = kernel.programs.map((program) => program.name);
  kernel.text = [name, kernel.op, kernel.limit, layer?.title, caller, kernel.module, kernel.location, nodes.join(" "), ...types, ...programs].join(" ");
  kernel.facts = () => [
    [clock === "gpu" ? "GPU time" : "Time", share || kernel.time],
    ["Doubt", kernel.doubt],
    ["Bound", kernel.limit],
    ["Could win", kernel.winnable_ms > 0 && duration(kernel.winnable_ms)],
    ["Output", kernel.output],
    ...(briefOrigin(kernel) ? originFacts(kernel) : [["Source", kernel.source]]),
  ];
}
