//! Rounds a matrix of weights to a few bits, in the blocks of `MatMulNBits`.

use kernscope_tensor::{DType, HostTensor, Result, bail};

/// The weights of a column that share a scale. It is the default of ONNX Runtime's quantiser.
const BLOCK: usize = 32;

/// The operands of [`Tensor::quantised_matmul`](kernscope_graph::Tensor::quantised_matmul).
pub(super) struct QuantisedMatrix {
    pub(super) weights: HostTensor,
    pub(super) scales: HostTensor,
}

/// Rounds each weight to the nearest level, as that quantiser does by default: the middle level is zero, and the
/// lowest is the block's weight of the greatest magnitude.
///
/// `bits` is 4 or 8.
pub(super) fn quantise(matrix: &HostTensor, bits: usize) -> Result<QuantisedMatrix> {
    let [rows, columns] = matrix.shape()[..] else {
        bail!(Invalid, "{} is not a matrix", matrix.ty());
    };
    let values = matrix.cast(DType::F32)?.to_vec::<f32>()?;
    let blocks = rows.div_ceil(BLOCK);
    let block_bytes = BLOCK * bits / 8;
    let middle_level = (1 << (bits - 1)) as f32;
    let top_level = ((1 << bits) - 1) as f32;

    let mut weights = vec![0_u8; columns * blocks * block_bytes];
    let mut scales = vec![0.0_f32; columns * blocks];
    for block in 0..blocks {
        let block_rows = block * BLOCK..rows.min((block + 1) * BLOCK);
        for column in 0..columns {
            let block_values = || block_rows.clone().map(|row| values[row * columns + column]);
            let extreme = block_values().max_by(|a, b| a.abs().total_cmp(&b.abs()));
            let scale = extreme.unwrap_or(0.0) / -middle_level;
            if scale == 0.0 {
                continue;
            }
            let position = column * blocks + block;
            scales[position] = scale;
            for (index, value) in block_values().enumerate() {
                let level = (value / scale + middle_level).round().clamp(0.0, top_level);
                pack(&mut weights[position * block_bytes..], index, bits, level);
            }
        }
    }
    Ok(QuantisedMatrix {
        weights: HostTensor::new(&weights, [columns, blocks, block_bytes])?,
        scales: HostTensor::new(&scales, [columns, blocks])?.cast(matrix.dtype())?,
    })
}

/// Sets one of the levels in some bytes, which are filled from their low bits.
fn pack(bytes: &mut [u8], index: usize, bits: usize, level: f32) {
    let first_bit = index * bits;
    bytes[first_bit / 8] |= (level as u8) << (first_bit % 8);
}
