/** Time, profiles and memory, with TensorFlow.js's names and fields. */

import { Handle } from "../handle.js";
import { Profile } from "../profile.js";
import { enter } from "../queue.js";
import { running } from "../runtime.js";
import { type QueuedCall, liveRuntime, watchers } from "./dispatch.js";
import { invalid } from "./refusal.js";
import { NO_TENSORS, liveTensors } from "./tensor.js";

/** Milliseconds by the GPU's timestamps, or why there are none. */
export type KernelTime = number | { error: string };

export interface TimingInfo {
  /** From the start until the GPU had finished. */
  wallMs: number;
  kernelMs: KernelTime;
  /** How far `kernelMs` may be off. It is zero unless the browser rounds its timestamps. */
  kernelDoubtMs: number;
  uploadWaitMs: number;
  downloadWaitMs: number;
}

export interface KernelInfo {
  name: string;
  bytesAdded: number;
  totalBytesSnapshot: number;
  tensorsAdded: number;
  totalTensorsSnapshot: number;
  inputShapes: number[][];
  outputShapes: number[][];
  kernelTimeMs: KernelTime;
  kernelDoubtMs: number;
  /** The shaders that it launched, with their times. */
  extraInfo: string;
}

export interface ProfileInfo<Result> {
  newBytes: number;
  newTensors: number;
  /** The most that the device held, with sessions' weights and kernels' scratch memory. */
  peakBytes: number;
  kernels: KernelInfo[];
  kernelNames: string[];
  result: Result;
  /** The same run with its tables, its page and its trace. */
  report: Profile;
}

export interface MemoryInfo {
  numTensors: number;
  /** A view counts with the tensor that it is of. */
  numDataBuffers: number;
  /** The sizes of all tensors together, views too. */
  numBytes: number;
  unreliable: false;
  reasons: string[];
}

export interface DeviceMemoryInfo {
  numDataBuffers: number;
  numBytesInGPU: number;
  /** Those in use, their padding, and idle buffers that are kept for reuse. */
  numBytesAllocatedInGPU: number;
  peakBytes: number;
}

/** The eager tensors that have not been disposed of, or lost with their device. */
export function memory(): MemoryInfo {
  const runtime = running();
  const counts = runtime ? liveTensors(runtime) : NO_TENSORS;
  return { ...counts, unreliable: false, reasons: [] };
}

/** What the device holds, for sessions too, once the calls so far have run. */
export async function deviceMemory(): Promise<DeviceMemoryInfo> {
  return JSON.parse(await enter(({ native }) => native.deviceMemory())) as DeviceMemoryInfo;
}

interface RunFigures {
  timing: TimingInfo;
  peakBytes: number;
  kernels: KernelInfo[];
}

/** Records the kernels of a function. It is called at once, so that a `tidy` around this call holds for it. */
async function record<Result>(work: () => Result | Promise<Result>) {
  if (typeof work !== "function") throw invalid("time and profile take a function.");
  const runtime = liveRuntime();
  const started = enter(({ native }) => native.startProfile(), {}, runtime).then((id) => new Handle(runtime, id, "profile"));
  const calls: Promise<unknown>[] = [started];
  const watcher = ({ done }: QueuedCall) => calls.push(done);
  // The failure of any of these is thrown below, unless the function's own comes first.
  started.catch(() => undefined);
  const before = memory();
  watchers.add(watcher);
  try {
    const returned = work();
    // What the caller does after a function that does not wait is no part of it.
    const result = returned instanceof Promise ? await returned : returned;
    watchers.delete(watcher);
    const after = memory();
    const [figuresJson, reportJson] = await enter(async ({ native }) => native.finishProfile((await started).id), {}, runtime);
    await Promise.all(calls);
    const growth = { newBytes: after.numBytes - before.numBytes, newTensors: after.numTensors - before.numTensors };
    return { ...(JSON.parse(figuresJson) as RunFigures), growth, result, reportJson };
  } finally {
    watchers.delete(watcher);
    started.then((handle) => handle.release(), () => undefined);
  }
}

/** Runs a function once, waits for the GPU, and gives the times. The function may be async, and may run sessions. */
export async function time(work: () => unknown): Promise<TimingInfo> {
  return (await record(work)).timing;
}

/** Runs a function once, and gives each kernel that it started, with its time and its memory. */
export async function profile<Result>(work: () => Result | Promise<Result>): Promise<ProfileInfo<Result>> {
  const { growth, peakBytes, kernels, result, reportJson } = await record(work);
  const kernelNames = [...new Set(kernels.map((kernel) => kernel.name))];
  return { ...growth, peakBytes, kernels, kernelNames, result, report: new Profile(reportJson) };
}
