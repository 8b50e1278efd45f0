//! What tables, opportunities and diffs all ask of a saved kernel.

use std::cmp::Reverse;

use crate::{Kernel, Lap, NoTime, Report, SavedKernel};

/// Of more nodes than this, a brief source names only some.
const MAX_NAMED_NODES: usize = 3;
/// The doubt of a report is that of so many of its slowest kernels.
const LEADING_KERNELS: usize = 5;

impl Report {
    /// The clock of the device's own kernels. Totals and shares go by it, since the two are never added.
    pub(crate) fn clock(&self) -> &'static str {
        let on_host = |saved: &SavedKernel| saved.clock == "host" || saved.ran_nothing();
        if self.kernels.iter().all(on_host) {
            "host"
        } else {
            "gpu"
        }
    }

    /// Whether coarse timestamps leave one of the slowest kernels in doubt by more than this share of its time.
    pub(crate) fn is_in_doubt_by(&self, share: f64) -> bool {
        let time_and_doubt = |saved: &SavedKernel| Some((saved.own_ms()?, saved.doubt_ms?));
        let mut averaged: Vec<_> = self.kernels.iter().filter_map(time_and_doubt).collect();
        averaged.sort_by(|(a_ms, _), (b_ms, _)| b_ms.total_cmp(a_ms));
        let mut slowest = averaged.into_iter().take(LEADING_KERNELS);
        slowest.any(|(time_ms, doubt_ms)| doubt_ms > share * time_ms)
    }
}

impl SavedKernel {
    /// Its time, if this clock took it. `clock` is `host` or `gpu`.
    pub(crate) fn time_by(&self, clock: &str) -> Option<f64> {
        let own_clock = if self.clock == "host" { "host" } else { "gpu" };
        self.time_ms.filter(|_| own_clock == clock)
    }

    /// Its time without any wait for earlier kernels, so that the steps of a run can be added by either clock.
    /// It is `None` only if it may have taken time that was not measured.
    pub(crate) fn own_ms(&self) -> Option<f64> {
        let is_too_short =
            self.time_ms.is_none() && self.clock == NoTime::BelowResolution.to_string();
        if self.kernel.op == Kernel::WAIT || self.ran_nothing() || is_too_short {
            return Some(0.0);
        }
        let waits = self
            .programs
            .iter()
            .filter(|program| program.name == Lap::WAIT);
        let waiting_ms: f64 = waits.filter_map(|wait| wait.time_ms).sum();
        Some((self.time_ms? - waiting_ms).max(0.0))
    }

    fn ran_nothing(&self) -> bool {
        self.time_ms.is_none() && self.clock == NoTime::NothingRan.to_string()
    }

    /// Where it comes from: the module and the line if the model names them, or else the nodes, or else the caller.
    pub(crate) fn source(&self) -> String {
        self.origin().unwrap_or_else(|| self.nodes_or_caller())
    }

    /// The module and the line that it was exported from, if either is known.
    pub(crate) fn origin(&self) -> Option<String> {
        origin(&self.kernel.module, &self.kernel.location)
    }

    /// All the source nodes, or else the caller's file and line.
    pub(crate) fn nodes_or_caller(&self) -> String {
        match (&self.kernel.nodes[..], &self.caller) {
            ([], Some(caller)) => without_folders(caller).to_owned(),
            (nodes, _) => abridge(&nodes.iter().map(String::as_str).collect::<Vec<_>>()),
        }
    }

    /// Enough of the source to find the kernel by.
    pub(crate) fn brief_source(&self) -> String {
        let nodes: Vec<_> = self.kernel.nodes.iter().map(String::as_str).collect();
        if nodes.is_empty() || self.origin().is_some() {
            return self.source();
        }
        if nodes.len() <= MAX_NAMED_NODES {
            return abridge(&nodes);
        }
        let main_node = self.kernel.main_nodes()[0];
        format!("{main_node}…")
    }
}

/// A module and a location as `model.fc (net.py:7)`, if there is either.
pub(super) fn origin(module: &str, location: &str) -> Option<String> {
    let line = without_folders(location);
    if module.is_empty() && line.is_empty() {
        None
    } else if module.is_empty() || line.is_empty() {
        Some(format!("{module}{line}"))
    } else {
        Some(format!("{module} ({line})"))
    }
}

/// The path may be from another system than this one, so either kind of slash ends a folder.
fn without_folders(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// The names of up to three nodes, or else of the first two.
pub(crate) fn first_few(nodes: &[&str]) -> String {
    if nodes.len() > MAX_NAMED_NODES {
        abridge(&nodes[..2]) + "…"
    } else {
        abridge(nodes)
    }
}

/// Names with the folder that most of them are in given once, as in `/dense/{MatMul, Add}, /Mul`.
fn abridge(nodes: &[&str]) -> String {
    let Some(folder) = shared_folder(nodes) else {
        return nodes.join(", ");
    };
    let inside: Vec<_> = nodes
        .iter()
        .filter_map(|node| node.strip_prefix(folder))
        .collect();
    let mut text = format!("{folder}{{{}}}", inside.join(", "));
    for outside in nodes.iter().filter(|node| !node.starts_with(folder)) {
        text += ", ";
        text += outside;
    }
    text
}

/// The deepest folder, with its last `/`, that holds several of the names and at least three in four.
fn shared_folder<'a>(nodes: &[&'a str]) -> Option<&'a str> {
    // In sorted order, whatever most names start with, the middle one does too.
    let mut sorted = nodes.to_vec();
    sorted.sort_unstable();
    let middle = *sorted.get(nodes.len() / 2)?;

    let shared_length = |node: &&str| {
        let pairs = node.bytes().zip(middle.bytes());
        pairs.take_while(|(a, b)| a == b).count()
    };
    let mut shared_lengths: Vec<usize> = nodes.iter().map(shared_length).collect();
    shared_lengths.sort_unstable_by_key(|&length| Reverse(length));
    let min_inside = (3 * nodes.len()).div_ceil(4).max(2);
    let prefix = &middle.as_bytes()[..*shared_lengths.get(min_inside - 1)?];
    match prefix.iter().rposition(|&byte| byte == b'/') {
        None | Some(0) => None,
        Some(slash) => Some(&middle[..=slash]),
    }
}
