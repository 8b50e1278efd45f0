//! The subcommands. Each saves its file before it prints, so a closed stdout loses nothing.

mod bench;
mod completions;
mod devices;
mod diagnose;
mod diff;
mod generate;
mod inspect;
mod profile;
mod repair;
mod run;

pub(crate) use bench::bench;
pub(crate) use completions::completions;
pub(crate) use devices::{devices, test_device};
pub(crate) use diagnose::{check, compare, reduce};
pub(crate) use diff::diff;
pub(crate) use generate::generate;
pub(crate) use inspect::inspect;
pub(crate) use profile::profile;
pub(crate) use repair::repair;
pub(crate) use run::run;
