//! What a conversion must know of each operator: the types of its results, and whether it can run in `f16`.
//!
//! An operator goes by its name alone, since those of ONNX Runtime's domain agree with their namesakes in this.

use std::collections::BTreeMap;

use kernscope_tensor::DType;

use super::values::{Provenance, ValueType};
use crate::graph::AttributeValue;
use crate::tensor::dtype;

/// Their schemas have no `f16`, or runtimes have no kernel for it, or it would change what they draw or round to.
const NOT_IN_HALF: &[&str] = &[
    "Bernoulli",
    "CDist",
    "Celu",
    "CropAndResize",
    "DFT",
    "DequantizeLinear",
    "Det",
    "DynamicQuantizeLSTM",
    "DynamicQuantizeLinear",
    "DynamicQuantizeMatMul",
    "GatedDeltaNet",
    "GemmaRotaryEmbedding",
    "Inverse",
    "MatMulIntegerToFloat",
    "MelWeightMatrix",
    "Multinomial",
    "NonMaxSuppression",
    "OneHot",
    "QAttention",
    "QEmbedLayerNormalization",
    "QGemm",
    "QuantizeLinear",
    "RandomNormalLike",
    "RandomUniformLike",
    "Range",
    "STFT",
];

/// They add up many elements, or square or exponentiate them on the way to a result. The standard leaves open in
/// which type a runtime does that, so no run here can show that they are safe in a 16-bit float.
const UNSAFE_IN_HALF: &[&str] = &[
    "CumProd",
    "CumSum",
    "GlobalAveragePool",
    "GlobalLpPool",
    "GroupNormalization",
    "InstanceNormalization",
    "LRN",
    "LogCumSumExp",
    "LpNormalization",
    "LpPool",
    "MeanVarianceNormalization",
    "Mish",
    "NegativeLogLikelihoodLoss",
    "ReduceL1",
    "ReduceL2",
    "ReduceLogSum",
    "ReduceLogSumExp",
    "ReduceMean",
    "ReduceProd",
    "ReduceSum",
    "ReduceSumSquare",
    "SoftmaxCrossEntropyLoss",
    "Softplus",
];

/// An element of their result may have the magnitude of an element of any input.
const PASSING_MAGNITUDES: &[&str] = &[
    "Add",
    "Cast",
    "Concat",
    "Expand",
    "Flatten",
    "Gather",
    "GatherElements",
    "GatherND",
    "Identity",
    "Max",
    "Min",
    "Neg",
    "Pad",
    "Reshape",
    "ScatterElements",
    "ScatterND",
    "Slice",
    "Split",
    "Squeeze",
    "Sub",
    "Sum",
    "Tile",
    "Transpose",
    "Trilu",
    "Unsqueeze",
    "Where",
];

/// The operator of a node, with its attributes.
pub(super) struct BoundOperator<'a> {
    pub(super) name: &'a str,
    pub(super) opset: i64,
    pub(super) attributes: BTreeMap<&'a str, &'a AttributeValue>,
}

impl BoundOperator<'_> {
    pub(super) fn is_unsafe_in_half(&self) -> bool {
        UNSAFE_IN_HALF.contains(&self.name)
    }

    pub(super) fn can_be_narrowed(&self) -> bool {
        let is_too_old = self.name == "IsInf" && self.opset < 20;
        !(is_too_old || self.name.starts_with("QLinear") || NOT_IN_HALF.contains(&self.name))
    }

    /// Whether an input must stay in its declared type, whatever the node computes in.
    pub(super) fn has_fixed_type(&self, input: usize) -> bool {
        match self.name {
            "BitCast" => true,
            "Resize" | "Upsample" => input > 0,
            // These are the scales of a quantised cache.
            "GroupQueryAttention" => input == 12 || input == 13,
            "LinearAttentionGate" => input == 1 || input == 2,
            "MoEGroupRouter" => input == 1,
            _ => false,
        }
    }

    /// Whether it takes its input in any type, so that none needs a cast.
    pub(super) fn takes_any_type(&self) -> bool {
        matches!(self.name, "Cast" | "Shape" | "Size")
    }

    pub(super) fn reads_only_shapes(&self) -> bool {
        matches!(self.name, "Shape" | "Size")
    }

    /// The type of a result, given the types of the inputs. One that is left out has none.
    pub(super) fn result_type(&self, result: usize, inputs: &[Option<ValueType>]) -> ValueType {
        let input = |index: usize| inputs.get(index).copied().flatten();
        let like = |index: usize| input(index).unwrap_or(ValueType::OTHER);
        let single = ValueType::tensor(DType::F32);
        match (self.name, result) {
            ("Equal" | "Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual", _)
            | ("IsInf" | "IsNaN" | "OptionalHasElement" | "QuantizeLinear", _)
            | ("ArgMax" | "ArgMin" | "Multinomial" | "NonMaxSuppression" | "NonZero", _)
            | ("SequenceLength" | "Shape" | "Size" | "QLinearConcat", _)
            | ("MaxPool" | "TopK" | "Unique", 1..)
            | ("DynamicQuantizeLinear", 0 | 2)
            | ("EmbedLayerNormalization" | "QEmbedLayerNormalization", 1) => ValueType::OTHER,
            ("Dropout", 1) if self.opset >= 10 => ValueType::OTHER,
            ("QGemm", _) if input(7).is_some() => ValueType::OTHER,

            ("QGemm" | "QEmbedLayerNormalization", _)
            | ("GatedDeltaNet" | "MoEGroupRouter", 1..)
            | ("LayerNormalization" | "SimplifiedLayerNormalization", 1..)
            | ("SkipLayerNormalization" | "SkipSimplifiedLayerNormalization", 1 | 2) => single,

            ("CastLike" | "RMSNormalization" | "SimplifiedLayerNormalization" | "Where", _) => {
                like(1)
            }
            ("EmbedLayerNormalization" | "GatherBlockQuantized", _)
            | ("MatMulIntegerToFloat" | "OneHot" | "QAttention", _) => like(2),
            ("GemmaRotaryEmbedding", _) => like(1),
            ("Attention", 2) if self.opset >= 23 => like(2),
            ("BatchNormalization", 1..) => like(3),
            ("LinearAttention", 1..) => input(3).unwrap_or(like(0)),

            ("BitCast" | "Cast", _) => self.named_type("to").unwrap_or(ValueType::OTHER),
            ("DequantizePacked", _) => self.named_type("output_dtype").unwrap_or(single),
            ("DequantizeLinear", _) => self.named_type("output_dtype").unwrap_or(like(1)),
            ("RandomNormal" | "RandomUniform", _) => self.named_type("dtype").unwrap_or(single),
            ("Bernoulli" | "EyeLike" | "RandomNormalLike" | "RandomUniformLike", _) => {
                self.named_type("dtype").unwrap_or(like(0))
            }
            ("BlackmanWindow" | "HammingWindow" | "HannWindow" | "MelWeightMatrix", _) => {
                self.named_type("output_datatype").unwrap_or(single)
            }
            ("ConstantOfShape", _) => match self.attributes.get("value") {
                Some(AttributeValue::Tensor(value)) => ValueType::tensor(value.dtype()),
                _ => single,
            },

            ("SequenceEmpty", _) => self.named_type("dtype").unwrap_or(single).in_sequence(),
            ("SequenceConstruct" | "SplitToSequence", _) => like(0).in_sequence(),
            ("ConcatFromSequence" | "SequenceAt", _) => like(0).element(),
            ("Optional", _) => ValueType {
                is_optional: true,
                ..like(0)
            },
            ("OptionalGetElement", _) => ValueType {
                is_optional: false,
                ..like(0)
            },
            _ => like(0),
        }
    }

    /// The provenance of its results, given that of each input which holds floats.
    pub(super) fn result_provenance(&self, inputs: &[Option<Provenance>]) -> Provenance {
        let has = |provenance| inputs.contains(&Some(provenance));
        let is_first_huge = inputs.first() == Some(&Some(Provenance::Huge));
        let passes_magnitudes = PASSING_MAGNITUDES.contains(&self.name);
        let stays_huge = match self.name {
            "Mul" => has(Provenance::Huge),
            "CastLike" | "Clip" => is_first_huge,
            "Div" => is_first_huge && !has(Provenance::Data),
            _ => passes_magnitudes && has(Provenance::Huge),
        };
        // An epsilon matters until data is divided by it, or multiplied by its reciprocal.
        let passes_epsilon =
            passes_magnitudes || matches!(self.name, "CastLike" | "Clip") || !has(Provenance::Data);
        if self.reads_only_shapes() {
            Provenance::Exact
        } else if stays_huge {
            Provenance::Huge
        } else if has(Provenance::Tiny) && passes_epsilon {
            Provenance::Tiny
        } else if inputs.iter().flatten().all(|&it| it == Provenance::Exact) {
            Provenance::Exact
        } else {
            Provenance::Data
        }
    }

    /// The type that an attribute names, if it is given.
    fn named_type(&self, attribute: &str) -> Option<ValueType> {
        match self.attributes.get(attribute) {
            Some(&&AttributeValue::Int(code)) if code > 0 => {
                Some(dtype(code).map_or(ValueType::OTHER, ValueType::tensor))
            }
            _ => None,
        }
    }
}
