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

/// What a slice shows, by its place in the report's list of those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Subject {
    Kernel(usize),
    Span(usize),
    Layer(usize),
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Slice {
    pub(crate) track: Track,
    #[serde(flatten)]
    pub(crate) subject: Subject,
    pub(crate) start_ns: u64,
    pub(crate) end_ns: u64,
    /// How many slices enclose it.
    pub(crate) depth: usize,
}

impl Slice {
    fn new(track: Track, subject: Subject, interval: Interval, depth: usize) -> Self {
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
    let spans = report
        .spans
        .iter()
        .enumerate()
        .map(|(at, it)| (Subject::Span(at), it.host, it.gpu, it.depth));
    let kernels = report
        .kernels
        .iter()
        .enumerate()
        .map(|(at, it)| (Subject::Kernel(at), it.host, it.gpu, it.depth));
    let mut slices = layer_slices(report);
    for (subject, host, gpu, depth) in spans.chain(kernels) {
        slices.push(Slice::new(Track::Host, subject, host, depth));
        slices.extend(gpu.map(|gpu| Slice::new(Track::Gpu, subject, gpu, depth)));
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
    let mut open = Vec::<usize>::new();
    for kernel in report
        .kernels
        .iter()
        .filter(|saved| !saved.kernel.nodes.is_empty())
    {
        let Some(interval) = (if on_gpu {
            kernel.gpu
        } else {
            Some(kernel.host)
        }) else {
            continue;
        };
        let mut path: Vec<_> = report.ancestry(kernel.layer).map(Subject::Layer).collect();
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
    for at in 0..track.len() {
        let Slice {
            start_ns, end_ns, ..
        } = track[at];
        while let Some(ended) =
            open.pop_if(|outer| track[*outer].end_ns <= start_ns.midpoint(end_ns))
        {
            track[ended].end_ns = track[ended].end_ns.min(start_ns);
        }
        track[at].end_ns = open
            .last()
            .map_or(end_ns, |&outer| end_ns.min(track[outer].end_ns));
        track[at].depth = open.len();
        open.push(at);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Subject::*, *};

    fn between(start_ns: u32, end_ns: u32) -> Value {
        json!({"start_ms": f64::from(start_ns) / 1e6, "duration_ms": f64::from(end_ns - start_ns) / 1e6})
    }

    fn track(report: Value, track: Track) -> Vec<(Subject, u64, u64, usize)> {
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
