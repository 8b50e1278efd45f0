//! Ranks sentences by how close they are to a question, with MiniLM. The first run downloads 90 MB.

use kernscope::{DType, Device, Model, Tensor};
use kernscope_tokenizer::Tokenizer;

const REVISION: &str = "751bff37182d3f1213fa05d7196b954e230abad9";
const QUESTION: &str = "Why is my shader slow?";
const SENTENCES: [&str; 4] = [
    "The cat slept in the sun all afternoon.",
    "Uncoalesced memory access hurts GPU performance.",
    "Bake the bread for forty minutes.",
    "The morning train was late again.",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let repository = hf_hub::HFClientSync::new()?.model("Xenova", "all-MiniLM-L6-v2");
    let download = |file: &str| {
        repository
            .download_file()
            .filename(file)
            .revision(REVISION)
            .send()
    };
    let json = std::fs::read_to_string(download("tokenizer.json")?)?;
    let tokenizer = Tokenizer::from_files(|name| (name == "tokenizer.json").then(|| json.clone()))?;
    let device = Device::best();
    let model = Model::load(&device, download("onnx/model.onnx")?)?;

    let texts = [QUESTION]
        .iter()
        .chain(&SENTENCES)
        .map(|&text| tokenizer.encode(&text.into()))
        .collect::<Result<_, _>>()?;
    let embeddings = embed(&device, &model, texts)?;
    let question = embeddings.slice(0, ..1)?.squeeze(0)?;
    let similarities = embeddings.slice(0, 1..)?.matmul(&question)?;

    let mut ranked: Vec<_> = similarities
        .to_vec::<f32>()?
        .into_iter()
        .zip(SENTENCES)
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    println!("{QUESTION} (on {})", device.name());
    for (similarity, sentence) in ranked {
        println!("{similarity:7.3}  {sentence}");
    }
    Ok(())
}

/// A unit vector for each text: the direction of its tokens' mean. Everything stays on the device.
fn embed(device: &Device, model: &Model, mut texts: Vec<Vec<i64>>) -> kernscope::Result<Tensor> {
    let longest = texts.iter().map(Vec::len).max().unwrap_or(0);
    for tokens in &mut texts {
        tokens.resize(longest, 0);
    }
    let shape = [texts.len(), longest];
    let ids = device.tensor(&texts.concat(), shape)?;
    let mask = ids.ne(0)?.cast(DType::I64)?;
    let types = device.zeros(DType::I64, shape)?;

    let tokens = model.run(&[
        ("input_ids", &ids),
        ("attention_mask", &mask),
        ("token_type_ids", &types),
    ])?;
    let sums = (&tokens[0] * mask.cast(DType::F32)?.unsqueeze(-1)?)?.sum(1)?;
    let norms = sums.pow(2.0)?.sum(-1)?.sqrt()?;
    &sums / norms.unsqueeze(-1)?
}
