/** An ONNX model on the GPU, with onnxruntime-web's interface. */

import { type CallOptions, notify } from "./call-options.js";
import { type CheckOptions, type CompareOptions, Diagnosis, type Reproducer, debugRequest, reproducerOf } from "./diagnosis.js";
import { KernscopeError } from "./errors.js";
import type { FileSource } from "./external-files.js";
import { captureInputs, copyBuffer } from "./feeds.js";
import { type InputOptions, type MadeUpInputs, inputRequest } from "./inputs.js";
import { LoadedModel } from "./loading.js";
import type { Bindings } from "./native.js";
import { copyToNative, toContents } from "./native-file.js";
import { Profile, type ProfileOptions } from "./profile.js";
import type { Native } from "./runtime.js";
import type * as types from "./session-types.js";
import type { Feeds, Fetches, Outputs, RunOptions, SessionOptions, ValueMetadata } from "./session-types.js";
import { type Tensor, type TensorLike, byName } from "./tensor.js";
import { bytesOf } from "./tensor-types.js";

const OUTPUT_LOCATIONS = ["cpu", "cpu-pinned", "gpu-buffer"];

export class InferenceSession {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly ValueMetadata[];
  readonly outputMetadata: readonly ValueMetadata[];
  // These are not `#private`, since frameworks reach sessions through proxies.
  private readonly model: LoadedModel;
  /** The outputs that stay on the GPU. */
  private readonly residentNames: ReadonlySet<string>;

  private constructor(model: LoadedModel, options: SessionOptions) {
    // A proxy cannot reach the model's private fields, and frameworks make none of a frozen object.
    this.model = Object.freeze(model) as LoadedModel;
    this.inputMetadata = model.inputs;
    this.outputMetadata = model.outputs;
    this.inputNames = model.inputs.map((port) => port.name);
    this.outputNames = model.outputs.map((port) => port.name);
    this.residentNames = residentOutputs(this.outputNames, options.preferredOutputLocation ?? "cpu");
  }

  /** Loads a model from its address or its contents. The first run with inputs of new shapes makes a plan for them. */
  static create(source: FileSource, options?: SessionOptions): Promise<InferenceSession>;
  static create(buffer: ArrayBufferLike, byteOffset: number, byteLength?: number, options?: SessionOptions): Promise<InferenceSession>;
  static async create(source: FileSource, ...rest: unknown[]): Promise<InferenceSession> {
    const [byteOffset, byteLength] = rest.filter((value) => typeof value === "number");
    const options = (rest.find((value) => typeof value === "object") ?? {}) as SessionOptions;
    const file = byteOffset === undefined ? source : new Uint8Array(source as ArrayBuffer, byteOffset, byteLength);
    const model = await LoadedModel.load(file, options);
    try {
      return new InferenceSession(model, options);
    } catch (error) {
      void model.release();
      throw error;
    }
  }

  /** Runs the model. Calls that overlap run in the order in which they were made. */
  run(feeds: Feeds, options?: RunOptions): Promise<Outputs>;
  run(feeds: Feeds, fetches: Fetches, options?: RunOptions): Promise<Outputs>;
  async run(feeds: Feeds, second?: Fetches | RunOptions, third?: RunOptions): Promise<Outputs> {
    const hasFetches = third !== undefined || this.areFetches(second);
    const targets = this.targetsOf(hasFetches ? (second as Fetches) : this.outputNames);
    const options = (hasFetches ? third : (second as RunOptions)) ?? {};

    const staysOnGpu = (name: string) => {
      const target = targets.get(name);
      return target ? target.location === "gpu-buffer" : this.residentNames.has(name);
    };
    const positions = (names: string[]) => Uint32Array.from(names, (name) => this.outputNames.indexOf(name));
    const names = [...targets.keys()];
    const { runtime } = this.model.handle;
    return this.model.enter(
      captureInputs(feeds, this.model.scalars),
      async (native, id, tensors) => {
        const results = await native.run(id, tensors, positions(names), positions(names.filter(staysOnGpu)));
        const outputs = byName(runtime, results);
        try {
          // After an abort nobody would own the outputs.
          options.signal?.throwIfAborted();
          for (const result of results) {
            const target = targets.get(result.name!);
            if (target) await fill(runtime.device, target, result);
          }
        } catch (error) {
          for (const output of Object.values(outputs)) output.dispose();
          throw error;
        }
        for (const { name } of results) {
          const target = targets.get(name!);
          if (!target) continue;
          outputs[name!].dispose();
          outputs[name!] = target as Tensor;
        }
        return outputs;
      },
      options,
    );
  }

  /**
   * A tensor for every input. Those that are neither `given` nor in the `file` are made up, in sizes that the model accepts.
   *
   * The file is an `.npz` archive, unless its name ends in `.npy`, `.safetensors` or `.pb`.
   */
  async makeUpInputs(options: InputOptions & { given?: Feeds; file?: Blob | Uint8Array | ArrayBuffer } = {}): Promise<MadeUpInputs> {
    const given = captureInputs(options.given ?? {}, this.model.scalars);
    const name = options.file instanceof File ? options.file.name : "inputs.npz";
    const file = options.file && { name, handle: await copyToNative(name, toContents(options.file)) };
    const notices: string[] = [];
    const onNotice: CallOptions["onNotice"] = (text, level) => {
      notices.push(text);
      notify(options.onNotice, text, level);
    };
    try {
      const request = inputRequest(this.withFixedDims(options), file);
      const tensors = await this.model.enter(given, (native, id, feeds) => native.gatherInputs(id, feeds, request), { ...options, onNotice });
      return { feeds: byName(this.model.handle.runtime, tensors), notices };
    } finally {
      void file?.handle.release();
    }
  }

  /** Warms up, and then times each kernel over many runs. Inputs that the feeds lack are made up. */
  async profile(feeds: Feeds = {}, options: ProfileOptions = {}): Promise<Profile> {
    const request = inputRequest(this.withFixedDims(options));
    const { seconds = 1, title } = options;
    const inputs = captureInputs(feeds, this.model.scalars);
    const json = await this.model.enter(inputs, (native, id, tensors) => native.profile(id, tensors, request, seconds, title), options);
    return new Profile(json);
  }

  /** Names the nodes that make a NaN or an infinity, and the inputs and weights that hold one. */
  async check(feeds: Feeds = {}, options: CheckOptions = {}): Promise<Diagnosis> {
    return new Diagnosis(await this.examine("diagnose", feeds, { ...options, against: undefined }));
  }

  /** Names the nodes whose results differ from a reference by more than rounding. By default that is the CPU backend. */
  async compare(feeds: Feeds = {}, options: CompareOptions = {}): Promise<Diagnosis> {
    return new Diagnosis(await this.examine("diagnose", feeds, { ...options, against: options.against ?? "cpu" }));
  }

  /** Shrinks the model and its inputs to the least that shows its first finding. It is an error if there is none. */
  async reduce(feeds: Feeds = {}, options: CompareOptions = {}): Promise<Reproducer> {
    return reproducerOf(await this.examine("reduce", feeds, options));
  }

  /** Is accepted for the sake of programs for onnxruntime-web. `profile` gives a profile. */
  startProfiling(): void {}

  /** Says where a profile is to be had, since a program for onnxruntime-web may expect one now. */
  endProfiling(): void {
    console.warn("Kernscope: endProfiling writes no profile. `await session.profile(feeds)` gives one.");
  }

  /** Frees the model's memory, once the calls that are queued have ended. */
  release(): Promise<void> {
    return this.model.release();
  }

  private examine<Task extends "diagnose" | "reduce">(task: Task, feeds: Feeds, options: CheckOptions & CompareOptions) {
    const inputs = captureInputs(feeds, this.model.scalars);
    const inputsJson = inputRequest(this.withFixedDims(options));
    const { json, saved } = debugRequest(options);
    const work = (native: Native, id: number, tensors: Bindings.NativeTensor[]): Promise<unknown> =>
      native[task](id, tensors.slice(0, inputs.length), inputsJson, json, tensors.slice(inputs.length));
    return this.model.enter([...inputs, ...saved], work, options) as ReturnType<Native[Task]>;
  }

  private withFixedDims(options: InputOptions): InputOptions {
    return { ...options, dims: { ...this.model.fixedDims, ...options.dims } };
  }

  /** As in onnxruntime-web, an object is taken for fetches if it names an output. */
  private areFetches(value: Fetches | RunOptions | undefined): boolean {
    if (Array.isArray(value)) return true;
    return Object.keys(value ?? {}).some((name) => this.outputNames.includes(name));
  }

  /** The outputs that are wanted, each with the tensor that is to be filled, if there is one. */
  private targetsOf(fetches: Fetches): Map<string, TensorLike | null> {
    const entries = Array.isArray(fetches) ? fetches.map((name: string) => [name, null] as const) : Object.entries(fetches);
    for (const [name] of entries) requireOutput(this.outputNames, name);
    if (entries.length === 0 && this.outputNames.length > 0) throw new KernscopeError("invalid", "The fetches name no output.");
    return new Map(entries);
  }
}

/** The types under their names in onnxruntime-web. */
export declare namespace InferenceSession {
  type SessionOptions = types.SessionOptions;
  type RunOptions = types.RunOptions;
  type FeedsType = Feeds;
  type FetchesType = Fetches;
  type ReturnType = Outputs;
  type OnnxValueMapType = Readonly<Outputs>;
  type ValueMetadata = types.ValueMetadata;
}

function requireOutput(outputNames: readonly string[], name: string): void {
  if (outputNames.includes(name)) return;
  throw new KernscopeError("invalid", `The model has no output '${name}'. It has ${outputNames.map((known) => `'${known}'`).join(", ")}.`);
}

function residentOutputs(outputNames: readonly string[], locations: string | Readonly<Record<string, string>>): Set<string> {
  const entries = typeof locations === "string" ? outputNames.map((name) => [name, locations]) : Object.entries(locations);
  const resident = new Set<string>();
  for (const [name, location] of entries) {
    requireOutput(outputNames, name);
    if (!OUTPUT_LOCATIONS.includes(location)) {
      throw new KernscopeError("unsupported", `An output's location is 'cpu' or 'gpu-buffer', not '${location}'.`);
    }
    if (location === "gpu-buffer") resident.add(name);
  }
  return resident;
}

/** Copies an output to the tensor that the fetches gave for it. */
async function fill(device: GPUDevice, target: TensorLike, result: Bindings.NativeTensor): Promise<void> {
  const describe = ({ type, dims }: Pick<TensorLike, "type" | "dims">) => `${type}[${dims.join(", ")}]`;
  if (describe(target) !== describe(result)) {
    throw new KernscopeError("invalid", `output '${result.name}' is ${describe(result)}, but its tensor in the fetches is ${describe(target)}`);
  }
  if (result.bytes) bytesOf(target.data as ArrayBufferView).set(result.bytes);
  else await copyBuffer(device, result, result.gpuBuffer!, target.gpuBuffer as GPUBuffer);
}
