//! One dispatch of a pipeline, ready to be queued.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kernscope_tensor::{ErrorKind, Result};

use crate::device::{DeviceContext, Validity};
use crate::shader::{Binding, Pipeline};

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// A dispatch, or several that are alike, with everything fixed except the buffers of its tensors.
pub(crate) struct Launch {
    /// Never the same for two launches.
    pub(super) id: u64,
    pub(crate) label: Arc<str>,
    pub(crate) pipeline: Arc<Pipeline>,
    pub(crate) bindings: Vec<Binding>,
    /// The parameters, if the shader declares them as immediates.
    pub(super) immediates: Vec<u8>,
    /// The parameters, if the shader declares them as a uniform.
    pub(super) uniform: Option<Uniform>,
    pub(super) workgroups: [u32; 3],
    /// How many times it is dispatched in a row. They are timed as one.
    pub(super) dispatches: usize,
}

/// A buffer of parameters, and its binding number.
pub(super) struct Uniform {
    pub(super) number: u32,
    pub(super) buffer: wgpu::Buffer,
    pub(super) validity: Validity,
}

impl Launch {
    /// Bindings that the shader does not use are left out.
    pub(crate) fn new(
        context: &DeviceContext,
        label: &str,
        pipeline: Arc<Pipeline>,
        mut bindings: Vec<Binding>,
        parameters: &[u8],
        workgroups: [u32; 3],
        dispatches: usize,
    ) -> Result<Arc<Self>> {
        let interface = &pipeline.interface;
        bindings.retain(|binding| interface.uses(binding.number));
        let immediates = if interface.immediate_size > 0 {
            parameters.to_vec()
        } else {
            Vec::new()
        };
        let uniform = match interface.uniform() {
            Some(declared) => Some(Uniform::new(context, label, declared.number, parameters)?),
            None => None,
        };
        Ok(Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            label: label.into(),
            pipeline,
            bindings,
            immediates,
            uniform,
            workgroups,
            dispatches,
        }))
    }
}

impl Uniform {
    fn new(context: &DeviceContext, label: &str, number: u32, contents: &[u8]) -> Result<Self> {
        // WGSL may round the size of a uniform's struct up to 16 bytes.
        let mut padded = contents.to_vec();
        padded.resize(contents.len().next_multiple_of(16), 0);
        let descriptor = wgpu::BufferDescriptor {
            label: Some(label),
            size: padded.len() as u64,
            usage: wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST,
            mapped_at_creation: false,
        };
        let (buffer, validity) = context.attempt(ErrorKind::Device, || {
            let buffer = context.device.create_buffer(&descriptor);
            context.queue.write_buffer(&buffer, 0, &padded);
            buffer
        })?;
        Ok(Self {
            number,
            buffer,
            validity,
        })
    }
}
