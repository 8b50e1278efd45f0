//! Carries faults that the device finds later to exactly the tensors that depend on them.
//!
//! A kernel cannot return an error for an index out of range, because it has not run yet. It returns a
//! [`Check`]. Each tensor holds one verdict that covers all the checks behind it, and reading the tensor
//! waits for that verdict. So a fault reaches no other thread, and bad data is never returned.

use std::{collections::VecDeque, sync::Arc};

use kernscope_registry::{Check, Pending, Resolver};
use kernscope_tensor::Result;
use parking_lot::Mutex;

/// Whether everything that a tensor was computed from is sound. `None` means that it is known to be.
pub(crate) type Verdict = Option<Pending<()>>;

/// The open verdicts, oldest first. A verdict's premises are older, so one pass in order settles them
/// without recursion, and a settled verdict keeps nothing else alive.
#[derive(Default)]
pub(crate) struct Verdicts(Mutex<VecDeque<Open>>);

struct Open {
    premises: Vec<Pending<()>>,
    /// A check, and the place that its error names.
    check: Option<(Check, Option<Arc<str>>)>,
    resolver: Resolver<()>,
}

impl Verdicts {
    /// The verdict that holds if all the given ones do, and the check passes.
    pub(crate) fn join<'a>(
        &self,
        verdicts: impl IntoIterator<Item = &'a Verdict>,
        check: Option<(Check, Option<Arc<str>>)>,
    ) -> Verdict {
        let mut premises: Vec<_> = verdicts
            .into_iter()
            .flatten()
            .filter(|v| v.get() != Some(&Ok(())))
            .cloned()
            .collect();
        premises.dedup_by(|a, b| a.is(b));
        if check.is_none() && premises.len() < 2 {
            return premises.pop();
        }
        let (verdict, resolver) = Pending::new();
        self.0.lock().push_back(Open {
            premises,
            check,
            resolver,
        });
        self.settle();
        Some(verdict)
    }

    /// Waits for a verdict. All work so far must have been submitted.
    pub(crate) async fn wait(&self, verdict: Verdict) -> Result<()> {
        let Some(verdict) = verdict else {
            return Ok(());
        };
        loop {
            let blocking = self.settle();
            match (verdict.get(), blocking) {
                (None, Some(check)) => drop(check.report().clone().await),
                _ => return verdict.await,
            }
        }
    }

    /// Settles what can be settled, and returns the check that holds up the rest.
    fn settle(&self) -> Option<Check> {
        let mut open = self.0.lock();
        while let Some(Open {
            premises,
            check,
            resolver,
        }) = open.front()
        {
            let own = match check {
                None => Ok(()),
                Some((check, place)) => match (check.outcome(), place) {
                    (None, _) => return Some(check.clone()),
                    (Some(outcome), Some(place)) => outcome.map_err(|error| error.at(place)),
                    (Some(outcome), None) => outcome,
                },
            };
            // The earliest fault is the cause, and later ones its symptoms.
            resolver.resolve(
                premises
                    .iter()
                    .filter_map(|premise| premise.get().cloned())
                    .chain([own])
                    .collect(),
            );
            open.pop_front();
        }
        None
    }
}
