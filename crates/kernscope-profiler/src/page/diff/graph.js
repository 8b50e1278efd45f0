// @ts-check
// The graph of the later profile, coloured by what became slower and faster.

import { ramp, strengthOf } from "../graph/colouring.js";
import { graphSection } from "../graph/section.js";
import { duration } from "../parts/format.js";
import { differenceOf, signedDuration, summariseChanges, typeOfTensor } from "./changes.js";

/** @import { Colouring } from "../graph/colouring.js" */
/** @import { ChangeRow, SavedProfile } from "./changes.js" */

/**
 * @param {SavedProfile} after
 * @param {ChangeRow[]} rows
 * @returns {HTMLElement | null}
 */
export function diffGraphSection(after, rows) {
  const beyondNoise = (/** @type {ChangeRow[]} */ members) => differenceOf(members.filter(({ change }) => change.verdict !== "same"));
  /** @type {Colouring<ChangeRow>} */
  const byChange = {
    name: "Change",
    ranking: "The largest changes beyond noise",
    measure: (members) => Math.abs(beyondNoise(members)),
    figure: (members) => signedDuration(differenceOf(members)),
    shade: (members, most) => {
      const ms = beyondNoise(members);
      return { colour: ms > 0 ? "fault" : "gain", strength: strengthOf(Math.abs(ms), most) };
    },
    legend: (most) => (most > 0 ? [ramp("fault", "0", `${duration(most)} slower`), ramp("gain", "0", `${duration(most)} faster`)] : []),
  };
  const inputs = after.inputs.map((input) => ({ name: input.name, type: typeOfTensor(input) }));
  const outputs = (after.outputs ?? []).map((output) => output.name);
  const model = { nodes: after.source_nodes, inputs, outputs, rows };
  return graphSection(model, { colourings: [byChange], summarise: summariseChanges });
}
