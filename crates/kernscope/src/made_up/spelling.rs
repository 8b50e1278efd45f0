//! Writes settings in a form that the user can paste.

use kernscope_tensor::Scalar;

use crate::spelling::Spelling;

/// One setting of [`MakeUpOptions`](super::MakeUpOptions), with the name that it is for.
pub(super) enum Setting<'a> {
    Dim(&'a str, usize),
    Shape(&'a str, &'a [usize]),
    Value(&'a str, Vec<Scalar>),
}

impl Spelling {
    /// Settings of one kind must be next to each other.
    pub(super) fn write(self, settings: &[Setting]) -> String {
        match self {
            Self::Flags => {
                let flags: Vec<_> = settings.iter().map(Setting::flag).collect();
                flags.join(" ")
            }
            Self::Keywords | Self::Properties => {
                let joint = if self == Self::Keywords { "=" } else { ": " };
                let mut arguments = Vec::new();
                for of_a_kind in settings.chunk_by(|a, b| a.keyword() == b.keyword()) {
                    let entries: Vec<_> = of_a_kind.iter().map(Setting::entry).collect();
                    let keyword = of_a_kind[0].keyword();
                    arguments.push(format!("{keyword}{joint}{{{}}}", entries.join(", ")));
                }
                arguments.join(", ")
            }
        }
    }

    /// What gives real inputs.
    pub(super) fn real_inputs(self) -> &'static str {
        match self {
            Self::Flags => "--inputs FILE",
            Self::Keywords => "inputs={...}",
            Self::Properties => "an .npz file or tensors",
        }
    }

    /// What sets a named dimension.
    pub(super) fn dim(self) -> &'static str {
        match self {
            Self::Flags => "--dim",
            Self::Keywords | Self::Properties => "of the dims",
        }
    }
}

impl Setting<'_> {
    fn flag(&self) -> String {
        match self {
            Self::Dim(name, size) => format!("--dim {}={size}", quote(name)),
            Self::Shape(name, sizes) => format!("--shape {}={}", quote(name), join(sizes, "x")),
            Self::Value(name, values) => format!("--value {}={}", quote(name), join(values, ",")),
        }
    }

    fn keyword(&self) -> &'static str {
        match self {
            Self::Dim(..) => "dims",
            Self::Shape(..) => "shapes",
            Self::Value(..) => "values",
        }
    }

    /// The setting as an entry of a Python dictionary or a JavaScript object.
    fn entry(&self) -> String {
        match self {
            Self::Dim(name, size) => format!("{name:?}: {size}"),
            Self::Shape(name, sizes) => format!("{name:?}: {sizes:?}"),
            Self::Value(name, values) if values.len() == 1 => format!("{name:?}: {}", values[0]),
            Self::Value(name, values) => format!("{name:?}: [{}]", join(values, ", ")),
        }
    }
}

fn join(numbers: &[impl ToString], separator: &str) -> String {
    let numbers: Vec<_> = numbers.iter().map(ToString::to_string).collect();
    numbers.join(separator)
}

/// A name comes from the model's file, so it must neither run in a shell nor steer a terminal.
fn quote(name: &str) -> String {
    let mut printable = String::new();
    for character in name.chars() {
        if matches!(character, '\'' | '"' | '\\') {
            printable.push(character);
        } else {
            printable.extend(character.escape_debug());
        }
    }
    // Only a NUL cannot be quoted, and that has just been escaped.
    shlex::try_quote(&printable)
        .unwrap_or_default()
        .into_owned()
}
