//! Installs packages from conda-forge, on a machine that has no conda.

use std::path::Path;

use anyhow::Result;

use crate::process::Run;
use crate::python::Python;

pub(crate) const INSTALLER: &str = "tools/conda/install.py";

/// Installs just the packages that `specs` name. A spec is a name, a space and a version, and perhaps a build.
pub(crate) fn install(folder: &Path, specs: &[&str]) -> Result<()> {
    Python::ensure_for_conda()?
        .script(INSTALLER)
        .arg(folder)
        .args(specs)
        .run()
}
