//! Weights on the device, shared by all the plans that use them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use kernscope_graph::{Weight, WeightId};
use kernscope_platform::{interruption, threads};
use kernscope_registry::Buffer;
use kernscope_tensor::{HostTensor, Result, TensorType};
use parking_lot::Mutex;

use super::derivation::{host_value, pieces};

/// Weights are derived in parallel, in batches of about this size. That bounds the host memory that they take.
const BATCH_BYTES: usize = 128 << 20;
/// A weight that is larger than a batch is derived and uploaded in pieces of about this size.
const PIECE_BYTES: usize = 32 << 20;

/// What takes weights to the device.
pub(crate) trait Uploader {
    fn upload_whole(&self, value: &HostTensor) -> Result<Buffer>;

    /// Uploads a tensor whose rows come a few at a time.
    fn upload_pieces(
        &self,
        ty: &TensorType,
        pieces: &mut dyn Iterator<Item = Result<HostTensor>>,
    ) -> Result<Buffer>;
}

/// The weights that some live plan holds.
#[derive(Default)]
pub(crate) struct DeviceWeights(Mutex<HashMap<WeightId, Weak<Buffer>>>);

impl DeviceWeights {
    /// The buffer of each weight. Those that no live plan has are computed, uploaded, and dropped.
    pub(crate) fn buffers(
        &self,
        weights: &[&Weight],
        uploader: &impl Uploader,
    ) -> Result<Vec<Arc<Buffer>>> {
        let mut buffers = Vec::with_capacity(weights.len());
        for batch in batches(weights) {
            interruption::check()?;
            // Holding the buffers that are there keeps them from being dropped meanwhile.
            let mut found: Vec<_> = batch.iter().map(|weight| self.find(&weight.id())).collect();
            let mut missing = Vec::new();
            for (index, &weight) in batch.iter().enumerate() {
                if found[index].is_some() {
                    continue;
                }
                if let Some(pieces) = pieces_if_large(weight) {
                    let mut values = pieces.iter().map(host_value);
                    let upload = || uploader.upload_pieces(weight.ty(), &mut values);
                    found[index] = Some(self.insert(weight.id(), upload)?);
                } else {
                    missing.push(index);
                }
            }
            // No lock may be held here: a thread of the pool that waits runs other jobs, which may want it too.
            let values = host_values(missing.iter().map(|&index| batch[index]).collect())?;
            for (index, value) in missing.into_iter().zip(values) {
                let upload = || uploader.upload_whole(&value);
                found[index] = Some(self.insert(batch[index].id(), upload)?);
            }
            buffers.extend(found.into_iter().flatten());
        }
        Ok(buffers)
    }

    fn find(&self, id: &WeightId) -> Option<Arc<Buffer>> {
        self.0.lock().get(id)?.upgrade()
    }

    /// Uploads a weight, unless another thread or an earlier use has done so meanwhile.
    fn insert(&self, id: WeightId, upload: impl FnOnce() -> Result<Buffer>) -> Result<Arc<Buffer>> {
        let mut weights = self.0.lock();
        if let Some(buffer) = weights.get(&id).and_then(Weak::upgrade) {
            return Ok(buffer);
        }
        if weights.len() == weights.capacity() {
            weights.retain(|_, buffer| buffer.strong_count() > 0);
        }
        let buffer = Arc::new(upload()?);
        weights.insert(id, Arc::downgrade(&buffer));
        Ok(buffer)
    }
}

/// Cuts the list after each weight that fills a batch.
fn batches<'a, 'w>(weights: &'a [&'w Weight]) -> impl Iterator<Item = &'a [&'w Weight]> {
    let mut bytes = 0;
    weights.split_inclusive(move |weight| {
        bytes += weight.ty().bytes();
        // A browser has one thread, so a batch would gain nothing, and would wait for its last weight to arrive.
        let is_full = bytes >= BATCH_BYTES || cfg!(target_family = "wasm");
        if is_full {
            bytes = 0;
        }
        is_full
    })
}

fn pieces_if_large(weight: &Weight) -> Option<Vec<Weight>> {
    let is_in_memory = matches!(weight, Weight::Stored(value) if !value.is_in_file());
    if is_in_memory || weight.ty().bytes() <= BATCH_BYTES {
        return None;
    }
    pieces(weight, PIECE_BYTES)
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

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use kernscope_graph::Derivation;
    use kernscope_tensor::{DType, Layout, f16};

    use super::*;

    /// Keeps each value or piece that it is given.
    impl Uploader for RefCell<Vec<HostTensor>> {
        fn upload_whole(&self, value: &HostTensor) -> Result<Buffer> {
            self.borrow_mut().push(value.clone());
            Ok(Buffer::new(()))
        }

        fn upload_pieces(
            &self,
            _: &TensorType,
            pieces: &mut dyn Iterator<Item = Result<HostTensor>>,
        ) -> Result<Buffer> {
            for piece in pieces {
                self.borrow_mut().push(piece?);
            }
            Ok(Buffer::new(()))
        }
    }

    #[test]
    fn a_weight_that_is_larger_than_a_batch_is_never_whole_on_the_host() -> Result<()> {
        let part =
            HostTensor::from_bytes(TensorType::new(DType::U8, [1024, 8192]), vec![1; 8 << 20])?;
        let ty = TensorType::new(DType::U8, [1024, 17 * 8192]);
        let joined = Weight::derived(ty, Derivation::Concat(1), vec![Weight::Stored(part); 17]);
        let uploads = RefCell::new(Vec::new());
        DeviceWeights::default().buffers(&[&joined], &uploads)?;
        let sizes = Vec::from_iter(uploads.take().iter().map(|piece| piece.bytes().len()));
        assert_eq!(sizes.iter().sum::<usize>(), joined.ty().bytes());
        assert!(sizes.iter().all(|&size| size <= PIECE_BYTES), "{sizes:?}");
        Ok(())
    }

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
        let weights = DeviceWeights::default();

        let first = weights.buffers(&[&derive(), &derive()], &uploads)?;
        let second = weights.buffers(&[&derive()], &uploads)?;
        assert!(first[0].is_same(&first[1]) && first[0].is_same(&second[0]));
        assert_eq!(uploads.borrow().len(), 1);
        assert_eq!(
            uploads.borrow()[0].to_vec::<f16>()?,
            [1.0, 3.0, 2.0, 4.0].map(f16::from_f32)
        );
        assert!(uploads.borrow()[0].bytes().is_unique());

        drop((first, second));
        weights.buffers(&[&derive()], &uploads)?;
        assert_eq!(uploads.borrow().len(), 2);
        Ok(())
    }
}
