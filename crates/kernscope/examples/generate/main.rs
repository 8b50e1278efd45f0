//! Continues a text with SmolLM2, one greedy token at a time. The key-value cache never leaves the device:
//! each step sends one token up and reads one token back.
//!
//! ```sh
//! cargo xtask zoo smollm2_f32     # exports the model
//! cargo run --release --example generate -- target/zoo/smollm2_f32 gpu "Once upon a time" 64
//! ```

mod byte_pairs;

use std::io::{Write, stdout};
use std::{error::Error, path::Path, time::Instant};

use byte_pairs::BytePairs;
use kernscope::{DType, Device, Dim, Model, Port, Tensor};

const USAGE: &str = "usage: generate FOLDER [gpu|cpu] [PROMPT] [NEW_TOKENS]";

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let argument = |position: usize, default| arguments.get(position).map_or(default, String::as_str);
    let folder = Path::new(arguments.first().ok_or(USAGE)?);
    let device = match argument(1, "gpu") {
        "gpu" => Device::gpu()?,
        "cpu" => Device::cpu(),
        _ => return Err(USAGE.into()),
    };
    let (prompt, count) = (argument(2, "The capital of France is"), argument(3, "16").parse::<usize>()?);

    let mut decoder = Decoder::new(&device, Model::load(&device, folder.join("model.onnx"))?)?;
    let tokenizer = BytePairs::read(&folder.join("tokenizer.json"))?;
    let (mut unseen, mut tokens, start) = (tokenizer.encode(prompt), Vec::new(), Instant::now());
    if unseen.is_empty() {
        return Err("the prompt is empty".into());
    }
    print!("{prompt}");
    while tokens.len() < count {
        let token = decoder.next_token(&unseen)?;
        stdout().write_all(tokenizer.decode(token))?;
        stdout().flush()?;
        tokens.push(token);
        unseen = vec![token];
    }
    println!("\ntokens: {tokens:?}");
    eprintln!("{count} tokens in {:.1} s on {}", start.elapsed().as_secs_f64(), device.name());
    Ok(())
}

/// A model that takes new tokens and then its cache, and gives logits and then the longer cache.
struct Decoder {
    device: Device,
    model: Model,
    cache: Vec<Tensor>,
}

impl Decoder {
    fn new(device: &Device, model: Model) -> kernscope::Result<Self> {
        // The only size that a part of the cache leaves open is its length.
        let empty = |port: &Port| {
            let size = |dim: &Dim| if let Dim::Fixed(size) = dim { *size } else { 0 };
            device.zeros(DType::F32, port.dims.iter().flatten().map(size).collect::<Vec<_>>())
        };
        let cache = model.inputs().iter().skip(1).map(empty).collect::<kernscope::Result<_>>()?;
        Ok(Self { device: device.clone(), model, cache })
    }

    /// Shows the model the tokens that it has not yet seen, and returns the likeliest one to follow them.
    fn next_token(&mut self, unseen: &[i64]) -> kernscope::Result<i64> {
        let ids = self.device.tensor(unseen, [1, unseen.len()])?;
        let names = self.model.inputs().iter().map(|port| port.name.as_str());
        let inputs: Vec<_> = names.zip([&ids].into_iter().chain(&self.cache)).collect();
        let mut outputs = self.model.run(&inputs)?;
        self.cache = outputs.split_off(1);
        Ok(outputs[0].slice(1, unseen.len() - 1..)?.argmax(-1)?.to_vec()?[0])
    }
}
