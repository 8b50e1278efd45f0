import { InferenceSession, Tensor } from "kernscope";

async function negate(): Promise<number[]> {
  const session = await InferenceSession.create("/negate.onnx");
  const { y } = await session.run({ x: new Tensor("float32", [-4, 2]) });
  return [...(y.data as Float32Array)];
}

negate().then(postMessage, reportError);
