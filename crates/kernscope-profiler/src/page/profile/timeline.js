// One run in time: what the host did, and the GPU beside it.

import { card, empty } from "../parts/elements.js";
import { duration } from "../parts/format.js";
import { largest } from "../parts/numbers.js";
import { Zoom } from "../parts/zoom.js";
import { laneChart } from "./lanes.js";

/** As many digits as tell a tick from the next, however far in the view is zoomed. */
export function timeTick(ms, step) {
  const [unit, name] = step >= 100 && ms >= 1000 ? [1000, "s"] : ms >= 1 ? [1, "ms"] : [1e-3, "µs"];
  const digits = Math.max(0, Math.ceil(-Math.log10(step / unit) - 1e-9));
  return ms === 0 ? "0" : `${(ms / unit).toFixed(digits)} ${name}`;
}

export function timelineSection(profile, slices) {
  const heading = { id: "timeline", title: "Timeline" };
  const extent = largest(slices.map((slice) => slice.end_ns / 1e6));
  if (!(extent > 0)) return card(heading, empty("Nothing ran."));

  const spans = profile.spans.map(spanItem);
  const bar = (slice) => {
    const item = profile.kernels[slice.kernel] ?? profile.layers[slice.layer] ?? spans[slice.span];
    const start = slice.start_ns / 1e6;
    const end = slice.end_ns / 1e6;
    const isQueueing = slice.track === "Host" && slice.kernel !== undefined && item.clock !== "host" && profile.onGpu;
    const label = isQueueing ? `queue ${item.name}` : item.name;
    // A kernel's and a layer's own facts are medians, and a layer's are of all its bars.
    const facts = () => (slice.span === undefined ? [[isQueueing ? "Queueing on the host" : "This bar", duration(end - start)]] : []);
    return { start, end, label, colour: item.colour ?? "frame", item, facts };
  };
  const tracks = [...Map.groupBy(slices, (slice) => slice.track)].map(([name, ofTrack]) => {
    return { name, lanes: [...Map.groupBy(ofTrack, (slice) => slice.depth).values()].map((lane) => lane.map(bar)) };
  });
  const zoom = new Zoom(Math.max(extent, profile.profiled_wall_ms), 1e-4);
  const what = profile.onGpu ? "The host queues the GPU's kernels, and a download waits for them. " : "";
  const step = profile.clock_step_ms;
  const rounding = step > 0 ? `A bar on the GPU is as long as its kernel's mean, and placed to about ${duration(step)}. ` : "";
  const note = `${what}${rounding}Drag to move. Pinch, or scroll with Ctrl, to zoom.`;
  return card({ ...heading, note, controls: zoom.controls() }, laneChart({ label: "Timeline", tracks, zoom, tick: timeTick }));
}

function spanItem({ name, activity, host, gpu }) {
  const facts = () => [
    ["Starts at", duration(host.start_ms)],
    ["On the host", duration(host.duration_ms)],
    ["On the GPU", gpu && duration(gpu.duration_ms)],
  ];
  return { name, title: name, colour: activity ? "other" : "frame", facts };
}
