//! A few rows of `f16` times 4-bit weights, on matrix units. In plain arithmetic each row would cost a multiplication
//! for each weight, which for a batch of sequences takes longer than loading the weights does.

use kernscope_graph::{Op, ops};
use kernscope_registry::Call;
use kernscope_tensor::{DType, Result, bail};

use super::{MANY_ROWS, MAX_ROWS, refuse_one_sequence};
use crate::codegen::{CallBuffer, LaunchPlan, ShaderBuilder, ShaderTensor, THREADS, wgsl};
use crate::device::Capabilities;
use crate::kernels::call::{bind_epilogue, wrong_op};
use crate::kernels::matmul::quantised::{self, PackedLoads};

/// The weights of one load.
const STEP: usize = 32;
/// The subgroups that multiply, as in `matrix_units.wgsl`.
const SUBGROUPS: usize = 8;
/// The bytes of that shader's arrays, for the narrower tile.
const WORKGROUP_MEMORY: u32 = 27 << 10;
/// The most rounds whose loads a thread starts together.
const MAX_UNROLL: usize = 4;

pub(crate) fn rows_on_matrix_units(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (Op::QuantisedMatMul(op), [a, weights, ..]) = (call.op().core(), call.inputs()) else {
        return Err(wrong_op(call));
    };
    let has_whole_zero_points = !op.zero_points || call.inputs()[3].dtype == DType::U8;
    if op.bits != 4 || op.coding != ops::WeightCoding::Uniform || !has_whole_zero_points {
        bail!(
            Unsupported,
            "it takes uniform weights of 4 bits, with whole zero points"
        );
    }
    let (Some(units), DType::F16) = (capabilities.matrix_units, a.dtype) else {
        bail!(
            Unsupported,
            "it takes f16, on a device with cooperative matrices"
        );
    };
    let has_room = capabilities.limits.max_compute_workgroup_storage_size >= WORKGROUP_MEMORY;
    if capabilities.subgroup_sizes.max > THREADS / SUBGROUPS || !has_room {
        bail!(
            Unsupported,
            "it takes subgroups of up to 32 threads, and {WORKGROUP_MEMORY} bytes of workgroup memory"
        );
    }
    let result = &call.outputs()[0].shape;
    let group_starts = [0, result.rank() - 1];
    let left = ShaderTensor::new(CallBuffer::Input(0), a, &group_starts).with_native_half(true);
    let [_, m, k] = left.extents();
    let n = result[result.rank() - 1];
    let has_whole_loads = k > 0 && k.is_multiple_of(STEP) && quantised::has_whole_vec4s(weights);
    if !(MANY_ROWS..=MAX_ROWS).contains(&m) || !has_whole_loads {
        bail!(
            Unsupported,
            "it takes {MANY_ROWS} to {MAX_ROWS} rows, and weights in whole loads of {STEP}"
        );
    }
    refuse_one_sequence(result)?;

    // Wider tiles load the rows half as often, and two of them fit a compute unit.
    let columns = if n.div_ceil(16) > capabilities.compute_units {
        32
    } else {
        16
    };
    let rounds = k.div_ceil(STEP * THREADS / columns);
    let mut builder = ShaderBuilder::new(capabilities, wgsl!("matrix_units"));
    builder.use_matrix_units(units);
    builder.label("matrix-vector on matrix units");
    let loads = PackedLoads {
        words: 4,
        native_half: true,
    };
    quantised::define(&mut builder, call, loads)?;
    builder.load_vec4("a", &left);
    builder.constant("COLUMNS", columns);
    builder.constant("UNROLL", rounds.min(MAX_UNROLL));
    builder.size("m", m);
    builder.size("k", k);
    builder.size("n", n);
    builder.longest_loop(rounds * STEP);
    let epilogue = bind_epilogue(call, |buffer, view| {
        Ok(ShaderTensor::new(buffer, view, &group_starts))
    })?;
    builder.epilogue(&epilogue)?;
    Ok(builder.dispatch(n.div_ceil(columns))?.into())
}
