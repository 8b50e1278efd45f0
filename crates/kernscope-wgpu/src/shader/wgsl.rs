//! WGSL text, and its validation through naga.

use std::{path::Path, sync::Arc};

use kernscope_platform::files;
use kernscope_tensor::{Error, Result, error};
use naga::{front::wgsl, valid};

/// The text of a shader, and the name of the file that it is from, which errors point into.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Wgsl {
    file: Arc<str>,
    pub(super) text: Arc<str>,
}

impl Wgsl {
    /// Wraps text, such as that of `include_str!`.
    pub fn new(file: &str, text: &str) -> Self {
        // Some editors start a file with a byte order mark, which is not WGSL.
        Self {
            file: file.into(),
            text: text.trim_start_matches('\u{feff}').into(),
        }
    }

    /// Reads a UTF-8 file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let file = path.as_ref().to_string_lossy();
        let text = files::read_to_string(&path)
            .map_err(|cause| Error::from(cause).at(printable(&file)))?;
        Ok(Self::new(&file, &text))
    }

    /// The file's name without its folder and extension.
    pub(crate) fn stem(&self) -> String {
        Path::new(&*self.file)
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    /// What errors call the shader.
    pub(super) fn describe(&self, label: &str) -> String {
        format!(
            "the shader '{}' ({})",
            label.escape_debug(),
            self.place(None)
        )
    }

    /// `file:line:column` for a location in the text, or just the file if the location is unknown.
    pub(super) fn place(&self, location: Option<naga::SourceLocation>) -> String {
        let file = printable(&self.file);
        match location {
            Some(location) => format!("{file}:{}:{}", location.line_number, location.line_position),
            None => file,
        }
    }

    /// Parses and validates the text.
    pub(crate) fn parse(
        &self,
        label: &str,
        capabilities: valid::Capabilities,
    ) -> Result<(naga::Module, valid::ModuleInfo)> {
        let module = self.parse_without_validating(label, capabilities)?;
        let validated =
            valid::Validator::new(valid::ValidationFlags::all(), capabilities).validate(&module);
        let info = validated.map_err(|fault| {
            // The spans narrow from the whole function down to the expression at fault.
            let location = fault
                .spans()
                .last()
                .map(|(span, _)| span.location(&self.text));
            let report = fault.emit_to_string_with_path(&self.text, &self.file);
            self.compile_error(label, location, &report)
        })?;
        Ok((module, info))
    }

    pub(super) fn parse_without_validating(
        &self,
        label: &str,
        capabilities: valid::Capabilities,
    ) -> Result<naga::Module> {
        let options = wgsl::Options {
            capabilities,
            ..wgsl::Options::new()
        };
        let parsed = wgsl::Frontend::new_with_options(options).parse(&self.text);
        parsed.map_err(|fault| {
            let report = fault.emit_to_string_with_path(&self.text, &self.file);
            self.compile_error(label, fault.location(&self.text), &report)
        })
    }

    fn compile_error(
        &self,
        label: &str,
        location: Option<naga::SourceLocation>,
        report: &str,
    ) -> Error {
        let label = label.escape_debug();
        let place = self.place(location);
        let report = printable(report.trim_end());
        error!(
            Shader,
            "the shader '{label}' does not compile: {place}\n{report}"
        )
    }
}

/// Checks a shader as a device with these features would, with no GPU present.
///
/// The error has the label, the file, line and column, and the lines at fault.
pub fn validate(label: &str, shader: &Wgsl, features: wgpu::Features) -> Result<()> {
    shader.parse(label, capabilities(features, wgpu::DownlevelFlags::all()))?;
    Ok(())
}

/// What naga allows in a shader for a device with these features.
pub(super) fn capabilities(
    features: wgpu::Features,
    downlevel: wgpu::DownlevelFlags,
) -> valid::Capabilities {
    wgpu_naga_bridge::features_to_naga_capabilities(features, downlevel)
}

/// The text without the control characters that a terminal would obey. Lines and backslashes stay.
fn printable(text: &str) -> String {
    text.replace('\r', "").replace(
        |c: char| c.is_control() && !matches!(c, '\n' | '\t'),
        "\u{fffd}",
    )
}
