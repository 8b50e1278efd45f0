//! Fourier transforms, and the windows and filter banks that go with them.

mod fourier;

use std::f64::consts::TAU;

use fourier::{Direction, transform};
use kernscope_graph::{Reduction, Tensor};
use kernscope_tensor::{DType, HostTensor, Result, bail, ensure};

use super::LoweringFn::One;
use super::interpolation::blending_type;
use super::node::{required, size};
use super::padding::with_length;
use super::positions::filled;
use super::tabulate::{counting, tabulate};
use super::{OnnxNode, Table, in_wide_floats};
use crate::tensor::dtype;

pub(super) const OPERATORS: Table = &[
    (
        "BlackmanWindow",
        One(|node| cosine_window(node, 0.42, &[-0.5, 0.08])),
    ),
    ("DFT", One(dft)),
    ("HammingWindow", One(hamming_window)),
    ("HannWindow", One(|node| cosine_window(node, 0.5, &[-0.5]))),
    ("MelWeightMatrix", One(mel_weight_matrix)),
    ("STFT", One(stft)),
];

/// The share of a frame's peak that is added to the real part of each of its bins.
///
/// ONNX has no `atan2`, so vocoders take a phase as `atan(imaginary / real)`. They rely on rounding noise to keep
/// the empty bins of a steady frame from giving 0 / 0, and ONNX Runtime's FFT always leaves some. A matmul with a
/// table can cancel exactly, so this stands in for the noise. It is far too small to change any other bin, and a
/// silent frame, whose peak is zero, stays zero.
const NOISE_SHARE: f64 = 1e-20;

/// The coefficients became attributes in opset 29, with other defaults.
fn hamming_window(node: &OnnxNode) -> Result<Tensor> {
    if node.opset() < 29 {
        return cosine_window(node, 25.0 / 46.0, &[-21.0 / 46.0]);
    }
    let alpha = node.float("alpha")?.unwrap_or(0.54);
    let beta = node.float("beta")?.unwrap_or(0.46);
    cosine_window(node, alpha.into(), &[-f64::from(beta)])
}

fn count(node: &OnnxNode, index: usize, name: &str) -> Result<Option<usize>> {
    node.input_int(index)?
        .map(|value| size(name, value))
        .transpose()
}

fn output_type(node: &OnnxNode) -> Result<DType> {
    node.int("output_datatype")?.map_or(Ok(DType::F32), dtype)
}

fn dft(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    ensure!(
        matches!(x.shape()[..], [.., _, 1 | 2]),
        "{} is not [..., 1] if real or [..., 2]",
        x.ty()
    );
    let axis = if node.opset() < 20 {
        node.int("axis")?.unwrap_or(1)
    } else {
        node.input_int(2)?.unwrap_or(-2)
    };
    let axis = x.shape().axis(axis as isize)?;
    ensure!(
        axis + 1 < x.rank(),
        "the last axis of {} holds the parts of a number, not a signal",
        x.ty()
    );
    let inverse = node.flag("inverse")?.unwrap_or(false);
    let one_sided = node.flag("onesided")?.unwrap_or(false);
    let given = x.shape()[axis];
    let natural = if inverse && one_sided {
        2 * given.saturating_sub(1)
    } else {
        given
    };
    let length = count(node, 1, "dft_length")?.unwrap_or(natural);
    ensure!(length > 0, "a transform cannot have a length of zero");
    in_wide_floats(x, |x| {
        let signals = x.transpose(axis as isize, -2)?;
        let transformed = if !inverse {
            spectra(node, &signals, length, one_sided)?
        } else if one_sided {
            real_signals(node, &signals, length)?
        } else {
            transform_last(node, &signals, length, Direction::Inverse)?.div(length as f64)?
        };
        transformed.transpose(axis as isize, -2)
    })
}

/// Transforms `[..., samples, parts]`, cut or padded to `length` samples.
fn transform_last(
    node: &OnnxNode,
    x: &Tensor,
    length: usize,
    direction: Direction,
) -> Result<Tensor> {
    let x = with_length(x, x.rank() - 2, length)?;
    let (batch, signal) = x.shape().split_at(x.rank() - 2);
    let rows = x.reshape([&[batch.iter().product()], signal].concat())?;
    transform(node, &rows, direction)?.reshape([batch, &[length, 2]].concat())
}

fn spectra(node: &OnnxNode, x: &Tensor, length: usize, one_sided: bool) -> Result<Tensor> {
    let bins = if one_sided { length / 2 + 1 } else { length };
    transform_last(node, x, length, Direction::Forward)?.slice(-2, ..bins)
}

/// Inverts one-sided spectra. A bin's missing mirror image adds the same real part, so the bin counts twice.
fn real_signals(node: &OnnxNode, x: &Tensor, length: usize) -> Result<Tensor> {
    let bins = length / 2 + 1;
    let weight = |bin: usize| {
        if bin == 0 || 2 * bin == length {
            1.0
        } else {
            2.0
        }
    };
    let weighted =
        with_length(x, x.rank() - 2, bins)?.mul(tabulate(node, x.dtype(), [bins, 1], weight)?)?;
    transform_last(node, &weighted, length, Direction::Inverse)?
        .slice(-1, ..1)?
        .div(length as f64)
}

fn stft(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let window = node.optional_input(2);
    // PyTorch's exporter leaves out the last axis of a real signal.
    let (batch, samples, parts) = match x.shape()[..] {
        [batch, samples] => (batch, samples, 1),
        [batch, samples, parts @ (1 | 2)] => (batch, samples, parts),
        _ => bail!(Invalid, "{} is not [batch, samples, 1 or 2]", x.ty()),
    };
    let step = required("frame_step", count(node, 1, "frame_step")?)?;
    let length = count(node, 3, "frame_length")?.or(window.map(|window| window.shape().elements()));
    let length = length.unwrap_or(samples);
    let fits = step > 0 && (1..=samples).contains(&length);
    ensure!(
        fits,
        "frames of {length} samples in steps of {step} do not suit {}",
        x.ty()
    );
    let starts = tabulate(node, DType::U32, [(samples - length) / step + 1, 1], |at| {
        (at * step) as f64
    })?;
    let indices = starts.add(counting(node, DType::U32, [length])?)?;
    in_wide_floats(x, |x| {
        let mut frames = x.reshape([batch, samples, parts])?.gather(&indices, 1)?;
        if let Some(window) = window {
            ensure!(
                *window.shape() == [length],
                "the window {} is not {length} samples",
                window.ty()
            );
            frames = frames.mul(window.cast(x.dtype())?.unsqueeze(1)?)?;
        }
        let bins = spectra(
            node,
            &frames,
            length,
            node.flag("onesided")?.unwrap_or(true),
        )?;
        let peaks = frames.abs()?.reduce(Reduction::Max, [-2, -1], true)?;
        let shares = HostTensor::new(&[NOISE_SHARE, 0.0], [2])?.cast(x.dtype())?;
        bins.add(peaks.mul(node.constant(shares)?)?)
    })
}

/// A constant plus harmonics of the given amplitudes.
fn cosine_window(node: &OnnxNode, constant: f64, amplitudes: &[f64]) -> Result<Tensor> {
    let length = required("size", count(node, 0, "size")?)?;
    let dtype = output_type(node)?;
    let wide = blending_type(dtype);
    let periodic = node.flag("periodic")?.unwrap_or(true);
    let period = node
        .scalar(0)?
        .cast(wide)?
        .sub(i64::from(!periodic))?
        .maximum(1.0)?;
    let turns = counting(node, wide, [length])?.div(period)?;
    let mut window = filled(&turns, constant, wide, [])?;
    for (order, &amplitude) in (1_u8..).zip(amplitudes) {
        let harmonic = turns.mul(TAU * f64::from(order))?.cos()?;
        window = window.add(harmonic.mul(amplitude)?)?;
    }
    window.cast(dtype)
}

/// Triangles whose corners are evenly spaced in mels, and then rounded down to bins of the spectrum.
fn mel_weight_matrix(node: &OnnxNode) -> Result<Tensor> {
    /// Mels are proportional to the logarithm of the frequency plus this.
    const KNEE_HERTZ: f64 = 700.0;
    let bands = required("num_mel_bins", count(node, 0, "num_mel_bins")?)?;
    let length = required("dft_length", count(node, 1, "dft_length")?)?;
    let rate = node.scalar(2)?.cast(DType::F32)?;
    let low = node.scalar(3)?.cast(DType::F32)?;
    let high = node.scalar(4)?.cast(DType::F32)?;
    let shares = tabulate(node, DType::F32, [bands + 2], |at| {
        at as f64 / (bands + 2) as f64
    })?;
    let base = low.add(KNEE_HERTZ)?;
    let hertz = high
        .add(KNEE_HERTZ)?
        .div(&base)?
        .pow(shares)?
        .sub(1.0)?
        .mul(base)?
        .add(low)?;
    let corners = hertz.mul((length + 1) as f64)?.div(rate)?.floor()?;

    let bins = counting(node, DType::F32, [length / 2 + 1, 1])?;
    let peaks = corners.slice(0, 1..bands + 1)?;
    let feet = bins
        .lt(&peaks)?
        .select(corners.slice(0, ..bands)?, corners.slice(0, 2..)?)?;
    let distances = bins.sub(&peaks)?.abs()?;
    let widths = feet.sub(&peaks)?.abs()?.maximum(1.0)?;
    widths
        .sub(distances)?
        .relu()?
        .div(widths)?
        .cast(output_type(node)?)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results, run_operator};

    #[test]
    fn results() {
        assert_results(&[
            (
                "DFT-17",
                "f32[1,2,1] 1 2, i64[] 4",
                "f32[1,4,2] 3 0 1 -2 -1 0 1 2",
            ),
            (
                "DFT-20 inverse=1",
                "f16[3,2] 4 2 2 0 9 9, i64[] 2",
                "f16[2,2] 3 1 1 1",
            ),
            (
                "DFT-20 inverse=1 onesided=1",
                "f32[2,2] 6 0 -1.5 0.8660254, i64[] 3",
                "f32[3,1] 1 2 3",
            ),
            (
                "STFT-17",
                "f32[1,5] 1 2 3 4 5, i64[] 2, f32[2] 1 10",
                "f32[1,2,2,2] 21 0 -19 0 43 0 -37 0",
            ),
            (
                "HammingWindow-29 alpha=0.75 beta=0.25",
                "i64[] 2",
                "f32[2] 0.5 1",
            ),
            (
                "HannWindow-17 periodic=0 output_datatype=10",
                "i64[] 3",
                "f16[3] 0 1 0",
            ),
        ]);
    }

    #[test]
    fn a_steady_frame_has_a_phase_in_each_bin_and_a_silent_one_is_zero() {
        let spectrum = run_operator("STFT-17", "f32[1,4] 3 3 0 0, i64[] 2, _, i64[] 2", 1).unwrap();
        let bins = spectrum[0].to_vec::<f32>().unwrap();
        let (steady, silent) = bins.split_at(4);
        assert_eq!(steady[0], 6.0);
        assert_eq!(steady[3] / steady[2], 0.0);
        assert_eq!(silent, [0.0; 4]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "DFT-17 axis=-1",
                "f32[1,1,1] 1",
                "holds the parts of a number",
            ),
            ("DFT-17", "f32[1,1,1] 1, i64[] 0", "a length of zero"),
            (
                "STFT-17",
                "f32[1,1,1] 1, i64[] 1, _, i64[] 2",
                "frames of 2 samples in steps of 1 do not suit",
            ),
            ("HannWindow-17", "i64[] 4000000000", "past the limit"),
        ]);
    }
}
