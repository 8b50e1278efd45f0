// Memory from kernel to kernel, and what is live at the peak.

import { along, chart } from "../parts/chart.js";
import { card, h, meter, stack } from "../parts/elements.js";
import { size, whole } from "../parts/format.js";
import { largest, multiples, roundStep } from "../parts/numbers.js";
import { openRows, state } from "../parts/state.js";
import { tensorType } from "./items.js";

const MEMORY = { height: 170, left: 66, top: 18, bottom: 150, liveTensors: 5 };

export function memorySection({ kernels, memory, peak_bytes: peakBytes }) {
  const parts = [
    ["weights", memory.weight_bytes, "other"],
    ["activations", memory.activation_bytes, "series-0"],
    ["scratch", memory.scratch_bytes, "series-1"],
  ];
  const live = memory.live.filter((tensor) => kernels[tensor.kernel]?.outputs[tensor.output]);
  const entry = ({ kernel: at, output, bytes }) => {
    const kernel = kernels[at];
    const name = [h("span.clipped", kernel.name), h("span.muted", ` ${tensorType(kernel.outputs[output])}`)];
    const button = h("button", { onclick: () => openRows(kernel), title: kernel.source }, name);
    return h("li", button, meter(bytes / live[0].bytes, "series-0"), h("span", size(bytes)), h("span.muted", `#${at}`));
  };
  const which = live.length > MEMORY.liveTensors ? `, the largest of ${whole(live.length)}` : "";
  return card(
    { id: "memory", title: "Memory", note: "What is in use beyond the weights, from kernel to kernel.", half: true },
    memoryChart(kernels, memory),
    h("h3", `The peak: ${size(peakBytes)}`),
    stack(parts, size),
    live.length > 0 && [h("h3", `Results that are live then${which}`), h("ol.ranking", live.slice(0, MEMORY.liveTensors).map(entry))],
  );
}

/** Weights are constant and would dwarf the rest, so the chart starts above them. */
function memoryChart(kernels, memory) {
  const { height, left, top, bottom } = MEMORY;
  const totals = kernels.map((kernel) => Math.max(0, kernel.bytes_in_use - memory.weight_bytes));
  const activations = kernels.map((kernel, at) => Math.max(0, totals[at] - kernel.scratch_bytes));
  const most = Math.max(4, largest(totals));
  const y = (bytes) => bottom - (bytes / most) * (bottom - top);
  const pitch = (plot) => (plot.right - left) / kernels.length;

  const draw = (pen, plot) => {
    const x = (at) => left + at * pitch(plot);
    for (const bytes of multiples(0, most, 2 ** Math.ceil(Math.log2(most / 4)))) {
      pen.fill("line").box(left, Math.round(y(bytes)), plot.width, 1);
      pen.fill("muted").text(size(bytes), left - 6, y(bytes), "right");
    }
    for (const at of multiples(0, kernels.length - 0.5 - 24 / pitch(plot), roundStep(Math.max(1, 70 / pitch(plot))))) {
      pen.text(`#${whole(at)}`, x(at + 0.5), bottom + 12, "center");
    }
    // A column of pixels shows the most of the kernels that share it, so that no peak is lost.
    for (const [colour, amounts] of [["series-1", totals], ["series-0", activations]]) {
      pen.fill(colour);
      for (let column = 0; column < plot.right - left; column++) {
        const bytes = largest(amounts.slice(Math.floor(column / pitch(plot)), Math.ceil((column + 1) / pitch(plot))));
        pen.box(left + column, Math.round(y(bytes)), 1, bottom - Math.round(y(bytes)));
      }
    }
    if (kernels[memory.kernel]) {
      const isEarly = memory.kernel < kernels.length / 2;
      const at = x(memory.kernel + 0.5);
      pen.line([[at, 2], [at, bottom]], "text", { dashed: true });
      pen.text(`peak, in ${kernels[memory.kernel].name}`, at + (isEarly ? 6 : -6), 8, isEarly ? "left" : "right", (isEarly ? plot.right - at : at - left) - 6);
    }
    const at = state.selected?.index;
    if (at !== undefined) pen.outline(x(at), y(totals[at]), pitch(plot), bottom - y(totals[at]));
  };
  const pick = (x, _, plot) => kernels[Math.floor((x - left) / pitch(plot))];
  return chart({ label: "Memory by kernel", height, left, draw, pick, move: along(kernels) });
}
