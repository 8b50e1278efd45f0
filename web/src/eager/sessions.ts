/** Eager tensors from the tensors of sessions. `EagerTensor.toSessionTensor` goes the other way. */

import { captureFeeds, withFeeds } from "../feeds.js";
import type { Native, Runtime } from "../runtime.js";
import type { TensorLike } from "../tensor.js";
import { op, queueCall } from "./dispatch.js";
import { invalid } from "./refusal.js";
import { type DataType, checkDataType, isDataType } from "./values.js";

/** The same values as an eager tensor, with no download if they are on the GPU. `dtype` converts them. */
export const fromSessionTensor = op("fromSessionTensor", (tensor: TensorLike, dtype?: DataType) => {
  const [captured] = captureFeeds({ tensor }, "argument");
  const wanted = dtype ?? captured.type;
  if (dtype === undefined && !isDataType(wanted)) {
    throw invalid(`eager tensors have no ${wanted}, so it needs the dtype to convert to: "float32", "int32" or "bool"`);
  }
  checkDataType(wanted);
  // The caller may change the array before the call runs.
  captured.bytes &&= captured.bytes.slice();
  const convert = (native: Native, runtime: Runtime) =>
    withFeeds(runtime, [captured], async ([feed]) => [await native.toEagerTensor(feed, wanted)]);
  return queueCall([{ shape: captured.dims, dtype: wanted }], convert)[0];
});
