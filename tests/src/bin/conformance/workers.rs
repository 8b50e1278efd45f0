//! Shares the cases out among threads.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{thread, time::Instant};

use kernscope::Device;

use crate::arguments::{Arguments, DeviceName};
use crate::case::Case;
use crate::outcome::{Grade, Outcome};
use crate::{Result, grading};

/// Each thread has a device of its own, because strict mode belongs to the device. It keeps that device from
/// case to case, so that a fault in a cache or in the reuse of buffers has its chance to show.
pub(crate) fn run_all(
    cases: &[Case],
    backend: DeviceName,
    arguments: &Arguments,
) -> Result<Vec<Outcome>> {
    let next = AtomicUsize::new(0);
    let work = |device: &Device| {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let run = |index| (index, run_one(&cases[index], device, arguments.verbose));
        indices
            .take_while(|&index| index < cases.len())
            .map(run)
            .collect::<Vec<_>>()
    };
    let devices = (0..arguments.jobs.min(cases.len())).map(|_| backend.open());
    let devices = devices.collect::<kernscope::Result<Vec<_>>>()?;
    eprintln!("Running {} cases on {}.", cases.len(), devices[0].name());

    let mut outcomes: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = devices
            .iter()
            .map(|device| scope.spawn(|| work(device)))
            .collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().expect("a case's panic is caught"))
            .collect()
    });
    outcomes.sort_by_key(|&(index, _)| index);
    Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
}

fn run_one(case: &Case, device: &Device, verbose: bool) -> Outcome {
    let start = Instant::now();
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| grading::run(case, device)))
        .unwrap_or_else(|panic| {
            let message = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref().copied());
            Outcome::new(
                Grade::Wrong,
                format_args!("it panicked: {}", message.unwrap_or_default()),
            )
        });
    if verbose {
        eprintln!(
            "{} ({:.2} s): {outcome}",
            case.name,
            start.elapsed().as_secs_f64()
        );
    }
    outcome
}
