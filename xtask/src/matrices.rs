//! Runs the tests of the cooperative kernels on a software driver with 8×8 matrices, as Apple's GPUs have.
//!
//! Debian's software driver is too old for cooperative matrices, so on it those tests can only validate shaders.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::process::{Run, root};
use crate::{cargo, conda, stamp};

const PACKAGES: &str = "tools/conda/matrix_driver.txt";

/// Parts of the names of the tests that run cooperative kernels.
const TESTS: [&str; 6] = [
    "cooperative",
    "tests::matrix_units",
    "tests::self_check",
    "long_sums_of_extreme_codes",
    "scores_that_keep_rising",
    "hidden_rows_nan_and_infinity",
];

pub(crate) fn test() -> Result<()> {
    if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        eprintln!(
            "The driver with 8×8 matrices is for Linux on x86-64. Here the cooperative kernels run only if the GPU has matrices."
        );
        return Ok(());
    }
    cargo::workspace("test")
        .args(["--lib", "--", "--include-ignored"])
        .args(TESTS)
        .env("VK_DRIVER_FILES", ensure_driver()?)
        .env("EMULATED_MATRICES", "1")
        // The driver takes seconds to compile each case, and longer if it optimises.
        .env("PROPTEST_CASES", "6")
        .env("GALLIVM_PERF", "nopt")
        .run()
}

/// Installs the driver unless it is there, and returns the file that describes it to the Vulkan loader.
fn ensure_driver() -> Result<PathBuf> {
    let folder = root().join("target/matrix-driver");
    let sources = [conda::INSTALLER, PACKAGES].map(|file| root().join(file));
    stamp::refresh(&folder, &sources, || {
        let list = fs::read_to_string(root().join(PACKAGES))?;
        let specs: Vec<_> = list.lines().filter(|line| !line.starts_with('#')).collect();
        conda::install(&folder, &specs)
    })?;
    Ok(folder.join("share/vulkan/icd.d/lvp_icd.x86_64.json"))
}
