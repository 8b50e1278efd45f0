// The flame graph: each layer as wide as its time, above the layers and kernels that it holds.

import { card, h } from "../parts/elements.js";
import { percent, whole } from "../parts/format.js";
import { Zoom } from "../parts/zoom.js";
import { timeOf, winnableOf } from "./items.js";
import { LANE, laneChart } from "./lanes.js";
import { timeTick } from "./timeline.js";

/** Exporters number the members of a list of modules, as in `layer.3` or `blocks/3`. */
const unnumbered = (name) => name.replace(/(^|\.)\d+$/, "$1*");

export function flameSection(profile) {
  const isTimed = profile.totalMs > 0;
  const weigh = isTimed ? timeOf : (kernels) => kernels.length;
  const zoom = new Zoom(weigh(profile.kernels), isTimed ? 1e-4 : 10);
  const tick = isTimed ? timeTick : (count) => (Number.isInteger(count) ? whole(count) : "");
  const [merged, apart] = [(layer) => unnumbered(layer.name), (layer) => layer].map((likeness) => {
    const tracks = [{ lanes: flameLanes(profile, weigh, likeness) }];
    return laneChart({ label: "Flame graph of the layers", tracks, zoom, tick });
  });
  apart.hidden = true;

  const onchange = () => ([merged.hidden, apart.hidden] = [apart.hidden, merged.hidden]);
  const kinds = new Set(profile.layers.map((layer) => `${layer.parent} ${unnumbered(layer.name)}`));
  const choice = h("label.muted", h("input", { type: "checkbox", checked: "", autocomplete: "off", onchange }), "Merge repeats");
  const width = isTimed ? "time, without the gaps" : "the number of kernels, since they have no times";
  const green = winnableOf(profile.kernels) > 0 ? " The green part could be won." : "";
  const note = `Width is ${width}.${green} Double-click to zoom in.`;
  const controls = [kinds.size < profile.layers.length && choice, zoom.controls()];
  return card({ id: "layers", title: "Layers", note, controls }, merged, apart);
}

/** Layers side by side that have the same `likeness` are one bar, as are a layer's kernels of one name. */
function flameLanes(profile, weigh, likeness) {
  const total = weigh(profile.kernels);
  const bar = (part, start) => {
    const weight = weigh(part.members);
    const label = `${part.label} · ${percent(weight / total)}`;
    const item = part.item ?? profile.group(part.title, () => part.members);
    return { ...part, start, end: start + weight, label, shortLabel: part.label, item, won: winnableOf(part.members) / weight };
  };
  const lanes = [];
  let lane = [bar({ title: "All kernels", label: "All kernels", path: "", colour: "frame", members: profile.kernels }, 0)];
  while (lane.length > 0 && lanes.length < LANE.mostInTrack) {
    const depth = lanes.push(lane) - 1;
    lane = lane.flatMap((outer) => {
      let last = { end: outer.start };
      const parts = outer.colour === "frame" ? partsOf(outer, depth, likeness) : [];
      return parts.map((part) => (last = bar(part, last.end))).filter(({ start, end }) => end > start);
    });
  }
  return lanes;
}

/** What the bar of a layer at some depth holds, in the order in which each part first ran. */
function partsOf({ members: kernels, path: outerPath }, depth, likeness) {
  const withCount = (name, count) => (count > 1 ? `${name} × ${whole(count)}` : name);
  const ofLayers = (members) => {
    const layers = [...new Set(members.map((kernel) => kernel.layers[depth]))];
    const isOneName = layers.every((layer) => layer.name === layers[0].name);
    const name = isOneName ? layers[0].name : unnumbered(layers[0].name);
    const [path, label] = [`${outerPath}${name}/`, withCount(name, isOneName ? 1 : layers.length)];
    return { title: path.slice(0, -1), path, label, colour: "frame", members, item: layers.length === 1 ? layers[0] : null };
  };
  const ofKernels = (members) => {
    const label = withCount(members[0].name, members.length);
    return { title: label, label, colour: members[0].colour, members, item: members.length === 1 ? members[0] : null };
  };
  const isInside = (kernel) => depth < kernel.layers.length;
  const layers = Map.groupBy(kernels.filter(isInside), (kernel) => likeness(kernel.layers[depth]));
  const own = Map.groupBy(kernels.filter((kernel) => !isInside(kernel)), (kernel) => kernel.name);
  const parts = [...[...layers.values()].map(ofLayers), ...[...own.values()].map(ofKernels)];
  return parts.sort((a, b) => a.members[0].index - b.members[0].index);
}
