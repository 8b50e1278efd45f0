//! What a step costs, and when sequences end.

use kernscope::{
    Device, ErrorKind, GenerationOptions, Profile, Prompt, Report, Result, SequenceEnd,
};

use super::{CONTEXT, Export, TEXT, texts};
use crate::harness::{assert_error, gpu};

fn count(profile: &Profile, op: &str) -> usize {
    profile
        .kernels
        .iter()
        .filter(|record| record.kernel.op == op)
        .count()
}

#[test]
fn a_concatenating_batch_takes_one_step_that_copies_no_cache() -> Result<()> {
    for name in ["position_ids", "summed_mask", "hybrid_switched"] {
        let export = Export::load(gpu(), name)?;
        let mut sequences = export
            .model
            .prefill(&[export.prompt(0, 3)?, export.prompt(0, 20)?])?;
        sequences.feed(&[1, 2])?;
        let (_, profile) = gpu().profile(|| sequences.feed(&[3, 4]))?;
        assert_eq!(count(&profile, "Attention"), 2, "{profile}");
        assert_eq!(count(&profile, "Wait"), 0, "{profile}");

        // Only an update in place has a result as large as a cache, and that takes one program.
        let cache_elements = 2 * 2 * 256 * 8;
        let mut updates = 0;
        for record in &profile.kernels {
            let kernel = &record.kernel;
            if kernel.outputs[0].shape.iter().product::<usize>() >= cache_elements {
                assert_eq!(
                    (kernel.op.as_str(), record.programs.len()),
                    ("DynamicUpdateSlice", 1)
                );
                updates += 1;
            }
            if kernel.op == "Attention" {
                assert_eq!(kernel.inputs.last().unwrap().name, "ranges");
            }
        }
        assert_eq!(updates, 4);
    }
    Ok(())
}

#[test]
fn a_new_length_of_prompt_plans_nothing() -> Result<()> {
    let device = Device::cpu();
    let options = GenerationOptions::new().max_tokens(3);
    for name in ["position_ids", "four_bits", "two_stages merged"] {
        let export = Export::load(&device, name)?;
        let plans = |length: usize| -> Result<bool> {
            let prompts = [export.prompt(0, length)?];
            let (_, profile) = device.profile(|| texts(&export.model, &prompts, &options))?;
            Ok(Report::from_runs(&[profile]).accounting.plan_ms > 0.0)
        };
        assert!(plans(5)? && plans(100)?, "{name}");
        for length in [1, 2, 31, 32, 33, 77, 200] {
            assert!(!plans(length)?, "{name} plans for {length} tokens");
        }
    }
    Ok(())
}

#[test]
fn only_the_last_token_of_a_chunk_gets_logits() -> Result<()> {
    let device = Device::cpu();
    let export = Export::load(&device, "position_ids")?;
    let (_, profile) = device.profile(|| export.model.prefill(&[export.prompt(0, 20)?]))?;
    let last = &profile.kernels.last().unwrap().kernel;
    assert_eq!(
        (last.op.as_str(), &last.outputs[0].shape[..]),
        ("MatMul", &[1, 1, 50][..])
    );
    Ok(())
}

#[test]
fn each_sequence_of_a_batch_gets_its_own_text_and_its_own_end() -> Result<()> {
    for name in [
        "position_ids",
        "counted_positions",
        "multi_head",
        "hybrid_spelled",
        "plain",
    ] {
        let export = Export::load(&Device::cpu(), name)?;
        let prompts = [
            export.prompt(0, CONTEXT - 2)?,
            export.prompt(0, 6)?,
            export.prompt(0, 30)?,
        ];
        let endless = GenerationOptions::new()
            .max_tokens(7)
            .temperature(3.0)
            .seed(1)
            .repetition_penalty(9.0);
        let unstopped = texts(&export.model, &prompts, &endless)?;
        let is_its_own =
            |token: &&i64| !unstopped[0].contains(token) && !unstopped[2].contains(token);
        let stop_token = *unstopped[1].iter().find(is_its_own).unwrap();
        let options = endless.stop_tokens(&[stop_token]);

        let together = texts(&export.model, &prompts, &options)?;
        for (prompt, text) in prompts.chunks(1).zip(&together) {
            assert_eq!(texts(&export.model, prompt, &options)?[0], *text, "{name}");
        }
        let generated = export
            .model
            .generate(&prompts, &options)?
            .collect::<Result<Vec<_>>>()?;
        let last_of = |sequence: usize| {
            generated
                .iter()
                .rfind(|token| token.sequence == sequence)
                .unwrap()
        };
        let ends = [
            SequenceEnd::Context,
            SequenceEnd::StopToken,
            SequenceEnd::MaxTokens,
        ];
        assert_eq!(
            [0, 1, 2].map(|sequence| last_of(sequence).end),
            ends.map(Some),
            "{name}"
        );
        assert_eq!(
            (together[0].len(), last_of(1).token, together[2].len()),
            (3, stop_token, 7),
            "{name}"
        );
    }
    Ok(())
}

#[test]
fn a_bad_prompt_or_option_is_an_error_that_names_it() -> Result<()> {
    let export = Export::load(&Device::cpu(), "counted_positions")?;
    let greedy = GenerationOptions::new;
    let everything = Vec::from_iter(0..50);
    let too_long = [&TEXT[..], &[1]].concat();
    let cases: [(&[i64], _, _); 8] = [
        (
            &too_long,
            greedy(),
            "the prompt has 271 tokens, but the model's context holds 270",
        ),
        (&[], greedy(), "at least one token"),
        (&[-1], greedy(), "-1 is no token"),
        (&[50], greedy(), "index 50 is out of range"),
        (
            &[1],
            greedy().temperature(f32::NAN),
            "the temperature is NaN",
        ),
        (&[1], greedy().top_p(1.5), "top-p is 1.5"),
        (
            &[1],
            greedy().repetition_penalty(0.0),
            "the repetition penalty is 0",
        ),
        (&[1], greedy().suppress(&everything), "forbid every token"),
    ];
    for (tokens, options, cause) in cases {
        let outcome = texts(&export.model, &[Prompt::tokens(tokens)], &options);
        assert_error(outcome, ErrorKind::Invalid, &[cause]);
    }
    Ok(())
}
