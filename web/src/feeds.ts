/** Takes a call's feeds to the bindings, wherever their elements are. */

import { KernscopeError, messageOf } from "./errors.js";
import type { Bindings } from "./native.js";
import type { Runtime } from "./runtime.js";
import type { Feeds } from "./session-types.js";
import { type TensorLike, handleOf } from "./tensor.js";
import { type TensorType, arrayClass, bytesOf, countElements, toTypedArray } from "./tensor-types.js";

/** The feeds as they were when the call was made, so that disposing one afterwards does not affect it. */
export type CapturedFeeds = Bindings.NativeTensor[];

/** `role` is what errors call a tensor. */
export function captureFeeds(feeds: Feeds, role = "input"): CapturedFeeds {
  if (typeof feeds !== "object" || feeds === null || Array.isArray(feeds) || isTensor(feeds)) {
    throw new KernscopeError("invalid", "The feeds are an object with a tensor under each input's name.");
  }
  return Object.entries(feeds).map(([name, tensor]) => {
    try {
      return { name, ...capture(tensor) };
    } catch (cause) {
      if (cause instanceof KernscopeError && cause.kind !== "invalid") throw cause;
      throw new KernscopeError("invalid", `${role} '${name}': ${messageOf(cause)}`, { cause });
    }
  });
}

/** The feeds of a model. As in ONNX Runtime, a vector of one element will do for each of its `scalars`. */
export function captureInputs(feeds: Feeds, scalars: ReadonlySet<string>): CapturedFeeds {
  return captureFeeds(feeds).map((feed) => {
    const name = feed.name!;
    const isVectorOfOne = feed.dims.length === 1 && feed.dims[0] === 1;
    if (!isVectorOfOne || !scalars.has(name)) return feed;
    if (feed.handle === undefined) return { ...feed, dims: [] };
    // The library's tensor has its own shape, so its buffer is fed as a user's is.
    return { name, type: feed.type, dims: [], gpuBuffer: feeds[name].gpuBuffer as GPUBuffer };
  });
}

function isTensor(value: unknown): value is TensorLike {
  const { type, dims } = (value ?? {}) as Partial<TensorLike>;
  return typeof type === "string" && Array.isArray(dims);
}

function capture(tensor: unknown): Bindings.NativeTensor {
  if (!isTensor(tensor)) throw new KernscopeError("invalid", "it is not a Tensor");
  const { type, dims } = tensor;
  countElements(dims);
  const handle = handleOf(tensor);
  if (handle && tensor.location !== "cpu") return { type, dims, handle: handle.id };
  if (tensor.location === "gpu-buffer") return { type, dims, gpuBuffer: tensor.gpuBuffer as GPUBuffer };
  return { type, dims, bytes: bytesOf(toTypedArray(type as TensorType, tensor.data)) };
}

/** Does work on the feeds, from within the queue. Those in a user's buffers are first copied to the library's own. */
export async function withFeeds<T>(runtime: Runtime, feeds: CapturedFeeds, work: (feeds: Bindings.NativeTensor[]) => Promise<T>): Promise<T> {
  const copies: number[] = [];
  try {
    const tensors = [];
    for (const feed of feeds) {
      if (feed.gpuBuffer === undefined) {
        tensors.push(feed);
        continue;
      }
      const copy = await runtime.native.allocate(feed);
      copies.push(copy.handle!);
      await copyBuffer(runtime.device, feed, feed.gpuBuffer, copy.gpuBuffer!);
      tensors.push({ ...copy, name: feed.name });
    }
    return await work(tensors);
  } finally {
    if (!runtime.failure) for (const copy of copies) await runtime.native.release(copy);
  }
}

/** Copies a tensor's elements between a user's buffer and the library's. A buffer that WebGPU refuses is an error. */
export async function copyBuffer(device: GPUDevice, tensor: Bindings.NativeTensor, source: GPUBuffer, target: GPUBuffer): Promise<void> {
  const bytes = countElements(tensor.dims) * arrayClass(tensor.type).BYTES_PER_ELEMENT;
  const wholeWords = Math.ceil(bytes / 4) * 4;
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(source, 0, target, 0, wholeWords);
  device.pushErrorScope("validation");
  device.queue.submit([encoder.finish()]);
  const refusal = await device.popErrorScope();
  if (refusal) throw new KernscopeError("invalid", `the GPU buffer of '${tensor.name}': ${refusal.message}`);
}
