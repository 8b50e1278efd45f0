//! Opens the device that `--device` names.

use kernscope::{Device, ErrorKind, GpuOptions, Result};

use crate::arguments::DeviceArguments;
use crate::console;

pub(crate) fn open(arguments: &DeviceArguments) -> Result<Device> {
    let options = arguments.disabled.iter().fold(GpuOptions::new(), |options, name| options.disable(name));
    match arguments.choice.as_deref() {
        Some("cpu") => Ok(Device::cpu()),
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
