//! Reuses bind groups: a program that repeats itself gets the same buffers from the pool each time.

use std::collections::HashMap;

use kernscope_tensor::{ErrorKind, Result};
use smallvec::SmallVec;

use super::launch::Launch;
use crate::device::Context;
use crate::memory::Lease;

/// The cache starts afresh at this size, which is many times the steps of a large model.
const MAX_GROUPS: usize = 16_384;

/// Bind groups by the ids of the launch and of its buffers.
#[derive(Default)]
pub(super) struct BindGroups(HashMap<SmallVec<[u64; 8]>, wgpu::BindGroup>);

impl BindGroups {
    pub(super) fn get(
        &mut self,
        context: &Context,
        launch: &Launch,
        buffers: &[&Lease],
    ) -> Result<wgpu::BindGroup> {
        let key = [launch.id]
            .into_iter()
            .chain(buffers.iter().map(|lease| lease.id))
            .collect();
        if let Some(group) = self.0.get(&key) {
            return Ok(group.clone());
        }
        let tensors =
            launch
                .bindings
                .iter()
                .zip(buffers)
                .map(|(binding, lease)| wgpu::BindGroupEntry {
                    binding: binding.number,
                    resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                        buffer: &lease.buffer,
                        offset: 0,
                        size: binding.size.try_into().ok(),
                    }),
                });
        let uniform = launch
            .uniform
            .iter()
            .map(|(number, buffer)| wgpu::BindGroupEntry {
                binding: *number,
                resource: buffer.as_entire_binding(),
            });
        let descriptor = wgpu::BindGroupDescriptor {
            label: Some(&launch.label),
            layout: &launch.pipeline.layout,
            entries: &tensors.chain(uniform).collect::<Vec<_>>(),
        };
        let group = context.guard(ErrorKind::Invalid, || {
            context.device.create_bind_group(&descriptor)
        })?;
        if self.0.len() >= MAX_GROUPS {
            self.clear();
        }
        self.0.insert(key, group.clone());
        Ok(group)
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }
}
