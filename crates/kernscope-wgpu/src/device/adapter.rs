//! Finds adapters, and opens a device on one.

use kernscope_platform::block_on;
use kernscope_tensor::{Result, error};
use wgpu::{DeviceType, Features};

/// The features that kernels use where they find them, by the names that [`Adapter::features`] gives.
/// Subgroups are there for users' kernels.
pub(super) const OPTIONAL: [(Features, &str); 9] = [
    (Features::TIMESTAMP_QUERY, "timestamps"),
    (
        Features::TIMESTAMP_QUERY_INSIDE_PASSES,
        "in-pass timestamps",
    ),
    (
        Features::TIMESTAMP_QUERY_INSIDE_ENCODERS,
        "in-encoder timestamps",
    ),
    (Features::SHADER_F16, "f16"),
    (Features::SHADER_F64, "f64"),
    (Features::SHADER_INT64, "int64"),
    (Features::SUBGROUP, "subgroups"),
    (Features::IMMEDIATES, "immediates"),
    (
        Features::EXPERIMENTAL_COOPERATIVE_MATRIX,
        "cooperative matrices",
    ),
];

/// A GPU, or a driver that acts as one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Adapter {
    /// The product and the graphics API, such as `NVIDIA H100 (vulkan)`.
    pub name: String,
    /// `discrete`, `integrated`, `virtual`, `software` or `unknown`.
    pub kind: &'static str,
    /// The driver's name and version.
    pub driver: String,
    /// The optional features that kernels and the profiler can use.
    pub features: Vec<&'static str>,
    /// The largest tensor that a kernel can read or write in one piece, in bytes.
    pub max_tensor_bytes: u64,
}

/// The adapters of this machine, best first.
pub fn adapters() -> Vec<Adapter> {
    let describe = |adapter: &wgpu::Adapter| {
        let info = adapter.get_info();
        let features = adapter.features();
        Adapter {
            name: name(&info),
            kind: kind(&info).1,
            driver: driver(&info),
            features: OPTIONAL
                .iter()
                .filter(|entry| features.contains(entry.0))
                .map(|entry| entry.1)
                .collect(),
            max_tensor_bytes: adapter.limits().max_storage_buffer_binding_size,
        }
    };
    ranked().iter().map(describe).collect()
}

pub(crate) fn feature_names() -> impl Iterator<Item = &'static str> {
    OPTIONAL.iter().map(|entry| entry.1)
}

/// The names of the kinds of timestamp that are not among `features`.
pub(crate) fn missing_timestamps(features: Features) -> Vec<&'static str> {
    let all = Features::TIMESTAMP_QUERY
        | Features::TIMESTAMP_QUERY_INSIDE_PASSES
        | Features::TIMESTAMP_QUERY_INSIDE_ENCODERS;
    OPTIONAL
        .iter()
        .filter(|entry| (all - features).contains(entry.0))
        .map(|entry| entry.1)
        .collect()
}

pub(crate) fn name(info: &wgpu::AdapterInfo) -> String {
    format!("{} ({})", info.name, info.backend)
}

pub(crate) fn driver(info: &wgpu::AdapterInfo) -> String {
    format!("{} {}", info.driver, info.driver_info)
        .trim()
        .to_owned()
}

fn kind(info: &wgpu::AdapterInfo) -> (u8, &'static str) {
    match info.device_type {
        DeviceType::DiscreteGpu => (0, "discrete"),
        DeviceType::IntegratedGpu => (1, "integrated"),
        DeviceType::VirtualGpu => (2, "virtual"),
        DeviceType::Other => (3, "unknown"),
        DeviceType::Cpu => (4, "software"),
    }
}

fn ranked() -> Vec<wgpu::Adapter> {
    // wgpu's default turns the driver's validation on in debug builds, which would distort their times.
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.flags = wgpu::InstanceFlags::empty();
    let descriptor = descriptor.with_env();
    let backends = descriptor.backends;
    let mut adapters = block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
    adapters.sort_by_key(|adapter| kind(&adapter.get_info()).0);
    adapters
}

pub(crate) fn choose(wanted: &str) -> Result<wgpu::Adapter> {
    let adapters = ranked();
    let names: Vec<_> = adapters
        .iter()
        .map(|adapter| name(&adapter.get_info()))
        .collect();
    let found = names
        .iter()
        .position(|name| name.to_lowercase().contains(&wanted.to_lowercase()));
    found
        .map(|index| adapters[index].clone())
        .ok_or_else(|| match &names[..] {
            [] => error!(
                NoDevice,
                "there is no GPU adapter: no Vulkan, Metal or DirectX 12 driver was found"
            ),
            _ => error!(
                NoDevice,
                "no adapter is called '{}'; there is {}",
                wanted.escape_debug(),
                names.join(", ")
            ),
        })
}
