//! Runs a model with some of its tensors replaced, and hands out others.

use std::cell::RefCell;
use std::collections::HashMap;

use kernscope_graph::{Tensor, Value, Visit, Visitor};
use kernscope_profiler::layer_of;
use kernscope_runtime::PlanCache;
use kernscope_tensor::{HostTensor, Result};

use crate::case::Case;

/// Tensors by their names in the model.
pub(super) type TensorsByName = HashMap<String, Tensor>;

/// A node that a run reached.
pub(super) struct ReachedNode {
    pub(super) name: String,
    pub(super) operator: String,
    pub(super) layer: Vec<String>,
    pub(super) inputs: Vec<String>,
    pub(super) outputs: Vec<String>,
}

pub(super) struct SplicedRun {
    pub(super) nodes: Vec<ReachedNode>,
    /// The model's output that was asked for.
    pub(super) output: Tensor,
    /// The floats among the tensors that were asked for.
    pub(super) kept: TensorsByName,
}

/// Runs a fused plan in which each tensor that is named in `replacements` has that value, in its own type.
///
/// `keep` is shown the nodes, and names the tensors to return.
pub(super) fn run(
    case: &Case<'_>,
    replacements: &[(&str, &Tensor)],
    output: usize,
    keep: impl FnOnce(&[ReachedNode]) -> Vec<String>,
) -> Result<SplicedRun> {
    let mut inputs = case.inputs.clone();
    inputs.extend(
        replacements
            .iter()
            .map(|&(_, tensor)| tensor.clone().into()),
    );
    let mut nodes = Vec::new();
    let mut kept_names = Vec::new();
    let plans = PlanCache::new(case.engine().clone(), case.plans.options().clone());
    let queued = plans.run(&inputs, |recorder, inputs| {
        let (own_inputs, given) = inputs.split_at(case.inputs.len());
        let names = replacements.iter().map(|&(name, _)| name);
        let splicer = Splicer {
            inner: recorder,
            replacements: names.zip(given.iter().flat_map(Value::tensors)).collect(),
            nodes: RefCell::default(),
            computed: RefCell::default(),
        };
        let own_inputs = splicer.splice(&case.input_names, own_inputs.to_vec())?;
        let mut outputs = vec![case.model.visit(&splicer, &own_inputs)?.swap_remove(output)];
        nodes = splicer.nodes.take();
        for name in keep(&nodes) {
            if let Some(tensor) = splicer.computed.borrow().get(&name) {
                outputs.push(tensor.clone().into());
                kept_names.push(name);
            }
        }
        Ok(outputs)
    })?;
    let mut outputs = queued.outputs;
    let kept = outputs.split_off(1);
    let kept = kept.iter().flat_map(Value::tensors).cloned();
    Ok(SplicedRun {
        nodes,
        output: outputs.swap_remove(0).into_tensor()?,
        kept: kept_names.into_iter().zip(kept).collect(),
    })
}

struct Splicer<'a> {
    inner: &'a dyn Visitor,
    replacements: HashMap<&'a str, &'a Tensor>,
    nodes: RefCell<Vec<ReachedNode>>,
    computed: RefCell<TensorsByName>,
}

impl Splicer<'_> {
    fn splice(&self, names: &[String], mut values: Vec<Value>) -> Result<Vec<Value>> {
        for (name, value) in names.iter().zip(&mut values) {
            let Value::Tensor(tensor) = value else {
                continue;
            };
            if let Some(replacement) = self.replacements.get(name.as_str()) {
                *tensor = replacement.cast(tensor.dtype())?;
            }
            if tensor.dtype().is_float() {
                let mut computed = self.computed.borrow_mut();
                computed.insert(name.clone(), tensor.clone());
            }
        }
        Ok(values)
    }
}

impl Visitor for Splicer<'_> {
    fn weight(&self, name: &str, value: HostTensor) -> Result<Tensor> {
        self.inner.weight(name, value)
    }

    fn entropy(&self) -> Result<Tensor> {
        self.inner.entropy()
    }

    fn node(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        let layer = layer_of(visit.name, &visit.details.module);
        self.nodes.borrow_mut().push(ReachedNode {
            name: visit.name.to_owned(),
            operator: visit.operator.to_owned(),
            layer: layer.into_iter().map(str::to_owned).collect(),
            inputs: visit.input_names.to_vec(),
            outputs: visit.output_names.to_vec(),
        });
        self.splice(visit.output_names, self.inner.node(visit)?)
    }

    fn group(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        let lower = |_: &dyn Visitor, inputs: &[Value], in_f32| (visit.lower)(self, inputs, in_f32);
        let mut visit = *visit;
        visit.lower = &lower;
        self.inner.group(&visit)
    }
}
