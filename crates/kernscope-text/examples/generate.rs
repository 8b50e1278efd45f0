//! Streams a language model's greedy text: its answer to a prompt, or Whisper's transcript of saved features.
//!
//! ```sh
//! cargo xtask zoo smollm2_instruct     # exports the model
//! cargo run --release --example generate -- target/zoo-texts/smollm2_instruct gpu "Why is the sky blue?" 64
//! ```

use std::error::Error;
use std::fs::File;
use std::io::{Write, stdout};

use kernscope::{Device, npy};
use kernscope_text::{TextModel, TextOptions};

const USAGE: &str = "usage: generate FOLDER [gpu|cpu] [PROMPT|FEATURES.npy] [NEW_TOKENS]";

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let argument =
        |position: usize, default| arguments.get(position).map_or(default, String::as_str);
    let folder = arguments.first().ok_or(USAGE)?;
    let device = match argument(1, "gpu") {
        "gpu" => Device::gpu()?,
        "cpu" => Device::cpu(),
        _ => return Err(USAGE.into()),
    };
    let prompt = argument(2, "The capital of France is");
    let options = TextOptions {
        greedy: true,
        max_tokens: Some(argument(3, "16").parse()?),
        ..TextOptions::default()
    };

    let model = TextModel::load(&device, folder)?;
    let mut generation = if prompt.ends_with(".npy") {
        let features = device.upload(&npy::read(File::open(prompt)?)?)?;
        model.generate_from_features(&features, &options)?
    } else {
        model.generate(prompt, &options)?
    };
    for token in &mut generation {
        write!(stdout(), "{}", token?.text)?;
        stdout().flush()?;
    }
    eprintln!("\n{} on {}", generation.speed(), device.name());
    Ok(())
}
