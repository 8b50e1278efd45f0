/** Ops that view or move elements. A view shares its input's memory, and runs no kernel. */

import { fill } from "./creation.js";
import { apply, op } from "./dispatch.js";
import { type Axes, type TensorArgument, asTensor, axesOf, axisOf, lengthOf } from "./operands.js";
import { invalid } from "./refusal.js";
import type { EagerTensor } from "./tensor.js";
import { checkShape, describe, sizeOf } from "./values.js";

/** The same elements under another shape, in which one size may be -1 for what is left. */
export const reshape = op("reshape", (x: TensorArgument, shape: readonly number[]) => {
  const tensor = asTensor(x);
  const open = Array.isArray(shape) ? shape.indexOf(-1) : -1;
  if (open < 0) {
    checkShape(shape);
    return apply({ op: "reshape", shape }, [tensor]);
  }
  const otherSizes = shape.toSpliced(open, 1);
  checkShape(otherSizes);
  const openSize = tensor.size / sizeOf(otherSizes);
  if (!Number.isInteger(openSize)) throw invalid(`${describe(tensor)} does not fill the shape [${shape.join(", ")}]`);
  return apply({ op: "reshape", shape: shape.with(open, openSize) }, [tensor]);
});

/** Another tensor with the same elements, which is disposed of apart. */
export const clone = op("clone", (x: TensorArgument) => {
  const tensor = asTensor(x);
  return reshape(tensor, tensor.shape);
});

export const flatten = op("flatten", (x: TensorArgument) => reshape(x, [-1]));

export const expandDims = op("expandDims", (x: TensorArgument, axis: number = 0) => {
  const tensor = asTensor(x);
  if (!Number.isInteger(axis) || axis < -tensor.rank - 1 || axis > tensor.rank) {
    throw invalid(`axis ${axis} cannot be added to ${describe(tensor)}`);
  }
  const position = axis < 0 ? axis + tensor.rank + 1 : axis;
  return reshape(tensor, tensor.shape.toSpliced(position, 0, 1));
});

/** Removes axes of size one: the given ones, or else all. */
export const squeeze = op("squeeze", (x: TensorArgument, axes?: Axes) => {
  const tensor = asTensor(x);
  const named = axes == null ? [] : axesOf(tensor, axes);
  const longAxis = named.find((axis) => tensor.shape[axis] !== 1);
  if (longAxis !== undefined) throw invalid(`axis ${longAxis} of ${describe(tensor)} does not have size one`);
  const stays = (size: number, axis: number) => (named.length === 0 ? size !== 1 : !named.includes(axis));
  return reshape(tensor, tensor.shape.filter(stays));
});

/** Puts the axes in the given order, and by default reverses them. */
export const transpose = op("transpose", (x: TensorArgument, order?: readonly number[]) => {
  const tensor = asTensor(x);
  return apply({ op: "permute", order: order == null ? axesOf(tensor).reverse() : axesOf(tensor, order) }, [tensor]);
});

export const broadcastTo = op("broadcastTo", (x: TensorArgument, shape: readonly number[]) => {
  checkShape(shape);
  return apply({ op: "broadcast", shape }, [asTensor(x)]);
});

function sliceAxis(x: EagerTensor, axis: number, start: number, size: number): EagerTensor {
  const end = start + size;
  if (![start, size].every(Number.isInteger) || start < 0 || size < 0 || end > lengthOf(x, axis)) {
    throw invalid(`${size} entries from ${start} on are not within axis ${axis} of ${describe(x)}`);
  }
  return apply({ op: "slice", axis, start, end, step: 1 }, [x]);
}

/** `size` entries of each axis from `begin` on. A size that is missing or -1 takes the rest. */
export const slice = op(
  "slice",
  (x: TensorArgument, begin: number | readonly number[], size: number | readonly number[] = []) => {
    const starts = [begin].flat();
    const sizes = [size].flat();
    let sliced = asTensor(x);
    for (let axis = 0; axis < Math.max(starts.length, sizes.length, 1); axis++) {
      const start = starts[axis] ?? 0;
      const wanted = sizes[axis] ?? -1;
      sliced = sliceAxis(sliced, axis, start, wanted === -1 ? lengthOf(sliced, axis) - start : wanted);
    }
    return sliced;
  },
);

export const reverse = op("reverse", (x: TensorArgument, axes?: Axes) => {
  let reversed = clone(x);
  for (const axis of axesOf(reversed, axes)) {
    reversed = apply({ op: "slice", axis, start: 0, end: lengthOf(reversed, axis), step: -1 }, [reversed]);
  }
  return reversed;
});

/** Cuts an axis into so many equal parts, or into parts of the given sizes, of which one may be -1. */
export const split = op("split", (x: TensorArgument, parts: number | readonly number[], axis: number = 0) => {
  const tensor = asTensor(x);
  const length = lengthOf(tensor, axis);
  const given = typeof parts === "number" ? Array.from({ length: parts }, () => length / parts) : parts;
  const taken = given.reduce((total, size) => total + Math.max(size, 0), 0);
  const sizes = given.map((size) => (size === -1 ? length - taken : size));
  if (!sizes.every(Number.isInteger) || sizes.reduce((total, size) => total + size, 0) !== length) {
    throw invalid(`axis ${axis} of ${describe(tensor)} cannot be split into ${JSON.stringify(parts)}`);
  }
  const pieces = [];
  let start = 0;
  for (const size of sizes) {
    pieces.push(sliceAxis(tensor, axisOf(tensor, axis), start, size));
    start += size;
  }
  return pieces;
});

export const unstack = op("unstack", (x: TensorArgument, axis: number = 0) => {
  const tensor = asTensor(x);
  return split(tensor, lengthOf(tensor, axis), axis).map((entry) => squeeze(entry, axis));
});

function tensorList(tensors: readonly TensorArgument[]): EagerTensor[] {
  if (!Array.isArray(tensors) || tensors.length === 0) throw invalid("it takes an array of one or more tensors");
  return tensors.map((tensor: TensorArgument) => asTensor(tensor));
}

export const concat = op("concat", (tensors: readonly TensorArgument[], axis: number = 0) => {
  const parts = tensorList(tensors);
  return apply({ op: "concat", axis: axisOf(parts[0], axis) }, parts);
});

/** Joins tensors of one shape along a new axis. */
export const stack = op("stack", (tensors: readonly TensorArgument[], axis: number = 0) => {
  const entries = tensorList(tensors).map((tensor) => expandDims(tensor, axis));
  return concat(entries, axis);
});

/** Picks entries along an axis. A negative index counts from the end, and one out of range fails the read. */
export const gather = op("gather", (x: TensorArgument, indices: TensorArgument, axis: number = 0, batchDims: number = 0) => {
  if (batchDims !== 0) throw invalid("batchDims must be 0");
  const tensor = asTensor(x);
  return apply({ op: "gather", axis: axisOf(tensor, axis) }, [tensor, asTensor(indices, "int32")]);
});

/** Repeats the whole tensor so many times along each axis. */
export const tile = op("tile", (x: TensorArgument, repeats: readonly number[]) => {
  const tensor = asTensor(x);
  checkShape(repeats);
  if (repeats.length !== tensor.rank) throw invalid(`${describe(tensor)} needs ${tensor.rank} counts, not ${repeats.length}`);
  let tiled = clone(tensor);
  for (const [axis, count] of repeats.entries()) {
    if (count === 1) continue;
    const repeated = broadcastTo(expandDims(tiled, axis), tiled.shape.toSpliced(axis, 0, count));
    tiled = reshape(repeated, tiled.shape.with(axis, count * lengthOf(tiled, axis)));
  }
  return tiled;
});

/** Adds so many entries of one value before and after each axis. */
export const pad = op("pad", (x: TensorArgument, paddings: readonly (readonly [number, number])[], value: number = 0) => {
  let padded = clone(x);
  const isPair = (pair: unknown) => Array.isArray(pair) && pair.length === 2 && pair.every((size) => size >= 0);
  if (paddings?.length !== padded.rank || !paddings.every(isPair)) {
    throw invalid(`${describe(padded)} needs a pair of sizes for each axis, not ${JSON.stringify(paddings)}`);
  }
  const element = fill([], value, padded.dtype);
  for (const [axis, [before, after]] of paddings.entries()) {
    if (before === 0 && after === 0) continue;
    const { shape } = padded;
    const border = (size: number) => broadcastTo(element, shape.with(axis, size));
    padded = concat([border(before), padded, border(after)], axis);
  }
  return padded;
});
