// @ts-check
// The leaves of the graph: the model's nodes, inputs and outputs, joined by the names of their tensors.

import { bisect } from "../parts/numbers.js";
import { Box } from "./box.js";

/** @import { Row, SourceNode } from "./box.js" */

/**
 * What a page knows of its model.
 * @typedef {object} ModelOutline
 * @property {SourceNode[]} nodes In the order of execution.
 * @property {{name: string, type: string}[]} inputs
 * @property {string[]} outputs
 * @property {Row[]} rows
 * @property {Set<string>} [suspects] The names of nodes to draw even if they do no work in a run.
 */

/**
 * Nodes that were folded while planning are left out, with those that no output needs. They are constants and
 * arithmetic on shapes, and often most of a model.
 * @param {ModelOutline} model
 * @returns {{nodes: Box[], ends: Box[]}} `ends` are the inputs and the outputs.
 */
export function connectNodes(model) {
  const doesWork = (/** @type {SourceNode} */ node) => node.fate !== "folded" && node.fate !== "dead";
  const drawn = model.nodes.filter((node) => doesWork(node) || model.suspects?.has(node.name));
  const nodes = drawn.map(nodeBox);
  linkRows(nodes, model.rows);

  const inputs = model.inputs.map(({ name, type }) => Object.assign(new Box("input", name, name), { output: type, position: -1 }));
  const outputs = model.outputs.map((name) => Object.assign(new Box("output", name, name), { position: nodes.length }));
  joinByTensors([...inputs, ...nodes], [...nodes, ...outputs]);

  // A branch, a loop or a call is listed before its inner nodes, but reads their results.
  for (const node of nodes.toReversed()) {
    for (const writer of node.writers) node.position = Math.max(node.position, writer.position + 1e-3);
  }
  const readInputs = inputs.filter((input) => input.readers.length > 0);
  const writtenOutputs = outputs.filter((output) => output.writers.length > 0);
  for (const input of readInputs) input.position = input.readers[0].position - 0.5;
  for (const output of writtenOutputs) output.position = output.writers[0].position + 0.5;
  return { nodes, ends: [...readInputs, ...writtenOutputs] };
}

/**
 * @param {SourceNode} node
 * @param {number} position
 * @returns {Box}
 */
function nodeBox(node, position) {
  const caption = node.name.slice(node.name.lastIndexOf("/") + 1);
  return Object.assign(new Box("node", node.op, node.name), { node, position, caption, nodeCount: 1 });
}

/**
 * @param {Box[]} nodes
 * @param {Row[]} rows
 */
function linkRows(nodes, rows) {
  const byName = new Map(nodes.map((node) => [node.name, node]));
  for (const row of rows) {
    for (const name of new Set(row.nodes)) byName.get(name)?.linkedRows.push(row);
  }
}

/**
 * A tensor that nothing here writes is a weight or a constant, and gives no edge.
 * @param {Box[]} writers In the order of execution.
 * @param {Box[]} readers
 */
function joinByTensors(writers, readers) {
  const writes = writers.flatMap((box) => (box.node ? (box.node.outputs ?? []) : [box.name]).map((tensor) => ({ box, tensor })));
  const byTensor = Map.groupBy(writes, ({ tensor }) => tensor);
  // An optional input or output that is left out has no name.
  byTensor.delete("");

  for (const reader of readers) {
    const found = new Set();
    for (const tensor of reader.node ? (reader.node.inputs ?? []) : [reader.name]) {
      // Two subgraphs may use one name, and then the last to write it is meant.
      const candidates = byTensor.get(tensor) ?? [];
      const earlier = bisect(candidates, (/** @type {{box: Box}} */ { box }) => box.position >= reader.position);
      const writer = candidates[Math.max(0, earlier - 1)]?.box;
      if (!writer || writer === reader || found.has(writer)) continue;
      found.add(writer);
      reader.writers.push(writer);
      writer.readers.push(reader);
    }
  }
}
