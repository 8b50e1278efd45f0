/** The inputs and outputs of a session, as in onnxruntime-web. */

import { KernscopeError } from "./errors.js";
import { Handle } from "./handle.js";
import type { Bindings } from "./native.js";
import type { Runtime } from "./runtime.js";
import {
  type PlainValues,
  type TensorData,
  type TensorDataByType,
  type TensorType,
  countElements,
  fromBytes,
  toTypedArray,
  typeOf,
} from "./tensor-types.js";

export type DataLocation = "none" | "cpu" | "gpu-buffer";

/** What a session needs of a feed. onnxruntime-web's own tensors have it too. */
export interface TensorLike {
  readonly type: string;
  readonly dims: readonly number[];
  readonly location?: string;
  readonly data: unknown;
  readonly gpuBuffer?: unknown;
}

export interface GpuBufferOptions<T extends TensorType> {
  dataType?: T;
  dims: readonly number[];
  /** Gives the elements for `getData`. */
  download?: () => Promise<TensorDataByType[T]>;
  /** Is called when the tensor no longer needs the buffer. */
  dispose?: () => void;
}

/** Elements that are on the GPU. */
class GpuData {
  constructor(
    readonly buffer: GPUBuffer,
    readonly download: (() => Promise<TensorData>) | undefined,
    readonly dispose: (() => void) | undefined,
    /** The library's tensor, unless the buffer is the user's. */
    readonly handle?: Handle,
  ) {
    // A proxy cannot reach the handle's private fields, and frameworks make none of a frozen object.
    Object.freeze(this);
  }
}

export class Tensor<T extends TensorType = TensorType> implements TensorLike {
  readonly type: T;
  readonly dims: readonly number[];
  /** The number of elements. */
  readonly size: number;
  // These are not `#private`, since frameworks and transformers.js reach tensors through proxies.
  private cpuData: TensorData | undefined;
  private gpuData: GpuData | undefined;

  /** A typed array is shared, not copied. Without `dims`, the tensor is a vector. */
  constructor(type: T, data: TensorDataByType[T] | Uint8ClampedArray | PlainValues, dims?: readonly number[]);
  constructor(data: TensorDataByType[T] | Uint8ClampedArray | readonly boolean[], dims?: readonly number[]);
  constructor(...values: unknown[]) {
    const [type, data, dims] = typeof values[0] === "string" ? values : [typeOf(values[0]), ...values];
    this.type = type as T;
    if (data instanceof GpuData) this.gpuData = data;
    else this.cpuData = toTypedArray(this.type, data);
    this.dims = (dims as number[] | undefined) ?? [this.cpuData?.length ?? 0];
    this.size = countElements(this.dims);
    if (this.cpuData && this.cpuData.length !== this.size) {
      throw new KernscopeError("invalid", `${this.cpuData.length} values do not fill the shape [${this.dims.join(", ")}].`);
    }
  }

  /** A tensor whose elements lie at the start of a buffer of `env.webgpu.device`, which has the usage `COPY_SRC`. */
  static fromGpuBuffer<T extends TensorType = "float32">(buffer: GPUBuffer, options: GpuBufferOptions<T>): Tensor<T> {
    const data = new GpuData(buffer, options.download, options.dispose);
    return new Tensor((options.dataType ?? "float32") as T, data as never, options.dims);
  }

  get location(): DataLocation {
    if (this.cpuData) return "cpu";
    return this.gpuData ? "gpu-buffer" : "none";
  }

  get data(): TensorDataByType[T] {
    if (this.cpuData) return this.cpuData as TensorDataByType[T];
    throw this.misplaced("The tensor is on the GPU: await getData() for its elements.");
  }

  /** The buffer at whose start the elements lie. It may be larger, and is reused once the tensor is disposed. */
  get gpuBuffer(): GPUBuffer {
    if (this.gpuData) return this.gpuData.buffer;
    throw this.misplaced("The tensor is not on the GPU.");
  }

  /** The elements, which are downloaded if they are on the GPU. With `release`, their buffer is then given up. */
  async getData(release = false): Promise<TensorDataByType[T]> {
    const gpuData = this.gpuData;
    if (this.cpuData === undefined && gpuData) {
      if (!gpuData.download) throw new KernscopeError("invalid", "Tensor.fromGpuBuffer was given no `download` for this tensor.");
      const data = await gpuData.download();
      // The tensor may have been disposed meanwhile.
      if (this.gpuData) this.cpuData = data;
      if (release) this.releaseBuffer();
      return data as TensorDataByType[T];
    }
    return this.data;
  }

  /** The same elements in another shape. The tensor must be on the CPU. */
  reshape(dims: readonly number[]): Tensor<T> {
    return new Tensor(this.type, this.data, dims);
  }

  dispose(): void {
    this.releaseBuffer();
    this.cpuData = undefined;
  }

  private releaseBuffer(): void {
    this.gpuData?.dispose?.();
    this.gpuData = undefined;
  }

  private misplaced(message: string): KernscopeError {
    return new KernscopeError("invalid", this.location === "none" ? "The tensor has been disposed." : message);
  }
}

/** The types under their names in onnxruntime-web. */
export declare namespace Tensor {
  type Type = TensorType;
  type DataType = TensorData;
  type DataTypeMap = TensorDataByType;
}

export type TypedTensor<T extends TensorType> = Tensor<T>;

/** The tensor that the bindings have returned. */
export function fromNativeTensor(runtime: Runtime, tensor: Bindings.NativeTensor): Tensor {
  const type = tensor.type as TensorType;
  if (tensor.bytes) return new Tensor(type, fromBytes(type, tensor.bytes), tensor.dims);

  const buffer = tensor.gpuBuffer!;
  const handle = new Handle(runtime, tensor.handle!, "tensor");
  const download = async () => {
    const downloaded = await handle.enter((native) => native.download(tensor));
    return fromBytes(type, downloaded.bytes!);
  };
  const dispose = () => void handle.release();
  return new Tensor(type, new GpuData(buffer, download, dispose, handle) as never, tensor.dims);
}

export function byName(runtime: Runtime, tensors: Bindings.NativeTensor[]): Record<string, Tensor> {
  return Object.fromEntries(tensors.map((tensor) => [tensor.name, fromNativeTensor(runtime, tensor)]));
}

/** The library's own tensor, if this is an output that has stayed on the GPU. */
export function handleOf(tensor: TensorLike): Handle | undefined {
  return tensor instanceof Tensor ? tensor["gpuData"]?.handle : undefined;
}
