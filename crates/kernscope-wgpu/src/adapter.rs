//! Finds adapters, and opens a device on one.

use std::time::Duration;

use kernscope_tensor::{Result, error};
use wgpu::{DeviceType, Features};

use crate::switches::Switches;
use crate::tuner::Tuning;

/// The features that kernels use where they find them, by the names that [`Adapter::features`] gives.
/// Subgroups are there for users' kernels.
const OPTIONAL: [(Features, &str); 9] = [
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

/// Far longer than a GPU needs for all the work that can be queued on it.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// How to open a GPU. By default: the best adapter, with all that it offers.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct GpuOptions {
    name: Option<String>,
    timeout: Option<Duration>,
    pub(crate) portable: bool,
    pub(crate) memory_limit: Option<u64>,
    pub(crate) runtime_checks: bool,
    pub(crate) switches: Switches,
    pub(crate) tuning: Option<Tuning>,
}

impl GpuOptions {
    /// The default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the best adapter whose [name](Adapter::name) contains `name`, in any case.
    pub fn adapter(self, name: &str) -> Self {
        Self {
            name: Some(name.to_owned()),
            ..self
        }
    }

    /// Keeps to WebGPU's default limits and uses no optional feature, as a phone or a browser might.
    pub fn portable(self, portable: bool) -> Self {
        Self { portable, ..self }
    }

    /// Takes no more than this many bytes for tensors. An allocation past it fails as if the device were full.
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self {
            memory_limit: Some(bytes),
            ..self
        }
    }

    /// Gives the device up as lost when one wait for it lasts this long. By default that is ten minutes, and a
    /// software driver may take as long as it needs.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: Some(timeout),
            ..self
        }
    }

    /// Keeps wgpu's bounds and loop checks in the built-in kernels, which can halve their speed. Users'
    /// kernels always have them.
    pub fn runtime_checks(self, runtime_checks: bool) -> Self {
        Self {
            runtime_checks,
            ..self
        }
    }

    /// Turns off a built-in kernel, a technique of one, or one of the [features](Adapter::features), so that
    /// the next best way is taken. A name that is none of these fails the opening, with a list of them.
    pub fn disable(mut self, name: &str) -> Self {
        self.switches.turn_off(name);
        self
    }

    /// Times the ways to run each new product and convolution, where otherwise an estimate chooses one. That
    /// takes up to a few seconds for each shape, and results may then differ in rounding from device to device.
    pub fn tune(self, tuning: Tuning) -> Self {
        Self {
            tuning: Some(tuning),
            ..self
        }
    }

    /// How long a wait for this adapter may last.
    pub(crate) fn patience(&self, adapter: &wgpu::Adapter) -> Option<Duration> {
        self.timeout
            .or((adapter.get_info().device_type != DeviceType::Cpu).then_some(DEFAULT_TIMEOUT))
    }
}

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
    let mut adapters =
        pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
    adapters.sort_by_key(|adapter| kind(&adapter.get_info()).0);
    adapters
}

pub(crate) fn choose(options: &GpuOptions) -> Result<wgpu::Adapter> {
    let adapters = ranked();
    let wanted = options.name.as_deref().unwrap_or_default();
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

#[allow(unsafe_code)]
pub(crate) fn open(
    adapter: &wgpu::Adapter,
    options: &GpuOptions,
) -> Result<(wgpu::Device, wgpu::Queue)> {
    let (required_features, required_limits) = if options.portable {
        (
            Features::empty(),
            wgpu::Limits::defaults().or_worse_values_from(&adapter.limits()),
        )
    } else {
        let wanted = OPTIONAL
            .iter()
            .filter(|entry| options.switches.allow(entry.1));
        (
            adapter.features() & wanted.fold(Features::empty(), |all, entry| all | entry.0),
            adapter.limits(),
        )
    };
    let descriptor = wgpu::DeviceDescriptor {
        label: Some("kernscope"),
        required_features,
        required_limits,
        // SAFETY: the only experimental feature that is requested is cooperative matrices, whose loads and
        // stores wgpu does not check. The built-in kernel points them only at workgroup memory of fixed
        // size, and users' kernels are validated without the feature.
        experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
        ..Default::default()
    };
    pollster::block_on(adapter.request_device(&descriptor)).map_err(|cause| {
        error!(
            NoDevice,
            "{} did not open: {cause}",
            name(&adapter.get_info())
        )
    })
}
