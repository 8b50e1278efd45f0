//! A kernel that is ready to run: a list of launches, and the scratch memory that they share.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use kernscope_profiler::Lap;
use kernscope_registry::{Backend, Buffer, Check, Program};
use kernscope_tensor::{ErrorKind, Result, error};
use smallvec::SmallVec;

use crate::Gpu;
use crate::codegen::Shader;
use crate::shader::Pipeline;
use crate::storage::Storage;

/// One of the buffers of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Slot {
    Input(usize),
    Output(usize),
    Scratch(usize),
}

/// The first `size` bytes of one page of a slot, at a binding number of group 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Binding {
    pub(crate) number: u32,
    pub(crate) slot: Slot,
    pub(crate) page: usize,
    pub(crate) size: u64,
}

/// Judges the words that a kernel has left in its first scratch buffer.
pub(crate) type Judge = Arc<dyn Fn(&[u32]) -> Result<()> + Send + Sync>;

/// How a built-in kernel computes one call. Making it takes no device.
#[derive(Default)]
pub(crate) struct LaunchPlan {
    pub(crate) shaders: Vec<Shader>,
    /// The size of each scratch buffer.
    pub(crate) scratch: Vec<usize>,
    pub(crate) judge: Option<Judge>,
    /// Whether the first shader only copies input 0 to the output, and so is left out if they are one buffer.
    pub(crate) starts_with_copy: bool,
}

impl From<Shader> for LaunchPlan {
    fn from(shader: Shader) -> Self {
        Self {
            shaders: vec![shader],
            ..Self::default()
        }
    }
}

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
        gpu: &Gpu,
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
            Ok::<_, kernscope_tensor::Error>((number, uniform_buffer(gpu, label, parameters)?))
        };
        Ok(Arc::new(Self {
            id: gpu.launches_made.fetch_add(1, Ordering::Relaxed),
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

fn uniform_buffer(gpu: &Gpu, label: &str, contents: &[u8]) -> Result<wgpu::Buffer> {
    let mut padded = contents.to_vec();
    padded.resize(contents.len().next_multiple_of(16), 0);
    gpu.context.guard(ErrorKind::Device, || {
        let buffer = gpu.context.device.create_buffer(&wgpu::BufferDescriptor {
            label: Some(label),
            size: padded.len() as u64,
            usage: wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        gpu.context.queue.write_buffer(&buffer, 0, &padded);
        buffer
    })
}

pub(crate) struct GpuProgram {
    gpu: Arc<Gpu>,
    pub(crate) launches: Vec<Arc<Launch>>,
    scratch: Vec<usize>,
    judge: Option<Judge>,
    starts_with_copy: bool,
}

impl GpuProgram {
    /// Compiles the recipe's shaders, or finds them compiled.
    pub(crate) fn new(gpu: &Arc<Gpu>, recipe: LaunchPlan) -> Result<Self> {
        let LaunchPlan {
            shaders,
            scratch,
            judge,
            starts_with_copy,
        } = recipe;
        let launch = |Shader {
                          label,
                          text,
                          bindings,
                          parameters,
                          workgroups,
                      }| {
            let pipeline = gpu.compiler.built_in(&label, &text)?;
            Launch::new(
                gpu,
                &label,
                pipeline,
                bindings,
                bytemuck::cast_slice(&parameters),
                workgroups,
            )
        };
        Ok(Self {
            gpu: gpu.clone(),
            launches: shaders.into_iter().map(launch).collect::<Result<_>>()?,
            scratch,
            judge,
            starts_with_copy,
        })
    }
}

impl Program for GpuProgram {
    fn dispatch(
        &self,
        inputs: &[Buffer],
        outputs: &[Buffer],
        mut laps: Option<&mut Vec<Lap>>,
    ) -> Result<Option<Check>> {
        let scratch = self
            .scratch
            .iter()
            .map(|&size| self.gpu.allocate(size))
            .collect::<Result<Vec<_>>>()?;
        let lease = |binding: &Binding| {
            let buffer = match binding.slot {
                Slot::Input(index) => inputs.get(index),
                Slot::Output(index) => outputs.get(index),
                Slot::Scratch(index) => scratch.get(index),
            };
            let missing = || error!(Invalid, "there is no buffer for {:?}", binding.slot);
            let pages = &buffer.ok_or_else(missing)?.storage::<Storage>()?.pages;
            Ok(&**pages.get(binding.page).ok_or_else(missing)?)
        };
        let in_place = self.starts_with_copy && inputs[0].is_same(&outputs[0]);
        for launch in &self.launches[usize::from(in_place)..] {
            let leases = launch
                .bindings
                .iter()
                .map(lease)
                .collect::<Result<SmallVec<[_; 8]>>>()?;
            let timing = self
                .gpu
                .stream
                .lock()
                .dispatch(launch, &leases, laps.is_some())?;
            if let (Some(laps), Some(timing)) = (&mut laps, timing) {
                laps.push(
                    Lap::new(launch.label.clone(), timing)
                        .with_shader(launch.pipeline.wgsl.clone()),
                );
            }
        }
        let Some(judge) = self.judge.clone() else {
            return Ok(None);
        };
        Ok(Some(Check::new(
            self.gpu.read(&scratch[0], self.scratch[0])?,
            move |words| judge(words),
        )))
    }

    fn scratch_bytes(&self) -> usize {
        self.scratch.iter().sum()
    }
}
