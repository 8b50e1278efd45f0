//! The discrete Fourier transform of any length, as matmuls with small tables.
//!
//! Signals are `[rows, length, parts]`, with one part if they are real and two if they are complex.

use std::f64::consts::FRAC_PI_2;

use kernscope_graph::Tensor;
use kernscope_tensor::{Result, Shape};

use crate::lower::OnnxNode;
use crate::lower::padding::with_length;
use crate::lower::tabulate::tabulate;

/// A transform up to this length is one matmul. A longer one is split into such transforms.
const MAX_DIRECT_LENGTH: usize = 64;

/// The sign of the exponent.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Forward,
    Inverse,
}

/// The transform of each row. Neither direction divides by the length.
pub(super) fn transform(node: &OnnxNode, x: &Tensor, direction: Direction) -> Result<Tensor> {
    let length = x.shape()[1];
    if length <= MAX_DIRECT_LENGTH {
        return direct(node, x, direction);
    }
    match (2..=MAX_DIRECT_LENGTH).rfind(|&factor| length.is_multiple_of(factor)) {
        Some(factor) => cooley_tukey(node, x, factor, direction),
        None => bluestein(node, x, direction),
    }
}

impl Direction {
    /// The cosine and sine of `step / steps` turns in this direction.
    ///
    /// Whole quarter turns are removed in integers. So the factors on the axes are exact, and the bins of a
    /// real signal that must be real have an imaginary part of exactly zero.
    fn root(self, step: usize, steps: usize) -> [f64; 2] {
        let quarters = 4 * (step % steps);
        let (sin, cos) = ((quarters % steps) as f64 / steps as f64 * FRAC_PI_2).sin_cos();
        let [cos, sin] = match quarters / steps {
            0 => [cos, sin],
            1 => [-sin, cos],
            2 => [-cos, -sin],
            _ => [sin, -cos],
        };
        [cos, if self == Self::Forward { -sin } else { sin }]
    }
}

/// One matmul with a table that has a row for each part of each sample, and a column for each part of each bin.
fn direct(node: &OnnxNode, x: &Tensor, direction: Direction) -> Result<Tensor> {
    let [rows, length, parts] = dimensions(x);
    let entry = |at: usize| {
        let input = at / (2 * length);
        let output = at % (2 * length);
        let [cos, sin] = direction.root(input / parts * (output / 2), length);
        let is_real_input = input.is_multiple_of(parts);
        let contribution = if is_real_input {
            [cos, sin]
        } else {
            [-sin, cos]
        };
        contribution[output % 2]
    };
    let table = tabulate(node, x.dtype(), [length * parts, 2 * length], entry)?;
    x.reshape([rows, length * parts])?
        .matmul(&table)?
        .reshape([rows, length, 2])
}

/// Sees a row as a matrix of `height` rows: transforms its columns, twiddles, and transforms its rows.
fn cooley_tukey(
    node: &OnnxNode,
    x: &Tensor,
    height: usize,
    direction: Direction,
) -> Result<Tensor> {
    let [rows, length, _] = dimensions(x);
    let width = length / height;
    let along_columns = |x: &Tensor, height: usize, width: usize| {
        let parts = x.shape()[x.rank() - 1];
        let columns = x.reshape([rows, height, width, parts])?.transpose(1, 2)?;
        transform(
            node,
            &columns.reshape([rows * width, height, parts])?,
            direction,
        )?
        .reshape([rows, width, height, 2])
    };
    let twiddles = roots(node, x, [width, height], |at| {
        direction.root(at / height * (at % height), length)
    })?;
    let twiddled = multiply(&along_columns(x, height, width)?, &twiddles)?;
    along_columns(&twiddled, width, height)?
        .transpose(1, 2)?
        .reshape([rows, length, 2])
}

/// For a length without small factors. Since `2jk = j² + k² - (k - j)²`, the transform is a convolution
/// with a chirp, and that can be padded to a power of two.
fn bluestein(node: &OnnxNode, x: &Tensor, direction: Direction) -> Result<Tensor> {
    let length = x.shape()[1];
    let padded = (2 * length - 1).next_power_of_two();
    let chirp_at = |at: usize| direction.root(at * at, 2 * length);
    let chirp = roots(node, x, [length], chirp_at)?;
    let kernel = roots(node, x, [1, padded], |at| {
        let [cos, sin] = chirp_at(at.min(padded - at));
        [cos / padded as f64, -sin / padded as f64]
    })?;
    let signal = with_length(&multiply(&with_length(x, 2, 2)?, &chirp)?, 1, padded)?;
    let forward = |x: &Tensor| transform(node, x, Direction::Forward);
    let convolved = transform(
        node,
        &multiply(&forward(&signal)?, &forward(&kernel)?)?,
        Direction::Inverse,
    )?;
    multiply(&convolved.slice(1, ..length)?, &chirp)
}

/// A complex constant of the given shape, in the type of `x`.
fn roots(
    node: &OnnxNode,
    x: &Tensor,
    shape: impl Into<Shape>,
    root: impl Fn(usize) -> [f64; 2],
) -> Result<Tensor> {
    tabulate(node, x.dtype(), [&shape.into()[..], &[2]].concat(), |at| {
        root(at / 2)[at % 2]
    })
}

/// The product of complex numbers. The second operand should be the smaller.
fn multiply(x: &Tensor, factors: &Tensor) -> Result<Tensor> {
    let real = factors.slice(-1, ..1)?;
    let imaginary = factors.slice(-1, 1..)?;
    let crossed = Tensor::concat(&[&imaginary.neg()?, &imaginary], -1)?;
    x.mul(real)?.add(x.slice_by(-1, .., -1)?.mul(crossed)?)
}

fn dimensions(x: &Tensor) -> [usize; 3] {
    [x.shape()[0], x.shape()[1], x.shape()[2]]
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use kernscope_tensor::{HostTensor, Tolerance};

    use crate::fixture;

    #[test]
    fn long_transforms_follow_the_definition() {
        let mut random = (1..).map(|at: u32| (f64::from(at).powi(2) * 0.37).sin() as f32);
        // Two factors, a prime, a factor with a prime, and three factors.
        for length in [400, 67, 3 * 71, 2 * 47 * 53] {
            let signal: Vec<_> = random.by_ref().take(2 * length).collect();
            let bin = |bin: usize| {
                let term = |[real, imaginary]: [f64; 2], (at, &[a, b]): (usize, &[f32; 2])| {
                    let (sin, cos) = (-TAU * (at * bin) as f64 / length as f64).sin_cos();
                    let a = f64::from(a);
                    let b = f64::from(b);
                    [real + a * cos - b * sin, imaginary + a * sin + b * cos]
                };
                signal
                    .as_chunks()
                    .0
                    .iter()
                    .enumerate()
                    .fold([0.0; 2], term)
                    .map(|part| part as f32)
            };
            let checked = (0..length).step_by(length / 60);
            let expected: Vec<_> = checked.clone().flat_map(bin).collect();

            let model = fixture::load(&["x f32[1,n,2]"], &["y = DFT x"]).unwrap();
            let input = HostTensor::new(&signal, [1, length, 2]).unwrap();
            let spectrum = fixture::run(&model, &[input], &[]).unwrap()[0]
                .to_vec::<f32>()
                .unwrap();
            let actual: Vec<_> = checked
                .flat_map(|bin| [spectrum[2 * bin], spectrum[2 * bin + 1]])
                .collect();
            let [actual, expected] =
                [actual, expected].map(|bins| HostTensor::new(&bins, [bins.len()]).unwrap());
            let close = Tolerance {
                absolute: 1e-6 * (length as f64).sqrt(),
                relative: 1e-6,
            };
            assert_eq!(
                close.check(&actual, &expected).map(drop),
                Ok(()),
                "{length}"
            );
        }
    }
}
