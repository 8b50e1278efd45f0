//! Reuses bind groups: a program that repeats itself gets the same buffers from the pool each time.

use std::collections::HashMap;

use kernscope_tensor::{ErrorKind, Result};
use smallvec::SmallVec;

use super::launch::Launch;
use crate::device::{DeviceContext, Validity};
use crate::memory::Lease;

/// The cache is emptied at this size, which is many times the steps of a large model.
const MAX_GROUPS: usize = 16_384;

/// The id of a launch, and then those of its buffers.
type BindGroupKey = SmallVec<[u64; 8]>;

#[derive(Clone)]
pub(super) struct BoundBuffers {
    pub(super) bind_group: wgpu::BindGroup,
    /// Of the buffers, and of the bind group itself.
    pub(super) validity: Validity,
}

#[derive(Default)]
pub(super) struct BindGroups {
    groups: HashMap<BindGroupKey, BoundBuffers>,
}

impl BindGroups {
    /// The bind group of a launch with a buffer for each of its bindings.
    pub(super) fn get(
        &mut self,
        context: &DeviceContext,
        launch: &Launch,
        buffers: &[&Lease],
    ) -> Result<BoundBuffers> {
        let mut key = BindGroupKey::new();
        key.push(launch.id);
        key.extend(buffers.iter().map(|lease| lease.id));
        if let Some(bound) = self.groups.get(&key) {
            bound.validity.check()?;
            return Ok(bound.clone());
        }
        let bound = create(context, launch, buffers)?;
        if self.groups.len() >= MAX_GROUPS {
            self.clear();
        }
        self.groups.insert(key, bound.clone());
        Ok(bound)
    }

    pub(super) fn clear(&mut self) {
        self.groups.clear();
    }
}

fn create(context: &DeviceContext, launch: &Launch, buffers: &[&Lease]) -> Result<BoundBuffers> {
    // The buffers come first, so that a failed allocation is reported as that, and not as an invalid bind group.
    let mut validity = Validity::default();
    let mut entries = Vec::new();
    for (binding, lease) in launch.bindings.iter().zip(buffers) {
        validity.include(&lease.validity);
        entries.push(wgpu::BindGroupEntry {
            binding: binding.number,
            resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                buffer: &lease.buffer,
                offset: 0,
                size: wgpu::BufferSize::new(binding.size),
            }),
        });
    }
    if let Some(uniform) = &launch.uniform {
        validity.include(&uniform.validity);
        entries.push(wgpu::BindGroupEntry {
            binding: uniform.number,
            resource: uniform.buffer.as_entire_binding(),
        });
    }
    let descriptor = wgpu::BindGroupDescriptor {
        label: Some(&launch.label),
        layout: &launch.pipeline.layout,
        entries: &entries,
    };
    let (bind_group, own_validity) = context.attempt(ErrorKind::Invalid, || {
        context.device.create_bind_group(&descriptor)
    })?;
    validity.include(&own_validity);
    Ok(BoundBuffers {
        bind_group,
        validity,
    })
}
