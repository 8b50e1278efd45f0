/** Debug mode, which logs each kernel and searches its results for NaN and infinity. */

import { enter } from "../queue.js";
import type { Runtime } from "../runtime.js";
import { watchers } from "./dispatch.js";
import { invalid } from "./refusal.js";

export interface DebugModeOptions {
  /** Gets a line for each result of each kernel. The default is `console.log`. */
  log?: (line: string) => void;
  /** Hears of each NaN and infinity. The default is `console.warn`. */
  warn?: (message: string) => void;
  /** With `fail`, a NaN or an infinity is instead the error of reading whatever depends on it. */
  onNonFinite?: "warn" | "fail";
}

let isFlushPlanned = false;

/** Lines come with the GPU's results. So once the script yields, the GPU is made to run its ops even if none is read. */
function planFlush(): void {
  if (isFlushPlanned) return;
  isFlushPlanned = true;
  queueMicrotask(() => {
    isFlushPlanned = false;
    queueSetting(({ native }) => native.waitForDevice());
  });
}

/** Queues a call whose only failure is the device's, which the next call reports too. */
function queueSetting(work: (runtime: Runtime) => Promise<void>): void {
  enter(work).catch(() => undefined);
}

/** Turns debug mode on, for the ops and the sessions' runs that are called from now on. */
export function enableDebugMode(options: DebugModeOptions = {}): void {
  const { log = console.log, warn = console.warn, onNonFinite = "warn" } = options;
  if (onNonFinite !== "warn" && onNonFinite !== "fail") throw invalid(`onNonFinite is "warn" or "fail", not "${onNonFinite}".`);
  watchers.add(planFlush);
  queueSetting(({ native }) => native.setDebugMode({ log, warn }, onNonFinite === "fail"));
}

/** Turns debug mode off. The promise settles once all its lines have been logged. */
export function disableDebugMode(): Promise<void> {
  watchers.delete(planFlush);
  return enter(async ({ native }) => {
    await native.waitForDevice();
    await native.setDebugMode(undefined, false);
  });
}
