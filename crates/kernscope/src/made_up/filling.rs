//! The values of an input that is made up: the same ones each time, and valid for the model.

use std::fmt;

use kernscope_tensor::{HostTensor, Result, Scalar, Shape};

use super::config::ModelConfig;
use super::conventions::{AxisMeaning, TokenAxes, dims, has_word, holds_positions, is_open};
use super::demand::Demand;

/// What nearly all models of speech are trained on.
const DEFAULT_SAMPLING_RATE: usize = 16_000;

#[derive(Clone, Debug)]
pub(super) enum Filling<'a> {
    /// The caller's values, over and over.
    Set(&'a [Scalar]),
    /// Never negative, so that roots and logarithms of them exist.
    RandomFloats,
    RandomIndices {
        bound: usize,
    },
    /// They count along the last axis, and start again at the end of the table that they index.
    Positions {
        first: usize,
        bound: usize,
    },
    Constant(usize),
}

/// What the choice of a filling depends on, besides the input itself.
pub(super) struct FillingContext<'a> {
    pub(super) demands: &'a [Demand<'a>],
    pub(super) shapes: &'a [Shape],
    pub(super) token_axes: Option<TokenAxes>,
    pub(super) config: &'a ModelConfig,
}

impl<'a> FillingContext<'a> {
    pub(super) fn filling(&self, index: usize) -> Filling<'a> {
        let demand = &self.demands[index];
        let name = demand.port.name.as_str();
        if let Some(values) = demand.values {
            return Filling::Set(values);
        }
        if self.shapes[index].elements() == 1 && is_sampling_rate(name) {
            let rate = self.config.sampling_rate();
            return Filling::Constant(rate.unwrap_or(DEFAULT_SAMPLING_RATE));
        }
        if demand.dtype.is_float() {
            return Filling::RandomFloats;
        }
        if !demand.dtype.is_integer() {
            return Filling::Constant(1);
        }

        // A table may have more entries than the type of its indices can count.
        let (_, largest) = demand.dtype.range();
        let type_bound = usize::try_from(largest.to_i128() + 1).unwrap_or(usize::MAX);
        let mut table_size = demand.port.index_bound;
        if name.ends_with("input_ids") {
            table_size = table_size.or(self.config.vocabulary_size());
        }
        let bound = table_size.unwrap_or(usize::MAX).min(type_bound);
        if holds_positions(demand.port) {
            let past = self.token_axes.map(|tokens| tokens.past);
            let first = past.and_then(|at| self.shapes[at.port].get(at.axis));
            return Filling::Positions {
                first: first.map_or(0, |first| first % bound),
                bound,
            };
        }
        if table_size.is_some() {
            return Filling::RandomIndices { bound };
        }
        // Any other integer is most often a mask, a count or a divisor, for all of which one is valid.
        Filling::Constant(self.measured_length(index).unwrap_or(1).min(bound - 1))
    }

    /// For an input such as `input_lengths`, the whole length of the nearest earlier input that has an open one.
    fn measured_length(&self, index: usize) -> Option<usize> {
        let name = &self.demands[index].port.name;
        let holds_lengths = self.shapes[index].rank() == 1
            && has_word(name, &["length", "lengths", "len", "lens"])
            && !has_word(name, &["max", "min", "past", "total", "cache"]);
        if !holds_lengths {
            return None;
        }
        for (demand, shape) in self.demands[..index].iter().zip(self.shapes).rev() {
            for (axis, dim) in dims(demand.port).iter().enumerate().rev() {
                if is_open(dim) && AxisMeaning::of(demand.port, axis) != AxisMeaning::Batch {
                    return shape.get(axis).copied();
                }
            }
        }
        None
    }
}

fn is_sampling_rate(name: &str) -> bool {
    let is_spelled_out = has_word(name, &["sample", "sampling"]) && has_word(name, &["rate"]);
    is_spelled_out || name.eq_ignore_ascii_case("sr")
}

impl Filling<'_> {
    pub(super) fn fill(&self, demand: &Demand, shape: &Shape) -> Result<HostTensor> {
        let ty = demand.ty(shape);
        let row_length = shape.last().copied().unwrap_or(1);
        let mut random = fastrand::Rng::with_seed(demand.position as u64);
        let element = |index: usize| match *self {
            Self::Set(values) => values[index % values.len()],
            Self::RandomFloats => random.f32().into(),
            Self::RandomIndices { bound } => random.u64(..bound as u64).into(),
            Self::Positions { first, bound } => integer((first + index % row_length) % bound),
            Self::Constant(value) => integer(value),
        };
        HostTensor::from_scalars(ty, (0..shape.elements()).map(element))
    }
}

pub(super) fn integer(value: usize) -> Scalar {
    Scalar::Int(value as i128)
}

impl fmt::Display for Filling<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set(_) => f.write_str("as set"),
            Self::RandomFloats => f.write_str("random in 0..1"),
            Self::RandomIndices { bound } => write!(f, "random below {bound}"),
            Self::Positions { first, .. } => write!(f, "counting from {first}"),
            Self::Constant(1) => f.write_str("ones"),
            Self::Constant(value) => write!(f, "{value}"),
        }
    }
}
