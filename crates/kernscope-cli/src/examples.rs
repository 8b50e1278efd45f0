//! The examples at the end of `--help`.

use clap::Command;

/// What each example does, and its arguments. The first for a subcommand is also in the overview.
pub(crate) const EXAMPLES: &[(&str, &str)] = &[
    (
        "Check that every kernel is right on this GPU",
        "devices --test",
    ),
    (
        "See what a model needs, and what of it would leave the GPU",
        "inspect model.onnx",
    ),
    (
        "Run a model on your own arrays, and save its outputs",
        "run model.onnx --inputs in.npz --outputs out.npz",
    ),
    (
        "Give one input, and have the others made up",
        "run model.onnx --input pixel_values=cat.npy --device cpu",
    ),
    (
        "Set the shape and the value of inputs that are made up",
        "run model.onnx --shape input=1x576 --value sr=16000",
    ),
    (
        "Ask a language model on the Hub, in 4 bits",
        "generate hf:HuggingFaceTB/SmolLM2-135M-Instruct Hello --variant q4f16",
    ),
    (
        "Continue a text from stdin, by sampling that can be repeated",
        "generate gpt2/ - --top-p 0.9 --seed 1 --max-tokens 100",
    ),
    (
        "Time a batch in half precision",
        "bench hf:Xenova/all-MiniLM-L6-v2 --dim batch_size=32 --precision f16",
    ),
    (
        "Find the slow kernels of a model on the Hub",
        "profile hf:Xenova/all-MiniLM-L6-v2",
    ),
    (
        "Save a page to read, and a profile to compare",
        "profile model.onnx --html page.html --json before.json",
    ),
    (
        "See how near a language model's prefill and decoding come to this GPU's limits",
        "profile smollm2/ --prompt Hello",
    ),
    (
        "Measure what half precision, a larger batch and quantised weights would gain and cost",
        "profile model.onnx --what-if",
    ),
    (
        "Fail if a change has made something 5% slower",
        "diff before.json after.json --fail-above 5",
    ),
    (
        "Find the node that makes a NaN",
        "check model.onnx --inputs in.npz",
    ),
    (
        "Find the kernel that is wrong on this GPU",
        "compare model.onnx --inputs in.npz",
    ),
    (
        "Find the nodes that need more than half precision",
        "compare model.onnx --precision f16 --against f32",
    ),
    (
        "Find the first token that quantisation changes, and the layers that change it",
        "compare smollm2/ --variant q4 --prompt Hello",
    ),
    (
        "Make a small model for a bug report",
        "reduce model.onnx --inputs in.npz --to bug",
    ),
    (
        "Repair a model that is broken in half precision",
        "repair model_fp16.onnx --inputs in.npz --to fixed.onnx",
    ),
    (
        "Convert a model to half precision, wherever that is safe",
        "repair model.onnx --precision f16 --inputs in.npz --to fixed.onnx",
    ),
    (
        "Complete commands and flags in Bash",
        "completions bash > ~/.local/share/bash-completion/completions/kernscope",
    ),
];

/// Adds the examples to the help of the command and of each subcommand.
pub(crate) fn add_to(command: Command) -> Command {
    let overview: Vec<_> = command
        .get_subcommands()
        .filter_map(|subcommand| examples_of(subcommand).into_iter().next())
        .collect();
    command
        .after_help(section(&overview))
        .mut_subcommands(|subcommand| {
            let examples = examples_of(&subcommand);
            if examples.is_empty() {
                subcommand
            } else {
                subcommand.after_help(section(&examples))
            }
        })
}

fn examples_of(subcommand: &Command) -> Vec<(&'static str, &'static str)> {
    let mut examples = EXAMPLES.to_vec();
    examples.retain(|(_, arguments)| arguments.split(' ').next() == Some(subcommand.get_name()));
    examples
}

fn section(examples: &[(&str, &str)]) -> String {
    let mut text = "Examples:".to_owned();
    for (purpose, arguments) in examples {
        text += &format!("\n  # {purpose}\n  kernscope {arguments}");
    }
    text
}
