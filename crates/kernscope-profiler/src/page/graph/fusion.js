// @ts-check
// Decides which nodes are drawn together as one kernel, and for which box each row counts.

import { Box } from "./box.js";

/** @import { Row } from "./box.js" */

/** @typedef {{nodes: Box[], rows: Row[]}} FusedNodes */

/**
 * One box for each set of fused nodes, and the other nodes as they are.
 * @param {Box[]} nodes With their `linkedRows`.
 * @returns {Box[]}
 */
export function fuseNodes(nodes) {
  const withoutRows = nodes.filter((node) => node.linkedRows.length === 0);
  const withRows = nodes.filter((node) => node.linkedRows.length > 0);
  return [...withoutRows, ...groupByRows(withRows).map(fusedBox)];
}

/**
 * Nodes and rows are many to many. A convolution may take a copy and then a kernel that also does its Relu, and
 * those belong together. A mask may be computed anew in each attention kernel, and belongs to none of them.
 * So nodes with few rows claim them first, and the rest join a group only if they overlap no other.
 * @param {Box[]} nodes
 * @returns {FusedNodes[]}
 */
function groupByRows(nodes) {
  const withSameRows = Map.groupBy(nodes, (node) => node.linkedRows.map((row) => row.index).join());
  const fewestRowsFirst = [...withSameRows.values()].sort((a, b) => a[0].linkedRows.length - b[0].linkedRows.length);

  /** @type {Map<Row, FusedNodes>} */
  const owners = new Map();
  /** @type {Set<FusedNodes>} */
  const groups = new Set();
  for (const members of fewestRowsFirst) {
    const rows = members[0].linkedRows;
    const overlapped = [...new Set(rows.flatMap((row) => owners.get(row) ?? []))];
    const group = overlapped.length === 1 ? overlapped[0] : { nodes: [], rows: [] };
    groups.add(group);
    for (const node of members) group.nodes.push(node);
    for (const row of rows.filter((row) => !owners.has(row))) {
      owners.set(row, group);
      group.rows.push(row);
    }
  }
  return [...groups];
}

/**
 * @param {FusedNodes} group
 * @returns {Box}
 */
function fusedBox({ nodes, rows }) {
  let [box] = nodes;
  if (nodes.length > 1) {
    const [widest] = rows.toSorted((a, b) => b.nodes.length - a.nodes.length);
    const label = widest?.title ?? [...new Set(nodes.map((node) => node.label))].join("+");
    box = new Box("fused", label, label);
    box.adopt(nodes);
    box.linkedRows = [...new Set(nodes.flatMap((node) => node.linkedRows))];
  }
  box.rows = rows.toSorted((a, b) => a.index - b.index);
  box.output = box.rows.at(-1)?.output ?? "";
  for (const row of rows) row.box = box;
  return box;
}
