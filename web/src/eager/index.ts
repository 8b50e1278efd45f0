/** Eager tensors, under the names that they have in TensorFlow.js. */

import { KernscopeError } from "../errors.js";
import { ready as startRuntime } from "../runtime.js";
import "./chaining.js";

export { type BenchmarkOptions, benchmark } from "./benchmark.js";
export * from "./creation.js";
export { type DebugModeOptions, disableDebugMode, enableDebugMode } from "./debug-mode.js";
export * from "./elementwise.js";
export * from "./kernels.js";
export * from "./layers.js";
export * from "./observing.js";
export type { TensorArgument } from "./operands.js";
export type { KernelAttributes } from "./primitive.js";
export * from "./reductions.js";
export { dispose, keep, tidy } from "./scopes.js";
export { fromSessionTensor } from "./sessions.js";
export * from "./shaping.js";
export { EagerTensor } from "./tensor.js";
export type { DataType, NestedNumbers, NestedValues, TensorSpec, TensorValues } from "./values.js";

/** Loads the library and opens the GPU, after which ops can be called. After a lost device, it opens a new one. */
export async function ready(): Promise<void> {
  await startRuntime();
}

const BACKEND = "webgpu";

/** Like `ready`, for the one backend that there is. */
export async function setBackend(name: string): Promise<boolean> {
  if (name !== BACKEND) throw new KernscopeError("unsupported", `Kernscope's only backend is '${BACKEND}', not '${name}'.`);
  await ready();
  return true;
}

export function getBackend(): string {
  return BACKEND;
}
