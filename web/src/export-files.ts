/** Finds the files of one variant of a language model on a server. */

import { Download, type DownloadOptions, resolveUrl } from "./download.js";
import { KernscopeError, messageOf } from "./errors.js";
import { pure } from "./runtime.js";

const HUB = "https://huggingface.co";
const HUB_ADDRESS = /^hf:(?<repository>[^/@]+\/[^/@]+)(?:@(?<revision>[^/]+))?(?:\/(?<path>.*))?$/;

/** What is looked for, and what the server has told so far. The library searches it. */
interface ExportSearch {
  start: string;
  variant: string | undefined;
  otherNames: string[];
  exists: Record<string, boolean>;
  texts: Record<string, string>;
}

type SearchStep = { lookUp: string } | { fetch: string } | { networks: string[]; hasEncoder: boolean; others: Record<string, string> };

export interface ExportFiles {
  /** The JSON from which the library finds the export again, with its configs. */
  search: string;
  networks: URL[];
  hasEncoder: boolean;
  /** The address of each of the other names that the export has. */
  others: Map<string, URL>;
}

export async function findExport(source: string | URL, variant: string | undefined, otherNames: string[], options: DownloadOptions): Promise<ExportFiles> {
  const { root, start } = locate(source);
  const address = (path: string) => new URL(path.split("/").map(encodeURIComponent).join("/") + root.search, root);
  const search: ExportSearch = { start, variant, otherNames, exists: {}, texts: {} };
  for (;;) {
    const known = JSON.stringify(search);
    const step = nextStep(known, root);
    if ("lookUp" in step) {
      search.exists[step.lookUp] = await exists(address(step.lookUp), options);
    } else if ("fetch" in step) {
      search.texts[step.fetch] = await fetchText(address(step.fetch), options);
    } else {
      const others = Object.entries(step.others).map(([name, path]) => [name, address(path)] as const);
      return { search: known, networks: step.networks.map(address), hasEncoder: step.hasEncoder, others: new Map(others) };
    }
  }
}

function nextStep(search: string, root: URL): SearchStep {
  try {
    return JSON.parse(pure((native) => native.findExport(search))) as SearchStep;
  } catch (cause) {
    if (!(cause instanceof KernscopeError)) throw cause;
    throw new KernscopeError(cause.kind, `${root.origin}${root.pathname}: ${cause.message}`, { cause });
  }
}

export async function fetchText(url: URL, options: DownloadOptions): Promise<string> {
  const file = await new Download(url, options).whole;
  return file.text();
}

/** The top of the export, and the path from there to the folder or the ONNX file that was named. */
function locate(source: string | URL): { root: URL; start: string } {
  if (typeof source === "string" && source.startsWith("hf:")) {
    const parts = HUB_ADDRESS.exec(source)?.groups;
    if (!parts) throw new KernscopeError("invalid", "Write a model on the Hub as hf:OWNER/REPO[@REVISION][/PATH].");
    return { root: new URL(`${HUB}/${parts.repository}/resolve/${parts.revision ?? "main"}/`), start: parts.path ?? "" };
  }
  const url = resolveUrl(source);
  const names = url.pathname.split("/").filter(Boolean);
  const start = url.pathname.endsWith(".onnx") ? names.splice(-1) : [];
  // Repositories keep their networks in a folder `onnx`, and the other files above it.
  if (names.at(-1) === "onnx") start.unshift(...names.splice(-1));
  return { root: new URL(["", ...names, ""].join("/") + url.search, url), start: decodeURIComponent(start.join("/")) };
}

async function exists(url: URL, { headers, signal }: DownloadOptions): Promise<boolean> {
  const response = await fetch(url, { method: "HEAD", headers, signal }).catch((cause: unknown) => {
    signal?.throwIfAborted();
    throw new KernscopeError("io", `${url} could not be looked up (${messageOf(cause)}).`, { cause });
  });
  // Object stores answer 403 for a missing file. From the Hub it means that the repository is gated.
  if (response.status === 404 || (response.status === 403 && url.origin !== HUB)) return false;
  if (!response.ok) throw new KernscopeError("io", `${url} could not be looked up: the server answered ${response.status}.`, { response });
  // The server of a single-page application answers with its page for any file that it lacks.
  return !response.headers.get("Content-Type")?.startsWith("text/html");
}
