import { InferenceSession, Tensor, type TypedTensor } from "kernscope";

async function negate(): Promise<number[]> {
  const options: InferenceSession.SessionOptions = { executionProviders: ["webgpu"] };
  const session = await InferenceSession.create("/negate.onnx", options);
  const type: Tensor.Type = "float32";
  const feeds: InferenceSession.FeedsType = { x: new Tensor(type, [-4, 2]) };
  const outputs: InferenceSession.ReturnType = await session.run(feeds);
  return [...(outputs.y as TypedTensor<"float32">).data];
}

negate().then(postMessage, reportError);
