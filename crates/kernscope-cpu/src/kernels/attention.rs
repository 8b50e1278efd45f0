//! Attention, from the kernels for its parts. Nothing between them is rounded to a 16-bit float.

use kernscope_graph::{Arg, Expr, Function, Op, Scoring, View, ops};
use kernscope_tensor::{HostTensor, Result, Scalar, TensorType};

use super::elements::{element, generate};
use super::{elementwise, matmul, movement, rows};

pub(super) fn attention(
    op: &ops::Attention,
    inputs: &[HostTensor],
    ty: &TensorType,
) -> Result<HostTensor> {
    let scoring = &op.scoring;
    let inputs = if scoring.has_ranges {
        &without_unseen_keys(inputs)?
    } else {
        inputs
    };
    let q = widen_and_scale(&inputs[0], scoring.query_scale)?;
    let k = widen_and_scale(&inputs[1], scoring.key_scale)?;
    let v = inputs[2].cast(q.dtype())?;

    let transposed_keys = move_axis_back(&k, k.shape().rank() - 1, 1)?;
    let dot_products = multiply(&q, &transposed_keys)?;
    let weights = match dot_products.shape().elements() {
        0 => dot_products,
        _ => weigh(dot_products, &inputs[3..], scoring)?,
    };
    let result = multiply(&weights, &v)?;
    move_axis_back(&result, result.shape().rank() - 2, op.heads)?.cast(ty.dtype)
}

/// The inputs of attention with ranges, cut to the keys that any query sees. In a padded cache those may be few.
fn without_unseen_keys(inputs: &[HostTensor]) -> Result<Vec<HostTensor>> {
    let ranges = &inputs[inputs.len() - 1];
    let bounds = ranges.to_vec::<i32>()?;
    let key_shape = inputs[1].shape();
    let keys = key_shape[key_shape.rank() - 2];
    let within_keys = |bound: &i32| usize::try_from(*bound).unwrap_or(0).min(keys);
    let first = bounds.iter().map(within_keys).min().unwrap_or(0);
    let end = bounds.iter().map(within_keys).max().unwrap_or(0);
    if first == end || end - first == keys {
        return Ok(inputs.to_vec());
    }

    let cut = |x: &HostTensor, axes_after_keys: usize| match x
        .shape()
        .rank()
        .checked_sub(axes_after_keys + 1)
    {
        Some(axis) if x.shape()[axis] == keys => {
            let slice = View::Slice {
                axis,
                start: first,
                size: end - first,
                step: 1,
            };
            movement::view(&slice, x)
        }
        _ => Ok(x.clone()),
    };
    let mut seen = vec![inputs[0].clone(), cut(&inputs[1], 1)?, cut(&inputs[2], 1)?];
    for mask in &inputs[3..inputs.len() - 1] {
        seen.push(cut(mask, 0)?);
    }
    let shifted: Vec<_> = bounds
        .iter()
        .map(|bound| (within_keys(bound) - first) as i32)
        .collect();
    seen.push(HostTensor::new(&shifted, ranges.shape().clone())?);
    Ok(seen)
}

fn widen_and_scale(x: &HostTensor, factor: Scalar) -> Result<HostTensor> {
    let wide = x.cast(x.dtype().arithmetic())?;
    if factor.to_f64() == 1.0 {
        return Ok(wide);
    }
    let scale = Expr::IDENTITY.then(Function::Mul, Arg::Constant(factor, wide.dtype()));
    elementwise::map(&scale, std::slice::from_ref(&wide), wide.ty())
}

/// `rest` holds the masks, and then any ranges of keys.
fn weigh(dot_products: HostTensor, rest: &[HostTensor], scoring: &Scoring) -> Result<HostTensor> {
    let ty = dot_products.ty().clone();
    let key_axis = ty.shape.rank() - 1;
    let queries = ty.shape[key_axis - 1];
    let keys = ty.shape[key_axis];
    let (masks, ranges) = if scoring.has_ranges {
        let pairs = View::Broadcast(ty.shape.with(key_axis, 2));
        let (masks, ranges) = rest.split_at(rest.len() - 1);
        let ranges = movement::view(&pairs, &ranges[0])?.to_vec::<i32>()?;
        (masks, Some(ranges))
    } else {
        (rest, None)
    };
    let is_hidden = |index: usize| {
        let row = index / keys;
        let key = index % keys;
        match &ranges {
            Some(ranges) => !(ranges[2 * row]..ranges[2 * row + 1]).contains(&(key as i32)),
            None => scoring.causal && key > row % queries,
        }
    };

    let inputs = [&[dot_products], masks].concat();
    let mut scores = elementwise::map(&scoring.expr(ty.dtype), &inputs, &ty)?;
    if scoring.causal || scoring.has_ranges {
        let hidden = if scoring.causal && scoring.has_masks() {
            f32::MIN
        } else {
            f32::NEG_INFINITY
        };
        let score = |index: usize| {
            if is_hidden(index) {
                hidden.into()
            } else {
                element(&scores, index)
            }
        };
        scores = generate(&ty, || score)?;
    }
    let weights = rows::softmax(&scores, key_axis)?;
    if !scoring.zero_nan && !scoring.has_ranges {
        return Ok(weights);
    }
    // The softmax of an empty range is NaN.
    let weight_or_zero = |index| match element(&weights, index) {
        _ if scoring.has_ranges && is_hidden(index) => 0.0.into(),
        weight if scoring.zero_nan && weight.to_f64().is_nan() => 0.0.into(),
        weight => weight,
    };
    generate(&ty, || weight_or_zero)
}

fn multiply(a: &HostTensor, b: &HostTensor) -> Result<HostTensor> {
    let ty = Op::from(ops::MatMul)
        .infer(&[a.ty().clone(), b.ty().clone()])?
        .swap_remove(0);
    match ty.bytes() {
        0 => HostTensor::from_bytes(ty, Vec::new()),
        _ => matmul::matmul(a, b, &ty),
    }
}

fn move_axis_back(x: &HostTensor, axis: usize, places: usize) -> Result<HostTensor> {
    movement::view(&View::moving(axis, axis - places, x.shape().rank()), x)
}
