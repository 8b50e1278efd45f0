//! Measures the decoding steps of batches, and prints JSON: for each case the time of a step, and the texts. The
//! arguments are a model's file, the number of new tokens, and cases. A case is a top-p or `greedy`, a colon, and
//! prompts with slashes between them and commas between their tokens.

use std::error::Error;
use std::time::{Duration, Instant};

use kernscope::{Device, GenerationOptions, LanguageModel, Model, Prompt, Result};

const MIN_TIMED_RUNS: usize = 3;
/// An idle GPU needs some hundreds of milliseconds to raise its clock, which must be less than half of this.
const MIN_TIMED: Duration = Duration::from_millis(1000);

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [file, count, cases @ ..] = &arguments[..] else {
        return Err(
            "usage: generation_speed MODEL NEW_TOKENS greedy|TOP_P:TOKEN,TOKEN/TOKEN...".into(),
        );
    };
    let count = count.parse::<usize>()?.max(2);
    let model = LanguageModel::new(&Model::load(&Device::gpu()?, file)?)?;

    let mut figures = Vec::new();
    for case in cases {
        let (picking, lists) = case.split_once(':').ok_or("a case has no colon")?;
        let mut options = GenerationOptions::new().max_tokens(count).seed(0);
        if picking != "greedy" {
            options = options.temperature(1.0).top_p(picking.parse()?);
        }
        let mut prompts = Vec::new();
        for list in lists.split('/') {
            let tokens: Vec<_> = list.split(',').map(str::parse).collect::<Result<_, _>>()?;
            prompts.push(Prompt::tokens(&tokens));
        }
        figures.push(measure(&model, &prompts, &options)?);
    }
    println!("{}", serde_json::json!(figures));
    Ok(())
}

fn measure(
    model: &LanguageModel,
    prompts: &[Prompt],
    options: &GenerationOptions,
) -> Result<serde_json::Value> {
    let (texts, _) = generate(model, prompts, options)?;
    let mut step_ms = Vec::new();
    let start = Instant::now();
    while step_ms.len() < MIN_TIMED_RUNS || start.elapsed() < MIN_TIMED {
        step_ms.push(generate(model, prompts, options)?.1);
    }
    step_ms.sort_by(f64::total_cmp);
    Ok(serde_json::json!({ "step_ms": step_ms[step_ms.len() / 2], "texts": texts }))
}

/// The texts, and the mean milliseconds of a step from the first tokens on the host to the last.
fn generate(
    model: &LanguageModel,
    prompts: &[Prompt],
    options: &GenerationOptions,
) -> Result<(Vec<Vec<i64>>, f64)> {
    let mut texts = vec![Vec::new(); prompts.len()];
    let mut start = None;
    for generated in model.generate(prompts, options)? {
        let generated = generated?;
        start.get_or_insert_with(Instant::now);
        texts[generated.sequence].push(generated.token);
    }
    let decoding = start.map(|start| start.elapsed()).unwrap_or_default();
    let steps = texts[0].len() - 1;
    Ok((texts, decoding.as_secs_f64() * 1e3 / steps as f64))
}
