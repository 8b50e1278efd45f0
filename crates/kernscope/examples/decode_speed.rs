//! Measures greedy decoding, and prints JSON: the time for each token after the first, the kernels that one takes,
//! and the text. The arguments are a model's file, the number of new tokens, and the tokens of a prompt.

use std::{error::Error, time::Instant};

use kernscope::{Decoder, Device, Model};

/// The first text compiles the shaders and the second raises the clock, so the median is a warm one.
const TEXTS: usize = 5;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [file, count, prompt @ ..] = &arguments[..] else {
        return Err("usage: decode_speed MODEL NEW_TOKENS TOKEN...".into());
    };
    let count = count.parse::<usize>()?.max(2);
    let prompt = prompt
        .iter()
        .map(|token| token.parse())
        .collect::<Result<Vec<i64>, _>>()?;
    let device = Device::gpu()?;
    let mut decoder = Decoder::new(&Model::load(&device, file)?)?;

    let mut times = Vec::new();
    let mut tokens = Vec::new();
    for _ in 0..TEXTS {
        decoder.clear()?;
        let mut text = decoder.greedy(&prompt);
        tokens.clear();
        // The first token comes with the prompt's own time, so it is not timed.
        tokens.extend(text.next().transpose()?);
        let start = Instant::now();
        for token in text.take(count - 1) {
            tokens.push(token?);
        }
        times.push(start.elapsed().as_secs_f64() * 1e3 / (count - 1) as f64);
    }
    times.sort_by(f64::total_cmp);
    let (_, profile) = device.profile(|| decoder.feed(&prompt[..1])?.argmax(0))?;
    let token_ms = times[TEXTS / 2];
    let kernels = profile.kernels.len();
    println!(
        "{}",
        serde_json::json!({ "token_ms": token_ms, "kernels": kernels, "tokens": tokens })
    );
    Ok(())
}
