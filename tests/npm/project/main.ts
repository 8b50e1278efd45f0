import { env as transformersEnv, pipeline } from "@huggingface/transformers";
import { LanguageModel, env } from "kernscope";

transformersEnv.allowLocalModels = true;
transformersEnv.allowRemoteModels = false;

/** The sentence's embedding by transformers.js, which must have used Kernscope's device. */
async function embed(sentence: string): Promise<number[]> {
  const extractor = await pipeline("feature-extraction", "minilm", { device: "webgpu", dtype: "fp32" });
  if (!(env.webgpu.device instanceof GPUDevice)) throw new Error("transformers.js did not start Kernscope");
  const embedding = await extractor(sentence, { pooling: "mean", normalize: true });
  await extractor.dispose();
  return [...(embedding.data as Float32Array)];
}

async function answer(prompt: string): Promise<string> {
  const model = await LanguageModel.create("/models/chat");
  return model.generate(prompt).text();
}

function negateInWorker(): Promise<number[]> {
  const worker = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
  return new Promise((resolve, reject) => {
    worker.onmessage = (event) => resolve(event.data);
    worker.onerror = reject;
  });
}

Object.assign(window, { answer, embed, negateInWorker });
