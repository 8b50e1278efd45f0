//! The `tracing` spans of kernels and scopes.

use std::time::Duration;

use tracing::Span;
use tracing::field::Empty;

use crate::{Kernel, TensorInfo, Time};

pub(crate) const TARGET: &str = "kernscope";

/// The fields are only formatted if a subscriber wants the span.
pub(crate) fn kernel(kernel: &Kernel) -> Span {
    tracing::info_span!(
        target: TARGET,
        "kernel",
        op = kernel.op,
        name = kernel.name,
        inputs = TensorInfo::list(&kernel.inputs),
        outputs = TensorInfo::list(&kernel.outputs),
        nodes = (!kernel.nodes.is_empty()).then(|| kernel.nodes.join(", ")),
        gpu_time_ns = Empty,
        host_time_ns = Empty,
        untimed = Empty,
        doubt_ns = Empty,
    )
}

pub(crate) fn scope(name: &str) -> Span {
    tracing::info_span!(target: TARGET, "scope", name)
}

pub(crate) fn record_time(span: &Span, time: Time, doubt: Option<Duration>) {
    if let Some(doubt) = doubt {
        span.record("doubt_ns", doubt.as_nanos() as u64);
    }
    match time {
        Time::Gpu(duration) => span.record("gpu_time_ns", duration.as_nanos() as u64),
        Time::Host(duration) => span.record("host_time_ns", duration.as_nanos() as u64),
        Time::Unavailable(reason) => span.record("untimed", reason.to_string()),
    };
}
