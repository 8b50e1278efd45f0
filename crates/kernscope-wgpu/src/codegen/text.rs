//! The text of a shader, before its templates are expanded.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use kernscope_tensor::{Result, error};
use minijinja::{Environment, UndefinedBehavior, Value, context, filters, functions};

use crate::shader::Wgsl;

/// Has only the filters and functions that shaders use, since all of Jinja's would add much to the browser's download.
static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut jinja = Environment::empty();
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.add_function("range", functions::range);
    jinja.add_filter("int", filters::int);
    jinja.add_filter("length", filters::length);
    jinja.add_filter("max", filters::max);
    jinja.add_filter("min", filters::min);
    jinja.add_filter("reverse", filters::reverse);
    jinja.add_filter("upper", filters::upper);
    jinja
});

/// A `.wgsl` file that is built into the crate. It may be a Jinja template.
#[derive(Clone, Copy)]
pub(crate) struct WgslFile {
    /// The file's name, without its extension.
    pub(crate) name: &'static str,
    pub(crate) text: &'static str,
}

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

impl WgslFile {
    /// Whether the file has a function of this name.
    pub(super) fn defines(self, function: &str) -> bool {
        self.text.contains(&format!("fn {function}("))
    }
}

/// Everything that a shader's text is made from. Pipelines are cached by it, so nothing that specialises a
/// shader can be missing from the key, and a shader that is already compiled is not expanded again.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct ShaderText {
    /// The name of the kernel's file, which errors show.
    pub(super) name: &'static str,
    /// The kernel's file, then the files that it shares with other kernels.
    pub(super) templates: Vec<&'static str>,
    /// What those templates can read.
    pub(super) variables: BTreeMap<&'static str, Value>,
    /// The constants, bindings and functions that were generated for the call.
    pub(super) generated: String,
    /// The types for which `integers.wgsl` is appended.
    pub(super) integer_types: BTreeSet<String>,
    /// Whether `pairs.wgsl` is appended.
    pub(super) has_pairs: bool,
    /// Whether `doubles.wgsl` is appended.
    pub(super) has_doubles: bool,
    /// Whether `narrow.wgsl` is appended.
    pub(super) has_narrow_types: bool,
    /// Whether `subnormals.wgsl` is appended.
    pub(super) keeps_subnormals: bool,
    /// Whether the driver converts to `f16`. Otherwise `halves.wgsl` does that with integers.
    pub(super) native_halves: bool,
    /// Whether a generated binding is an array of `f16`.
    pub(super) binds_halves: bool,
    /// Whether the shader may use cooperative matrices.
    pub(crate) uses_matrix_units: bool,
    /// Whether the shader relies on subgroup barriers.
    pub(super) uses_subgroup_barriers: bool,
}

impl ShaderText {
    /// The whole shader: the kernel's files, then the generated code, then the library of functions.
    pub(crate) fn expand(&self) -> Result<Wgsl> {
        let mut parts = self.specific_parts()?;
        parts.extend(self.library()?);
        let text = self.directives() + &parts.join("\n\n");
        Ok(Wgsl::new(&format!("{}.wgsl", self.name), &text))
    }

    /// The parts that are particular to this kernel and call.
    pub(crate) fn specific_parts(&self) -> Result<Vec<String>> {
        let macros = if self.uses_matrix_units {
            wgsl!("matrix_blocks").text
        } else {
            ""
        };
        let mut parts = Vec::new();
        for template in &self.templates {
            let source = format!("{macros}{template}");
            parts.push(self.render(&source, self.variables.clone().into())?);
        }
        parts.push(self.generated.clone());
        Ok(parts)
    }

    /// The files of functions that any shader may call.
    pub(crate) fn library(&self) -> Result<Vec<String>> {
        let mut files = vec![
            wgsl!("grid"),
            wgsl!("loads"),
            wgsl!("packing"),
            wgsl!("floats"),
        ];
        let mut float_types = vec!["f32"];
        if self.has_narrow_types {
            files.push(wgsl!("narrow"));
        }
        if self.keeps_subnormals {
            files.push(wgsl!("subnormals"));
        }
        if self.has_doubles {
            files.push(wgsl!("doubles"));
            float_types.push("f64");
        }
        let mut parts: Vec<_> = files.iter().map(|file| file.text.to_owned()).collect();
        for ty in &self.integer_types {
            let variables = context!(T => ty, FLOATS => float_types.clone());
            parts.push(self.render(wgsl!("integers").text, variables)?);
        }
        if self.has_pairs {
            parts.push(self.render(wgsl!("pairs").text, context!())?);
        }
        let variables = context!(NATIVE => self.native_halves);
        parts.push(self.render(wgsl!("halves").text, variables)?);
        Ok(parts)
    }

    /// A directive must come first. These share the file's first line, so that no line's number changes.
    fn directives(&self) -> String {
        let mut directives = String::new();
        if self.has_doubles {
            directives += "enable wgpu_f64; ";
        }
        if self.binds_halves {
            directives += "enable f16; ";
        }
        directives
    }

    fn render(&self, template: &str, variables: Value) -> Result<String> {
        JINJA
            .render_str(template, variables)
            .map_err(|cause| error!(Shader, "{}.wgsl: {cause}", self.name))
    }
}
