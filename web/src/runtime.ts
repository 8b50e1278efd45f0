/**
 * An instance of the WebAssembly module, with its device.
 *
 * A lost device or a panic ends an instance, and all that it holds. The next call that needs none of that starts a
 * new one.
 */

import { type CallOptions, notify } from "./call-options.js";
import { KernscopeError, fromNative, messageOf } from "./errors.js";
import { fetchModule } from "./module-file.js";
import { type Bindings, createBindings } from "./native.js";
import { gpuSettings, moduleSettings } from "./settings.js";
import { NO_ADAPTER, requireApis } from "./support.js";
import { Uploader } from "./uploads.js";

export type Native = typeof Bindings;

const AFTER_FAILURE = "Its sessions and tensors are gone: create them again.";

let compiledModule: Promise<WebAssembly.Module> | undefined;
let starting: Promise<Runtime> | undefined;
let latest: Runtime | undefined;
let lastHandle = 0;

export class Runtime {
  readonly native: Native = createBindings();
  device!: GPUDevice;
  private uploader!: Uploader;
  /** Why the instance has ended, if it has. */
  failure: KernscopeError | undefined;
  /** The options of the call that is running. */
  call: CallOptions = {};
  /** Rejects the call that is running. After a panic in a callback, what it waits for would never come. */
  rejectCall: ((failure: KernscopeError) => void) | undefined;

  static async start(): Promise<Runtime> {
    requireApis();
    const runtime = new Runtime();
    await runtime.native({ module_or_path: await compileModule() });
    runtime.native.start(runtime.#host());
    try {
      runtime.device = await runtime.native.openDevice(JSON.stringify(gpuSettings));
    } catch (thrown) {
      const error = runtime.explain(thrown);
      const hasNoAdapter = error instanceof KernscopeError && error.kind === "no-device";
      throw hasNoAdapter ? new KernscopeError("no-device", NO_ADAPTER, { cause: error }) : error;
    }
    runtime.uploader = new Uploader(runtime.device);
    runtime.device.lost.then((loss) => {
      runtime.#fail(new KernscopeError("device", `The GPU device was lost (${loss.message || loss.reason}). ${AFTER_FAILURE}`));
    });
    return runtime;
  }

  /** Frees the buffers that are kept only for reuse. It must be called from within the queue. */
  async trim(): Promise<void> {
    await this.native.trim();
    this.uploader.trim();
  }

  /** The error for what a call into this instance threw. One that leaves the instance unusable ends it. */
  explain(thrown: unknown): unknown {
    const error = fromNative(thrown);
    if (error instanceof KernscopeError && error.kind === "device") {
      return this.#fail(new KernscopeError("device", `The GPU device was lost (${error.message}). ${AFTER_FAILURE}`));
    }
    // A trap or an overflow of the stack unwinds without running Rust's destructors, so locks stay taken.
    if (error instanceof WebAssembly.RuntimeError || error instanceof RangeError) return this.#crash(error.message);
    return error;
  }

  #crash(cause: string): KernscopeError {
    return this.#fail(new KernscopeError("internal", `Kernscope failed, from a bug or a lack of memory (${cause}). ${AFTER_FAILURE}`));
  }

  /** Records a failure unless there was an earlier one, and returns the one that counts. */
  #fail(failure: KernscopeError): KernscopeError {
    if (this.failure !== undefined) return this.failure;
    this.failure = failure;
    if (latest === this) starting = undefined;
    this.device?.destroy();
    this.rejectCall?.(failure);
    return failure;
  }

  #host(): Bindings.Host {
    return {
      nextHandle: () => ++lastHandle,
      shouldStop: () => this.call.signal?.aborted ?? false,
      notice: (text, isWarning) => {
        if (this.call.onNotice) notify(this.call.onNotice, text, isWarning ? "warning" : "notice");
        else if (isWarning) console.warn(`Kernscope: ${text}`);
      },
      progress: (label, done, total, unit) => notify(this.call.onProgress, { label, done, total, unit }),
      panicked: (message) => this.#crash(message),
      upload: (target, bytes) => this.uploader.write(target, bytes),
    };
  }
}

/** The instance that is alive, which is started if there is none. */
export function ready(): Promise<Runtime> {
  starting ??= Runtime.start().then(
    (runtime) => (latest = runtime),
    (error: unknown) => {
      starting = undefined;
      throw error;
    },
  );
  return starting;
}

/** The instance that is alive, if one is. */
export function running(): Runtime | undefined {
  return latest?.failure === undefined ? latest : undefined;
}

/** Calls the bindings' pure exports, which need neither the queue nor a live device. */
export function pure<T>(work: (native: Native) => T): T {
  if (latest === undefined) throw new KernscopeError("invalid", "Kernscope has not started: await ready() first.");
  try {
    return work(latest.native);
  } catch (thrown) {
    throw latest.explain(thrown);
  }
}

function compileModule(): Promise<WebAssembly.Module> {
  // Bundlers know this expression, and copy the file.
  const beside = new URL("./native_bg.wasm", import.meta.url);
  compiledModule ??= fetchModule(beside, moduleSettings.url).catch((cause: unknown) => {
    compiledModule = undefined;
    const advice = "If it is served from elsewhere, set env.wasm.url";
    throw new KernscopeError("io", `Kernscope's native_bg.wasm did not load (${messageOf(cause)}). ${advice}.`, { cause });
  });
  return compiledModule;
}
