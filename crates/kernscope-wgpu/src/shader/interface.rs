//! What an entry point needs from its caller, found by reflection.

use kernscope_tensor::{Result, bail, error};
use wgpu::naga::{self, AddressSpace, StorageAccess, TypeInner};

use super::wgsl::Wgsl;

pub(crate) struct Interface {
    pub(crate) entry_point: String,
    pub(crate) workgroup_size: [u32; 3],
    /// Only those that the entry point uses.
    pub(crate) buffers: Vec<UsedBuffer>,
    pub(crate) immediate_size: u32,
}

pub(crate) struct UsedBuffer {
    pub(crate) number: u32,
    pub(crate) access: Access,
    /// The variable's name and where it is declared, for errors.
    pub(crate) declaration: String,
    /// The fewest bytes that can be bound.
    pub(crate) min_size: u64,
    /// The one scalar type of which the buffer is a run without gaps, if it is that.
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
    pub(crate) fn of(
        label: &str,
        shader: &Wgsl,
        entry_point: Option<&str>,
        capabilities: naga::valid::Capabilities,
    ) -> Result<Self> {
        let (module, info) = shader.parse(label, capabilities)?;
        let in_shader = |error: kernscope_tensor::Error| {
            error.at(format_args!(
                "the shader '{}' ({})",
                label.escape_debug(),
                shader.place(None)
            ))
        };
        let index = find_entry_point(&module, entry_point).map_err(in_shader)?;
        let entry = &module.entry_points[index];
        if entry
            .workgroup_size_overrides
            .is_some_and(|sizes| sizes.iter().any(Option::is_some))
        {
            return Err(in_shader(error!(
                Shader,
                "its workgroup size must be constant, not an override"
            )));
        }
        let entry_point = entry.name.clone();
        let workgroup_size = entry.workgroup_size;
        let mut interface = Self {
            entry_point,
            workgroup_size,
            buffers: Vec::new(),
            immediate_size: 0,
        };
        for (handle, global) in module.global_variables.iter() {
            if !info.get_entry_point(index)[handle].is_empty() {
                let place = shader.place(Some(
                    module
                        .global_variables
                        .get_span(handle)
                        .location(&shader.text),
                ));
                interface.add(&module, global, &place).map_err(in_shader)?;
            }
        }
        Ok(interface)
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
        let access = match global.space {
            _ if binding.group != 0 => bail!(Shader, "{declaration} is not in group 0"),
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

fn find_entry_point(module: &naga::Module, wanted: Option<&str>) -> Result<usize> {
    let entries = || {
        module
            .entry_points
            .iter()
            .enumerate()
            .filter(|(_, e)| e.stage == naga::ShaderStage::Compute)
    };
    let names: Vec<_> = entries().map(|(_, entry)| &entry.name).collect();
    let mut matching = entries().filter(|(_, entry)| wanted.is_none_or(|name| name == entry.name));
    match (matching.next(), matching.next(), wanted) {
        (Some((index, _)), None, _) => Ok(index),
        (Some(_), Some(_), _) => bail!(Shader, "it has the entry points {names:?}; choose one"),
        (None, _, Some(name)) => bail!(
            Shader,
            "it has no compute entry point {name:?}, only {names:?}"
        ),
        (None, _, None) => bail!(Shader, "it has no compute entry point"),
    }
}

fn element(module: &naga::Module, ty: naga::Handle<naga::Type>) -> Option<naga::Scalar> {
    match module.types[ty].inner {
        TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => Some(scalar),
        // Vectors of three are padded to four.
        TypeInner::Vector { size: rows, scalar } | TypeInner::Matrix { rows, scalar, .. } => {
            (rows != naga::VectorSize::Tri).then_some(scalar)
        }
        TypeInner::Array { base, .. } => element(module, base),
        TypeInner::Struct { ref members, .. } if members.len() == 1 => {
            element(module, members[0].ty)
        }
        _ => None,
    }
}
