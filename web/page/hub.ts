/** Lists a repository of the Hugging Face Hub, and explains the Hub's refusals. No request carries a token. */

import { Failure } from "./failure.js";
import { type FileSet, modelPaths, obviousModel } from "./file-set.js";
import type { HubAddress } from "./hub-address.js";

/** The part of the Hub's description of a model that is used. A mirror may leave out the sizes. */
interface RepositoryInfo {
  sha: string;
  siblings: { rfilename: string; size?: number }[];
}

const DOWNLOAD_IT = "download the model's files from its page while you are signed in, and drop them here";

/** The files' addresses name a commit, so a model and its data belong together even if the branch moves. */
export async function listRepository(endpoint: string, address: HubAddress, signal: AbortSignal): Promise<FileSet> {
  const { repository, revision } = address;
  const url = `${endpoint}/api/models/${repository}/revision/${encodeURIComponent(revision)}?blobs=true`;
  const set: FileSet = { repository, files: new Map() };
  try {
    const response = await fetch(url, { signal });
    if (!response.ok) throw hubRefusal(response, repository);
    const info = (await response.json()) as RepositoryInfo;
    for (const { rfilename, size } of info.siblings) {
      const path = rfilename.split("/").map(encodeURIComponent).join("/");
      set.files.set(rfilename, { source: `${endpoint}/${repository}/resolve/${info.sha}/${path}`, bytes: size });
    }
  } catch (error) {
    if (error instanceof Failure || signal.aborted) throw error;
    throw new Failure(`The Hub at ${endpoint} cannot be reached.`, "Check the connection, or drop a model's files here.");
  }
  return set;
}

/** The model that an address stands for, as in the command, or nothing if the user must choose among several. */
export function namedModel(set: FileSet, { repository, path }: HubAddress): string | undefined {
  const models = modelPaths(set);
  if (models.length === 0) {
    throw new Failure(`The repository ${repository} has no .onnx file.`, "Look for an ONNX export of the model, or make one with Optimum.");
  }
  if (models.includes(path)) return path;
  if (path === "") return models.includes("onnx/model.onnx") ? "onnx/model.onnx" : obviousModel(models, "");
  const inFolder = models.filter((model) => model.startsWith(`${path}/`));
  if (inFolder.length === 0) {
    const advice = models.length === 1 ? `Its only model is '${models[0]}'.` : "Choose one of its models from the list.";
    throw new Failure(`The repository ${repository} has no ONNX model at '${path}'.`, advice);
  }
  return obviousModel(inFolder, `${path}/`);
}

/** The status alone cannot tell what is missing. The Hub lets other origins read the headers that do. */
export function hubRefusal(response: Response, repository: string): Failure {
  const code = response.headers.get("X-Error-Code");
  if (code === "GatedRepo") {
    return new Failure(`The repository ${repository} is gated.`, `Accept its terms on the Hub. Then ${DOWNLOAD_IT}.`);
  }
  if (code === "RevisionNotFound") {
    return new Failure(`The repository ${repository} has no such branch, tag or commit.`, "Check the revision, or leave it out.");
  }
  // The Hub does not tell a private repository from a missing one.
  if (code === "RepoNotFound" || response.status === 401) {
    return new Failure(`There is no repository ${repository}, or it is private.`, `Check the name. If it is private, ${DOWNLOAD_IT}.`);
  }
  const reason = response.headers.get("X-Error-Message");
  const isBusy = response.status === 429 || response.status >= 500;
  return new Failure(
    `The Hub answers ${response.status} for ${repository}${reason ? `: ${reason}` : "."}`,
    isBusy ? "It is busy. Try again in a few minutes." : `Check the name, or ${DOWNLOAD_IT}.`,
  );
}
