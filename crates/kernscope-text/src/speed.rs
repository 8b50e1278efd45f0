//! The time to the first token, and the rates of prefill and decoding.

use std::fmt;
use std::time::Duration;

use kernscope_profiler::clock::Instant;

/// How fast a generation has gone so far, by the host's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct GenerationSpeed {
    /// The tokens of all prompts.
    pub prompt_tokens: usize,
    /// The tokens that were generated, with any stop tokens.
    pub new_tokens: usize,
    /// The time from the call to the first token. A model's first call also plans, compiles and uploads.
    pub first_token: Option<Duration>,
    /// The prompts' tokens over that time.
    pub prefill_tokens_per_second: Option<f64>,
    /// The rate of the later tokens. Unless they are very few, it leaves out the first step, which plans.
    pub decoding_tokens_per_second: Option<f64>,
}

impl fmt::Display for GenerationSpeed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let phase = |count: usize, rate: Option<f64>| {
            let tokens = if count == 1 { "token" } else { "tokens" };
            match rate {
                Some(rate) => format!("{count} {tokens} at {rate:.1} tokens/s"),
                None => format!("{count} {tokens}"),
            }
        };
        if let Some(time) = self.first_token {
            write!(
                f,
                "time to first token {:.1} ms, ",
                time.as_secs_f64() * 1e3
            )?;
        }
        write!(
            f,
            "prefill {}, decoding {}",
            phase(self.prompt_tokens, self.prefill_tokens_per_second),
            phase(self.new_tokens, self.decoding_tokens_per_second)
        )
    }
}

/// When the host had read so many tokens.
#[derive(Clone, Copy, Debug)]
struct Milestone {
    elapsed: Duration,
    tokens: usize,
}

#[derive(Debug)]
pub(crate) struct Speedometer {
    start: Instant,
    pub(crate) prompt_tokens: usize,
    sequences: usize,
    first: Option<Milestone>,
    /// The first token that came with a decoding step queued, and so planned.
    planned: Option<Milestone>,
    last: Option<Milestone>,
}

impl Speedometer {
    pub(crate) fn start(sequences: usize) -> Self {
        Self {
            start: Instant::now(),
            prompt_tokens: 0,
            sequences,
            first: None,
            planned: None,
            last: None,
        }
    }

    pub(crate) fn count_token(&mut self, decoding_steps: usize) {
        self.count_token_at(self.start.elapsed(), decoding_steps);
    }

    fn count_token_at(&mut self, elapsed: Duration, decoding_steps: usize) {
        let tokens = self.last.map_or(0, |last| last.tokens) + 1;
        let now = Milestone { elapsed, tokens };
        self.first.get_or_insert(now);
        if decoding_steps > 0 {
            // The engine works ahead of the reader, so the tokens of all queued steps may be done by now.
            let tokens = self.sequences * (1 + decoding_steps);
            self.planned.get_or_insert(Milestone { elapsed, tokens });
        }
        self.last = Some(now);
    }

    pub(crate) fn speed(&self) -> GenerationSpeed {
        let first_token = self.first.map(|first| first.elapsed);
        let prefilled = first_token.map(|elapsed| Milestone {
            elapsed,
            tokens: self.sequences,
        });
        let rate_since = |earlier: Option<Milestone>| {
            let earlier = earlier?;
            let last = self.last?;
            let tokens = last.tokens.saturating_sub(earlier.tokens);
            rate(tokens, last.elapsed - earlier.elapsed)
        };
        GenerationSpeed {
            prompt_tokens: self.prompt_tokens,
            new_tokens: self.last.map_or(0, |last| last.tokens),
            first_token,
            prefill_tokens_per_second: first_token.and_then(|time| rate(self.prompt_tokens, time)),
            decoding_tokens_per_second: rate_since(self.planned).or(rate_since(prefilled)),
        }
    }
}

fn rate(tokens: usize, time: Duration) -> Option<f64> {
    if tokens == 0 || time.is_zero() {
        return None;
    }
    Some(tokens as f64 / time.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The speed of a prompt of 50 tokens, from the milliseconds and the queued steps at each new token.
    fn speed(tokens: &[(u64, usize)]) -> String {
        let mut speedometer = Speedometer::start(1);
        speedometer.prompt_tokens = 50;
        for &(ms, steps) in tokens {
            speedometer.count_token_at(Duration::from_millis(ms), steps);
        }
        speedometer.speed().to_string()
    }

    #[test]
    fn planning_the_step_is_left_out_of_the_rate_where_it_can_be() {
        let prefill = "time to first token 100.0 ms, prefill 50 tokens at 500.0 tokens/s";
        assert_eq!(speed(&[(100, 0)]), format!("{prefill}, decoding 1 token"));
        assert_eq!(
            speed(&[(100, 0), (600, 1)]),
            format!("{prefill}, decoding 2 tokens at 2.0 tokens/s")
        );
        assert_eq!(
            speed(&[(100, 0), (610, 2), (620, 3), (630, 4), (630, 4)]),
            format!("{prefill}, decoding 5 tokens at 100.0 tokens/s")
        );
    }
}
