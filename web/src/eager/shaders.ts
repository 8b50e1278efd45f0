/** A user's WGSL: fetching it, and having the browser's own compiler check it. */

import { KernscopeError, messageOf } from "../errors.js";

export interface ShaderFile {
  /** What errors call it. */
  name: string;
  text: string;
}

export async function fetchShader(url: URL): Promise<string> {
  const response = await fetch(url).catch((cause: unknown) => {
    throw new KernscopeError("io", `${url.href}: ${messageOf(cause)}`, { cause });
  });
  if (!response.ok) throw new KernscopeError("io", `${url.href}: status ${response.status}`, { response });
  return response.text();
}

/** Fails with the browser's messages if it refuses the shader. `label` names the op. */
export async function checkShader(device: GPUDevice, label: string, file: ShaderFile): Promise<void> {
  // Outside a scope, the error would count as a failure of the whole device.
  device.pushErrorScope("validation");
  const module = device.createShaderModule({ label, code: file.text });
  const [refusal, { messages }] = await Promise.all([device.popErrorScope(), module.getCompilationInfo()]);
  if (refusal === null) return;
  const reports = messages.map((message) => describeMessage(message, file));
  throw new KernscopeError("shader", `${label}: the shader does not compile: ${reports.join("\n") || refusal.message}`);
}

/** A compiler's message, with the line that it is about and a mark under the place. */
function describeMessage({ type, message, lineNum, linePos, length }: GPUCompilationMessage, file: ShaderFile): string {
  const line = file.text.split(/\r\n|\r|\n/)[lineNum - 1];
  if (line === undefined) return `${file.name}: ${type}: ${message}`;
  const indent = line.slice(0, linePos - 1).replace(/[^\t]/g, " ");
  const mark = "^".repeat(Math.max(1, Math.min(length, line.length - indent.length)));
  return `${file.name}:${lineNum}:${linePos}: ${type}: ${message}\n${line}\n${indent}${mark}`;
}

/** The text for the library, whose parser refuses the directive for subgroups, and which adds that again itself. */
export function withoutSubgroupsDirective(text: string): string {
  const withoutSubgroups = (directive: string, list: string | undefined) => {
    if (list === undefined) return directive;
    const others = list.split(",").filter((name) => !["", "subgroups"].includes(name.trim()));
    const lineBreaks = directive.replace(/[^\n]/g, "");
    return (others.length > 0 ? `enable ${others.map((name) => name.trim()).join(", ")};` : "") + lineBreaks;
  };
  // Comments are matched too, so that no directive is found in them.
  return text.replace(/\/\/.*|\/\*[\s\S]*?\*\/|\benable\s([\w\s,]*);/g, withoutSubgroups);
}
