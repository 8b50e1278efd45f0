//! Each op as a function of dense host tensors.

mod attention;
mod elementwise;
mod movement;
mod product;
mod rows;
mod suppression;
mod windows;

use kernscope_graph::Op;
use kernscope_tensor::{
    DType, HostTensor, Layout, Result, Scalar, TensorType, bail, ensure, room_for,
};
use rayon::prelude::*;

/// Whether [`evaluate`] computes ops of this kind.
pub fn can_evaluate(op: &Op) -> bool {
    match op {
        Op::Custom(custom, _) => custom.has_reference(),
        _ => true,
    }
}

/// Validates and computes an op.
pub fn evaluate(op: &Op, inputs: &[HostTensor]) -> Result<Vec<HostTensor>> {
    let types = op.infer(
        &inputs
            .iter()
            .map(|input| input.ty().clone())
            .collect::<Vec<_>>(),
    )?;
    if types.iter().all(|ty| ty.bytes() == 0) {
        return types
            .into_iter()
            .map(|ty| HostTensor::from_bytes(ty, Vec::new()))
            .collect();
    }
    if let Op::Custom(custom, attributes) = op {
        let outputs = custom.run_reference(inputs, attributes)?;
        let list = |types: Vec<&TensorType>| {
            types
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(", ")
        };
        let got = list(outputs.iter().map(HostTensor::ty).collect());
        let wanted = list(types.iter().collect());
        ensure!(
            got == wanted,
            "its CPU reference returned {got}, but its shape rule says {wanted}"
        );
        return Ok(outputs);
    }

    let ty = &types[0];
    let (own, extra) = op.split_inputs(inputs);
    let x = &own[0];
    let moved = op.has_channels_last().then(|| ty.shape.rank() - 1);
    let shape = moved.map_or(ty.shape.clone(), |last| {
        [&ty.shape[..1], &ty.shape[last..], &ty.shape[1..last]]
            .concat()
            .into()
    });
    // What an epilogue sees is not yet rounded to a 16-bit float.
    let wide = &TensorType::new(x.dtype().arithmetic(), &shape);
    let mut result = match *op {
        Op::View(ref view) => view
            .apply(&Layout::contiguous(x.shape()))?
            .map_or(Ok(x.clone()), |view| x.view(&view)),
        Op::Map(ref expr) => elementwise::map(expr, own, ty),
        Op::Bitcast(_) => HostTensor::from_bytes(ty.clone(), x.bytes().clone()),
        Op::Range { .. } => elementwise::range(x, &own[1], ty),
        Op::Concat { axis } => movement::concat(own, axis, ty),
        Op::Gather { axis } => movement::gather(x, &own[1], axis, ty),
        Op::Scatter { axis, reduction } => movement::scatter(x, &own[1], &own[2], axis, reduction),
        Op::DynamicUpdateSlice { axis } => {
            movement::dynamic_update_slice(x, &own[1], &own[2], axis)
        }
        Op::Scan { reduction, axis } => rows::scan(x, reduction, axis),
        Op::ArgSort { axis, descending } => rows::arg_sort(x, axis, descending),
        Op::Reduce {
            reduction,
            ref axes,
            ..
        } => rows::reduce(x, reduction, axes, ty),
        Op::ArgReduce { axis, greatest } => rows::arg_reduce(x, axis, greatest, ty),
        Op::Softmax { axis } => rows::softmax(x, axis),
        Op::Norm {
            axis,
            centered,
            epsilon,
            ref prologue,
            ..
        } => {
            let dtypes: Vec<_> = own.iter().map(HostTensor::dtype).collect();
            let wide = &TensorType::new(prologue.types(&dtypes)?.1.arithmetic(), &ty.shape);
            rows::norm(
                &elementwise::map(prologue, own, wide)?,
                axis,
                centered,
                epsilon.to_f64(),
                wide,
            )
        }
        Op::Attention {
            ref scoring, heads, ..
        } => attention::attention(own, scoring, heads),
        Op::Chain {
            ref ops,
            inputs: count,
        } => {
            let (first, second) = own.split_at(count);
            Ok(
                evaluate(&ops[1], &[&evaluate(&ops[0], first)?[..1], second].concat())?
                    .swap_remove(0),
            )
        }
        Op::NonMaxSuppression { .. } => suppression::non_max_suppression(x, &own[1], &own[2], ty),
        Op::TensorStatistics => rows::survey(x),
        Op::MatMul { .. } => product::matmul(x, &own[1], wide),
        Op::QuantisedMatMul { bits, .. } => product::quantised_matmul(own, bits, wide),
        Op::ConvTranspose {
            ref slides, groups, ..
        } => windows::conv_transpose(x, &own[1], slides, groups, wide),
        Op::Conv { ref slides, .. } => windows::conv(x, &own[1], slides, wide),
        Op::Pool {
            pooling,
            ref slides,
            ..
        } => windows::pool(x, pooling, slides, &TensorType::new(ty.dtype, &shape)),
        _ => bail!(
            Unsupported,
            "the CPU backend has no kernel for {}",
            op.name()
        ),
    }?;
    if moved.is_some() {
        result = result.view(&Layout::contiguous(shape).move_to_end(&[1])?)?;
    }
    Ok(vec![match op.epilogue() {
        Some(epilogue) => elementwise::map(epilogue, &[&[result], extra].concat(), ty)?,
        None => result,
    }])
}

/// Makes a tensor in parallel. Each thread calls `worker` for a function from an index to its element.
fn generate<F>(ty: &TensorType, worker: impl Fn() -> F + Sync) -> Result<HostTensor>
where
    F: FnMut(usize) -> Scalar,
{
    const CHUNK: usize = 4096;
    let size = ty.dtype.size();
    let mut data = room_for(ty.bytes())?;
    data.resize(ty.bytes(), 0);
    data.par_chunks_mut(CHUNK * size)
        .enumerate()
        .for_each(|(chunk, bytes)| {
            let mut element = worker();
            for (index, bytes) in bytes.chunks_exact_mut(size).enumerate() {
                bytes.copy_from_slice(
                    &element(chunk * CHUNK + index)
                        .to_bits(ty.dtype)
                        .to_le_bytes()[..size],
                );
            }
        });
    HostTensor::from_bytes(ty.clone(), data)
}

/// The element at an index that inference has shown to be in range.
#[inline]
fn element(x: &HostTensor, index: usize) -> Scalar {
    x.get(index)
        .unwrap_or_else(|| unreachable!("{index} is outside {}", x.ty()))
}

fn to_f64s(x: &HostTensor) -> Result<Vec<f64>> {
    let mut values = room_for(x.shape().elements())?;
    match x.dtype() {
        DType::F32 => values.extend(
            x.bytes()
                .as_chunks()
                .0
                .iter()
                .map(|&bytes| f64::from(f32::from_le_bytes(bytes))),
        ),
        _ => values.extend(x.scalars().map(Scalar::to_f64)),
    }
    Ok(values)
}

fn from_f64s(ty: &TensorType, values: &[f64]) -> Result<HostTensor> {
    generate(ty, || |index| values[index].into())
}
