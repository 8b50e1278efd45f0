//! Ops that treat some axes as a row and work on each row alone.

use std::cmp::Ordering;

use kernscope_graph::{Function, Reduction, TensorStatistics, ops};
use kernscope_platform::threads;
use kernscope_tensor::{DType, HostTensor, Layout, Result, Scalar, TensorType, room_for};

use super::elements::{element, from_f64s, generate, to_f64s};
use super::elementwise::combine;

/// The tensor with `axes` moved last, so that each row is contiguous, and the length of a row.
fn as_rows(x: &HostTensor, axes: &[usize]) -> Result<(HostTensor, usize)> {
    let rows = x.view(&Layout::contiguous(x.shape()).move_to_end(axes)?)?;
    Ok((rows, axes.iter().map(|&axis| x.shape()[axis]).product()))
}

/// Undoes [`as_rows`] for one axis.
fn from_rows(rows: &HostTensor, axis: usize) -> Result<HostTensor> {
    let later_axes: Vec<_> = (axis..rows.shape().rank() - 1).collect();
    rows.view(&Layout::contiguous(rows.shape()).move_to_end(&later_axes)?)
}

/// The numeric order, with NaN last.
pub(super) fn order(a: Scalar, b: Scalar) -> Ordering {
    a.compare(b)
        .unwrap_or_else(|| a.to_f64().is_nan().cmp(&b.to_f64().is_nan()))
}

pub(super) fn reduce(
    x: &HostTensor,
    reduction: Reduction,
    axes: &[usize],
    ty: &TensorType,
) -> Result<HostTensor> {
    let (rows, length) = as_rows(x, axes)?;
    let function = reduction.function();
    let identity = reduction.identity(ty.dtype);
    let reduce_row = |row: usize| {
        let values = (0..length).map(|at| element(&rows, row * length + at));
        let total = values.fold(identity, |total, value| {
            combine(function, total, value, ty.dtype)
        });
        match reduction {
            // The sum is exact in `i128`, so the mean never wraps. The division truncates.
            Reduction::Mean if ty.dtype.is_integer() => {
                combine(Function::Div, total, Scalar::Int(length as i128), ty.dtype)
            }
            Reduction::Mean => (total.to_f64() / length as f64).into(),
            _ => total,
        }
    };
    generate(ty, || reduce_row)
}

pub(super) fn arg_reduce(
    x: &HostTensor,
    axis: usize,
    greatest: bool,
    ty: &TensorType,
) -> Result<HostTensor> {
    let (rows, length) = as_rows(x, &[axis])?;
    let wanted = if greatest {
        Ordering::Greater
    } else {
        Ordering::Less
    };
    let beats = |new: Scalar, best: Scalar| {
        new.compare(best)
            .map_or(!best.to_f64().is_nan(), |order| order == wanted)
    };
    generate(ty, || {
        |row| {
            let value = |at| element(&rows, row * length + at);
            let best = (1..length).fold(0, |best, at| {
                if beats(value(at), value(best)) {
                    at
                } else {
                    best
                }
            });
            Scalar::Int(best as i128)
        }
    })
}

pub(super) fn scan(x: &HostTensor, reduction: Reduction, axis: usize) -> Result<HostTensor> {
    let (rows, length) = as_rows(x, &[axis])?;
    let function = reduction.function();
    let mut total = reduction.identity(x.dtype());
    let totals = rows.scalars().enumerate().map(|(index, value)| {
        total = if index % length == 0 {
            value
        } else {
            combine(function, total, value, x.dtype())
        };
        total
    });
    from_rows(&HostTensor::from_scalars(rows.ty().clone(), totals)?, axis)
}

pub(super) fn arg_sort(x: &HostTensor, axis: usize, descending: bool) -> Result<HostTensor> {
    let (rows, length) = as_rows(x, &[axis])?;
    let mut indices = room_for(x.shape().elements())?;
    indices.extend(0..x.shape().elements());
    threads::for_each_chunk(&mut indices, length, |_, row| {
        row.sort_by(|&a, &b| {
            let ascending = order(element(&rows, a), element(&rows, b));
            if descending {
                ascending.reverse()
            } else {
                ascending
            }
        });
    })?;
    let ty = TensorType::new(DType::I64, rows.shape());
    from_rows(
        &generate(&ty, || |at| Scalar::Int((indices[at] % length) as i128))?,
        axis,
    )
}

pub(super) fn top_k(op: &ops::TopK, x: &HostTensor) -> Result<HostTensor> {
    let positions = arg_sort(x, op.axis, op.descending)?;
    positions.view(&Layout::contiguous(x.shape()).slice(op.axis, 0, op.k, 1)?)
}

pub(super) fn softmax(x: &HostTensor, axis: usize) -> Result<HostTensor> {
    let (rows, length) = as_rows(x, &[axis])?;
    let mut values = to_f64s(&rows)?;
    threads::for_each_chunk(&mut values, length, |_, row| {
        let greatest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        row.iter_mut()
            .for_each(|value| *value = (*value - greatest).exp());
        let total: f64 = row.iter().sum();
        row.iter_mut().for_each(|value| *value /= total);
    })?;
    from_rows(&from_f64s(rows.ty(), &values)?, axis)
}

pub(super) fn norm(norm: &ops::Norm, x: &HostTensor, ty: &TensorType) -> Result<HostTensor> {
    let mut values = to_f64s(x)?;
    let length = x.shape()[norm.axis..].iter().product();
    threads::for_each_chunk(&mut values, length, |_, row| {
        let mean = if norm.centered {
            row.iter().sum::<f64>() / length as f64
        } else {
            0.0
        };
        let squares: f64 = row.iter().map(|value| (value - mean).powi(2)).sum();
        // The sum overflows where that of the spelled-out norm would, so that fusing hides nothing.
        let squares = Scalar::Float(squares).cast(ty.dtype.arithmetic()).to_f64();
        let deviation = (squares / length as f64 + norm.epsilon.to_f64()).sqrt();
        for value in row {
            *value = (*value - mean) / deviation;
        }
    })?;
    from_f64s(ty, &values)
}

pub(super) fn group_norm(
    op: &ops::GroupNorm,
    x: &HostTensor,
    ty: &TensorType,
) -> Result<HostTensor> {
    let swap_pixels_and_groups =
        |x: &HostTensor| x.view(&Layout::contiguous(x.shape()).permute(&[0, 2, 1, 3])?);
    let rows = swap_pixels_and_groups(x)?;
    let over_rows = ops::Norm {
        axis: 2,
        centered: true,
        epsilon: op.epsilon,
    };
    swap_pixels_and_groups(&norm(
        &over_rows,
        &rows,
        &TensorType::new(ty.dtype, rows.shape()),
    )?)
}

pub(super) fn statistics(x: &HostTensor) -> Result<HostTensor> {
    let mut statistics = TensorStatistics::default();
    for (index, value) in x.scalars().enumerate() {
        statistics.add(index, value.to_f64());
    }
    HostTensor::new(&statistics.to_words(x.dtype()), [8])
}
