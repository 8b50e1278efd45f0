// @ts-check
// The ways to run a model. Each run goes from inputs on the host to the output on the host.

import { hostFeeds, importKernscope, importOnnxRuntime } from "./workload.js";

/**
 * @import { Workload } from "./workload.js"
 * @typedef {{run: () => Promise<Float32Array<ArrayBuffer>>, release: () => Promise<void>}} Runner
 */

/** @type {Record<string, (workload: Workload) => Promise<Runner>>} */
export const MODES = { kernscope, plain, captured };

/** @param {Workload} workload */
async function kernscope(workload) {
  const runtime = await importKernscope();
  const session = await runtime.InferenceSession.create(workload.model);
  return hostRunner(runtime, session, workload);
}

/** @param {Workload} workload */
async function plain(workload) {
  const ort = await importOnnxRuntime();
  const session = await ort.InferenceSession.create(workload.model, onnxRuntimeOptions(workload));
  return hostRunner(ort, session, workload);
}

/**
 * With fixed sizes the shape arithmetic folds away. Otherwise it runs on the CPU, which bars capture.
 * @param {Workload} workload
 */
function onnxRuntimeOptions(workload) {
  return { executionProviders: ["webgpu"], freeDimensionOverrides: workload.sizes };
}

/**
 * @param {Parameters<typeof hostFeeds>[0]} runtime
 * @param {import("../../../target/web/kernscope.js").InferenceSession} session
 * @param {Workload} workload
 * @returns {Runner}
 */
function hostRunner(runtime, session, workload) {
  return {
    async run() {
      const outputs = await session.run(hostFeeds(runtime, workload.inputs));
      return /** @type {Float32Array<ArrayBuffer>} */ (outputs[workload.output.name].data);
    },
    release: () => session.release(),
  };
}

/**
 * A captured graph replays on fixed GPU buffers, so each run copies into them and out of them.
 * @param {Workload} workload
 * @returns {Promise<Runner>}
 */
async function captured(workload) {
  const ort = await importOnnxRuntime();
  const options = { ...onnxRuntimeOptions(workload), enableGraphCapture: true };
  const session = await ort.InferenceSession.create(workload.model, options);
  /** @type {GPUDevice} */
  const device = await ort.env.webgpu.device;

  const outputValues = new Float32Array(workload.output.dims.reduce((count, size) => count * size, 1));
  const outputBytes = outputValues.byteLength;

  // onnxruntime-web forgets a caller's buffer after each run, and its replay then fails. It keeps its own buffers,
  // so the tensors are the outputs of a model that only copies.
  const copier = await ort.InferenceSession.create(`${workload.name}/copier`, {
    executionProviders: ["webgpu"],
    preferredOutputLocation: "gpu-buffer",
  });
  const copies = await copier.run(hostFeeds(ort, [...workload.inputs, { ...workload.output, data: outputValues }]));
  const feeds = Object.fromEntries(workload.inputs.map(({ name }) => [name, copies[`copy of ${name}`]]));
  const output = copies[`copy of ${workload.output.name}`];
  const staging = device.createBuffer({ size: outputBytes, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });

  return {
    async run() {
      for (const { name, data } of workload.inputs) device.queue.writeBuffer(feeds[name].gpuBuffer, 0, data);
      await session.run(feeds, { [workload.output.name]: output });
      const encoder = device.createCommandEncoder();
      encoder.copyBufferToBuffer(output.gpuBuffer, 0, staging, 0, outputBytes);
      // A replay that did nothing must not pass the check on an earlier run's output.
      encoder.clearBuffer(output.gpuBuffer);
      device.queue.submit([encoder.finish()]);
      await staging.mapAsync(GPUMapMode.READ);
      const values = new Float32Array(staging.getMappedRange().slice(0));
      staging.unmap();
      return values;
    },
    async release() {
      await session.release();
      await copier.release();
    },
  };
}
