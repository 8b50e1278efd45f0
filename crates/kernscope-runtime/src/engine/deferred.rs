//! Carries the errors that a device finds later to exactly the tensors that depend on them.
//!
//! A kernel runs after its call returns, so it cannot return an error for an index out of range. It returns a
//! [`DeferredCheck`]. Each tensor holds one [`DeferredError`] that covers all the checks behind it, and reading the
//! tensor waits for that. So the error reaches no other thread, and bad data is never returned.

use std::collections::VecDeque;
use std::sync::Arc;

use kernscope_registry::{DeferredCheck, Pending, Resolver};
use kernscope_tensor::Result;
use parking_lot::Mutex;

/// The error, if there turns out to be one, of the work behind a tensor. `None` means that there is known to be none.
pub(crate) type DeferredError = Option<Pending<()>>;

/// The deferred errors that are still open, oldest first.
///
/// Each depends only on older ones. So one pass in order settles them without recursion, and a settled one keeps
/// nothing else alive.
#[derive(Default)]
pub(crate) struct DeferredErrors(Mutex<VecDeque<Open>>);

struct Open {
    dependencies: Vec<Pending<()>>,
    check: Option<DeferredCheck>,
    /// What the check's error is said to be at, such as a node.
    place: Option<Arc<str>>,
    resolver: Resolver<()>,
}

impl DeferredErrors {
    /// The first of the given errors.
    pub(crate) fn join<'a>(
        &self,
        errors: impl IntoIterator<Item = &'a DeferredError>,
    ) -> DeferredError {
        let mut dependencies = not_known_to_pass(errors);
        match dependencies.len() {
            0 | 1 => dependencies.pop(),
            _ => self.open(dependencies, None, None),
        }
    }

    /// The given error, or else that of the check.
    pub(crate) fn add_check(
        &self,
        error: &DeferredError,
        check: DeferredCheck,
        place: Option<Arc<str>>,
    ) -> DeferredError {
        self.open(not_known_to_pass([error]), Some(check), place)
    }

    /// Waits until it is known whether there is an error. All work so far must have been submitted.
    pub(crate) async fn wait(&self, error: DeferredError) -> Result<()> {
        let Some(pending) = error else {
            return Ok(());
        };
        while let Some(blocking) = self.settle()
            && pending.get().is_none()
        {
            // The next pass looks at the report, so its value is not needed here.
            drop(blocking.report().clone().await);
        }
        pending.await
    }

    fn open(
        &self,
        dependencies: Vec<Pending<()>>,
        check: Option<DeferredCheck>,
        place: Option<Arc<str>>,
    ) -> DeferredError {
        let (pending, resolver) = Pending::new();
        self.0.lock().push_back(Open {
            dependencies,
            check,
            place,
            resolver,
        });
        self.settle();
        Some(pending)
    }

    /// Settles what can be settled, and returns the check that holds up the rest.
    fn settle(&self) -> Option<DeferredCheck> {
        let mut queue = self.0.lock();
        while let Some(open) = queue.front() {
            let mut own = match &open.check {
                None => Ok(()),
                Some(check) => match check.outcome() {
                    Some(outcome) => outcome,
                    None => return Some(check.clone()),
                },
            };
            if let Some(place) = &open.place {
                own = own.map_err(|error| error.at(place));
            }
            // The earliest error is the cause, and later ones are its symptoms.
            let earlier = open
                .dependencies
                .iter()
                .filter_map(|dependency| dependency.get().cloned());
            open.resolver.resolve(earlier.chain([own]).collect());
            queue.pop_front();
        }
        None
    }
}

fn not_known_to_pass<'a>(errors: impl IntoIterator<Item = &'a DeferredError>) -> Vec<Pending<()>> {
    let pending = errors.into_iter().flatten();
    let mut open: Vec<_> = pending
        .filter(|pending| pending.get() != Some(&Ok(())))
        .cloned()
        .collect();
    open.dedup_by(|a, b| a.is(b));
    open
}
