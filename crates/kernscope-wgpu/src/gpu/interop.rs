//! Copies between this backend's buffers and the buffers of a caller who shares its device.

use kernscope_registry::{Backend, Buffer};
use kernscope_tensor::{ErrorKind, Result, ensure};
use wgpu::BufferUsages;

use super::backend::Gpu;
use crate::memory::GpuStorage;

/// Both copies stay on the GPU, and are submitted before the call returns, so they fall between the caller's
/// earlier and later submissions. They move whole 4-byte words.
impl Gpu {
    /// The device and the queue that this backend uses.
    pub fn wgpu(&self) -> (&wgpu::Device, &wgpu::Queue) {
        (&self.executor.context.device, &self.executor.context.queue)
    }

    /// A copy of the first `size` bytes of a buffer that has the usage `COPY_SRC`.
    pub fn import(&self, source: &wgpu::Buffer, size: usize) -> Result<Buffer> {
        let padded_size = checked_copy_size(source, size, BufferUsages::COPY_SRC)?;
        let buffer = self.allocate(size)?;
        let storage = GpuStorage::of(&buffer, size)?;
        self.submit_alone(|encoder| {
            for (chunk, range) in storage.chunks(padded_size) {
                encoder.copy_buffer_to_buffer(
                    source,
                    range.start as u64,
                    &chunk.buffer,
                    0,
                    range.len() as u64,
                );
            }
        })?;
        Ok(buffer)
    }

    /// Copies the first `size` bytes of `source` to the start of a buffer that has the usage `COPY_DST`.
    pub fn export(&self, source: &Buffer, target: &wgpu::Buffer, size: usize) -> Result<()> {
        let padded_size = checked_copy_size(target, size, BufferUsages::COPY_DST)?;
        let storage = GpuStorage::of(source, size)?;
        self.submit_alone(|encoder| {
            for (chunk, range) in storage.chunks(padded_size) {
                encoder.copy_buffer_to_buffer(
                    &chunk.buffer,
                    0,
                    target,
                    range.start as u64,
                    range.len() as u64,
                );
            }
        })
    }

    /// The wgpu buffer that holds the first `size` bytes of `source`. All work on it has been submitted.
    pub fn lend(&self, source: &Buffer, size: usize) -> Result<wgpu::Buffer> {
        let storage = GpuStorage::of(source, size)?;
        ensure!(
            storage.chunks(size).count() == 1,
            "{size} bytes do not fit one of this device's buffers"
        );
        self.executor.stream.lock().flush()?;
        let chunk = storage.first_chunk();
        chunk.validity.wait()?;
        Ok(chunk.buffer.clone())
    }

    /// Gives some commands a submission to themselves, so that a buffer which wgpu refuses loses no other work.
    fn submit_alone(&self, encode: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<()> {
        self.executor.stream.lock().flush()?;
        let context = &self.executor.context;
        // The caller's buffer has no place for a deferred error.
        context.attempt_and_wait(ErrorKind::Invalid, || {
            let descriptor = wgpu::CommandEncoderDescriptor {
                label: Some("kernscope copy"),
            };
            let mut encoder = context.device.create_command_encoder(&descriptor);
            encode(&mut encoder);
            context.queue.submit([encoder.finish()]);
        })
    }
}

/// Rounds a size up to whole words, and checks that the caller's buffer has that size and the usage.
fn checked_copy_size(buffer: &wgpu::Buffer, size: usize, usage: BufferUsages) -> Result<usize> {
    let size = size.next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT as usize);
    ensure!(
        buffer.usage().contains(usage),
        "the wgpu buffer lacks {usage:?}"
    );
    ensure!(
        size as u64 <= buffer.size(),
        "the copy takes {size} bytes, but the wgpu buffer has {}",
        buffer.size()
    );
    Ok(size)
}
