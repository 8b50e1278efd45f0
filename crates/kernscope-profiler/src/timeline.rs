//! A report's run as slices that nest strictly within their tracks. The trace and the page both draw these.

use std::cmp::Reverse;

use serde::Serialize;

use crate::{Interval, Report};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum Track {
    Host,
    /// The layers of a model, over their kernels as the device ran them.
    Layers,
    #[serde(rename = "GPU")]
    Gpu,
}

/// What a slice shows, by its index in the report's list of those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SliceSubject {
    Kernel(usize),
    Span(usize),
    Layer(usize),
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Slice {
    pub(crate) track: Track,
    #[serde(flatten)]
    pub(crate) subject: SliceSubject,
    pub(crate) start_ns: u64,
    pub(crate) end_ns: u64,
    /// How many slices enclose it.
    pub(crate) depth: usize,
}

impl Slice {
    fn new(track: Track, subject: SliceSubject, interval: Interval, depth: usize) -> Self {
        let start_ns = nanoseconds(interval.start_ms);
        Self {
            track,
            subject,
            start_ns,
            end_ns: nanoseconds(interval.end_ms()).max(start_ns),
            depth,
        }
    }
}

pub(crate) fn nanoseconds(ms: f64) -> u64 {
    (ms * 1e6).round() as u64
}

/// The slices by track and then by time, each before those inside it.
pub(crate) fn slices(report: &Report) -> Vec<Slice> {
    let mut slices = layer_slices(report);
    let mut add = |subject, host, gpu: Option<Interval>, depth| {
        slices.push(Slice::new(Track::Host, subject, host, depth));
        if let Some(gpu) = gpu {
            slices.push(Slice::new(Track::Gpu, subject, gpu, depth));
        }
    };
    for (index, span) in report.spans.iter().enumerate() {
        add(SliceSubject::Span(index), span.host, span.gpu, span.depth);
    }
    for (index, saved) in report.kernels.iter().enumerate() {
        add(
            SliceSubject::Kernel(index),
            saved.host,
            saved.gpu,
            saved.depth,
        );
    }
    slices.sort_by_key(|slice| {
        (
            slice.track,
            slice.start_ns,
            Reverse(slice.end_ns),
            slice.depth,
        )
    });
    slices
        .chunk_by_mut(|a, b| a.track == b.track)
        .for_each(nest);
    slices
}

/// A slice for each layer and each stretch of kernels in it. Without a model, the layers would only repeat
/// the scopes.
fn layer_slices(report: &Report) -> Vec<Slice> {
    let on_gpu = report.kernels.iter().any(|kernel| kernel.gpu.is_some());
    let mut slices = Vec::<Slice>::new();
    // The slices of the layers around the previous kernel, outermost first.
    let mut open = Vec::<usize>::new();
    for kernel in &report.kernels {
        let interval = if on_gpu {
            kernel.gpu
        } else {
            Some(kernel.host)
        };
        let Some(interval) = interval else {
            continue;
        };
        if kernel.kernel.nodes.is_empty() {
            continue;
        }
        let mut path: Vec<_> = report
            .ancestry(kernel.layer)
            .map(SliceSubject::Layer)
            .collect();
        path.reverse();
        let shared = open
            .iter()
            .zip(&path)
            .take_while(|&(&at, &layer)| slices[at].subject == layer)
            .count();
        open.truncate(shared);
        for &at in &open {
            slices[at].end_ns = slices[at].end_ns.max(nanoseconds(interval.end_ms()));
        }
        for &layer in &path[shared..] {
            slices.push(Slice::new(Track::Layers, layer, interval, open.len()));
            open.push(slices.len() - 1);
        }
    }
    slices
}

/// Sets the depths in one sorted track. Rounding can leave a slice across the end of an earlier one, and a
/// viewer would drop it, so it goes to the side on which its middle lies.
fn nest(track: &mut [Slice]) {
    let mut open = Vec::<usize>::new();
    for index in 0..track.len() {
        let start_ns = track[index].start_ns;
        let middle_ns = start_ns.midpoint(track[index].end_ns);
        while let Some(ended) = open.pop_if(|outer| track[*outer].end_ns <= middle_ns) {
            track[ended].end_ns = track[ended].end_ns.min(start_ns);
        }
        if let Some(&outer) = open.last() {
            track[index].end_ns = track[index].end_ns.min(track[outer].end_ns);
        }
        track[index].depth = open.len();
        open.push(index);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{SliceSubject::*, *};

    fn between(start_ns: u32, end_ns: u32) -> Value {
        json!({"start_ms": f64::from(start_ns) / 1e6, "duration_ms": f64::from(end_ns - start_ns) / 1e6})
    }

    fn track(report: Value, track: Track) -> Vec<(SliceSubject, u64, u64, usize)> {
        let slices = slices(&serde_json::from_value(report).unwrap()).into_iter();
        slices
            .filter(|it| it.track == track)
            .map(|it| (it.subject, it.start_ns, it.end_ns, it.depth))
            .collect()
    }

    #[test]
    fn slices_that_overlap_by_rounding_are_made_to_nest() {
        let report = json!({
            "spans": [{"gpu": between(0, 200)}],
            "kernels": [
                {"gpu": between(0, 101), "depth": 1},
                {"gpu": between(100, 201), "depth": 1},
                {"gpu": between(201, 300)},
            ],
        });
        let expected = [
            (Span(0), 0, 200, 0),
            (Kernel(0), 0, 100, 1),
            (Kernel(1), 100, 200, 1),
            (Kernel(2), 201, 300, 0),
        ];
        assert_eq!(track(report, Track::Gpu), expected);
    }

    #[test]
    fn a_layer_lasts_while_its_kernels_follow_each_other() {
        let kernel = |layer, start| json!({"nodes": ["n"], "layer": layer, "gpu": between(start, start + 5)});
        let report = json!({
            "layers": [{"parent": 0}, {"parent": 0}, {"parent": 0}],
            "kernels": [kernel(1, 0), kernel(1, 10), kernel(2, 20), kernel(1, 30), kernel(99, 40)],
        });
        let expected = [
            (Layer(0), 0, 35, 0),
            (Layer(1), 0, 15, 1),
            (Layer(2), 20, 25, 1),
            (Layer(1), 30, 35, 1),
        ];
        assert_eq!(track(report, Track::Layers), expected);
    }
}
