// @ts-check
// Puts a model's nodes into their layers, and cuts each edge at the borders that it crosses.

import { Box } from "./box.js";
import { fuseNodes } from "./fusion.js";
import { connectNodes } from "./nodes.js";
import { majorityPath, pathsOfNodes, placeEnds } from "./paths.js";
import { inRanges } from "./ranges.js";

/** @import { Wire } from "./box.js" */
/** @import { ModelOutline } from "./nodes.js" */
/** @import { LayerMember } from "./paths.js" */

/**
 * @param {ModelOutline} model
 * @returns {Box} The root, which is open and has no border.
 */
export function buildTree(model) {
  const { nodes, ends } = connectNodes(model);
  const nodePaths = pathsOfNodes(nodes);
  const members = fuseNodes(nodes).map((box) => ({ box, path: majorityPath(box, nodePaths) }));
  // A fused node is drawn in its kernel's layer, whatever its own.
  const paths = new Map(members.flatMap(({ box, path }) => box.subtree().map((inner) => [inner, path])));
  for (const [box, path] of paths) box.place = path.join("/");

  const root = new Box("layer", "", "");
  root.isOpen = true;
  root.enclose(inRanges(layerContents([...members, ...placeEnds(ends, paths)], 0)));
  for (const { box } of members.filter(({ box }) => box.kind === "fused")) box.adopt(inRanges(box.children));
  addWires([...nodes, ...ends]);
  return root;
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
      layer.enclose(inRanges(contents));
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
