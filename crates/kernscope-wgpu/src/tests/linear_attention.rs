//! Linear attention.

use kernscope_graph::ops;
use kernscope_tensor::DType::F32;
use proptest::prelude::*;

use super::harness::{cases, check, gpu};
use super::tensors::storage;

proptest! {
    #![proptest_config(cases(12))]

    #[test]
    fn linear_attention(
        portable: bool,
        delta_rule: bool,
        [batch, heads, steps, queries, width] in [1..3_usize, 1..4, 0..12, 1..4, 1..14],
        depth in prop_oneof![1..20_usize, Just(128), Just(260)],
        stored in [storage(), storage(), storage(), storage(), storage(), storage()],
    ) {
        let input = |index: usize, axes: &[usize], low: f64, high: f64| {
            let shape = [&[batch, heads], axes].concat();
            stored[index].tensor_of(F32, &shape, |random| (low + (high - low) * random.f64()).into())
        };
        // The delta rule diverges if a key is much longer than 1.
        let bound = (depth as f64).sqrt().recip();
        let mut inputs = vec![
            input(0, &[steps, queries, depth], -1.0, 1.0),
            input(1, &[steps, depth], -bound, bound),
            input(2, &[steps, width], -2.0, 2.0),
            input(3, &[steps, depth], 0.5, 1.0),
            input(4, &[depth, width], -1.0, 1.0),
        ];
        if delta_rule {
            inputs.push(input(5, &[steps], 0.0, 1.0));
        }
        check(gpu(portable), ops::LinearAttention { delta_rule }.into(), &inputs);
    }
}
