// The table of kernels, what a row opens to, and the nodes that have no row.

import { card, empty, facts, h, meter } from "../parts/elements.js";
import { counted, duration, metric, percent, size } from "../parts/format.js";
import { largest } from "../parts/numbers.js";
import { nodesByLine, originCell } from "../parts/origin.js";
import { table } from "../parts/table.js";
import { perSecond, tensorType } from "./items.js";
import { wgslListing } from "./wgsl.js";

const FATES = {
  folded: "folded while planning",
  view: "turned into a view of existing data",
  dead: "left out, since no output needs the values",
};

export function kernelsSection(profile) {
  const sourceNodes = new Map(profile.source_nodes.map((node) => [node.name, node]));
  const details = (kernel) => kernelDetails(kernel, sourceNodes, profile.shaders);
  return card(
    { id: "kernels", title: "Kernels", note: "A heading sorts. A row opens to its shapes, source nodes and WGSL." },
    profile.kernels.length > 0 ? table("Kernels", kernelColumns(profile), details) : empty("No kernel ran."),
    Object.entries(FATES).map(([fate, words]) => {
      const nodes = profile.source_nodes.filter((node) => node.fate === fate);
      const names = h("pre.names", nodes.map((node) => `${node.name} (${node.op})`).join("\n"));
      return nodes.length > 0 && h("details", h("summary.muted", `${counted(nodes.length, "node")} ${words}`), names);
    }),
  );
}

function kernelColumns({ kernels, totalMs }) {
  const slowest = largest(kernels.map((kernel) => kernel.deviceMs));
  const share = ({ deviceMs: ms, colour }) => ms > 0 && [meter(ms / slowest, colour), h("span", percent(ms / totalMs))];
  const rate = (title, field, unit) => ({
    title,
    classes: "number.rate.wide",
    key: (kernel) => (kernel[field] > 0 && kernel.time_ms > 0 ? kernel[field] / kernel.time_ms : null),
    cell: (kernel) => perSecond(kernel[field], kernel.time_ms, unit),
  });
  const limit = (kernel) => kernel.limit && h(kernel.on_host ? "span.badge.warning" : "span.badge.muted", kernel.limit);
  const winnable = ({ winnable_ms: ms }) => ms > 0 && duration(ms);
  const columns = [
    { title: "#", classes: "index", key: (kernel) => kernel.index, cell: (kernel) => kernel.index },
    { title: "Kernel", classes: "name", key: (kernel) => kernel.name, cell: (kernel) => kernel.name },
    { title: "Source", classes: "source", key: (kernel) => kernel.source || null, cell: (kernel) => originCell(kernel) ?? kernel.source },
    { title: "Time", classes: "number.rate", key: (kernel) => kernel.time_ms, cell: (kernel) => kernel.time },
    { title: "Doubt", classes: "number.rate.medium", key: (kernel) => kernel.doubt_ms ?? null, cell: (kernel) => kernel.doubt },
    { title: "Share", classes: "share", key: (kernel) => kernel.deviceMs || null, cell: share },
    { title: "Bound", classes: "medium", key: (kernel) => kernel.limit || null, cell: limit },
    { title: "Could win", classes: "number.medium", key: (kernel) => kernel.winnable_ms, cell: winnable },
    rate("Arithmetic", "flops", "FLOP"),
    rate("Bandwidth", "bytes", "B"),
  ];
  return columns.filter(({ title, key }) => title === "Time" || kernels.some((kernel) => key(kernel) !== null));
}

function kernelDetails(kernel, sourceNodes, shaders) {
  const { spread, flops, bytes, time_ms: ms } = kernel;
  const block = (title, content) => h("div", h("h3", title), content);
  const tensors = (list, arrow) => list.map((tensor) => [arrow + tensor.name, h("code", tensorType(tensor))]);
  const nodes = kernel.nodes.map((name) => sourceNodes.get(name) ?? { name });
  const withRate = (amount, rate) => (rate ? `${amount}, at ${rate}` : amount);
  const cost = facts([
    ["Time", kernel.time + (spread ? `, mostly ${duration(spread.p10_ms)} to ${duration(spread.p90_ms)}` : "")],
    ["Doubt", kernel.doubt && `${kernel.doubt}, from coarse timestamps`],
    ["At best", kernel.ideal_ms !== null && `${duration(kernel.ideal_ms)}, ${kernel.bound}-bound`],
    ["Could win", kernel.winnable_ms > 0 && duration(kernel.winnable_ms)],
    ["Arithmetic", flops > 0 && withRate(metric(flops, "FLOP"), perSecond(flops, ms, "FLOP"))],
    ["Traffic", bytes > 0 && withRate(size(bytes), perSecond(bytes, ms, "B"))],
    ["Scratch", kernel.scratch_bytes > 0 && size(kernel.scratch_bytes)],
    ["In use", size(kernel.bytes_in_use)],
  ]);
  const reasons = [
    kernel.on_host && ["On the host", kernel.on_host],
    kernel.unfused && ["Not fused", kernel.unfused],
    ...(kernel.declined ?? []).map((declined) => [`${declined.kernel} declined`, declined.reason]),
  ].filter(Boolean);
  const program = ({ name, time_ms: ms, shader }, at) => {
    const label = [name, ms !== null && h("span.muted", ` ${duration(ms)}`)];
    if (shaders[shader] === undefined) return h("p", label);
    return h("details", { open: at === 0 ? "" : null }, h("summary", label), wgslListing(shaders[shader]));
  };
  return [
    block(kernel.name, facts([...tensors(kernel.inputs, ""), ...tensors(kernel.outputs, "→ ")])),
    block("Cost", cost),
    kernel.nodes.length > 0 ? block("Source nodes", nodesByLine(nodes)) : block("Source", h("code", kernel.source)),
    reasons.length > 0 && h("div.whole", h("h3", "Why it is not faster"), facts(reasons)),
    kernel.programs.length > 0 && h("div.whole", h("h3", "Programs"), kernel.programs.map(program)),
  ];
}
