//! Tells, element by element, an infinity that is meant from one that is a fault.

use kernscope_graph::{Function, Op, OpKind};
use kernscope_tensor::{DType, HostTensor, Result, Scalar, bf16, f16};

use super::dependence::{Levels, broadcast, number_at, spread};
use crate::masks::{MASKED, MILDEST_MASK};

/// Where an element's value comes from. A result inherits the greatest mark of the elements that it depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub(super) enum Mark {
    /// An ordinary finite number.
    Plain,
    /// A large constant, such as -1e9. It becomes a mask where it is selected, or multiplied by one.
    Fill,
    /// A large number at a masked position. It may overflow to -Inf.
    FiniteMask,
    /// A finite mask that has overflowed in the present node. Later nodes see it as a mask.
    Overflowed,
    /// An infinity that is meant.
    Mask,
    /// An infinity in an input or a weight, of which only its use shows whether it is meant.
    Doubtful,
    /// A NaN or an infinity that the present node has made.
    New,
    /// A NaN or an infinity that follows from an earlier fault.
    Carried,
}

impl Mark {
    pub(super) fn from_level(level: u8) -> Self {
        const ALL: [Mark; 8] = [
            Mark::Plain,
            Mark::Fill,
            Mark::FiniteMask,
            Mark::Overflowed,
            Mark::Mask,
            Mark::Doubtful,
            Mark::New,
            Mark::Carried,
        ];
        ALL[usize::from(level)]
    }

    /// The mark of a result that has this value, and inherits this mark.
    fn settle(self, value: f64) -> Self {
        if value.is_finite() {
            return match self {
                _ if value.abs() < MASKED => Self::Plain,
                Self::Fill => Self::Fill,
                Self::FiniteMask | Self::Overflowed | Self::Mask => Self::FiniteMask,
                _ => Self::Plain,
            };
        }
        match self {
            Self::Carried => Self::Carried,
            _ if value.is_nan() => Self::New,
            Self::Overflowed | Self::Mask | Self::Doubtful => self,
            Self::Fill | Self::FiniteMask if value < 0.0 => Self::Overflowed,
            _ => Self::New,
        }
    }
}

/// Marks each element of a tensor by its value. Only floats have marks other than [`Mark::Plain`].
pub(super) fn by_value(tensor: &HostTensor, mark: impl Fn(f64) -> Mark) -> Result<Levels> {
    if !tensor.dtype().is_float() {
        return Levels::filled(tensor.shape(), Mark::Plain as u8);
    }
    let levels = tensor.scalars().map(|value| mark(value.to_f64()) as u8);
    Levels::new(tensor.shape(), levels)
}

/// The marks of a result that has these values, and inherits these marks.
pub(super) fn settle(inherited: &Levels, result: &HostTensor) -> Result<Levels> {
    if !result.dtype().is_float() {
        return Levels::filled(result.shape(), Mark::Plain as u8);
    }
    inherited.map(|at, level| Mark::from_level(level).settle(number_at(result, at)) as u8)
}

/// The marks of an input or a constant, whose infinities are all taken for masks.
///
/// A finite number is a mask if it is the lowest of its type, or if the tensor has only it and zero.
pub(super) fn of_given(tensor: &HostTensor, is_constant: bool) -> Result<Levels> {
    let numbers = || tensor.scalars().map(Scalar::to_f64);
    let large = numbers().find(|value| value.is_finite() && value.abs() >= MILDEST_MASK);
    let is_uniform = large.is_some_and(|large| numbers().all(|value| value == large));
    let is_two_valued = large.is_some_and(|large| {
        large < 0.0 && !is_uniform && numbers().all(|value| value == large || value == 0.0)
    });
    let lowest = lowest(tensor.dtype());
    by_value(tensor, |value| {
        if value.is_nan() {
            Mark::New
        } else if value.is_infinite() {
            Mark::Mask
        } else if is_constant && is_uniform {
            Mark::Fill
        } else if value <= lowest || (is_two_valued && value != 0.0) {
            Mark::FiniteMask
        } else {
            Mark::Plain
        }
    })
}

/// The marks of an op's result, from the values and the marks of its inputs. The op is one that [`spread`] takes.
pub(super) fn of_result(
    op: &Op,
    values: &[HostTensor],
    marks: &[Levels],
    result: &HostTensor,
) -> Result<Levels> {
    let mut handed_on = Vec::new();
    for (input, input_marks) in marks.iter().enumerate() {
        handed_on.push(match op {
            Op::Map(expr) if !expr.terms().is_empty() => {
                let function = expr.terms()[0].function;
                through_function(function, input, input_marks, values, result)?
            }
            _ => input_marks.map(|_, level| through_op(op, Mark::from_level(level)) as u8)?,
        });
    }
    settle(&spread(op, values, &handed_on, result.shape())?, result)
}

/// The mark that an element hands on through an op that is not elementwise.
fn through_op(op: &Op, mark: Mark) -> Mark {
    match mark {
        Mark::Fill if matches!(op, Op::View(_)) || *op == Op::COPY => Mark::Fill,
        // Among other elements, as after padding or a scatter, a fill value masks its positions.
        Mark::Fill if op.kind() == OpKind::Movement => Mark::FiniteMask,
        Mark::Fill => Mark::Plain,
        // A matmul spreads a mask over positions that were not meant to be masked.
        Mark::FiniteMask | Mark::Overflowed | Mark::Mask if op.kind() == OpKind::Contraction => {
            Mark::Plain
        }
        Mark::Doubtful if op.kind() != OpKind::Movement && op.kind() != OpKind::Ranking => {
            Mark::Carried
        }
        _ => mark,
    }
}

/// The marks that one argument of an elementwise function hands on.
fn through_function(
    function: Function,
    argument: usize,
    marks: &Levels,
    values: &[HostTensor],
    result: &HostTensor,
) -> Result<Levels> {
    let relabel = |fill: Mark, finite_mask: Mark| {
        marks.map(|_, level| match Mark::from_level(level) {
            Mark::Fill => fill as u8,
            Mark::FiniteMask => finite_mask as u8,
            _ => level,
        })
    };
    let has_fill = marks.as_slice().contains(&(Mark::Fill as u8));
    match function {
        Function::Cast(_) | Function::Neg => Ok(marks.clone()),
        Function::Select => relabel(Mark::FiniteMask, Mark::FiniteMask),
        // The end of a type's range, added to anything, can only be meant as a mask.
        Function::Add | Function::Sub if has_fill && is_at_limit(&values[argument]) => {
            relabel(Mark::FiniteMask, Mark::FiniteMask)
        }
        // Exporters write a mask as `(1 - keep) * fill`. Any other multiple of a large constant is a number.
        Function::Mul if has_fill => {
            let factor = broadcast(&values[1 - argument], result.shape())?;
            let marks = marks.broadcast(result.shape())?;
            marks.map(|at, level| match Mark::from_level(level) {
                Mark::Fill if number_at(&factor, at).abs() == 1.0 => Mark::FiniteMask as u8,
                Mark::Fill => Mark::Plain as u8,
                _ => level,
            })
        }
        Function::Add | Function::Sub | Function::Mul | Function::Minimum | Function::Maximum => {
            relabel(Mark::Plain, Mark::FiniteMask)
        }
        Function::Div if argument == 0 => relabel(Mark::Plain, Mark::FiniteMask),
        // No mask goes through any other function, so what is not finite after it is a fault.
        _ => marks.map(|_, level| match Mark::from_level(level) {
            Mark::Fill | Mark::FiniteMask => Mark::Plain as u8,
            Mark::Doubtful => Mark::Carried as u8,
            _ => level,
        }),
    }
}

/// Whether a tensor of fill values has the greatest magnitude that its type can hold.
fn is_at_limit(fill: &HostTensor) -> bool {
    number_at(fill, 0).abs() >= -lowest(fill.dtype())
}

/// The lowest finite number of a float type. A model in `f64` mostly keeps the masks that it had in `f32`.
fn lowest(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => f16::MIN.to_f64(),
        DType::BF16 => bf16::MIN.to_f64(),
        _ => f32::MIN.into(),
    }
}
