//! Points findings at the modules and the lines of code that their nodes were exported from.

use std::collections::HashMap;
use std::sync::Arc;

use kernscope_graph::NodeDetails;
use kernscope_profiler::layer_of;

use crate::case::Subject;
use crate::diagnosis::{Diagnosis, Finding, FindingKind};
use crate::options::DebugOptions;

impl Diagnosis {
    /// Gives each finding its module and its line, drops what the options ignore, and notes how much that was.
    pub(crate) fn locate_and_filter(&mut self, model: &dyn Subject, options: &DebugOptions) {
        if self.passed() && self.harmless.is_empty() {
            return;
        }
        let origins = NodeOrigins(model.details());
        for finding in self.findings.iter_mut().chain(&mut self.harmless) {
            // A finding with a share is of a whole layer, and not of the node that ends it.
            if finding.share.is_none() {
                origins.locate(finding);
            }
        }

        let is_ignored = |name: &str, operator: &str| {
            options.ignored.contains(name, operator, &origins.of(name))
        };
        let is_kept = |finding: &Finding| {
            let mut names = finding.nodes.iter().chain([&finding.node]);
            !names.any(|name| is_ignored(name, &finding.op))
        };
        let before = self.findings.len() + self.unjudged.len();
        self.findings.retain(is_kept);
        self.harmless.retain(is_kept);
        self.unjudged.retain(|name| !is_ignored(name, ""));
        let ignored = before - self.findings.len() - self.unjudged.len();
        if ignored > 0 {
            self.notes
                .push(format!("Findings that were ignored: {ignored}."));
        }
    }
}

/// The details of a model's nodes, by their names in its file.
struct NodeOrigins(HashMap<String, Arc<NodeDetails>>);

impl NodeOrigins {
    /// A node of a function is named `caller/node` when it runs, and has the details of its caller.
    fn of(&self, node: &str) -> Arc<NodeDetails> {
        let callers = node.rmatch_indices('/').map(|(end, _)| &node[..end]);
        let mut names = std::iter::once(node).chain(callers);
        let found = names.find_map(|name| self.0.get(name));
        found.cloned().unwrap_or_default()
    }

    fn locate(&self, finding: &mut Finding) {
        // An input or a weight is placed where it is first read.
        let is_given = matches!(finding.kind, FindingKind::Input | FindingKind::Weight);
        let node = match finding.nodes.first() {
            Some(reader) if is_given => reader,
            _ => &finding.node,
        };
        let details = self.of(node);
        if !details.module.is_empty() {
            finding.layer = layer_of(node, &details.module).join("/");
        }
        finding.module.clone_from(&details.module);
        finding.location.clone_from(&details.location);
        finding.code.clone_from(&details.code);
    }
}
