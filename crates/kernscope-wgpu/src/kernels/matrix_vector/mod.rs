//! Products of a few rows, as in decoding. Each weight is used once, so the time goes to waiting for weights, and
//! the aim is to have as many loads under way as the device can take.

mod row;

use kernscope_graph::Op;
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Result, bail};

use crate::codegen::{
    CallBuffer, LaunchPlan, Shader, ShaderBuilder, ShaderTensor, THREADS, shader_type, wgsl,
};
use crate::device::Capabilities;
use crate::kernels::call::{broadcast, epilogue, wrong_op};
use crate::kernels::matmul::quantised;

/// Up to this many rows, a tile would be mostly empty.
const FEW_ROWS: usize = 8;
/// The threads that keep one compute unit's loads busy.
const THREADS_PER_UNIT: usize = 1024;
/// Memory moves in pieces of about this size, so neighbouring threads should share one.
const SECTOR_BYTES: usize = 32;
/// The most steps, times rows, whose loads a thread starts together.
const MAX_UNROLLED: usize = 6;

/// How the work is shared, which depends on how the right operand is stored.
struct Weights {
    /// The terms that a thread takes at a time.
    step: usize,
    /// Whether neighbours in memory belong to the same column.
    by_column: bool,
    /// The bounds on the threads that share a quad of columns, within which neighbours read whole sectors.
    team: [usize; 2],
}

pub(crate) fn matrix_vector(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let load = |source: &mut ShaderBuilder<'_>, left: &ShaderTensor| {
        source.load_quads("a", left);
        Ok(())
    };
    Ok(product(capabilities, call, false, load)?.into())
}

/// A product of one row, which each workgroup first computes for itself.
pub(crate) fn chained(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let Op::Chain { ops, inputs: count } = call.op() else {
        return Err(wrong_op(call));
    };
    let first = Call::new(ops[0].clone(), call.inputs()[..*count].to_vec())?;
    let second = Call::new(
        ops[1].clone(),
        [
            &[Input::dense(&first.outputs()[0])],
            &call.inputs()[*count..],
        ]
        .concat(),
    )?;
    // The first op's inputs are numbered after the product's, until the shader is complete.
    let own = second.inputs().len();
    let mut shader = product(capabilities, &second, true, |source, left| {
        row::define(source, &first, left, own)
    })?;
    for binding in &mut shader.bindings {
        if let CallBuffer::Input(at) = &mut binding.buffer {
            *at = at.checked_sub(own).unwrap_or(*at + count - 1);
        }
    }
    Ok(shader.into())
}

fn product(
    capabilities: &Capabilities,
    call: &Call,
    computes_row: bool,
    define_left: impl FnOnce(&mut ShaderBuilder<'_>, &ShaderTensor) -> Result<()>,
) -> Result<Shader> {
    let (Op::MatMul { .. } | Op::QuantisedMatMul { .. }, [a, b, ..]) = (call.op(), call.inputs())
    else {
        return Err(wrong_op(call));
    };
    let result = &call.outputs()[0].shape;
    let is_packed = matches!(call.op(), Op::QuantisedMatMul { .. });
    let last = result.rank() - 1;
    // With one right operand for the whole batch, the batch is just more rows.
    let is_shared = is_packed || b.shape().iter().rev().skip(2).all(|&size| size == 1);
    let cuts = [if is_shared { 0 } else { last - 1 }, last];
    let k = a.shape()[a.shape().rank() - 1];
    let n = result[last];
    let left = ShaderTensor::new(
        CallBuffer::Input(0),
        &broadcast(a, &result.with(last, k))?,
        &cuts,
    );
    let [batches, m] = [0, 1].map(|group| left.extent(group));
    if m > FEW_ROWS || k == 0 || shader_type(a.dtype) != DType::F32 {
        bail!(
            Unsupported,
            "it takes up to {FEW_ROWS} rows of floats of up to 32 bits"
        );
    }
    // The next run most likely has another length, and on tiles that compiles nothing.
    if is_shared && matches!(result[..], [1, length, _] if length > 1) {
        bail!(
            Unsupported,
            "it leaves a sequence to the kernel that takes every length"
        );
    }

    let mut source = ShaderBuilder::new(capabilities, wgsl!("matrix_vector"));
    let weights = match *call.op() {
        Op::QuantisedMatMul { bits, .. } => packed(&mut source, call, bits)?,
        _ if is_shared => plain(&mut source, b)?,
        _ => plain(&mut source, &broadcast(b, &result.with(last - 1, k))?)?,
    };
    let quads = batches.saturating_mul(n.div_ceil(4));
    let steps = k.div_ceil(weights.step);
    let to_fill = (capabilities.compute_units * THREADS_PER_UNIT).div_ceil(quads);
    let team = to_fill
        .clamp(weights.team[0], weights.team[1])
        .min(steps)
        .next_power_of_two();
    source.label("matrix-vector");
    source.constant("ROWS", m);
    source.constant("STEP", weights.step);
    source.constant("TEAM", team);
    source.constant(
        "UNROLLED",
        unrolled(steps.div_ceil(team), MAX_UNROLLED * 4 / weights.step / m),
    );
    source.flag("BY_COLUMN", weights.by_column);
    source.flag("RAGGED", !k.is_multiple_of(weights.step));
    source.size("quads", quads);
    source.size("k", k);
    source.size("n", n);
    source.iterations(steps / team);
    source.variable("COMPUTES_ROW", computes_row);
    define_left(&mut source, &left)?;
    source.finish(&epilogue(call, |buffer, view| {
        Ok(ShaderTensor::new(buffer, view, &cuts))
    })?)?;
    source.dispatch(quads.div_ceil(THREADS / team))
}

/// Splits a thread's steps evenly over as few rounds as `most` allows.
fn unrolled(steps: usize, most: usize) -> usize {
    steps.div_ceil(steps.div_ceil(most.max(1)))
}

fn plain(source: &mut ShaderBuilder<'_>, b: &Input) -> Result<Weights> {
    let terms = b.shape().rank() - 2;
    let per_sector = SECTOR_BYTES / (4 * b.dtype.size());
    let by_row = ShaderTensor::new(CallBuffer::Input(1), b, &[terms, terms + 1]);
    let by_column = by_row.is_dense_along(1);
    source.include(wgsl!("plain"));
    if by_column {
        let order: Vec<_> = (0..terms).chain([terms + 1, terms]).collect();
        let transposed = Input::new(b.dtype, b.layout.permute(&order)?);
        source.load_quads(
            "b",
            &ShaderTensor::new(CallBuffer::Input(1), &transposed, &[terms, terms + 1]),
        );
    } else {
        source.load_quads("b", &by_row);
    }
    // Two quads of `f16` are half a sector, but a narrow matrix gains more by having twice the workgroups.
    let team = if by_column {
        [4 * per_sector, THREADS]
    } else {
        [1, THREADS / 2]
    };
    Ok(Weights {
        step: 4,
        by_column,
        team,
    })
}

fn packed(source: &mut ShaderBuilder<'_>, call: &Call, bits: usize) -> Result<Weights> {
    let weights = &call.inputs()[1];
    if !weights.shape()[2].is_multiple_of(4) {
        bail!(Unsupported, "it takes blocks of whole words");
    }
    source.include(wgsl!("packed"));
    quantised::define(source, call)?;
    source.load_quads(
        "weights",
        &ShaderTensor::new(CallBuffer::Input(1), weights, &[1]),
    );
    Ok(Weights {
        step: 32 / bits,
        by_column: true,
        team: [SECTOR_BYTES / 4, THREADS],
    })
}
