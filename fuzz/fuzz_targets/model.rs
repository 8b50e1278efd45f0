//! The mutation test under libFuzzer, which keeps the mutants that reach new code and also damages raw bytes.

#![no_main]

#[path = "../../tests/src/bin/mutate/attempt.rs"]
mod attempt;
#[path = "../../tests/src/bin/mutate/message.rs"]
mod message;
#[path = "../../tests/src/bin/mutate/mutation.rs"]
mod mutation;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

fuzz_target!(|contents: &[u8]| drop(attempt::attempt(contents)));

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let rng = &mut fastrand::Rng::with_seed(seed.into());
    let mutant = mutation::mutate(&data[..size], &data[..size], rng);
    if rng.u8(..4) == 0 || mutant.len() > max_size || mutant == data[..size] {
        return fuzzer_mutate(data, size, max_size);
    }
    data[..mutant.len()].copy_from_slice(&mutant);
    mutant.len()
});
