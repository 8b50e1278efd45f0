//! How much error rounding alone can explain.

use kernscope_graph::{Expr, Function, Op, Pooling, Reduction};
use kernscope_registry::Call;
use kernscope_tensor::{DType, HostTensor, Result, Scalar, bf16, f16};

use crate::terms::terms;

/// The error of a short calculation, in units of the last place. WGSL allows its functions dozens.
const BASE_ULPS: f64 = 128.0;
/// The error of a sum grows as the root of its length, by at most this many units.
const ULPS_PER_ROOT: f64 = 8.0;
/// Sixteen-bit floats are computed in `f32`, and rounded only where they are stored or handed to a product.
const STORAGE_ULPS: f64 = 4.0;

/// The distance from 1 to the next number. An integer has none.
pub(super) fn epsilon(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => f16::EPSILON.to_f64(),
        DType::BF16 => bf16::EPSILON.to_f64(),
        DType::F32 => f32::EPSILON.into(),
        DType::F64 => f64::EPSILON,
        _ => 0.0,
    }
}

/// The tolerance for a result of this type that combines `length` terms.
pub(super) fn of_type(dtype: DType, length: u64) -> f64 {
    let stored = if dtype == dtype.arithmetic() {
        0.0
    } else {
        STORAGE_ULPS * epsilon(dtype)
    };
    stored + epsilon(dtype.arithmetic()) * (BASE_ULPS + ULPS_PER_ROOT * (length as f64).sqrt())
}

/// The tolerance for a kernel, by its coarsest type. It is zero for one that never rounds.
pub(super) fn of_call(call: &Call) -> f64 {
    let op = call.op();
    let outputs = call.outputs();
    if is_exact(op) {
        return 0.0;
    }
    let inputs: Vec<_> = call.inputs().iter().map(|input| input.ty()).collect();
    let shape = &outputs[0].shape;
    let written = outputs[0].shape.elements().max(1) as u64;
    let row = match *op {
        Op::Softmax { axis } | Op::Scan { axis, .. } => shape[axis],
        Op::Norm { axis, .. } => shape[axis..].iter().product(),
        // Nothing tells how much a user's op sums, so it may be all of its first input.
        Op::Custom(..) => inputs[0].shape.elements(),
        _ => 1,
    };
    let length = (op.cost(&inputs, outputs).flops / written).max(row as u64);
    let casts = terms(op)
        .into_iter()
        .filter_map(|term| match term.function {
            Function::Cast(dtype) => Some(dtype),
            _ => None,
        });
    let dtypes = inputs.iter().chain(outputs).map(|ty| ty.dtype).chain(casts);
    dtypes
        .map(|dtype| of_type(dtype, length))
        .fold(0.0, f64::max)
}

fn is_exact(op: &Op) -> bool {
    use Function::*;
    let is_exact = |function| match function {
        Abs | Neg | Sign | Relu | Floor | Ceil | Round | IsNan | IsInf | Minimum | Maximum
        | Select => true,
        Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual | Not | And | Or | Xor => true,
        Cast(target) => !target.is_float(),
        _ => false,
    };
    match op {
        Op::Map(expr) => expr.terms().iter().all(|term| is_exact(term.function)),
        Op::Bitcast(_) | Op::Concat { .. } | Op::Gather { .. } | Op::DynamicUpdateSlice { .. } => {
            true
        }
        Op::Scatter {
            reduction: None, ..
        }
        | Op::ArgReduce { .. }
        | Op::ArgSort { .. } => true,
        Op::Reduce { reduction, .. } => matches!(reduction, Reduction::Max | Reduction::Min),
        Op::Pool { pooling, .. } => matches!(pooling, Pooling::Max | Pooling::ArgMax),
        _ => false,
    }
}

/// Moves numbers about as far as a kernel's rounding might have. What that does to a result shows how
/// sensitive it is: a difference of near equals, the sine of a large angle, a value on the edge of a step.
pub(super) struct Nudge {
    random: fastrand::Rng,
    size: f64,
}

impl Nudge {
    /// The trials `2n` and `2n + 1` move each number in opposite directions.
    pub(super) fn new(tolerance: f64, trial: u64) -> Self {
        let sign = if trial.is_multiple_of(2) { 1.0 } else { -1.0 };
        Self {
            random: fastrand::Rng::with_seed(trial / 2),
            size: sign * tolerance / STORAGE_ULPS,
        }
    }

    pub(super) fn tensor(&mut self, x: &HostTensor) -> Result<HostTensor> {
        if !x.dtype().is_float() {
            return Ok(x.clone());
        }
        HostTensor::from_scalars(
            x.ty().clone(),
            x.scalars()
                .map(|value| self.number(value.to_f64(), x.dtype())),
        )
    }

    /// The op with the constants of its expression moved, which may be the only floats that it has.
    pub(super) fn op(&mut self, op: &Op) -> Op {
        let mut expr = |expr: &Expr| {
            expr.with_constants(|value, dtype| {
                if dtype.is_float() {
                    Scalar::Float(self.number(value.to_f64(), dtype)).cast(dtype)
                } else {
                    value
                }
            })
        };
        match op {
            Op::Map(map) => Op::Map(expr(map)),
            _ => op
                .epilogue()
                .and_then(|epilogue| op.with_epilogue(expr(epilogue)))
                .unwrap_or_else(|| op.clone()),
        }
    }

    /// A mask at the end of its type's range stays as it is.
    fn number(&mut self, value: f64, dtype: DType) -> f64 {
        let moved = value
            * if self.random.bool() {
                1.0 + self.size
            } else {
                1.0 - self.size
            };
        if Scalar::Float(moved).fits(dtype) {
            moved
        } else {
            value
        }
    }
}
