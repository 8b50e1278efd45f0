//! How much error rounding alone can explain.

use kernscope_graph::{Function, Op};
use kernscope_registry::Call;
use kernscope_tensor::{DType, HostTensor, Result, Scalar};

use crate::op_properties;

/// The error of a short calculation, in units of the last place. WGSL allows its functions dozens.
const BASE_ULPS: f64 = 128.0;
/// The error of a sum grows as the root of its length, by at most this many units.
const ULPS_PER_ROOT: f64 = 8.0;
/// Sixteen-bit floats are computed in `f32`, and rounded only where they are stored or handed to a matmul.
const STORAGE_ULPS: f64 = 4.0;
/// An element may be off by this many times what a [`Nudge`] did to it.
pub(super) const NUDGE_MARGIN: f64 = 2.0;
/// The same for an element that is judged without its row. A few nudges of one element may all be small by chance.
pub(super) const LONE_NUDGE_MARGIN: f64 = 16.0;
/// The nudged reruns that an element gets before it is called wrong.
pub(super) const TRIALS: u64 = 8;
/// The error in a function's tail, which is often computed as a difference from 1, in units of the last place of 1.
const TAIL_ULPS: f64 = 8.0;
/// Activations such as GELU multiply that error by their argument, which is about this large in the tail.
const TAIL_ARGUMENT: f64 = 4.0;

/// The tolerance for a result of this type that combines `length` terms.
///
/// A few units of a narrow float would excuse any error. So it counts as a code, as a quantised integer does: reading
/// it is exact, and only a [`Nudge`] can excuse a value that was rounded to the next one.
pub(super) fn tolerance_of_type(dtype: DType, length: u64) -> f64 {
    let arithmetic = dtype.arithmetic();
    let computing = arithmetic.epsilon() * (BASE_ULPS + ULPS_PER_ROOT * (length as f64).sqrt());
    if dtype == arithmetic || dtype.is_narrow() {
        computing
    } else {
        computing + STORAGE_ULPS * dtype.epsilon()
    }
}

/// The tolerance for a kernel, by its coarsest type. It is zero for one that never rounds.
pub(super) fn tolerance_of_call(call: &Call) -> f64 {
    let op = call.op();
    let inputs: Vec<_> = call.inputs().iter().map(|input| input.ty()).collect();
    let Some(length) = op_properties::sum_length(op, &inputs, call.outputs()) else {
        return 0.0;
    };
    let mut dtypes: Vec<_> = inputs
        .iter()
        .chain(call.outputs())
        .map(|ty| ty.dtype)
        .collect();
    for term in op.terms() {
        if let Function::Cast(dtype) = term.function {
            dtypes.push(dtype);
        }
    }
    let tolerances = dtypes
        .into_iter()
        .map(|dtype| tolerance_of_type(dtype, length));
    tolerances.fold(0.0, f64::max)
}

/// How far a result of an op with [absolute accuracy](op_properties::has_absolute_accuracy) may be off, however small it is.
/// Such functions have values of about 1, and `peak` is the greatest magnitude in the result.
pub(super) fn absolute_tolerance(peak: f64, dtype: DType) -> f64 {
    BASE_ULPS * dtype.arithmetic().epsilon() * peak.min(1.0)
}

/// How far the result of an activation made of these ops may be off, even if all its values are in the tail.
pub(super) fn tail_tolerance<'a>(ops: impl Iterator<Item = &'a Op>, dtype: DType) -> f64 {
    let mut terms = ops.flat_map(Op::terms);
    let is_scaled = terms.any(|term| matches!(term.function, Function::Mul | Function::Gelu));
    let factor = if is_scaled { TAIL_ARGUMENT } else { 1.0 };
    factor * TAIL_ULPS * dtype.arithmetic().epsilon()
}

/// Moves numbers about as far as a kernel's rounding might have. What that does to a result shows how
/// sensitive it is: a difference of near equals, the sine of a large angle, a value on the edge of a step.
pub(super) struct Nudge {
    random: fastrand::Rng,
    /// The signed size of a move.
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

    /// The tensor with each float moved by a share of itself.
    pub(super) fn tensor(&mut self, tensor: &HostTensor) -> Result<HostTensor> {
        self.each_float(tensor, |value| value)
    }

    /// The tensor with each float moved by the same amount, whatever its magnitude.
    pub(super) fn tensor_absolutely(&mut self, tensor: &HostTensor) -> Result<HostTensor> {
        self.each_float(tensor, |_| 1.0)
    }

    /// The op with the constants of its expression moved, which may be the only floats that it has.
    pub(super) fn op(&mut self, op: &Op) -> Op {
        let nudge_constant = |constant: Scalar, dtype: DType| {
            if !dtype.is_float() {
                return constant;
            }
            let value = constant.to_f64();
            Scalar::Float(self.number(value, value, dtype)).cast(dtype)
        };
        op_properties::with_expression(op, |expr| expr.with_constants(nudge_constant))
    }

    fn each_float(&mut self, tensor: &HostTensor, unit: fn(f64) -> f64) -> Result<HostTensor> {
        let dtype = tensor.dtype();
        if !dtype.is_float() {
            return Ok(tensor.clone());
        }
        let values = tensor.scalars().map(Scalar::to_f64);
        let moved = values.map(|value| self.number(value, unit(value), dtype));
        HostTensor::from_scalars(tensor.ty().clone(), moved)
    }

    /// Moves a value up or down by the nudge's size times `unit`.
    fn number(&mut self, value: f64, unit: f64, dtype: DType) -> f64 {
        // Zeros and ones may be a mask. `1 - mask` is exact, and its nudge times 1e38 would drown all else.
        if value == 0.0 || value == 1.0 || !value.is_finite() {
            return value;
        }
        let direction = if self.random.bool() { 1.0 } else { -1.0 };
        let moved = value + direction * self.size * unit;
        // A mask at the end of its type's range stays as it is.
        if Scalar::Float(moved).fits(dtype) {
            moved
        } else {
            value
        }
    }
}
