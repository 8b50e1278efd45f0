//! Weights on the device, shared by all the plans that use them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use kernscope_graph::{Derivation, Weight, WeightId, ops};
use kernscope_platform::threads;
use kernscope_registry::Buffer;
use kernscope_tensor::{HostTensor, Result};
use parking_lot::Mutex;

/// Weights are derived in parallel, in batches of about this size. That bounds the host memory that they take.
const BATCH_BYTES: usize = 128 << 20;

/// The weights that some live plan holds.
#[derive(Default)]
pub(crate) struct DeviceWeights(Mutex<HashMap<WeightId, Weak<Buffer>>>);

impl DeviceWeights {
    /// The buffer of each weight. Those that no live plan has are computed, given to `upload`, and dropped.
    pub(crate) fn buffers(
        &self,
        weights: &[&Weight],
        upload: impl Fn(&HostTensor) -> Result<Buffer>,
    ) -> Result<Vec<Arc<Buffer>>> {
        let mut buffers = Vec::with_capacity(weights.len());
        for batch in batches(weights) {
            // Holding the buffers that are there keeps them from being dropped meanwhile.
            let mut found: Vec<_> = batch.iter().map(|weight| self.find(&weight.id())).collect();
            let missing: Vec<_> = (0..batch.len())
                .filter(|&index| found[index].is_none())
                .collect();
            // No lock may be held here: a thread of the pool that waits runs other jobs, which may want it too.
            let values = host_values(missing.iter().map(|&index| batch[index]).collect())?;
            for (index, value) in missing.into_iter().zip(values) {
                found[index] = Some(self.insert(batch[index].id(), &value, &upload)?);
            }
            buffers.extend(found.into_iter().flatten());
        }
        Ok(buffers)
    }

    fn find(&self, id: &WeightId) -> Option<Arc<Buffer>> {
        self.0.lock().get(id)?.upgrade()
    }

    /// Uploads a weight, unless another thread or an earlier use has done so meanwhile.
    fn insert(
        &self,
        id: WeightId,
        value: &HostTensor,
        upload: impl Fn(&HostTensor) -> Result<Buffer>,
    ) -> Result<Arc<Buffer>> {
        let mut weights = self.0.lock();
        if let Some(buffer) = weights.get(&id).and_then(Weak::upgrade) {
            return Ok(buffer);
        }
        if weights.len() == weights.capacity() {
            weights.retain(|_, buffer| buffer.strong_count() > 0);
        }
        let buffer = Arc::new(upload(value)?);
        weights.insert(id, Arc::downgrade(&buffer));
        Ok(buffer)
    }
}

/// Cuts the list after each weight that fills a batch.
fn batches<'a, 'w>(weights: &'a [&'w Weight]) -> impl Iterator<Item = &'a [&'w Weight]> {
    let mut bytes = 0;
    weights.split_inclusive(move |weight| {
        bytes += weight.ty().bytes();
        let is_full = bytes >= BATCH_BYTES;
        if is_full {
            bytes = 0;
        }
        is_full
    })
}

fn host_values(weights: Vec<&Weight>) -> Result<Vec<HostTensor>> {
    // Waking the pool would cost more than handing over stored values.
    if weights
        .iter()
        .all(|weight| matches!(weight, Weight::Stored(_)))
    {
        return weights.into_iter().map(host_value).collect();
    }
    threads::map(weights, host_value).into_iter().collect()
}

fn host_value(weight: &Weight) -> Result<HostTensor> {
    let derived = match weight {
        Weight::Stored(value) => return Ok(value.clone()),
        Weight::Derived(derived) => derived,
    };
    let parts = derived
        .parts
        .iter()
        .map(host_value)
        .collect::<Result<Vec<_>>>()?;
    match &derived.derivation {
        Derivation::Cast => parts[0].cast(derived.ty.dtype),
        Derivation::Repack(layout) => parts[0].view(layout),
        &Derivation::Concat(axis) => {
            let mut joined = kernscope_cpu::evaluate(&ops::Concat { axis }.into(), &parts)?;
            Ok(joined.swap_remove(0))
        }
        &Derivation::Fill(value) => {
            let values = std::iter::repeat_n(value, derived.ty.shape.elements());
            HostTensor::from_scalars(derived.ty.clone(), values)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use kernscope_tensor::{DType, Layout, TensorType, f16};

    use super::*;

    #[test]
    fn a_derived_weight_is_uploaded_once_while_it_is_held_and_its_host_copy_is_not_kept()
    -> Result<()> {
        let source = HostTensor::new(&[1.0_f32, 2.0, 3.0, 4.0], [2, 2])?;
        let transposed = Layout::contiguous([2, 2]).permute(&[1, 0])?;
        let derive = || {
            let ty = TensorType::new(DType::F16, [2, 2]);
            let half = Weight::derived(
                ty.clone(),
                Derivation::Cast,
                vec![Weight::Stored(source.clone())],
            );
            Weight::derived(ty, Derivation::Repack(transposed.clone()), vec![half])
        };
        let uploads = RefCell::new(Vec::new());
        let upload = |value: &HostTensor| {
            uploads.borrow_mut().push(value.clone());
            Ok(Buffer::new(()))
        };
        let weights = DeviceWeights::default();

        let first = weights.buffers(&[&derive(), &derive()], upload)?;
        let second = weights.buffers(&[&derive()], upload)?;
        assert!(first[0].is_same(&first[1]) && first[0].is_same(&second[0]));
        assert_eq!(uploads.borrow().len(), 1);
        assert_eq!(
            uploads.borrow()[0].to_vec::<f16>()?,
            [1.0, 3.0, 2.0, 4.0].map(f16::from_f32)
        );
        assert!(uploads.borrow()[0].bytes().is_unique());

        drop((first, second));
        weights.buffers(&[&derive()], upload)?;
        assert_eq!(uploads.borrow().len(), 2);
        Ok(())
    }
}
