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

/// The distance from 1 to the next `f16`.
const STEP: f32 = 1.0 / 1024.0;
/// The least subnormal `f16`.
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

/// The three words of the struct of this name in `rounding.wgsl`.
type Conversions = [u32; 3];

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
    let is_allowed = capabilities.features.contains(Features::SHADER_F16)
        && capabilities.switches.allows(Technique::NativeHalves);
    // A device that fails here will say so to the kernel that follows.
    capabilities
        .native_halves
        .get_or_init(|| is_allowed && is_exact(executor).unwrap_or(false));
}

fn is_exact(executor: &Arc<Executor>) -> Result<bool> {
    let count = VALUES.len();
    let output_bytes = count * size_of::<Conversions>();
    let x = HostTensor::new(&VALUES, [VALUES.len()])?;
    let assuming_native = Capabilities {
        native_halves: true.into(),
        ..executor.capabilities.clone()
    };
    let mut builder = ShaderBuilder::new(&assuming_native, wgsl!("rounding"));
    builder.value_type(DType::F16);
    builder.bind_readable("x", CallBuffer::Input(0), "f32", 4 * count);
    builder.bind_writable("y", CallBuffer::Output(0), "Conversions", output_bytes);
    let inputs = [executor.allocate_for_probe(x.bytes().len())?];
    executor.write(&inputs[0], x.bytes())?;
    let data = run_once(
        executor,
        builder.dispatch_threads(count)?,
        &inputs,
        output_bytes,
    )?;
    let view_as = |dtype: DType| {
        let ty = TensorType::new(dtype, [data.len() / dtype.size()]);
        HostTensor::from_bytes(ty, data.clone())
    };
    let halves = view_as(DType::F16)?;
    let floats = view_as(DType::F32)?;
    for (index, expected) in x.cast(DType::F16)?.scalars().enumerate() {
        let packed = halves.get(6 * index + 1);
        let rounded = floats.get(3 * index + 1);
        let converted = halves.get(6 * index + 4);
        let expected = expected.to_f64();
        for actual in [packed, rounded, converted].into_iter().flatten() {
            let actual = actual.to_f64();
            if actual != expected && !(actual.is_nan() && expected.is_nan()) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
