//! Opens the device that `--device` names.

use kernscope::{Device, ErrorKind, GpuOptions, Result};

use crate::console;

pub(crate) fn open(choice: Option<&str>) -> Result<Device> {
    match choice {
        Some("cpu") => Ok(Device::cpu()),
        Some("gpu") => Device::gpu(),
        Some(name) => Device::gpu_with(&GpuOptions::new().adapter(name)),
        None => match Device::gpu() {
            Err(error) if error.kind() == ErrorKind::NoDevice => {
                console::notice(format_args!("running on the CPU, because {error}"));
                Ok(Device::cpu())
            }
            opened => opened,
        },
    }
}
