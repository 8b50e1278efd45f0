/**
 * Matrix products, convolutions and pooling.
 *
 * As in TensorFlow.js, images are [batch, height, width, channels], and filters start with their height and width.
 * The library has the channels first, and takes these as permuted views.
 */

import { apply, op } from "./dispatch.js";
import { add, mul, rsqrt, sub } from "./elementwise.js";
import { type TensorArgument, asFloats, asNumbers, lengthOf, promoted } from "./operands.js";
import type { WindowSettings } from "./primitive.js";
import { invalid } from "./refusal.js";
import { expandDims, reshape, squeeze, transpose } from "./shaping.js";
import type { EagerTensor } from "./tensor.js";
import { checkShape, describe } from "./values.js";

/** One number for both the height and the width, or one for each. */
type Pair = number | readonly [number, number];
type DataFormat = "NHWC" | "NCHW";
type RoundingMode = "floor" | "round" | "ceil";
/** A rule, the entries on every side, or those before and after each of the image's four axes. */
type Padding = "valid" | "same" | number | readonly (readonly [number, number])[];

interface Movement {
  strides: Pair;
  pad: Padding;
  dilations?: Pair;
  dataFormat?: DataFormat | undefined;
  rounding?: RoundingMode | undefined;
}

function swapLastAxes(x: EagerTensor): EagerTensor {
  const order = [...x.shape.keys()];
  return transpose(x, [...order.slice(0, -2), -1, -2]);
}

export const matMul = op(
  "matMul",
  (a: TensorArgument, b: TensorArgument, transposeA: boolean = false, transposeB: boolean = false) => {
    const [left, right] = promoted(asNumbers(a), asNumbers(b));
    return apply({ op: "matMul" }, [transposeA ? swapLastAxes(left) : left, transposeB ? swapLastAxes(right) : right]);
  },
);

/** The product of vectors or matrices. */
export const dot = op("dot", (a: TensorArgument, b: TensorArgument) => matMul(a, b));

function pairOf(name: string, given: Pair): [number, number] {
  const pair = typeof given === "number" ? [given, given] : given;
  const isPositive = (value: number) => Number.isInteger(value) && value > 0;
  if (!Array.isArray(pair) || pair.length !== 2 || !pair.every(isPositive)) {
    throw invalid(`${name} must be one or two positive whole numbers, not ${JSON.stringify(given)}`);
  }
  return pair as [number, number];
}

/** The padding before and after the height (0) or the width (1). `span` is what the window covers of `length`. */
function paddingOf(movement: Movement, axis: 0 | 1, length: number, span: number, stride: number): readonly [number, number] {
  const { pad, dataFormat, rounding = "floor" } = movement;
  if (pad === "valid") return [0, 0];
  if (pad === "same") {
    const total = Math.max(0, (Math.ceil(length / stride) - 1) * stride + span - length);
    return [Math.floor(total / 2), Math.ceil(total / 2)];
  }
  const given = typeof pad === "number" ? [pad, pad] : pad?.[axis + (dataFormat === "NCHW" ? 2 : 1)];
  if (!Array.isArray(given) || !given.every((entries) => Number.isInteger(entries) && entries >= 0)) {
    throw invalid(`pad is "valid", "same", a whole number or four pairs of those, not ${JSON.stringify(pad)}`);
  }
  if (!["floor", "round", "ceil"].includes(rounding)) throw invalid(`there is no dimRoundingMode "${rounding}"`);
  const [before, after] = given as [number, number];
  const lastStart = Math[rounding]((before + length + after - span) / stride) * stride;
  return [before, Math.max(after, lastStart + span - before - length)];
}

/** How a window of this height and width moves over an image of that height and width. */
function windowOver(image: readonly number[], size: readonly number[], movement: Movement): WindowSettings {
  const stride = pairOf("strides", movement.strides);
  const dilation = pairOf("dilations", movement.dilations ?? 1);
  const window: WindowSettings = { stride, dilation, before: [], after: [] };
  for (const axis of [0, 1] as const) {
    const span = (size[axis] - 1) * dilation[axis] + 1;
    const [before, after] = paddingOf(movement, axis, image[axis], span, stride[axis]);
    window.before.push(before);
    window.after.push(after);
  }
  return window;
}

/** Applies a layer that takes and gives [batch, channels, height, width] to an image, or to a batch of them. */
function onImages(x: TensorArgument, dataFormat: DataFormat, layer: (images: EagerTensor) => EagerTensor): EagerTensor {
  const tensor = asFloats(x);
  if (tensor.rank === 3) return squeeze(onImages(expandDims(tensor), dataFormat, layer), 0);
  if (tensor.rank !== 4) throw invalid(`the input must have 3 or 4 axes, but is ${describe(tensor)}`);
  if (dataFormat === "NCHW") return layer(tensor);
  if (dataFormat !== "NHWC") throw invalid(`the dataFormat is "NHWC" or "NCHW", not "${String(dataFormat)}"`);
  return transpose(layer(transpose(tensor, [0, 3, 1, 2])), [0, 2, 3, 1]);
}

/** A filter whose axis `channelAxis` has as many entries as the images have channels. */
function filterFor(images: EagerTensor, filter: TensorArgument, channelAxis: number): EagerTensor {
  const weights = asFloats(filter);
  const channels = lengthOf(images, 1);
  if (weights.rank !== 4 || lengthOf(weights, channelAxis) !== channels) {
    const expected = ["height", "width", "filters", "filters"].with(channelAxis, String(channels));
    throw invalid(`an input of ${channels} channels needs a filter of [${expected.join(", ")}], not ${describe(weights)}`);
  }
  return weights;
}

function convolutionOp(name: string, toLibraryOrder: (filter: EagerTensor) => EagerTensor) {
  return op(
    name,
    (
      x: TensorArgument,
      filter: TensorArgument,
      strides: Pair,
      pad: Padding,
      dataFormat: DataFormat = "NHWC",
      dilations: Pair = 1,
      dimRoundingMode?: RoundingMode,
    ) =>
      onImages(x, dataFormat, (images) => {
        const weights = filterFor(images, filter, 2);
        const movement = { strides, pad, dilations, dataFormat, rounding: dimRoundingMode };
        const window = windowOver(images.shape.slice(2), weights.shape, movement);
        return apply({ op: "conv", window }, [images, toLibraryOrder(weights)]);
      }),
  );
}

/** The filter is [height, width, channels, filters]. */
export const conv2d = convolutionOp("conv2d", (filter) => transpose(filter, [3, 2, 0, 1]));

/** The filter is [height, width, channels, filters for each channel]. */
export const depthwiseConv2d = convolutionOp("depthwiseConv2d", (filter) => {
  return reshape(transpose(filter, [2, 3, 0, 1]), [-1, 1, ...filter.shape.slice(0, 2)]);
});

/** The transpose of the `conv2d` that takes `outputShape` to the shape of `x`, with that one's filter. */
export const conv2dTranspose = op(
  "conv2dTranspose",
  (
    x: TensorArgument,
    filter: TensorArgument,
    outputShape: readonly number[],
    strides: Pair,
    pad: Padding,
    dimRoundingMode?: RoundingMode,
  ) => {
    checkShape(outputShape);
    const result = onImages(x, "NHWC", (images) => {
      const weights = filterFor(images, filter, 3);
      const outputSizes = outputShape.slice(-3, -1);
      const window = windowOver(outputSizes, weights.shape, { strides, pad, rounding: dimRoundingMode });
      // A stride can leave the last entries outside every window of the convolution.
      const leftOver = (length: number, axis: number) => {
        const padded = window.before[axis] + length + window.after[axis];
        return Math.max(0, padded - lengthOf(weights, axis)) % window.stride[axis];
      };
      window.extra = outputSizes.map(leftOver);
      return apply({ op: "convTranspose", window }, [images, transpose(weights, [3, 2, 0, 1])]);
    });
    if (result.shape.join() !== outputShape.join()) {
      throw invalid(`the input and the filter give ${describe(result)}, not the outputShape [${outputShape.join(", ")}]`);
    }
    return result;
  },
);

function poolingOp(name: "maxPool" | "avgPool") {
  return op(name, (x: TensorArgument, filterSize: Pair, strides: Pair, pad: Padding, dimRoundingMode?: RoundingMode) =>
    onImages(x, "NHWC", (images) => {
      const size = pairOf("filterSize", filterSize);
      const window = windowOver(images.shape.slice(2), size, { strides, pad, rounding: dimRoundingMode });
      return apply({ op: name, size, window }, [images]);
    }),
  );
}

export const maxPool = poolingOp("maxPool");
/** The padding does not count in a mean. */
export const avgPool = poolingOp("avgPool");

export const batchNorm = op(
  "batchNorm",
  (
    x: TensorArgument,
    mean: TensorArgument,
    variance: TensorArgument,
    offset?: TensorArgument,
    scale?: TensorArgument,
    epsilon: number = 0.001,
  ) => {
    const inverseDeviation = rsqrt(add(variance, epsilon));
    const scaled = mul(sub(x, mean), scale == null ? inverseDeviation : mul(inverseDeviation, scale));
    return offset == null ? scaled : add(scaled, offset);
  },
);
