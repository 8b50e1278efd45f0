//! Opens a device, or adopts the caller's.

use std::time::Duration;

use kernscope_platform::block_on;
use kernscope_tensor::{Result, error};
use wgpu::{DeviceType, Features};

use super::adapter;
use super::capabilities::Capabilities;
use super::context::DeviceContext;
use super::switches::Switches;

/// Far longer than a GPU needs for all the work that can be queued on it.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// The options that concern the device. The methods of `GpuOptions` describe each.
#[derive(Clone, Debug, Default)]
pub(crate) struct DeviceOptions {
    pub(crate) adapter_name: Option<String>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) portable: bool,
    pub(crate) memory_limit: Option<u64>,
    pub(crate) runtime_checks: bool,
    pub(crate) switches: Switches,
}

/// A device, and what is known of it.
pub(crate) struct OpenDevice {
    pub(crate) info: wgpu::AdapterInfo,
    /// As [`adapter::driver`] describes it.
    pub(crate) driver: String,
    pub(crate) context: DeviceContext,
    pub(crate) capabilities: Capabilities,
    pub(crate) downlevel: wgpu::DownlevelFlags,
}

impl OpenDevice {
    /// Opens a device that is nobody else's.
    pub(crate) fn open(options: &DeviceOptions) -> Result<Self> {
        let adapter = adapter::choose(options.adapter_name.as_deref().unwrap_or_default())?;
        let (device, queue) = request_device(&adapter, options)?;
        let opened = Self::adopt(&adapter, device, queue, options);
        opened.context.claim_handlers();
        Ok(opened)
    }

    /// Takes a device as it is, and leaves its handlers alone.
    pub(crate) fn adopt(
        adapter: &wgpu::Adapter,
        device: wgpu::Device,
        queue: wgpu::Queue,
        options: &DeviceOptions,
    ) -> Self {
        let info = adapter::info(&device);
        let default_timeout = match info.device_type {
            // A software driver may take as long as it needs.
            DeviceType::Cpu => None,
            _ => Some(DEFAULT_TIMEOUT),
        };
        Self {
            driver: adapter::driver(&info, adapter.features()),
            info,
            capabilities: Capabilities::new(adapter, &device, options.switches.clone()),
            context: DeviceContext::new(device, queue, options.timeout.or(default_timeout)),
            downlevel: adapter.get_downlevel_capabilities().flags,
        }
    }
}

#[allow(unsafe_code)]
fn request_device(
    adapter: &wgpu::Adapter,
    options: &DeviceOptions,
) -> Result<(wgpu::Device, wgpu::Queue)> {
    let mut features = Features::empty();
    let mut limits = adapter.limits();
    if options.portable {
        limits = wgpu::Limits::defaults().or_worse_values_from(&limits);
    } else {
        for (feature, name) in adapter::OPTIONAL_FEATURES {
            if adapter.features().contains(feature) && !options.switches.is_off(name) {
                features.insert(feature);
            }
        }
    }
    let descriptor = wgpu::DeviceDescriptor {
        label: Some("kernscope"),
        required_features: features,
        required_limits: limits,
        // SAFETY: the only experimental feature that is requested is cooperative matrices, whose loads and
        // stores wgpu does not check. The built-in kernel points them only at workgroup memory of fixed
        // size, and users' kernels are validated without the feature.
        experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
        ..Default::default()
    };
    block_on(adapter.request_device(&descriptor)).map_err(|cause| {
        let name = adapter::name(&adapter.get_info());
        error!(NoDevice, "{name} did not open: {cause}")
    })
}
