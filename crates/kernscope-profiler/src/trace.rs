//! A report in Chrome's Trace Event Format, which Perfetto and the browsers' developer tools open.

use std::io::Result;

use serde_json::{Value, json};

use crate::timeline::{Slice, Subject, Track, nanoseconds, slices};
use crate::{Report, SavedKernel, TensorInfo};

const PROCESS: u32 = 1;

impl Report {
    /// The median run as Chrome trace JSON, with tracks for the host, a model's layers and the GPU, and a
    /// counter of the memory in use.
    pub fn to_trace(&self) -> Result<String> {
        let slices = slices(self);
        let mut events =
            vec![json!({"ph": "M", "name": "process_name", "args": {"name": self.device}})];
        for track in slices
            .chunk_by(|a, b| a.track == b.track)
            .map(|slices| slices[0].track)
        {
            let tid = thread(track);
            events.push(
                json!({"ph": "M", "name": "thread_name", "tid": tid, "args": {"name": track}}),
            );
            events.push(
                json!({"ph": "M", "name": "thread_sort_index", "tid": tid, "args": {"sort_index": tid}}),
            );
        }
        events.extend(slices.iter().map(|slice| complete_event(self, slice)));
        events.extend(slices.iter().filter_map(|slice| arrow_end(self, slice)));
        events.extend(memory_counter(self));
        for event in &mut events {
            // Readers look for these in every event, even where they mean nothing.
            for (field, default) in [("pid", PROCESS), ("tid", thread(Track::Host)), ("ts", 0)] {
                if event[field].is_null() {
                    event[field] = default.into();
                }
            }
        }
        events.sort_by(|a, b| {
            a["ts"]
                .as_f64()
                .unwrap_or(0.0)
                .total_cmp(&b["ts"].as_f64().unwrap_or(0.0))
        });
        let about = json!({"title": self.title, "device": self.device, "driver": self.driver});
        let mut trace =
            json!({"version": Self::VERSION, "displayTimeUnit": "ns", "otherData": about});
        trace["traceEvents"] = events.into();
        Ok(serde_json::to_string(&trace)? + "\n")
    }
}

/// No thread has the number of the process, since viewers would take it for the main one and rename it.
fn thread(track: Track) -> u32 {
    PROCESS + 1 + track as u32
}

fn microseconds(ns: u64) -> f64 {
    ns as f64 / 1e3
}

fn complete_event(report: &Report, slice: &Slice) -> Value {
    let (name, category, args) = match slice.subject {
        Subject::Kernel(at) => {
            let kernel = &report.kernels[at];
            if slice.track == Track::Host && kernel.clock != "host" {
                (&kernel.kernel.name, "queue", json!({"index": at}))
            } else {
                (&kernel.kernel.name, "kernel", arguments(at, kernel))
            }
        }
        Subject::Span(at) => {
            let span = &report.spans[at];
            (
                &span.name,
                if span.activity.is_some() {
                    "activity"
                } else {
                    "scope"
                },
                json!({}),
            )
        }
        Subject::Layer(at) => (&report.layers[at].name, "layer", json!({})),
    };
    // Viewers add `ts` and `dur` as floats, and drop a slice if rounding takes it past its parent's end or
    // starts it before its neighbour's. So each ends a nanosecond before either.
    let length = (slice.end_ns - slice.start_ns).saturating_sub(slice.depth as u64 + 1);
    let ts = microseconds(slice.start_ns);
    let dur = microseconds(length);
    let tid = thread(slice.track);
    json!({"ph": "X", "name": name, "cat": category, "tid": tid, "ts": ts, "dur": dur, "args": args})
}

fn arguments(index: usize, saved: &SavedKernel) -> Value {
    let kernel = &saved.kernel;
    let mut arguments = json!({
        "index": index,
        "inputs": TensorInfo::list(&kernel.inputs),
        "outputs": TensorInfo::list(&kernel.outputs),
        "nodes": kernel.nodes,
        "caller": saved.caller,
        "programs": saved.programs.iter().map(|program| &program.name).collect::<Vec<_>>(),
        "flops": kernel.flops,
        "bytes": kernel.bytes,
        "time_ms": saved.time_ms,
        "bound": saved.bound,
        "winnable_ms": saved.winnable_ms,
        "on_host": kernel.on_host,
    });
    if let Value::Object(fields) = &mut arguments {
        fields.retain(|_, value| !value.is_null());
    }
    arguments
}

/// One end of the arrow from where the host queued a kernel to where the GPU ran it.
fn arrow_end(report: &Report, slice: &Slice) -> Option<Value> {
    let Subject::Kernel(at) = slice.subject else {
        return None;
    };
    report.kernels[at].gpu?;
    let phase = if slice.track == Track::Host { "s" } else { "f" };
    let ts = microseconds(slice.start_ns);
    let tid = thread(slice.track);
    Some(
        json!({"ph": phase, "name": "queue", "cat": "kernel", "id": at, "bp": "e", "tid": tid, "ts": ts}),
    )
}

/// Memory is taken and given back as the host queues the work, so the counter keeps the host's time.
fn memory_counter(report: &Report) -> impl Iterator<Item = Value> {
    let kernels = report
        .kernels
        .iter()
        .map(|it| (it.host.start_ms, it.bytes_in_use, it.kernel.scratch_bytes));
    let spans = report
        .spans
        .iter()
        .map(|span| (span.host.end_ms(), span.bytes_in_use, 0));
    kernels.chain(spans).map(|(ms, in_use, scratch)| {
        let tensors = in_use.saturating_sub(scratch);
        let weights = tensors.min(report.memory.weight_bytes);
        let bytes = json!({"weights": weights, "activations": tensors - weights, "scratch": scratch});
        json!({"ph": "C", "name": "memory", "cat": "memory", "ts": microseconds(nanoseconds(ms)), "args": bytes})
    })
}
