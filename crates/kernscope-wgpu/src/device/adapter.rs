//! Finds adapters, and describes them.

use kernscope_platform::block_on;
use kernscope_tensor::{Result, bail};
use wgpu::{DeviceType, Features};

/// The features that kernels use where they find them, by the names that [`Adapter::features`] gives.
pub(super) const OPTIONAL_FEATURES: [(Features, &str); 10] = [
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
    (Features::SUBGROUP_BARRIER, "subgroup barriers"),
    (Features::IMMEDIATES, "immediates"),
    (
        Features::EXPERIMENTAL_COOPERATIVE_MATRIX,
        "cooperative matrices",
    ),
];

/// Those of them that only the profiler uses.
pub(super) const TIMESTAMPS: Features = Features::TIMESTAMP_QUERY
    .union(Features::TIMESTAMP_QUERY_INSIDE_PASSES)
    .union(Features::TIMESTAMP_QUERY_INSIDE_ENCODERS);

/// A GPU, or a driver that acts as one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Adapter {
    /// The product and the graphics API, such as `NVIDIA H100 (vulkan)`.
    pub name: String,
    /// `discrete`, `integrated`, `virtual`, `software` or `unknown`.
    pub kind: &'static str,
    /// The driver's name and version, and the shader compiler if there is a choice of them.
    pub driver: String,
    /// `DXC` or `FXC` on DirectX 12. FXC, the old one, has no `f16`, 64-bit integers or subgroups.
    pub shader_compiler: Option<&'static str>,
    /// The optional features that kernels and the profiler can use.
    pub features: Vec<&'static str>,
    /// The largest tensor that a kernel can read or write in one binding, in bytes.
    pub max_tensor_bytes: u64,
}

impl Adapter {
    fn describe(adapter: &wgpu::Adapter) -> Self {
        let info = adapter.get_info();
        let kind = match info.device_type {
            DeviceType::DiscreteGpu => "discrete",
            DeviceType::IntegratedGpu => "integrated",
            DeviceType::VirtualGpu => "virtual",
            DeviceType::Other => "unknown",
            DeviceType::Cpu => "software",
        };
        Self {
            name: name(&info),
            kind,
            driver: driver(&info, adapter.features()),
            shader_compiler: shader_compiler(&info, adapter.features()),
            features: feature_names(adapter.features()).collect(),
            max_tensor_bytes: adapter.limits().max_storage_buffer_binding_size,
        }
    }
}

/// The adapters of this machine, best first.
pub fn adapters() -> Vec<Adapter> {
    best_first().iter().map(Adapter::describe).collect()
}

/// The adapter that the browser chooses. It offers no list, and no names before a device is open.
#[cfg(target_family = "wasm")]
pub(super) fn choose(_: &str) -> Result<wgpu::Adapter> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let options = wgpu::RequestAdapterOptions {
        power_preference: wgpu::PowerPreference::HighPerformance,
        ..Default::default()
    };
    match block_on(instance.request_adapter(&options)) {
        Ok(adapter) => Ok(adapter),
        Err(_) => bail!(NoDevice, "the browser offers no GPU adapter"),
    }
}

/// The best adapter whose name contains `wanted`, in any case.
#[cfg(not(target_family = "wasm"))]
pub(super) fn choose(wanted: &str) -> Result<wgpu::Adapter> {
    let mut other_names = Vec::new();
    for adapter in best_first() {
        let name = name(&adapter.get_info());
        if name.to_lowercase().contains(&wanted.to_lowercase()) {
            return Ok(adapter);
        }
        other_names.push(name);
    }
    if other_names.is_empty() {
        bail!(
            NoDevice,
            "there is no GPU adapter: no Vulkan, Metal or DirectX 12 driver was found"
        );
    }
    bail!(
        NoDevice,
        "no adapter is called '{}'; there is {}",
        wanted.escape_debug(),
        other_names.join(", ")
    )
}

/// The names of the optional features that are among `features`.
pub(crate) fn feature_names(features: Features) -> impl Iterator<Item = &'static str> {
    OPTIONAL_FEATURES
        .into_iter()
        .filter(move |&(feature, _)| features.contains(feature))
        .map(|(_, name)| name)
}

/// The names of the kinds of timestamp that are not among `features`.
pub(crate) fn missing_timestamps(features: Features) -> Vec<&'static str> {
    feature_names(TIMESTAMPS - features).collect()
}

/// The description of a device's adapter.
pub(crate) fn info(device: &wgpu::Device) -> wgpu::AdapterInfo {
    #[cfg(target_family = "wasm")]
    return super::browser::adapter_info(device);
    #[cfg(not(target_family = "wasm"))]
    device.adapter_info()
}

pub(crate) fn name(info: &wgpu::AdapterInfo) -> String {
    format!("{} ({})", info.name, info.backend)
}

/// The compiler decides speeds as much as the driver does. So it is part of this text, by which peaks and tuning
/// choices are kept, and profiles are told apart.
pub(super) fn driver(info: &wgpu::AdapterInfo, adapter_features: Features) -> String {
    let version = format!("{} {}", info.driver, info.driver_info);
    match shader_compiler(info, adapter_features) {
        Some(compiler) => format!("{} with {compiler}", version.trim()),
        None => version.trim().to_owned(),
    }
}

/// wgpu does not say which compiler it has found, but offers the features of Shader Model 6 only with DXC.
fn shader_compiler(info: &wgpu::AdapterInfo, adapter_features: Features) -> Option<&'static str> {
    let of_shader_model_6 = Features::SHADER_F16 | Features::SHADER_INT64 | Features::SUBGROUP;
    if info.backend != wgpu::Backend::Dx12 {
        None
    } else if adapter_features.intersects(of_shader_model_6) {
        Some("DXC")
    } else {
        Some("FXC")
    }
}

fn best_first() -> Vec<wgpu::Adapter> {
    // wgpu's default turns the driver's validation on in debug builds, which would distort their times.
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.flags = wgpu::InstanceFlags::empty();
    let mut descriptor = descriptor.with_env();
    // `Auto` takes the DXC that is linked in, or else one that Windows finds, or else FXC. wgpu panics if a variable
    // asks for the first and there is none.
    let compiler = &mut descriptor.backend_options.dx12.shader_compiler;
    if *compiler == wgpu::Dx12Compiler::StaticDxc {
        *compiler = wgpu::Dx12Compiler::Auto;
    }
    let backends = descriptor.backends;
    let mut adapters = block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
    adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu => 2,
        DeviceType::Other => 3,
        DeviceType::Cpu => 4,
    });
    adapters
}

#[cfg(test)]
mod tests {
    use wgpu::{AdapterInfo, Backend};

    use super::*;

    #[test]
    fn only_directx_has_a_choice_of_compilers() {
        let describe = |backend, features| {
            let info = AdapterInfo {
                driver: "32.0.1".to_owned(),
                ..AdapterInfo::new(DeviceType::IntegratedGpu, backend)
            };
            driver(&info, features)
        };
        let old = Features::IMMEDIATES | TIMESTAMPS;
        assert_eq!(describe(Backend::Dx12, old), "32.0.1 with FXC");
        let new = old | Features::SUBGROUP;
        assert_eq!(describe(Backend::Dx12, new), "32.0.1 with DXC");
        assert_eq!(describe(Backend::Vulkan, old), "32.0.1");
    }
}
