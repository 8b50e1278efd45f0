//! The driver's compilation of a pipeline, which ends before its call returns. A browser has
//! `browser_compilation.rs` in place of this file.

use std::borrow::Cow;

use kernscope_tensor::{ErrorKind, Result};

use crate::device::{DeviceContext, Validity};

pub(crate) struct Compilation(wgpu::ComputePipeline);

impl Compilation {
    /// `validity` is that of the descriptor's module and layout. Errors start with `place`.
    pub(super) fn start(
        context: &DeviceContext,
        descriptor: &wgpu::ComputePipelineDescriptor,
        validity: Validity,
        place: String,
    ) -> Result<Self> {
        let create = || context.device.create_compute_pipeline(descriptor);
        let created = validity
            .wait()
            .and_then(|()| context.attempt_and_wait(ErrorKind::Shader, create));
        created.map(Self).map_err(|error| error.at(place))
    }

    pub(crate) fn wait(&self) -> Result<&wgpu::ComputePipeline> {
        Ok(&self.0)
    }
}

/// The text that wgpu is given for a shader.
pub(super) fn source(text: &str, _: wgpu::Features) -> Cow<'_, str> {
    text.into()
}
