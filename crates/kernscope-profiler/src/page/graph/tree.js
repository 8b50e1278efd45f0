// @ts-check
// Puts a model's nodes into their layers, and cuts each edge at the borders that it crosses.

import { counted } from "../parts/format.js";
import { clamp } from "../parts/numbers.js";
import { Box } from "./box.js";
import { fuseNodes } from "./fusion.js";
import { connectNodes } from "./nodes.js";

/** @import { Wire } from "./box.js" */
/** @import { ModelOutline } from "./nodes.js" */

/** A box and the names of the layers that it is in. @typedef {{box: Box, path: string[]}} LayerMember */

/** The time of a layout grows faster than its boxes do, so more than this many are split into ranges. */
const MAX_CHILDREN = 120;
const MIN_RANGE = 25;
const MAX_LAYER_DEPTH = 32;
/** With more inputs and outputs than this, the numbered ones are caches, and go beside the nodes that use them. */
const MAX_OUTER_ENDS = 10;

/**
 * @param {ModelOutline} model
 * @returns {Box} The root, which is open and has no border.
 */
export function buildTree(model) {
  const { nodes, ends } = connectNodes(model);
  const members = fuseNodes(nodes).map((box) => ({ box, path: majorityPath(box) }));
  const paths = new Map(members.flatMap(({ box, path }) => box.subtree().map((inner) => [inner, path])));
  for (const [box, path] of paths) box.place = path.join("/");
  for (const box of ends) {
    const isCache = ends.length > MAX_OUTER_ENDS && /\d/.test(box.name);
    const users = [...box.readers, ...box.writers].map((user) => paths.get(user) ?? []);
    members.push({ box, path: isCache ? sharedPath(users, users.length) : [] });
  }

  const root = new Box("layer", "", "");
  root.isOpen = true;
  fillLayer(root, layerContents(members, 0));
  for (const { box } of members.filter(({ box }) => box.kind === "fused")) box.adopt(inRanges(box.children));
  addWires([...nodes, ...ends]);
  return root;
}

/**
 * The innermost layer that holds most of a box's nodes. The profile's layers follow the same rule.
 * @param {Box} box
 * @returns {string[]}
 */
function majorityPath(box) {
  const nodes = box.node ? [box] : box.children;
  const paths = nodes.map(({ node }) => node?.layer?.split("/", MAX_LAYER_DEPTH) ?? []);
  return sharedPath(paths, Math.floor(paths.length / 2) + 1);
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

/**
 * The children of a layer at some depth. A layer with a single child is no more than a name, and gives it to the child.
 * @param {LayerMember[]} members
 * @param {number} depth
 * @returns {Box[]}
 */
function layerContents(members, depth) {
  const children = members.filter(({ path }) => path.length === depth).map(({ box }) => box);
  const deeper = members.filter(({ path }) => path.length > depth);
  for (const [name, inside] of Map.groupBy(deeper, ({ path }) => path[depth])) {
    const contents = layerContents(inside, depth + 1);
    if (contents.length > 1) {
      const layer = new Box("layer", name, inside[0].path.slice(0, depth + 1).join("/"));
      fillLayer(layer, contents);
      children.push(layer);
      continue;
    }
    const [only] = contents;
    if (only.isLayer) only.label = `${name}/${only.label}`;
    else only.caption = inside[0].path.slice(depth).join("/");
    children.push(only);
  }
  return children;
}

/**
 * @param {Box} layer
 * @param {Box[]} contents
 */
function fillLayer(layer, contents) {
  layer.adopt(inRanges(contents));
  layer.rows = contents.flatMap((box) => box.rows);
  layer.linkedRows = [...new Set(contents.flatMap((box) => box.linkedRows))];
  layer.caption = counted(layer.nodeCount, "node");
}

/**
 * The boxes themselves if they are few, and otherwise ranges of them in the order of execution.
 * @param {Box[]} boxes
 * @returns {Box[]}
 */
function inRanges(boxes) {
  if (boxes.length <= MAX_CHILDREN) return boxes;
  const ordered = boxes.toSorted((a, b) => a.position - b.position);
  const length = clamp(Math.ceil(Math.sqrt(boxes.length)), MIN_RANGE, MAX_CHILDREN);
  const ranges = [];
  for (let start = 0; start < ordered.length; start += length) {
    const part = ordered.slice(start, start + length);
    const label = `${endOfRange(part, 0)} … ${endOfRange(part, part.length - 1)}`;
    const range = new Box("range", label, label);
    fillLayer(range, part);
    ranges.push(range);
  }
  return inRanges(ranges);
}

/**
 * The short name of the first or the last thing in a range. Its operator would not tell one range from another.
 * @param {Box[]} part
 * @param {number} at
 * @returns {string}
 */
function endOfRange(part, at) {
  const box = part[at];
  if (box.kind === "range" || box.kind === "fused") return endOfRange(box.children, at === 0 ? 0 : box.children.length - 1);
  return box.kind === "node" ? box.caption : box.label;
}

/** @param {Box[]} leaves */
function addWires(leaves) {
  for (const writer of leaves) {
    const upward = writer.ancestry();
    /** @type {Map<Box, Wire>} The writer's wires by the box that they enter, or else the one that they leave. */
    const wires = new Map();
    /** @type {(key: Box, around: Box, from: Box | null, to: Box | null, reader: Box) => void} */
    const extend = (key, around, from, to, reader) => {
      const wire = wires.get(key) ?? { from, to, writer, readers: [] };
      if (wire.readers.length === 0) around.wires.push(wire);
      wire.readers.push(reader);
      wires.set(key, wire);
    };

    for (const reader of writer.readers) {
      const downward = reader.ancestry();
      const fork = downward.findIndex((box, depth) => box !== upward[depth]);
      for (let depth = fork + 1; depth < upward.length; depth++) {
        extend(upward[depth], upward[depth - 1], upward[depth], null, reader);
      }
      extend(downward[fork], downward[fork - 1], upward[fork], downward[fork], reader);
      for (let depth = fork + 1; depth < downward.length; depth++) {
        extend(downward[depth], downward[depth - 1], null, downward[depth], reader);
      }
    }
  }
}
