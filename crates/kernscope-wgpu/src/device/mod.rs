//! The wgpu device: finding and opening one, what it can do, and how its failures become errors.

pub(crate) mod adapter;
#[cfg(target_family = "wasm")]
pub(crate) mod browser;
mod capabilities;
mod compute_units;
mod context;
mod error_scopes;
mod health;
mod open;
mod subgroups;
mod switches;
#[cfg_attr(target_family = "wasm", path = "browser_waiting.rs")]
mod waiting;

pub(crate) use capabilities::{Capabilities, GRAIN};
pub(crate) use context::DeviceContext;
pub(crate) use error_scopes::Validity;
pub(crate) use open::{DeviceOptions, OpenDevice};
pub(crate) use subgroups::{MatrixUnits, SubgroupSizes};
pub(crate) use switches::{Switches, Technique};
