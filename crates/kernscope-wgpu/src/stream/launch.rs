//! One dispatch of a pipeline, ready to be queued.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kernscope_tensor::{ErrorKind, Result};

use crate::device::Context;
use crate::shader::{Binding, Pipeline};

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// One dispatch, with all but its tensors fixed.
pub(crate) struct Launch {
    /// Never the same for two launches of a device.
    pub(crate) id: u64,
    pub(crate) label: Arc<str>,
    pub(crate) pipeline: Arc<Pipeline>,
    pub(crate) bindings: Vec<Binding>,
    /// The parameters are in one of these two, as the shader declares them.
    pub(crate) immediates: Vec<u8>,
    pub(crate) uniform: Option<(u32, wgpu::Buffer)>,
    pub(crate) workgroups: [u32; 3],
}

impl Launch {
    /// Bindings that the shader does not use are left out.
    pub(crate) fn new(
        context: &Context,
        label: &str,
        pipeline: Arc<Pipeline>,
        mut bindings: Vec<Binding>,
        parameters: &[u8],
        workgroups: [u32; 3],
    ) -> Result<Arc<Self>> {
        let interface = &pipeline.interface;
        bindings.retain(|binding| {
            interface
                .buffers
                .iter()
                .any(|used| used.number == binding.number)
        });
        let upload = |number| {
            Ok::<_, kernscope_tensor::Error>((number, uniform_buffer(context, label, parameters)?))
        };
        Ok(Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            label: label.into(),
            bindings,
            immediates: if interface.immediate_size > 0 {
                parameters.to_vec()
            } else {
                Vec::new()
            },
            uniform: interface
                .uniform()
                .map(|used| upload(used.number))
                .transpose()?,
            workgroups,
            pipeline,
        }))
    }
}

fn uniform_buffer(context: &Context, label: &str, contents: &[u8]) -> Result<wgpu::Buffer> {
    let mut padded = contents.to_vec();
    padded.resize(contents.len().next_multiple_of(16), 0);
    context.guard(ErrorKind::Device, || {
        let buffer = context.device.create_buffer(&wgpu::BufferDescriptor {
            label: Some(label),
            size: padded.len() as u64,
            usage: wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        context.queue.write_buffer(&buffer, 0, &padded);
        buffer
    })
}
