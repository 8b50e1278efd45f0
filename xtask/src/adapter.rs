//! Sees that the tests have a GPU adapter. Where there is no GPU, Mesa's software driver runs the shaders.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::apt;
use crate::process::{Run, command};

const PACKAGES: [&str; 2] = ["mesa-vulkan-drivers", "libvulkan1"];

const ADVICE: &str = "the tests need a Vulkan, Metal or DirectX 12 adapter. Install your GPU's driver, or the \
    Vulkan loader and Mesa's software driver (Debian and Ubuntu: mesa-vulkan-drivers libvulkan1; \
    Fedora: mesa-vulkan-drivers vulkan-loader; Arch: vulkan-swrast vulkan-icd-loader)";

/// Asks the `kernscope` binary for an adapter, and installs the software driver if it finds none.
pub(crate) fn ensure(kernscope: &Path) -> Result<()> {
    if has_adapter(kernscope)? {
        return Ok(());
    }
    eprintln!("This machine has no GPU adapter, so the tests need a software Vulkan driver.");
    apt::install(&PACKAGES).context(ADVICE)?;
    ensure!(
        has_adapter(kernscope)?,
        "the software driver is installed, but there is still no adapter: \
         see whether WGPU_BACKEND, VK_DRIVER_FILES or VK_ICD_FILENAMES hides it"
    );
    Ok(())
}

fn has_adapter(kernscope: &Path) -> Result<bool> {
    let listing = command(kernscope).arg("devices").read()?;
    eprint!("{listing}");
    // Below its heading the listing has the adapters, and then always the CPU backend.
    Ok(listing
        .lines()
        .nth(1)
        .is_some_and(|first| !first.starts_with("cpu ")))
}
