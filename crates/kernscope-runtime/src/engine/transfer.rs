//! Moves tensors between the host and the device.

use std::{panic::Location, sync::Arc};

use kernscope_graph::{Caller, Reading, Tensor, Weight};
use kernscope_platform::block_on;
use kernscope_profiler::Activity;
use kernscope_registry::{Buffer, Input};
use kernscope_tensor::{HostTensor, Result, TensorType};

use super::Engine;
use super::weights::Uploader;

impl Engine {
    /// Queues a copy of a host tensor to the device.
    pub fn upload(self: &Arc<Self>, value: &HostTensor) -> Result<Tensor> {
        Ok(self.adopt(value.ty(), self.upload_buffer(value)?))
    }

    /// Copies tensors to the host with one wait for all of them.
    #[track_caller]
    pub fn download(self: &Arc<Self>, tensors: &[&Tensor]) -> Result<Vec<HostTensor>> {
        self.download_for(Location::caller(), tensors)
    }

    /// Makes a tensor of a buffer of this engine's backend, which must hold its elements densely.
    pub fn adopt(self: &Arc<Self>, ty: &TensorType, buffer: Buffer) -> Tensor {
        self.tensor(Input::dense(ty), buffer, None, self.tensor_count.add_one())
    }

    /// A buffer that holds the tensor's elements densely, once the work that is queued has run.
    ///
    /// This waits only if a check on the tensor's data is open, since a raw buffer cannot carry the error.
    #[track_caller]
    pub fn expose(self: &Arc<Self>, tensor: &Tensor) -> Result<Buffer> {
        let dense = self.dense(tensor, Location::caller())?;
        let stored = self.stored(&dense)?;
        let error = self.deferred.join([&stored.error]);
        if error.is_some() {
            self.wait()?;
            block_on(self.deferred.wait(error))?;
        }
        Ok(stored.buffer.clone())
    }

    /// The buffer of each weight, which is uploaded unless a live plan already has it.
    pub(crate) fn upload_weights(&self, weights: &[&Weight]) -> Result<Vec<Arc<Buffer>>> {
        self.weights.buffers(weights, self)
    }

    pub(crate) fn upload_buffer(&self, value: &HostTensor) -> Result<Buffer> {
        let uploaded = self
            .profiler
            .activity(Activity::Upload, || self.backend.upload(value.bytes()));
        uploaded.map_err(|error| error.at(format_args!("uploading {}", value.ty())))
    }

    pub(crate) fn download_for(
        self: &Arc<Self>,
        caller: Caller,
        tensors: &[&Tensor],
    ) -> Result<Vec<HostTensor>> {
        let readings = tensors
            .iter()
            .map(|tensor| self.queue_read(tensor, caller))
            .collect::<Result<Vec<_>>>()?;
        self.profiler.activity(Activity::Download, || {
            self.wait()?;
            readings.into_iter().map(block_on).collect()
        })
    }

    pub(crate) fn start_download(self: Arc<Self>, tensor: &Tensor, caller: Caller) -> Reading {
        let started = self
            .queue_read(tensor, caller)
            .and_then(|reading| self.backend.submit(false).map(|()| reading));
        Box::pin(async move {
            let value = started?.await;
            self.profiler.settle();
            value
        })
    }

    fn queue_read(
        self: &Arc<Self>,
        tensor: &Tensor,
        caller: Caller,
    ) -> Result<impl Future<Output = Result<HostTensor>> + use<>> {
        let dense = self.dense(tensor, caller)?;
        let stored = self.stored(&dense)?;
        let ty = tensor.ty().clone();
        let deferred = self.deferred.clone();
        let data = self.backend.read(&stored.buffer, ty.bytes())?;
        let error = stored.error.clone();
        self.profiler
            .touch(std::iter::once(&stored.buffer).map(Buffer::id), []);
        Ok(async move {
            let data = data.await?;
            deferred.wait(error).await?;
            HostTensor::from_bytes(ty, data)
        })
    }
}

impl Uploader for Engine {
    fn upload_whole(&self, value: &HostTensor) -> Result<Buffer> {
        self.upload_buffer(value)
    }

    fn upload_pieces(
        &self,
        ty: &TensorType,
        pieces: &mut dyn Iterator<Item = Result<HostTensor>>,
    ) -> Result<Buffer> {
        let mut data = pieces.map(|piece| Ok(piece?.bytes().clone()));
        let upload = || self.backend.upload_pieces(ty.bytes(), &mut data);
        let uploaded = self.profiler.activity(Activity::Upload, upload);
        uploaded.map_err(|error| error.at(format_args!("uploading {ty}")))
    }
}
