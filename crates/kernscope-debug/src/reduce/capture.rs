//! Collects from a run of the whole model what an excerpt needs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kernscope_tensor::{HostTensor, Result};
use parking_lot::Mutex;

use crate::Case;
use crate::case::unless_refused;
use crate::walk::{Held, Node, Observer, Ran, Setting, walk};

/// Tensors by name, each with whether it is constant.
pub(super) type Captured = HashMap<String, (HostTensor, bool)>;

/// The values of the named tensors of the main graph. A saved value takes the place of ours.
pub(super) fn values(
    case: &Case<'_>,
    names: HashSet<String>,
    saved: &[(String, HostTensor)],
) -> Result<Captured> {
    let mut values = collect(
        case,
        Collector {
            tensors: names,
            ..Collector::default()
        },
    )?
    .values;
    for (name, theirs) in saved {
        if let Some((ours, _)) = values.get_mut(name) {
            *ours = theirs.cast(ours.dtype())?;
        }
    }
    Ok(values)
}

/// The nodes of the main graph that are the named ones, or have them inside.
pub(super) fn outermost(case: &Case<'_>, nodes: &[String]) -> Result<HashSet<String>> {
    Ok(collect(
        case,
        Collector {
            nodes: nodes.iter().cloned().collect(),
            ..Collector::default()
        },
    )?
    .outermost)
}

/// A fault may end the run, but only after the nodes that show it.
fn collect(case: &Case<'_>, collector: Collector) -> Result<Collector> {
    let collector = Arc::new(Mutex::new(collector));
    unless_refused(walk(case, &collector))?;
    Ok(std::mem::take(&mut collector.lock()))
}

#[derive(Default)]
struct Collector {
    tensors: HashSet<String>,
    values: Captured,
    nodes: HashSet<String>,
    outermost: HashSet<String>,
}

impl Observer for Collector {
    type Note = ();

    fn given(&mut self, name: &str, value: &Held) -> Result<()> {
        if self.tensors.remove(name) {
            self.values.insert(
                name.to_owned(),
                (value.to_host()?, matches!(value, Held::Known(_))),
            );
        }
        Ok(())
    }

    fn node(&mut self, node: &Node<'_>, _: &[()]) -> Result<(Ran, Vec<()>)> {
        if self.nodes.contains(node.name()) {
            self.outermost.insert(
                node.outermost
                    .clone()
                    .unwrap_or_else(|| node.name().to_owned()),
            );
        }
        let ran = node.run()?;
        let names = node.output_names(&ran);
        if names
            .iter()
            .flatten()
            .any(|&name| self.tensors.contains(name))
        {
            // An excerpt takes its inputs in their declared types, even those of a node that is kept in `f32`.
            let declared = node.run_on(
                &node.inputs,
                Setting {
                    in_f32: Some(false),
                    ..Setting::default()
                },
            )?;
            for ((name, output), declared) in
                names.into_iter().zip(&ran.outputs).zip(&declared.outputs)
            {
                if let Some(name) = name.filter(|&name| self.tensors.contains(name)) {
                    self.given(
                        name,
                        &output.replaced(output.to_host()?.cast(declared.ty().dtype)?)?,
                    )?;
                }
            }
        }
        let notes = vec![(); ran.outputs.len()];
        Ok((ran, notes))
    }
}
