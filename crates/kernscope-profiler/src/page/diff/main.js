// @ts-check
// The page of a diff.

import { readData } from "../parts/data.js";
import { notice } from "../parts/elements.js";
import { showPage } from "../parts/frame.js";
import { useRows } from "../parts/state.js";
import { changeRows, differenceOf, signedDuration } from "./changes.js";
import { diffGraphSection } from "./graph.js";
import { diffFigures, verdictSection } from "./summary.js";
import { changesSection } from "./table.js";

/** @import { Change, ChangeRow, SavedProfile } from "./changes.js" */

/** @typedef {{run: Change | null, kernels: Change | null, changes: Change[], warnings: string[]}} Diff */

/**
 * One name if both profiles have it, and otherwise both.
 * @param {string} before
 * @param {string} after
 * @returns {string}
 */
function beforeAndAfter(before, after) {
  return [...new Set([before, after])].filter(Boolean).join(" → ");
}

/** @param {{diff: Diff, before: SavedProfile, after: SavedProfile}} data */
function showDiff({ diff, before, after }) {
  const rows = changeRows(diff.changes, before, after);
  useRows(rows);
  showPage(
    {
      title: ["Diff", beforeAndAfter(before.title, after.title)].filter(Boolean).join(": "),
      subtitle: beforeAndAfter(before.device, after.device),
      noun: "changes",
      total: (/** @type {ChangeRow[]} */ found) => signedDuration(differenceOf(found)),
    },
    notice(diff.warnings.map((warning) => `${warning[0].toUpperCase()}${warning.slice(1)}.`)),
    diffFigures(diff, rows),
    verdictSection(rows, "slower"),
    verdictSection(rows, "faster"),
    diffGraphSection(after, rows),
    changesSection(rows),
  );
}

showDiff(readData());
