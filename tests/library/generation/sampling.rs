//! Picked tokens follow the options.

use kernscope::{Device, ErrorKind, GenerationOptions, LanguageModel, Model, Prompt, Result};

use super::{Export, TEXT, VOCABULARY, row, texts};
use crate::harness::{assert_error, fixtures, on_both};

const PROMPT_LENGTH: usize = 5;

fn penalised(logits: &[f32], seen: &[i64], penalty: f32) -> Vec<f32> {
    let score = |(token, &logit): (usize, &f32)| match seen.contains(&(token as i64)) {
        true if logit < 0.0 => logit * penalty,
        true => logit / penalty,
        false => logit,
    };
    logits.iter().enumerate().map(score).collect()
}

/// The chance of each token, as transformers defines it.
fn chances(scores: &[f32], temperature: f64, top_k: usize, top_p: f64, min_p: f64) -> Vec<f64> {
    let weights: Vec<_> = scores
        .iter()
        .map(|&score| (f64::from(score) / temperature).exp())
        .collect();
    let mut order = Vec::from_iter(0..VOCABULARY);
    order.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
    order.truncate(top_k);
    let top_k_mass: f64 = order.iter().map(|&token| weights[token]).sum();

    let mut kept = vec![0.0; VOCABULARY];
    let mut kept_mass = 0.0;
    for &token in &order {
        if kept_mass < top_p * top_k_mass && weights[token] >= min_p * weights[order[0]] {
            kept[token] = weights[token];
            kept_mass += weights[token];
        }
    }
    kept.iter().map(|weight| weight / kept_mass).collect()
}

fn memoryless() -> Result<LanguageModel> {
    let file = fixtures().join("language_models/memoryless.onnx");
    LanguageModel::new(&Model::load(&Device::cpu(), file)?)
}

/// Draws many tokens, and applies Pearson's test.
fn check_draws(model: &LanguageModel, options: GenerationOptions, chances: &[f64]) -> Result<()> {
    const COPIES: usize = 8;
    const STEPS: usize = 250;
    let prompts = vec![Prompt::tokens(&[0]); COPIES];
    let options = options.max_tokens(STEPS).seed(0);
    let mut counts = [0.0; VOCABULARY];
    for token in texts(model, &prompts, &options)?.concat() {
        counts[token as usize] += 1.0;
    }
    let mut statistic = 0.0;
    let mut freedom = -1.0_f64;
    for (count, chance) in counts.iter().zip(chances) {
        let expected = chance * (COPIES * STEPS) as f64;
        if expected == 0.0 {
            assert_eq!(
                *count, 0.0,
                "{options:?} drew a token that it leaves out: {counts:?}"
            );
        } else {
            statistic += (count - expected).powi(2) / expected;
            freedom += 1.0;
        }
    }
    let four_deviations_up = freedom + 4.0 * (2.0 * freedom).sqrt();
    assert!(
        statistic < four_deviations_up,
        "{options:?} gives {statistic} for {freedom}: {counts:?}"
    );
    Ok(())
}

#[test]
fn draws_follow_the_distribution() -> Result<()> {
    let model = memoryless()?;
    let logits = model.prefill(&[Prompt::tokens(&[0])])?.logits().to_vec()?;
    let cases = [
        (1.5, VOCABULARY, 1.0, 0.0),
        (0.7, VOCABULARY, 0.6, 0.0),
        (1.0, VOCABULARY, 1.0, 0.3),
        (0.5, 12, 0.9, 0.0),
    ];
    for (temperature, top_k, top_p, min_p) in cases {
        let options = GenerationOptions::new()
            .temperature(temperature)
            .top_k(top_k)
            .top_p(top_p)
            .min_p(min_p);
        let chances = chances(
            &logits,
            temperature.into(),
            top_k,
            top_p.into(),
            min_p.into(),
        );
        check_draws(&model, options, &chances)?;
    }
    Ok(())
}

#[test]
fn logits_with_a_nan_or_an_overflow_are_an_error() -> Result<()> {
    let greedy = GenerationOptions::new().max_tokens(2);
    for options in [greedy.clone(), greedy.temperature(1.0).top_k(5).top_p(0.5)] {
        for token in [48, 49] {
            let prompts = [Prompt::tokens(&[0]), Prompt::tokens(&[token])];
            let outcome = texts(&memoryless()?, &prompts, &options);
            assert_error(
                outcome,
                ErrorKind::NotFinite,
                &["new token 1 of sequence 1"],
            );
        }
    }
    Ok(())
}

#[test]
fn a_prompt_may_have_limits_of_its_own() -> Result<()> {
    let model = memoryless()?;
    let prompt = Prompt::tokens(&[0]);
    let options = GenerationOptions::new().max_tokens(9);
    let likeliest = texts(&model, std::slice::from_ref(&prompt), &options)?[0][0];
    let prompts = [
        prompt.clone(),
        prompt.clone().new_tokens(3..=20),
        prompt.new_tokens(2..=2),
    ];
    let stopped = texts(&model, &prompts, &options.stop_tokens(&[likeliest]))?;
    assert_eq!(stopped.iter().map(Vec::len).collect::<Vec<_>>(), [1, 4, 2]);
    Ok(())
}

#[test]
fn a_seed_gives_the_same_text_on_every_device() -> Result<()> {
    let prompts = [Prompt::tokens(&TEXT[..3]), Prompt::tokens(&TEXT[..3])];
    let unseeded = GenerationOptions::new()
        .temperature(0.9)
        .top_k(30)
        .top_p(0.9)
        .repetition_penalty(1.2)
        .max_tokens(12);
    let options = unseeded.clone().seed(5);
    let model = Export::load(&Device::cpu(), "grouped")?.model;
    let expected = texts(&model, &prompts, &options)?;
    assert_ne!(expected[0], expected[1]);
    assert_ne!(expected, texts(&model, &prompts, &unseeded.seed(6))?);
    on_both(|device| {
        assert_eq!(
            texts(&Export::load(device, "grouped")?.model, &prompts, &options)?,
            expected
        );
        Ok(())
    });
    Ok(())
}

#[test]
fn a_greedy_pick_is_the_best_token_that_the_options_allow() -> Result<()> {
    let model = Export::load(&Device::cpu(), "grouped")?.model;
    let prompts = [Prompt::tokens(&TEXT[..PROMPT_LENGTH])];
    let free = texts(&model, &prompts, &GenerationOptions::new().max_tokens(3))?.remove(0);
    let options = GenerationOptions::new()
        .repetition_penalty(1.05)
        .no_repeat_ngram_size(2)
        .suppress_at_start(&free[..1])
        .suppress(&[free[1] + 1])
        .stop_tokens(&free[2..])
        .min_tokens(60)
        .max_tokens(60);
    let text = texts(&model, &prompts, &options)?.remove(0);
    assert_eq!(text.len(), 60);

    let mut history = TEXT[..PROMPT_LENGTH].to_vec();
    let mut sequences = model.prefill(&prompts)?;
    for token in text {
        let scores = penalised(&row(sequences.logits(), 0)?.to_vec()?, &history, 1.05);
        let is_allowed = |&candidate: &i64| {
            let pair = [history[history.len() - 1], candidate];
            let is_first = history.len() == PROMPT_LENGTH;
            let is_suppressed =
                [free[1] + 1, free[2]].contains(&candidate) || (is_first && candidate == free[0]);
            !is_suppressed && history.windows(2).all(|earlier| earlier != pair)
        };
        let allowed = (0..VOCABULARY as i64).filter(is_allowed);
        let best = allowed.max_by(|&a, &b| scores[a as usize].total_cmp(&scores[b as usize]));
        assert_eq!(Some(token), best);
        history.push(token);
        sequences.feed(&[token])?;
    }
    Ok(())
}
