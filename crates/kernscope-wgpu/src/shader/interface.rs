//! What an entry point needs from its caller, found by reflection.

use kernscope_tensor::{Result, bail};
use naga::compact::{KeepUnused, compact};
use naga::{AddressSpace, StorageAccess, TypeInner};

use super::wgsl::Wgsl;

/// The workgroup size and the resources of one compute entry point.
pub(crate) struct Interface {
    pub(crate) entry_point: String,
    pub(crate) workgroup_size: [u32; 3],
    /// Only those that the entry point uses.
    pub(crate) buffers: Vec<UsedBuffer>,
    pub(crate) immediate_size: u32,
}

/// A buffer of group 0 that an entry point uses.
pub(crate) struct UsedBuffer {
    pub(crate) number: u32,
    pub(crate) access: Access,
    /// The variable's name and where it is declared, for errors.
    pub(crate) declaration: String,
    /// The fewest bytes that can be bound.
    pub(crate) min_size: u64,
    /// The scalar type of the buffer, if it holds only scalars of one type with no padding between them.
    pub(crate) element: Option<naga::Scalar>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    Uniform,
}

impl Interface {
    /// Validates a shader and reflects on the named compute entry point, or else on its only one.
    ///
    /// A browser validates each shader that it is given, so WebAssembly does without naga's validator and its size.
    pub(crate) fn of(
        label: &str,
        shader: &Wgsl,
        entry_point: Option<&str>,
        capabilities: naga::valid::Capabilities,
    ) -> Result<Self> {
        let module = if cfg!(target_family = "wasm") {
            shader.parse_without_validating(label, capabilities)?
        } else {
            shader.parse(label, capabilities)?.0
        };
        Self::reflect(shader, module, entry_point).map_err(|error| error.at(shader.describe(label)))
    }

    fn reflect(shader: &Wgsl, mut module: naga::Module, entry_point: Option<&str>) -> Result<Self> {
        let index = find_entry_point(&module, entry_point)?;
        // This leaves only the variables that the entry point uses.
        module.entry_points = vec![module.entry_points.swap_remove(index)];
        compact(&mut module, KeepUnused::No);

        let entry = &module.entry_points[0];
        if let Some(overrides) = entry.workgroup_size_overrides
            && overrides.iter().any(Option::is_some)
        {
            bail!(
                Shader,
                "its workgroup size must be constant, not an override"
            );
        }
        let mut interface = Self {
            entry_point: entry.name.clone(),
            workgroup_size: entry.workgroup_size,
            buffers: Vec::new(),
            immediate_size: 0,
        };
        for (handle, global) in module.global_variables.iter() {
            let span = module.global_variables.get_span(handle);
            let place = shader.place(Some(span.location(&shader.text)));
            interface.add(&module, global, &place)?;
        }
        Ok(interface)
    }

    /// Whether the entry point uses the binding of this number.
    pub(crate) fn uses(&self, number: u32) -> bool {
        self.buffers.iter().any(|buffer| buffer.number == number)
    }

    pub(crate) fn uniform(&self) -> Option<&UsedBuffer> {
        self.buffers
            .iter()
            .find(|buffer| buffer.access == Access::Uniform)
    }

    fn add(
        &mut self,
        module: &naga::Module,
        global: &naga::GlobalVariable,
        place: &str,
    ) -> Result<()> {
        let declaration = format!(
            "'{}' at {place}",
            global.name.as_deref().unwrap_or_default()
        );
        let size = module.types[global.ty].inner.size(module.to_ctx());
        let Some(binding) = &global.binding else {
            if global.space == AddressSpace::Immediate {
                self.immediate_size = size;
            }
            return Ok(());
        };
        if binding.group != 0 {
            bail!(Shader, "{declaration} is not in group 0");
        }
        let access = match global.space {
            AddressSpace::Storage { access } if access.contains(StorageAccess::STORE) => {
                Access::Write
            }
            AddressSpace::Storage { .. } => Access::Read,
            AddressSpace::Uniform => Access::Uniform,
            _ => bail!(Shader, "{declaration} is not a buffer"),
        };
        let element = element(module, global.ty);
        self.buffers.push(UsedBuffer {
            number: binding.binding,
            access,
            declaration,
            min_size: size.into(),
            element,
        });
        Ok(())
    }
}

/// The index of the named compute entry point, or else of the only one.
fn find_entry_point(module: &naga::Module, wanted: Option<&str>) -> Result<usize> {
    let mut indices = Vec::new();
    let mut names = Vec::new();
    for (index, entry) in module.entry_points.iter().enumerate() {
        if entry.stage == naga::ShaderStage::Compute {
            if wanted == Some(&entry.name) {
                return Ok(index);
            }
            indices.push(index);
            names.push(&entry.name);
        }
    }
    if let Some(name) = wanted {
        bail!(
            Shader,
            "it has no compute entry point {name:?}, only {names:?}"
        );
    }
    match indices[..] {
        [] => bail!(Shader, "it has no compute entry point"),
        [only] => Ok(only),
        _ => bail!(Shader, "it has the entry points {names:?}; choose one"),
    }
}

/// See [`UsedBuffer::element`].
fn element(module: &naga::Module, ty: naga::Handle<naga::Type>) -> Option<naga::Scalar> {
    match module.types[ty].inner {
        TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => Some(scalar),
        // Vectors of three are padded to four.
        TypeInner::Vector {
            size: naga::VectorSize::Tri,
            ..
        }
        | TypeInner::Matrix {
            rows: naga::VectorSize::Tri,
            ..
        } => None,
        TypeInner::Vector { scalar, .. } | TypeInner::Matrix { scalar, .. } => Some(scalar),
        TypeInner::Array { base, .. } => element(module, base),
        TypeInner::Struct { ref members, .. } if members.len() == 1 => {
            element(module, members[0].ty)
        }
        _ => None,
    }
}
