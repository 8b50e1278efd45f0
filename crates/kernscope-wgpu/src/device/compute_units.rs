//! Finds out how many compute units a GPU has: NVIDIA's multiprocessors, AMD's compute units, Apple's and Intel's cores.
//!
//! wgpu does not tell. Timing a probe would delay the first result, and make a schedule and so its rounding depend on
//! noise. So the driver is asked where it can be, and otherwise the number is estimated from the adapter's description.

use wgpu::{AdapterInfo, DeviceType};

const NVIDIA: u32 = 0x10de;

/// The count keeps this many leading bits. Sizes of work are mostly powers of two, and 128 workgroups should count as
/// filling a GPU with 132 units.
const SIGNIFICANT_BITS: u32 = 4;

pub(super) fn count(adapter: &wgpu::Adapter, info: &AdapterInfo) -> usize {
    let reported = reported_by_vulkan(adapter).filter(|&units| units > 0);
    round_down(reported.unwrap_or_else(|| estimate(info))) as usize
}

fn round_down(units: u32) -> u32 {
    let dropped_bits = (units.ilog2() + 1).saturating_sub(SIGNIFICANT_BITS);
    units >> dropped_bits << dropped_bits
}

/// A number that is typical of such adapters.
fn estimate(info: &AdapterInfo) -> u32 {
    if let Some(chip) = info.name.strip_prefix("Apple M") {
        return match chip.rsplit(' ').next() {
            Some("Ultra") => 64,
            Some("Max") => 32,
            Some("Pro") => 16,
            _ => 8,
        };
    }
    match info.device_type {
        DeviceType::DiscreteGpu if info.vendor == NVIDIA => 48,
        DeviceType::DiscreteGpu => 32,
        DeviceType::IntegratedGpu | DeviceType::Cpu => 8,
        DeviceType::VirtualGpu | DeviceType::Other => 16,
    }
}

/// The number from NVIDIA's or AMD's extension of Vulkan.
#[cfg(any(windows, target_os = "linux"))]
#[allow(unsafe_code)]
fn reported_by_vulkan(adapter: &wgpu::Adapter) -> Option<u32> {
    use ash::vk;

    // SAFETY: the adapter's handles are only read, and only while this guard keeps them alive.
    let adapter = unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }?;
    let instance = adapter.shared_instance();
    let device = adapter.physical_device_capabilities();
    let api_version = instance
        .instance_api_version()
        .min(device.properties().api_version);
    if api_version < vk::API_VERSION_1_1 {
        return None;
    }

    let mut nvidia = vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV::default();
    let mut amd = vk::PhysicalDeviceShaderCoreProperties2AMD::default();
    let mut properties = vk::PhysicalDeviceProperties2::default();
    if device.supports_extension(ash::nv::shader_sm_builtins::NAME) {
        properties = properties.push_next(&mut nvidia);
    } else if device.supports_extension(ash::amd::shader_core_properties2::NAME) {
        properties = properties.push_next(&mut amd);
    } else {
        return None;
    }
    // SAFETY: the device is this instance's, both have Vulkan 1.1, and it supports the extension that is asked about.
    unsafe {
        instance
            .raw_instance()
            .get_physical_device_properties2(adapter.raw_physical_device(), &mut properties);
    }
    // The structure that was not asked for still holds zero.
    Some(nvidia.shader_sm_count.max(amd.active_compute_unit_count))
}

#[cfg(not(any(windows, target_os = "linux")))]
fn reported_by_vulkan(_: &wgpu::Adapter) -> Option<u32> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_rounded_down_by_less_than_an_eighth() {
        let rounded = [1, 15, 20, 46, 108, 128, 132, 170].map(round_down);
        assert_eq!(rounded, [1, 15, 20, 44, 104, 128, 128, 160]);
    }

    #[test]
    fn apples_chips_are_told_apart_by_name() {
        let cores = |name: &str| {
            estimate(&AdapterInfo {
                name: name.to_owned(),
                ..AdapterInfo::new(DeviceType::IntegratedGpu, wgpu::Backend::Metal)
            })
        };
        let names = ["Apple M1", "Apple M3 Pro", "Apple M4 Max", "Apple M2 Ultra"];
        assert_eq!(names.map(cores), [8, 16, 32, 64]);
    }

    /// A wrong query gives nothing, and the estimate would hide that.
    #[test]
    fn nvidias_vulkan_driver_reports_its_count() {
        let adapter = crate::device::adapter::choose("").unwrap();
        let info = adapter.get_info();
        let reported = reported_by_vulkan(&adapter);
        eprintln!("{}: {reported:?} compute units", info.name);
        if info.vendor == NVIDIA && info.backend == wgpu::Backend::Vulkan {
            assert!(reported > Some(0));
        } else if info.device_type == DeviceType::Cpu {
            assert_eq!(reported, None);
        }
    }
}
