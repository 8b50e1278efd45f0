//! Finds the tensors inside loops and functions that saved tensors stand for, where their names alone do not say.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kernscope_tensor::{HostTensor, Layout, Result, Shape, TensorType};
use parking_lot::Mutex;

use crate::case::{Case, NamedTensors, unless_refused};
use crate::walk::{Held, NodeRun, Observer, WalkNode, walk};

/// The saved tensors under the names that a run gives them.
///
/// Another runtime gets a tensor `t` out of a loop by stacking its values, which here are `t[0]`, `t[1]` and so on.
/// A function's `t` is `caller/t` here, and may be saved without the caller if no other has that name.
pub(crate) fn resolve_names(
    case: &Case<'_>,
    saved: &[(String, HostTensor)],
) -> Result<NamedTensors> {
    let ports: HashSet<_> = [case.model.output_names(), case.input_names.clone()]
        .into_iter()
        .flatten()
        .collect();
    if saved.iter().all(|(name, _)| ports.contains(name)) {
        return Ok(saved.to_vec());
    }
    let lister = Arc::new(Mutex::new(TensorLister::default()));
    unless_refused(walk(case, &lister))?;
    let computed = lister.lock();

    let mut resolved = Vec::new();
    for (name, value) in saved {
        if ports.contains(name) || computed.shapes.contains_key(name) {
            resolved.push((name.clone(), value.clone()));
        } else if let Some(entries) = computed.unstack(name, value)? {
            resolved.extend(entries);
        } else {
            let full_name = computed.only_inner_ending_in(name).unwrap_or(name);
            resolved.push((full_name.clone(), value.clone()));
        }
    }
    Ok(resolved)
}

/// The observer that lists the tensors which a run computes.
#[derive(Default)]
struct TensorLister {
    shapes: HashMap<String, Shape>,
    /// The names of those inside groups.
    inner: Vec<String>,
}

impl TensorLister {
    /// The value of each iteration, if `stack` has one more axis than a tensor of this name in a loop.
    fn unstack(&self, name: &str, stack: &HostTensor) -> Result<Option<NamedTensors>> {
        let entry_name = |index: usize| format!("{name}[{index}]");
        let Some(entry_shape) = self.shapes.get(&entry_name(0)) else {
            return Ok(None);
        };
        if stack.shape().get(1..) != Some(&entry_shape[..]) {
            let ran_once = !self.shapes.contains_key(&entry_name(1));
            return Ok(ran_once.then(|| vec![(entry_name(0), stack.clone())]));
        }
        let whole = Layout::contiguous(stack.shape());
        let mut entries = Vec::new();
        for index in 0..stack.shape()[0] {
            let entry = stack.view(&whole.slice(0, index, 1, 1)?)?;
            let ty = TensorType::new(stack.dtype(), entry_shape);
            entries.push((entry_name(index), entry.reinterpret(ty)?));
        }
        Ok(Some(entries))
    }

    fn only_inner_ending_in(&self, name: &str) -> Option<&String> {
        let ending = format!("/{name}");
        let mut matches = self.inner.iter().filter(|inner| inner.ends_with(&ending));
        matches.next().filter(|_| matches.next().is_none())
    }
}

impl Observer for TensorLister {
    type Note = ();

    fn given(&mut self, _: &str, _: &Held) -> Result<()> {
        Ok(())
    }

    fn node(&mut self, node: &WalkNode<'_>, _: &[()]) -> Result<(NodeRun, Vec<()>)> {
        let run = node.run()?;
        for (name, output) in node.output_names(&run).into_iter().zip(&run.outputs) {
            let Some(name) = name else { continue };
            self.shapes
                .insert(name.to_owned(), output.ty().shape.clone());
            if !node.enclosing.is_empty() {
                self.inner.push(name.to_owned());
            }
        }
        let notes = vec![(); run.outputs.len()];
        Ok((run, notes))
    }
}
