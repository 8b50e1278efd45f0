//! Finds the codes behind the operands of a product.

use kernscope_graph::{Function, ValueId, View};
use kernscope_tensor::{DType, HostTensor, Layout, Scalar};

use crate::rewrite::matcher::Argument::{self, Number, Value};
use crate::rewrite::matcher::Matcher;

/// A value that is some views of `(codes - zero point) × scale`.
#[derive(Clone, PartialEq)]
pub(super) struct WidenedCodes {
    pub(super) codes: ValueId,
    /// It has the type of the codes, or is an `i32`.
    pub(super) zero_point: Argument,
    /// Only an `f32` value has one. Any other is an `i32`.
    pub(super) scale: Option<Argument>,
    pub(super) views: Vec<View>,
}

/// Constant codes, with a zero point and perhaps a scale for each column.
pub(super) struct ConstantWeights {
    pub(super) codes: HostTensor,
    /// The view of the codes that is the operand.
    pub(super) layout: Layout,
    pub(super) zero_points: Vec<i32>,
    pub(super) scales: Option<Vec<f32>>,
}

impl WidenedCodes {
    pub(super) fn behind(matcher: Matcher<'_>, value: ValueId) -> Option<Self> {
        let (widened, views) = matcher.behind_views(value);
        let mut centred = Value(widened);
        let mut scale = None;
        if matcher.graph.ty(value).dtype == DType::F32 {
            let [floats, factor] = matcher.arguments(Function::Mul, centred)?;
            [centred] = matcher.arguments(Function::Cast(DType::F32), floats)?;
            scale = Some(factor);
        }
        let [wide, zero_point] = matcher
            .arguments(Function::Sub, centred)
            .unwrap_or([centred, Number(0.0)]);
        let codes = narrow_source(matcher, wide)?;
        if matcher.shape(codes) != matcher.shape(widened) {
            return None;
        }
        Some(Self {
            codes,
            zero_point: narrow_source(matcher, zero_point).map_or(zero_point, Value),
            scale,
            views: views.into_iter().cloned().collect(),
        })
    }

    /// Whether all the codes share one scale, and one zero point that is itself a code.
    pub(super) fn is_per_tensor(&self, matcher: Matcher<'_>) -> bool {
        let dtype = matcher.graph.ty(self.codes).dtype;
        let is_code = match self.zero_point {
            Value(value) => matcher.graph.ty(value).dtype == dtype,
            Number(number) => Scalar::Int(number as i128).fits(dtype),
        };
        let is_single = |argument| is_one_number(matcher, argument);
        is_code && is_single(self.zero_point) && self.scale.is_none_or(is_single)
    }

    /// These as weights, if they are constant and vary in their zero points and scales only along `column_axis`.
    pub(super) fn as_weights(
        &self,
        matcher: Matcher<'_>,
        column_axis: usize,
    ) -> Option<ConstantWeights> {
        let (codes, layout) = constant_view(matcher, self.codes)?;
        let layout = self.viewed(layout)?;
        let columns = layout.shape()[column_axis];
        // A broadcast would be stored in full.
        if layout.shape().elements() > codes.shape().elements() {
            return None;
        }
        let per_column = |argument| match argument {
            Number(number) => Some(vec![number; columns]),
            Value(value) => {
                let (constant, layout) = constant_view(matcher, value)?;
                let spread = layout.broadcast(matcher.shape(self.codes)).ok()?;
                along_axis(constant, &self.viewed(spread)?, column_axis)
            }
        };
        let zero_points = per_column(self.zero_point)?;
        let scales = match self.scale {
            Some(scale) => Some(to_f32s(&per_column(scale)?)),
            None => None,
        };
        Some(ConstantWeights {
            codes: codes.clone(),
            layout,
            zero_points: zero_points.iter().map(|&zero| zero as i32).collect(),
            scales,
        })
    }

    fn viewed(&self, layout: Layout) -> Option<Layout> {
        let mut views = self.views.iter();
        views.try_fold(layout, |layout, view| view.apply(&layout).ok()?)
    }
}

pub(super) fn is_one_number(matcher: Matcher<'_>, argument: Argument) -> bool {
    match argument {
        Value(value) => matcher.shape(value).elements() == 1,
        Number(_) => true,
    }
}

/// The 8-bit value of which this is a cast to `i32`.
fn narrow_source(matcher: Matcher<'_>, wide: Argument) -> Option<ValueId> {
    let [Value(narrow)] = matcher.arguments(Function::Cast(DType::I32), wide)? else {
        return None;
    };
    let is_code = matches!(matcher.graph.ty(narrow).dtype, DType::U8 | DType::I8);
    is_code.then_some(narrow)
}

/// The stored constant of which a value is a view, and the layout of that view.
pub(super) fn constant_view(matcher: Matcher<'_>, value: ValueId) -> Option<(&HostTensor, Layout)> {
    let (data, layout) = matcher.storage(value);
    Some((matcher.graph.stored_value(data)?, layout))
}

/// The entries of a view along one axis, if it only repeats them along the others.
pub(super) fn along_axis(constant: &HostTensor, layout: &Layout, axis: usize) -> Option<Vec<f64>> {
    let mut line = layout.clone();
    for other in (0..layout.shape().rank()).filter(|&other| other != axis) {
        if layout.shape()[other] > 1 && layout.strides()[other] != 0 {
            return None;
        }
        line = line.slice(other, 0, 1, 1).ok()?;
    }
    let entries = constant.view(&line).ok()?;
    Some(entries.scalars().map(Scalar::to_f64).collect())
}

pub(super) fn to_f32s(values: &[f64]) -> Vec<f32> {
    values.iter().map(|&value| value as f32).collect()
}
