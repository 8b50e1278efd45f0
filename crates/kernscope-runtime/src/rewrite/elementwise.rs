//! Fuses an elementwise op into the kernel that produces one of its inputs.

use kernscope_graph::{Arg, Expr, Node, Op, ValueId, View};
use kernscope_tensor::{Layout, Shape};

use super::editor::NodeEditor;
use super::matcher::Matcher;
use super::outcome::Decline::{Because, NoMatch};
use super::outcome::{Outcome, Replacement};

/// With its output, a fused kernel stays within WebGPU's eight storage buffers.
pub(super) const MAX_KERNEL_INPUTS: usize = 7;
/// The inputs of one expression, which as an epilogue leave room for the two operands of a matmul.
const MAX_EXPR_INPUTS: usize = 6;
/// A matmul inlines its epilogue once for each result of a thread, so a long one is slow to compile.
const MAX_TERMS: usize = 24;

/// An expression, and the values that are its inputs.
#[derive(Clone, Copy)]
pub(super) struct BoundExpr<'a> {
    pub(super) expr: &'a Expr,
    pub(super) inputs: &'a [ValueId],
}

/// Absorbs an elementwise producer.
pub(super) fn merge_maps(matcher: Matcher<'_>, node: &Node) -> Outcome<Replacement> {
    let map = as_map(node)?;
    first_fusable_input(matcher, node, |input| match matcher.graph.producer(input) {
        Some(producer) if matches!(producer.op, Op::Map(_)) => {
            ensure_fusable(matcher, node, input)?;
            append(producer, input, map)
        }
        _ => Err(NoMatch),
    })
}

/// Becomes the end of a producer's epilogue.
pub(super) fn into_epilogue(matcher: Matcher<'_>, node: &Node) -> Outcome<Replacement> {
    let map = as_map(node)?;
    first_fusable_input(matcher, node, |input| match matcher.graph.producer(input) {
        Some(producer) if producer.op.is_fusable() || matches!(producer.op, Op::Map(_)) => {
            ensure_fusable(matcher, node, input)?;
            append(producer, input, map)
        }
        _ => Err(NoMatch),
    })
}

/// Fuses with a producer behind reshapes, by working in that producer's shape and reshaping afterwards.
///
/// This rule comes last and looks at every input, so its reasons are those that a profile shows.
pub(super) fn across_reshapes(editor: &mut NodeEditor<'_>) -> Outcome<()> {
    let matcher = editor.matcher();
    let node = editor.node();
    let expr = as_map(node)?.expr.clone();
    let (result, reshapes) = first_fusable_input(matcher, node, |input| {
        ensure_fusable(matcher, node, input)?;
        let (result, _) = matcher.behind_views(input);
        let reshapes = inputs_in_shape_of(matcher, node, input, result)?;
        // The limits are checked before any node is added, so that another input can still be tried.
        let inputs: Vec<_> = reshapes.iter().map(|&(value, _)| value).collect();
        let producer = matcher.graph.producer(result).ok_or(NoMatch)?;
        append(
            producer,
            result,
            BoundExpr {
                expr: &expr,
                inputs: &inputs,
            },
        )?;
        Ok((result, reshapes))
    })?;

    let mut inputs = Vec::new();
    for (input, shape) in reshapes {
        inputs.push(editor.reshape(input, shape)?);
    }
    let producer = editor.graph.producer(result).ok_or(NoMatch)?;
    let fused = append(
        producer,
        result,
        BoundExpr {
            expr: &expr,
            inputs: &inputs,
        },
    )?;
    let fused_result = editor.replace_and_reshape(fused)?;
    editor.move_reason(result, fused_result);
    Ok(())
}

fn as_map(node: &Node) -> Outcome<BoundExpr<'_>> {
    match &node.op {
        Op::Map(expr) => Ok(BoundExpr {
            expr,
            inputs: &node.inputs,
        }),
        _ => Err(NoMatch),
    }
}

/// The first success of `attempt` on the node's inputs. Failing that, its reason for the largest input, which is
/// the one whose way through memory would be worth saving.
fn first_fusable_input<T>(
    matcher: Matcher<'_>,
    node: &Node,
    attempt: impl Fn(ValueId) -> Outcome<T>,
) -> Outcome<T> {
    let mut decline = NoMatch;
    let mut largest = None;
    for &input in &node.inputs {
        let size = Some(matcher.shape(input).elements());
        match attempt(input) {
            Err(NoMatch) => {}
            Err(Because(reason)) => {
                if size > largest {
                    largest = size;
                    decline = Because(reason);
                }
            }
            outcome => return outcome,
        }
    }
    Err(decline)
}

/// Checks that the kernel behind an input of `node` can take on the node's work, and that nothing is then computed
/// twice. Between the two there may be reshapes.
fn ensure_fusable(matcher: Matcher<'_>, node: &Node, input: ValueId) -> Outcome<()> {
    let (result, views) = matcher.behind_views(input);
    let producer = matcher.graph.producer(result).ok_or(NoMatch)?;
    let name = producer.op.name();
    let reason = if matcher.registry.is_overridden(&producer.op) {
        format!("a registered kernel computes the {name} before it")
    } else if !producer.op.is_fusable() && !matches!(producer.op, Op::Map(_)) {
        format!("the {name} before it takes no further work")
    } else if !matcher.is_only_user(node, input) || is_shared_behind_views(matcher, input) {
        format!("the result of the {name} before it is also used elsewhere")
    } else if views.iter().any(|view| !matches!(view, View::Reshape(_))) {
        format!("the result of the {name} before it is first transposed, sliced or broadcast")
    } else if matcher.shape(input) != matcher.shape(node.outputs[0]) {
        format!(
            "it broadcasts the result of the {name} before it, which would be computed many times"
        )
    } else {
        return Ok(());
    };
    Err(Because(reason))
}

/// Whether anything of which this value is a view has another use.
fn is_shared_behind_views(matcher: Matcher<'_>, mut value: ValueId) -> bool {
    while let Some((_, viewed)) = matcher.view(value) {
        if matcher.graph.uses(viewed) > 1 {
            return true;
        }
        value = viewed;
    }
    false
}

/// Each input of the node, with the shape that it must take if the node works on `result` in place of `reshaped`.
fn inputs_in_shape_of(
    matcher: Matcher<'_>,
    node: &Node,
    reshaped: ValueId,
    result: ValueId,
) -> Outcome<Vec<(ValueId, Shape)>> {
    let from = matcher.shape(reshaped);
    let to = matcher.shape(result);
    let mut inputs = Vec::new();
    for &input in &node.inputs {
        if input == reshaped {
            inputs.push((result, to.clone()));
        } else if let Some(shape) = rebroadcast_shape(matcher, input, from, to) {
            inputs.push((input, shape));
        } else {
            let name = matcher.graph.producer(result).ok_or(NoMatch)?.op.name();
            return Err(Because(format!(
                "the result of the {name} before it is first reshaped"
            )));
        }
    }
    Ok(inputs)
}

/// The shape in which `input` broadcasts to `to` as it did to `from`, if it can take that without a copy.
pub(super) fn rebroadcast_shape(
    matcher: Matcher<'_>,
    input: ValueId,
    from: &Shape,
    to: &Shape,
) -> Option<Shape> {
    let broadcast = Layout::contiguous(matcher.shape(input))
        .broadcast(from)
        .ok()?;
    let reshaped = broadcast.reshape(to).ok()??;
    let axes = to.iter().zip(reshaped.strides());
    let shape: Shape = axes
        .map(|(&size, &stride)| if stride == 0 { 1 } else { size })
        .collect();
    let (_, layout) = matcher.storage(input);
    let is_view = matches!(layout.reshape(&shape), Ok(Some(_)));
    is_view.then_some(shape)
}

/// The op that does the work of `producer`, whose output is `result`, and then applies `map`.
fn append(producer: &Node, result: ValueId, map: BoundExpr<'_>) -> Outcome<Replacement> {
    let too_large = || {
        Because(format!(
            "with the {} before it, it would pass {MAX_TERMS} functions, {MAX_EXPR_INPUTS} elementwise inputs \
             or {MAX_KERNEL_INPUTS} inputs in all",
            producer.op.name()
        ))
    };
    if let Ok(first) = as_map(producer) {
        let (expr, inputs) = compose(first, map, result).ok_or_else(too_large)?;
        return Ok(Replacement::new(expr, inputs));
    }
    let groups = producer.op.group_inputs(&producer.inputs);
    // `result` holds the place of the epilogue's input 0, which is no input of the op.
    let epilogue = BoundExpr {
        expr: producer.op.epilogue(),
        inputs: &[&[result], groups.epilogue].concat(),
    };
    let (expr, epilogue_inputs) = compose(epilogue, map, result).ok_or_else(too_large)?;
    let inputs = [groups.prologue, groups.core, &epilogue_inputs[1..]].concat();
    if inputs.len() > MAX_KERNEL_INPUTS {
        return Err(too_large());
    }
    let op = producer.op.with_epilogue(expr).ok_or(NoMatch)?;
    Ok(Replacement::new(op, inputs))
}

/// `second` with `first` in place of its input `between`, unless that is past the limits for an expression.
///
/// The inputs come without repeats, and start with those of `first`.
pub(super) fn compose(
    first: BoundExpr<'_>,
    second: BoundExpr<'_>,
    between: ValueId,
) -> Option<(Expr, Vec<ValueId>)> {
    let other_inputs = second.inputs.iter().filter(|&&input| input != between);
    let mut inputs = Vec::new();
    for &input in first.inputs.iter().chain(other_inputs) {
        if !inputs.contains(&input) {
            inputs.push(input);
        }
    }
    let arg_for = |value: ValueId| {
        inputs
            .iter()
            .position(|&input| input == value)
            .map(Arg::Input)
    };
    let first_args: Vec<_> = first
        .inputs
        .iter()
        .copied()
        .map(arg_for)
        .collect::<Option<_>>()?;

    let mut expr = Expr::IDENTITY;
    let first_result = expr.append(first.expr, |index| first_args[index]);
    let second_arg = |&value: &ValueId| {
        if value == between {
            Some(first_result)
        } else {
            arg_for(value)
        }
    };
    let second_args: Vec<_> = second
        .inputs
        .iter()
        .map(second_arg)
        .collect::<Option<_>>()?;
    expr.append(second.expr, |index| second_args[index]);

    let fits = inputs.len() <= MAX_EXPR_INPUTS && expr.terms().len() <= MAX_TERMS;
    fits.then_some((expr, inputs))
}
