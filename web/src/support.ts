/** What the package needs of a browser. */

import { KernscopeError } from "./errors.js";

const BROWSERS = "Chrome or Edge 137, Firefox 153, Safari 27, or later";

const ON_LINUX = "On Linux, Firefox needs the preference dom.webgpu.enabled.";

export const NO_ADAPTER =
  "This browser has WebGPU, but offers no GPU adapter. Turn on hardware acceleration in its settings, or update the GPU's driver.";

/** Throws an error that says what this browser lacks, if it lacks an API. */
export function requireApis(): void {
  if (globalThis.isSecureContext === false) {
    throw new KernscopeError("no-device", "Kernscope needs WebGPU, which a browser offers only to pages from https or localhost.");
  }
  if (globalThis.navigator?.gpu === undefined) {
    throw new KernscopeError("no-device", `Kernscope needs WebGPU, which this browser lacks or has turned off. Use ${BROWSERS}. ${ON_LINUX}`);
  }
  if (!("Suspending" in WebAssembly)) {
    const lack = "Kernscope needs WebAssembly's JavaScript Promise Integration (JSPI), which this browser lacks.";
    throw new KernscopeError("no-device", `${lack} Use ${BROWSERS}.`);
  }
}

/** Rejects with an error that says what this browser lacks, if anything. It does not load the WebAssembly. */
export async function checkSupport(): Promise<void> {
  requireApis();
  if ((await navigator.gpu.requestAdapter()) === null) throw new KernscopeError("no-device", NO_ADAPTER);
}
