//! Type inference: the one place where an op's inputs and attributes are validated.

use kernscope_tensor::{DType, Error, Layout, Result, Shape, TensorType, bail, ensure, error};

use super::window::slide_over;
use super::{Expr, Function, Op, Pooling, Reduction, Scoring, Slide};

impl Op {
    /// The types of the op's outputs. A kernel may rely on everything that this accepts being sound.
    pub fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        inputs.iter().try_for_each(|input| input.shape.check())?;
        let outputs = if let Self::Custom(custom, attributes) = self {
            let names = custom.input_names();
            ensure!(
                inputs.len() == names.len(),
                "it takes the inputs {names:?}, but got {}",
                inputs.len()
            );
            let outputs = custom.infer(inputs, attributes)?;
            ensure!(!outputs.is_empty(), "its shape rule gave no output");
            outputs
        } else {
            let (own, extra) = self.split_inputs(inputs);
            let mut result = self.infer_own(own)?;
            if self.has_channels_last() {
                result.shape = Layout::contiguous(&result.shape)
                    .move_to_end(&[1])?
                    .shape()
                    .clone();
            }
            vec![match self.epilogue() {
                Some(epilogue) => after_epilogue(epilogue, result, extra)?,
                None => result,
            }]
        };
        outputs.iter().try_for_each(|output| output.shape.check())?;
        Ok(outputs)
    }

    /// The error with which a kernel reports an index of type `dtype` that an axis does not have.
    pub fn index_error(index: i128, dtype: DType, length: usize) -> Error {
        // So large an unsigned index is nearly always a negative number that was cast.
        let signed = if dtype == DType::U32 {
            i128::from(index as i32)
        } else {
            index
        };
        let unsigned = if signed == index {
            String::new()
        } else {
            format!(" ({index} as u32)")
        };
        error!(
            Invalid,
            "index {signed}{unsigned} is out of range for an axis of length {length}"
        )
    }

    fn infer_own(&self, inputs: &[TensorType]) -> Result<TensorType> {
        match (self, inputs) {
            (Self::View(view), [x]) => {
                // A contiguous layout never needs a copy, so there is always a view.
                let layout = view.apply(&Layout::contiguous(&x.shape))?;
                Ok(TensorType::new(
                    x.dtype,
                    layout.as_ref().map_or(&x.shape, Layout::shape),
                ))
            }
            (Self::Map(expr), [_, ..]) => map(expr, inputs),
            (Self::Chain { ops, inputs: count }, _) if *count <= inputs.len() => {
                let (first, second) = inputs.split_at(*count);
                Ok(ops[1]
                    .infer(&[&ops[0].infer(first)?[..1], second].concat())?
                    .swap_remove(0))
            }
            (&Self::Bitcast(dtype), [x]) => {
                ensure!(
                    dtype.size() == x.dtype.size(),
                    "{dtype} and the elements of {x} differ in size"
                );
                Ok(TensorType::new(dtype, &x.shape))
            }
            (&Self::Range { count }, [start, delta]) => {
                let single = start.shape.elements() == 1 && delta.shape.elements() == 1;
                ensure!(
                    single,
                    "the start {start} and the step {delta} must be single elements"
                );
                Ok(TensorType::new(
                    Function::Add.result_type(&[start.dtype, delta.dtype])?,
                    [count],
                ))
            }
            (&Self::Concat { axis }, [first, ..]) => concat(axis, first, inputs),
            (&Self::Gather { axis }, [x, indices]) => gather(axis, x, indices),
            (&Self::Scatter { axis, reduction }, [x, indices, updates]) => {
                let picked = gather(axis, x, indices)?;
                ensure!(
                    *updates == picked,
                    "the updates are {updates}, but the indices pick {picked}"
                );
                reduction
                    .map_or(Ok(()), |reduction| accumulates(reduction, x))
                    .map(|()| x.clone())
            }
            (&Self::DynamicUpdateSlice { axis }, [x, update, starts]) => {
                dynamic_update_slice(axis, x, update, starts)
            }
            (&Self::Scan { reduction, axis }, [x]) => {
                has_axis(x, axis)?;
                accumulates(reduction, x).map(|()| x.clone())
            }
            (&Self::ArgSort { axis, .. }, [x]) => {
                has_axis(x, axis).map(|()| TensorType::new(DType::I64, &x.shape))
            }
            (
                Self::Reduce {
                    reduction,
                    axes,
                    keep_dims,
                },
                [x],
            ) => reduce(*reduction, axes, *keep_dims, x),
            (&Self::ArgReduce { axis, .. }, [x]) => {
                let shape = reduce(Reduction::Max, &[axis], false, x)?.shape;
                ensure!(x.shape[axis] > 0, "axis {axis} of {x} is empty");
                Ok(TensorType::new(DType::I64, shape))
            }
            (Self::MatMul { .. }, [a, b]) => matmul(a, b),
            (Self::Conv { slides, .. }, [x, filter]) => conv(slides, x, filter),
            (Self::ConvTranspose { slides, groups, .. }, [x, filter]) => {
                conv_transpose(slides, *groups, x, filter)
            }
            (
                &Self::QuantisedMatMul {
                    bits, zero_points, ..
                },
                [a, weights, scales, zeros @ ..],
            ) if zeros.len() == usize::from(zero_points) => {
                quantised_matmul(bits, a, weights, scales, zeros.first())
            }
            (
                Self::Pool {
                    pooling, slides, ..
                },
                [x],
            ) => {
                let dtype = match pooling {
                    Pooling::Max => x.dtype,
                    Pooling::ArgMax => DType::I64,
                    _ => floats(x)?.dtype,
                };
                let channels = x.shape.get(1).copied().unwrap_or(0);
                Ok(TensorType::new(
                    dtype,
                    slide_over(&x.shape, channels, slides, Slide::positions)?,
                ))
            }
            (&Self::Softmax { axis }, [x]) => has_axis(x, axis).and_then(|()| floats(x).cloned()),
            (Self::Norm { axis, prologue, .. }, [_, ..]) => {
                let x = map(prologue, inputs)?;
                has_axis(&x, *axis).and_then(|()| floats(&x).cloned())
            }
            (Self::Attention { scoring, heads, .. }, [q, k, v, others @ ..]) => {
                attention(scoring, *heads, [q, k, v], others)
            }
            (&Self::NonMaxSuppression { limit }, [boxes, candidates, threshold]) => {
                non_max_suppression(limit, boxes, candidates, threshold)
            }
            (Self::TensorStatistics, [x]) => floats(x).map(|_| TensorType::new(DType::U32, [8])),
            _ => bail!(
                Invalid,
                "{} cannot take {} inputs",
                self.name(),
                inputs.len()
            ),
        }
    }
}

fn has_axis(x: &TensorType, axis: usize) -> Result<()> {
    ensure!(axis < x.shape.rank(), "axis {axis} is out of range for {x}");
    Ok(())
}

fn floats(x: &TensorType) -> Result<&TensorType> {
    ensure!(x.dtype.is_float(), "it takes floats, not {x}");
    Ok(x)
}

fn map(expr: &Expr, inputs: &[TensorType]) -> Result<TensorType> {
    let shape = inputs[1..]
        .iter()
        .try_fold(inputs[0].shape.clone(), |shape, x| {
            shape.broadcast(&x.shape)
        })?;
    let dtypes: Vec<_> = inputs.iter().map(|x| x.dtype).collect();
    Ok(TensorType::new(expr.types(&dtypes)?.1, shape))
}

/// Checks that a reduction can take in the elements of `x` one at a time.
fn accumulates(reduction: Reduction, x: &TensorType) -> Result<()> {
    ensure!(reduction != Reduction::Mean, "a mean cannot be accumulated");
    reduction
        .monoid(x.dtype)
        .0
        .result_type(&[x.dtype; 2])
        .map(drop)
}

fn after_epilogue(epilogue: &Expr, result: TensorType, extra: &[TensorType]) -> Result<TensorType> {
    for input in extra {
        Layout::contiguous(&input.shape).broadcast(&result.shape)?;
    }
    let dtypes: Vec<_> = [&result]
        .into_iter()
        .chain(extra)
        .map(|x| x.dtype)
        .collect();
    Ok(TensorType {
        dtype: epilogue.types(&dtypes)?.1,
        ..result
    })
}

fn concat(axis: usize, first: &TensorType, inputs: &[TensorType]) -> Result<TensorType> {
    has_axis(first, axis)?;
    let mut size = 0_usize;
    for x in inputs {
        let alike = x.dtype == first.dtype && x.shape.with(axis, 0) == first.shape.with(axis, 0);
        ensure!(alike, "{first} and {x} differ in more than axis {axis}");
        size = size.saturating_add(x.shape[axis]);
    }
    Ok(TensorType::new(first.dtype, first.shape.with(axis, size)))
}

fn dynamic_update_slice(
    axis: usize,
    x: &TensorType,
    update: &TensorType,
    starts: &TensorType,
) -> Result<TensorType> {
    has_axis(x, axis)?;
    let fits = |&size: &usize| size <= x.shape[axis] && update.shape == x.shape.with(axis, size);
    ensure!(
        update.dtype == x.dtype && update.shape.get(axis).is_some_and(fits),
        "{update} does not fit along axis {axis} of {x}"
    );
    let wanted = TensorType::new(DType::I32, &x.shape[..axis]);
    ensure!(*starts == wanted, "the starts are {starts}, not {wanted}");
    Ok(x.clone())
}

fn gather(axis: usize, x: &TensorType, indices: &TensorType) -> Result<TensorType> {
    has_axis(x, axis)?;
    let usable = matches!(indices.dtype, DType::I32 | DType::I64 | DType::U32);
    ensure!(
        usable,
        "indices must be i32, i64 or u32, not {}",
        indices.dtype
    );
    ensure!(
        x.shape[axis] > 0 || indices.shape.elements() == 0,
        "axis {axis} of {x} has nothing to pick"
    );
    Ok(TensorType::new(
        x.dtype,
        [&x.shape[..axis], &indices.shape, &x.shape[axis + 1..]].concat(),
    ))
}

fn reduce(
    reduction: Reduction,
    axes: &[usize],
    keep_dims: bool,
    x: &TensorType,
) -> Result<TensorType> {
    axes.iter().try_for_each(|&axis| has_axis(x, axis))?;
    ensure!(
        axes.is_sorted_by(|a, b| a < b),
        "the axes {axes:?} repeat or are out of order"
    );
    reduction.monoid(x.dtype).0.result_type(&[x.dtype; 2])?;
    let size = |(axis, &size)| {
        if axes.contains(&axis) {
            keep_dims.then_some(1)
        } else {
            Some(size)
        }
    };
    Ok(TensorType::new(
        x.dtype,
        x.shape
            .iter()
            .enumerate()
            .filter_map(size)
            .collect::<Shape>(),
    ))
}

fn matmul(a: &TensorType, b: &TensorType) -> Result<TensorType> {
    let ([a_batch @ .., m, k], [b_batch @ .., b_k, n]) = (&a.shape[..], &b.shape[..]) else {
        bail!(
            Invalid,
            "both operands need two axes: {} × {}",
            a.shape,
            b.shape
        );
    };
    ensure!(k == b_k, "inner sizes differ: {} × {}", a.shape, b.shape);
    let batch = Shape::from(a_batch).broadcast(&b_batch.into());
    let batch = batch
        .map_err(|error| error.at(format_args!("the batches of {} × {}", a.shape, b.shape)))?;
    let dtype = Function::Mul.result_type(&[a.dtype, b.dtype])?;
    Ok(TensorType::new(dtype, [&batch[..], &[*m, *n]].concat()))
}

fn quantised_matmul(
    bits: usize,
    a: &TensorType,
    weights: &TensorType,
    scales: &TensorType,
    zero_points: Option<&TensorType>,
) -> Result<TensorType> {
    ensure!(
        [2, 4, 8].contains(&bits),
        "weights have 2, 4 or 8 bits, not {bits}"
    );
    let [rows @ .., k] = &floats(a)?.shape[..] else {
        bail!(Invalid, "{a} has no axis to sum over")
    };
    let (DType::U8, &[n, blocks, bytes @ (1..)]) = (weights.dtype, &weights.shape[..]) else {
        bail!(
            Invalid,
            "the weights {weights} are not u8[columns, blocks, bytes]"
        );
    };
    let needed = k.div_ceil(bytes * 8 / bits);
    ensure!(
        blocks == needed,
        "{a} needs {needed} blocks of {bits}-bit weights, but they are {weights}"
    );
    let per_block = TensorType::new(a.dtype, [n, blocks]);
    ensure!(
        *scales == per_block,
        "the scales are {scales}, not {per_block}"
    );
    if let Some(zeros) = zero_points {
        let packed = TensorType::new(DType::U8, [n, (blocks * bits).div_ceil(8)]);
        ensure!(
            [&packed, scales].contains(&zeros),
            "the zero points are {zeros}, not {packed} or {scales}"
        );
    }
    Ok(TensorType::new(a.dtype, [rows, &[n]].concat()))
}

/// The two axes of a filter that come before its taps.
fn filter_channels(slides: &[Slide], x: &TensorType, filter: &TensorType) -> Result<[usize; 2]> {
    ensure!(
        x.dtype == filter.dtype,
        "types differ: {x} and the filter {filter}"
    );
    ensure!(x.dtype != DType::Bool, "it takes numbers, not {x}");
    let [first, second, taps @ ..] = &filter.shape[..] else {
        bail!(
            Invalid,
            "the filter {filter} lacks the axes for filters and channels"
        );
    };
    ensure!(
        slides.iter().map(|slide| &slide.size).eq(taps),
        "the window does not match the filter {filter}"
    );
    Ok([*first, *second])
}

fn conv_transpose(
    slides: &[Slide],
    groups: usize,
    x: &TensorType,
    filter: &TensorType,
) -> Result<TensorType> {
    let [channels, per_group] = filter_channels(slides, floats(x)?, filter)?;
    let shape = slide_over(
        &x.shape,
        per_group.saturating_mul(groups),
        slides,
        Slide::length,
    )?;
    ensure!(
        channels == x.shape[1],
        "the filter {filter} does not have the channels of {x}"
    );
    ensure!(
        channels > 0 && channels.is_multiple_of(groups),
        "the channels of {x} do not make {groups} equal groups"
    );
    Ok(TensorType::new(x.dtype, shape))
}

fn conv(slides: &[Slide], x: &TensorType, filter: &TensorType) -> Result<TensorType> {
    let [filters, per_group] = filter_channels(slides, x, filter)?;
    let shape = slide_over(&x.shape, filters, slides, Slide::positions)?;
    let channels = x.shape[1];
    let grouped = channels > 0
        && channels.is_multiple_of(per_group)
        && filters.is_multiple_of(channels / per_group);
    ensure!(
        grouped,
        "the filter {filter} does not split the {channels} channels of {x} into equal groups"
    );
    Ok(TensorType::new(x.dtype, shape))
}

fn attention(
    scoring: &Scoring,
    heads: usize,
    [q, k, v]: [&TensorType; 3],
    others: &[TensorType],
) -> Result<TensorType> {
    let [batch @ .., keys, depth] = &k.shape[..] else {
        bail!(Invalid, "the keys {k} need two axes")
    };
    let transposed = TensorType::new(k.dtype, [batch, &[*depth, *keys]].concat());
    let scores =
        matmul(floats(q)?, &transposed).map_err(|error| error.at("queries × transposed keys"))?;
    let adjusted = after_epilogue(&scoring.adjustment, scores.clone(), others);
    let adjusted = adjusted.map_err(|error| error.at("the mask"))?;
    ensure!(
        adjusted.dtype.arithmetic() == q.dtype.arithmetic(),
        "the scores of {q} cannot be {adjusted}"
    );
    let result = matmul(&scores, v).map_err(|error| error.at("scores × values"))?;
    let mut shape = result.shape.to_vec();
    let queries = result.shape.rank() - 2;
    ensure!(
        heads <= queries,
        "{result} does not have {heads} axes of heads"
    );
    shape[queries - heads..=queries].rotate_right(1);
    Ok(TensorType::new(result.dtype, shape))
}

fn non_max_suppression(
    limit: usize,
    boxes: &TensorType,
    candidates: &TensorType,
    threshold: &TensorType,
) -> Result<TensorType> {
    let (DType::F32, &[batch, _, 4]) = (boxes.dtype, &boxes.shape[..]) else {
        bail!(Invalid, "the boxes {boxes} are not f32[batch, count, 4]");
    };
    let suits = candidates.dtype == DType::I32
        && candidates.shape.rank() == 3
        && candidates.shape[0] == batch;
    ensure!(
        suits,
        "the candidates {candidates} are not i32[{batch}, classes, length]"
    );
    let is_number = threshold.dtype == DType::F32 && threshold.shape.elements() == 1;
    ensure!(is_number, "the threshold {threshold} is not one f32");
    Ok(TensorType::new(DType::I32, candidates.shape.with(2, limit)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Arg, View, Window};

    fn f32s(shape: &[usize]) -> TensorType {
        TensorType::new(DType::F32, shape)
    }

    #[test]
    fn types_and_errors() {
        let matmul = Op::MatMul {
            epilogue: Expr::IDENTITY,
        };
        let biased = Op::MatMul {
            epilogue: Expr::IDENTITY.then(Function::Add, Arg::Input(1)),
        };
        let pool = |window: Window| Op::Pool {
            pooling: Pooling::Max,
            slides: window.slides(&[2]).unwrap(),
            channels_last: false,
        };
        let conv = Op::Conv {
            slides: Window::new().slides(&[3]).unwrap(),
            channels_last: false,
            epilogue: Expr::IDENTITY,
        };
        let cases: [(&Op, &[&[usize]], &str); 12] = [
            (&matmul, &[&[5, 1, 2, 3], &[4, 3, 7]], "f32[5, 4, 2, 7]"),
            (
                &matmul,
                &[&[1, 128, 384], &[768, 384]],
                "inner sizes differ: [1, 128, 384] × [768, 384]",
            ),
            (&matmul, &[&[2, 3]], "MatMul cannot take 1 inputs"),
            (
                &biased,
                &[&[2, 3], &[3, 4], &[5, 1, 4]],
                "the shape [5, 1, 4] does not broadcast to [2, 4]",
            ),
            (
                &biased,
                &[&[2, 3], &[3, 4]],
                "the expression uses Input(1), which does not exist",
            ),
            (
                &Op::Concat { axis: 1 },
                &[&[2, 3], &[3, 3]],
                "f32[2, 3] and f32[3, 3] differ in more than axis 1",
            ),
            (
                &pool(Window::new().stride([2]).ceil(true)),
                &[&[1, 1, 5]],
                "f32[1, 1, 3]",
            ),
            (
                &pool(Window::new().stride([2]).padding([1]).ceil(true)),
                &[&[1, 1, 5]],
                "f32[1, 1, 3]",
            ),
            (&conv, &[&[1, 6, 8], &[4, 3, 3]], "f32[1, 4, 6]"),
            (
                &conv.with_channels_last(true).unwrap(),
                &[&[1, 6, 8], &[4, 3, 3]],
                "f32[1, 6, 4]",
            ),
            (
                &conv,
                &[&[1, 6, 2], &[4, 3, 3]],
                "the window spans 3 elements, but the padded input has 2",
            ),
            (
                &Op::View(View::Broadcast([1 << 20, 1 << 20].into())),
                &[&[1]],
                "the shape [1048576, 1048576] is past the limit of 2^40 elements",
            ),
        ];
        for (op, shapes, expected) in cases {
            let inputs: Vec<_> = shapes.iter().map(|shape| f32s(shape)).collect();
            assert_eq!(
                op.infer(&inputs)
                    .map_or_else(|e| e.to_string(), |out| out[0].to_string()),
                expected
            );
        }
    }

    #[test]
    fn updates_and_packed_weights_must_fit() {
        let bytes = |shape: &[usize]| TensorType::new(DType::U8, shape);
        let scatter = |reduction| Op::Scatter { axis: 0, reduction };
        let rows = |updates: &[usize]| {
            vec![
                f32s(&[5, 3]),
                TensorType::new(DType::I64, [2]),
                f32s(updates),
            ]
        };
        let quantised = |bits| Op::QuantisedMatMul {
            bits,
            zero_points: true,
            epilogue: Expr::IDENTITY,
        };
        let packed = |k, zeros| {
            vec![
                f32s(&[7, k]),
                bytes(&[5, 3, 8]),
                f32s(&[5, 3]),
                bytes(&[5, zeros]),
            ]
        };
        let cases = [
            (
                scatter(None),
                rows(&[3]),
                "the updates are f32[3], but the indices pick f32[2, 3]",
            ),
            (
                scatter(Some(Reduction::Mean)),
                rows(&[2, 3]),
                "a mean cannot be accumulated",
            ),
            (quantised(4), packed(33, 2), "f32[7, 5]"),
            (
                quantised(3),
                packed(33, 2),
                "weights have 2, 4 or 8 bits, not 3",
            ),
            (
                quantised(4),
                packed(32, 2),
                "f32[7, 32] needs 2 blocks of 4-bit weights, but they are u8[5, 3, 8]",
            ),
            (
                quantised(4),
                packed(33, 3),
                "the zero points are u8[5, 3], not u8[5, 2] or f32[5, 3]",
            ),
        ];
        for (op, inputs, expected) in cases {
            assert_eq!(
                op.infer(&inputs)
                    .map_or_else(|e| e.to_string(), |out| out[0].to_string()),
                expected
            );
        }
    }
}
