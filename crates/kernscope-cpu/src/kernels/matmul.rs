//! Matrix multiplication.

use kernscope_platform::threads;
use kernscope_tensor::{DType, HostTensor, Layout, Result, Scalar, Shape, TensorType, room_for};

use super::elements::{append_f64s, element, from_f64s, generate, to_f64s};

/// The rows of the result that one thread computes at a time.
const BAND: usize = 128;
/// With up to this many rows, widening all the weights would cost more than multiplying them.
const FEW_ROWS: usize = 4;
/// The columns that one thread computes at a time for such rows.
const STRIP: usize = 1024;

/// An `f64` holds every integer up to this.
const EXACT_IN_F64: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

pub(super) fn matmul(a: &HostTensor, b: &HostTensor, ty: &TensorType) -> Result<HostTensor> {
    let (batch, result) = ty.shape.split_at(ty.shape.rank() - 2);
    let m = result[0];
    let n = result[1];
    let k = a.shape()[a.shape().rank() - 1];
    let a_matrix = matrix_numbers(a, batch)?;
    let b_matrix = matrix_numbers(b, batch)?;

    if !suits_f64(a, b, k, ty) {
        return generate(ty, || {
            |index| {
                let matrix = index / (m * n);
                let row = index / n % m;
                let column = index % n;
                let term = |at| {
                    let left = element(a, (a_matrix[matrix] * m + row) * k + at).to_i128();
                    left.wrapping_mul(
                        element(b, (b_matrix[matrix] * k + at) * n + column).to_i128(),
                    )
                };
                Scalar::Int((0..k).map(term).fold(0, i128::wrapping_add))
            }
        });
    }

    let has_one_matrix = b.shape().elements() == k * n;
    if has_one_matrix && ty.shape.elements() <= FEW_ROWS * n {
        return few_rows(&to_f64s(a)?, b, k, ty);
    }

    let a = to_f64s(a)?;
    let b = to_f64s(b)?;
    let mut c = room_for(ty.shape.elements())?;
    c.resize(ty.shape.elements(), 0.0);
    threads::try_for_each_chunk(&mut c, m * n, |matrix, c| {
        multiply(
            &a[a_matrix[matrix] * m * k..][..m * k],
            &b[b_matrix[matrix] * k * n..][..k * n],
            c,
            n,
        )
    })?;
    from_f64s(ty, &c)
}

/// The product of a few rows with one matrix, which is widened a part of a row at a time.
fn few_rows(a: &[f64], b: &HostTensor, k: usize, ty: &TensorType) -> Result<HostTensor> {
    let n = ty.shape[ty.shape.rank() - 1];
    let mut c = room_for(ty.shape.elements())?;
    c.resize(ty.shape.elements(), 0.0);
    for (row, c) in c.chunks_exact_mut(n).enumerate() {
        threads::for_each_chunk(c, STRIP, |strip, sums| {
            let mut weights = Vec::new();
            for (at, factor) in a[row * k..][..k].iter().enumerate() {
                let start = at * n + strip * STRIP;
                weights.clear();
                append_f64s(b, start..start + sums.len(), &mut weights);
                for (sum, weight) in sums.iter_mut().zip(&weights) {
                    *sum += factor * weight;
                }
            }
        })?;
    }
    from_f64s(ty, &c)
}

/// The product of `a` with the transpose of one matrix of floats.
pub(super) fn matmul_with_transpose(
    a: &HostTensor,
    columns: &HostTensor,
    ty: &TensorType,
) -> Result<HostTensor> {
    let k = a.shape()[a.shape().rank() - 1];
    matmul_by_columns(a, ty, |column, weights| {
        append_f64s(columns, column * k..(column + 1) * k, weights);
    })
}

/// The product of `a` with the one matrix whose columns `append_column` gives.
pub(super) fn matmul_by_columns(
    a: &HostTensor,
    ty: &TensorType,
    append_column: impl Fn(usize, &mut Vec<f64>) + Sync,
) -> Result<HostTensor> {
    let n = ty.shape[ty.shape.rank() - 1];
    let m = ty.shape.elements() / n;
    let rows: Vec<_> = (0..m).collect();
    let product = transposed_product(a, &rows, n, append_column)?;
    generate(ty, || |index| product[index % n * m + index / n].into())
}

/// The `n × rows` transpose of the product of some rows of `a` with `n` columns, which `append_column` gives.
///
/// It asks for a band of columns at a time, so that the weights in `f64` never take much memory.
pub(super) fn transposed_product(
    a: &HostTensor,
    rows: &[usize],
    n: usize,
    append_column: impl Fn(usize, &mut Vec<f64>) + Sync,
) -> Result<Vec<f64>> {
    let k = a.shape()[a.shape().rank() - 1];
    let m = rows.len();
    let mut transposed = room_for(k * m)?;
    for at in 0..k {
        transposed.extend(rows.iter().map(|row| element(a, row * k + at).to_f64()));
    }
    let mut product = room_for(n * m)?;
    product.resize(n * m, 0.0);
    threads::try_for_each_chunk(&mut product, BAND * m, |band, product| {
        let mut weights = room_for(product.len() / m * k)?;
        for column in (band * BAND..).take(product.len() / m) {
            append_column(column, &mut weights);
        }
        multiply(&weights, &transposed, product, m)
    })?;
    Ok(product)
}

/// Whether sums of products can be taken in `f64`, which is far faster. Integers must be so small that no sum
/// rounds or wraps, as quantised ones are.
pub(super) fn suits_f64(a: &HostTensor, b: &HostTensor, k: usize, ty: &TensorType) -> bool {
    if ty.dtype.is_float() {
        return true;
    }
    let greatest = |x: &HostTensor| {
        x.scalars()
            .map(|value| value.to_f64().abs())
            .fold(0.0, f64::max)
    };
    greatest(a) * greatest(b) * (k as f64) < ty.dtype.range().1.to_f64().min(EXACT_IN_F64)
}

/// For each matrix of the broadcast batch, the number of the operand's matrix that it uses.
fn matrix_numbers(operand: &HostTensor, batch: &[usize]) -> Result<Vec<usize>> {
    let own = Shape::from(&operand.shape()[..operand.shape().rank() - 2]);
    let numbers = generate(&TensorType::new(DType::U64, &own), || {
        |at| (at as u64).into()
    })?;
    let broadcast = numbers.view(&Layout::contiguous(own).broadcast(&batch.into())?)?;
    Ok(broadcast
        .scalars()
        .map(|number| number.to_i128() as usize)
        .collect())
}

/// Sets `c = a × b` for dense row-major matrices, of which `b` and `c` have `n` columns.
#[allow(unsafe_code)]
pub(super) fn multiply(a: &[f64], b: &[f64], c: &mut [f64], n: usize) -> Result<()> {
    let k = b.len() / n;
    threads::for_each_chunk(c, BAND * n, |band, c| {
        let m = c.len() / n;
        let a = &a[band * BAND * k..][..m * k];
        let n_stride = n as isize;
        let k_stride = k as isize;
        // SAFETY: `a`, `b` and `c` hold at least m × k, k × n and m × n elements, which is all that these
        // strides reach, and `c` is borrowed mutably, so it overlaps neither.
        unsafe {
            matrixmultiply::dgemm(
                m,
                k,
                n,
                1.0,
                a.as_ptr(),
                k_stride,
                1,
                b.as_ptr(),
                n_stride,
                1,
                0.0,
                c.as_mut_ptr(),
                n_stride,
                1,
            );
        }
    })?;
    Ok(())
}
