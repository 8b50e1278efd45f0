//! Lowers a graph's nodes to calls of the tensor API.
//!
//! Each file here holds a family of operators. An operator is a row in that file's `OPERATORS`, and usually one
//! function beside the table, which reads its inputs and attributes from an [`OnnxNode`]. `scope` walks the graph
//! and calls those functions.
//!
//! Lowerings are plain and one-to-one: recognising and fusing patterns is the planner's job.

mod activation;
mod advanced_indexing;
mod arithmetic;
mod attention;
mod bit_packing;
mod casting;
mod channels_last;
mod checks;
mod compaction;
mod control;
mod convolution;
mod creation;
mod cropping;
mod custom;
mod detection;
mod determinant;
mod diffusion;
mod distance;
mod einsum;
mod experimental;
mod experts;
mod fused;
mod gates;
mod gguf;
mod indexing;
mod inner_tensors;
mod interpolation;
mod inverse;
mod loss;
mod masks;
mod matmul;
mod movement;
mod named_activation;
mod ngrams;
mod node;
mod normalisation;
mod padding;
mod patches;
mod pooling;
mod positions;
mod quantised;
mod random;
mod recurrent;
mod reduction;
mod regions;
mod resampling;
mod resizing;
mod sampling;
mod scope;
mod sequence;
mod shaping;
mod signal;
mod softmax;
mod sorting;
mod streams;
mod support;
mod tabulate;
mod widening;
mod window;

use std::collections::HashMap;
use std::sync::LazyLock;

pub(crate) use attention::SHARES_BUFFER;
use kernscope_graph::{CustomOp, Function, Operand, Tensor, Value};
use kernscope_tensor::{DType, Result};
use node::OnnxNode;
pub(crate) use scope::record;
pub(crate) use support::{check_supported, unsupported_nodes};

use crate::graph::{FunctionDef, ModelDef, NodeDef};

/// How an operator is lowered.
#[derive(Clone, Copy)]
enum LoweringFn {
    /// It is this elementwise function of all its inputs.
    Map(Function),
    /// This function gives its only output.
    One(fn(&OnnxNode) -> Result<Tensor>),
    /// This function gives its outputs.
    Many(fn(&OnnxNode) -> Result<Vec<Tensor>>),
    /// This function gives its outputs, and it may take or give sequences and optionals.
    Values(fn(&OnnxNode) -> Result<Vec<Value>>),
}

/// Operators by their names. One outside ONNX's own domain is written as `com.microsoft::Gelu`.
type Table = &'static [(&'static str, LoweringFn)];

const FAMILIES: &[Table] = &[
    activation::OPERATORS,
    arithmetic::OPERATORS,
    attention::OPERATORS,
    bit_packing::OPERATORS,
    casting::OPERATORS,
    channels_last::OPERATORS,
    compaction::OPERATORS,
    control::OPERATORS,
    convolution::OPERATORS,
    creation::OPERATORS,
    cropping::OPERATORS,
    detection::OPERATORS,
    determinant::OPERATORS,
    diffusion::OPERATORS,
    distance::OPERATORS,
    einsum::OPERATORS,
    experimental::OPERATORS,
    experts::OPERATORS,
    fused::OPERATORS,
    gates::OPERATORS,
    gguf::OPERATORS,
    indexing::OPERATORS,
    inverse::OPERATORS,
    loss::OPERATORS,
    masks::OPERATORS,
    matmul::OPERATORS,
    movement::OPERATORS,
    ngrams::OPERATORS,
    normalisation::OPERATORS,
    padding::OPERATORS,
    patches::OPERATORS,
    pooling::OPERATORS,
    quantised::OPERATORS,
    random::OPERATORS,
    recurrent::OPERATORS,
    reduction::OPERATORS,
    regions::OPERATORS,
    resizing::OPERATORS,
    sampling::OPERATORS,
    sequence::OPERATORS,
    shaping::OPERATORS,
    signal::OPERATORS,
    softmax::OPERATORS,
    sorting::OPERATORS,
    streams::OPERATORS,
];

static LOWERINGS: LazyLock<HashMap<&str, LoweringFn>> =
    LazyLock::new(|| FAMILIES.iter().copied().flatten().copied().collect());

/// Whether the node's operator has a lowering of ours.
pub(crate) fn is_built_in(node: &NodeDef) -> bool {
    LOWERINGS.contains_key(node.operator().as_str())
}

/// What computes a node.
enum Implementation<'a> {
    Custom(&'a CustomOp),
    Function(&'a FunctionDef),
    BuiltIn(LoweringFn),
}

impl<'a> Implementation<'a> {
    /// A user's op comes before the model's own function, and that before a built-in lowering.
    fn find(node: &NodeDef, model: &'a ModelDef, custom_ops: &'a [CustomOp]) -> Option<Self> {
        if let Some(domain) = &node.domain
            && let Some(op) = custom::find(domain, &node.op, custom_ops)
        {
            return Some(Self::Custom(op));
        }
        if let Some(function) = model.function(node) {
            return Some(Self::Function(function));
        }
        let lowering = LOWERINGS.get(node.operator().as_str())?;
        Some(Self::BuiltIn(*lowering))
    }

    fn apply(self, node: &OnnxNode) -> Result<Vec<Value>> {
        if !matches!(
            self,
            Self::Function(_) | Self::BuiltIn(LoweringFn::Values(_))
        ) {
            node.refuse_sequences()?;
        }
        let tensors = match self {
            Self::Function(function) => return node.call(function),
            Self::BuiltIn(LoweringFn::Values(lower)) => return lower(node),
            Self::BuiltIn(LoweringFn::Map(function)) => {
                let operands: Vec<_> = node.inputs()?.into_iter().map(Operand::from).collect();
                vec![function.apply(&operands)?]
            }
            Self::BuiltIn(LoweringFn::One(lower)) => vec![lower(node)?],
            Self::BuiltIn(LoweringFn::Many(lower)) => lower(node)?,
            Self::Custom(op) => custom::apply(op, node)?,
        };
        Ok(tensors.into_iter().map(Value::from).collect())
    }
}

/// Computes a formula of several steps in floats that are wide enough, and converts the result back.
///
/// A 16-bit float would overflow or lose its digits between the steps, and an integer has no roots.
fn in_wide_floats(x: &Tensor, formula: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let wide = if x.dtype().is_float() {
        x.dtype().arithmetic()
    } else {
        DType::F64
    };
    formula(&x.cast(wide)?)?.cast(x.dtype())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::fixture::{self, tensor};

    #[test]
    fn no_operator_has_two_rows() {
        let mut seen = HashSet::new();
        for (name, _) in FAMILIES.iter().copied().flatten() {
            assert!(seen.insert(name), "{name} has two rows");
        }
    }

    #[test]
    fn an_unsupported_output_is_refused_only_if_it_is_read() {
        let run = |outputs: &str| {
            let model = fixture::load(&["x f32[1,1,2]"], &[&format!("{outputs} = Relu x")]);
            fixture::run(&model.unwrap(), &[tensor("f32[1,1,2] 1 2")], &[])
                .map_err(|error| error.to_string())
        };
        assert_eq!(run("y other"), Ok(vec![tensor("f32[1,1,2] 1 2")]));
        assert_eq!(
            run("other y").unwrap_err(),
            "node 'Relu#0' (Relu): its output 'y' is not supported"
        );
    }
}
