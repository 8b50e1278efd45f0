/** Settings, in the shape of onnxruntime-web's `env`, and facts about the device. */

import { KernscopeError } from "./errors.js";
import { pure, ready, running } from "./runtime.js";
import { gpuSettings, moduleSettings } from "./settings.js";

/** Programs for onnxruntime-web set many more properties. They are accepted, and have no effect. */
type WithOthers<T> = T & Record<string, unknown>;

type AdapterFacts = Pick<GPUAdapter, "info" | "features" | "limits">;

function adapterFacts(): AdapterFacts | undefined {
  const device = running()?.device;
  return device && { info: device.adapterInfo, features: device.features, limits: device.limits };
}

const webgpu = Object.defineProperties(gpuSettings, {
  device: {
    get: () => running()?.device ?? ready().then((runtime) => runtime.device),
    set: () => {
      throw new KernscopeError("unsupported", "Kernscope opens its own device. Make your buffers on `await env.webgpu.device`.");
    },
  },
  adapter: { get: adapterFacts, set: () => undefined },
  profiling: { value: {}, writable: true },
}) as WithOthers<
  typeof gpuSettings & {
    /** The device that sessions use. Until it is open this is a promise of it. */
    readonly device: GPUDevice | Promise<GPUDevice>;
    /** The adapter's `info`, with the device's features and limits, once that is open. Setting it has no effect. */
    adapter: AdapterFacts | undefined;
    /** onnxruntime-web's settings, which have no effect. */
    profiling: Record<string, unknown>;
  }
>;

const wasm: WithOthers<typeof moduleSettings> = moduleSettings;

/** The settings count from the time that the device opens, which is in the first call that needs it. */
export const env: WithOthers<{ webgpu: typeof webgpu; wasm: typeof wasm }> = { webgpu, wasm, webgl: {}, versions: {} };

export interface DeviceInfo {
  /** As much as the browser tells, such as `nvidia (webgpu)`. */
  name: string;
  /** Whether the browser computes on the CPU, for lack of a GPU that it can use. */
  isSoftware: boolean;
  /** WebGPU's names of the optional features that are in use. */
  features: string[];
}

/** Opens the device, and describes it. */
export async function deviceInfo(): Promise<DeviceInfo> {
  const runtime = await ready();
  const description = JSON.parse(pure((native) => native.describeDevice())) as Omit<DeviceInfo, "features">;
  return { ...description, features: [...runtime.device.features].sort() };
}
