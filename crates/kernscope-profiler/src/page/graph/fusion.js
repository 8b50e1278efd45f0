// @ts-check
// Decides which nodes are drawn together as one kernel, and for which box each row counts.

import { Box } from "./box.js";

/** @import { Row } from "./box.js" */

/** `end` is the position of the last node. @typedef {{nodes: Box[], rows: Row[], end: number}} FusedNodes */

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
 * Nodes and rows are many to many, so the nodes with fewest rows claim them first. The others then join those or stay apart.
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
    const group = groupToJoin(members, overlapped) ?? { nodes: [], rows: [], end: 0 };
    group.end = Math.max(group.end, members[members.length - 1].position);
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
 * Which of the groups that have some of their rows these nodes belong with, if any.
 * @param {Box[]} members Nodes with the same rows.
 * @param {FusedNodes[]} overlapped
 * @returns {FusedNodes | undefined}
 */
function groupToJoin(members, overlapped) {
  // A convolution may take a copy, and then the kernel that also does its Relu: it belongs with that. A mask may be
  // computed anew in each attention kernel: it belongs with none.
  const later = overlapped.filter(({ end }) => end > members[0].position);
  if (later.length > 0) return later.length === 1 ? later[0] : undefined;

  // An earlier kernel may do no more of a matmul's work than to cast its input.
  const claimed = new Set(overlapped.flatMap(({ rows }) => rows));
  const hasOwnKernel = members.some((node) => node.isMain) && members[0].linkedRows.some((row) => !claimed.has(row));
  return overlapped.length === 1 && !hasOwnKernel ? overlapped[0] : undefined;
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
    box.caption = box.children[0].caption;
    box.linkedRows = [...new Set(nodes.flatMap((node) => node.linkedRows))];
  }
  box.rows = rows.toSorted((a, b) => a.index - b.index);
  box.output = box.rows.at(-1)?.output ?? "";
  for (const row of rows) row.box = box;
  return box;
}
