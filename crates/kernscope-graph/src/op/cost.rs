//! The work that an op must do, whichever kernel does it.

use kernscope_tensor::TensorType;

use super::Op;

/// Arithmetic and memory traffic. A multiply-add is two FLOPs; any other function is one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// Arithmetic operations.
    pub flops: u64,
    /// The least traffic: each needed input element read once, and each output element written once.
    pub bytes: u64,
}

impl Cost {
    /// So many operations on so many bytes.
    pub fn new(flops: u64, bytes: u64) -> Self {
        Self { flops, bytes }
    }
}

impl Op {
    /// The cost for these inputs, and the outputs that [`Op::infer`] gave for them.
    pub fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let bytes = |types: &[TensorType]| {
            types
                .iter()
                .fold(0_u64, |sum, ty| sum.saturating_add(ty.bytes() as u64))
        };
        let elements =
            |types: &[TensorType]| types.first().map_or(0, |ty| ty.shape.elements() as u64);
        let from_end = |input: usize, back: usize| {
            inputs
                .get(input)
                .and_then(|ty| ty.shape.iter().nth_back(back))
                .map_or(0, |&size| size as u64)
        };
        let taps = || {
            inputs.get(1).map_or(0, |filter| {
                filter.shape.iter().skip(1).product::<usize>() as u64
            })
        };
        let read = elements(inputs);
        let written = elements(outputs);

        let own_flops = match self {
            Self::View(_) => return Cost::default(),
            Self::Custom(custom, attributes) => match custom.cost(inputs, attributes) {
                Some(cost) => return cost,
                None => 0,
            },
            Self::Gather { .. } => {
                let indices = bytes(inputs.get(1..).unwrap_or_default());
                return Cost {
                    flops: 0,
                    bytes: bytes(outputs).saturating_mul(2).saturating_add(indices),
                };
            }
            Self::Bitcast(_) | Self::Concat { .. } | Self::TensorStatistics => 0,
            Self::Scatter {
                reduction: None, ..
            }
            | Self::DynamicUpdateSlice { .. } => 0,
            Self::Scatter { .. } => elements(inputs.get(2..).unwrap_or_default()),
            Self::Chain { ops, inputs: count } => {
                let (first, second) = inputs.split_at(inputs.len().min(*count));
                let between = ops[0].infer(first).unwrap_or_default();
                let rest = ops[1].cost(&[&between, second].concat(), outputs);
                ops[0]
                    .cost(first, &between)
                    .flops
                    .saturating_add(rest.flops)
            }
            Self::Range { .. } => 2 * written,
            Self::Map(expr) => written.saturating_mul(expr.terms().len() as u64),
            Self::Reduce { .. } | Self::ArgReduce { .. } | Self::Scan { .. } => read,
            Self::ArgSort { axis, .. } => {
                let length = inputs
                    .first()
                    .and_then(|x| x.shape.get(*axis))
                    .copied()
                    .unwrap_or(0);
                read * u64::from(length.next_power_of_two().ilog2())
            }
            Self::MatMul { .. } | Self::QuantisedMatMul { .. } => {
                written.saturating_mul(2 * from_end(0, 0))
            }
            Self::Conv { .. } => written.saturating_mul(2 * taps()),
            Self::ConvTranspose { .. } => read.saturating_mul(2 * taps()),
            Self::Pool { slides, .. } => slides
                .iter()
                .fold(written, |n, slide| n.saturating_mul(slide.size as u64)),
            // At worst, a dozen operations for each pair of a candidate and a box that is kept.
            Self::NonMaxSuppression { .. } => written.saturating_mul(12 * from_end(1, 0)),
            // Maximum, subtraction, exponential, sum and division.
            Self::Softmax { .. } => 5 * read,
            // Square, sum and division, after a sum and a subtraction if centered.
            Self::Norm {
                centered, prologue, ..
            } => written
                .saturating_mul(prologue.terms().len() as u64 + if *centered { 5 } else { 3 }),
            Self::Attention { .. } => {
                let scores = (written / from_end(2, 0).max(1)).saturating_mul(from_end(1, 1));
                scores.saturating_mul(2 * from_end(0, 0) + 2 * from_end(2, 0) + 6)
            }
        };
        let epilogue_flops = self
            .epilogue()
            .map_or(0, |expr| written.saturating_mul(expr.terms().len() as u64));
        Cost {
            flops: own_flops.saturating_add(epilogue_flops),
            bytes: bytes(inputs).saturating_add(bytes(outputs)),
        }
    }
}

#[cfg(test)]
mod tests {
    use kernscope_tensor::DType;

    use super::*;
    use crate::{Arg, Expr, Function};

    #[test]
    fn a_product_counts_its_epilogue_and_a_gather_only_what_it_picks() {
        let cost = |op: Op, inputs: &[TensorType]| op.cost(inputs, &op.infer(inputs).unwrap());
        let f32s = |shape: &[usize]| TensorType::new(DType::F32, shape);
        let biased = Op::MatMul {
            epilogue: Expr::IDENTITY.then(Function::Add, Arg::Input(1)),
        };
        let product = cost(biased, &[f32s(&[2, 3]), f32s(&[3, 5]), f32s(&[5])]);
        assert_eq!(
            product,
            Cost {
                flops: 2 * 2 * 3 * 5 + 10,
                bytes: 4 * (6 + 15 + 5 + 10)
            }
        );
        let lookup = cost(
            Op::Gather { axis: 0 },
            &[f32s(&[30000, 8]), TensorType::new(DType::I64, [2])],
        );
        assert_eq!(
            lookup,
            Cost {
                flops: 0,
                bytes: 2 * 64 + 16
            }
        );
    }
}
