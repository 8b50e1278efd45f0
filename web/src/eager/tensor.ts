/** An immutable array on the GPU, as in TensorFlow.js. `chaining.ts` gives it the ops as methods. */

import { enter } from "../queue.js";
import type { Runtime } from "../runtime.js";
import { type Tensor, fromNativeTensor } from "../tensor.js";
import type { TensorType } from "../tensor-types.js";
import { invalid } from "./refusal.js";
import type { DataType, NestedNumbers, TensorSpec, TensorValues } from "./values.js";
import { bytesOf, describe, nestValues, sizeOf, valuesOfBytes } from "./values.js";

/** The library's tensor. It is made by a queued call, so any later call finds its handle settled. */
export interface DeviceValue {
  readonly runtime: Runtime;
  readonly handle: Promise<number>;
}

/** The memory that a tensor shares with its views. */
interface SharedData {
  tensors: number;
}

export const NO_TENSORS = { numTensors: 0, numDataBuffers: 0, numBytes: 0 };

const tensorCounts = new WeakMap<Runtime, typeof NO_TENSORS>();

/** An instance's tensors that have not been disposed of. */
export function liveTensors(runtime: Runtime): typeof NO_TENSORS {
  if (!tensorCounts.has(runtime)) tensorCounts.set(runtime, { ...NO_TENSORS });
  return tensorCounts.get(runtime)!;
}

const forgotten = new FinalizationRegistry(release);
let lastId = 0;

function release({ runtime, handle }: DeviceValue): void {
  // A tensor whose op failed holds nothing, and neither does an instance that has ended.
  enter(async ({ native }) => native.release(await handle), {}, runtime).catch(() => undefined);
}

export class EagerTensor implements TensorSpec {
  readonly id = ++lastId;
  readonly shape: readonly number[];
  readonly dtype: DataType;
  readonly size: number;
  readonly rank: number;
  readonly #value: DeviceValue;
  readonly #data: SharedData;
  #isDisposed = false;

  /** Only ops make tensors. A view names the tensor whose memory it shares. */
  constructor({ shape, dtype }: TensorSpec, value: DeviceValue, viewed?: EagerTensor) {
    this.shape = Object.freeze([...shape]);
    this.dtype = dtype;
    this.size = sizeOf(shape);
    this.rank = shape.length;
    this.#value = value;
    this.#data = viewed ? viewed.#data : { tensors: 0 };
    this.#count(1);
    forgotten.register(this, value, this);
    // A proxy cannot reach private fields, and frameworks make none of a frozen object.
    Object.freeze(this);
  }

  /** The library's tensor, for a call that is queued now. A later disposal comes after that call. */
  static deviceValue(tensor: EagerTensor): DeviceValue {
    if (tensor.#isDisposed) {
      throw invalid(`the tensor ${describe(tensor)} is disposed. To outlive a tidy, it must be returned or given to keep`);
    }
    if (tensor.#value.runtime.failure) throw tensor.#value.runtime.failure;
    return tensor.#value;
  }

  get isDisposed(): boolean {
    return this.#isDisposed;
  }

  /** A copy of the elements in row-major order. It fails if any op that they depend on has. */
  async data(): Promise<TensorValues> {
    const { runtime, handle } = EagerTensor.deviceValue(this);
    const onDevice = { type: this.dtype, dims: this.shape };
    const downloaded = await enter(async ({ native }) => native.download({ ...onDevice, handle: await handle }), {}, runtime);
    return valuesOfBytes(downloaded.bytes!, this.dtype);
  }

  /** The elements as nested arrays, or the one of a scalar. */
  async array(): Promise<NestedNumbers> {
    return nestValues(await this.data(), this.shape);
  }

  dataSync(): never {
    throw invalid("A browser cannot block on the GPU: use `await tensor.data()`.");
  }

  arraySync(): never {
    throw invalid("A browser cannot block on the GPU: use `await tensor.array()`.");
  }

  /** A feed for a session, which stays on the GPU and is disposed of apart. `type` converts it, as to `int64`. */
  async toSessionTensor(type: TensorType = this.dtype): Promise<Tensor> {
    const { runtime, handle } = EagerTensor.deviceValue(this);
    const converted = await enter(async ({ native }) => native.toSessionTensor(await handle, type), {}, runtime);
    return fromNativeTensor(runtime, converted);
  }

  /** Logs the type and the elements to the console, once those have arrived. */
  async print(): Promise<void> {
    console.log(this.toString(), await this.array());
  }

  toString(): string {
    return `Tensor ${describe(this)}`;
  }

  /** Frees the tensor's memory, once no view shares it. Ops and reads that were already called are not affected. */
  dispose(): void {
    if (this.#isDisposed) return;
    this.#isDisposed = true;
    this.#count(-1);
    forgotten.unregister(this);
    release(this.#value);
  }

  #count(change: 1 | -1): void {
    const counts = liveTensors(this.#value.runtime);
    const wasShared = this.#data.tensors > 0;
    this.#data.tensors += change;
    counts.numTensors += change;
    counts.numBytes += change * bytesOf(this);
    counts.numDataBuffers += Number(this.#data.tensors > 0) - Number(wasShared);
  }
}
