//! What kernels may assume of a device.

use std::sync::OnceLock;

use wgpu::Features;

use super::compute_units;
use super::subgroups::{MatrixUnits, SubgroupSizes};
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
    /// A kernel may rely on these: its launch plan is declined for it if the driver fails the self-check.
    pub(crate) matrix_units: Option<MatrixUnits>,
    pub(crate) subgroup_sizes: SubgroupSizes,
    /// Whether the device has subgroups, and fills them with consecutive threads. It is tried before the first
    /// kernel that could use them.
    pub(crate) consecutive_lanes: OnceLock<bool>,
    /// Whether the driver's own conversion to `f16` is exact. It is tried before the first kernel on that type.
    pub(crate) native_halves: OnceLock<bool>,
    /// About how many workgroups make progress at once. It is the same in every run.
    pub(crate) compute_units: usize,
    /// The loop iterations after which the driver silently ends an invocation's loops.
    pub(crate) max_iterations: usize,
    pub(crate) switches: Switches,
}

impl Capabilities {
    pub(crate) fn new(adapter: &wgpu::Adapter, device: &wgpu::Device, switches: Switches) -> Self {
        let info = super::adapter::info(device);
        let features = device.features();
        let limits = device.limits();
        let max_binding = limits
            .max_storage_buffer_binding_size
            .min(limits.max_buffer_size)
            // This matters in WebAssembly, where a sum of two sizes must fit 32 bits.
            .min(isize::MAX as u64);
        let whole_grains = (max_binding / GRAIN).max(1);
        Self {
            features,
            limits,
            chunk_bytes: (whole_grains * GRAIN) as usize,
            matrix_units: MatrixUnits::of(adapter, features),
            subgroup_sizes: SubgroupSizes::of(&info),
            consecutive_lanes: OnceLock::new(),
            native_halves: OnceLock::new(),
            compute_units: compute_units::count(adapter, &info),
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
            self.subgroup_sizes.min
        } else {
            1
        }
    }
}
