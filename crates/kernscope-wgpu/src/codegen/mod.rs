//! Completes a kernel's `.wgsl` file with what depends on the call.
//!
//! A file holds the algorithm. It reads sizes from `params`, and tensors through `load_*`, `store_*` and
//! `finish`, which hide strides, packing and fused expressions. All of that is appended after the file's
//! own text, so errors point at its lines. Sizes are run-time parameters, so a new shape seldom compiles
//! anything, and no text from a model ever enters a shader.

mod access;
mod barriers;
mod epilogue;
mod expression;
mod launch_plan;
mod prologue;
mod subnormals;
mod tensor;
mod text;

use std::fmt::Display;

pub(crate) use epilogue::Epilogue;
pub(crate) use expression::{Placement, missing_arithmetic, shader_type};
use kernscope_tensor::{Result, bail};
pub(crate) use launch_plan::{Candidate, ErrorDecoder, LaunchPlan, Planner, Shader};
use minijinja::Value;
pub(crate) use tensor::{ShaderTensor, as_bits};
pub(crate) use text::{ShaderText, WgslFile};

use crate::device::Capabilities;
use crate::shader::Binding;
pub(crate) use crate::shader::CallBuffer;

/// The threads of a workgroup, for kernels with no reason to choose. Every device allows this many.
pub(crate) const THREADS: usize = 256;
/// Sizes stay below this, so that a shader's 32-bit coordinates cannot wrap when they overshoot.
const MAX_SIZE: usize = 1 << 31;

/// The [`WgslFile`] of this name beside the Rust file that names it.
macro_rules! wgsl {
    ($name:literal) => {
        $crate::codegen::WgslFile {
            name: $name,
            text: include_str!(concat!($name, ".wgsl")),
        }
    };
}
pub(crate) use wgsl;

/// A shader under construction. What the device cannot do is noted, and reported by [`ShaderBuilder::dispatch`].
pub(crate) struct ShaderBuilder<'a> {
    capabilities: &'a Capabilities,
    label: String,
    text: ShaderText,
    parameters: Vec<(String, u32)>,
    bindings: Vec<Binding>,
    /// The number of optimisation barriers so far.
    barriers: usize,
    refusal: Option<String>,
}

impl<'a> ShaderBuilder<'a> {
    pub(crate) fn new(capabilities: &'a Capabilities, WgslFile { name, text }: WgslFile) -> Self {
        Self {
            capabilities,
            label: name.to_owned(),
            text: ShaderText {
                name,
                templates: vec![text],
                ..ShaderText::default()
            },
            parameters: Vec::new(),
            bindings: Vec::new(),
            barriers: 0,
            refusal: None,
        }
    }

    /// Sets what profiles and GPU debuggers call the shader. By default that is the file's name.
    pub(crate) fn label(&mut self, label: impl Display) {
        self.label = label.to_string();
    }

    /// States that the shader uses cooperative matrices. It does not compile without this, and runs only on a
    /// device that has passed their self-check.
    pub(crate) fn use_matrix_units(&mut self) {
        self.text.uses_matrix_units = true;
    }

    /// Appends a file that several kernels share.
    pub(crate) fn include(&mut self, file: WgslFile) {
        self.text.templates.push(file.text);
    }

    /// Defines a variable for the templates alone.
    pub(crate) fn variable(&mut self, name: &'static str, value: impl Into<Value>) {
        self.text.variables.insert(name, value.into());
    }

    /// Defines a `u32` for both WGSL and the templates. Each value is a shader of its own.
    pub(crate) fn constant(&mut self, name: &'static str, value: usize) {
        self.variable(name, value);
        self.emit(format_args!("const {name} = {value}u;"));
    }

    /// Defines a WGSL `bool`. Each value is a shader of its own.
    pub(crate) fn flag(&mut self, name: &str, value: bool) {
        self.emit(format_args!("const {name} = {value};"));
    }

    pub(crate) fn alias(&mut self, name: &str, ty: impl Display) {
        self.emit(format_args!("alias {name} = {ty};"));
    }

    /// Passes a size at run time, as `params.name`.
    pub(crate) fn size(&mut self, name: impl Display, value: usize) -> String {
        self.counts_to(value);
        self.word(name, value as u32)
    }

    /// States a value that a coordinate may reach.
    pub(crate) fn counts_to(&mut self, value: usize) {
        self.require(value < MAX_SIZE, || {
            format!("a size of {value} is past the limit of 2^31")
        });
    }

    /// Passes any 32 bits at run time, as `params.name`.
    pub(crate) fn word(&mut self, name: impl Display, value: u32) -> String {
        self.parameters.push((name.to_string(), value));
        format!("params.{name}")
    }

    /// States the most loop iterations that one thread makes.
    pub(crate) fn iterations(&mut self, count: usize) {
        let limit = self.capabilities.max_iterations;
        // The margin is for the short loops of reductions and of functions.
        self.require(count.saturating_add(4096) <= limit, || {
            format!("this driver ends loops after {limit} rounds")
        });
    }

    /// Declares a buffer that the kernel's file indexes by itself.
    pub(crate) fn bind(
        &mut self,
        name: &str,
        buffer: CallBuffer,
        writes: bool,
        element: &str,
        bytes: usize,
    ) {
        let number = self.bindings.len() as u32;
        let limit = self.capabilities.chunk_bytes as u64;
        // A last group of four elements is moved whole, even if the tensor ends inside it.
        let size = (bytes as u64).max(1).next_multiple_of(32);
        self.require(size <= limit, || {
            format!("{bytes} bytes are past the device's limit of {limit} for a binding")
        });
        self.bindings.push(Binding {
            number,
            buffer,
            size,
        });
        let access = if writes { "read_write" } else { "read" };
        self.emit(format_args!(
            "@group(0) @binding({number}) var<storage, {access}> {name}: array<{element}>;"
        ));
    }

    /// Ends the shader. In it, `workgroup_number` counts from 0 to at least `workgroups`.
    pub(crate) fn dispatch(mut self, workgroups: usize) -> Result<Shader> {
        let limits = &self.capabilities.limits;
        let widest = limits.max_compute_workgroups_per_dimension as usize;
        let most_buffers = limits.max_storage_buffers_per_shader_stage;
        let height = workgroups.div_ceil(widest).max(1);
        let width = workgroups.div_ceil(height);
        self.require(height <= widest, || {
            format!("{workgroups} workgroups are past the device's limit")
        });
        self.require(self.bindings.len() <= most_buffers as usize, || {
            format!("the device binds {most_buffers} buffers")
        });
        self.size("grid_width", width);
        // `floats.wgsl` needs these two as values that the compiler cannot know.
        self.word("zero", 0);
        self.word("infinity", f32::INFINITY.to_bits());
        if let Some(reason) = &self.refusal {
            bail!(Unsupported, "{reason}");
        }
        self.declare_parameters();
        Ok(Shader {
            text: self.text,
            label: self.label,
            bindings: self.bindings,
            parameters: self
                .parameters
                .iter()
                .map(|parameter| parameter.1)
                .collect(),
            workgroups: [width as u32, height as u32, 1],
        })
    }

    /// Ends a shader that has [`THREADS`] threads to a workgroup, and finds its item with `thread_number`.
    pub(crate) fn dispatch_threads(mut self, threads: usize) -> Result<Shader> {
        self.size("threads", threads);
        self.dispatch(threads.div_ceil(THREADS))
    }

    fn declare_parameters(&mut self) {
        let fields: String = self
            .parameters
            .iter()
            .map(|(name, _)| format!("    {name}: u32,\n"))
            .collect();
        let Capabilities {
            features, limits, ..
        } = self.capabilities;
        let fit = features.contains(wgpu::Features::IMMEDIATES)
            && 4 * self.parameters.len() <= limits.max_immediate_size as usize;
        let variable = if fit {
            "var<immediate>".to_owned()
        } else {
            format!("@group(0) @binding({}) var<uniform>", self.bindings.len())
        };
        self.emit(format_args!(
            "struct Params {{\n{fields}}}\n{variable} params: Params;\nconst THREADS = {THREADS}u;"
        ));
    }

    fn native_halves(&self) -> bool {
        self.capabilities.native_halves.get() == Some(&true)
    }

    fn require(&mut self, condition: bool, reason: impl FnOnce() -> String) {
        if !condition {
            self.refusal.get_or_insert_with(reason);
        }
    }

    fn emit(&mut self, item: impl Display) {
        self.text.generated += &format!("{item}\n");
    }
}
