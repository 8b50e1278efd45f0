//! Operators that read or write the entries that indices name.

use kernscope_graph::Reduction::{Max, Min, Prod, Sum};
use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, ensure};

use super::LoweringFn::One;
use super::advanced_indexing::{AdvancedIndex, take_along};
use super::checks::{checked_below, same_type};
use super::positions::{filled, positions};
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[
    (
        "GatherElements",
        One(|node| take_along(node.input(0)?, node.input(1)?, node.axis()?.unwrap_or(0))),
    ),
    ("GatherND", One(gather_nd)),
    ("com.microsoft::GatherND", One(gather_nd)),
    ("ReverseSequence", One(reverse_sequence)),
    ("Scatter", One(scatter_elements)),
    ("ScatterElements", One(scatter_elements)),
    (
        "ScatterND",
        One(|node| write_updates(node, &by_tuples(node, 0)?)),
    ),
    ("TensorScatter", One(tensor_scatter)),
];

fn gather_nd(node: &OnnxNode) -> Result<Tensor> {
    by_tuples(node, node.int("batch_dims")?.unwrap_or(0))?.read(node.input(0)?)
}

fn scatter_elements(node: &OnnxNode) -> Result<Tensor> {
    let axis = node.axis()?.unwrap_or(0);
    write_updates(
        node,
        &AdvancedIndex::along(node.input(0)?, node.input(1)?, axis)?,
    )
}

fn write_updates(node: &OnnxNode, index: &AdvancedIndex) -> Result<Tensor> {
    let x = node.input(0)?;
    if node.text("reduction")? == Some("mean") {
        return write_means(x, node.input(2)?, index);
    }
    // Adding booleans is "or", and multiplying them is "and".
    let is_bool = x.dtype() == DType::Bool;
    let add = if is_bool { Max } else { Sum };
    let mul = if is_bool { Min } else { Prod };
    let reductions = [
        ("none", None),
        ("add", Some(add)),
        ("mul", Some(mul)),
        ("max", Some(Max)),
        ("min", Some(Min)),
    ];
    let reduction = node.choice("reduction", &reductions)?;
    index.write(x, node.input(2)?, reduction)
}

/// Each entry becomes the mean of itself and its updates. That of integers is rounded down.
fn write_means(x: &Tensor, updates: &Tensor, index: &AdvancedIndex) -> Result<Tensor> {
    ensure!(x.dtype() != DType::Bool, "booleans have no mean");
    same_type("the updates", updates, x)?;
    let wide = match x.dtype() {
        DType::U64 => DType::U64,
        integer if integer.is_integer() => DType::I64,
        float => float.arithmetic(),
    };
    let sums = index.write(&x.cast(wide)?, &updates.cast(wide)?, Some(Sum))?;
    let ones = |like: &Tensor| filled(x, 1, DType::I32, like.shape());
    let counts = index
        .write(&ones(x)?, &ones(updates)?, Some(Sum))?
        .cast(wide)?;
    let mut means = sums.div(&counts)?;
    if wide == DType::I64 {
        let was_rounded_up = sums.rem(&counts)?.lt(0)?;
        means = means.sub(was_rounded_up.cast(wide)?)?;
    }
    means.cast(x.dtype())
}

/// The last axis of the indices holds coordinates, for the axes of the data that follow the batch axes.
fn by_tuples(node: &OnnxNode, batch_dims: i64) -> Result<AdvancedIndex> {
    let x = node.input(0)?;
    let indices = node.input(1)?;
    ensure!(
        (0..indices.rank() as i64).contains(&batch_dims),
        "the indices {} have no axis after {batch_dims} batch axes",
        indices.ty()
    );
    let batch = batch_dims as usize;
    let index_shape = &indices.shape()[..indices.rank() - 1];
    let width = indices.shape()[indices.rank() - 1];
    ensure!(
        batch + width <= x.rank(),
        "the indices {} name more axes than {} has",
        indices.ty(),
        x.ty()
    );
    let mut coordinates = vec![None; batch];
    for column in 0..width {
        coordinates.push(Some(
            indices.slice(-1, column..=column)?.reshape(index_shape)?,
        ));
    }
    AdvancedIndex::new(x, index_shape, &coordinates)
}

/// Writes a run of new entries into each sample of a cache, from that sample's own start.
fn tensor_scatter(node: &OnnxNode) -> Result<Tensor> {
    let cache = node.input(0)?;
    let update = node.input(1)?;
    let axis = cache.shape().axis(node.axis()?.unwrap_or(-2))?;
    ensure!(axis > 0, "the sequence axis cannot be the batch axis");
    let batch = cache.shape()[0];
    let capacity = cache.shape()[axis];
    let fits =
        update.shape().with(axis, capacity) == *cache.shape() && update.shape()[axis] <= capacity;
    ensure!(
        fits,
        "the update {} does not fit along axis {axis} of {}",
        update.ty(),
        cache.ty()
    );

    let index_shape = &update.shape()[..=axis];
    let mut rows = positions(cache, index_shape[axis], DType::I64)?;
    if let Some(starts) = node.optional_input(2) {
        ensure!(
            *starts.shape() == [batch],
            "the write indices {} are not one for each sample",
            starts.ty()
        );
        rows = starts
            .reshape([vec![batch], vec![1; axis]].concat())?
            .add(rows)?;
    }
    let is_circular = node.choice("mode", &[("linear", false), ("circular", true)])?;
    if is_circular {
        rows = rows.rem(capacity as u64)?;
    }
    let mut coordinates = vec![None; axis];
    coordinates.push(Some(rows));
    AdvancedIndex::new(cache, index_shape, &coordinates)?.write(cache, update, None)
}

fn reverse_sequence(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let lengths = node.input(1)?;
    let axes = [
        node.int("time_axis")?.unwrap_or(0),
        node.int("batch_axis")?.unwrap_or(1),
    ];
    ensure!(
        matches!(axes, [0, 1] | [1, 0]),
        "the time and batch axes are {axes:?}, but must be 0 and 1"
    );
    let time = axes[0] as usize;
    let batch = axes[1] as usize;
    let suits = x.rank() >= 2 && *lengths.shape() == [x.shape()[batch]];
    ensure!(
        suits,
        "the lengths {} are not one for each sequence of {}",
        lengths.ty(),
        x.ty()
    );

    let index_shape = &x.shape()[..2];
    let lengths = checked_below(lengths, index_shape[time] + 1)?.unsqueeze(time as isize)?;
    let step = positions(x, index_shape[time], lengths.dtype())?.unsqueeze(batch as isize)?;
    let mut coordinates = [None, None];
    coordinates[time] = Some(
        step.lt(&lengths)?
            .select(lengths.sub(&step)?.sub(1)?, &step)?,
    );
    AdvancedIndex::new(x, index_shape, &coordinates)?.read(x)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            (
                "ScatterElements-29 reduction=mean",
                "i8[3] 100 -1 5, i64[3] 0 0 1, i8[3] 100 101 -2",
                "i8[3] 100 -2 5",
            ),
            (
                "GatherElements-11",
                "u8[2,3] 1 2 3 4 5 6, i32[1,2] -1 0",
                "u8[1,2] 4 2",
            ),
            (
                "GatherElements-13 axis=-1",
                "u8[2,2] 1 2 3 4, i64[2,3] 1 1 0 0 -1 0",
                "u8[2,3] 2 2 1 3 4 3",
            ),
            (
                "GatherElements-13 axis=1",
                "u8[1,2] 1 2, i64[1,1] 1",
                "u8[1,1] 2",
            ),
            ("GatherElements-13 axis=1", "u8[0,2], i64[0,3]", "u8[0,3]"),
            ("GatherND-11", "u8[2,2] 1 2 3 4, i64[2] -1 0", "u8[] 3"),
            ("GatherND-13", "u8[2,2] 1 2 3 4, i64[0,2]", "u8[0]"),
            ("GatherND-13", "u8[2] 1 2, i64[2,0]", "u8[2,2] 1 2 1 2"),
            (
                "GatherND-13 batch_dims=1",
                "u8[2,2] 1 2 3 4, i64[2,2,1] 1 0 1 1",
                "u8[2,2] 2 1 4 4",
            ),
            (
                "ReverseSequence-10",
                "u8[3,2,1] 1 2 3 4 5 6, i64[2] 0 2",
                "u8[3,2,1] 1 4 3 2 5 6",
            ),
            (
                "Scatter-9 axis=1",
                "u8[2,2] 1 2 3 4, i32[1,2] -1 1, u8[1,2] 8 9",
                "u8[2,2] 1 9 3 4",
            ),
            (
                "ScatterElements-16 reduction=mul",
                "i64[2] 2 3, i64[2] 1 1, i64[2] 4 5",
                "i64[2] 2 60",
            ),
            (
                "ScatterND-11",
                "u8[2,2] 1 2 3 4, i64[2] -1 0, u8[] 9",
                "u8[2,2] 1 2 9 4",
            ),
            (
                "ScatterND-13",
                "u8[2,1] 1 2, i64[0,2], u8[0]",
                "u8[2,1] 1 2",
            ),
            (
                "ScatterND-16 reduction=add",
                "bool[3] 0 1 0, i64[2,1] 0 1, bool[2] 1 1",
                "bool[3] 1 1 0",
            ),
            (
                "TensorScatter-24 axis=1",
                "u8[2,2] 1 2 3 4, u8[2,1] 8 9",
                "u8[2,2] 8 2 9 4",
            ),
            (
                "TensorScatter-24 axis=1",
                "u8[2,137438953472,0], u8[2,1,0], i64[2] 1 0",
                "u8[2,137438953472,0]",
            ),
            (
                "TensorScatter-24 axis=1 mode=circular",
                "u8[1,3] 1 2 3, u8[1,2] 8 9, i64[1] 5",
                "u8[1,3] 9 2 8",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "GatherElements-13 axis=1",
                "u8[2,2] 1 2 3 4, i64[1,1] 2",
                "index 2 is out of range for an axis of length 2",
            ),
            (
                "GatherElements-13",
                "u8[2,1] 1 2, i64[1,2] 0 0",
                "the shape [1, 2] do not fit inside u8[2, 1]",
            ),
            (
                "GatherND-13",
                "u8[2,2] 1 2 3 4, i64[2] 1 -3",
                "index -3 is out of range for an axis of length 2",
            ),
            (
                "GatherND-13",
                "u8[2] 1 2, i64[2] 0 0",
                "the indices i64[2] name more axes than u8[2] has",
            ),
            (
                "GatherND-13",
                "u8[2] 1 2, i64[] 0",
                "the indices i64[] have no axis after 0 batch axes",
            ),
            (
                "ReverseSequence-10",
                "u8[2,1] 1 2, i64[1] 3",
                "index 3 is out of range",
            ),
            (
                "ReverseSequence-10",
                "u8[2,1] 1 2, i64[1] -1",
                "index -1 (4294967295 as u32) is out of range",
            ),
            (
                "ScatterND-13",
                "u8[2,2] 1 2 3 4, i64[2] 0 2, u8[] 9",
                "index 2 is out of range for an axis of length 2",
            ),
            (
                "ScatterND-13",
                "u8[2,1] 1 2, i64[1] 0, u8[] 9",
                "the updates u8[] must have the shape [1]",
            ),
            (
                "TensorScatter-24 axis=1",
                "u8[2,1] 1 2, u8[2,1] 8 9, i64[2] 1 0",
                "index 1 is out of range",
            ),
        ]);
    }
}
