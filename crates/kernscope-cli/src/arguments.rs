//! The command line's grammar. The doc comments here are the text of `--help`.

use std::{ffi::OsString, num::NonZeroUsize, path::PathBuf, sync::OnceLock, time::Duration};

use clap::builder::{ArgPredicate, OsStringValueParser, TypedValueParser};
use clap::{Args, CommandFactory, FromArgMatches, Parser, ValueEnum};
use clap_complete::Shell;
use clap_lex::OsStrExt;
use kernscope::{Scalar, Shape};
use kernscope_workload::{ExportSource, GenerationReference, InputFile, ModelSource};

use crate::examples;

/// Runs ONNX models on any GPU, and shows where the time goes.
#[derive(Parser)]
#[command(name = "kernscope", version)]
pub(crate) enum Command {
    /// List the devices that a model can run on, with their measured peaks, or test a GPU's kernels
    Devices {
        /// Check every kernel on a GPU against the CPU, and print what a bug report needs
        #[arg(long)]
        test: bool,
        /// The GPU to test: a part of its name [default: the best]
        #[arg(long = "device", value_name = "NAME", requires = "test")]
        choice: Option<String>,
        /// Test it within WebGPU's default limits, and with no optional feature
        #[arg(long, requires = "test")]
        portable: bool,
        /// Test it without these kernels or features
        #[arg(
            long = "disable",
            value_name = "NAME,...",
            value_delimiter = ',',
            requires = "test"
        )]
        disabled: Vec<String>,
    },
    /// List a model's inputs, outputs and operators, and the nodes that are unsupported or leave the GPU
    Inspect {
        #[command(flatten)]
        workload: WorkloadArguments,
    },
    /// Run a model once and print its outputs
    Run {
        #[command(flatten)]
        workload: WorkloadArguments,
        /// Save the outputs under their names
        #[arg(long, value_name = "OUT.npz")]
        outputs: Option<PathBuf>,
        /// Add a tensor to the outputs, or the results of the nodes that a pattern selects
        #[arg(long = "keep", value_name = "NAME")]
        kept: Vec<String>,
    },
    /// Stream a language model's answer to a prompt
    Generate {
        #[command(flatten)]
        arguments: GenerateArguments,
    },
    /// Time a model, from inputs on the host to outputs on the host
    Bench {
        #[command(flatten)]
        workload: WorkloadArguments,
        /// Warm up for this long, and measure for as long again
        #[arg(long, default_value = "1", value_parser = seconds)]
        seconds: Duration,
        /// Save the outputs of a run after the measured ones
        #[arg(long, value_name = "OUT.npz", conflicts_with = "prompt")]
        outputs: Option<PathBuf>,
        /// Save the figures as JSON
        #[arg(long, value_name = "FILE")]
        json: Option<PathBuf>,
        #[command(flatten)]
        prompt: PromptArguments,
    },
    /// Show where the time goes, by kernel, operator and layer, and what to change in the model
    Profile {
        #[command(flatten)]
        workload: WorkloadArguments,
        /// Show only this table, with nothing cut from it
        #[arg(long)]
        by: Option<By>,
        /// Also run it in half precision, on a larger batch, with fewer logits and with quantised weights, and
        /// measure the time and the error of each
        #[arg(long, conflicts_with = "prompt")]
        what_if: bool,
        /// Warm up for this long, and measure for as long again
        #[arg(long, default_value = "1", value_parser = seconds)]
        seconds: Duration,
        #[command(flatten)]
        files: ProfileFiles,
        #[command(flatten)]
        prompt: PromptArguments,
    },
    /// Compare two saved profiles by their nodes, tensors and layers, and tell change from noise
    Diff {
        /// The earlier profile, as `kernscope profile --json` saves it
        #[arg(value_name = "BEFORE.json")]
        before: PathBuf,
        /// The later profile
        #[arg(value_name = "AFTER.json")]
        after: PathBuf,
        /// Exit with status 1 if a kernel or a total is slower by more than this, and by more than noise
        #[arg(long, value_name = "PERCENT", value_parser = percent)]
        fail_above: Option<f64>,
        /// Save a page with the changes, in a table and on the graph, which works offline
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
    },
    /// Name the nodes that make a NaN or an infinity
    Check {
        #[command(flatten)]
        arguments: DebugArguments,
        /// Go through the model node by node only if a step of its fused plan is not finite
        #[arg(long)]
        quick: bool,
        #[command(flatten)]
        files: DiagnosisFiles,
        #[command(flatten)]
        prompt: PromptArguments,
    },
    /// Name the nodes whose results differ from a reference by more than rounding
    Compare {
        #[command(flatten)]
        arguments: DebugArguments,
        /// The CPU backend, the same model in f32, or tensors that another runtime saved; with --prompt, the default is
        /// f32, and another export takes the place of the tensors
        #[arg(
            long,
            value_name = "cpu|f32|OUT.npz",
            default_value = "cpu",
            default_value_if("prompt", ArgPredicate::IsPresent, "f32")
        )]
        against: PathBuf,
        #[command(flatten)]
        files: DiagnosisFiles,
        #[command(flatten)]
        prompt: PromptArguments,
    },
    /// Shrink a model and its inputs to the least that shows its first finding
    Reduce {
        #[command(flatten)]
        arguments: DebugArguments,
        /// The comparison whose finding it is [default: cpu, and with no finding there, a check]
        #[arg(long, value_name = "cpu|f32|OUT.npz")]
        against: Option<PathBuf>,
        /// A new or empty folder for the model, in the layout of ONNX's tests
        #[arg(long, value_name = "FOLDER")]
        to: PathBuf,
    },
    /// Write a model in mixed precision that is right in any runtime, with casts around the nodes that need f32
    Repair {
        #[command(flatten)]
        workload: WorkloadArguments,
        /// The file for the repaired model; any external data goes to FIXED.onnx.data
        #[arg(long, value_name = "FIXED.onnx")]
        to: PathBuf,
        /// The greatest error of an output, as a share of the size of its row [default: 0.016 for f16]
        #[arg(long, value_name = "ERROR")]
        tolerance: Option<f64>,
    },
    /// Print a script with which a shell completes commands and flags
    Completions { shell: Shell },
}

pub(crate) fn grammar() -> clap::Command {
    examples::add_to(Command::command())
}

/// Exits with the help or with an error unless the arguments make a command.
pub(crate) fn parse(words: Vec<OsString>) -> Command {
    Command::from_arg_matches(&grammar().get_matches_from(words))
        .unwrap_or_else(|error| error.exit())
}

#[derive(Args)]
pub(crate) struct ProfileFiles {
    /// Save the profile as JSON
    #[arg(long, value_name = "FILE")]
    pub(crate) json: Option<PathBuf>,
    /// Save the timeline as a Chrome trace, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    pub(crate) trace: Option<PathBuf>,
    /// Save a page with the charts and tables, which works offline
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct DiagnosisFiles {
    /// Save the findings and each step's figures as JSON
    #[arg(long, value_name = "FILE")]
    pub(crate) json: Option<PathBuf>,
    /// Save a page with the findings, and the values and errors by node, which works offline
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct DebugArguments {
    #[command(flatten)]
    pub(crate) workload: WorkloadArguments,
    /// Leave out the findings in a node, an operator, a layer or a line such as model.py:42; * and ? are wildcards
    #[arg(long = "ignore", value_name = "PATTERN")]
    pub(crate) ignored: Vec<String>,
}

#[derive(Args)]
pub(crate) struct WorkloadArguments {
    /// An ONNX file, a folder that holds one, hf:OWNER/REPO[@REVISION][/PATH], or a URL on huggingface.co
    pub(crate) model: PathBuf,
    #[arg(skip)]
    pub(crate) found_source: OnceLock<ModelSource>,
    #[command(flatten)]
    pub(crate) loading: LoadingArguments,
    #[command(flatten)]
    pub(crate) inputs: InputArguments,
}

#[derive(Args)]
pub(crate) struct GenerateArguments {
    /// An export's folder or one of its ONNX files, hf:OWNER/REPO[@REVISION][/PATH], or a URL on huggingface.co
    pub(crate) model: PathBuf,
    /// The user's message, or for a model with no chat template the text to continue; - reads it from stdin
    pub(crate) prompt: String,
    #[command(flatten)]
    pub(crate) text: TextArguments,
    #[command(flatten)]
    pub(crate) loading: LoadingArguments,
}

#[derive(Args)]
pub(crate) struct PromptArguments {
    /// Work on a language model as it generates from this prompt; - reads it from stdin
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "InputArguments", help_heading = GENERATION)]
    pub(crate) prompt: Option<String>,
    #[command(flatten)]
    pub(crate) text: TextArguments,
    #[arg(skip)]
    pub(crate) found_reference: OnceLock<GenerationReference>,
}

const GENERATION: &str = "Generation";

#[derive(Args)]
#[group(requires = "prompt")]
pub(crate) struct TextArguments {
    /// Take the files with this ending, such as q4f16 for model_q4f16.onnx
    #[arg(long, value_name = "NAME", help_heading = GENERATION)]
    pub(crate) variant: Option<String>,
    #[arg(skip)]
    pub(crate) found_source: OnceLock<ExportSource>,
    /// Always pick the likeliest token, even if the model's default is to sample
    #[arg(long, conflicts_with_all = ["temperature", "top_k", "top_p"], help_heading = GENERATION)]
    pub(crate) greedy: bool,
    /// Stop after this many new tokens [default: the model's limit or 512 for generate, and else 64]
    #[arg(long, value_name = "N", help_heading = GENERATION)]
    pub(crate) max_tokens: Option<NonZeroUsize>,
    /// Sample, with the logits divided by this; 0 is greedy
    #[arg(long, value_name = "T", allow_negative_numbers = true, help_heading = GENERATION)]
    pub(crate) temperature: Option<f32>,
    /// Sample among this many of the likeliest tokens; 0 is all
    #[arg(long, value_name = "K", allow_negative_numbers = true, help_heading = GENERATION)]
    pub(crate) top_k: Option<usize>,
    /// Sample among the fewest tokens that together have this probability
    #[arg(long, value_name = "P", allow_negative_numbers = true, help_heading = GENERATION)]
    pub(crate) top_p: Option<f32>,
    /// Above 1, make the tokens that are already in the text less likely
    #[arg(long, value_name = "R", allow_negative_numbers = true, help_heading = GENERATION)]
    pub(crate) repetition_penalty: Option<f32>,
    /// Make sampling repeatable
    #[arg(long, value_name = "N", help_heading = GENERATION)]
    pub(crate) seed: Option<u64>,
    /// Open the chat with this system message
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "raw", help_heading = GENERATION)]
    pub(crate) system: Option<String>,
    /// Continue the prompt as it is, without the model's chat template
    #[arg(long, help_heading = GENERATION)]
    pub(crate) raw: bool,
}

#[derive(Args)]
pub(crate) struct LoadingArguments {
    #[command(flatten)]
    pub(crate) device: DeviceArguments,
    /// Compute in this type, and not in the one that the model declares
    #[arg(long)]
    pub(crate) precision: Option<Precision>,
    /// Run a node, an operator, a layer or a line such as model.py:42 in f32 in any case; * and ? are wildcards
    #[arg(long = "keep-f32", value_name = "PATTERN")]
    pub(crate) kept_in_f32: Vec<String>,
    /// Refuse any step that would compute on the host from data on the device
    #[arg(long)]
    pub(crate) strict: bool,
    /// Let the model's external data be links to files outside its folder
    #[arg(long)]
    pub(crate) follow_links: bool,
}

#[derive(Args)]
pub(crate) struct DeviceArguments {
    /// Where to run: gpu, cpu, or a part of a name from `kernscope devices` [default: a hardware GPU, or else cpu]
    #[arg(long = "device", value_name = "gpu|cpu|NAME")]
    pub(crate) choice: Option<String>,
    /// Keep to WebGPU's default limits and use no optional feature, as a phone or a browser might
    #[arg(long)]
    pub(crate) portable: bool,
    /// Turn off GPU kernels or features, such as cooperative or subgroups
    #[arg(long = "disable", value_name = "NAME,...", value_delimiter = ',')]
    pub(crate) disabled: Vec<String>,
    /// Time the ways to run each matmul and convolution, and keep the fastest in a cache on disk
    #[arg(long)]
    pub(crate) tune: bool,
}

#[derive(Args)]
pub(crate) struct InputArguments {
    /// Take inputs from an .npz or .safetensors file, by name or else in order, or from a lone .npy file
    #[arg(long = "inputs", value_name = "FILE")]
    pub(crate) archive: Option<PathBuf>,
    /// Take one input from an .npy, .pb, .npz or .safetensors file
    #[arg(long = "input", value_name = "[NAME=]FILE", value_parser = OsStringValueParser::new().map(input_file))]
    pub(crate) files: Vec<InputFile>,
    /// Size a named dimension of the inputs that are made up
    #[arg(long = "dim", value_name = "NAME=N", value_parser = named_size)]
    pub(crate) dims: Vec<(String, usize)>,
    /// Set the whole shape of an input that is made up, such as x=1x3x48x320
    #[arg(long = "shape", value_name = "NAME=SIZES", value_parser = named_shape)]
    pub(crate) shapes: Vec<(String, Shape)>,
    /// Fill an input with a number, such as sr=16000, or its last axis with a list, such as size=480,640
    #[arg(long = "value", value_name = "NAME=NUMBER", value_parser = named_values)]
    pub(crate) values: Vec<(String, Vec<Scalar>)>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Precision {
    /// Every node of a half-precision model runs in f32
    F32,
    /// Matmuls and convolutions of f32 round their operands to f16, and keep their sums in f32; repair converts the whole file
    F16,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum By {
    /// Each kernel, with all its source nodes
    Kernel,
    /// The kernels' main operators
    Operator,
    /// The whole tree of layers
    Layer,
    /// Each node of the model, and what became of it
    Node,
}

const NOT_NEGATIVE: &str = "it must be a number that is not negative";

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text);
    match number.parse::<f64>() {
        Ok(percent) if percent.is_finite() && percent >= 0.0 => Ok(percent),
        _ => Err(NOT_NEGATIVE),
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().map_err(|_| NOT_NEGATIVE)?;
    Duration::try_from_secs_f64(seconds).map_err(|_| NOT_NEGATIVE)
}

/// It takes an `OsString` because a path need not be Unicode.
fn input_file(text: OsString) -> InputFile {
    match text.split_once("=") {
        Some((name, path)) => InputFile {
            name: Some(name.to_string_lossy().into()),
            path: path.into(),
        },
        None => InputFile {
            name: None,
            path: text.into(),
        },
    }
}

fn named_size(text: &str) -> Result<(String, usize), &'static str> {
    let (name, size) = text.rsplit_once('=').ok_or("write it as NAME=N")?;
    let size = size
        .parse()
        .map_err(|_| "the size must be a whole number")?;
    Ok((name.to_owned(), size))
}

/// It also takes a shape as messages print it, `[1, 3, 48, 320]`. No size at all is the shape of a scalar.
fn named_shape(text: &str) -> Result<(String, Shape), &'static str> {
    let (name, sizes) = text.rsplit_once('=').ok_or("write it as NAME=1x3x48x320")?;
    let sizes = sizes
        .trim_matches(['[', ']'])
        .split_terminator(['x', '×', ',']);
    let shape: Result<_, _> = sizes.map(|size| size.trim().parse::<usize>()).collect();
    let shape = shape.map_err(|_| "the sizes must be whole numbers, as in 1x3x48x320")?;
    Ok((name.to_owned(), shape))
}

fn named_values(text: &str) -> Result<(String, Vec<Scalar>), &'static str> {
    let (name, values) = text.rsplit_once('=').ok_or("write it as NAME=NUMBER")?;
    let values: Option<_> = values
        .split(',')
        .map(|value| scalar(value.trim()))
        .collect();
    let values = values.ok_or("the value must be a number, true or false")?;
    Ok((name.to_owned(), values))
}

/// An integer is not read as a float, which would round a large one.
fn scalar(text: &str) -> Option<Scalar> {
    if let Ok(integer) = text.parse() {
        Some(Scalar::Int(integer))
    } else if let Ok(truth) = text.to_ascii_lowercase().parse::<bool>() {
        Some(truth.into())
    } else {
        text.parse().ok().map(Scalar::Float)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_parses() {
        for (_, arguments) in examples::EXAMPLES {
            let before_redirection = arguments.split(' ').take_while(|&word| word != ">");
            let words = ["kernscope"].into_iter().chain(before_redirection);
            let parsed = grammar().try_get_matches_from(words);
            assert!(parsed.is_ok(), "{arguments}: {parsed:?}");
        }
    }
}
