//! Finds out whether the driver converts to `f16` as IEEE does.
//!
//! WGSL lets it truncate, flush, overflow to anything, or skip a conversion there and back. Most do none of
//! that, and their one instruction takes the place of fifteen, which would make `f16` kernels wait for arithmetic.

use std::sync::Arc;

use kernscope_registry::{Backend, Call};
use kernscope_tensor::{DType, HostTensor, Result, TensorType};
use wgpu::Features;

use super::run::run_once;
use crate::codegen::{CallBuffer, ShaderBuilder, wgsl};
use crate::device::{Capabilities, Technique};
use crate::execution::Executor;

const STEP: f32 = 1.0 / 1024.0;
const LEAST: f32 = 1.0 / 16_777_216.0;
/// Ties and values near them, among normal and subnormal numbers and at the point of overflow.
const VALUES: [f32; 14] = [
    1.0 + 0.5 * STEP,
    1.0 + 0.5005 * STEP,
    1.0 + 1.5 * STEP,
    -1.0 - 0.75 * STEP,
    0.5 * LEAST,
    0.75 * LEAST,
    1.5 * LEAST,
    -1023.5 * LEAST,
    0.0,
    65_519.0,
    65_520.0,
    -1e30,
    f32::INFINITY,
    f32::NAN,
];

/// Tries the conversion if the call is the first to need it.
pub(super) fn try_native_for(executor: &Arc<Executor>, call: &Call) {
    let mut dtypes = call
        .inputs()
        .iter()
        .map(|input| input.dtype)
        .chain([call.outputs()[0].dtype]);
    if dtypes.any(|dtype| dtype == DType::F16) {
        try_native(executor);
    }
}

/// Sets the device's `native_halves`, unless that is known.
pub(crate) fn try_native(executor: &Arc<Executor>) {
    let capabilities = &executor.capabilities;
    let may = capabilities.features.contains(Features::SHADER_F16)
        && capabilities.switches.allows(Technique::NativeHalves);
    // A device that fails here will say so to the kernel that follows.
    capabilities
        .native_halves
        .get_or_init(|| may && is_exact(executor).unwrap_or(false));
}

fn is_exact(executor: &Arc<Executor>) -> Result<bool> {
    let count = VALUES.len();
    let x = HostTensor::new(&VALUES, [VALUES.len()])?;
    let hoped = Capabilities {
        native_halves: true.into(),
        ..executor.capabilities.clone()
    };
    let mut source = ShaderBuilder::new(&hoped, wgsl!("rounding"));
    source.value_type(DType::F16);
    source.bind("x", CallBuffer::Input(0), false, "f32", 4 * count);
    source.bind("y", CallBuffer::Output(0), true, "Conversions", 12 * count);
    let inputs = [executor.upload(x.bytes())?];
    let data = run_once(
        executor,
        source.dispatch_threads(count)?,
        &inputs,
        12 * count,
    )?;
    let as_type = |dtype: DType| {
        HostTensor::from_bytes(
            TensorType::new(dtype, [data.len() / dtype.size()]),
            data.clone(),
        )
    };
    let halves = as_type(DType::F16)?;
    let floats = as_type(DType::F32)?;
    Ok(x.cast(DType::F16)?
        .scalars()
        .enumerate()
        .all(|(at, wanted)| {
            let found = [
                halves.get(6 * at + 1),
                floats.get(3 * at + 1),
                halves.get(6 * at + 4),
            ];
            let wanted = wanted.to_f64();
            found
                .iter()
                .flatten()
                .all(|found| found.to_f64() == wanted || found.to_f64().is_nan() && wanted.is_nan())
        }))
}
