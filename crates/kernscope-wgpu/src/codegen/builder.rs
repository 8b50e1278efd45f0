//! Collects the files, constants, parameters and bindings of one shader.

use std::fmt::Display;

use kernscope_tensor::{Result, bail};
use minijinja::Value;

use super::{CallBuffer, Shader, ShaderText, WgslFile};
use crate::device::{Capabilities, MatrixUnits};
use crate::shader::Binding;

/// The threads of a workgroup, for kernels with no reason to choose. Every device allows this many.
pub(crate) const THREADS: usize = 256;
/// Sizes stay below this, so that a shader's 32-bit coordinates cannot wrap when they overshoot.
const MAX_SIZE: usize = 1 << 31;
/// The loop iterations that are set aside for the short loops of reductions and of functions.
const ITERATION_MARGIN: usize = 4096;

/// A shader under construction.
///
/// Its methods do not fail if the device cannot do what they ask. The first such reason is kept, and
/// [`ShaderBuilder::dispatch`] returns it as an `Unsupported` error, which declines the call.
pub(crate) struct ShaderBuilder<'a> {
    pub(super) capabilities: &'a Capabilities,
    label: String,
    pub(super) text: ShaderText,
    /// The fields of `params`, with their values.
    pub(super) parameters: Vec<(String, u32)>,
    bindings: Vec<Binding>,
    /// The number of optimisation barriers so far.
    pub(super) barriers: usize,
    pub(super) refusal: Option<String>,
}

impl<'a> ShaderBuilder<'a> {
    /// Starts a shader from the file that has its entry point.
    pub(crate) fn new(capabilities: &'a Capabilities, file: WgslFile) -> Self {
        Self {
            capabilities,
            label: file.name.to_owned(),
            text: ShaderText {
                name: file.name,
                templates: vec![file.text],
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
    /// device that has passed their self-check. Its files get the macros of `matrix_blocks.wgsl`.
    pub(crate) fn use_matrix_units(&mut self, units: MatrixUnits) {
        self.text.uses_matrix_units = true;
        self.variable("MATRIX_SIZE", units.size);
        self.variable("LOADS_FROM_VEC4S", units.loads_from_vec4s);
        self.variable("EMULATED", units.are_emulated);
    }

    /// States that the threads of a subgroup share workgroup memory with only a subgroup barrier between them.
    /// Beside cooperative matrices, that has a self-check of its own.
    pub(crate) fn use_subgroup_barriers(&mut self) {
        let features = self.capabilities.features;
        self.require(features.contains(wgpu::Features::SUBGROUP_BARRIER), || {
            "it needs subgroup barriers".to_owned()
        });
        self.text.uses_subgroup_barriers = true;
    }

    /// Appends a file that several kernels share.
    pub(crate) fn include(&mut self, file: WgslFile) {
        self.text.templates.push(file.text);
    }

    /// Defines a variable that only the templates see. Each value is a shader of its own.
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

    /// Defines another name for a WGSL type.
    pub(crate) fn alias(&mut self, name: &str, ty: impl Display) {
        self.emit(format_args!("alias {name} = {ty};"));
    }

    /// Passes a size at run time, and returns the WGSL that reads it: `params.name`.
    pub(crate) fn size(&mut self, name: impl Display, value: usize) -> String {
        self.coordinate_reaches(value);
        self.word(name, value as u32)
    }

    /// Passes any 32 bits at run time, and returns the WGSL that reads them: `params.name`.
    pub(crate) fn word(&mut self, name: impl Display, value: u32) -> String {
        self.parameters.push((name.to_string(), value));
        format!("params.{name}")
    }

    /// States a value that one of the shader's 32-bit coordinates may reach.
    pub(crate) fn coordinate_reaches(&mut self, value: usize) {
        self.require(value < MAX_SIZE, || {
            format!("a size of {value} is past the limit of 2^31")
        });
    }

    /// States the most loop iterations that one thread makes, since some drivers limit them.
    pub(crate) fn longest_loop(&mut self, iterations: usize) {
        let limit = self.capabilities.max_iterations;
        self.require(iterations.saturating_add(ITERATION_MARGIN) <= limit, || {
            format!("this driver ends loops after {limit} rounds")
        });
    }

    /// Declares `name` as an array of `element`, which the shader only reads.
    pub(crate) fn bind_readable(
        &mut self,
        name: &str,
        buffer: CallBuffer,
        element: &str,
        bytes: usize,
    ) {
        self.bind("read", name, buffer, element, bytes);
    }

    /// Declares `name` as an array of `element`, which the shader may write.
    pub(crate) fn bind_writable(
        &mut self,
        name: &str,
        buffer: CallBuffer,
        element: &str,
        bytes: usize,
    ) {
        self.bind("read_write", name, buffer, element, bytes);
    }

    /// Ends the shader. In it, `workgroup_number` counts from 0 to at least `workgroups`.
    pub(crate) fn dispatch(mut self, workgroups: usize) -> Result<Shader> {
        let limits = &self.capabilities.limits;
        let max_side = limits.max_compute_workgroups_per_dimension as usize;
        let max_buffers = limits.max_storage_buffers_per_shader_stage as usize;
        let height = workgroups.div_ceil(max_side).max(1);
        let width = workgroups.div_ceil(height);
        self.require(height <= max_side, || {
            format!("{workgroups} workgroups are past the device's limit")
        });
        self.require(self.bindings.len() <= max_buffers, || {
            format!("the device binds {max_buffers} buffers")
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
            parameters: self.parameters.iter().map(|(_, value)| *value).collect(),
            workgroups: [width as u32, height as u32, 1],
        })
    }

    /// Ends a shader that has a thread for each of `threads` items, and [`THREADS`] threads to a workgroup. It finds
    /// its item with `thread_number`, and their number in `params.threads`.
    pub(crate) fn dispatch_threads(mut self, threads: usize) -> Result<Shader> {
        self.size("threads", threads);
        self.dispatch(threads.div_ceil(THREADS))
    }

    fn bind(&mut self, access: &str, name: &str, buffer: CallBuffer, element: &str, bytes: usize) {
        let number = self.bindings.len() as u32;
        let limit = self.capabilities.chunk_bytes as u64;
        // A last vec4 is moved whole, even if the tensor ends inside it. The widest has 32 bytes.
        let size = (bytes as u64).max(1).next_multiple_of(32);
        self.require(size <= limit, || {
            format!("{bytes} bytes are past the device's limit of {limit} for a binding")
        });
        self.bindings.push(Binding {
            number,
            buffer,
            size,
        });
        self.emit(format_args!(
            "@group(0) @binding({number}) var<storage, {access}> {name}: array<{element}>;"
        ));
    }

    /// Parameters are immediates if the device has those and they fit, and otherwise a uniform buffer.
    fn declare_parameters(&mut self) {
        let mut fields = String::new();
        for (name, _) in &self.parameters {
            fields += &format!("    {name}: u32,\n");
        }
        let has_immediates = self
            .capabilities
            .features
            .contains(wgpu::Features::IMMEDIATES);
        let max_bytes = self.capabilities.limits.max_immediate_size as usize;
        let variable = if has_immediates && 4 * self.parameters.len() <= max_bytes {
            "var<immediate>".to_owned()
        } else {
            format!("@group(0) @binding({}) var<uniform>", self.bindings.len())
        };
        self.emit(format_args!(
            "struct Params {{\n{fields}}}\n{variable} params: Params;\nconst THREADS = {THREADS}u;"
        ));
    }

    /// Whether the driver has been seen to convert to `f16` exactly.
    pub(super) fn native_halves(&self) -> bool {
        self.capabilities.native_halves.get() == Some(&true)
    }

    /// Declines the call for `reason` unless `condition` holds.
    pub(super) fn require(&mut self, condition: bool, reason: impl FnOnce() -> String) {
        if !condition {
            self.refusal.get_or_insert_with(reason);
        }
    }

    /// Appends a declaration to the generated code.
    pub(super) fn emit(&mut self, item: impl Display) {
        self.text.generated += &format!("{item}\n");
    }
}
