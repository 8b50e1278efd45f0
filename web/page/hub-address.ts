/** The ways to name a model on the Hub: `[hf:]OWNER/REPO[@REVISION][/PATH]`, or the URL of one of its pages. */

import { Failure } from "./failure.js";

export interface HubAddress {
  repository: string;
  revision: string;
  /** A file, a folder, or nothing for the whole repository. */
  path: string;
}

const HUB_HOST = /^(https?:\/\/)?((www\.)?huggingface\.co|hf\.co)\//;
const REPOSITORY = String.raw`(?<repository>\w[\w.-]*/\w[\w.-]*)`;
/** A slash in a revision is written `%2F`, except in the Hub's own `refs/pr/N` and `refs/convert/NAME`. */
const REVISION = "(?<revision>(?:refs/(?:pr|convert)/)?[^/]+)";
const PATH = "(?:/(?<path>.*))?";
const NAME = new RegExp(`^${REPOSITORY}(?:@${REVISION})?${PATH}$`);
const NAME_WITH_REVISION_LAST = new RegExp(String.raw`^${REPOSITORY}/(?<path>.*\.onnx)@(?<revision>.+)$`);
const PAGE = new RegExp(`^${REPOSITORY}(?:/(?:tree|commit|blob|resolve|raw)/${REVISION}${PATH})?$`);

/** The pages of `endpoint`, the Hub that is in use, are accepted as those of huggingface.co are. */
export function parseHubAddress(text: string, endpoint: string): HubAddress {
  const name = text.trim().replace(`${endpoint}/`, "hf.co/").replace(/\/+$/, "");
  const isPage = HUB_HOST.test(name);
  const page = name.replace(HUB_HOST, "").replace(/\/*[?#].*/, "");
  const match = isPage ? PAGE.exec(page) : parseName(name.replace(/^hf:(\/\/(models\/)?)?/, ""));

  const advice = "Write OWNER/REPO, OWNER/REPO@REVISION/PATH, or the URL of a model's page. Download any other model, and drop it here.";
  const refusal = new Failure(`'${text}' does not name a model on the Hub.`, advice);
  if (!match?.groups) throw refusal;
  const { repository, revision = "main", path = "" } = match.groups;
  try {
    return { repository, revision: decodeURIComponent(revision), path: isPage ? decodeURIComponent(path) : path };
  } catch {
    throw refusal;
  }
}

function parseName(name: string): RegExpExecArray | null {
  return NAME_WITH_REVISION_LAST.exec(name) ?? NAME.exec(name);
}
