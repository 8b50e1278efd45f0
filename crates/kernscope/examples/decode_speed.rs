//! Measures prefill and greedy decoding, and prints JSON: the host's memory while the model loads, and for each prompt
//! the times, the kernels that a token takes, the text and some logits. The arguments are a model's file, the number
//! of new tokens, and prompts, each with commas between its tokens.

use std::error::Error;
use std::time::{Duration, Instant};
use std::{fs, thread};

use kernscope::{DType, Decoder, Device, Model, Result, Tensor};

/// The first text grows the cache, and the second plans the prompt for the grown cache.
const COLD_TEXTS: usize = 2;
const MIN_TIMED_TEXTS: usize = 3;
/// An idle GPU needs some hundreds of milliseconds to raise its clock, which must be less than half of this.
const MIN_TIMED: Duration = Duration::from_millis(1200);
const MEMORY_SAMPLE_PERIOD: Duration = Duration::from_millis(10);

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [file, count, lists @ ..] = &arguments[..] else {
        return Err("usage: decode_speed MODEL NEW_TOKENS TOKEN,TOKEN...".into());
    };
    let count = count.parse::<usize>()?.max(2);
    let mut prompts: Vec<Vec<i64>> = Vec::new();
    for list in lists {
        prompts.push(list.split(',').map(str::parse).collect::<Result<_, _>>()?);
    }
    let first_prompt = prompts.first().ok_or("there is no prompt")?;

    let device = Device::gpu()?;
    let (model, loading_bytes) = with_peak_anonymous_bytes(|| -> Result<Model> {
        let model = Model::load(&device, file)?;
        // Weights are uploaded by the first prefill and the first token that need them.
        Decoder::new(&model)?
            .greedy(first_prompt)
            .next()
            .transpose()?;
        Ok(model)
    });
    let model = model?;
    let mut texts = Vec::new();
    for prompt in &prompts {
        texts.push(measure(&device, &model, prompt, count)?);
    }
    let figures = serde_json::json!({ "loading_bytes": loading_bytes, "texts": texts });
    println!("{figures}");
    Ok(())
}

fn measure(
    device: &Device,
    model: &Model,
    prompt: &[i64],
    count: usize,
) -> Result<serde_json::Value> {
    let mut decoder = Decoder::new(model)?;
    for _ in 0..COLD_TEXTS {
        generate(device, &mut decoder, prompt, count)?;
    }
    let mut texts = Vec::new();
    let start = Instant::now();
    while texts.len() < MIN_TIMED_TEXTS || start.elapsed() < MIN_TIMED {
        texts.push(generate(device, &mut decoder, prompt, count)?);
    }

    // The same text again, for the logits after its prompt and after its last token.
    let tokens = &texts[0].tokens;
    decoder.clear()?;
    let first_logits = decoder.feed(prompt)?;
    for token in &tokens[..count - 1] {
        decoder.feed(&[*token])?;
    }
    let (last_logits, profile) = device.profile(|| {
        let logits = decoder.feed(&tokens[count - 1..])?;
        // Picking the next token is part of the work for each.
        logits.argmax(0)?;
        Ok(logits)
    })?;
    Ok(serde_json::json!({
        "prefill_ms": median(texts.iter().map(|text| text.prefill_ms)),
        "token_ms": median(texts.iter().map(|text| text.token_ms)),
        "kernels": profile.kernels.len(),
        "tokens": tokens,
        "first_logits": floats(&first_logits)?,
        "last_logits": floats(&last_logits)?,
    }))
}

struct TimedText {
    tokens: Vec<i64>,
    /// From the prompt on the host to the first token on the host.
    prefill_ms: f64,
    /// The mean time of the later tokens.
    token_ms: f64,
}

fn generate(
    device: &Device,
    decoder: &mut Decoder,
    prompt: &[i64],
    count: usize,
) -> Result<TimedText> {
    decoder.clear()?;
    device.wait()?;
    let start = Instant::now();
    let mut text = decoder.greedy(prompt);
    let mut tokens = Vec::from_iter(text.next().transpose()?);
    let prefill = start.elapsed();
    for token in text.take(count - 1) {
        tokens.push(token?);
    }
    let decoding = start.elapsed() - prefill;
    Ok(TimedText {
        tokens,
        prefill_ms: prefill.as_secs_f64() * 1e3,
        token_ms: decoding.as_secs_f64() * 1e3 / (count - 1) as f64,
    })
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut sorted: Vec<f64> = values.collect();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

fn floats(tensor: &Tensor) -> Result<Vec<f32>> {
    tensor.cast(DType::F32)?.to_host()?.to_vec()
}

/// Samples the process's memory while `work` runs. There is no figure where the system is not Linux.
fn with_peak_anonymous_bytes<T: Send>(work: impl FnOnce() -> T + Send) -> (T, Option<u64>) {
    thread::scope(|scope| {
        let worker = scope.spawn(work);
        let mut peak = None;
        while !worker.is_finished() {
            peak = peak.max(anonymous_bytes());
            thread::sleep(MEMORY_SAMPLE_PERIOD);
        }
        (worker.join().expect("loading should not panic"), peak)
    })
}

/// The resident memory that no file backs.
fn anonymous_bytes() -> Option<u64> {
    let mappings = fs::read_to_string("/proc/self/smaps").ok()?;
    let mut kibibytes = 0;
    for size in mappings
        .lines()
        .filter_map(|line| line.strip_prefix("Anonymous:"))
    {
        kibibytes += size.trim_end_matches("kB").trim().parse::<u64>().ok()?;
    }
    Some(kibibytes * 1024)
}
