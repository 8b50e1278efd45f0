//! Times the ways in which a kernel can run a call, and remembers the fastest.

mod cache;
mod options;
mod race;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use cache::Cache;
use kernscope_profiler::clock::Instant;
use kernscope_registry::Call;
use kernscope_tensor::Result;
pub use options::{Tuned, Tuning};
use parking_lot::{Mutex, RwLock};

use crate::codegen::Candidate;
use crate::execution::trial::{self, Trial};
use crate::execution::{Executor, GpuProgram};

pub(crate) struct Tuner {
    options: Tuning,
    cache: Mutex<Cache>,
    /// When the last race ended. Threads share this lock to compile and hold it alone to race, so that nothing
    /// of the tuner's disturbs a time.
    last_race: RwLock<Option<Instant>>,
}

/// A candidate that is compiled.
struct Runner {
    name: String,
    program: GpuProgram,
}

impl Tuner {
    pub(crate) fn new(options: &Tuning, adapter: &str, driver: &str) -> Self {
        let cache = Cache::open(options.folder.as_deref(), adapter, driver);
        Self {
            options: options.clone(),
            cache: Mutex::new(cache),
            last_race: RwLock::default(),
        }
    }

    /// The fastest candidate that computes what the first does.
    pub(crate) fn choose(
        &self,
        executor: &Arc<Executor>,
        kernel: &str,
        call: &Call,
        mut candidates: Vec<Candidate>,
    ) -> Result<GpuProgram> {
        let key = cache::key(kernel, call);
        let remembered = self.cache.lock().get(&key).map(str::to_owned);
        let known = candidates
            .iter()
            .position(|candidate| Some(&candidate.name) == remembered.as_ref());
        if known.is_some() || candidates.len() == 1 {
            return GpuProgram::new(executor, candidates.swap_remove(known.unwrap_or(0)).plan);
        }
        let (runners, mut rejected) = self.compile(executor, candidates)?;

        let mut last_race = self.last_race.write();
        let trial = Trial::new(executor, call)?;
        let mut runners = keep_correct(&trial, runners, &mut rejected)?;
        let programs: Vec<_> = runners.iter().map(|runner| &runner.program).collect();
        let outcome = race::run(*last_race, programs.len(), |at, runs| {
            trial.time(programs[at], runs)
        })?;
        let timed = runners.len();
        let winner = runners.swap_remove(outcome.winner);
        let unsaved = self.cache.lock().insert(key, winner.name.clone()).err();
        *last_race = Some(Instant::now());

        let race::Outcome {
            speedup, steady, ..
        } = outcome;
        let call = cache::describe(call);
        self.options.report(&Tuned {
            call,
            choice: winner.name,
            timed,
            rejected,
            speedup,
            steady,
            unsaved,
        });
        Ok(winner.program)
    }

    /// Only the first candidate has to compile. The others that do not are returned with the reason.
    fn compile(
        &self,
        executor: &Arc<Executor>,
        candidates: Vec<Candidate>,
    ) -> Result<(Vec<Runner>, Vec<String>)> {
        let _no_race = self.last_race.read();
        let mut runners = Vec::new();
        let mut rejected = Vec::new();
        for Candidate { name, plan } in candidates {
            match GpuProgram::new(executor, plan) {
                Ok(program) => runners.push(Runner { name, program }),
                Err(error) if runners.is_empty() => return Err(error),
                Err(error) => rejected.push(format!("{name}: {error}")),
            }
        }
        Ok((runners, rejected))
    }
}

/// The first runner, and those that agree with it.
fn keep_correct(
    trial: &Trial<'_>,
    runners: Vec<Runner>,
    rejected: &mut Vec<String>,
) -> Result<Vec<Runner>> {
    let expected = trial.result(&runners[0].program)?;
    let mut runners = runners.into_iter();
    let mut correct = Vec::from_iter(runners.next());
    for runner in runners {
        match trial
            .result(&runner.program)
            .and_then(|actual| trial::compare(&actual, &expected))
        {
            Ok(()) => correct.push(runner),
            Err(error) => rejected.push(format!("{}: {error}", runner.name)),
        }
    }
    Ok(correct)
}
