//! Weights that rewrites make of a function's own. All plans share each one, and so its one upload.

use std::collections::HashMap;

use kernscope_graph::Op;
use kernscope_tensor::{Bytes, DType, HostTensor, Layout, Result, TensorType};
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::plan::{Identity, identity};

/// How a weight is made of its parts.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Derivation {
    /// The one part in `f16`.
    Half,
    /// A dense copy of this view of the one part.
    Repack(Layout),
    /// The parts, joined along this axis.
    Join(usize),
}

/// A tensor, or the type of a bias that a product lacks.
pub(super) type Part = (TensorType, Option<Bytes>);

pub(super) fn part(weight: &HostTensor) -> Part {
    (weight.ty().clone(), Some(weight.bytes().clone()))
}

type Key = (Derivation, Vec<(TensorType, Option<Identity>)>);

#[derive(Default)]
pub(crate) struct DerivedWeights(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    weights: HashMap<Key, HostTensor>,
    /// One handle on each part, which keeps its address from being reused.
    parts: HashMap<Identity, Bytes>,
}

impl DerivedWeights {
    pub(super) fn get(&self, derivation: Derivation, parts: Vec<Part>) -> Result<HostTensor> {
        let names = parts
            .iter()
            .map(|(ty, data)| (ty.clone(), data.as_ref().map(identity)))
            .collect();
        let key = (derivation, names);
        if let Some(weight) = self.0.lock().weights.get(&key) {
            return Ok(weight.clone());
        }
        // No lock is held here: a rayon thread that waits runs other jobs, and a user's job may want the lock too.
        let weight = key.0.make(&parts)?;
        let sources = parts
            .into_iter()
            .filter_map(|(_, data)| data)
            .map(|data| (identity(&data), data));
        let mut kept = self.0.lock();
        kept.parts.extend(sources);
        Ok(kept.weights.entry(key).or_insert(weight).clone())
    }

    /// A dense copy of each view, made in parallel.
    pub(super) fn repack(&self, views: Vec<(HostTensor, Layout)>) -> Result<Vec<HostTensor>> {
        let copy = |(weight, layout): (HostTensor, Layout)| match layout.is_contiguous() {
            // This is no copy, and keeping it would keep its source alive.
            true => weight.view(&layout),
            false => self.get(Derivation::Repack(layout), vec![part(&weight)]),
        };
        views.into_par_iter().map(copy).collect()
    }

    /// Drops what was made of data that nothing else holds, such as a constant that an earlier plan folded.
    pub(crate) fn forget_unreachable(&self) {
        let Kept { weights, parts } = &mut *self.0.lock();
        // A weight that goes may itself have been a part.
        while parts.extract_if(|_, data| data.is_unique()).count() > 0 {
            weights.retain(|(_, names), _| {
                names
                    .iter()
                    .filter_map(|name| name.1)
                    .all(|at| parts.contains_key(&at))
            });
        }
    }
}

impl Derivation {
    fn make(&self, parts: &[Part]) -> Result<HostTensor> {
        let tensor = |(ty, data): &Part| match data {
            Some(data) => HostTensor::from_bytes(ty.clone(), data.clone()),
            // Only the negative zero changes nothing when it is added.
            None => HostTensor::from_scalars(ty.clone(), vec![-0.0; ty.shape.elements()]),
        };
        let tensors = parts.iter().map(tensor).collect::<Result<Vec<_>>>()?;
        match self {
            Self::Half => tensors[0].cast(DType::F16),
            Self::Repack(layout) => tensors[0].view(layout),
            &Self::Join(axis) => {
                Ok(kernscope_cpu::evaluate(&Op::Concat { axis }, &tensors)?.swap_remove(0))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_weight_is_made_once_and_kept_for_as_long_as_its_source() -> Result<()> {
        let derived = DerivedWeights::default();
        let source = HostTensor::new(&[1.0_f32, 2.0, 3.0, 4.0], [2, 2])?;
        let half = |weight: &HostTensor| derived.get(Derivation::Half, vec![part(weight)]);
        assert_eq!(
            identity(half(&source)?.bytes()),
            identity(half(&source)?.bytes())
        );
        // The source is now a part of two weights, one of which is a part of a third.
        let transposed = Layout::contiguous([2, 2]).permute(&[1, 0])?;
        half(&derived.repack(vec![(source.clone(), transposed)])?[0])?;

        derived.forget_unreachable();
        assert_eq!(derived.0.lock().weights.len(), 3);
        drop(source);
        derived.forget_unreachable();
        assert_eq!(derived.0.lock().weights.len(), 0);
        Ok(())
    }
}
