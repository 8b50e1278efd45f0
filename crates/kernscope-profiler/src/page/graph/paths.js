// @ts-check
// Decides which layer each box of the graph is in. A path is the names of the layers around it, outermost first.

/** @import { Box } from "./box.js" */

/** @typedef {{box: Box, path: string[]}} LayerMember */

const MAX_LAYER_DEPTH = 32;
/** With more inputs and outputs than this, the numbered ones are caches, and go beside the nodes that use them. */
const MAX_OUTER_ENDS = 10;
/** More caches than this in one layer fold into a box of their own. */
const MAX_ENDS_SIDE_BY_SIDE = 4;

/**
 * Exporters leave some nodes without a layer, such as those of a scripted function. Where an edge leaves a layer for
 * such nodes and then comes back, they are taken to be in it. Otherwise they would crowd the top level with circles.
 * @param {Box[]} nodes
 * @returns {Map<Box, string[]>}
 */
export function pathsOfNodes(nodes) {
  const ordered = nodes.toSorted((a, b) => a.position - b.position);
  /** @type {Map<Box, string[]>} */
  const stated = new Map();
  for (const box of ordered) {
    if (box.node?.layer) stated.set(box, box.node.layer.split("/", MAX_LAYER_DEPTH));
  }

  /** @type {(order: Box[], side: "writers" | "readers") => Map<Box, string[]>} */
  const inherit = (order, side) => {
    const paths = new Map(stated);
    for (const box of order.filter((box) => !stated.has(box))) {
      const distance = (/** @type {Box} */ other) => Math.abs(other.position - box.position);
      const [nearest] = box[side].filter((other) => paths.has(other)).sort((a, b) => distance(a) - distance(b));
      const path = paths.get(nearest);
      if (path) paths.set(box, path);
    }
    return paths;
  };
  const upstream = inherit(ordered, "writers");
  const downstream = inherit(ordered.toReversed(), "readers");
  return new Map(ordered.map((box) => [box, sharedPath([upstream.get(box) ?? [], downstream.get(box) ?? []], 2)]));
}

/**
 * The innermost layer that holds most of a box's main nodes, or of all its nodes if it has no such.
 * @param {Box} box A node, or some that are fused.
 * @param {Map<Box, string[]>} paths Those of the nodes.
 * @returns {string[]}
 */
export function majorityPath(box, paths) {
  const nodes = box.node ? [box] : box.children;
  const main = nodes.filter((node) => node.isMain);
  const voters = (main.length > 0 ? main : nodes).map((node) => paths.get(node) ?? []);
  return sharedPath(voters, Math.floor(voters.length / 2) + 1);
}

/**
 * The layers of the model's inputs and outputs. Most are at the top level, but a decoder's caches would crowd it.
 * @param {Box[]} ends
 * @param {Map<Box, string[]>} paths Those of the nodes.
 * @returns {LayerMember[]}
 */
export function placeEnds(ends, paths) {
  const members = ends.map((box) => {
    const isCache = ends.length > MAX_OUTER_ENDS && /\d/.test(box.name);
    const users = [...box.readers, ...box.writers].map((user) => paths.get(user) ?? []);
    return { box, path: isCache ? sharedPath(users, users.length) : [], isCache };
  });
  const caches = members.filter(({ isCache }) => isCache);
  for (const sideBySide of Map.groupBy(caches, ({ box, path }) => [box.kind, ...path].join("/")).values()) {
    if (sideBySide.length <= MAX_ENDS_SIDE_BY_SIDE) continue;
    for (const { box, path } of sideBySide) path.push(`${sideBySide.length} ${box.kind}s`);
  }
  return members;
}

/**
 * The longest path that at least `quorum` of the paths start with.
 * @param {string[][]} paths
 * @param {number} quorum More than half of them.
 * @returns {string[]}
 */
function sharedPath(paths, quorum) {
  const shared = [];
  let agreeing = paths;
  for (let depth = 0; ; depth++) {
    const byName = Map.groupBy(agreeing, (path) => path[depth]);
    const winner = [...byName].find(([name, voters]) => name && voters.length >= quorum);
    if (!winner) return shared;
    shared.push(winner[0]);
    agreeing = winner[1];
  }
}
