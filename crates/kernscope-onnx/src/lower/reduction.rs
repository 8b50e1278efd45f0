//! Operators that combine the elements along axes.

use kernscope_graph::Reduction::{self, Max, Mean, Min, Prod, Sum};
use kernscope_graph::Tensor;
use kernscope_tensor::{Result, ensure};

use super::LoweringFn::One;
use super::node::required;
use super::padding::pad_with;
use super::positions::filled;
use super::{OnnxNode, Table, in_wide_floats};

pub(super) const OPERATORS: Table = &[
    ("ArgMax", One(|node| position(node, Tensor::argmax))),
    ("ArgMin", One(|node| position(node, Tensor::argmin))),
    ("CumProd", One(|node| cumulative(node, Prod))),
    ("CumSum", One(|node| cumulative(node, Sum))),
    (
        "GlobalAveragePool",
        One(|node| global_pool(node.input(0)?, Mean)),
    ),
    (
        "GlobalMaxPool",
        One(|node| global_pool(node.input(0)?, Max)),
    ),
    ("LogCumSumExp", One(log_cum_sum_exp)),
    (
        "ReduceL1",
        One(|node| reduce(node, Sum, &node.input(0)?.abs()?)),
    ),
    (
        "ReduceL2",
        One(|node| in_wide_floats(node.input(0)?, |x| reduce(node, Sum, &x.mul(x)?)?.sqrt())),
    ),
    (
        "ReduceLogSum",
        One(|node| in_wide_floats(node.input(0)?, |x| reduce(node, Sum, x)?.log())),
    ),
    (
        "ReduceLogSumExp",
        One(|node| in_wide_floats(node.input(0)?, |x| log_sum_exp(node, x))),
    ),
    ("ReduceMax", One(|node| reduce(node, Max, node.input(0)?))),
    ("ReduceMean", One(|node| reduce(node, Mean, node.input(0)?))),
    ("ReduceMin", One(|node| reduce(node, Min, node.input(0)?))),
    ("ReduceProd", One(|node| reduce(node, Prod, node.input(0)?))),
    ("ReduceSum", One(reduce_sum)),
    ("ReduceSumSquare", One(sum_square)),
];

/// The opset in which the axes became an input. `ReduceSum` alone made that move earlier.
const AXES_INPUT_SINCE: i64 = 18;

/// The axes that a node reduces, and whether they stay with size one.
struct ReducedAxes {
    axes: Vec<isize>,
    keep_dims: bool,
}

impl ReducedAxes {
    /// Naming no axes means all of them, unless `noop_with_empty_axes` makes it mean none.
    fn of(node: &OnnxNode, axes_input_since: i64) -> Result<Self> {
        let named = node
            .attribute_or_input_ints("axes", 1, axes_input_since)?
            .unwrap_or_default();
        let empty_means_none = node.flag("noop_with_empty_axes")?.unwrap_or(false);
        let rank = node.input(0)?.rank() as isize;
        let axes = match named[..] {
            [] if !empty_means_none => (0..rank).collect(),
            // PyTorch lets a scalar have one axis, and exports it.
            [0 | -1] if rank == 0 => Vec::new(),
            _ => axes_to_reduce(&named, node.input(0)?)?,
        };
        Ok(Self {
            axes,
            keep_dims: node.flag("keepdims")?.unwrap_or(true),
        })
    }

    fn reduce(&self, reduction: Reduction, x: &Tensor) -> Result<Tensor> {
        if self.axes.is_empty() {
            Ok(x.clone())
        } else {
            x.reduce(reduction, &self.axes[..], self.keep_dims)
        }
    }
}

/// An axis that is named twice counts once, as in ONNX Runtime.
pub(super) fn axes_to_reduce(named: &[i64], x: &Tensor) -> Result<Vec<isize>> {
    let mut axes = Vec::new();
    for &axis in named {
        axes.push(x.shape().axis(axis as isize)? as isize);
    }
    axes.sort_unstable();
    axes.dedup();
    Ok(axes)
}

fn reduce(node: &OnnxNode, reduction: Reduction, x: &Tensor) -> Result<Tensor> {
    ReducedAxes::of(node, AXES_INPUT_SINCE)?.reduce(reduction, x)
}

fn reduce_sum(node: &OnnxNode) -> Result<Tensor> {
    ReducedAxes::of(node, 13)?.reduce(Sum, node.input(0)?)
}

fn sum_square(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let wide = x.cast(x.dtype().arithmetic())?;
    reduce(node, Sum, &wide.mul(&wide)?)?.cast(x.dtype())
}

/// The greatest element is taken out first, so that no exponential overflows.
fn log_sum_exp(node: &OnnxNode, x: &Tensor) -> Result<Tensor> {
    let reduced = ReducedAxes::of(node, AXES_INPUT_SINCE)?;
    let kept = ReducedAxes {
        axes: reduced.axes.clone(),
        keep_dims: true,
    };
    let greatest = kept.reduce(Max, x)?;
    // Taking an infinity from itself would give NaN.
    let shift = greatest.is_inf()?.select(0, &greatest)?;
    let sum = reduced.reduce(Sum, &x.sub(&shift)?.exp()?)?;
    sum.log()?.add(shift.reshape(sum.shape())?)
}

/// `ArgMax` or `ArgMin`.
fn position(node: &OnnxNode, find_first: fn(&Tensor, isize) -> Result<Tensor>) -> Result<Tensor> {
    let x = node.input(0)?;
    let axis = node.axis()?.unwrap_or(0);
    let position = if node.flag("select_last_index")?.unwrap_or(false) {
        let last = x.shape()[x.shape().axis(axis)?] as i64 - 1;
        (last - find_first(&x.slice_by(axis, .., -1)?, axis)?)?
    } else {
        find_first(x, axis)?
    };
    if node.flag("keepdims")?.unwrap_or(true) {
        position.unsqueeze(axis)
    } else {
        Ok(position)
    }
}

fn cumulative(node: &OnnxNode, reduction: Reduction) -> Result<Tensor> {
    let x = node.input(0)?;
    let axis = required("axis", node.input_int(1)?)?;
    let axis = x.shape().axis(axis as isize)?;
    let reverse = node.flag("reverse")?.unwrap_or(false);
    let orient = |x: Tensor| {
        if reverse {
            x.slice_by(axis as isize, .., -1)
        } else {
            Ok(x)
        }
    };
    let mut terms = orient(x.clone())?;
    if node.flag("exclusive")?.unwrap_or(false) {
        let neutral = filled(x, reduction.identity(x.dtype()), x.dtype(), [])?;
        terms =
            pad_with(&terms, axis, [1, 0], &neutral)?.slice(axis as isize, ..x.shape()[axis])?;
    }
    orient(terms.scan(reduction, axis as isize)?)
}

/// No one shift keeps the exponentials of all prefixes in range. So this adds in the domain of logarithms, in steps
/// that each double the length of the prefix that an entry covers.
fn log_cum_sum_exp(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let axis = x.shape().axis(node.axis()?.unwrap_or(0))? as isize;
    let length = x.shape()[axis as usize];
    in_wide_floats(x, |x| {
        let mut sums = x.clone();
        let mut covered = 1;
        while covered < length {
            let complete = sums.slice(axis, ..covered)?;
            let earlier = sums.slice(axis, ..length - covered)?;
            let extended = log_add_exp(&earlier, &sums.slice(axis, covered..)?)?;
            sums = Tensor::concat(&[&complete, &extended], axis)?;
            covered *= 2;
        }
        Ok(sums)
    })
}

/// `log(exp(a) + exp(b))`.
fn log_add_exp(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let greater = a.maximum(b)?;
    let excess = a.minimum(b)?.sub(&greater)?.exp()?.log1p()?;
    // Taking an infinity from itself gives NaN.
    greater.is_inf()?.select(&greater, greater.add(excess)?)
}

pub(super) fn global_pool(x: &Tensor, reduction: Reduction) -> Result<Tensor> {
    ensure!(x.rank() >= 2, "{} is not [batch, channels, ...]", x.ty());
    let spatial = ReducedAxes {
        axes: (2..x.rank() as isize).collect(),
        keep_dims: true,
    };
    spatial.reduce(reduction, x)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            (
                "LogCumSumExp-29",
                "f32[5] -inf -inf -1000 500 inf",
                "f32[5] -inf -inf -1000 500 inf",
            ),
            (
                "ReduceSum-11 axes=[0,-1] keepdims=0 __note=1",
                "f32[2] 1 2",
                "f32[] 3",
            ),
            ("ArgMax-13 axis=-1", "f32[1,3] 5 5 1", "i64[1,1] 0"),
            (
                "ArgMax-13 axis=1 keepdims=0 select_last_index=1",
                "f32[1,3] 5 5 1",
                "i64[1] 1",
            ),
            ("ArgMin-13", "i32[2,2] 1 9 3 4", "i64[1,2] 0 1"),
            ("ReduceSum-11 axes=[0] keepdims=0", "f32[] 3", "f32[] 3"),
            (
                "CumProd-26 exclusive=1 reverse=1",
                "i64[3] 0 2 3, i32[] 0",
                "i64[3] 6 3 1",
            ),
            (
                "CumSum-11",
                "f16[3] 2048 1 1, i64[1] -1",
                "f16[3] 2048 2048 2050",
            ),
            ("CumSum-14 exclusive=1", "f32[2,0], i64[] 1", "f32[2,0]"),
            (
                "GlobalAveragePool-7",
                "f32[1,2,2] 1 2 3 5",
                "f32[1,2,1] 1.5 4",
            ),
            ("GlobalMaxPool-7", "f32[1,1,2,2] 1 7 3 5", "f32[1,1,1,1] 7"),
            (
                "ReduceL1-18 noop_with_empty_axes=1",
                "f32[2] -1 2",
                "f32[2] 1 2",
            ),
            ("ReduceL2-13", "f16[2] 3000 4000", "f16[1] 5000"),
            ("ReduceLogSum-13 keepdims=0", "f32[2] 0.25 0.75", "f32[] 0"),
            (
                "ReduceLogSumExp-13 axes=[1] keepdims=0",
                "f32[2,2] 100 100 -inf -inf",
                "f32[2] 100.69315 -inf",
            ),
            ("ReduceMax-20", "f32[2,0], i64[1] 1", "f32[2,1] -inf -inf"),
            (
                "ReduceMean-11 axes=[-1]",
                "f32[2,2] 1 2 3 5",
                "f32[2,1] 1.5 4",
            ),
            (
                "ReduceMean-18 keepdims=0",
                "f32[2,2] 1 2 3 5, i64[1] 0",
                "f32[2] 2 3.5",
            ),
            (
                "ReduceMean-13 axes=[1]",
                "i32[2,2] 2147483647 2147483645 -2147483648 -2147483647",
                "i32[2,1] 2147483646 -2147483647",
            ),
            ("ReduceMean-13", "u8[3] 255 255 254", "u8[1] 254"),
            (
                "ReduceMean-13 axes=[1]",
                "i64[3,2] 9223372036854775807 9223372036854775805 4 -1 -4 1",
                "i64[3,1] 9223372036854775806 1 -1",
            ),
            (
                "ReduceMean-13",
                "u64[2] 18446744073709551615 18446744073709551613",
                "u64[1] 18446744073709551614",
            ),
            ("ReduceMin-20", "bool[2] 1 0", "bool[1] 0"),
            ("ReduceProd-13", "i64[3] 2 3 4", "i64[1] 24"),
            ("ReduceSum-13", "f32[2,1] 1 2, i64[0]", "f32[1,1] 3"),
            (
                "ReduceSum-13 noop_with_empty_axes=1",
                "f32[2] 1 2, i64[0]",
                "f32[2] 1 2",
            ),
            ("ReduceSumSquare-13", "i32[2] 3 4", "i32[1] 25"),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "ReduceMean-13 axes=[1]",
                "f32[1] 1",
                "axis 1 is out of range for the shape [1]",
            ),
            ("ArgMax-13", "f32[0]", "axis 0 of f32[0] is empty"),
        ]);
    }
}
