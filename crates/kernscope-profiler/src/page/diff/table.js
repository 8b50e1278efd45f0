// @ts-check
// The table of changes, and what a row opens to.

import { card, empty, facts, h } from "../parts/elements.js";
import { duration, nodeList, whole } from "../parts/format.js";
import { codeExcerpt, originCell } from "../parts/origin.js";
import { table } from "../parts/table.js";
import { VERDICTS, differenceOf, signedDuration, signedPercent, typeOfTensor } from "./changes.js";

/** @import { ChangeRow, SavedKernel } from "./changes.js" */

/** @typedef {{title: string, classes: string, key(row: ChangeRow): unknown, cell(row: ChangeRow): unknown}} ChangeColumn */

const MAX_LISTED_KERNELS = 20;

/**
 * @param {ChangeRow[]} rows
 * @returns {HTMLElement}
 */
export function changesSection(rows) {
  const note = "From the largest loss to the largest gain. A row opens to its kernels in both profiles.";
  const content = rows.length > 0 ? table("Changes", changeColumns(), changeDetails) : empty("No kernel has a time in both profiles.");
  return card({ id: "changes", title: "Changes", note, controls: null, half: false }, content);
}

/** @returns {ChangeColumn[]} */
function changeColumns() {
  /** @type {(row: ChangeRow, text: string, classes?: string) => HTMLElement} */
  const toned = ({ change }, text, classes = "") => h(`span${classes}.${VERDICTS[change.verdict].tone}`, text);
  return [
    { title: "#", classes: "index", key: (row) => row.index, cell: (row) => row.index },
    { title: "Kernel", classes: "name", key: (row) => row.title, cell: (row) => row.title },
    { title: "Source", classes: "source", key: (row) => row.source || null, cell: (row) => originCell(row.origin) ?? row.source },
    {
      title: "Before",
      classes: "number.wide",
      key: (row) => row.change.before_ms,
      cell: (row) => row.earlier.length > 0 && duration(row.change.before_ms),
    },
    {
      title: "After",
      classes: "number.wide",
      key: (row) => row.change.after_ms,
      cell: (row) => row.later.length > 0 && duration(row.change.after_ms),
    },
    {
      title: "Difference",
      classes: "number.rate",
      key: (row) => differenceOf([row]),
      cell: (row) => toned(row, signedDuration(differenceOf([row]))),
    },
    {
      title: "Change",
      classes: "number.medium",
      key: ({ change }) => (change.verdict === "removed" ? null : change.percent),
      cell: (row) => toned(row, signedPercent(row.change)),
    },
    {
      title: "Verdict",
      classes: "medium",
      key: (row) => VERDICTS[row.change.verdict].word,
      cell: (row) => toned(row, VERDICTS[row.change.verdict].word, ".badge"),
    },
  ];
}

/**
 * @param {ChangeRow} row
 * @returns {HTMLElement[]}
 */
function changeDetails(row) {
  /** @type {(heading: string, kernels: SavedKernel[]) => HTMLElement} */
  const side = (heading, kernels) => {
    const rest = kernels.length - MAX_LISTED_KERNELS;
    const list = h("ul.nodes", kernels.slice(0, MAX_LISTED_KERNELS).map(kernelEntry), rest > 0 && h("li.muted", `and ${whole(rest)} more`));
    return h("div", h("h3", heading), kernels.length > 0 ? list : h("p.muted", "No kernel does this work."));
  };
  return [h("div", h("h3", row.title), facts(row.facts())), side("Before", row.earlier), side("After", row.later)];
}

/**
 * @param {SavedKernel} kernel
 * @returns {HTMLElement}
 */
function kernelEntry(kernel) {
  const stated = facts([
    ["Inputs", kernel.inputs.map(typeOfTensor).join(" ")],
    ["Outputs", kernel.outputs.map(typeOfTensor).join(" ")],
    ["Programs", kernel.programs.map(({ name }) => name).join(", ")],
    ["On the host", kernel.on_host],
    ["Nodes", nodeList(kernel.nodes)],
  ]);
  return h("li", h("strong", kernel.name), kernel.time_ms !== null && ` ${duration(kernel.time_ms)}`, codeExcerpt(kernel), stated);
}
