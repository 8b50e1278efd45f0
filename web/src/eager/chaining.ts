/**
 * Makes each op whose first argument is a tensor a method of tensors, so that `x.matMul(w).add(b).relu()` chains.
 *
 * The ops import the class, so its methods are added from here.
 */

import { onesLike, zerosLike } from "./creation.js";
import { runAsOp } from "./dispatch.js";
import * as elementwise from "./elementwise.js";
import * as layers from "./layers.js";
import type { TensorArgument } from "./operands.js";
import * as reductions from "./reductions.js";
import * as shaping from "./shaping.js";
import { EagerTensor } from "./tensor.js";
import type { DataType } from "./values.js";

type AsMethod<Op> = Op extends (x: never, ...rest: infer Rest) => infer Result ? (...rest: Rest) => Result : never;

/** The ops of a module as methods, but for those whose method takes other arguments. */
type MethodsOf<Module> = { [Name in Exclude<keyof Module, "concat" | "stack" | "where">]: AsMethod<Module[Name]> };

type OneOrMore = EagerTensor | readonly EagerTensor[];

declare module "./tensor.js" {
  interface EagerTensor
    extends MethodsOf<typeof elementwise>,
      MethodsOf<typeof layers>,
      MethodsOf<typeof reductions>,
      MethodsOf<typeof shaping> {
    concat(others: OneOrMore, axis?: number): EagerTensor;
    stack(others: OneOrMore, axis?: number): EagerTensor;
    /** This tensor where the condition holds, and the other elsewhere. */
    where(condition: TensorArgument, other: TensorArgument): EagerTensor;
    onesLike(): EagerTensor;
    zerosLike(): EagerTensor;
    asType(dtype: DataType): EagerTensor;
    toFloat(): EagerTensor;
    toInt(): EagerTensor;
    toBool(): EagerTensor;
  }
}

const METHODS = {
  ...elementwise,
  ...layers,
  ...reductions,
  ...shaping,
  concat: (x: EagerTensor, others: OneOrMore, axis?: number) => shaping.concat([x, others].flat(), axis),
  stack: (x: EagerTensor, others: OneOrMore, axis?: number) => shaping.stack([x, others].flat(), axis),
  where: (x: EagerTensor, condition: TensorArgument, other: TensorArgument) => elementwise.where(condition, x, other),
  onesLike,
  zerosLike,
  asType: elementwise.cast,
  toFloat: (x: EagerTensor) => elementwise.cast(x, "float32"),
  toInt: (x: EagerTensor) => elementwise.cast(x, "int32"),
  toBool: (x: EagerTensor) => elementwise.cast(x, "bool"),
};

for (const [name, method] of Object.entries(METHODS)) {
  function chained(this: EagerTensor, ...rest: unknown[]): unknown {
    return runAsOp(name, chained, () => Reflect.apply(method, undefined, [this, ...rest]));
  }
  Object.defineProperty(EagerTensor.prototype, name, { value: chained, writable: true, configurable: true });
}
