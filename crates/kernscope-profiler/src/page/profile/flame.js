// The flame graph: each layer as wide as its time, above the layers and kernels that it holds.

import { card } from "../parts/elements.js";
import { whole } from "../parts/format.js";
import { sum } from "../parts/numbers.js";
import { Zoom } from "../parts/zoom.js";
import { laneChart } from "./lanes.js";
import { timeTick } from "./timeline.js";

export function flameSection(profile) {
  const isTimed = profile.totalMs > 0;
  const weigh = (kernels) => (isTimed ? sum(kernels.map((kernel) => kernel.deviceMs)) : kernels.length);
  const root = profile.group("All kernels", () => profile.kernels);
  const children = childrenByLayer(profile, root);

  const lanes = [];
  let lane = [{ start: 0, end: weigh(profile.kernels), label: root.title, colour: "frame", item: root }];
  while (lane.length > 0) {
    lanes.push(lane);
    lane = lane.flatMap(({ start: end, item: parent }) => {
      const bars = (children.get(parent) ?? []).map(({ members, ...bar }) => ({ ...bar, start: end, end: (end += weigh(members)) }));
      return bars.filter((bar) => bar.end > bar.start);
    });
  }

  const zoom = new Zoom(lanes[0][0].end, isTimed ? 1e-4 : 10);
  const tick = isTimed ? timeTick : (count) => (Number.isInteger(count) ? whole(count) : "");
  const note = `Width is ${isTimed ? "time, without the gaps" : "the number of kernels, since they have no times"}. Double-click to zoom in.`;
  return card(
    { id: "layers", title: "Layers", note, controls: zoom.controls() },
    laneChart({ label: "Flame graph of the layers", tracks: [{ lanes }], zoom, tick }),
  );
}

/** What each layer holds, in the order in which it first ran. Its kernels of one name are one entry. */
function childrenByLayer(profile, root) {
  const entries = profile.layers
    .filter((layer) => layer.members.length > 0)
    .map((layer) => ({ parent: layer.outer, label: layer.name, colour: "frame", item: layer, members: layer.members }));
  for (const [parent, kernels] of Map.groupBy(profile.kernels, (kernel) => kernel.outer)) {
    for (const [name, members] of Map.groupBy(kernels, (kernel) => kernel.name)) {
      const label = members.length > 1 ? `${name} × ${whole(members.length)}` : name;
      const item = members.length > 1 ? profile.group(label, () => members) : members[0];
      entries.push({ parent, label, colour: members[0].colour, item, members });
    }
  }
  entries.sort((a, b) => a.members[0].index - b.members[0].index);
  return Map.groupBy(entries, (entry) => entry.parent ?? root);
}
