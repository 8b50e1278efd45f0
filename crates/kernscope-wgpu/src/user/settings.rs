//! Tells a user's kernel the settings of an op by name, so that it need not know how ops are represented.

use kernscope_graph::{Attribute, Attributes, Op, Pooling, Reduction, Slide};

/// The table in the docs of [`WgslKernel::replacing`](super::WgslKernel::replacing) lists these names.
pub(super) fn of(op: &Op) -> Attributes {
    let none = Attributes::new();
    let along = |axis: usize| Attributes::new().with("axis", axis as i64);
    match op {
        Op::Custom(_, attributes) => attributes.clone(),
        Op::Concat { axis }
        | Op::Gather { axis }
        | Op::DynamicUpdateSlice { axis }
        | Op::Softmax { axis } => along(*axis),
        Op::ArgReduce { axis, .. }
        | Op::Scatter {
            axis,
            reduction: None,
        } => along(*axis),
        Op::Scan { axis, reduction }
        | Op::Scatter {
            axis,
            reduction: Some(reduction),
        } => along(*axis).with("reduction", name_of(*reduction)),
        Op::ArgSort { axis, descending } => along(*axis).with("descending", i64::from(*descending)),
        Op::Norm { axis, epsilon, .. } => along(*axis).with("epsilon", epsilon.to_f64() as f32),
        Op::Reduce { axes, .. } => none.with("axes", ints(axes.iter().copied())),
        Op::QuantisedMatMul { bits, .. } => none.with("bits", *bits as i64),
        Op::Conv { slides, .. } | Op::ConvTranspose { slides, .. } => window(slides),
        Op::Pool {
            pooling: pooling @ (Pooling::Average | Pooling::AverageWithPadding),
            slides,
            ..
        } => window(slides).with(
            "count_padding",
            i64::from(*pooling == Pooling::AverageWithPadding),
        ),
        Op::Pool { slides, .. } => window(slides),
        Op::Attention { scoring, .. } => none
            .with("scale", scoring.scale.to_f64() as f32)
            .with("causal", i64::from(scoring.causal)),
        _ => none,
    }
}

fn window(slides: &[Slide]) -> Attributes {
    let each = |field: fn(&Slide) -> usize| ints(slides.iter().map(field));
    Attributes::new()
        .with("size", each(|slide| slide.size))
        .with("stride", each(|slide| slide.stride))
        .with("dilation", each(|slide| slide.dilation))
        .with("padding_before", each(|slide| slide.before))
        .with("padding_after", each(|slide| slide.after))
}

fn ints(values: impl Iterator<Item = usize>) -> Attribute {
    Attribute::Ints(values.map(|value| value as i64).collect())
}

fn name_of(reduction: Reduction) -> &'static str {
    match reduction {
        Reduction::Prod => "Prod",
        Reduction::Max => "Max",
        Reduction::Min => "Min",
        _ => "Sum",
    }
}
