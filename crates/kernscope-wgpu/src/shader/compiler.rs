//! Turns shaders into pipelines, each once.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use kernscope_tensor::{ErrorKind, Result};
use parking_lot::Mutex;
use wgpu::{BufferBindingType, naga::valid::Capabilities};

use super::{Access, Interface, UsedBuffer, Wgsl};
use crate::codegen::Text;
use crate::context::Context;

/// The cache starts afresh at this size, which is many times what a large model needs. Steps keep their own.
const MAX_PIPELINES: usize = 2048;

pub(crate) struct Pipeline {
    pub(crate) compiled: wgpu::ComputePipeline,
    pub(crate) layout: wgpu::BindGroupLayout,
    pub(crate) interface: Interface,
    /// Kept for profiles.
    pub(crate) wgsl: Arc<str>,
}

/// Threads that want one pipeline wait for one compilation; threads that want different ones do not wait.
type Compilation = Arc<OnceLock<Result<Arc<Pipeline>>>>;

pub(crate) struct Compiler {
    context: Context,
    capabilities: Capabilities,
    check_built_ins: bool,
    built_ins: Mutex<HashMap<Text, Compilation>>,
}

impl Compiler {
    pub(crate) fn new(
        context: &Context,
        downlevel: wgpu::DownlevelFlags,
        check_built_ins: bool,
    ) -> Self {
        let capabilities = super::capabilities(context.device.features(), downlevel);
        Self {
            context: context.clone(),
            capabilities,
            check_built_ins,
            built_ins: Mutex::default(),
        }
    }

    pub(crate) fn built_in(&self, label: &str, text: &Text) -> Result<Arc<Pipeline>> {
        let compilation = self.compilation(text);
        let compile = || {
            let shader = text.expand()?;
            let interface = Interface::of(label, &shader, None, self.capabilities)?;
            self.compile(label, &shader, interface, self.check_built_ins)
        };
        compilation.get_or_init(compile).clone()
    }

    fn compilation(&self, text: &Text) -> Compilation {
        let mut built_ins = self.built_ins.lock();
        if built_ins.len() >= MAX_PIPELINES && !built_ins.contains_key(text) {
            built_ins.clear();
        }
        built_ins.entry(text.clone()).or_default().clone()
    }

    /// A user's shader keeps every runtime check. Cooperative matrices have none, so it cannot use them.
    pub(crate) fn users(
        &self,
        label: &str,
        shader: &Wgsl,
        entry_point: Option<&str>,
    ) -> Result<Arc<Pipeline>> {
        let capabilities = self.capabilities - Capabilities::COOPERATIVE_MATRIX;
        self.compile(
            label,
            shader,
            Interface::of(label, shader, entry_point, capabilities)?,
            true,
        )
    }

    fn compile(
        &self,
        label: &str,
        shader: &Wgsl,
        interface: Interface,
        checked: bool,
    ) -> Result<Arc<Pipeline>> {
        let device = &self.context.device;
        let created = self.context.guard(ErrorKind::Shader, || {
            let label = Some(label);
            let entries = &interface
                .buffers
                .iter()
                .map(layout_entry)
                .collect::<Vec<_>>();
            let layout = device
                .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries });
            let whole_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label,
                bind_group_layouts: &[Some(&layout)],
                immediate_size: interface.immediate_size,
            });
            let compiled = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&whole_layout),
                module: &self.module(label, shader, checked),
                entry_point: Some(&interface.entry_point),
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[],
                    zero_initialize_workgroup_memory: checked,
                },
                cache: None,
            });
            (compiled, layout)
        });
        let place = format_args!(
            "the pipeline of the shader '{}' ({})",
            label.escape_debug(),
            shader.place(None)
        );
        let (compiled, layout) = created.map_err(|error| error.at(place))?;
        Ok(Arc::new(Pipeline {
            compiled,
            layout,
            interface,
            wgsl: shader.text.clone(),
        }))
    }

    #[allow(unsafe_code)]
    fn module(&self, label: Option<&str>, shader: &Wgsl, checked: bool) -> wgpu::ShaderModule {
        let descriptor = wgpu::ShaderModuleDescriptor {
            label,
            source: wgpu::ShaderSource::Wgsl((*shader.text).into()),
        };
        // SAFETY: only built-in shaders go unchecked. Their loops are bounded by sizes, they guard every
        // division by data, and they index within layouts that inference has validated. Gather, whose
        // indices are data, tests each one. The tests run them with the checks and without.
        unsafe {
            self.context
                .device
                .create_shader_module_trusted(descriptor, wgpu::ShaderRuntimeChecks::all(checked))
        }
    }
}

fn layout_entry(buffer: &UsedBuffer) -> wgpu::BindGroupLayoutEntry {
    let ty = match buffer.access {
        Access::Uniform => BufferBindingType::Uniform,
        access => BufferBindingType::Storage {
            read_only: access == Access::Read,
        },
    };
    wgpu::BindGroupLayoutEntry {
        binding: buffer.number,
        visibility: wgpu::ShaderStages::COMPUTE,
        // With a size here, a buffer that is too small fails its bind group, and not the whole batch.
        ty: wgpu::BindingType::Buffer {
            ty,
            has_dynamic_offset: false,
            min_binding_size: buffer.min_size.try_into().ok(),
        },
        count: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codegen::Source;
    use crate::{Gpu, GpuOptions};

    #[test]
    fn the_cache_levels_off_and_still_finds_the_latest() {
        let gpu = Gpu::open(&GpuOptions::new()).unwrap();
        for variant in 0..3 * MAX_PIPELINES {
            let mut source = Source::new(&gpu.capabilities, ("empty", ""));
            source.constant("VARIANT", variant);
            let text = source.dispatch(1).unwrap().text;
            assert!(Arc::ptr_eq(
                &gpu.compiler.compilation(&text),
                &gpu.compiler.compilation(&text)
            ));
            assert!(gpu.compiler.built_ins.lock().len() <= MAX_PIPELINES);
        }
    }
}
