/** The page's side of its worker. */

import type { Progress } from "../kernscope.js";
import { Failure } from "./failure.js";
import type { Operations, WorkerMessage, WorkerRequest } from "./protocol.js";

export class WorkerClient {
  readonly #onProgress: (progress: Progress) => void;
  #worker: Worker | undefined;
  /** The requests that have no answer yet, the oldest first. */
  #waiting: PromiseWithResolvers<unknown>[] = [];

  constructor(onProgress: (progress: Progress) => void) {
    this.#onProgress = onProgress;
  }

  /** Starts a worker if there is none. */
  call<Name extends keyof Operations>(operation: Name, ...values: Parameters<Operations[Name]>): ReturnType<Operations[Name]> {
    this.#worker ??= this.#start();
    const answer = Promise.withResolvers<unknown>();
    this.#waiting.push(answer);
    this.#worker.postMessage({ operation, arguments: values } satisfies WorkerRequest);
    return answer.promise as ReturnType<Operations[Name]>;
  }

  /** Ends the worker if it is busy, and with it its downloads and its GPU device. */
  cancel(reason: unknown): void {
    if (this.#waiting.length > 0) this.#end(reason);
  }

  #start(): Worker {
    const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
    worker.onmessage = (event: MessageEvent<WorkerMessage>) => this.#receive(event.data);
    worker.onerror = (event) => {
      // A script that does not load gives no message.
      this.#end(new Failure(event.message ?? "The page's scripts did not load.", "Check the connection, and reload the page."));
    };
    return worker;
  }

  #receive(message: WorkerMessage): void {
    if ("progress" in message) this.#onProgress(message.progress);
    else if ("result" in message) this.#waiting.shift()?.resolve(message.result);
    else this.#waiting.shift()?.reject(new Failure(message.failure.message, message.failure.advice, message.failure));
  }

  #end(reason: unknown): void {
    this.#worker?.terminate();
    this.#worker = undefined;
    for (const answer of this.#waiting.splice(0)) answer.reject(reason);
  }
}
