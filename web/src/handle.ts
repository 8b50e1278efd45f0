/** An object that the WebAssembly module holds for JavaScript. */

import type { CallOptions } from "./call-options.js";
import { KernscopeError } from "./errors.js";
import { enter } from "./queue.js";
import type { Native, Runtime } from "./runtime.js";

const forgotten = new FinalizationRegistry<{ runtime: Runtime; id: number }>(({ runtime, id }) => release(runtime, id));

function release(runtime: Runtime, id: number): Promise<void> {
  // An instance that has ended holds nothing.
  return enter(({ native }) => native.release(id), {}, runtime).catch(() => undefined);
}

export class Handle {
  readonly runtime: Runtime;
  readonly #id: number;
  readonly #noun: string;
  #isReleased = false;

  /** `noun` is what errors call the object. It is released when this is collected, at the latest. */
  constructor(runtime: Runtime, id: number, noun: string) {
    this.runtime = runtime;
    this.#id = id;
    this.#noun = noun;
    forgotten.register(this, { runtime, id }, this);
  }

  /** The number for a call that is queued now. A later release comes after that call. */
  get id(): number {
    if (this.#isReleased) throw new KernscopeError("invalid", `The ${this.#noun} has been released.`);
    if (this.runtime.failure) throw this.runtime.failure;
    return this.#id;
  }

  /** Queues work on the object. */
  async enter<T>(work: (native: Native, id: number) => Promise<T>, options?: CallOptions): Promise<T> {
    const id = this.id;
    return enter(({ native }) => work(native, id), options, this.runtime);
  }

  /** For a handle that a call has just made. If the call was aborted meanwhile, nobody is left to own it. */
  releasedIfAborted({ signal }: CallOptions): this {
    if (signal?.aborted) void this.release();
    return this;
  }

  async release(): Promise<void> {
    if (this.#isReleased) return;
    this.#isReleased = true;
    forgotten.unregister(this);
    await release(this.runtime, this.#id);
  }
}
