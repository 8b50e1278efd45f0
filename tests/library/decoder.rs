//! A decoder's padded cache against a plain one that grows. `tools/tiny_decoders.py` writes the models.

use kernscope::{DType, Decoder, Device, ErrorKind, Model, Result, Tensor, Tolerance};

use crate::harness::{fixtures, gpu, gpu_without, on_both};

const SAME_SUMS: Tolerance = Tolerance {
    absolute: 1e-4,
    relative: 1e-4,
};

fn load(device: &Device, name: &str) -> Result<Model> {
    let file = fixtures().join(format!("decoders/{name}.onnx"));
    Model::load(device, file).map_err(|error| error.at("`cargo xtask fixtures` makes the model"))
}

/// The logits after each chunk of tokens, from plain runs on the CPU.
fn with_growing_cache(name: &str, chunks: &[&[i64]]) -> Result<Vec<Tensor>> {
    let device = Device::cpu();
    let model = load(&device, name)?;
    let mut cache = vec![device.zeros(DType::F32, [1, 2, 0, 8])?; 2];
    let step = |tokens: &&[i64]| {
        let earlier = cache[0].shape()[2];
        let new = tokens.len();
        let ids = device.tensor(tokens, [1, new])?;
        let mask = device.ones(DType::I64, [1, earlier + new])?;
        let positions = device
            .arange(DType::I64, new)?
            .add(earlier as i64)?
            .unsqueeze(0)?;
        let mut inputs = vec![
            ("input_ids", &ids),
            ("attention_mask", &mask),
            ("position_ids", &positions),
        ];
        inputs.retain(|(name, _)| model.inputs().iter().any(|port| port.name == *name));
        inputs.extend([
            ("past_key_values.0.key", &cache[0]),
            ("past_key_values.0.value", &cache[1]),
        ]);
        let mut outputs = model.run(&inputs)?;
        cache = outputs.split_off(1);
        outputs[0].slice(1, new - 1..)?.reshape([50])
    };
    chunks.iter().map(step).collect()
}

#[test]
fn logits_are_those_of_a_growing_cache_across_doublings() {
    // From a capacity of two, a single token and then a chunk each overflow.
    let chunks: [&[i64]; 7] = [&[7], &[31], &[2], &[49, 0, 18], &[5], &[40, 9, 26], &[11]];
    on_both(|device| {
        for name in ["appending", "grouped", "borrowing"] {
            let mut decoder = Decoder::with_capacity(&load(device, name)?, 2)?;
            for (tokens, expected) in chunks.iter().zip(with_growing_cache(name, &chunks)?) {
                SAME_SUMS.check(&decoder.feed(tokens)?.to_host()?, &expected.to_host()?)?;
            }
            assert_eq!(decoder.tokens(), 11);
        }
        Ok(())
    });
}

#[test]
fn each_greedy_token_is_the_likeliest_whatever_came_before_a_clearing() {
    let prompt: &[i64] = &[3, 44, 17, 8];
    on_both(|device| {
        for name in ["appending", "grouped"] {
            let mut decoder = Decoder::with_capacity(&load(device, name)?, 4)?;
            decoder.feed(&[1, 2, 3, 4])?;
            decoder.clear()?;
            let text = decoder.greedy(prompt).take(4).collect::<Result<Vec<_>>>()?;
            let chunks: Vec<_> = [prompt].into_iter().chain(text.chunks(1)).collect();
            for (&token, logits) in text.iter().zip(with_growing_cache(name, &chunks)?) {
                assert_eq!(token, logits.argmax(0)?.item::<i64>()?, "{name}");
            }
            assert_eq!(decoder.tokens(), 8);
        }
        Ok(())
    });
}

#[test]
fn a_grouped_step_waits_for_nothing_and_copies_no_cache() -> Result<()> {
    let mut decoder = Decoder::with_capacity(&load(gpu(), "grouped")?, 8)?;
    decoder.feed(&[1])?;
    let (_, profile) = gpu().profile(|| decoder.feed(&[2]))?;
    let programs = |op: &str| {
        let records = profile
            .kernels
            .iter()
            .filter(|record| record.kernel.op == op);
        records
            .map(|record| record.programs.len())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (programs("DynamicUpdateSlice"), programs("Wait")),
        (vec![1, 1], vec![])
    );
    Ok(())
}

#[test]
fn a_bad_prompt_is_one_error() {
    on_both(|device| {
        for (prompt, expected) in [
            (&[][..], "at least one token"),
            (&[50], "index 50 is out of range"),
        ] {
            let results: Vec<_> = Decoder::new(&load(device, "grouped")?)?
                .greedy(prompt)
                .take(2)
                .collect();
            assert!(
                matches!(&results[..], [Err(error)] if error.to_string().contains(expected)),
                "{results:?}"
            );
        }
        Ok(())
    });
}

#[test]
fn a_model_that_padding_could_change_is_refused() -> Result<()> {
    for (name, expected) in [
        ("no_mask", "it has no input 'attention_mask'"),
        (
            "unknown_input",
            "its input 'token_type_ids' has no known meaning",
        ),
        ("no_present", "it has no output 'present.0.value'"),
        (
            "fixed_cache",
            "its input 'past_key_values.0.key' is f32[1, 2, 32, 8]",
        ),
    ] {
        let error = Decoder::new(&load(&Device::cpu(), name)?).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported && error.to_string().contains(expected),
            "{error}"
        );
    }
    Ok(())
}

#[test]
fn a_matmul_of_one_row_absorbs_the_op_before_it_unless_its_kernel_is_off() -> Result<()> {
    let without = gpu_without("matrix_vector");
    for (device, kernels) in [(gpu(), 2), (&without, 4)] {
        let half = |shape: [usize; 2], seed| device.randn(shape, seed)?.cast(DType::F16);
        let x = half([1, 40], 1)?;
        let up = half([40, 24], 2)?;
        let down = half([12, 7], 3)?;
        let layer = |x: &Tensor| {
            let both = x.rms_norm(-1, None, 1e-5)?.matmul(&up)?;
            both.slice(1, ..12)?
                .maximum(both.slice(1, 12..)?)?
                .matmul(&down)
        };
        let compiled = device.compile(|x| Ok(vec![layer(&x[0])?]));
        let (y, profile) = device.profile(|| compiled.run(&[&x]))?;
        assert_eq!(profile.kernels.len(), kernels, "{profile}");
        Tolerance {
            absolute: 2e-2,
            relative: 2e-3,
        }
        .check(&y[0].to_host()?, &layer(&x)?.to_host()?)?;
    }
    Ok(())
}
