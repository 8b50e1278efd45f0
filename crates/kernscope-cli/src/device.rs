//! Opens the device that `--device` names.

use std::path::PathBuf;
use std::{env, fs};

use kernscope::{Device, ErrorKind, GpuOptions, Peaks, Result, Tuning};

use crate::arguments::DeviceArguments;
use crate::console;

pub(crate) fn open(arguments: &DeviceArguments) -> Result<Device> {
    let mut options = GpuOptions::new().portable(arguments.portable);
    for name in &arguments.disabled {
        options = options.disable(name);
    }
    if arguments.tune {
        options = options.tune(tuning());
    }
    match arguments.choice.as_deref() {
        Some("cpu") => {
            if arguments.portable || arguments.tune || !arguments.disabled.is_empty() {
                console::warning("--portable, --disable and --tune have no effect on the CPU");
            }
            Ok(Device::cpu())
        }
        Some("gpu") => Device::gpu_with(&options),
        Some(name) => Device::gpu_with(&options.adapter(name)),
        None => match Device::gpu_with(&options) {
            Err(error) if error.kind() == ErrorKind::NoDevice => {
                console::notice(format_args!("running on the CPU, because {error}"));
                Ok(Device::cpu())
            }
            opened => opened,
        },
    }
}

/// The device's peaks, from the cache if it has them. A failure is only a warning, since all else works without them.
pub(crate) fn peaks(device: &Device) -> Option<Peaks> {
    match device.peaks(cache_folder().as_deref()) {
        Ok(peaks) => Some(peaks),
        Err(error) => {
            console::warning(format_args!(
                "the peaks of {} are unknown: {error}",
                device.name()
            ));
            None
        }
    }
}

fn tuning() -> Tuning {
    let tuning = Tuning::new().progress(|tuned| console::notice(format_args!("tuned {tuned}")));
    match cache_folder() {
        Some(folder) => tuning.cache(folder),
        None => tuning,
    }
}

/// The files of peaks and of tuning choices that a command may read.
pub(crate) fn cache_files() -> Vec<PathBuf> {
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
pub(crate) fn cache_folder() -> Option<PathBuf> {
    for variable in ["XDG_CACHE_HOME", "LOCALAPPDATA"] {
        if let Some(caches) = env::var_os(variable).filter(|path| !path.is_empty()) {
            return Some(PathBuf::from(caches).join("kernscope"));
        }
    }
    Some(env::home_dir()?.join(".cache").join("kernscope"))
}
