//! A `tracing-subscriber` layer that sums the spans of kernels.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tracing::field::{Field, Visit};
use tracing::{Subscriber, span};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::tracing_spans::TARGET;

/// The kernels of one operator that a [`KernelTotals`] has seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpTotal {
    /// How many ran.
    pub count: u64,
    /// How many of them had no valid time.
    pub untimed: u64,
    /// The sum of their `gpu_time_ns`.
    pub gpu_time: Duration,
    /// The sum of their `host_time_ns`.
    pub host_time: Duration,
}

/// A `tracing-subscriber` layer that sums kernel spans by operator. Clones share the sums.
///
/// A kernel counts once its time has arrived. One that is nested in another is part of that one's time,
/// and is not counted again.
#[derive(Clone, Debug, Default)]
pub struct KernelTotals(Arc<Mutex<BTreeMap<String, OpTotal>>>);

impl KernelTotals {
    /// A layer that has seen nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The sums so far.
    pub fn by_op(&self) -> BTreeMap<String, OpTotal> {
        self.0.lock().clone()
    }

    /// The GPU time of all kernels so far.
    pub fn gpu_time(&self) -> Duration {
        self.0.lock().values().map(|total| total.gpu_time).sum()
    }
}

/// The operator of a span that is to be counted.
#[derive(Default)]
struct CountedOp(String);

impl Visit for CountedOp {
    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "op" {
            value.clone_into(&mut self.0);
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn fmt::Debug) {}
}

/// Adds the time that is recorded on a span, which is a number, or else counts the reason why there is none.
struct TimeAdder<'a>(&'a mut OpTotal);

impl Visit for TimeAdder<'_> {
    fn record_u64(&mut self, field: &Field, nanoseconds: u64) {
        let sum = if field.name() == "gpu_time_ns" {
            &mut self.0.gpu_time
        } else {
            &mut self.0.host_time
        };
        *sum += Duration::from_nanos(nanoseconds);
    }

    fn record_debug(&mut self, _: &Field, _: &dyn fmt::Debug) {
        self.0.untimed += 1;
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for KernelTotals {
    fn on_new_span(
        &self,
        attributes: &span::Attributes<'_>,
        id: &span::Id,
        context: Context<'_, S>,
    ) {
        let is_kernel = |metadata: &tracing::Metadata<'_>| {
            metadata.target() == TARGET && metadata.name() == "kernel"
        };
        let Some(span) = context.span(id) else {
            return;
        };
        if !is_kernel(span.metadata()) {
            return;
        }
        let mut enclosing = span.scope().skip(1);
        if enclosing.any(|outer| is_kernel(outer.metadata())) {
            return;
        }
        let mut op = CountedOp::default();
        attributes.record(&mut op);
        span.extensions_mut().replace(op);
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(CountedOp(op)) = span.extensions().get()
        {
            let mut totals = self.0.lock();
            let total = totals.entry(op.clone()).or_default();
            total.count += 1;
            values.record(&mut TimeAdder(total));
        }
    }
}
