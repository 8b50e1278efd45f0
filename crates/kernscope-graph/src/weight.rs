//! The constants of a graph, and the ids by which plans share them.

use std::sync::Arc;

use kernscope_tensor::{DataId, HostTensor, Layout, Scalar, TensorType};

/// A constant tensor of a graph.
#[derive(Clone, Debug)]
pub enum Weight {
    /// Its value is in host memory: a model's initializer, or the result of folding.
    Stored(HostTensor),
    /// A rewrite made it of other weights. Its value is computed only to be uploaded, and is not kept.
    Derived(Arc<DerivedWeight>),
}

/// How to compute a weight.
#[derive(Debug)]
pub struct DerivedWeight {
    /// The type of the result.
    pub ty: TensorType,
    /// What is done to the parts.
    pub derivation: Derivation,
    /// The weights that it is made of.
    pub parts: Vec<Weight>,
}

/// How a weight is made of its parts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Derivation {
    /// The one part, converted to the result's element type.
    Cast,
    /// A dense copy of this view of the one part.
    Repack(Layout),
    /// This view of the one part's 8-bit codes, whose last axis has four, as `i32` words of signed bytes. A `u8`
    /// counts from 128.
    PackCodes(Layout),
    /// The sums of such a view over all its axes but the last, as `i32`. A `u8` counts from 128.
    SumCodes(Layout),
    /// The one part's elements of fewer than eight bits, packed into `u8` as they are in a file.
    PackBits,
    /// This view of the one part's elements of fewer than eight bits, packed in the same way, but each entry of the
    /// first axis starts a new byte.
    PackRows(Layout),
    /// The same for integers, as a quantised matmul takes them: each counts from the least value of its type.
    PackColumns(Layout),
    /// The parts, joined along this axis.
    Concat(usize),
    /// This value everywhere. There are no parts.
    Fill(Scalar),
}

/// Names the bytes of a weight. The same weight has the same id in every graph, and no other ever has that id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WeightId {
    /// The id of the host tensor's data.
    Stored(DataId),
    /// The result's type, the derivation, and the type and the id of each part.
    Derived(TensorType, Derivation, Vec<(TensorType, WeightId)>),
}

impl Weight {
    /// The weight of type `ty` that the derivation makes of the parts.
    pub fn derived(ty: TensorType, derivation: Derivation, parts: Vec<Self>) -> Self {
        Self::Derived(Arc::new(DerivedWeight {
            ty,
            derivation,
            parts,
        }))
    }

    /// The element type and the shape.
    pub fn ty(&self) -> &TensorType {
        match self {
            Self::Stored(value) => value.ty(),
            Self::Derived(derived) => &derived.ty,
        }
    }

    /// The id of its bytes.
    pub fn id(&self) -> WeightId {
        match self {
            Self::Stored(value) => WeightId::Stored(value.data_id()),
            Self::Derived(derived) => {
                let parts = derived
                    .parts
                    .iter()
                    .map(|part| (part.ty().clone(), part.id()));
                WeightId::Derived(
                    derived.ty.clone(),
                    derived.derivation.clone(),
                    parts.collect(),
                )
            }
        }
    }
}
