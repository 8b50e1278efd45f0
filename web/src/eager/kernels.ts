/** Users' WGSL kernels, for new ops or in place of built-in ones. */

import { messageOf } from "../errors.js";
import type { Bindings } from "../native.js";
import { enter } from "../queue.js";
import type { Runtime } from "../runtime.js";
import { bytesOf } from "../tensor-types.js";
import { applyForAll, runAsOp } from "./dispatch.js";
import { type TensorArgument, asTensor } from "./operands.js";
import type { KernelAttributes } from "./primitive.js";
import { invalid } from "./refusal.js";
import { type ShaderFile, checkShader, fetchShader, withoutSubgroupsDirective } from "./shaders.js";
import type { EagerTensor } from "./tensor.js";
import { type TensorSpec, checkShape, sizeOf } from "./values.js";

/** One call of a kernel. In a model, its tensors may have any of a session's types. */
export interface KernelCall {
  inputs: TensorSpec[];
  outputs: TensorSpec[];
  attributes: KernelAttributes;
}

/** A count along x, or along x, y and z. */
type Grid = number | readonly number[];

export type KernelDispatch = ({ threads: Grid } | { workgroups: Grid } | { decline: string }) & {
  /** The contents of the uniform, such as `Float32Array.of(0.1)`. Mind WGSL's alignment of vectors. */
  uniform?: ArrayBufferView | ArrayBuffer;
};

/** A compute shader. Group 0 binds the inputs, then the outputs, then an optional uniform. */
export interface ShaderConfig {
  kernelName: string;
  /** The text, or the `URL` of its file. */
  wgsl: string | URL;
  /** What errors call the text. The default is the URL's file, or else the kernel's name with `.wgsl`. */
  file?: string;
  entryPoint?: string;
  /** Runs once for each distinct call. By default there is a thread along x for each element of the first output. */
  dispatch?: (call: KernelCall) => KernelDispatch;
  /** Outputs start as zeros. For a shader that writes every element, `false` saves that pass. */
  zeroOutputs?: boolean;
}

export interface KernelConfig extends ShaderConfig {
  /** The names of the inputs, in the order of their bindings. The default is `["x"]`. */
  inputs?: readonly string[];
  /** The type of the output, or those of several. It throws to refuse the inputs. The default is the first input's. */
  outputs?: (inputs: TensorSpec[], attributes: KernelAttributes) => TensorSpec | readonly TensorSpec[];
  /** Counts the arithmetic, for profiles. */
  flops?: (call: KernelCall) => number;
}

interface RegisteredOp {
  runtime: Runtime;
  definition: number;
  inputNames: readonly string[];
}

const registered = new Map<string, RegisteredOp>();

/**
 * Adds an op for `runKernel`. In sessions that are created from now on, it also serves the nodes of that name outside
 * ONNX's own domain. A broken shader is an error that points into its file, and changes nothing.
 */
export async function registerKernel(config: KernelConfig): Promise<void> {
  const inputNames = [...(config.inputs ?? ["x"])];
  const { runtime, definition } = await compile(config, inputNames);
  registered.set(config.kernelName, { runtime, definition: definition!, inputNames });
}

/** Puts a kernel in place of the built-in op that profiles call `kernelName`, for eager ops and sessions. */
export async function replaceKernel(config: ShaderConfig): Promise<void> {
  await compile(config, undefined);
}

/** Applies a registered op. It gives a tensor, or an array of them if there are several. */
export function runKernel<Result extends EagerTensor | EagerTensor[] = EagerTensor>(
  kernelName: string,
  inputs: Record<string, TensorArgument>,
  attributes: KernelAttributes = {},
): Result {
  const body = () => {
    const known = registered.get(kernelName);
    if (known === undefined || known.runtime.failure) {
      throw invalid("no such kernel is registered: `await registerKernel(…)` first");
    }
    const givenNames = Object.keys(inputs ?? {});
    if (givenNames.toSorted().join() !== known.inputNames.toSorted().join()) {
      throw invalid(`it takes an object with the inputs { ${known.inputNames.join(", ")} }, not { ${givenNames.join(", ")} }`);
    }
    checkAttributes(attributes);
    const tensors = known.inputNames.map((name) => asTensor(inputs[name]));
    const outputs = applyForAll({ op: "custom", definition: known.definition, attributes }, tensors);
    return outputs.length === 1 ? outputs[0] : outputs;
  };
  return runAsOp(kernelName, runKernel, body) as Result;
}

function checkAttributes(attributes: KernelAttributes): void {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "string" || typeof value === "boolean" || [value].flat().every(Number.isFinite)) continue;
    throw invalid(`the attribute '${name}' must be a string, a boolean, a finite number or an array of those numbers`);
  }
}

async function compile(config: KernelConfig, inputNames: string[] | undefined) {
  const { kernelName, entryPoint, zeroOutputs = true } = config;
  if (typeof kernelName !== "string" || kernelName === "") throw invalid("A kernel needs its kernelName.");
  const file = await shaderOf(config);
  const wgsl = withoutSubgroupsDirective(file.text);
  const request = { name: kernelName, inputNames, file: file.name, wgsl, entryPoint, zeroOutputs };
  return enter(async (runtime) => {
    await checkShader(runtime.device, kernelName, file);
    return { runtime, definition: await runtime.native.registerKernel(JSON.stringify(request), rulesOf(config)) };
  });
}

async function shaderOf({ kernelName, wgsl, file }: ShaderConfig): Promise<ShaderFile> {
  // A bundler may turn a small file into a `data:` URL, which has no name.
  const hasName = wgsl instanceof URL && wgsl.pathname.startsWith("/");
  const name = file ?? (hasName ? wgsl.pathname.split("/").at(-1)! : `${kernelName}.wgsl`);
  if (wgsl instanceof URL) return { name, text: await fetchShader(wgsl) };
  if (typeof wgsl !== "string") throw invalid(`${kernelName}: wgsl is the shader's text, or the URL object of its file.`);
  // Some editors start a file with a byte order mark, which is not WGSL.
  return { name, text: wgsl.replace(/^\uFEFF/, "") };
}

/** The config's functions as the bindings call them. */
function rulesOf(config: KernelConfig): Bindings.KernelRules {
  const {
    outputs = (inputs) => inputs[0],
    flops = () => 0,
    dispatch = (call) => ({ threads: sizeOf(call.outputs[0].shape) }),
  } = config;
  const outputsRule = (call: KernelCall) => {
    const specs = [outputs(call.inputs, call.attributes)].flat().map(({ shape, dtype }) => ({ shape, dtype }));
    for (const { shape, dtype } of specs) {
      checkShape(shape);
      if (typeof dtype !== "string") throw invalid("each output needs its dtype");
    }
    // The library has no way to report a failure of the count, so that must fail here.
    flops({ ...call, outputs: specs });
    return JSON.stringify(specs);
  };
  return {
    outputs: rule("outputs", outputsRule),
    flops: rule("flops", (call) => Number(flops(call))),
    dispatch: rule("dispatch", (call) => dispatchJson(dispatch(call))),
  };
}

function rule<Answer>(name: string, answer: (call: KernelCall) => Answer): (callJson: string) => Answer {
  return (callJson) => {
    try {
      return answer(JSON.parse(callJson) as KernelCall);
    } catch (error) {
      throw `its function \`${name}\` failed: ${messageOf(error)}`;
    }
  };
}

function dispatchJson(dispatch: KernelDispatch): string {
  const { uniform = new ArrayBuffer(0), ...grid } = dispatch;
  const view = uniform instanceof ArrayBuffer ? new DataView(uniform) : uniform;
  if (!ArrayBuffer.isView(view)) throw invalid("the uniform is a typed array or an ArrayBuffer");
  return JSON.stringify({ grid: gridAnswer(grid), uniform: [...bytesOf(view)] });
}

function gridAnswer(grid: { threads?: Grid; workgroups?: Grid; decline?: string }): object {
  if (grid.decline !== undefined) return { decline: String(grid.decline) };
  if (grid.threads !== undefined) return { threads: threeSides(grid.threads) };
  if (grid.workgroups !== undefined) return { workgroups: threeSides(grid.workgroups) };
  throw invalid("it must return { threads }, { workgroups } or { decline }");
}

function threeSides(grid: Grid): number[] {
  const sides = [grid].flat();
  if (sides.length > 3 || !sides.every((side) => Number.isInteger(side) && side >= 0)) {
    throw invalid(`a grid is up to three whole numbers, not ${JSON.stringify(grid)}`);
  }
  return [...sides, 1, 1, 1].slice(0, 3);
}
