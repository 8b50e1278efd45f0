//! Attention, from the kernels for its parts. Nothing between them is rounded to a 16-bit float.

use kernscope_graph::{Expr, Op, Scoring, View};
use kernscope_tensor::{HostTensor, Result, Scalar};

use super::{element, elementwise, evaluate, generate, rows};

pub(super) fn attention(
    inputs: &[HostTensor],
    scoring: &Scoring,
    heads: usize,
) -> Result<HostTensor> {
    let dtype = inputs[0].dtype().arithmetic();
    let [q, k, v] = [0, 1, 2].map(|index| &inputs[index]);
    let transposed = move_back(&k.cast(dtype)?, k.shape().rank() - 1, 1)?;
    let products = product(q.cast(dtype)?, transposed)?;
    let weights = if products.shape().elements() == 0 {
        products
    } else {
        weigh(products, &inputs[3..], scoring)?
    };
    let result = product(weights, v.cast(dtype)?)?;
    move_back(&result, result.shape().rank() - 2, heads)
}

fn weigh(products: HostTensor, others: &[HostTensor], scoring: &Scoring) -> Result<HostTensor> {
    let ty = products.ty().clone();
    let last = products.shape().rank() - 1;
    let queries = ty.shape[last - 1];
    let keys = ty.shape[last];
    let mut scores = elementwise::map(
        &scoring.expr(ty.dtype),
        &[&[products], others].concat(),
        &ty,
    )?;
    if scoring.causal {
        let is_later = |at| at % keys > at / keys % queries;
        scores = generate(&ty, || {
            |at| {
                if is_later(at) {
                    f32::MIN.into()
                } else {
                    element(&scores, at)
                }
            }
        })?;
    }
    let weights = rows::softmax(&scores, last)?;
    if !scoring.zero_nan {
        return Ok(weights);
    }
    let or_zero = |weight: Scalar| {
        if weight.to_f64().is_nan() {
            0.0.into()
        } else {
            weight
        }
    };
    generate(&ty, || |at| or_zero(element(&weights, at)))
}

fn product(a: HostTensor, b: HostTensor) -> Result<HostTensor> {
    Ok(evaluate(
        &Op::MatMul {
            epilogue: Expr::IDENTITY,
        },
        &[a, b],
    )?
    .swap_remove(0))
}

fn move_back(x: &HostTensor, axis: usize, places: usize) -> Result<HostTensor> {
    let view = View::moving(axis, axis - places, x.shape().rank());
    Ok(evaluate(&Op::View(view), std::slice::from_ref(x))?.swap_remove(0))
}
