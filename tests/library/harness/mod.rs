//! The devices, assertions and stand-ins that the tests share.

mod assertions;
mod devices;
mod fakes;
pub(crate) mod onnx;

pub(crate) use assertions::{assert_as_on_cpu, assert_error, assert_values, kernel_names, random};
pub(crate) use devices::{
    Application, gpu, gpu_alone, gpu_with, gpu_without, on_both, on_both_alone,
};
pub(crate) use fakes::{Log, SteppingTimer, split_attention};
pub(crate) use onnx::fixtures;
