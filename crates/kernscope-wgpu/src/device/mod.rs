//! The wgpu device: finding and opening one, what it can do, and how its failures become errors.

pub(crate) mod adapter;
mod capabilities;
mod context;
mod open;
mod switches;

pub(crate) use capabilities::{Capabilities, GRAIN};
pub(crate) use context::Context;
pub(crate) use open::{DeviceOptions, OpenDevice};
pub(crate) use switches::Technique;
