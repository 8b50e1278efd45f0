//! Tells a user's kernel the settings of an op by name, so that it need not know how ops are represented.

use kernscope_graph::{Attribute, Attributes, Op, Pooling, Slide};
use kernscope_tensor::{Result, bail};

/// The table in the docs of [`WgslKernel::replacing`](crate::WgslKernel::replacing) lists these names.
pub(super) fn op_settings(op: &Op) -> Result<Attributes> {
    let along = |axis: usize| Attributes::new().with("axis", axis as i64);
    Ok(match op {
        Op::Custom(_, attributes) => attributes.clone(),
        Op::Concat { axis }
        | Op::Gather { axis }
        | Op::DynamicUpdateSlice { axis }
        | Op::Softmax { axis }
        | Op::ArgReduce { axis, .. }
        | Op::Scatter {
            axis,
            reduction: None,
        } => along(*axis),
        Op::Scan { axis, reduction }
        | Op::Scatter {
            axis,
            reduction: Some(reduction),
        } => along(*axis).with("reduction", format!("{reduction:?}").as_str()),
        Op::ArgSort { axis, descending } => along(*axis).with("descending", i64::from(*descending)),
        Op::Norm { axis, epsilon, .. } => along(*axis).with("epsilon", epsilon.to_f64() as f32),
        Op::Reduce { axes, .. } => Attributes::new().with("axes", ints(axes.iter().copied())),
        Op::QuantisedMatMul { bits, .. } => Attributes::new().with("bits", *bits as i64),
        Op::Conv { slides, .. } | Op::ConvTranspose { slides, .. } => window(slides),
        Op::Pool {
            pooling: Pooling::Average,
            slides,
            ..
        } => window(slides).with("count_padding", 0),
        Op::Pool {
            pooling: Pooling::AverageWithPadding,
            slides,
            ..
        } => window(slides).with("count_padding", 1),
        Op::Pool {
            pooling: Pooling::Max | Pooling::ArgMax | Pooling::Sum,
            slides,
            ..
        } => window(slides),
        Op::Attention { scoring, .. } => Attributes::new()
            .with("scale", scoring.scale.to_f64() as f32)
            .with("causal", i64::from(scoring.causal)),
        // The types of their inputs and outputs say all.
        Op::Map(_)
        | Op::Bitcast(_)
        | Op::Range { .. }
        | Op::MatMul { .. }
        | Op::NonMaxSuppression { .. } => Attributes::new(),
        // A user's kernel cannot replace these.
        Op::View(_) | Op::Chain { .. } | Op::TensorStatistics => Attributes::new(),
        _ => bail!(Unsupported, "the settings of {} have no names", op.name()),
    })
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
