//! The search for NaN and infinity behind debug mode.

use kernscope_registry::Call;
use kernscope_tensor::{Result, Scalar};

use super::movement::fill;
use crate::capabilities::Capabilities;
use crate::codegen::{Operand, Source, THREADS, as_bits, wgsl};
use crate::program::{Recipe, Slot};

/// A thread touches the shared counters once for this many elements, which matters when most are NaN.
const PER_THREAD: usize = 16;

pub(super) fn search(capabilities: &Capabilities, call: &Call) -> Result<Recipe> {
    let (input, bytes) = (&call.inputs()[0], call.outputs()[0].bytes());
    let x = Operand::new(Slot::Input(0), &as_bits(input), &[input.shape().rank()]);
    let (count, words) = (x.extent(0), x.extent(1));
    let high_word = |value: f64| (Scalar::Float(value).to_bits(input.dtype) >> (32 * (words - 1))) as u32;

    let mut source = Source::new(capabilities, wgsl!("non_finite"));
    source.load("x", &x);
    source.bind("findings", Slot::Output(0), true, "atomic<u32>", bytes);
    source.constant("WORDS", words);
    source.constant("PER_THREAD", PER_THREAD);
    source.size("count", count);
    source.word("infinity", high_word(f64::INFINITY));
    source.word("without_sign", high_word(-0.0) - 1);
    let nothing_found = fill(capabilities, Slot::Output(0), bytes, [0, u32::MAX])?;
    let shaders = vec![nothing_found, source.dispatch(count.div_ceil(THREADS * PER_THREAD))?];
    Ok(Recipe { shaders, ..Recipe::default() })
}
