//! The profile of a language model that generates: its prefill and its decoding apart, each against its limit.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::tables::ReportTables;
use crate::table::{TableColumn, TableWriter, TextTable};
use crate::text::{TextStyle, counted, ms, size};
use crate::{Bound, Grouping, Peaks, Report};

/// With these, both phases and the summary fit a screen.
const KERNEL_ROWS: usize = 10;
const OPERATOR_ROWS: usize = 4;

/// How fast a warm model generates, as the medians of several whole generations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct GenerationRates {
    /// The length of the prompt.
    pub prompt_tokens: usize,
    /// How many tokens each generation made.
    pub new_tokens: usize,
    /// The time from the prompt to the first token.
    pub first_token_ms: f64,
    /// The prompt's tokens over that time.
    pub prefill_tokens_per_second: f64,
    /// The rate of the later tokens.
    pub decoding_tokens_per_second: f64,
    /// The device memory of the key-value cache at the end, with its room for more tokens.
    pub cache_bytes: u64,
}

/// What the [`Report`] of a decoding step holds about the rest of the generation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct GenerationProfile {
    /// What was measured without profiling.
    #[serde(flatten)]
    pub rates: GenerationRates,
    /// The best that the device could do in prefill, if its peaks are known.
    pub prefill_limit: Option<RateLimit>,
    /// The same for decoding.
    pub decoding_limit: Option<RateLimit>,
    /// The profile of all the work up to the first token.
    pub prefill: Report,
}

/// The rate of a phase if each of its kernels ran at the device's peak, and dispatches cost nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RateLimit {
    /// That rate.
    pub tokens_per_second: f64,
    /// The peak at which most of the time would be spent.
    pub bound: Bound,
}

impl RateLimit {
    fn of(phase: &Report, tokens: usize, peaks: Peaks) -> Option<Self> {
        let mut compute_ms = 0.0;
        let mut memory_ms = 0.0;
        for saved in &phase.kernels {
            let computing = peaks.compute_ms(&saved.kernel);
            let moving = peaks.memory_ms(&saved.kernel);
            if computing > moving {
                compute_ms += computing;
            } else {
                memory_ms += moving;
            }
        }
        let tokens_per_second = 1e3 * tokens as f64 / (compute_ms + memory_ms);
        if !tokens_per_second.is_finite() {
            return None;
        }
        let bound = if compute_ms > memory_ms {
            Bound::Compute
        } else {
            Bound::Memory
        };
        Some(Self {
            tokens_per_second,
            bound,
        })
    }
}

impl Report {
    /// Makes this report of one decoding step that of a whole generation. [`Report::with_peaks`] adds the limits.
    #[must_use]
    pub fn with_generation(mut self, rates: GenerationRates, prefill: Self) -> Self {
        self.generation = Some(Box::new(GenerationProfile {
            rates,
            prefill,
            ..GenerationProfile::default()
        }));
        self
    }

    /// Gives the prefill this report's peaks, and works out the limits of both phases.
    pub(super) fn analyse_generation(&mut self) {
        let Some(peaks) = self.usable_peaks() else {
            return;
        };
        let decoding_limit = RateLimit::of(self, 1, peaks);
        if let Some(generation) = &mut self.generation {
            generation.prefill.peaks = Some(peaks);
            generation.prefill.analyse();
            let prompt_tokens = generation.rates.prompt_tokens;
            generation.prefill_limit = RateLimit::of(&generation.prefill, prompt_tokens, peaks);
            generation.decoding_limit = decoding_limit;
        }
    }
}

impl GenerationProfile {
    /// Writes both phases, in brief or by a grouping, and then their rates.
    pub(super) fn write(
        &self,
        decoding: &Report,
        grouping: Option<Grouping>,
        f: &mut fmt::Formatter<'_>,
    ) -> fmt::Result {
        let mut writer = TableWriter::new(f);
        let prompt = counted(self.rates.prompt_tokens, "token");
        let phases = [
            (format!("Prefill of {prompt}"), &self.prefill),
            ("Decoding of one token".to_owned(), decoding),
        ];
        for (name, phase) in phases {
            let mut heading = TextTable::new([TableColumn::text("")]);
            let text = format!("{name}: {}", phase.kernel_total());
            heading.add_styled([text], Some(TextStyle::Bold));
            writer.write(heading)?;
            if let Some(grouping) = grouping {
                phase.write_by(grouping, &mut writer)?;
            } else {
                let tables = ReportTables::new(phase);
                writer.write(tables.folded_kernels(KERNEL_ROWS))?;
                writer.write(tables.operators(OPERATOR_ROWS).max_row_height(1))?;
            }
        }
        writer.write(self.summary_table(decoding))?;
        writer.write(self.rate_table())
    }

    fn summary_table(&self, decoding: &Report) -> TextTable<2> {
        let mut table = TextTable::new([TableColumn::label(""), TableColumn::text("")]);
        let mut add = |label: &str, text: String| table.add([label.to_owned(), text]);
        add("device", decoding.device.clone());
        if let Some(peaks) = decoding.peaks {
            add("peaks", peaks.to_string());
        }
        add("key-value cache", size(self.rates.cache_bytes));
        let memory = format!(
            "{} in prefill, {} in decoding, of which {} weights",
            size(self.prefill.peak_bytes),
            size(decoding.peak_bytes),
            // The cache outlives a step, so that step's own figure counts it among the weights.
            size(self.prefill.memory.weight_bytes),
        );
        add("peak memory", memory);
        add("first token", ms(self.rates.first_token_ms));
        for (name, phase) in [("prefill", &self.prefill), ("decoding", decoding)] {
            for warning in &phase.warnings {
                let cells = [format!("{name}: {}", warning.title), warning.detail.clone()];
                table.add_styled(cells, Some(TextStyle::Yellow));
            }
        }
        table
    }

    fn rate_table(&self) -> TextTable<6> {
        let mut table = TextTable::new([
            TableColumn::label("phase"),
            TableColumn::number("tokens"),
            TableColumn::number("tokens/s"),
            TableColumn::number("limit"),
            TableColumn::number("of the limit"),
            TableColumn::label("bound"),
        ]);
        let mut add = |name: &str, tokens: usize, rate: f64, limit: Option<RateLimit>| {
            let mut cells = [const { String::new() }; 6];
            cells[0] = name.to_owned();
            cells[1] = tokens.to_string();
            cells[2] = format!("{rate:.1}");
            if let Some(limit) = limit {
                cells[3] = format!("{:.1}", limit.tokens_per_second);
                cells[4] = format!("{:.1}%", 100.0 * rate / limit.tokens_per_second);
                cells[5] = limit.bound.name().to_owned();
            }
            table.add(cells);
        };
        let rates = &self.rates;
        let prefill_rate = rates.prefill_tokens_per_second;
        add(
            "prefill",
            rates.prompt_tokens,
            prefill_rate,
            self.prefill_limit,
        );
        let decoding_rate = rates.decoding_tokens_per_second;
        add(
            "decoding",
            rates.new_tokens,
            decoding_rate,
            self.decoding_limit,
        );
        table
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A profile with kernels of these operations and bytes.
    fn phase(kernels: &[(u64, u64)]) -> Report {
        let kernel =
            |&(flops, bytes)| serde_json::json!({"name": "MatMul", "flops": flops, "bytes": bytes});
        let kernels: Vec<_> = kernels.iter().map(kernel).collect();
        Report::from_json(&serde_json::json!({"version": 1, "kernels": kernels}).to_string())
            .unwrap()
    }

    #[test]
    fn each_phase_has_the_limit_of_its_own_kernels_and_is_saved() {
        let rates = GenerationRates {
            prompt_tokens: 100,
            new_tokens: 8,
            prefill_tokens_per_second: 5.0,
            decoding_tokens_per_second: 0.125,
            ..GenerationRates::default()
        };
        let report = phase(&[(10, 150), (0, 50)])
            .with_generation(rates, phase(&[(3000, 100), (0, 100)]))
            .with_peaks(Peaks::new(1000.0, 100.0, 0.0));
        assert_eq!(
            Report::from_json(&report.to_json().unwrap()).unwrap(),
            report
        );
        let text = format!("{report:100}");
        let rows: Vec<Vec<_>> = text
            .lines()
            .map(|line| line.split_whitespace().collect())
            .collect();
        assert!(
            rows.contains(&vec!["prefill", "100", "5.0", "25.0", "20.0%", "compute"]),
            "{text}"
        );
        assert!(
            rows.contains(&vec!["decoding", "8", "0.1", "0.5", "25.0%", "memory"]),
            "{text}"
        );
    }
}
