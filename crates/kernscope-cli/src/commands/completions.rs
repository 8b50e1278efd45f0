//! `kernscope completions`: a script with which a shell completes commands and flags.

use anyhow::Result;
use clap_complete::Shell;

use crate::{arguments, console};

pub(crate) fn completions(shell: Shell) -> Result<()> {
    // The generator would panic on a closed stdout.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut arguments::grammar(), "kernscope", &mut script);
    console::print(String::from_utf8(script)?)
}
