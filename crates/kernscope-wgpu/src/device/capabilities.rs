//! What kernels may assume of a device.

use std::sync::OnceLock;

use wgpu::{CooperativeScalarType, DeviceType, Features};

use super::switches::Switches;

/// The sizes of all buffers are multiples of this. Kernels rely on it to move a last, partial
/// vec4 whole.
pub(crate) const GRAIN: u64 = 256;

/// The facts from which kernels are chosen and specialised. They hold no device, so the shaders for any
/// GPU can be generated and validated on any machine.
#[derive(Clone, Debug)]
pub(crate) struct Capabilities {
    pub(crate) features: Features,
    pub(crate) limits: wgpu::Limits,
    /// The most that one buffer can hold and a kernel can bind. A larger tensor lies in several such chunks.
    pub(crate) chunk_bytes: usize,
    /// The size of a subgroup, if it is fixed and can multiply 16×16 `f16` matrices into `f32`. A kernel may rely
    /// on this: its launch plan is declined for it if the driver fails the self-check.
    pub(crate) matrix_subgroup: Option<usize>,
    /// The fewest threads of a subgroup.
    pub(crate) min_subgroup_size: usize,
    /// Whether the device has subgroups, and fills them with consecutive threads. It is tried before the first
    /// kernel that could use them.
    pub(crate) consecutive_lanes: OnceLock<bool>,
    /// Whether the driver's own conversion to `f16` is exact. It is tried before the first kernel on that type.
    pub(crate) native_halves: OnceLock<bool>,
    /// About how many workgroups make progress at once. No API tells, so it is a guess by kind of device.
    pub(crate) compute_units: usize,
    /// The loop iterations after which the driver silently ends an invocation's loops.
    pub(crate) max_iterations: usize,
    pub(crate) switches: Switches,
}

impl Capabilities {
    pub(crate) fn new(adapter: &wgpu::Adapter, device: &wgpu::Device, switches: Switches) -> Self {
        let info = adapter.get_info();
        let features = device.features();
        let limits = device.limits();
        let max_binding = limits
            .max_storage_buffer_binding_size
            .min(limits.max_buffer_size);
        let whole_grains = (max_binding / GRAIN).max(1);
        Self {
            features,
            limits,
            chunk_bytes: (whole_grains * GRAIN) as usize,
            matrix_subgroup: matrix_subgroup(adapter, features),
            min_subgroup_size: info.subgroup_min_size as usize,
            consecutive_lanes: OnceLock::new(),
            native_halves: OnceLock::new(),
            compute_units: match info.device_type {
                DeviceType::DiscreteGpu => 128,
                DeviceType::Cpu => 8,
                _ => 16,
            },
            max_iterations: if info.driver == "llvmpipe" {
                65_535
            } else {
                usize::MAX
            },
            switches,
        }
    }

    /// How many consecutive threads are known to be able to exchange values by shuffles.
    pub(crate) fn shuffle_width(&self) -> usize {
        if self.consecutive_lanes.get() == Some(&true) {
            self.min_subgroup_size
        } else {
            1
        }
    }
}

/// See [`Capabilities::matrix_subgroup`].
fn matrix_subgroup(adapter: &wgpu::Adapter, features: Features) -> Option<usize> {
    let info = adapter.get_info();
    let needed =
        Features::EXPERIMENTAL_COOPERATIVE_MATRIX | Features::SHADER_F16 | Features::SUBGROUP;
    if !features.contains(needed) || info.subgroup_min_size != info.subgroup_max_size {
        return None;
    }
    let has_shape = adapter.cooperative_matrix_properties().iter().any(|shape| {
        [shape.m_size, shape.n_size, shape.k_size] == [16; 3]
            && shape.ab_type == CooperativeScalarType::F16
            && shape.cr_type == CooperativeScalarType::F32
    });
    has_shape.then_some(info.subgroup_max_size as usize)
}
