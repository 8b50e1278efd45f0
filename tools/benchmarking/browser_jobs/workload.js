// @ts-check
// Fetches a model and its inputs, as sections/browser.py describes them, and loads a runtime.

/**
 * @typedef {typeof import("../../../target/web/kernscope.js")} Kernscope
 * @typedef {{name: string, type: "float32" | "int64", dims: number[]}} Port
 * @typedef {Port & {data: Float32Array<ArrayBuffer> | BigInt64Array<ArrayBuffer>}} Input
 * @typedef {{name: string, inputs: Port[], output: Port, sizes: Record<string, number>}} Description
 * @typedef {Omit<Description, "inputs"> & {model: Uint8Array, inputs: Input[]}} Workload
 */

/** @param {string} path */
const fetchBytes = async (path) => (await fetch(path)).arrayBuffer();

/**
 * @param {Description} description
 * @returns {Promise<Workload>}
 */
export async function fetchWorkload(description) {
  const model = new Uint8Array(await fetchBytes(`${description.name}/model`));
  const inputs = [];
  for (const port of description.inputs) {
    const bytes = await fetchBytes(`${description.name}/inputs/${port.name}`);
    inputs.push({ ...port, data: port.type === "int64" ? new BigInt64Array(bytes) : new Float32Array(bytes) });
  }
  return { ...description, model, inputs };
}

/** @returns {Promise<Kernscope>} */
export const importKernscope = () => import(`${location.origin}/kernscope/kernscope.js`);

/** Its types are not installed, since only the benchmark needs the package. */
export async function importOnnxRuntime() {
  const ort = await import(`${location.origin}/ort/ort.webgpu.min.mjs`);
  // It has one thread in any page that is not isolated, and its WebGPU provider uses no more.
  ort.env.wasm.numThreads = 1;
  return ort;
}

/**
 * @param {Pick<Kernscope, "Tensor">} runtime
 * @param {Input[]} inputs
 */
export function hostFeeds({ Tensor }, inputs) {
  return Object.fromEntries(inputs.map(({ name, type, data, dims }) => [name, new Tensor(type, data, dims)]));
}
