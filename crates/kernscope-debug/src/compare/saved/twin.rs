//! A second run beside the real one, in which every node gets nudged inputs and other random numbers.
//!
//! Between two saved tensors, errors add up in ways that depend on the model. How far this *twin* drifts from the real
//! run measures how far rounding alone can take each element.

use kernscope_tensor::{HostTensor, Result};

use crate::case::unless_refused;
use crate::compare::distance::{Yardstick, greatest_without_outliers, row_length};
use crate::compare::rounding::{self, Nudge};
use crate::op_properties;
use crate::walk::{Held, NodeRun, Overrides, WalkNode};

/// An element that drifts more than this many times as far as its row's median widens no tolerance but its own.
const OUTLIER_RATIO: f64 = 32.0;
/// A drift of this size is no rounding error any more, but another result.
const CHAOTIC: f64 = 0.125;

/// The twin's value of a tensor.
#[derive(Clone)]
pub(super) enum Twin {
    /// Nothing has been rounded since the inputs or the last saved tensors.
    Same,
    Apart {
        value: Held,
        /// Whether a value on its way was rounded to another whole number than in the real run.
        has_jumped: bool,
    },
    /// It has come to another shape, so the result could be anything.
    Lost,
}

impl Twin {
    /// The twins of a node's outputs, from those of its inputs. `seed` chooses the nudges.
    pub(super) fn of_outputs(
        node: &WalkNode<'_>,
        run: &NodeRun,
        input_twins: &[Self],
        tolerance: f64,
        seed: u64,
    ) -> Result<Vec<Self>> {
        let all = |twin: Self| Ok(vec![twin; run.outputs.len()]);
        if input_twins.iter().all(Self::is_same) && tolerance == 0.0 && !run.is_random {
            return all(Self::Same);
        }

        let mut nudge = Nudge::new(tolerance, 2 * seed);
        let mut inputs = Vec::new();
        let mut inherits_jump = false;
        for (input, twin) in node.inputs.iter().zip(input_twins) {
            let input = match twin {
                Self::Same => input,
                Self::Apart { value, has_jumped } => {
                    inherits_jump |= has_jumped;
                    value
                }
                Self::Lost => return all(Self::Lost),
            };
            if tolerance > 0.0 && !input.is_constant() && input.ty().dtype.is_float() {
                inputs.push(input.replaced(nudge.tensor(&input.to_host()?)?)?);
            } else {
                inputs.push(input.clone());
            }
        }
        let overrides = Overrides {
            is_reseeded: true,
            ..Overrides::default()
        };
        let Some(twin_run) = unless_refused(node.run_on(&inputs, overrides))? else {
            return all(Self::Lost);
        };
        let twin_types = twin_run.outputs.iter().map(Held::ty);
        if !twin_types.eq(run.outputs.iter().map(Held::ty)) {
            return all(Self::Lost);
        }

        let mut twins = Vec::new();
        for (mut value, real) in twin_run.outputs.into_iter().zip(&run.outputs) {
            let jumps =
                run.ops().any(op_properties::quantises) && value.to_host()? != real.to_host()?;
            if run.ops().any(op_properties::has_absolute_accuracy) {
                let result = value.to_host()?;
                let peak = Yardstick::new(&result, &result).peak;
                let size = rounding::absolute_tolerance(peak, result.dtype())
                    .max(rounding::tail_tolerance(run.ops(), result.dtype()));
                value = value.replaced(Nudge::new(size, 2 * seed).tensor_absolutely(&result)?)?;
            }
            twins.push(Self::Apart {
                value,
                has_jumped: inherits_jump || jumps,
            });
        }
        Ok(twins)
    }

    pub(super) fn is_same(&self) -> bool {
        matches!(self, Self::Same)
    }

    pub(super) fn has_jumped(&self) -> bool {
        matches!(
            self,
            Self::Apart {
                has_jumped: true,
                ..
            }
        )
    }

    /// How far the twin is from each element of a result, on the scales of its errors.
    pub(super) fn drift(&self, actual: &HostTensor, yardstick: &Yardstick<'_>) -> Result<Vec<f64>> {
        let elements = actual.shape().elements();
        Ok(match self {
            Self::Same => vec![0.0; elements],
            Self::Lost => vec![1.0; elements],
            Self::Apart { value, .. } => yardstick.differences(&value.to_host()?, actual),
        })
    }

    /// How far rounding can take each element of a result, given the twin's drift.
    ///
    /// One twin is one sample, so an element may drift as far as any ordinary element of its row did.
    pub(super) fn drift_by_row(&self, actual: &HostTensor, mut drift: Vec<f64>) -> Vec<f64> {
        // Which values of a quantised model land on the next step is chance, so any row may do what one did.
        let mut in_any_row = 0.0;
        if self.has_jumped() {
            let orderly = drift.iter().copied().filter(|&drift| drift < CHAOTIC);
            in_any_row = orderly.fold(0.0, f64::max);
        }
        let mut values = actual.scalars();
        for row in drift.chunks_mut(row_length(actual.shape())) {
            // Zeros, such as those of a ReLU, seldom move.
            let mut samples = Vec::new();
            for (&drift, value) in row.iter().zip(&mut values) {
                if drift > 0.0 || value.to_f64() != 0.0 {
                    samples.push(drift);
                }
            }
            let in_row = greatest_without_outliers(&mut samples, OUTLIER_RATIO).max(in_any_row);
            for drift in row {
                *drift = drift.max(in_row);
            }
        }
        drift
    }
}
