//! Collects from a run of the whole model what an excerpt needs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kernscope_tensor::{HostTensor, Result};
use parking_lot::Mutex;

use crate::case::{Case, unless_refused};
use crate::walk::{Held, NodeRun, Observer, Overrides, WalkNode, walk};

/// The value that a tensor had in the whole model.
pub(super) struct CapturedTensor {
    pub(super) value: HostTensor,
    pub(super) is_constant: bool,
}

/// Tensors by name.
pub(super) type Captured = HashMap<String, CapturedTensor>;

/// The values of the named tensors of the main graph. A saved value takes the place of ours.
pub(super) fn values(
    case: &Case<'_>,
    names: HashSet<String>,
    saved: &[(String, HostTensor)],
) -> Result<Captured> {
    let collector = Collector {
        wanted_tensors: names,
        ..Collector::default()
    };
    let mut values = collect(case, collector)?.values;
    for (name, theirs) in saved {
        if let Some(ours) = values.get_mut(name) {
            ours.value = theirs.cast(ours.value.dtype())?;
        }
    }
    Ok(values)
}

/// The nodes of the main graph that are the named ones, or have them inside.
pub(super) fn outermost(case: &Case<'_>, nodes: &[String]) -> Result<HashSet<String>> {
    let collector = Collector {
        wanted_nodes: nodes.iter().cloned().collect(),
        ..Collector::default()
    };
    Ok(collect(case, collector)?.outermost)
}

/// Walks the model. A fault may end the run, but only after the nodes that show it.
fn collect(case: &Case<'_>, collector: Collector) -> Result<Collector> {
    let collector = Arc::new(Mutex::new(collector));
    unless_refused(walk(case, &collector))?;
    Ok(std::mem::take(&mut collector.lock()))
}

#[derive(Default)]
struct Collector {
    wanted_tensors: HashSet<String>,
    values: Captured,
    wanted_nodes: HashSet<String>,
    outermost: HashSet<String>,
}

impl Collector {
    fn keep(&mut self, name: &str, value: HostTensor, is_constant: bool) {
        self.wanted_tensors.remove(name);
        let captured = CapturedTensor { value, is_constant };
        self.values.insert(name.to_owned(), captured);
    }
}

impl Observer for Collector {
    type Note = ();

    fn given(&mut self, name: &str, value: &Held) -> Result<()> {
        if self.wanted_tensors.contains(name) {
            self.keep(name, value.to_host()?, value.is_constant());
        }
        Ok(())
    }

    fn node(&mut self, node: &WalkNode<'_>, _: &[()]) -> Result<(NodeRun, Vec<()>)> {
        if self.wanted_nodes.contains(node.name()) {
            let outermost = node.outermost.as_deref().unwrap_or(node.name());
            self.outermost.insert(outermost.to_owned());
        }
        let run = node.run()?;
        let mut wanted = Vec::new();
        for (index, name) in node.output_names(&run).into_iter().enumerate() {
            if let Some(name) = name.filter(|&name| self.wanted_tensors.contains(name)) {
                wanted.push((index, name));
            }
        }
        if !wanted.is_empty() {
            // An excerpt takes its inputs in their declared types, even those of a node that is kept in `f32`.
            let as_declared = Overrides {
                in_f32: Some(false),
                ..Overrides::default()
            };
            let declared = node.run_on(&node.inputs, as_declared)?;
            for (index, name) in wanted {
                let output = &run.outputs[index];
                let value = output.to_host()?.cast(declared.outputs[index].ty().dtype)?;
                self.keep(name, value, output.is_constant());
            }
        }
        let notes = vec![(); run.outputs.len()];
        Ok((run, notes))
    }
}
