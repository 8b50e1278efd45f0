//! Continues a text with SmolLM2, one greedy token at a time. The key-value cache never leaves the device.
//!
//! ```sh
//! cargo xtask zoo smollm2_f32     # exports the model
//! cargo run --release --example generate -- target/zoo/smollm2_f32 gpu "Once upon a time" 64
//! ```

mod byte_pairs;

use std::io::{Write, stdout};
use std::{error::Error, path::Path, time::Instant};

use byte_pairs::BytePairs;
use kernscope::{Decoder, Device, Model};

const USAGE: &str = "usage: generate FOLDER [gpu|cpu] [PROMPT] [NEW_TOKENS]";

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let argument =
        |position: usize, default| arguments.get(position).map_or(default, String::as_str);
    let folder = Path::new(arguments.first().ok_or(USAGE)?);
    let device = match argument(1, "gpu") {
        "gpu" => Device::gpu()?,
        "cpu" => Device::cpu(),
        _ => return Err(USAGE.into()),
    };
    let prompt = argument(2, "The capital of France is");
    let count = argument(3, "16").parse::<usize>()?;

    let mut decoder = Decoder::new(&Model::load(&device, folder.join("model.onnx"))?)?;
    let tokenizer = BytePairs::read(&folder.join("tokenizer.json"))?;
    let mut tokens = Vec::new();
    let start = Instant::now();
    print!("{prompt}");
    for token in decoder.greedy(&tokenizer.encode(prompt)).take(count) {
        let token = token?;
        stdout().write_all(tokenizer.decode(token))?;
        stdout().flush()?;
        tokens.push(token);
    }
    println!("\ntokens: {tokens:?}");
    eprintln!(
        "{count} tokens in {:.1} s on {}",
        start.elapsed().as_secs_f64(),
        device.name()
    );
    Ok(())
}
