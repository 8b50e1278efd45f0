//! Opens the device that `--device` names.

use std::env;
use std::path::PathBuf;

use kernscope::{Device, ErrorKind, GpuOptions, Peaks, Result, Tuning};

use crate::arguments::DeviceArguments;
use crate::console;

pub(crate) fn open(arguments: &DeviceArguments) -> Result<Device> {
    let options = GpuOptions::new().portable(arguments.portable);
    let options = arguments
        .disabled
        .iter()
        .fold(options, |options, name| options.disable(name));
    let options = if arguments.tune {
        options.tune(tuning())
    } else {
        options
    };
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

/// The device's peaks, which are measured only the first time. All else works without them.
pub(crate) fn peaks(device: &Device) -> Option<Peaks> {
    let warn = |error| {
        console::warning(format_args!(
            "the peaks of {} are unknown: {error}",
            device.name()
        ))
    };
    device.peaks(cache_folder().as_deref()).map_err(warn).ok()
}

fn tuning() -> Tuning {
    let tuning = Tuning::new().progress(|tuned| console::notice(format_args!("tuned {tuned}")));
    cache_folder().into_iter().fold(tuning, Tuning::cache)
}

fn cache_folder() -> Option<PathBuf> {
    let named = |variable| {
        env::var_os(variable)
            .filter(|path| !path.is_empty())
            .map(PathBuf::from)
    };
    let caches = named("XDG_CACHE_HOME").or_else(|| named("LOCALAPPDATA"));
    Some(
        caches
            .or_else(|| Some(env::home_dir()?.join(".cache")))?
            .join("kernscope"),
    )
}
