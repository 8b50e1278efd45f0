//! `Pack` and `Unpack`, which store small codes in words without gaps. Several codes may share a field, as its digits.

use kernscope_graph::{Reduction, Tensor};
use kernscope_tensor::{DType, HostTensor, Result, TensorType, bail, ensure};

use super::LoweringFn::One;
use super::node::{required, size};
use super::padding::pad_with_zeros;
use super::positions::{index_type, positions};
use super::{OnnxNode, Table};
use crate::tensor::dtype;

pub(super) const OPERATORS: Table = &[("Pack", One(pack)), ("Unpack", One(unpack))];

/// How codes make up a field.
struct FieldFormat {
    radix: u64,
    /// What each code of a field is multiplied by.
    place_values: Vec<u64>,
    bits: usize,
}

impl FieldFormat {
    fn of(node: &OnnxNode) -> Result<Self> {
        let settings = (
            node.int("bits")?,
            node.int("radix")?,
            node.int("group_size")?,
        );
        let (radix, digits) = match settings {
            (Some(bits @ 1..=8), None, None) => (1 << bits, 1),
            (None, Some(radix @ 2..=256), Some(digits @ 1..64)) => (radix, digits as u32),
            _ => bail!(
                Invalid,
                "it needs either 'bits' from 1 to 8, or 'radix' from 2 to 256 and a positive 'group_size'"
            ),
        };
        let Some(values) = radix.checked_pow(digits) else {
            bail!(Invalid, "{radix} to the power of {digits} is past 63 bits");
        };
        let radix = radix.cast_unsigned();
        Ok(Self {
            radix,
            place_values: (0..digits).map(|place| radix.pow(place)).collect(),
            bits: (values - 1).ilog2() as usize + 1,
        })
    }

    /// The type that holds a field, and any word.
    fn dtype(&self) -> DType {
        if self.bits <= 32 {
            DType::U32
        } else {
            DType::U64
        }
    }

    fn fields_for(&self, codes: usize) -> usize {
        codes.div_ceil(self.place_values.len())
    }

    fn words_for(&self, codes: usize, word: DType) -> usize {
        let bits = self.fields_for(codes).saturating_mul(self.bits);
        bits.div_ceil(word.bits())
    }

    fn place_values(&self, node: &OnnxNode) -> Result<Tensor> {
        let ty = TensorType::new(self.dtype(), [self.place_values.len()]);
        let values = self.place_values.iter().copied();
        node.constant(HostTensor::from_scalars(ty, values)?)
    }
}

fn pack(node: &OnnxNode) -> Result<Tensor> {
    let format = FieldFormat::of(node)?;
    let word = word_type(node.int("output_type")?.map_or(Ok(DType::U8), dtype)?)?;
    let axis = node.axis()?.unwrap_or(-1);
    let codes = node.input(0)?.transpose(axis, -1)?;
    ensure!(codes.dtype() == DType::U8, "the codes are not u8");
    let last = codes.rank() - 1;
    let count = codes.shape()[last];

    let digits = format.place_values.len();
    let field_count = format.fields_for(count);
    let fields = pad_with_zeros(&codes, last, [0, field_count * digits - count])?
        .reshape([&codes.shape()[..last], &[field_count, digits]].concat())?
        .cast(format.dtype())?
        .mul(format.place_values(node)?)?
        .reduce(Reduction::Sum, -1, false)?;
    let words = regroup(
        &fields,
        format.bits,
        word.bits(),
        format.words_for(count, word),
    )?;
    words.cast(word)?.transpose(axis, -1)
}

fn unpack(node: &OnnxNode) -> Result<Tensor> {
    let format = FieldFormat::of(node)?;
    let axis = node.axis()?.unwrap_or(-1);
    let words = node.input(0)?.transpose(axis, -1)?;
    let word = word_type(words.dtype())?;
    let count = size("count", required("count", node.input_int(1)?)?)?;
    let last = words.rank() - 1;
    ensure!(
        words.shape()[last] == format.words_for(count, word),
        "{count} codes take {} words, but the input is {}",
        format.words_for(count, word),
        node.input(0)?.ty()
    );

    let field_count = format.fields_for(count);
    let wide_words = words.cast(format.dtype())?;
    let fields = regroup(&wide_words, word.bits(), format.bits, field_count)?;
    let padded_count = field_count * format.place_values.len();
    fields
        .unsqueeze(-1)?
        .div(format.place_values(node)?)?
        .rem(format.radix)?
        .cast(DType::U8)?
        .reshape(words.shape().with(last, padded_count))?
        .slice(-1, ..count)?
        .transpose(axis, -1)
}

fn word_type(dtype: DType) -> Result<DType> {
    ensure!(
        matches!(dtype, DType::U8 | DType::U32),
        "the words are {dtype}, but must be u8 or u32"
    );
    Ok(dtype)
}

/// Reads the last axis as a stream of entries of `from_bits`, and cuts that into `count` entries of `to_bits`.
/// Zeros follow the stream's end.
fn regroup(x: &Tensor, from_bits: usize, to_bits: usize, count: usize) -> Result<Tensor> {
    let last = x.rank() - 1;
    let length = x.shape()[last];
    // This is the most entries that a result can overlap.
    let parts = (to_bits + from_bits - 1).div_ceil(from_bits);
    let index_type = index_type((count + 1) * to_bits + 2 * from_bits);
    let starts = positions(x, count, index_type)?
        .mul(to_bits as i64)?
        .unsqueeze(-1)?;
    let sources = starts
        .div(from_bits as i64)?
        .add(positions(x, parts, index_type)?)?;
    let offsets = sources.mul(from_bits as i64)?.sub(starts)?;

    pad_with_zeros(x, last, [0, 1])?
        .gather(&sources.minimum(length as i64)?, -1)?
        .shr(offsets.neg()?.relu()?.cast(x.dtype())?)?
        .shl(offsets.relu()?.cast(x.dtype())?)?
        .and(u64::MAX >> (64 - to_bits))?
        .reduce(Reduction::Sum, -1, false)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            (
                "Pack-29 bits=3",
                "u8[8] 0 1 2 3 4 5 6 7",
                "u8[3] 136 198 250",
            ),
            (
                "Pack-29 bits=5 output_type=12",
                "u8[3] 1 2 3",
                "u32[1] 3137",
            ),
            (
                "Pack-29 bits=5 axis=0",
                "u8[3,2] 1 31 2 0 3 16",
                "u8[2,2] 65 31 12 64",
            ),
            (
                "Pack-29 radix=3 group_size=5",
                "u8[7] 0 1 2 0 1 1 2",
                "u8[2] 102 7",
            ),
            (
                "Unpack-29 bits=3",
                "u8[3] 136 198 250, i64[] 7",
                "u8[7] 0 1 2 3 4 5 6",
            ),
            (
                "Unpack-29 radix=256 group_size=5",
                "u32[2] 67305985 9, i64[] 5",
                "u8[5] 1 2 3 4 9",
            ),
            ("Unpack-29 bits=1", "u8[2,0], i64[] 0", "u8[2,0]"),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            ("Pack-29 bits=2 radix=4", "u8[1] 0", "it needs either"),
            ("Pack-29 radix=256 group_size=8", "u8[1] 0", "past 63 bits"),
            ("Unpack-29 bits=4", "u8[1] 0, i64[] 3", "take 2 words"),
        ]);
    }
}
