//! What tables, opportunities and diffs all ask of a saved kernel.

use std::path::Path;

use crate::{Kernel, Lap, NoTime, Report, SavedKernel};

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
}

impl SavedKernel {
    pub(crate) fn time_by(&self, clock: &str) -> Option<f64> {
        self.time_ms
            .filter(|_| (self.clock == "host") == (clock == "host"))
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
        Some((self.time_ms? - waits.filter_map(|wait| wait.time_ms).sum::<f64>()).max(0.0))
    }

    fn ran_nothing(&self) -> bool {
        self.time_ms.is_none() && self.clock == NoTime::NothingRan.to_string()
    }

    /// The source nodes, or else the caller's file and line.
    pub(crate) fn source(&self) -> String {
        match (&self.kernel.nodes[..], &self.caller) {
            ([], Some(caller)) => Path::new(caller)
                .file_name()
                .unwrap_or_default()
                .display()
                .to_string(),
            (nodes, _) => abridge(&nodes.iter().map(String::as_str).collect::<Vec<_>>()),
        }
    }

    /// Enough of the source to find the kernel by.
    pub(crate) fn brief_source(&self) -> String {
        let nodes: Vec<_> = self.kernel.nodes.iter().map(String::as_str).collect();
        if nodes.is_empty() {
            self.source()
        } else {
            first_few(&nodes)
        }
    }
}

pub(crate) fn first_few(nodes: &[&str]) -> String {
    if nodes.len() > 3 {
        abridge(&nodes[..2]) + "…"
    } else {
        abridge(nodes)
    }
}

/// Names with the folder that most of them are in given once, as in `/dense/{MatMul, Add}, /Mul`.
fn abridge(nodes: &[&str]) -> String {
    let mut sorted = nodes.to_vec();
    sorted.sort_unstable();
    let middle = sorted.get(nodes.len() / 2).copied().unwrap_or_default();
    let count = |folder: &str| nodes.iter().filter(|node| node.starts_with(folder)).count();
    let mut folders = middle
        .rmatch_indices('/')
        .map(|(at, _)| &middle[..=at])
        .filter(|folder| folder.len() > 1);
    let Some(folder) =
        folders.find(|folder| count(folder) > 1 && 4 * count(folder) >= 3 * nodes.len())
    else {
        return nodes.join(", ");
    };
    let inside: Vec<_> = nodes
        .iter()
        .filter_map(|node| node.strip_prefix(folder))
        .collect();
    let outside = nodes.iter().filter(|node| !node.starts_with(folder));
    outside.fold(
        format!("{folder}{{{}}}", inside.join(", ")),
        |text, node| text + ", " + node,
    )
}
