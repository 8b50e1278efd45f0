//! Operators that make a tensor from attributes, shapes and scalars. Most of them fold away while lowering.

use kernscope_graph::Tensor;
use kernscope_tensor::Scalar::{Float, Int};
use kernscope_tensor::{DType, ErrorKind, HostTensor, Result, bail};

use super::LoweringFn::{Many, One};
use super::node::sizes;
use super::positions::filled;
use super::{OnnxNode, Table};
use crate::tensor::dtype;

pub(super) const OPERATORS: Table = &[
    ("Constant", Many(constant_if_needed)),
    ("ConstantOfShape", One(constant_of_shape)),
    ("Range", One(range)),
    ("com.microsoft::Range", One(microsoft_range)),
    ("Shape", One(shape)),
    ("Size", One(size)),
];

/// A constant of a type that is not supported, such as a string, does no harm while nothing reads it.
fn constant_if_needed(node: &OnnxNode) -> Result<Vec<Tensor>> {
    match constant(node) {
        Err(error) if error.kind() == ErrorKind::Unsupported && !node.wants_output(0) => {
            node.ignore(&["value_string", "value_strings"]);
            Ok(Vec::new())
        }
        value => Ok(vec![value?]),
    }
}

fn constant(node: &OnnxNode) -> Result<Tensor> {
    let value = if let Some(value) = node.tensor("value")? {
        value.clone()
    } else if let Some(value) = node.tensor("sparse_value")? {
        value.clone()
    } else if let Some(value) = node.int("value_int")? {
        HostTensor::new(&[value], [])?
    } else if let Some(values) = node.ints("value_ints")? {
        HostTensor::new(values, [values.len()])?
    } else if let Some(value) = node.float("value_float")? {
        HostTensor::new(&[value], [])?
    } else if let Some(values) = node.floats("value_floats")? {
        HostTensor::new(values, [values.len()])?
    } else {
        // A string is refused by name here.
        node.check_all_was_read()?;
        bail!(Invalid, "it has no value");
    };
    node.constant(value)
}

/// The result is a view of one element, so that a large one takes no memory.
fn constant_of_shape(node: &OnnxNode) -> Result<Tensor> {
    let value = match node.tensor("value")? {
        Some(value) => value.clone(),
        None => HostTensor::new(&[0.0_f32], [])?,
    };
    node.constant(value)?
        .reshape([])?
        .broadcast_to(sizes("shape", &node.input_ints(0)?)?)
}

fn range(node: &OnnxNode) -> Result<Tensor> {
    // Each element is computed on its own and in at least 32 bits, so no error accumulates.
    node.ignore(&["stash_type"]);
    range_by(node, &node.scalar(2)?)
}

/// Its step is optional.
fn microsoft_range(node: &OnnxNode) -> Result<Tensor> {
    let start = node.input(0)?;
    match node.optional_scalar(2)? {
        Some(delta) => range_by(node, &delta),
        None => range_by(node, &filled(start, 1, start.dtype(), [])?),
    }
}

fn range_by(node: &OnnxNode, delta: &Tensor) -> Result<Tensor> {
    let dtype = node.input(0)?.dtype();
    let wide = |index| node.scalar(index)?.cast(dtype.arithmetic());
    let start = wide(0)?;
    let limit = wide(1)?;
    let delta = delta.cast(dtype.arithmetic())?;
    let count = step_count(&start, &limit, &delta)?;
    Tensor::range(&start, &delta, count)?.cast(dtype)
}

/// The number of elements in a range. The host reads only the distance and the step, and not the start, so that
/// a window of one length can slide without a new plan.
fn step_count(start: &Tensor, limit: &Tensor, delta: &Tensor) -> Result<usize> {
    let ahead = delta.gt(0)?.select(
        limit.maximum(start)?.sub(start)?,
        start.sub(limit.minimum(start)?)?,
    )?;
    let pair = Tensor::concat(&[&ahead.reshape([1])?, &delta.reshape([1])?], 0)?.to_host()?;
    Ok(match pair.scalars().collect::<Vec<_>>()[..] {
        [Int(ahead), Int(delta)] if delta != 0 => {
            // The distance may have wrapped, but is exact as an unsigned number.
            let distance = ahead
                .rem_euclid(1 << (8 * pair.dtype().size()))
                .unsigned_abs();
            usize::try_from(distance.div_ceil(delta.unsigned_abs())).unwrap_or(usize::MAX)
        }
        [ahead, Float(delta)] if delta != 0.0 => (ahead.to_f64() / delta.abs()).ceil() as usize,
        _ => bail!(Invalid, "it cannot step by zero"),
    })
}

/// The element type that the attribute `dtype` names.
pub(super) fn dtype_or(node: &OnnxNode, default: DType) -> Result<DType> {
    node.int("dtype")?.map_or(Ok(default), dtype)
}

fn size(node: &OnnxNode) -> Result<Tensor> {
    let elements = node.input(0)?.shape().elements() as i64;
    node.constant(HostTensor::new(&[elements], [])?)
}

fn shape(node: &OnnxNode) -> Result<Tensor> {
    let shape = node.input(0)?.shape();
    let rank = shape.rank() as i64;
    let position = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let start = position(node.int("start")?.unwrap_or(0));
    let end = position(node.int("end")?.unwrap_or(rank));
    let sizes: Vec<_> = shape[start..end.max(start)]
        .iter()
        .map(|&size| size as i64)
        .collect();
    node.constant(HostTensor::new(&sizes, [sizes.len()])?)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            ("Constant-9 value=u8[2]:1:2", "", "u8[2] 1 2"),
            ("Constant-13 value_ints=[3,4]", "", "i64[2] 3 4"),
            ("Constant-13 value_float=0.5", "", "f32[] 0.5"),
            ("ConstantOfShape-9", "i64[2] 1 2", "f32[1,2] 0 0"),
            ("ConstantOfShape-9 value=i32[1]:7", "i64[0]", "i32[] 7"),
            ("Range-11", "i32[] 10, i32[] 3, i32[] -3", "i32[3] 10 7 4"),
            ("Range-11", "i64[] 5, i64[] 1, i64[] 1", "i64[0]"),
            (
                "Range-11",
                "f32[] 1, f32[] 2.25, f32[] 0.5",
                "f32[3] 1 1.5 2",
            ),
            (
                "Range-11",
                "i16[] -30000, i16[] 30000, i16[] 25000",
                "i16[3] -30000 -5000 20000",
            ),
            (
                "Range-11",
                "i64[1] 1, i64[1] -9223372036854775808, i64[1] 1",
                "i64[0]",
            ),
            (
                "Range-27",
                "f16[] -60000, f16[] 60000, f16[] 40000",
                "f16[3] -60000 -20000 20000",
            ),
            ("Shape-13", "f32[2,0,5]", "i64[3] 2 0 5"),
            ("Shape-15 start=-2 end=99", "f32[2,0,5]", "i64[2] 0 5"),
            ("Shape-15 start=2 end=1", "f32[2,0,5]", "i64[0]"),
            ("Size-13", "u8[2,1] 1 2", "i64[] 2"),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "Constant-13 value_string=hello",
                "",
                "the element type string is not supported",
            ),
            (
                "ConstantOfShape-9",
                "i64[1] -2",
                "'shape' is [-2], but cannot be negative",
            ),
            (
                "Range-11",
                "i64[] 0, i64[] 5, i64[] 0",
                "it cannot step by zero",
            ),
            ("Range-11", "f32[] 0, f32[] inf, f32[] 1", "past the limit"),
        ]);
    }
}
