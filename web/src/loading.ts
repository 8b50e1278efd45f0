/** Takes a model from wherever it is to the device. */

import { type CallOptions, unlessAborted } from "./call-options.js";
import { Download, fileName, resolveUrl } from "./download.js";
import { ExternalFiles, type FileSource } from "./external-files.js";
import { type CapturedFeeds, withFeeds } from "./feeds.js";
import { Handle } from "./handle.js";
import { inputRequest } from "./inputs.js";
import type { Bindings } from "./native.js";
import { copyToNative, toContents } from "./native-file.js";
import { enter, queueWatchers } from "./queue.js";
import { type Native, type Runtime, pure, ready } from "./runtime.js";
import type { SessionOptions, ValueMetadata } from "./session-types.js";
import { requireApis } from "./support.js";

/** The number of models that each instance holds. */
const modelCounts = new WeakMap<Runtime, number>();

function addToModelCount(runtime: Runtime, change: number): void {
  modelCounts.set(runtime, (modelCounts.get(runtime) ?? 0) + change);
}

interface Ports {
  inputs: ValueMetadata[];
  outputs: ValueMetadata[];
  scalars: string[];
}

/** A model in the library, with its external data. */
export class LoadedModel {
  readonly handle: Handle;
  readonly inputs: ValueMetadata[];
  readonly outputs: ValueMetadata[];
  /** The names of the inputs that have no axes. */
  readonly scalars: ReadonlySet<string>;
  /** The sizes that `freeDimensionOverrides` gives to dimensions of the inputs. */
  readonly fixedDims: Record<string, number> = {};
  readonly #files: ExternalFiles;
  #isReleased = false;

  private constructor(handle: Handle, files: ExternalFiles, overrides: Readonly<Record<string, number>>) {
    this.handle = handle;
    this.#files = files;
    const ports = JSON.parse(pure((native) => native.describeModel(handle.id))) as Ports;
    this.scalars = new Set(ports.scalars);
    const isOverridden = (size: number | string): size is string => Object.hasOwn(overrides, size);
    for (const port of ports.inputs) {
      for (const name of port.isTensor ? port.shape.filter(isOverridden) : []) this.fixedDims[name] = overrides[name];
    }
    const fix = (port: ValueMetadata) =>
      port.isTensor ? { ...port, shape: port.shape.map((size) => (isOverridden(size) ? overrides[size] : size)) } : port;
    this.inputs = ports.inputs.map(fix);
    this.outputs = ports.outputs.map(fix);
    addToModelCount(handle.runtime, 1);
  }

  static async load(source: FileSource, options: SessionOptions): Promise<LoadedModel> {
    requireApis();
    // If the loading fails, its other downloads stop.
    const downloads = new AbortController();
    const signal = options.signal ? AbortSignal.any([options.signal, downloads.signal]) : downloads.signal;
    const loading = LoadedModel.#load(source, { ...options, signal });
    try {
      return await unlessAborted(loading, options.signal);
    } catch (error) {
      downloads.abort();
      throw error;
    }
  }

  static async #load(source: FileSource, options: SessionOptions): Promise<LoadedModel> {
    const isAddress = typeof source === "string" || source instanceof URL;
    const url = isAddress ? resolveUrl(source) : undefined;
    const name = options.name ?? (url ? fileName(url) : source instanceof File ? source.name : "model");
    const [contents] = await Promise.all([isAddress ? new Download(url!, options).whole : toContents(source), ready()]);

    const files = new ExternalFiles(options.externalData ?? [], url, options);
    const request = JSON.stringify({ name, precision: options.precision, keepF32: options.keepF32, keep: options.keep });
    const parse = async (reader: Bindings.NativeDataFiles) => {
      const file = await copyToNative(name, contents);
      const callOptions = untilFailure(files, options);
      const load = async (native: Native, id: number) => {
        const session = await native.loadModel(id, reader, request);
        return new Handle(file.runtime, session, "session").releasedIfAborted(callOptions);
      };
      const handle = await file.enter(load, callOptions).finally(() => void file.release());
      return new LoadedModel(handle, files, options.freeDimensionOverrides ?? {});
    };

    const abandonment = new AbortController();
    let model = await parse(files.reader(abandonment.signal));
    try {
      await model.#uploadAsDataArrives(abandonment, options.signal);
      await files.complete();
      if (abandonment.signal.aborted) {
        // The model may have kept a weight whose read failed.
        await model.release();
        model = await parse(files.reader());
      }
      options.signal?.throwIfAborted();
    } catch (error) {
      void model.release();
      throw error;
    }
    return model;
  }

  /**
   * Runs the model on made-up inputs, which uploads each weight as it arrives. That holds the queue while it waits for
   * the network, so it is abandoned as soon as another call is queued.
   */
  async #uploadAsDataArrives(abandonment: AbortController, signal: AbortSignal | undefined): Promise<void> {
    // Another session would soon make such a call.
    if (!this.#files.areArriving || modelCounts.get(this.handle.runtime) !== 1) return;
    const request = inputRequest({ dims: this.fixedDims });
    const untilAbandoned = signal ? AbortSignal.any([signal, abandonment.signal]) : abandonment.signal;
    const warmUp = this.enter([], (native, id) => native.warmUp(id, request), { signal: untilAbandoned, onNotice: () => undefined });
    const giveWay = () => abandonment.abort();
    queueWatchers.add(giveWay);
    // A model may refuse made-up inputs. Any other failure comes again, from the files or in the first real run.
    await warmUp.catch(() => undefined);
    queueWatchers.delete(giveWay);
  }

  /** Queues work on the model and some feeds. */
  enter<T>(feeds: CapturedFeeds, work: (native: Native, id: number, feeds: Bindings.NativeTensor[]) => Promise<T>, options: CallOptions): Promise<T> {
    const workOnFeeds = (native: Native, id: number) => withFeeds(this.handle.runtime, feeds, (tensors) => work(native, id, tensors));
    return this.handle.enter(workOnFeeds, this.untilFailure(options));
  }

  /** The options for a call that may read the model's external data. It must stop if a read fails. */
  untilFailure(options: CallOptions): CallOptions {
    return untilFailure(this.#files, options);
  }

  /** Frees the weights and the working memory, once the calls that are queued have ended. */
  async release(): Promise<void> {
    if (this.#isReleased) return;
    this.#isReleased = true;
    addToModelCount(this.handle.runtime, -1);
    await this.handle.release();
    // A device that is lost has nothing to free.
    await enter((runtime) => runtime.trim(), {}, this.handle.runtime).catch(() => undefined);
  }
}

function untilFailure(files: ExternalFiles, options: CallOptions): CallOptions {
  const signal = options.signal ? AbortSignal.any([options.signal, files.failure]) : files.failure;
  return { ...options, signal };
}
