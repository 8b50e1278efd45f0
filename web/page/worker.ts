/** Does all the work on a model, so that the page stays responsive and can cancel by ending the worker. */

import { InferenceSession, KernscopeError, type Progress, deviceInfo } from "../kernscope.js";
import { explain, missingData, sizesAgainstFile } from "./advice.js";
import { type ChosenModel, findConfig, findData, titleOf } from "./file-set.js";
import { hubRefusal } from "./hub.js";
import type { InputSettings, ModelRequest, Operations, WorkerMessage, WorkerRequest } from "./protocol.js";

interface OpenModel {
  id: number;
  session: InferenceSession;
  config: string | undefined;
  preprocessorConfig: string | undefined;
}

const send = (message: WorkerMessage) => postMessage(message);
const onProgress = (progress: Progress) => send({ progress });

let current: OpenModel | undefined;

const operations: Operations = {
  describeDevice: deviceInfo,

  async open(model) {
    const { session } = await openModel(model);
    return session.inputMetadata;
  },

  async resolveInputs(model, settings) {
    const { feeds, notices } = await gatherInputs(model, settings);
    const shapes = new Map(Object.entries(feeds).map(([name, tensor]) => [name, tensor.dims]));
    // A notice ends with the options that would repeat it, for which the page has fields.
    return { shapes, notices: notices.map((notice) => notice.replace(/, as if by .*/s, "")) };
  },

  async profile(model, settings) {
    const { session, feeds } = await gatherInputs(model, settings);
    const profile = await session.profile(feeds, { onProgress });
    return { json: JSON.stringify(profile), page: profile.toHTML(), trace: profile.toTrace() };
  },

  async check(model, settings) {
    const { session, feeds } = await gatherInputs(model, settings);
    const diagnosis = await session.check(feeds, { onProgress });
    return { json: JSON.stringify(diagnosis), page: diagnosis.toHTML() };
  },
};

async function gatherInputs(model: ModelRequest, settings: InputSettings) {
  const { session, config, preprocessorConfig } = await openModel(model);
  const options = { file: settings.file, config, preprocessorConfig, onProgress };
  try {
    return { session, ...(await session.makeUpInputs({ ...settings, ...options })) };
  } catch (error) {
    const isRefusal = error instanceof KernscopeError && error.kind === "invalid";
    const hasEdits = Object.keys({ ...settings.dims, ...settings.shapes }).length > 0;
    if (!isRefusal || !hasEdits || !settings.file) throw error;
    // If the file is refused by itself, that is the error to show.
    await session.makeUpInputs(options);
    throw sizesAgainstFile(settings.file);
  }
}

async function openModel(model: ModelRequest): Promise<OpenModel> {
  if (current?.id === model.id) return current;
  await closeModel();
  const config = await readConfig(model, "config.json");
  const preprocessorConfig = await readConfig(model, "preprocessor_config.json");
  current = { id: model.id, session: await createSession(model), config, preprocessorConfig };
  return current;
}

async function closeModel(): Promise<void> {
  const session = current?.session;
  current = undefined;
  await session?.release();
}

async function createSession(model: ChosenModel): Promise<InferenceSession> {
  let missingLocation: string | undefined;
  const externalData = (location: string) => {
    const file = findData(model, location);
    if (!file) missingLocation ??= location;
    return file?.source;
  };
  try {
    return await InferenceSession.create(model.files.get(model.path)!.source, { name: titleOf(model), externalData, onProgress });
  } catch (error) {
    if (missingLocation !== undefined) throw missingData(model, missingLocation);
    if (error instanceof KernscopeError && error.response && model.repository) throw hubRefusal(error.response, model.repository);
    throw error;
  }
}

async function readConfig(model: ChosenModel, name: string): Promise<string | undefined> {
  const source = findConfig(model, name)?.source;
  if (typeof source !== "string") return source?.text();
  const response = await fetch(source).catch(() => {
    throw new KernscopeError("io", `${name} could not be fetched.`);
  });
  if (!response.ok) throw hubRefusal(response, model.repository!);
  return response.text();
}

async function answer(request: WorkerRequest): Promise<void> {
  const operation = operations[request.operation] as (...values: unknown[]) => Promise<unknown>;
  try {
    send({ result: await operation(...request.arguments) });
  } catch (error) {
    // After any failure but a refusal the session may be gone, so the next request makes a new one.
    const isRefusal = error instanceof KernscopeError && ["invalid", "unsupported"].includes(error.kind);
    if (!isRefusal) await closeModel().catch(reportError);
    const { message, advice, lacksData } = explain(error, request.operation);
    send({ failure: { message, advice, lacksData } });
  }
}

let lastAnswer = Promise.resolve();
addEventListener("message", (event: MessageEvent<WorkerRequest>) => {
  lastAnswer = lastAnswer.then(() => answer(event.data));
});
