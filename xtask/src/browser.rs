//! Drives the HTML pages and the trace in a headless Chromium.

use std::env;
use std::path;

use anyhow::{Context, Result, bail};

use crate::apt;
use crate::cargo::Executables;
use crate::options::Options;
use crate::process::{Run, command};
use crate::python::Python;

const ADVICE: &str =
    "this needs Chromium on PATH as `chromium`, or the path of it or of Chrome in CHROMIUM";

pub(crate) fn test(python: &Python, built: &Executables, options: &Options) -> Result<()> {
    ensure_chromium()?;
    let mut pytest = python.module("pytest");
    pytest
        .env("KERNSCOPE", built.binary()?)
        .env("RENDER", built.renderer()?);
    if let Some(filter) = &options.filter {
        pytest.args(["-k", filter]);
    }
    pytest.run()
}

pub(crate) fn screenshot(words: &[String]) -> Result<()> {
    let [page, picture, flags @ ..] = words else {
        bail!("this task takes PAGE.html and PICTURE.png")
    };
    ensure_chromium()?;
    // The script starts in the workspace's top folder, and the paths are from the caller's.
    let paths = [path::absolute(page)?, path::absolute(picture)?];
    Python::ensure()?
        .script("tools/screenshot.py")
        .args(paths)
        .args(flags)
        .run()
}

pub(crate) fn ensure_chromium() -> Result<()> {
    if env::var_os("CHROMIUM").is_some() || command("chromium").arg("--version").succeeds() {
        return Ok(());
    }
    apt::install(&["chromium"]).context(ADVICE)
}
