//! Times the ways in which a kernel can run a call, and remembers the fastest.

mod cache;
mod options;
#[cfg(test)]
mod tests;
mod timing;

use std::sync::Arc;

use cache::TuningCache;
use kernscope_profiler::clock::Instant;
use kernscope_registry::Call;
use kernscope_tensor::Result;
pub use options::{Tuned, Tuning};
use parking_lot::{Mutex, RwLock};

use crate::codegen::Candidate;
use crate::execution::trial::{self, Trial};
use crate::execution::{Executor, GpuProgram};

/// The tuner of one device.
pub(crate) struct Tuner {
    options: Tuning,
    cache: Mutex<TuningCache>,
    /// When candidates were last timed. Threads share this lock to compile and hold it alone to time, so that
    /// nothing of the tuner's disturbs a measurement.
    last_timed: RwLock<Option<Instant>>,
}

struct CompiledCandidate {
    name: String,
    program: GpuProgram,
}

impl Tuner {
    pub(crate) fn new(options: &Tuning, adapter: &str, driver: &str) -> Self {
        let cache = TuningCache::open(options.folder.as_deref(), adapter, driver);
        Self {
            options: options.clone(),
            cache: Mutex::new(cache),
            last_timed: RwLock::default(),
        }
    }

    /// The fastest candidate that computes what the first does. There must be at least one.
    pub(crate) fn choose(
        &self,
        executor: &Arc<Executor>,
        kernel: &str,
        call: &Call,
        mut candidates: Vec<Candidate>,
    ) -> Result<GpuProgram> {
        let key = cache::key(kernel, call);
        if let Some(index) = self.known_choice(&key, &candidates) {
            return GpuProgram::new(executor, candidates.swap_remove(index).plan);
        }
        let mut rejected = Vec::new();
        let compiled = self.compile(executor, candidates, &mut rejected)?;

        let mut last_timed = self.last_timed.write();
        let trial = Trial::new(executor, call)?;
        let mut correct = keep_correct(&trial, compiled, &mut rejected)?;
        let timed = correct.len();
        let idle_for = last_timed.map(|then| then.elapsed());
        let fastest = timing::find_fastest(idle_for, timed, |index, runs| {
            trial.time(&correct[index].program, runs)
        })?;
        let chosen = correct.swap_remove(fastest.index);
        let saved = self.cache.lock().insert(key, chosen.name.clone());
        *last_timed = Some(Instant::now());

        self.options.report(&Tuned {
            call: describe(call),
            choice: chosen.name,
            timed,
            rejected,
            speedup: fastest.speedup,
            steady: fastest.is_steady,
            unsaved: saved.err(),
        });
        Ok(chosen.program)
    }

    /// The index of the candidate to take, if that needs no timing.
    fn known_choice(&self, key: &str, candidates: &[Candidate]) -> Option<usize> {
        if candidates.len() == 1 {
            return Some(0);
        }
        let cache = self.cache.lock();
        let name = cache.get(key)?;
        candidates
            .iter()
            .position(|candidate| candidate.name == name)
    }

    /// Only the first candidate has to compile. Any other that does not is added to `rejected`, with the reason.
    fn compile(
        &self,
        executor: &Arc<Executor>,
        candidates: Vec<Candidate>,
        rejected: &mut Vec<String>,
    ) -> Result<Vec<CompiledCandidate>> {
        let _nothing_is_timed = self.last_timed.read();
        let mut compiled = Vec::new();
        for Candidate { name, plan } in candidates {
            match GpuProgram::new(executor, plan) {
                Ok(program) => compiled.push(CompiledCandidate { name, program }),
                Err(error) if compiled.is_empty() => return Err(error),
                Err(error) => rejected.push(format!("{name}: {error}")),
            }
        }
        Ok(compiled)
    }
}

/// The first candidate, and those that agree with it. The others are added to `rejected`, with the reason.
fn keep_correct(
    trial: &Trial<'_>,
    mut candidates: Vec<CompiledCandidate>,
    rejected: &mut Vec<String>,
) -> Result<Vec<CompiledCandidate>> {
    let first = candidates.remove(0);
    let expected = trial.result(&first.program)?;
    let mut correct = vec![first];
    for candidate in candidates {
        let result = trial.result(&candidate.program);
        match result.and_then(|actual| trial::compare(&actual, &expected)) {
            Ok(()) => correct.push(candidate),
            Err(error) => rejected.push(format!("{}: {error}", candidate.name)),
        }
    }
    Ok(correct)
}

/// The op and the types of its inputs.
fn describe(call: &Call) -> String {
    let mut words = vec![call.op().name().to_owned()];
    words.extend(call.inputs().iter().map(|input| input.ty().to_string()));
    words.join(" ")
}
