//! Operators that put elements in order.

use kernscope_graph::Reduction::{Min, Sum};
use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, ensure};

use super::LoweringFn::Many;
use super::advanced_indexing::{AdvancedIndex, take_sorted};
use super::compaction::read_count;
use super::node::required;
use super::padding::pad_with_zeros;
use super::positions::{filled, index_type, positions};
use super::shaping::flatten;
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[
    ("TopK", Many(top_k)),
    (
        "Unique",
        Many(|node| unique(node, node.flag("sorted")?.unwrap_or(true))),
    ),
    ("com.microsoft::Unique", Many(microsoft_unique)),
];

/// `argmax` takes one dispatch to find the greatest element, but top-k reads a longer row faster.
const SHORT_ROW: usize = 8192;

fn top_k(node: &OnnxNode) -> Result<Vec<Tensor>> {
    // Where the order is left open, the sorted one will do.
    node.ignore(&["sorted"]);
    let x = node.input(0)?;
    let axis = node.axis()?.unwrap_or(-1);
    let largest = node.flag("largest")?.unwrap_or(true);
    let k = if node.opset() < 10 {
        node.int("k")?
    } else {
        node.input_int(1)?
    };
    let k = required("k", k)?;
    let length = x.shape()[x.shape().axis(axis)?];
    ensure!(
        (0..=length as i64).contains(&k),
        "k is {k}, but must be from 0 to {length}"
    );
    let indices = if k == 1 && largest && length <= SHORT_ROW {
        x.argmax(axis)?.unsqueeze(axis)?
    } else {
        x.top_k(axis, k as usize, largest)?
    };
    let values = take_sorted(x, &indices, x.shape().axis(axis)?)?;
    Ok(vec![values, indices])
}

/// Gives the distinct entries, where each first occurs, which of them each entry is, and how often each occurs.
fn unique(node: &OnnxNode, is_sorted: bool) -> Result<Vec<Tensor>> {
    let x = node.input(0)?;
    let (x, axis) = match node.axis()? {
        Some(axis) => (x.clone(), x.shape().axis(axis)?),
        None => (x.reshape([x.shape().elements()])?, 0),
    };
    let length = x.shape()[axis];
    ensure!(
        length < 1 << 31,
        "{} has too many entries to compare",
        x.ty()
    );
    let order: Vec<_> = (0..x.rank())
        .filter(|&other| other != axis)
        .chain([axis])
        .collect();
    // Equal entries have equal ranks, so an entry's rank is the number of its group.
    let mut groups = column_ranks(&flatten(&x.permute(order)?, -1)?)?;
    let count = if length == 0 {
        0
    } else {
        read_count(&groups.max(0)?)? + 1
    };

    let dtype = groups.dtype();
    let per_group = |start: usize| filled(&x, start as u64, dtype, [count]);
    let mut firsts =
        per_group(length)?.scatter(&groups, &positions(&x, length, dtype)?, 0, Some(Min))?;
    if !is_sorted {
        let order = firsts.argsort(0, false)?;
        firsts = firsts.gather(&order, 0)?;
        groups = per_group(0)?
            .scatter(&order, &positions(&x, count, dtype)?, 0, None)?
            .gather(&groups, 0)?;
    }
    let counts = per_group(0)?.scatter(&groups, &filled(&x, 1, dtype, [length])?, 0, Some(Sum))?;
    let entries = x.gather(&firsts, axis as isize)?;
    Ok(vec![
        entries,
        firsts.cast(DType::I64)?,
        groups.cast(DType::I64)?,
        counts.cast(DType::I64)?,
    ])
}

/// It keeps the order of the input, and does not give the first place of each entry.
fn microsoft_unique(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let mut outputs = unique(node, false)?;
    outputs.remove(1);
    Ok(outputs)
}

/// For each column of a matrix, the number of distinct columns that come before it in lexicographic order.
///
/// The ranks in two neighbouring rows make one key, so each sort halves the rows.
fn column_ranks(matrix: &Tensor) -> Result<Tensor> {
    let length = matrix.shape()[1];
    if matrix.shape().elements() == 0 {
        return filled(matrix, 0, index_type(length), [length]);
    }
    let mut ranks = element_ranks(matrix)?;
    while ranks.shape()[0] > 1 {
        let pairs = pad_with_zeros(&ranks.cast(DType::I64)?, 0, [0, ranks.shape()[0] % 2])?;
        let keys = pairs
            .slice_by(0, .., 2)?
            .mul(length as u64)?
            .add(pairs.slice_by(0, 1.., 2)?)?;
        ranks = element_ranks(&keys)?;
    }
    ranks.squeeze(0)
}

/// For each element of a matrix, the number of distinct lesser values in its row. All NaNs count as one.
fn element_ranks(matrix: &Tensor) -> Result<Tensor> {
    let length = matrix.shape()[1];
    let dtype = index_type(length);
    let in_order = AdvancedIndex::along(matrix, &matrix.argsort(1, false)?, 1)?;
    let sorted = in_order.read(matrix)?;
    let earlier = sorted.slice(1, ..length - 1)?;
    let later = sorted.slice(1, 1..)?;
    // NaNs sort last, so nothing new follows one.
    let is_new = later
        .ne(&earlier)?
        .and(earlier.eq(&earlier)?)?
        .cast(dtype)?;
    let ranks = pad_with_zeros(&is_new, 1, [1, 0])?.scan(Sum, 1)?;
    in_order.write(&ranks, &ranks, None)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            (
                "TopK-9 k=2 axis=0",
                "f32[3,1] 1 3 3",
                "f32[2,1] 3 3, i64[2,1] 1 2",
            ),
            (
                "TopK-10",
                "f32[2,2] 1 1 3 NaN, i64[1] 1",
                "f32[2,1] 1 NaN, i64[2,1] 0 1",
            ),
            (
                "TopK-11 largest=0 sorted=0",
                "f32[3] NaN 2 2, i64[1] 1",
                "f32[1] 2, i64[1] 1",
            ),
            ("TopK-11", "u8[2,1] 1 2, i64[1] 0", "u8[2,0], i64[2,0]"),
            (
                "Unique-11",
                "f32[4] NaN 0 NaN -0.0",
                "f32[2] 0 NaN, i64[2] 1 0, i64[4] 1 0 1 0",
            ),
            ("Unique-11", "u8[0,2]", "u8[0], i64[0], i64[0]"),
            (
                "Unique-11 axis=0",
                "u8[2,0]",
                "u8[1,0], i64[1] 0, i64[2] 0 0",
            ),
            (
                "Unique-11 axis=0",
                "u8[3,3] 1 1 9 1 1 2 0 5 5",
                "u8[3,3] 0 5 5 1 1 2 1 1 9, i64[3] 2 1 0",
            ),
            (
                "Unique-11 axis=1 sorted=0",
                "u8[2,3] 2 2 1 5 5 5",
                "u8[2,2] 2 1 5 5, i64[2] 0 2, i64[3] 0 0 1",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[(
            "TopK-11",
            "u8[2] 1 2, i64[1] 3",
            "k is 3, but must be from 0 to 2",
        )]);
    }
}
