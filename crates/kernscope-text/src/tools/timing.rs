//! Times whole generations, and profiles their two phases.

use std::collections::HashMap;

use kernscope::{Benchmark, Fate, GenerationRates, Report, Result, SourceNode, Statistics};
use kernscope_tokenizer::TextPrompt;

use super::{DEFAULT_TOKENS, with_limit};
use crate::error::invalid;
use crate::options::TextOptions;
use crate::speed::GenerationSpeed;
use crate::text_model::TextModel;
use crate::token_model::TokenStream;

/// Steps are profiled in generations of at least this many tokens, so that few of the runs start a new one.
const MIN_PROFILED_TOKENS: usize = 16;

/// Timing. Each generation goes on past any stop token, for 64 tokens unless the options set a limit.
impl TextModel {
    /// Times whole generations. It returns their statistics, and the median rates of their phases.
    pub fn bench(
        &self,
        prompt: &TextPrompt,
        options: &TextOptions,
        benchmark: Benchmark,
    ) -> Result<(Statistics, GenerationRates)> {
        let prompts = [self.encode(prompt)?];
        let options = TextOptions {
            ignore_stop_tokens: true,
            ..with_limit(options)
        };
        let mut rates = GenerationRates::default();
        let mut speeds = Vec::new();
        let statistics = benchmark.run(|| {
            let mut stream = self.tokens.generate(&prompts, &options)?;
            stream.try_for_each(|token| token.map(drop))?;
            if stream.speed().decoding_tokens_per_second.is_none() {
                let cause = "timing needs room for at least two new tokens";
                return Err(invalid(cause));
            }
            rates.new_tokens = stream.speed().new_tokens;
            rates.cache_bytes = stream.cache_bytes();
            speeds.push(stream.speed());
            Ok(())
        })?;

        let measured = &speeds[speeds.len() - statistics.runs..];
        let median = |figure: fn(&GenerationSpeed) -> Option<f64>| {
            let mut figures: Vec<_> = measured.iter().filter_map(figure).collect();
            figures.sort_by(f64::total_cmp);
            figures.get(figures.len() / 2).copied().unwrap_or(0.0)
        };
        rates.prompt_tokens = prompts[0].len();
        rates.first_token_ms = median(|speed| Some(speed.first_token?.as_secs_f64() * 1e3));
        rates.prefill_tokens_per_second = median(|speed| speed.prefill_tokens_per_second);
        rates.decoding_tokens_per_second = median(|speed| speed.decoding_tokens_per_second);
        Ok((statistics, rates))
    }

    /// Profiles a decoding step, with the prefill and the rates in [`Report::generation`].
    ///
    /// [`Report::with_peaks`] adds the device's limits. Each of the three measurements takes the benchmark's time.
    pub fn profile(
        &self,
        prompt: &TextPrompt,
        options: &TextOptions,
        benchmark: Benchmark,
    ) -> Result<Report> {
        let device = self.tokens.engine().device();
        let prompts = [self.encode(prompt)?];
        let limit = options.max_tokens.unwrap_or(DEFAULT_TOKENS);
        let long_options = TextOptions {
            max_tokens: Some(limit.max(MIN_PROFILED_TOKENS)),
            ignore_stop_tokens: true,
            ..options.clone()
        };
        let prefill = || -> Result<TokenStream> {
            let mut stream = self.tokens.generate(&prompts, &long_options)?;
            stream.next().transpose()?;
            Ok(stream)
        };
        let prefill_report = device.report(benchmark, prefill)?;

        let mut stream = prefill()?;
        let prefill_report = with_nodes(prefill_report, stream.source_nodes());
        // The runs that start a generation have other kernels than most, so a report leaves them out.
        let decoding_report = device.report(benchmark, || {
            if stream.next().transpose()?.is_none() {
                stream = prefill()?;
                stream.next().transpose()?;
            }
            Ok(())
        })?;
        let mut decoding_report = with_nodes(decoding_report, stream.source_nodes());
        drop(stream);
        // The cache outlives a step, so that step alone takes it for weights. The prefill starts without one.
        let memory = &mut decoding_report.memory;
        let cache_bytes = memory
            .weight_bytes
            .saturating_sub(prefill_report.memory.weight_bytes);
        memory.weight_bytes -= cache_bytes;
        memory.activation_bytes += cache_bytes;

        let (_, rates) = self.bench(prompt, options, benchmark)?;
        Ok(decoding_report.with_generation(rates, prefill_report))
    }
}

/// Adds the decoder's nodes to a phase. Their steps count the kernels of one plan, and a phase may run several, so
/// each node's kernels are found again by its name.
fn with_nodes(report: Report, mut nodes: Vec<SourceNode>) -> Report {
    let mut kernels_of: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, saved) in report.kernels.iter().enumerate() {
        for name in &saved.kernel.nodes {
            kernels_of.entry(name).or_default().push(index);
        }
    }
    for node in &mut nodes {
        if let Fate::Ran(steps) = &mut node.fate {
            *steps = kernels_of.remove(node.name.as_str()).unwrap_or_default();
        }
    }
    report.with_source_nodes(nodes)
}
