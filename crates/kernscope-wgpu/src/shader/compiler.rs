//! Turns shaders into pipelines.

use std::sync::Arc;

use kernscope_profiler::Declined;
use kernscope_tensor::{Error, ErrorKind, Result, error};
use naga::valid::Capabilities;
use wgpu::BufferBindingType;

use super::compilation::{self, Compilation};
use super::interface::{Access, Interface, UsedBuffer};
use super::wgsl::{self, Wgsl};
use crate::device::DeviceContext;

/// A compiled shader, or one that a browser is still compiling.
pub(crate) struct Pipeline {
    pub(crate) compilation: Compilation,
    pub(crate) layout: wgpu::BindGroupLayout,
    pub(crate) interface: Interface,
    /// Kept for profiles.
    pub(crate) wgsl: Arc<str>,
}

impl Pipeline {
    /// Blocks until a built-in shader is compiled, and declines it if the driver has rejected it.
    pub(crate) fn wait_for_built_in(&self) -> Result<()> {
        self.compilation.wait().map_err(as_rejection)?;
        Ok(())
    }
}

pub(crate) struct Compiler {
    context: DeviceContext,
    capabilities: Capabilities,
    /// Whether built-in shaders keep wgpu's bounds and loop checks.
    check_built_ins: bool,
}

impl Compiler {
    pub(crate) fn new(
        context: &DeviceContext,
        downlevel: wgpu::DownlevelFlags,
        check_built_ins: bool,
    ) -> Self {
        let capabilities = wgsl::capabilities(context.device.features(), downlevel);
        Self {
            context: context.clone(),
            capabilities,
            check_built_ins,
        }
    }

    /// Compiles a built-in shader. It may use cooperative matrices only if it says so, since that is what
    /// subjects it to their self-check.
    pub(crate) fn built_in(
        &self,
        label: &str,
        shader: &Wgsl,
        uses_matrix_units: bool,
    ) -> Result<Arc<Pipeline>> {
        let mut capabilities = self.capabilities;
        if !uses_matrix_units {
            capabilities.remove(Capabilities::COOPERATIVE_MATRIX);
        }
        let interface = Interface::of(label, shader, None, capabilities)?;
        self.compile(label, shader, interface, self.check_built_ins)
            .map_err(as_rejection)
    }

    /// Compiles a user's shader, which keeps every runtime check. Cooperative matrices have none, so it cannot
    /// use them.
    pub(crate) fn user_shader(
        &self,
        label: &str,
        shader: &Wgsl,
        entry_point: Option<&str>,
    ) -> Result<Arc<Pipeline>> {
        let capabilities = self.capabilities - Capabilities::COOPERATIVE_MATRIX;
        let interface = Interface::of(label, shader, entry_point, capabilities)?;
        let pipeline = self.compile(label, shader, interface, true)?;
        // Whoever registers a kernel needs its error now.
        pipeline.compilation.wait()?;
        Ok(pipeline)
    }

    fn compile(
        &self,
        label: &str,
        shader: &Wgsl,
        interface: Interface,
        checked: bool,
    ) -> Result<Arc<Pipeline>> {
        let place = format!("the pipeline of {}", shader.describe(label));
        let created = self.context.attempt(ErrorKind::Shader, || {
            let (layout, pipeline_layout) = self.layouts(label, &interface);
            (layout, pipeline_layout, self.module(label, shader, checked))
        });
        let ((layout, pipeline_layout, module), validity) =
            created.map_err(|error| error.at(&place))?;
        let descriptor = wgpu::ComputePipelineDescriptor {
            label: Some(label),
            layout: Some(&pipeline_layout),
            module: &module,
            entry_point: Some(&interface.entry_point),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: checked,
            },
            cache: None,
        };
        Ok(Arc::new(Pipeline {
            compilation: Compilation::start(&self.context, &descriptor, validity, place)?,
            layout,
            interface,
            wgsl: shader.text.clone(),
        }))
    }

    fn layouts(
        &self,
        label: &str,
        interface: &Interface,
    ) -> (wgpu::BindGroupLayout, wgpu::PipelineLayout) {
        let device = &self.context.device;
        let label = Some(label);
        let entries: Vec<_> = interface.buffers.iter().map(layout_entry).collect();
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label,
            entries: &entries,
        });
        let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label,
            bind_group_layouts: &[Some(&layout)],
            immediate_size: interface.immediate_size,
        });
        (layout, pipeline_layout)
    }

    #[allow(unsafe_code)]
    fn module(&self, label: &str, shader: &Wgsl, checked: bool) -> wgpu::ShaderModule {
        let text = compilation::source(&shader.text, self.context.device.features());
        let descriptor = wgpu::ShaderModuleDescriptor {
            label: Some(label),
            source: wgpu::ShaderSource::Wgsl(text),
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

/// A built-in shader that naga accepts and the driver does not is declined, so that the next kernel takes its call.
fn as_rejection(error: Error) -> Error {
    if error.kind() != ErrorKind::Shader {
        return error;
    }
    error!(Unsupported, "{}: {error}", Declined::REJECTED)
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
            min_binding_size: wgpu::BufferSize::new(buffer.min_size),
        },
        count: None,
    }
}
