//! The kernels, techniques and features that a user has turned off.

use std::collections::BTreeSet;

use kernscope_tensor::{Result, bail};

use super::adapter;

/// A fast path within kernels or a way to time them, which a user can turn off.
#[derive(Clone, Copy)]
pub(crate) enum Technique {
    /// Taking timestamps as the device gives them. Without it they are rounded as in a browser.
    FineTimestamps,
    /// Converting to `f16` with the driver's instruction.
    NativeHalves,
    /// Copying operands to scratch memory with aligned rows.
    Padding,
    /// Dividing the sums of a matmul among several workgroups.
    SplitK,
    /// Unpacking quantised weights to scratch memory.
    Unpacking,
}

impl Technique {
    const ALL: [Self; 5] = [
        Self::FineTimestamps,
        Self::NativeHalves,
        Self::Padding,
        Self::SplitK,
        Self::Unpacking,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::FineTimestamps => "fine_timestamps",
            Self::NativeHalves => "native_halves",
            Self::Padding => "padding",
            Self::SplitK => "slices",
            Self::Unpacking => "unpacking",
        }
    }
}

/// The names that are off. Case does not matter, and a space or a hyphen counts as an underscore.
#[derive(Clone, Debug, Default)]
pub(crate) struct Switches {
    off: BTreeSet<String>,
}

impl Switches {
    pub(crate) fn turn_off(&mut self, name: &str) {
        self.off.insert(canonical(name));
    }

    /// Whether the kernel or feature of this name is off.
    pub(crate) fn is_off(&self, name: &str) -> bool {
        !self.off.is_empty() && self.off.contains(&canonical(name))
    }

    pub(crate) fn allows(&self, technique: Technique) -> bool {
        !self.is_off(technique.name())
    }

    pub(crate) fn names_off(&self) -> impl Iterator<Item = String> {
        self.off.iter().cloned()
    }

    /// The names that can change a kernel's shaders on a device with these features: the techniques, and then the
    /// features.
    pub(crate) fn within_kernels(features: wgpu::Features) -> impl Iterator<Item = String> {
        let techniques = Technique::ALL.map(Technique::name).into_iter();
        let features = adapter::feature_names(features - adapter::TIMESTAMPS);
        techniques.chain(features).map(canonical)
    }

    /// Refuses a name that is none of these kernels, no technique and no feature. A misspelt name would leave on
    /// what the user believes to be off.
    pub(crate) fn check(&self, kernel_names: impl Iterator<Item = &'static str>) -> Result<()> {
        let techniques = Technique::ALL.map(Technique::name);
        let kernels = sorted(kernel_names.chain(techniques));
        let features = sorted(adapter::feature_names(wgpu::Features::all()));
        for name in &self.off {
            if !kernels.contains(name) && !features.contains(name) {
                bail!(
                    Invalid,
                    "there is nothing called '{}' to disable; the kernels are {}; the features are {}",
                    name.escape_debug(),
                    kernels.join(", "),
                    features.join(", "),
                );
            }
        }
        Ok(())
    }
}

fn sorted(names: impl Iterator<Item = &'static str>) -> Vec<String> {
    let mut names: Vec<_> = names.map(canonical).collect();
    names.sort();
    names
}

fn canonical(name: &str) -> String {
    name.to_lowercase().replace([' ', '-'], "_")
}
