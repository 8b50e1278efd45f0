/** Functions of each element. Shapes broadcast and types are promoted as in TensorFlow.js, where a number is a float32. */

import { apply, op } from "./dispatch.js";
import { type TensorArgument, asFloats, asNumbers, asTensor, asType, promoted } from "./operands.js";
import { invalid } from "./refusal.js";
import { clone } from "./shaping.js";
import type { EagerTensor } from "./tensor.js";
import { type DataType, checkDataType, describe } from "./values.js";

type Conversion = (x: TensorArgument) => EagerTensor;

function asBooleans(x: TensorArgument): EagerTensor {
  const tensor = asTensor(x, "bool");
  if (tensor.dtype !== "bool") throw invalid(`it takes a bool tensor, not ${describe(tensor)}`);
  return tensor;
}

function unaryOp(name: string, convert: Conversion) {
  return op(name, (x: TensorArgument) => apply({ op: "unary", name }, [convert(x)]));
}

/** A function of a tensor and a finite number, which takes the tensor's type and needs no upload. */
function withNumber(name: string, x: EagerTensor, number: number): EagerTensor {
  return apply({ op: "binary", name, number }, [x]);
}

function binary(name: string, convert: Conversion, a: TensorArgument, b: TensorArgument): EagerTensor {
  // JSON has no infinity, no NaN and no negative zero.
  const isPlainNumber = typeof b === "number" && Number.isFinite(Math.fround(b)) && !Object.is(b, -0);
  if (isPlainNumber && convert !== asBooleans) return withNumber(name, asFloats(a), b);
  return apply({ op: "binary", name }, promoted(convert(a), convert(b)));
}

function binaryOp(name: string, convert: Conversion) {
  return op(name, (a: TensorArgument, b: TensorArgument) => binary(name, convert, a, b));
}

export const cast = op("cast", (x: TensorArgument, dtype: DataType) => {
  checkDataType(dtype);
  return clone(asType(asTensor(x), dtype));
});

export const abs = unaryOp("abs", asNumbers);
export const neg = unaryOp("neg", asNumbers);
export const sign = unaryOp("sign", asNumbers);
export const relu = unaryOp("relu", asNumbers);
export const floor = unaryOp("floor", asFloats);
export const ceil = unaryOp("ceil", asFloats);
/** Rounds to the nearest integer, with ties to even. */
export const round = unaryOp("round", asFloats);
export const sqrt = unaryOp("sqrt", asFloats);
export const exp = unaryOp("exp", asFloats);
export const expm1 = unaryOp("expm1", asFloats);
export const log = unaryOp("log", asFloats);
export const log1p = unaryOp("log1p", asFloats);
export const sin = unaryOp("sin", asFloats);
export const cos = unaryOp("cos", asFloats);
export const asin = unaryOp("asin", asFloats);
export const acos = unaryOp("acos", asFloats);
export const atan = unaryOp("atan", asFloats);
export const sinh = unaryOp("sinh", asFloats);
export const cosh = unaryOp("cosh", asFloats);
export const tanh = unaryOp("tanh", asFloats);
export const sigmoid = unaryOp("sigmoid", asFloats);
export const erf = unaryOp("erf", asFloats);
export const gelu = unaryOp("gelu", asFloats);
export const isNaN = unaryOp("isNaN", asFloats);
export const isInf = unaryOp("isInf", asFloats);
export const logicalNot = unaryOp("logicalNot", asBooleans);

export const add = binaryOp("add", asNumbers);
export const sub = binaryOp("sub", asNumbers);
export const mul = binaryOp("mul", asNumbers);
export const pow = binaryOp("pow", asNumbers);
export const minimum = binaryOp("minimum", asNumbers);
export const maximum = binaryOp("maximum", asNumbers);
export const equal = binaryOp("equal", asTensor);
export const notEqual = binaryOp("notEqual", asTensor);
export const less = binaryOp("less", asNumbers);
export const lessEqual = binaryOp("lessEqual", asNumbers);
export const greater = binaryOp("greater", asNumbers);
export const greaterEqual = binaryOp("greaterEqual", asNumbers);
export const logicalAnd = binaryOp("logicalAnd", asBooleans);
export const logicalOr = binaryOp("logicalOr", asBooleans);
export const logicalXor = binaryOp("logicalXor", asBooleans);

/** Takes `a` where the condition holds, and `b` elsewhere. */
export const where = op("where", (condition: TensorArgument, a: TensorArgument, b: TensorArgument) => {
  return apply({ op: "select" }, [asBooleans(condition), ...promoted(asTensor(a), asTensor(b))]);
});

/** The remainder, which has the sign of `b`. */
export const mod = op("mod", (a: TensorArgument, b: TensorArgument) => {
  const [dividend, divisor] = promoted(asNumbers(a), asNumbers(b));
  const remainder = binary("remainder", asNumbers, dividend, divisor);
  const hasOtherSign = withNumber("less", mul(sign(remainder), sign(divisor)), 0);
  return where(hasOtherSign, add(remainder, divisor), remainder);
});

/** The quotient, rounded down to an `int32`. */
export const floorDiv = op("floorDiv", (a: TensorArgument, b: TensorArgument) => {
  const [dividend, divisor] = promoted(asNumbers(a), asNumbers(b));
  const quotient = binary("div", asNumbers, dividend, divisor);
  if (quotient.dtype === "float32") return asType(floor(quotient), "int32");
  // The library rounds towards zero, which is up for a negative quotient.
  const remainder = binary("remainder", asNumbers, dividend, divisor);
  return sub(quotient, withNumber("less", mul(sign(remainder), sign(divisor)), 0));
});

/** The quotient. That of two `int32` tensors is rounded down. */
export const div = op("div", (a: TensorArgument, b: TensorArgument) => {
  if (typeof b === "number") return binary("div", asNumbers, a, b);
  const [dividend, divisor] = promoted(asNumbers(a), asNumbers(b));
  return dividend.dtype === "int32" ? floorDiv(dividend, divisor) : binary("div", asNumbers, dividend, divisor);
});

export const square = op("square", (x: TensorArgument) => {
  const tensor = asNumbers(x);
  return mul(tensor, tensor);
});
export const squaredDifference = op("squaredDifference", (a: TensorArgument, b: TensorArgument) => square(sub(a, b)));
export const reciprocal = op("reciprocal", (x: TensorArgument) => div(1, x));
export const rsqrt = op("rsqrt", (x: TensorArgument) => reciprocal(sqrt(x)));
export const tan = op("tan", (x: TensorArgument) => div(sin(x), cos(x)));
export const isFinite = op("isFinite", (x: TensorArgument) => logicalNot(logicalOr(isNaN(x), isInf(x))));

export const clipByValue = op("clipByValue", (x: TensorArgument, min: number, max: number) => {
  if (!(min <= max)) throw invalid(`the least value, ${min}, is above the greatest, ${max}`);
  const tensor = asNumbers(x);
  if (tensor.dtype === "float32") return minimum(maximum(tensor, min), max);
  const asInteger = (bound: number) => Math.trunc(Math.min(Math.max(bound, -(2 ** 31)), 2 ** 31 - 1));
  return withNumber("minimum", withNumber("maximum", tensor, asInteger(min)), asInteger(max));
});
export const relu6 = op("relu6", (x: TensorArgument) => withNumber("minimum", relu(x), 6));
export const leakyRelu = op("leakyRelu", (x: TensorArgument, alpha: number = 0.2) => {
  const tensor = asFloats(x);
  return where(less(tensor, 0), mul(tensor, alpha), tensor);
});
export const elu = op("elu", (x: TensorArgument) => {
  const tensor = asFloats(x);
  return where(less(tensor, 0), expm1(tensor), tensor);
});
/** `log(1 + exp(x))`, in a form that cannot overflow. */
export const softplus = op("softplus", (x: TensorArgument) => {
  const tensor = asFloats(x);
  return add(relu(tensor), log1p(exp(neg(abs(tensor)))));
});
