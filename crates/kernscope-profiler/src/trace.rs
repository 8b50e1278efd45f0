//! A report in Chrome's Trace Event Format, which Perfetto and the browsers' developer tools open.

use std::io::Result;

use serde::Serialize;
use serde_json::{Value, json};

use crate::timeline::{Slice, SliceSubject, Track, nanoseconds, slices};
use crate::{Report, SavedKernel, TensorInfo};

const PROCESS_ID: u32 = 1;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TraceFile<'a> {
    version: u32,
    display_time_unit: &'static str,
    other_data: Value,
    trace_events: Vec<TraceEvent<'a>>,
}

/// Readers look for `pid`, `tid` and `ts` in every event, even where they mean nothing.
#[derive(Serialize)]
struct TraceEvent<'a> {
    #[serde(flatten)]
    phase: TracePhase,
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cat: Option<&'static str>,
    pid: u32,
    tid: u32,
    /// In microseconds, as is `dur`.
    ts: f64,
}

/// The kind of an event, with the fields that only this kind has.
#[derive(Serialize)]
#[serde(tag = "ph")]
enum TracePhase {
    #[serde(rename = "M")]
    Metadata { args: Value },
    #[serde(rename = "X")]
    Complete { dur: f64, args: Value },
    #[serde(rename = "C")]
    Counter { args: MemoryEvent },
    #[serde(rename = "s")]
    FlowStart { id: usize },
    /// The binding point `bp` is `e`, for the slice that encloses it.
    #[serde(rename = "f")]
    FlowEnd { id: usize, bp: &'static str },
}

#[derive(Serialize)]
struct MemoryEvent {
    weights: u64,
    activations: u64,
    scratch: u64,
}

impl Report {
    /// The median run as Chrome trace JSON, with tracks for the host, a model's layers and the GPU, and a
    /// counter of the memory in use.
    pub fn to_trace(&self) -> Result<String> {
        let slices = slices(self);
        let process_name = json!({"name": self.device});
        let mut events = vec![metadata("process_name", Track::Host, process_name)];
        for same_track in slices.chunk_by(|a, b| a.track == b.track) {
            let track = same_track[0].track;
            let sort_index = json!({"sort_index": thread_id(track)});
            events.push(metadata("thread_name", track, json!({"name": track})));
            events.push(metadata("thread_sort_index", track, sort_index));
        }
        events.extend(slices.iter().map(|slice| complete_event(self, slice)));
        events.extend(slices.iter().filter_map(|slice| arrow_end(self, slice)));
        // Memory is taken and given back as the host queues the work, so the counter keeps the host's time.
        for saved in &self.kernels {
            let at_ms = saved.host.start_ms;
            let scratch_bytes = saved.kernel.scratch_bytes;
            events.push(memory_event(self, at_ms, saved.bytes_in_use, scratch_bytes));
        }
        for span in &self.spans {
            events.push(memory_event(self, span.host.end_ms(), span.bytes_in_use, 0));
        }
        events.sort_by(|a, b| a.ts.total_cmp(&b.ts));

        let mut other_data =
            json!({"title": self.title, "device": self.device, "driver": self.driver});
        if let Some(step_ms) = self.clock_step_ms {
            other_data["clock_step_ms"] = step_ms.into();
        }
        let file = TraceFile {
            version: Self::VERSION,
            display_time_unit: "ns",
            other_data,
            trace_events: events,
        };
        Ok(serde_json::to_string(&file)? + "\n")
    }
}

/// No thread has the number of the process, since viewers would take it for the main one and rename it.
fn thread_id(track: Track) -> u32 {
    PROCESS_ID + 1 + track as u32
}

fn microseconds(ns: u64) -> f64 {
    ns as f64 / 1e3
}

fn metadata(name: &'static str, track: Track, args: Value) -> TraceEvent<'static> {
    TraceEvent {
        phase: TracePhase::Metadata { args },
        name,
        cat: None,
        pid: PROCESS_ID,
        tid: thread_id(track),
        ts: 0.0,
    }
}

fn complete_event<'a>(report: &'a Report, slice: &Slice) -> TraceEvent<'a> {
    let (name, category, args) = match slice.subject {
        SliceSubject::Kernel(index) => {
            let saved = &report.kernels[index];
            let is_only_queued = slice.track == Track::Host && saved.clock != "host";
            if is_only_queued {
                (&saved.kernel.name, "queue", json!({"index": index}))
            } else {
                (&saved.kernel.name, "kernel", kernel_arguments(index, saved))
            }
        }
        SliceSubject::Span(index) => {
            let span = &report.spans[index];
            let category = match span.activity {
                Some(_) => "activity",
                None => "scope",
            };
            (&span.name, category, json!({}))
        }
        SliceSubject::Layer(index) => (&report.layers[index].name, "layer", json!({})),
    };
    // Viewers add `ts` and `dur` as floats, and drop a slice if rounding takes it past its parent's end or
    // starts it before its neighbour's. So each ends a nanosecond before either.
    let length_ns = (slice.end_ns - slice.start_ns).saturating_sub(slice.depth as u64 + 1);
    let dur = microseconds(length_ns);
    TraceEvent {
        phase: TracePhase::Complete { dur, args },
        name,
        cat: Some(category),
        pid: PROCESS_ID,
        tid: thread_id(slice.track),
        ts: microseconds(slice.start_ns),
    }
}

fn kernel_arguments(index: usize, saved: &SavedKernel) -> Value {
    let kernel = &saved.kernel;
    let programs: Vec<_> = saved.programs.iter().map(|program| &program.name).collect();
    let mut arguments = json!({
        "index": index,
        "inputs": TensorInfo::list(&kernel.inputs),
        "outputs": TensorInfo::list(&kernel.outputs),
        "nodes": kernel.nodes,
        "caller": saved.caller,
        "programs": programs,
        "flops": kernel.flops,
        "bytes": kernel.bytes,
        "time_ms": saved.time_ms,
        "doubt_ms": saved.doubt_ms,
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
fn arrow_end(report: &Report, slice: &Slice) -> Option<TraceEvent<'static>> {
    let id = match slice.subject {
        SliceSubject::Kernel(index) if report.kernels[index].gpu.is_some() => index,
        _ => return None,
    };
    let phase = if slice.track == Track::Host {
        TracePhase::FlowStart { id }
    } else {
        TracePhase::FlowEnd { id, bp: "e" }
    };
    Some(TraceEvent {
        phase,
        name: "queue",
        cat: Some("kernel"),
        pid: PROCESS_ID,
        tid: thread_id(slice.track),
        ts: microseconds(slice.start_ns),
    })
}

fn memory_event(
    report: &Report,
    at_ms: f64,
    bytes_in_use: u64,
    scratch_bytes: u64,
) -> TraceEvent<'static> {
    let tensor_bytes = bytes_in_use.saturating_sub(scratch_bytes);
    let weight_bytes = tensor_bytes.min(report.memory.weight_bytes);
    let args = MemoryEvent {
        weights: weight_bytes,
        activations: tensor_bytes - weight_bytes,
        scratch: scratch_bytes,
    };
    TraceEvent {
        phase: TracePhase::Counter { args },
        name: "memory",
        cat: Some("memory"),
        pid: PROCESS_ID,
        tid: thread_id(Track::Host),
        ts: microseconds(nanoseconds(at_ms)),
    }
}
