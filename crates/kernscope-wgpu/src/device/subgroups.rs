//! A device's subgroups, and the matrix units that they work with.

use wgpu::{AdapterInfo, Backend, CooperativeScalarType, DeviceType, Features};

/// The sides of the cooperative matrices that WGSL has, best first.
const MATRIX_SIZES: [u32; 2] = [16, 8];

/// The bounds on the threads of a subgroup. Where they differ, the driver chooses a size for each shader.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SubgroupSizes {
    pub(crate) min: usize,
    pub(crate) max: usize,
}

impl SubgroupSizes {
    pub(crate) const fn fixed(size: usize) -> Self {
        Self {
            min: size,
            max: size,
        }
    }

    pub(super) fn of(info: &AdapterInfo) -> Self {
        // wgpu gives every Metal device the bounds 4 and 64. Apple's own chips always have 32.
        let is_apple_chip = info.name.starts_with("Apple M") || info.name.starts_with("Apple A");
        if info.backend == Backend::Metal && is_apple_chip {
            return Self::fixed(32);
        }
        Self {
            min: info.subgroup_min_size as usize,
            max: info.subgroup_max_size as usize,
        }
    }
}

/// The cooperative matrices with which a subgroup multiplies `f16` into `f32`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct MatrixUnits {
    /// The rows and columns of a matrix: 16, or 8 as on Apple's GPUs.
    pub(crate) size: usize,
    /// Whether a matrix can be loaded from an array of vec4s. Metal takes only a pointer to scalars.
    pub(crate) loads_from_vec4s: bool,
    /// Whether they are those of Mesa's software driver, which only tests use. See `matrix_blocks.wgsl`.
    pub(crate) are_emulated: bool,
}

impl MatrixUnits {
    /// The adapter's matrix units, if a device with these features can use them.
    pub(super) fn of(adapter: &wgpu::Adapter, features: Features) -> Option<Self> {
        let needed =
            Features::EXPERIMENTAL_COOPERATIVE_MATRIX | Features::SHADER_F16 | Features::SUBGROUP;
        let info = adapter.get_info();
        // A software driver takes many seconds to compile a cooperative kernel, and has nothing to gain from it.
        let are_emulated = info.device_type == DeviceType::Cpu;
        if !features.contains(needed) || (are_emulated && !tests_emulated_matrices()) {
            return None;
        }
        let shapes = adapter.cooperative_matrix_properties();
        let has_size = |size: u32| {
            shapes.iter().any(|shape| {
                [shape.m_size, shape.n_size, shape.k_size] == [size; 3]
                    && shape.ab_type == CooperativeScalarType::F16
                    && shape.cr_type == CooperativeScalarType::F32
            })
        };
        let size = MATRIX_SIZES.into_iter().find(|&size| has_size(size))?;
        Some(Self {
            size: size as usize,
            loads_from_vec4s: info.backend == Backend::Vulkan,
            are_emulated,
        })
    }
}

/// Whether these are the crate's own tests, as `cargo xtask matrices` runs them.
fn tests_emulated_matrices() -> bool {
    cfg!(test) && std::env::var_os("EMULATED_MATRICES").is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_apples_own_chips_have_a_known_size_on_metal() {
        let sizes = |name: &str| {
            SubgroupSizes::of(&AdapterInfo {
                name: name.to_owned(),
                subgroup_min_size: 4,
                subgroup_max_size: 64,
                ..AdapterInfo::new(DeviceType::IntegratedGpu, Backend::Metal)
            })
        };
        assert_eq!(sizes("Apple M3 Pro"), SubgroupSizes::fixed(32));
        for name in ["AMD Radeon Pro 5500M", "Apple Paravirtual device"] {
            assert_eq!(sizes(name), SubgroupSizes { min: 4, max: 64 });
        }
    }
}
