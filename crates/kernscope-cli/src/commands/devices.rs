//! `kernscope devices`: what `--device` can name, and whether its kernels are right.

use anyhow::Result;
use comfy_table::{ContentArrangement, Table, presets};
use indicatif::HumanBytes;
use kernscope::{Device, GpuOptions};
use kernscope_workload::{DeviceOptions, device};

use crate::console;

/// Lists the adapters best first, so the first row is the default device.
pub(crate) fn devices() -> Result<()> {
    let adapters = Device::adapters();
    if adapters.is_empty() {
        console::notice("there is no GPU adapter: no Vulkan, Metal or DirectX 12 driver was found");
    }
    if adapters
        .iter()
        .any(|adapter| adapter.shader_compiler == Some("FXC"))
    {
        console::notice(
            "DirectX 12 is using FXC, which has no f16 or subgroups; for DXC, put dxcompiler.dll 1.8.2502 or later \
             on the PATH, or install with --features static-dxc",
        );
    }
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic);
    table.set_header([
        "name",
        "kind",
        "driver",
        "largest tensor",
        "measured peaks",
        "features",
    ]);
    for adapter in adapters {
        let largest = HumanBytes(adapter.max_tensor_bytes).to_string();
        let features = adapter.features.join(", ");
        let peaks = match Device::gpu_with(&GpuOptions::new().adapter(&adapter.name)) {
            Ok(device) => describe_peaks(&device),
            Err(error) => {
                console::warning(error);
                String::new()
            }
        };
        table.add_row([
            &*adapter.name,
            adapter.kind,
            &adapter.driver,
            &largest,
            &peaks,
            &features,
        ]);
    }
    table.add_row(["cpu", "reference", "", "", &describe_peaks(&Device::cpu())]);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    console::print(table.trim_fmt())
}

/// Tests the kernels on one GPU, and returns whether any failed.
pub(crate) fn test_device(
    choice: Option<String>,
    portable: bool,
    disabled: Vec<String>,
) -> Result<bool> {
    let options = DeviceOptions {
        choice,
        portable,
        disabled,
        ..DeviceOptions::default()
    };
    let test = device::test(&options, &console::listener())?;
    console::print(&test)?;
    Ok(!test.passed())
}

fn describe_peaks(device: &Device) -> String {
    device::peaks(device, &console::listener())
        .map(|peaks| peaks.to_string())
        .unwrap_or_default()
}
