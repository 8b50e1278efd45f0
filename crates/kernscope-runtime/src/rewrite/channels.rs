//! Stores images with their channels last, from each convolution on.
//!
//! A pixel's channels are then aligned vectors along a convolution's sum, and a batch is only more rows of one
//! matmul. A node that changes is put behind a permuted view with the shape that it had, so those that read it
//! need not change.

use std::collections::HashMap;

use kernscope_graph::{Derivation, Node, Op, Origin, Pooling, Slide, ValueId, View, Weight, ops};
use kernscope_tensor::{Result, Shape, TensorType};

use super::editor::NodeEditor;
use super::matcher::Matcher;
use super::outcome::Replacement;
use super::rewriter::Rewriter;

/// With this many channels, one pass that moves them costs less than gathering them anew for each tap.
const MANY_CHANNELS: usize = 16;

pub(super) fn move_last(rewriter: &mut Rewriter<'_>) -> Result<()> {
    let mut has_moved = false;
    let mut substitutes = HashMap::new();
    for id in rewriter.graph.schedule() {
        let mut editor = rewriter.editor(id);
        substitute_inputs(&mut editor, &substitutes)?;
        if is_movable_convolution(editor.matcher(), editor.node()) {
            move_convolution(&mut editor)?;
            has_moved = true;
        } else if has_moved && gains_by_following(editor.matcher(), editor.node()) {
            follow(&mut editor)?;
        } else if has_moved && let Some(norm) = as_group_norm(editor.matcher(), editor.node()) {
            move_norm(&mut editor, norm)?;
        } else if has_moved && quantises_moved_image(editor.matcher(), editor.node()) {
            substitutes.extend(quantise_as_stored(&mut editor)?);
        }
    }
    Ok(())
}

fn quantises_moved_image(matcher: Matcher<'_>, node: &Node) -> bool {
    matches!(node.op, Op::DynamicQuantise(_)) && is_moved_image(matcher, node.inputs[0])
}

/// Adds a node that quantises the image as it is stored, and pairs each of the old outputs with its substitute. The old
/// node cannot become a view, since it has three outputs.
fn quantise_as_stored(editor: &mut NodeEditor<'_>) -> Result<Vec<(ValueId, ValueId)>> {
    let node = editor.node().clone();
    let image = view_channels_last(editor, node.inputs[0])?;
    let mut outputs = editor.graph.insert(editor.id, node.op, vec![image])?;
    outputs[0] = permute(editor, outputs[0], &inverse(&image_order(rank(editor))))?;
    Ok(node.outputs.into_iter().zip(outputs).collect())
}

fn substitute_inputs(
    editor: &mut NodeEditor<'_>,
    substitutes: &HashMap<ValueId, ValueId>,
) -> Result<()> {
    let node = editor.node();
    let substitute = |input: &ValueId| *substitutes.get(input).unwrap_or(input);
    let inputs: Vec<_> = node.inputs.iter().map(substitute).collect();
    if inputs == node.inputs {
        return Ok(());
    }
    let op = node.op.clone();
    editor.graph.replace(editor.id, op, inputs)
}

/// Whether the value is `[batch, channels, ...]`, and is stored with its channels last.
fn is_moved_image(matcher: Matcher<'_>, value: ValueId) -> bool {
    let shape = matcher.shape(value);
    let is_image = shape.rank() > 2 && shape[1] > 1;
    let (_, layout) = matcher.storage(value);
    is_image && layout.strides()[1] == 1 && !layout.is_contiguous()
}

fn is_movable_convolution(matcher: Matcher<'_>, node: &Node) -> bool {
    let is_convolution = matches!(
        node.op.core(),
        Op::Conv(_) | Op::Int8Conv(_) | Op::ConvTranspose(_)
    );
    let has_elements = |&input: &ValueId| matcher.graph.ty(input).bytes() > 0;
    is_convolution
        && node.inputs.iter().all(has_elements)
        && node
            .op
            .with_channels_last()
            .is_some_and(|op| is_built_in(matcher, &op))
}

fn is_built_in(matcher: Matcher<'_>, op: &Op) -> bool {
    matcher.registry.handles(op) && !matcher.registry.is_overridden(op)
}

fn move_convolution(editor: &mut NodeEditor<'_>) -> Result<()> {
    let op = editor.node().op.clone();
    let mut inputs = editor.node().inputs.clone();
    let channels = editor.shape(inputs[0])[1];
    let filter_shape = editor.shape(inputs[1]).clone();
    let order = filter_order(op.core(), filter_shape.rank());
    let has_taps = filter_shape[2..].iter().any(|&taps| taps > 1);

    let filter = match repacked_constant(editor.matcher(), inputs[1], &order)? {
        Some(repacked) => editor.graph.weight(repacked),
        None if has_taps => permuted_copy(editor, inputs[1], &order)?,
        None => permute(editor, inputs[1], &order)?,
    };
    for epilogue_input in &mut inputs[2..] {
        *epilogue_input = view_channels_last(editor, *epilogue_input)?;
    }

    // A filter of one tap, with no groups and no padding, is a matmul.
    let is_pointwise = |slide: &Slide| slide.size == 1 && slide.before == 0 && slide.after == 0;
    if let Some((conv, matmul)) = ungrouped(&op, channels, filter_shape[1])
        && conv.slides.iter().all(is_pointwise)
        && is_built_in(editor.matcher(), &matmul)
    {
        inputs[0] = strided_pixels(editor, inputs[0], &conv.slides)?;
        inputs[1] = filter;
        return replace_behind_view(editor, matmul, inputs);
    }

    let (_, layout) = editor.matcher().storage(inputs[0]);
    if has_taps && channels >= MANY_CHANNELS && layout.strides()[1] != 1 {
        inputs[0] = store_channels_last(editor, inputs[0])?;
    }
    inputs[1] = permute(editor, filter, &inverse(&order))?;
    replace_behind_view(editor, op.with_channels_last().unwrap_or(op), inputs)
}

/// If the op's core is a convolution with one group, that and the op with the matching matmul in its place.
fn ungrouped(op: &Op, channels: usize, filter_depth: usize) -> Option<(&ops::Conv, Op)> {
    match op.core() {
        Op::Conv(conv) if channels == filter_depth => {
            Some((conv, op.with_core(ops::MatMul.into())))
        }
        Op::Int8Conv(ops::Int8Conv(conv)) if channels == filter_depth * ops::CODES_PER_WORD => {
            Some((conv, op.with_core(ops::Int8MatMul.into())))
        }
        _ => None,
    }
}

/// The filter with its axes in this order, if it is a constant and no broadcast makes it larger than that.
fn repacked_constant(
    matcher: Matcher<'_>,
    filter: ValueId,
    order: &[usize],
) -> Result<Option<Weight>> {
    let (data, layout) = matcher.storage(filter);
    let Origin::Constant(weight) = matcher.graph.origin(data) else {
        return Ok(None);
    };
    if layout.shape().elements() > weight.ty().shape.elements() {
        return Ok(None);
    }
    let layout = layout.permute(order)?;
    let ty = TensorType::new(weight.ty().dtype, layout.shape());
    Ok(Some(Weight::derived(
        ty,
        Derivation::Repack(layout),
        vec![weight.clone()],
    )))
}

/// What a filter of one tap reads, as `[batch, ..., channels]`.
fn strided_pixels(
    editor: &mut NodeEditor<'_>,
    mut x: ValueId,
    slides: &[Slide],
) -> Result<ValueId> {
    for (axis, slide) in (2..).zip(slides) {
        if slide.stride > 1 {
            let size = slide.positions(editor.shape(x)[axis])?;
            x = editor.view(
                x,
                View::Slice {
                    axis,
                    start: 0,
                    size,
                    step: slide.stride as isize,
                },
            )?;
        }
    }
    view_channels_last(editor, x)
}

/// The same image, stored with its channels last by its own producer if that can, and otherwise by a copy.
fn store_channels_last(editor: &mut NodeEditor<'_>, x: ValueId) -> Result<ValueId> {
    if let Origin::Node(producer) = *editor.graph.origin(x)
        && editor.graph.uses(x) == 1
        && can_follow(editor.matcher(), &editor.graph[producer])
    {
        follow(&mut editor.at(producer))?;
        return Ok(x);
    }
    let order = image_order(editor.shape(x).rank());
    let copy = permuted_copy(editor, x, &order)?;
    permute(editor, copy, &inverse(&order))
}

/// Whether the node can store its result with the channels last.
fn can_follow(matcher: Matcher<'_>, node: &Node) -> bool {
    let has_choice = match &node.op {
        Op::Pool(pool) => pool.pooling != Pooling::ArgMax,
        Op::Resample(resample) => resample.axes.start >= 2,
        Op::Map(_) | Op::Concat(_) => true,
        _ => false,
    };
    has_choice && is_built_in(matcher, &node.op)
}

/// Whether the node can keep the channels last, and would otherwise move those of a whole image back.
fn gains_by_following(matcher: Matcher<'_>, node: &Node) -> bool {
    let has_channels_last = |&input: &ValueId| {
        let shape = matcher.shape(input);
        let is_broadcast = matches!(node.op, Op::Map(_)) && shape != matcher.shape(node.outputs[0]);
        !is_broadcast && is_moved_image(matcher, input)
    };
    can_follow(matcher, node) && node.inputs.iter().any(has_channels_last)
}

/// Makes a node that [can](can_follow) store its result with the channels last.
fn follow(editor: &mut NodeEditor<'_>) -> Result<()> {
    let mut op = editor.node().op.clone();
    let mut inputs = editor.node().inputs.clone();
    if let Some(pool) = op.with_channels_last() {
        return replace_behind_view(editor, pool, inputs);
    }
    if let Op::Resample(resample) = &mut op {
        resample.axes = resample.axes.start - 1..resample.axes.end - 1;
        inputs[0] = view_channels_last(editor, inputs[0])?;
        return replace_behind_view(editor, op, inputs);
    }
    if let Op::Concat(concat) = &mut op {
        concat.axis = inverse(&image_order(rank(editor)))[concat.axis];
    }
    for input in &mut inputs {
        *input = view_channels_last(editor, *input)?;
    }
    replace_behind_view(editor, op, inputs)
}

/// A norm of images whose channels are last, as the op that keeps them there.
struct MovedNorm {
    op: Op,
    /// The first axis of the pixels: 2 in `[batch, channels, ...]`, and 3 in `[batch, groups, channels, ...]`.
    pixel_axis: usize,
}

fn as_group_norm(matcher: Matcher<'_>, node: &Node) -> Option<MovedNorm> {
    let &Op::Norm(ops::Norm {
        axis: 2,
        centered: true,
        epsilon,
    }) = node.op.core()
    else {
        return None;
    };
    let shape = matcher.shape(node.outputs[0]);
    let (_, layout) = matcher.storage(node.inputs[0]);
    if layout.shape() != shape || layout.is_contiguous() || shape.elements() == 0 {
        return None;
    }
    let channel_axis = (1..=2).find(|&axis| shape[axis] > 1 && layout.strides()[axis] == 1)?;
    let pixel_axis = channel_axis + 1;
    // The pixels become one axis, so no input may be broadcast along only some of theirs.
    let pixels = &shape[pixel_axis..];
    let has_all_pixels_or_one = |&input: &ValueId| {
        let sides = &with_rank(matcher.shape(input), shape.rank())[pixel_axis..];
        sides == pixels || sides.iter().all(|&side| side == 1)
    };
    let op = node.op.with_core(ops::GroupNorm { epsilon }.into());
    let can_move = !pixels.is_empty()
        && node.inputs.iter().all(has_all_pixels_or_one)
        && is_built_in(matcher, &node.op)
        && is_built_in(matcher, &op);
    can_move.then_some(MovedNorm { op, pixel_axis })
}

fn move_norm(editor: &mut NodeEditor<'_>, norm: MovedNorm) -> Result<()> {
    let shape = editor.shape(editor.output()).clone();
    let pixels_second = [0, 3, 1, 2];
    let mut inputs = editor.node().inputs.clone();
    for input in &mut inputs {
        let sizes = with_rank(editor.shape(*input), shape.rank());
        let members = sizes[2..norm.pixel_axis].iter().product();
        let pixels = sizes[norm.pixel_axis..].iter().product();
        let grouped = editor.reshape(*input, [sizes[0], sizes[1], members, pixels])?;
        *input = permute(editor, grouped, &pixels_second)?;
    }
    let result = editor.add(norm.op, inputs)?;
    editor.move_reason(editor.output(), result);
    let pixels_last = permute(editor, result, &inverse(&pixels_second))?;
    editor.replace(Replacement::new(View::Reshape(shape), vec![pixels_last]))
}

/// Makes the node a view of `op`, whose result has the channels last.
fn replace_behind_view(editor: &mut NodeEditor<'_>, op: Op, inputs: Vec<ValueId>) -> Result<()> {
    let result = editor.add(op, inputs)?;
    editor.move_reason(editor.output(), result);
    let channels_first = View::Permute(inverse(&image_order(rank(editor))));
    editor.replace(Replacement::new(channels_first, vec![result]))
}

/// A view of a value that broadcasts to the node's result, with that result's channels last.
fn view_channels_last(editor: &mut NodeEditor<'_>, value: ValueId) -> Result<ValueId> {
    let rank = rank(editor);
    let full_rank = with_rank(editor.shape(value), rank);
    let value = editor.reshape(value, full_rank)?;
    permute(editor, value, &image_order(rank))
}

/// The shape with the leading ones that broadcasting would give it.
fn with_rank(shape: &Shape, rank: usize) -> Vec<usize> {
    [&vec![1; rank - shape.rank()], &shape[..]].concat()
}

fn permuted_copy(editor: &mut NodeEditor<'_>, value: ValueId, order: &[usize]) -> Result<ValueId> {
    let permuted = permute(editor, value, order)?;
    editor.add(Op::COPY, vec![permuted])
}

fn permute(editor: &mut NodeEditor<'_>, value: ValueId, order: &[usize]) -> Result<ValueId> {
    editor.view(value, View::Permute(order.to_vec()))
}

fn rank(editor: &NodeEditor<'_>) -> usize {
    editor.shape(editor.output()).rank()
}

/// The axes of `[batch, channels, ...]` as `[batch, ..., channels]`.
fn image_order(rank: usize) -> Vec<usize> {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

/// The axes of a filter as `[taps..., channels, filters]`, which is the right operand of a matmul.
fn filter_order(convolution: &Op, rank: usize) -> Vec<usize> {
    let channels_and_filters = match convolution {
        Op::ConvTranspose(_) => [0, 1],
        _ => [1, 0],
    };
    (2..rank).chain(channels_and_filters).collect()
}

fn inverse(order: &[usize]) -> Vec<usize> {
    let mut axes: Vec<_> = (0..order.len()).collect();
    axes.sort_by_key(|&axis| order[axis]);
    axes
}
