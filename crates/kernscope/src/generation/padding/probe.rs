//! Lowers a model with only the small tensors computed that depend on no token, such as masks and positions.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kernscope_graph::{Builder, Caller, Op, Reading, Tensor, Value, Visit, Visitor, builder};
use kernscope_tensor::{DType, HostTensor, Result, Shape, TensorType, error};

use super::causality::hides_later_keys;

/// A larger result is left uncomputed. It comes from weights alone, since a probe has few tokens.
const MAX_COMPUTED_BYTES: usize = 128 << 10;

/// An input or an output of a node, as far as a probe knows it.
#[derive(Clone)]
pub(super) struct ProbedTensor {
    pub(super) shape: Shape,
    pub(super) value: Option<HostTensor>,
}

pub(super) struct ProbedNode {
    /// The name of its first output, which is unique.
    pub(super) key: String,
    pub(super) name: String,
    pub(super) operator: String,
    /// An input that is left out or is no tensor is a scalar without a value.
    pub(super) inputs: Vec<ProbedTensor>,
    pub(super) output: ProbedTensor,
}

/// The nodes that one lowering went through.
#[derive(Default)]
pub(super) struct Probe {
    pub(super) nodes: Vec<ProbedNode>,
    positions: HashMap<String, usize>,
    /// Whether a softmax was not part of a fused attention op.
    pub(super) has_softmax: bool,
    pub(super) has_fused_attention: bool,
    /// Whether anything kept a token from seeing later ones.
    pub(super) has_causal_mask: bool,
    /// Whether any tensor was quantised by its own range.
    pub(super) has_dynamic_ranges: bool,
}

impl Probe {
    pub(super) fn node(&self, key: &str) -> Option<&ProbedNode> {
        self.positions.get(key).map(|&at| &self.nodes[at])
    }
}

impl ProbedNode {
    /// Whether its result depends on the tokens, or is too large to have been computed.
    pub(super) fn reads_tokens(&self) -> bool {
        self.output.value.is_none()
    }

    /// How an error names the node.
    pub(super) fn place(&self) -> String {
        place(&self.name, &self.operator)
    }
}

impl ProbedTensor {
    /// Its elements, if they are known integers.
    pub(super) fn integers(&self) -> Option<Vec<i64>> {
        let value = self
            .value
            .as_ref()
            .filter(|value| value.dtype().is_integer())?;
        value.cast(DType::I64).and_then(|wide| wide.to_vec()).ok()
    }
}

/// The visitor that makes a [`Probe`].
#[derive(Default)]
pub(super) struct Prober {
    builder: Arc<PartialEvaluator>,
    probe: RefCell<Probe>,
}

impl Prober {
    /// A tensor of which only the type is known.
    pub(super) fn unknown(&self, ty: TensorType) -> Tensor {
        self.builder.tensor(ty, None)
    }

    /// Whether the lowering asked for a value that depends on the tokens.
    pub(super) fn needed_data(&self) -> bool {
        self.builder.needed_data.load(Ordering::Relaxed)
    }

    pub(super) fn finish(self) -> Probe {
        Probe {
            has_softmax: self.builder.saw_softmax.load(Ordering::Relaxed),
            has_dynamic_ranges: self.builder.saw_dynamic_range.load(Ordering::Relaxed),
            has_fused_attention: self.builder.saw_attention.load(Ordering::Relaxed),
            has_causal_mask: self.builder.saw_causal_mask.load(Ordering::Relaxed),
            ..self.probe.into_inner()
        }
    }

    fn describe(&self, value: &Value) -> ProbedTensor {
        match value {
            Value::Tensor(tensor) => ProbedTensor {
                shape: tensor.shape().clone(),
                value: self.builder.value(tensor),
            },
            _ => ProbedTensor {
                shape: [].into(),
                value: None,
            },
        }
    }
}

impl Visitor for Prober {
    fn weight(&self, _: &str, value: HostTensor) -> Result<Tensor> {
        self.builder.clone().constant(value)
    }

    fn entropy(&self) -> Result<Tensor> {
        Ok(self.unknown(TensorType::new(DType::U32, [2])))
    }

    fn node(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        let outputs = (visit.lower)(self, visit.inputs, false)
            .map_err(|error| error.at(place(visit.name, visit.operator)))?;
        if let (Some(key), Some(output)) = (visit.output_names.first(), outputs.first()) {
            let mut probe = self.probe.borrow_mut();
            let position = probe.nodes.len();
            probe.positions.insert(key.clone(), position);
            probe.nodes.push(ProbedNode {
                key: key.clone(),
                name: visit.name.to_owned(),
                operator: visit.operator.to_owned(),
                inputs: visit
                    .inputs
                    .iter()
                    .map(|input| self.describe(input))
                    .collect(),
                output: self.describe(output),
            });
        }
        Ok(outputs)
    }

    fn group(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        (visit.lower)(self, visit.inputs, false)
    }
}

fn place(name: &str, operator: &str) -> String {
    format!(
        "node '{}' ({})",
        name.escape_debug(),
        operator.escape_debug()
    )
}

/// Computes an op on the host if its inputs are known and its results are small, and otherwise only infers types.
#[derive(Default)]
struct PartialEvaluator {
    needed_data: AtomicBool,
    saw_softmax: AtomicBool,
    saw_attention: AtomicBool,
    saw_causal_mask: AtomicBool,
    saw_dynamic_range: AtomicBool,
}

impl PartialEvaluator {
    fn tensor(self: &Arc<Self>, ty: TensorType, value: Option<HostTensor>) -> Tensor {
        builder::tensor(ty, self.clone(), value)
    }

    fn value(&self, tensor: &Tensor) -> Option<HostTensor> {
        builder::handle::<Option<HostTensor>>(tensor, self)?.clone()
    }
}

impl Builder for PartialEvaluator {
    fn apply(self: Arc<Self>, op: Op, inputs: &[&Tensor], _: Caller) -> Result<Vec<Tensor>> {
        match op {
            Op::Softmax(_) => self.saw_softmax.store(true, Ordering::Relaxed),
            Op::Attention(_) => self.saw_attention.store(true, Ordering::Relaxed),
            Op::DynamicQuantise(_) => self.saw_dynamic_range.store(true, Ordering::Relaxed),
            _ => {}
        }
        let input_types: Vec<_> = inputs.iter().map(|input| input.ty().clone()).collect();
        let types = op.infer(&input_types)?;
        let is_small = types.iter().all(|ty| ty.bytes() <= MAX_COMPUTED_BYTES);
        let known: Vec<_> = inputs.iter().map(|input| self.value(input)).collect();
        let reads_tokens = known.iter().any(Option::is_none);
        if reads_tokens && hides_later_keys(&op, &known) {
            self.saw_causal_mask.store(true, Ordering::Relaxed);
        }
        let values: Option<Vec<_>> = known.into_iter().collect();
        match values {
            Some(values) if is_small && !matches!(op, Op::Custom(_)) => {
                let results = kernscope_cpu::evaluate(&op, &values)?;
                results
                    .into_iter()
                    .map(|result| self.clone().constant(result))
                    .collect()
            }
            _ => Ok(types.into_iter().map(|ty| self.tensor(ty, None)).collect()),
        }
    }

    fn constant(self: Arc<Self>, value: HostTensor) -> Result<Tensor> {
        Ok(self.tensor(value.ty().clone(), Some(value)))
    }

    fn read(self: Arc<Self>, tensor: &Tensor, caller: Caller) -> Reading {
        Box::pin(std::future::ready(self.read_blocking(tensor, caller)))
    }

    fn read_blocking(self: Arc<Self>, tensor: &Tensor, _: Caller) -> Result<HostTensor> {
        self.value(tensor).ok_or_else(|| {
            self.needed_data.store(true, Ordering::Relaxed);
            error!(Unsupported, "a shape or a branch depends on the tokens")
        })
    }

    fn records(&self) -> bool {
        true
    }
}
