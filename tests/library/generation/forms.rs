//! Each form of export gives the logits of a run without a cache or padding.

use kernscope::{
    Device, ErrorKind, GpuOptions, HostTensor, LanguageModel, Model, Result, Tolerance,
};

use super::{CONTEXT, Export, TEXT, VOCABULARY, row};
use crate::harness::{assert_error, fixtures, gpu, gpu_with};

const SAME_SUMS: Tolerance = Tolerance {
    absolute: 2e-4,
    relative: 2e-4,
};

const IN_F32: [&str; 22] = [
    "position_ids",
    "counted_positions",
    "summed_mask",
    "alibi",
    "standard_attention",
    "two_tables",
    "grouped",
    "four_bits",
    "multi_head",
    "hybrid_operators",
    "hybrid_spelled",
    "hybrid_switched",
    "hybrid_sliding",
    "only_states",
    "plain",
    "two_stages",
    "two_stages merged",
    "translator",
    "translator merged",
    "transcriber",
    "transcriber merged",
    "plain_translator",
];

/// Prefills a batch of prompts with these lengths, and then feeds the text's next tokens.
fn check_steps(
    device: &Device,
    name: &str,
    lengths: &[usize],
    steps: usize,
    tolerance: Tolerance,
) -> Result<()> {
    let export = Export::load(device, name)?;
    let prompt = |(sequence, &length): (usize, &usize)| export.prompt(sequence % 2, length);
    let prompts = lengths
        .iter()
        .enumerate()
        .map(prompt)
        .collect::<Result<Vec<_>>>()?;
    let mut sequences = export.model.prefill(&prompts)?;
    for step in 0..=steps {
        if step > 0 {
            let next: Vec<_> = sequences
                .lengths()
                .iter()
                .map(|&length| TEXT[length])
                .collect();
            sequences.feed(&next)?;
        }
        for (sequence, length) in lengths.iter().map(|length| length + step).enumerate() {
            let expected = HostTensor::new(export.logits(sequence % 2, length), [VOCABULARY])?;
            let checked = tolerance.check(&row(sequences.logits(), sequence)?, &expected);
            checked.map_err(|error| error.at(format!("{name} after {length} tokens")))?;
        }
    }
    Ok(())
}

#[test]
fn a_batch_of_any_lengths_has_the_right_logits_as_its_cache_grows() -> Result<()> {
    for name in IN_F32 {
        // These take one token, a full chunk, chunks that are partly filled, and a cache that is about to grow.
        check_steps(&Device::cpu(), name, &[1, 32, 7, 7, 100, 254], 4, SAME_SUMS)?;
    }
    Ok(())
}

#[test]
fn a_prompt_may_fill_the_context() -> Result<()> {
    for name in [
        "position_ids",
        "counted_positions",
        "multi_head",
        "plain",
        "transcriber",
    ] {
        check_steps(&Device::cpu(), name, &[CONTEXT - 1], 1, SAME_SUMS)?;
    }
    Ok(())
}

#[test]
fn batches_run_on_the_gpu_with_its_features_and_without() -> Result<()> {
    for name in ["four_bits", "hybrid_operators", "translator merged"] {
        check_steps(gpu(), name, &[3, 20, 9], 2, SAME_SUMS)?;
    }
    let portable = gpu_with(&GpuOptions::new().portable(true));
    check_steps(&portable, "position_ids", &[3, 20], 2, SAME_SUMS)
}

#[test]
fn a_nan_in_the_tokens_that_fill_a_chunk_reaches_no_real_token() -> Result<()> {
    check_steps(
        &Device::cpu(),
        "nan_after_short_context",
        &[5],
        2,
        SAME_SUMS,
    )
}

#[test]
fn half_precision_is_near_its_f32_form() -> Result<()> {
    let rounded = Tolerance {
        absolute: 2e-2,
        relative: 1e-2,
    };
    check_steps(&Device::cpu(), "half", &[3, 40], 2, rounded)
}

#[test]
fn dynamic_quantisation_sees_neither_padding_nor_other_sequences() -> Result<()> {
    check_steps(&Device::cpu(), "int8", &[2, 3, 5, 8], 0, SAME_SUMS)?;

    let export = Export::load(&Device::cpu(), "int8")?;
    let prompts = [export.prompt(0, 4)?, export.prompt(0, 11)?];
    let mut alone = export.model.prefill(&prompts[..1])?;
    let mut together = export.model.prefill(&prompts)?;
    alone.feed(&[7])?;
    together.feed(&[7, 30])?;
    assert_eq!(row(alone.logits(), 0)?, row(together.logits(), 0)?);
    Ok(())
}

#[test]
fn plain_calls_give_the_same_logits() -> Result<()> {
    for name in [
        "alibi",
        "grouped",
        "multi_head",
        "hybrid_operators",
        "plain",
        "two_stages",
        "translator",
        "transcriber merged",
    ] {
        let export = Export::load(&Device::cpu(), name)?;
        let prompts = [export.prompt(0, 9)?, export.prompt(1, 4)?];
        let prefill = export.model.prefill_calls(&prompts[1])?.pop().unwrap();
        let step = export.model.prefill(&prompts)?.next_call(1, &TEXT[4..5])?;
        for (call, length) in [(prefill, 4), (step, 5)] {
            let inputs: Vec<_> = call
                .inputs
                .iter()
                .map(|(name, x)| (name.as_str(), x))
                .collect();
            let logits = call.model.run(&inputs)?[0].squeeze(0)?;
            let expected = HostTensor::new(export.logits(1, length), [VOCABULARY])?;
            SAME_SUMS
                .check(&row(&logits, logits.shape()[0] - 1)?, &expected)
                .map_err(|error| error.at(name))?;
        }
    }
    Ok(())
}

#[test]
fn appended_tokens_continue_a_prompt() -> Result<()> {
    for (name, takes_chunks) in [
        ("alibi", true),
        ("hybrid_spelled", true),
        ("hybrid_switched", false),
        ("two_stages", false),
    ] {
        let export = Export::load(&Device::cpu(), name)?;
        let mut sequence = export.model.prefill(&[export.prompt(0, 9)?])?;
        assert_eq!(
            sequence.next_call(0, &TEXT[9..20]).is_ok(),
            takes_chunks,
            "{name}"
        );
        sequence.append(&TEXT[9..20])?;
        let expected = HostTensor::new(export.logits(0, 20), [VOCABULARY])?;
        SAME_SUMS.check(&row(sequence.logits(), 0)?, &expected)?;
    }
    Ok(())
}

#[test]
fn what_cannot_be_decoded_is_refused_with_the_reason() -> Result<()> {
    for (file, reason) in [
        (
            "counts_padding/model",
            "nor before them (padding would change input 1 of its node 'later/Add_",
        ),
        (
            "translator/decoder_model_merged",
            "it needs its encoder too",
        ),
        (
            "translator/decoder_with_past_model",
            "it needs the decoder without a past too",
        ),
        ("masked_language_model/model", "its tokens see later ones"),
        ("masked_with_operator/model", "its tokens see later ones"),
        ("translator/encoder_model", "it has no output 'logits'"),
    ] {
        let model = Model::load(
            &Device::cpu(),
            fixtures().join(format!("language_models/{file}.onnx")),
        )?;
        assert_error(
            LanguageModel::new(&model),
            ErrorKind::Unsupported,
            &[reason],
        );
    }
    Ok(())
}
