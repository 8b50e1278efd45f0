//! The devices on which tests run. A missing adapter is a failure, never a reason to skip.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use kernscope::wgpu::{self, BufferUsages, Features};
use kernscope::{Device, GpuOptions, Result};

static GPU: LazyLock<Device> = LazyLock::new(|| Device::gpu().expect("the tests need an adapter"));
static CPU: LazyLock<Device> = LazyLock::new(Device::cpu);

/// Some drivers cannot open two devices at once.
static OPENING: Mutex<()> = Mutex::new(());

static ADAPTER: LazyLock<wgpu::Adapter> = LazyLock::new(|| {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.flags = wgpu::InstanceFlags::empty();
    let adapters = wgpu::Instance::new(descriptor).enumerate_adapters(wgpu::Backends::all());
    let is_best = |adapter: &wgpu::Adapter| GPU.name().starts_with(&adapter.get_info().name);
    pollster::block_on(adapters)
        .into_iter()
        .find(is_best)
        .expect("the tests need an adapter")
});

/// The shared GPU, for a test that changes none of its settings and counts none of its memory.
pub(crate) fn gpu() -> &'static Device {
    &GPU
}

/// Runs a test on the shared GPU and the shared CPU.
pub(crate) fn on_both(test: impl Fn(&Device) -> Result<()>) {
    run_on([&GPU, &CPU], test);
}

/// A GPU whose settings, kernels and memory are the caller's own.
///
/// Underneath is the shared wgpu device, which other tests submit to and poll all the while.
pub(crate) fn gpu_alone() -> Device {
    let (device, queue) = GPU.wgpu().unwrap();
    Device::from_wgpu(&ADAPTER, device, queue)
}

/// A GPU of the caller's own, with a kernel or a feature turned off.
pub(crate) fn gpu_without(name: &str) -> Device {
    gpu_with(&GpuOptions::new().disable(name))
}

/// A GPU of the caller's own, down to the wgpu device.
pub(crate) fn gpu_with(options: &GpuOptions) -> Device {
    let _opened_first = gpu();
    let _alone = OPENING.lock();
    Device::gpu_with(options).unwrap()
}

/// Runs a test on a GPU and a CPU whose settings, kernels and memory are its own.
pub(crate) fn on_both_alone(test: impl Fn(&Device) -> Result<()>) {
    run_on([&gpu_alone(), &Device::cpu()], test);
}

fn run_on(devices: [&Device; 2], test: impl Fn(&Device) -> Result<()>) {
    for device in devices {
        // The runner shows this only for a test that fails.
        println!("on {}", device.name());
        test(device).unwrap_or_else(|error| panic!("{error}"));
    }
}

/// Someone else's wgpu program, with a device that no other test touches. By default it has WebGPU's default limits.
pub(crate) struct Application {
    pub(crate) device: wgpu::Device,
    pub(crate) queue: wgpu::Queue,
}

impl Application {
    pub(crate) fn open(required_features: Features) -> Self {
        Self::open_within(required_features, wgpu::Limits::defaults())
    }

    pub(crate) fn open_within(required_features: Features, required_limits: wgpu::Limits) -> Self {
        let descriptor = wgpu::DeviceDescriptor {
            required_features,
            required_limits,
            ..Default::default()
        };
        let _alone = OPENING.lock();
        let (device, queue) = pollster::block_on(ADAPTER.request_device(&descriptor)).unwrap();
        Self { device, queue }
    }

    /// With a lower limit for a binding, so that small tensors are past it.
    pub(crate) fn with_bindings_of(bytes: u64) -> Self {
        let limits = wgpu::Limits {
            max_storage_buffer_binding_size: bytes,
            max_buffer_size: 4 * bytes,
            ..Default::default()
        };
        Self::open_within(Features::empty(), limits)
    }

    pub(crate) fn kernscope(&self) -> Device {
        Device::from_wgpu(&ADAPTER, &self.device, &self.queue)
    }

    pub(crate) fn buffer(&self, size: u64, usage: BufferUsages) -> wgpu::Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    pub(crate) fn wait(&self) {
        self.device
            .poll(wgpu::PollType::wait_indefinitely())
            .unwrap();
    }

    /// Tells whether anyone has submitted or polled since this call. Only those run wgpu's callbacks.
    pub(crate) fn tripwire(&self) -> impl Fn() -> bool + use<> {
        let buffer = self.buffer(8, BufferUsages::MAP_READ);
        let tripped = Arc::new(AtomicBool::new(false));
        let flag = tripped.clone();
        let kept_alive = buffer.clone();
        buffer.map_async(wgpu::MapMode::Read, .., move |_| {
            flag.store(true, Ordering::Relaxed);
            drop(kept_alive);
        });
        move || tripped.load(Ordering::Relaxed)
    }
}
