// @ts-check

// Runs the cases that onnx_cases.py has packed. It needs no driver, so any browser can load it.

const ARRAYS = {
  bfloat16: Uint16Array,
  bool: Uint8Array,
  float16: Float16Array,
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};

/** Returns the reason for each case that fails, by its name. `kernscope` is the package. */
export async function runCases(kernscope, cases) {
  const failures = {};
  for (const { name, model, runs } of cases) {
    let session;
    try {
      session = await kernscope.InferenceSession.create(Uint8Array.fromBase64(model));
      for (const run of runs) await checkRun(kernscope, session, run);
    } catch (error) {
      failures[name] = error.message;
    }
    await session?.release();
  }
  return failures;
}

async function checkRun(kernscope, session, { feeds, outputs }) {
  const unpack = ({ type, dims, bytes }) => new kernscope.Tensor(type, new ARRAYS[type](Uint8Array.fromBase64(bytes).buffer), dims);
  const results = await session.run(Object.fromEntries(Object.entries(feeds).map(([name, feed]) => [name, unpack(feed)])));
  for (const [name, output] of Object.entries(outputs)) {
    const mismatch = findMismatch(results[name], unpack(output), output);
    if (mismatch) throw new Error(`output '${name}': ${mismatch}`);
  }
}

function findMismatch(actual, expected, { atol, rtol }) {
  const describe = (tensor) => `${tensor.type}[${tensor.dims}]`;
  if (describe(actual) !== describe(expected)) return `got ${describe(actual)}, expected ${describe(expected)}`;
  const isFloat = expected.type.includes("float");
  const actualValues = valuesOf(actual);
  for (const [index, wanted] of valuesOf(expected).entries()) {
    const got = actualValues[index];
    if (got === wanted || Object.is(got, wanted)) continue;
    if (isFloat && Number.isFinite(wanted) && Math.abs(got - wanted) <= atol + rtol * Math.abs(wanted)) continue;
    return `at ${index}, got ${got}, expected ${wanted}`;
  }
  return undefined;
}

function valuesOf({ type, data }) {
  return type === "bfloat16" ? new Float32Array(Uint32Array.from(data, (bits) => bits << 16).buffer) : data;
}
