//! Installs system packages on Debian and its relatives.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::{Run, command};

pub(crate) fn install(packages: &[&str]) -> Result<()> {
    ensure!(
        command("apt-get").arg("--version").succeeds(),
        "this system has no apt-get to install it with"
    );
    eprintln!("Installing {} with apt-get.", packages.join(" and "));
    apt_get()?.arg("update").run()?;
    apt_get()?
        .args(["install", "--yes", "--no-install-recommends"])
        .args(packages)
        .run()
}

fn apt_get() -> Result<Command> {
    let is_root = command("id").arg("-u").read()?.trim() == "0";
    // Both programs take variables as arguments, and sudo would drop one that it only inherited.
    let mut apt_get = command(if is_root { "env" } else { "sudo" });
    apt_get.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet"]);
    Ok(apt_get)
}
