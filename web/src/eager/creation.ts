/** Making tensors. Each is filled on the host, and its upload is queued. */

import { op, upload } from "./dispatch.js";
import { type TensorArgument, asTensor, fromValues } from "./operands.js";
import { invalid } from "./refusal.js";
import type { EagerTensor } from "./tensor.js";
import { type DataType, type NestedValues, generateValues, inferSpec } from "./values.js";

type Shape = readonly number[];
type Seed = number | string;

function generate(shape: Shape, dtype: DataType, valueAt: (index: number) => number): EagerTensor {
  return upload(generateValues({ shape, dtype }, valueAt), { shape, dtype });
}

/** A tensor with a copy of the values, which are nested arrays or else flat with a `shape`. */
export const tensor = op("tensor", fromValues);

function ofRank(rank: number, values: NestedValues, shape?: Shape, dtype?: DataType): EagerTensor {
  const made = fromValues(values, shape, dtype);
  if (made.rank !== rank) throw invalid(`the values or the shape must have ${rank} axes, not ${made.rank}`);
  return made;
}

export const scalar = op("scalar", (value: number | boolean, dtype?: DataType) => ofRank(0, value, undefined, dtype));
export const tensor1d = op("tensor1d", (values: NestedValues, dtype?: DataType) => ofRank(1, values, undefined, dtype));
export const tensor2d = op("tensor2d", ofRank.bind(null, 2));
export const tensor3d = op("tensor3d", ofRank.bind(null, 3));
export const tensor4d = op("tensor4d", ofRank.bind(null, 4));

export const fill = op("fill", (shape: Shape, value: number | boolean, dtype?: DataType) => {
  return generate(shape, dtype ?? inferSpec(value).dtype, () => Number(value));
});
export const zeros = op("zeros", (shape: Shape, dtype: DataType = "float32") => fill(shape, 0, dtype));
export const ones = op("ones", (shape: Shape, dtype: DataType = "float32") => fill(shape, 1, dtype));

function filledLike(value: number, x: TensorArgument): EagerTensor {
  const { shape, dtype } = asTensor(x);
  return fill(shape, value, dtype);
}

export const zerosLike = op("zerosLike", filledLike.bind(null, 0));
export const onesLike = op("onesLike", filledLike.bind(null, 1));

/** The identity matrix, or one for each entry of `batchShape`. */
export const eye = op("eye", (rows: number, columns?: number | null, batchShape?: Shape | null, dtype: DataType = "float32") => {
  const width = columns ?? rows;
  const isOnDiagonal = (index: number) => Math.floor(index / width) % rows === index % width;
  return generate([...(batchShape ?? []), rows, width], dtype, (index) => Number(isOnDiagonal(index)));
});

/** The numbers from `start` to `stop`, without that. A step of 1 counts down if `stop` is the lesser. */
export const range = op("range", (start: number, stop: number, step: number = 1, dtype: DataType = "float32") => {
  if (![start, stop, step].every(Number.isFinite) || step === 0) {
    throw invalid(`there is no range from ${start} to ${stop} in steps of ${step}`);
  }
  const signedStep = step === 1 && stop < start ? -1 : step;
  const count = Math.max(0, Math.ceil((stop - start) / signedStep));
  return generate([count], dtype, (index) => start + index * signedStep);
});

/** `count` evenly spaced numbers from `start` to `stop`, with both. */
export const linspace = op("linspace", (start: number, stop: number, count: number) => {
  const step = count > 1 ? (stop - start) / (count - 1) : 0;
  return generate([count], "float32", (index) => start + index * step);
});

/** A source of numbers in [0, 1). With a seed it is a Weyl sequence, scrambled by MurmurHash3's finaliser. */
function randomSource(seed?: Seed): () => number {
  if (seed == null) return Math.random;
  let state = 0;
  for (const byte of new TextEncoder().encode(String(seed))) state = scramble(state + byte);
  return () => {
    state = (state + 0x9e3779b9) | 0;
    // A float32 holds 24 bits, and rounding more could give 1.
    return (scramble(state) >>> 8) / 2 ** 24;
  };
}

function scramble(word: number): number {
  const once = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return twice ^ (twice >>> 16);
}

/** Normally distributed values. A seed gives the same ones on every device, but not those of TensorFlow.js. */
export const randomNormal = op(
  "randomNormal",
  (shape: Shape, mean: number = 0, stdDev: number = 1, dtype: DataType = "float32", seed?: Seed) => {
    const random = randomSource(seed);
    // The Box–Muller transform.
    return generate(shape, dtype, () => {
      const radius = Math.sqrt(-2 * Math.log(1 - random()));
      const value = mean + stdDev * radius * Math.cos(2 * Math.PI * random());
      return dtype === "float32" ? value : Math.round(value);
    });
  },
);

/** Uniformly distributed values from `min` up to `max`, without that. */
export const randomUniform = op(
  "randomUniform",
  (shape: Shape, min: number = 0, max: number = 1, dtype: DataType = "float32", seed?: Seed) => {
    const random = randomSource(seed);
    return generate(shape, dtype, () => {
      const value = min + (max - min) * random();
      if (dtype !== "float32") return Math.floor(value);
      return Math.fround(value) === Math.fround(max) ? min : value;
    });
  },
);
