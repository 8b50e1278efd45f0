//! Resampling along one or two axes by tables, which is what padding and resizing have in common.

use std::ops::Range;

use kernscope_tensor::{DType, Result, TensorType, ensure};

use super::attributes::{Attributes, int_list};
use super::checks::{ensure_axis, ensure_floats, wrong_count};
use super::cost::{self, Cost};
use super::definition::{Definition, InputAxes, OpKind, Rounding, Signature, cut_first};

/// Gives one axis, or two neighbouring ones, new entries that are copies or weighted sums of the old.
///
/// The first input is followed by a table of `i32` indices for each axis, `[taps, new length]`. What follows those
/// depends on `weighted`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resample {
    /// The axes.
    pub axes: Range<usize>,
    /// If so, the weights of each table's taps follow, and an index outside its axis stands for the nearer end. If
    /// not, each table has one tap, and a scalar follows, which an index outside its axis gives.
    pub weighted: bool,
}

impl Resample {
    /// The most taps of an element of the result. With two axes, their numbers multiply.
    pub const MAX_TAPS: usize = 16;

    /// The tables of indices among the inputs, and the inputs after them.
    pub fn tables<'a, T>(&self, inputs: &'a [T]) -> (&'a [T], &'a [T]) {
        inputs[1..].split_at(self.axes.len())
    }
}

impl Definition for Resample {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["Resample"]
    }

    fn signature(&self) -> Signature<'_> {
        let kind = if self.weighted {
            OpKind::Other
        } else {
            OpKind::Movement
        };
        Signature::new("Resample", kind, &["x"])
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
            .with("axes", int_list(self.axes.clone()))
            .with("weighted", i64::from(self.weighted))
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let count = self.axes.len();
        ensure!(
            (1..=2).contains(&count),
            "it takes one axis or two, not {count}"
        );
        let after_tables = if self.weighted { count } else { 1 };
        if inputs.len() != 1 + count + after_tables {
            return Err(wrong_count("Resample", inputs));
        }
        let x = &inputs[0];
        let (tables, rest) = self.tables(inputs);
        let mut max_taps = if self.weighted { Self::MAX_TAPS } else { 1 };
        let mut shape = x.shape.clone();
        for (axis, table) in self.axes.clone().zip(tables) {
            ensure_axis(x, axis)?;
            ensure!(
                (1..1 << 31).contains(&x.shape[axis]),
                "axis {axis} of {x} is empty, or past the limit of 2^31"
            );
            let is_table = table.dtype == DType::I32
                && table.shape.rank() == 2
                && (1..=max_taps).contains(&table.shape[0]);
            ensure!(
                is_table,
                "{table} is not i32[taps, length] with 1 to {max_taps} taps"
            );
            max_taps /= table.shape[0];
            shape = shape.with(axis, table.shape[1]);
        }
        if self.weighted {
            ensure_floats(x)?;
            for (table, weights) in tables.iter().zip(rest) {
                let wanted = TensorType::new(x.dtype.arithmetic(), &table.shape);
                ensure!(
                    *weights == wanted,
                    "the weights are {weights}, not {wanted}"
                );
            }
        } else {
            let fill = &rest[0];
            ensure!(
                *fill == TensorType::new(x.dtype, []),
                "{fill} is not one element for {x}"
            );
        }
        Ok(vec![TensorType::new(x.dtype, shape)])
    }

    /// Where the result is much smaller than the input, most entries are never read.
    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let (tables, _) = self.tables(inputs);
        let taps: usize = tables.iter().map(|table| table.shape[0]).product();
        let flops = cost::per_element(&outputs[0], if self.weighted { 2 * taps } else { 0 });
        let written = cost::bytes(outputs);
        let read = cost::bytes(&inputs[..1]).min(written.saturating_mul(taps as u64));
        Cost::new(
            flops,
            read.saturating_add(written)
                .saturating_add(cost::bytes(&inputs[1..])),
        )
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        if self.weighted {
            Rounding::PerElement
        } else {
            Rounding::Exact
        }
    }

    fn cut(&self, inputs: &[TensorType], _: usize, axis: usize) -> Option<InputAxes> {
        if !self.axes.contains(&axis) {
            return Some(cut_first(inputs, axis));
        }
        let table = 1 + axis - self.axes.start;
        let mut axes = vec![None; inputs.len()];
        axes[table] = Some(1);
        if self.weighted {
            axes[table + self.axes.len()] = Some(1);
        }
        Some(axes)
    }
}
