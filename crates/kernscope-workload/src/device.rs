//! Opens the device that the user names, and keeps its peaks and tuning choices in a cache.

use std::path::PathBuf;
use std::{env, fs};

use kernscope::{Device, DeviceTest, ErrorKind, GpuOptions, Peaks, Report, Result, Tuning};

use crate::listener::Listener;

/// Which device to open, and how.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceOptions {
    /// `gpu`, `cpu`, or a part of an adapter's name. With none, it is the GPU if there is one.
    pub choice: Option<String>,
    /// Whether to keep to WebGPU's default limits and use no optional feature.
    pub portable: bool,
    /// The GPU kernels and features to turn off.
    pub disabled: Vec<String>,
    /// Whether to time the ways to run each matmul and convolution, and keep the fastest.
    pub tune: bool,
    /// Whether to refuse any step that would compute on the host from data on the device.
    pub strict: bool,
    /// Whether to take the CPU backend in place of a software adapter, which is several times slower. It counts only
    /// if nothing above asks for a GPU.
    pub avoid_software: bool,
}

impl DeviceOptions {
    fn has_gpu_options(&self) -> bool {
        self.portable || self.tune || !self.disabled.is_empty()
    }
}

/// Opens the device that the options ask for.
pub fn open(options: &DeviceOptions, listener: &Listener) -> Result<Device> {
    let device = choose(options, listener)?;
    device.set_strict(options.strict);
    Ok(device)
}

/// What the request says of a GPU, but for which one it is.
fn gpu_options(request: &DeviceOptions, listener: &Listener) -> GpuOptions {
    let mut options = GpuOptions::new().portable(request.portable);
    for name in &request.disabled {
        options = options.disable(name);
    }
    if request.tune {
        options = options.tune(tuning(listener.clone()));
    }
    options
}

fn choose(request: &DeviceOptions, listener: &Listener) -> Result<Device> {
    let options = gpu_options(request, listener);
    let avoids_software = request.avoid_software && !request.has_gpu_options() && !request.strict;
    match request.choice.as_deref() {
        Some("cpu") => {
            if request.has_gpu_options() {
                let options = listener.spelled(
                    "--portable, --disable and --tune",
                    "portable, disable and tune",
                );
                listener.warning(format_args!("{options} have no effect on the CPU"));
            }
            Ok(Device::cpu())
        }
        Some("gpu") => Device::gpu_with(&options),
        Some(name) => Device::gpu_with(&options.adapter(name)),
        None => match Device::gpu_with(&options) {
            Err(error) if error.kind() == ErrorKind::NoDevice => {
                listener.notice(format_args!("running on the CPU, because {error}"));
                Ok(Device::cpu())
            }
            Ok(gpu) if avoids_software && gpu.is_software() => {
                listener.notice(format_args!(
                    "running on the CPU, because the only adapter is a software driver; --device gpu uses {}",
                    gpu.name()
                ));
                Ok(Device::cpu())
            }
            opened => opened,
        },
    }
}

/// Tests each kernel on the GPU that the options ask for, which may be a software driver.
pub fn test(request: &DeviceOptions, listener: &Listener) -> anyhow::Result<DeviceTest> {
    let options = gpu_options(request, listener);
    let options = match request.choice.as_deref() {
        Some("cpu") => anyhow::bail!("the CPU is what a GPU is tested against; name a GPU"),
        None | Some("gpu") => options,
        Some(name) => options.adapter(name),
    };
    Ok(Device::test_gpu(&options)?)
}

/// The device's peaks, from the cache if it has them. A failure is only a warning, since all else works without them.
pub fn peaks(device: &Device, listener: &Listener) -> Option<Peaks> {
    match device.peaks(cache_folder().as_deref()) {
        Ok(peaks) => Some(peaks),
        Err(error) => {
            listener.warning(format_args!(
                "the peaks of {} are unknown: {error}",
                device.name()
            ));
            None
        }
    }
}

/// The peaks for a report, from the cache unless its kernels beat those.
#[cfg(not(target_family = "wasm"))]
pub(crate) fn peaks_for(device: &Device, report: &Report) -> Result<Peaks> {
    device.peaks_for(report, cache_folder().as_deref())
}

/// The peaks for a report. A browser has no folder and one adapter, so the last ones are kept in memory.
#[cfg(target_family = "wasm")]
pub(crate) fn peaks_for(device: &Device, report: &Report) -> Result<Peaks> {
    thread_local! {
        static LAST_PEAKS: std::cell::Cell<Option<Peaks>> = const { std::cell::Cell::new(None) };
    }
    let peaks = match LAST_PEAKS.get() {
        Some(last) if !report.beats(last) => last,
        _ => device.peaks_for(report, None)?,
    };
    LAST_PEAKS.set(Some(peaks));
    Ok(peaks)
}

fn tuning(listener: Listener) -> Tuning {
    let tuning =
        Tuning::new().progress(move |tuned| listener.notice(format_args!("tuned {tuned}")));
    match cache_folder() {
        Some(folder) => tuning.cache(folder),
        None => tuning,
    }
}

/// The files of peaks and of tuning choices that a task may read.
pub fn cache_files() -> Vec<PathBuf> {
    let Some(Ok(entries)) = cache_folder().map(fs::read_dir) else {
        return Vec::new();
    };
    let mut files = Vec::new();
    for entry in entries.flatten() {
        let name = entry.file_name().display().to_string();
        if name.starts_with("peaks") || name.starts_with("tuning") {
            files.push(entry.path());
        }
    }
    files
}

/// Where peaks and tuning choices are kept.
pub fn cache_folder() -> Option<PathBuf> {
    for variable in ["XDG_CACHE_HOME", "LOCALAPPDATA"] {
        if let Some(caches) = env::var_os(variable).filter(|path| !path.is_empty()) {
            return Some(PathBuf::from(caches).join("kernscope"));
        }
    }
    Some(env::home_dir()?.join(".cache").join("kernscope"))
}
