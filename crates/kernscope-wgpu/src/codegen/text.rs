//! The text of a shader, before its templates are expanded.

use std::collections::{BTreeMap, BTreeSet};

use kernscope_tensor::{Result, error};
use minijinja::{Environment, UndefinedBehavior, Value, context};

use super::wgsl;
use crate::shader::Wgsl;

/// Everything that a shader's text is made from. Pipelines are cached by it, so nothing that specialises a
/// shader can be missing from the key, and a shader that is already compiled is not expanded again.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct ShaderText {
    pub(super) name: &'static str,
    /// The kernel's file, then the files that it shares with other kernels.
    pub(super) templates: Vec<&'static str>,
    pub(super) variables: BTreeMap<&'static str, Value>,
    pub(super) generated: String,
    pub(super) integer_types: BTreeSet<String>,
    pub(super) has_doubles: bool,
    /// Whether the driver converts to `f16`, and whether a generated buffer has that type.
    pub(super) native_halves: bool,
    pub(super) binds_halves: bool,
    /// Whether the shader may use cooperative matrices.
    pub(crate) uses_matrix_units: bool,
}

impl ShaderText {
    pub(crate) fn expand(&self) -> Result<Wgsl> {
        let mut jinja = Environment::new();
        let file = format!("{}.wgsl", self.name);
        jinja.set_undefined_behavior(UndefinedBehavior::Strict);
        let render = |template, variables: Value| {
            jinja
                .render_str(template, variables)
                .map_err(|cause| error!(Shader, "{file}: {cause}"))
        };
        let files = self
            .templates
            .iter()
            .map(|template| render(template, self.variables.clone().into()));
        let floats: &[&str] = if self.has_doubles {
            &["f32", "f64"]
        } else {
            &["f32"]
        };
        let integers = self.integer_types.iter();
        let integers = integers.map(|ty| {
            render(
                wgsl!("integers").1,
                context!(T => ty, FLOATS => floats.to_vec()),
            )
        });
        let halves = render(wgsl!("halves").1, context!(NATIVE => self.native_halves));
        let plain = [
            &self.generated,
            wgsl!("grid").1,
            wgsl!("packing").1,
            wgsl!("floats").1,
        ];
        let plain = plain
            .into_iter()
            .chain(self.has_doubles.then_some(wgsl!("doubles").1));
        let parts = files
            .chain(plain.map(|text| Ok(text.to_owned())))
            .chain(integers)
            .chain([halves]);
        // A directive must come first. It shares the file's first line, so that no line's number changes.
        let directives = [
            (self.has_doubles, "enable wgpu_f64; "),
            (self.binds_halves, "enable f16; "),
        ];
        let directive: String = directives
            .iter()
            .filter(|(needed, _)| *needed)
            .map(|(_, text)| *text)
            .collect();
        Ok(Wgsl::new(
            &file,
            &format!(
                "{directive}{}",
                parts.collect::<Result<Vec<_>>>()?.join("\n\n")
            ),
        ))
    }
}
