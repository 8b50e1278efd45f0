//! The cache of `GroupQueryAttention` in symmetric codes of 8 or 4 bits.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, bail, ensure};

use crate::lower::OnnxNode;
use crate::lower::checks::dims;
use crate::lower::quantised::unpack;

/// A code of four bits is stored with this added, so that it has no sign.
const NIBBLE_OFFSET: i32 = 8;

/// How the keys or the values are stored.
pub(super) enum CacheCoding {
    Floats,
    Codes {
        /// It broadcasts to `[batch, heads, tokens, head size]`.
        scale: Tensor,
        /// Whether a `u8` holds two codes, with the first in its low bits. Otherwise each is an `i8`.
        is_packed: bool,
        /// The type of the keys or the values.
        dtype: DType,
    },
}

impl CacheCoding {
    /// `half` is `k` or `v`, and `new` is that half of the new tokens.
    pub(super) fn new(
        node: &OnnxNode,
        half: &str,
        scale_index: usize,
        new: &Tensor,
    ) -> Result<Self> {
        let [_, head_count, _, head_size] = dims("an operand", new)?;
        let modes = [
            ("NONE", None),
            ("PER_TENSOR", Some([1, 1, 1])),
            ("PER_CHANNEL", Some([head_count, 1, head_size])),
        ];
        let bits = node.int("kv_cache_bit_width")?;
        let Some(shape) = node.choice(&format!("{half}_quant_type"), &modes)? else {
            ensure!(
                node.optional_input(scale_index).is_none(),
                "it has {half}_scale, but no {half}_quant_type"
            );
            return Ok(Self::Floats);
        };
        let is_packed = match bits {
            Some(4) if head_size.is_multiple_of(2) => true,
            None | Some(8) => false,
            Some(bits) => bail!(
                Unsupported,
                "kv_cache_bit_width = {bits} is not supported for heads of {head_size}"
            ),
        };
        let scale = node.input(scale_index)?.cast(DType::F32)?.reshape(shape);
        Ok(Self::Codes {
            scale: scale.map_err(|error| error.at(format_args!("{half}_scale")))?,
            is_packed,
            dtype: new.dtype(),
        })
    }

    pub(super) fn encode(&self, x: &Tensor) -> Result<Tensor> {
        let Self::Codes {
            scale, is_packed, ..
        } = self
        else {
            return Ok(x.clone());
        };
        let codes = |x: &Tensor, scale: &Tensor| x.cast(DType::F32)?.div(scale)?.round();
        if !is_packed {
            return codes(x, scale)?.cast(DType::I8);
        }
        let scale = scale.broadcast_to(x.shape())?;
        let nibbles = |first: usize| {
            let alternate = |x: &Tensor| x.slice_by(3, first.., 2);
            let codes = codes(&alternate(x)?, &alternate(&scale)?)?;
            codes.add(NIBBLE_OFFSET)?.clamp(0, 15)
        };
        nibbles(1)?.mul(16)?.add(nibbles(0)?)?.cast(DType::U8)
    }

    pub(super) fn decode(&self, stored: &Tensor) -> Result<Tensor> {
        let Self::Codes {
            scale,
            is_packed,
            dtype,
        } = self
        else {
            return Ok(stored.clone());
        };
        let codes = if *is_packed {
            unpack(stored, 4)?.sub(NIBBLE_OFFSET)?
        } else {
            stored.clone()
        };
        codes.cast(DType::F32)?.mul(scale)?.cast(*dtype)
    }
}
