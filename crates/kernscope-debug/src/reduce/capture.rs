//! Collects from a run of the whole model what an excerpt needs: the nodes that ran, and the values between them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kernscope_graph::Value;
use kernscope_tensor::{DataId, HostTensor, Result};
use parking_lot::Mutex;

use super::excerpt::Link;
use crate::case::{Case, unless_refused};
use crate::walk::{Held, NodeRun, Observer, Overrides, WalkNode, walk};

/// The value that a tensor had in the whole model.
pub(super) struct CapturedTensor {
    pub(super) value: HostTensor,
    pub(super) is_constant: bool,
}

/// Tensors by name.
pub(super) type Captured = HashMap<String, CapturedTensor>;

/// The values of the named tensors. A saved value takes the place of ours.
pub(super) fn values(
    case: &Case<'_>,
    names: HashSet<String>,
    saved: &[(String, HostTensor)],
) -> Result<Captured> {
    let mut values = collect(case, names)?.values;
    for (name, theirs) in saved {
        if let Some(ours) = values.get_mut(name) {
            ours.value = theirs.cast(ours.value.dtype())?;
        }
    }
    Ok(values)
}

/// The nodes that a run goes through, as one graph: a branch or a call is replaced by its nodes, and a loop by those
/// of each iteration.
///
/// A tensor that leaves such a group has a name on each side. It takes the outer one if only that was saved.
pub(super) fn unrolled(case: &Case<'_>, saved: &[(String, HostTensor)]) -> Result<Vec<Link>> {
    let collector = collect(case, HashSet::new())?;
    let mut links = collector.links;
    let saved: HashSet<_> = saved.iter().map(|(name, _)| name).collect();
    let mut renamed = HashMap::new();
    for (inner, outer) in collector.handovers {
        if saved.contains(&outer) && !saved.contains(&inner) {
            renamed.insert(inner, outer);
        }
    }
    for link in &mut links {
        for name in link.inputs.iter_mut().chain(&mut link.outputs) {
            if let Some(outer) = renamed.get(name) {
                name.clone_from(outer);
            }
        }
    }
    Ok(links)
}

/// Walks the model. A fault may end the run, but only after the nodes that show it.
fn collect(case: &Case<'_>, wanted: HashSet<String>) -> Result<Collector> {
    let collector = Arc::new(Mutex::new(Collector {
        wanted,
        ..Collector::default()
    }));
    unless_refused(walk(case, &collector))?;
    Ok(std::mem::take(&mut collector.lock()))
}

/// The observer whose note on a tensor is a name that no other has, and that is the same in every walk.
#[derive(Default)]
struct Collector {
    wanted: HashSet<String>,
    values: Captured,
    links: Vec<Link>,
    /// The names of each tensor that left a group, inside it and outside.
    handovers: Vec<(String, String)>,
    /// The different weights that have each name, as those of two branches may.
    weights: HashMap<String, Vec<DataId>>,
    /// How many tensors have had no name, such as the number of an iteration.
    unnamed: usize,
}

impl Collector {
    fn keep(&mut self, name: &str, value: HostTensor, is_constant: bool) {
        self.wanted.remove(name);
        let captured = CapturedTensor { value, is_constant };
        self.values.insert(name.to_owned(), captured);
    }

    fn made_up_name(&mut self) -> String {
        self.unnamed += 1;
        format!("unnamed#{}", self.unnamed)
    }

    fn weight_name(&mut self, name: &str, value: &HostTensor) -> String {
        let namesakes = self.weights.entry(name.to_owned()).or_default();
        if !namesakes.contains(&value.data_id()) {
            namesakes.push(value.data_id());
        }
        match namesakes.iter().position(|&id| id == value.data_id()) {
            Some(position @ 1..) => format!("{name}#{position}"),
            _ => name.to_owned(),
        }
    }

    /// Keeps those of a node's results that are wanted. `names` has none for the tensors of a sequence.
    fn keep_results(
        &mut self,
        node: &WalkNode<'_>,
        run: &NodeRun,
        names: &[Option<String>],
    ) -> Result<()> {
        let mut wanted = Vec::new();
        for (index, name) in names.iter().enumerate() {
            if let Some(name) = name.as_ref().filter(|&name| self.wanted.contains(name)) {
                wanted.push((index, name));
            }
        }
        if wanted.is_empty() {
            return Ok(());
        }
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
        Ok(())
    }
}

impl Observer for Collector {
    type Note = String;

    fn given(&mut self, name: &str, value: &Held) -> Result<String> {
        let name = match value {
            _ if name.is_empty() => self.made_up_name(),
            Held::Constant(weight) => self.weight_name(name, weight),
            Held::Computed(_) => name.to_owned(),
        };
        if self.wanted.contains(&name) {
            self.keep(&name, value.to_host()?, value.is_constant());
        }
        Ok(name)
    }

    fn node(&mut self, node: &WalkNode<'_>, notes: &[String]) -> Result<(NodeRun, Vec<String>)> {
        let visit = node.visit;
        if let Some(path) = node.path() {
            let inputs = input_names(visit.inputs, notes);
            let outputs = visit.output_names.to_vec();
            let link = Link::new(node.name().to_owned(), path, inputs, outputs);
            self.links.push(link);
        }

        let run = node.run()?;
        let mut names = Vec::new();
        let mut single_names = Vec::new();
        for (index, output) in run.structure.iter().enumerate() {
            let name = match visit.output_names.get(index) {
                Some(name) => name.clone(),
                None => self.made_up_name(),
            };
            for () in output.tensors() {
                names.push(name.clone());
                single_names.push(matches!(output, Value::Tensor(())).then(|| name.clone()));
            }
        }
        self.keep_results(node, &run, &single_names)?;
        if node.is_handover {
            self.handovers.extend(notes.iter().cloned().zip(names));
            return Ok((run, notes.to_vec()));
        }
        Ok((run, names))
    }
}

/// A name for each input, from the notes on its tensors. One that has no tensor counts as left out.
fn input_names(inputs: &[Value], mut notes: &[String]) -> Vec<String> {
    let mut names = Vec::new();
    for input in inputs {
        let (own, rest) = notes.split_at(input.tensors().len());
        names.push(own.first().cloned().unwrap_or_default());
        notes = rest;
    }
    names
}
