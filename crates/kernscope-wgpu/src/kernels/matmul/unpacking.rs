//! Unpacks quantised weights to scratch memory, for a matmul of many rows.
//!
//! A matmul that unpacks into its tiles does so again for each tile of rows. With enough rows it costs less to unpack
//! once, and to multiply floats.

use kernscope_registry::Input;
use kernscope_tensor::{DType, Layout, Result};

use super::problem::{MatmulProblem, MatmulSizes, OperandForm};
use super::quantised::{self, PackedLoads};
use super::variants::MainLoop;
use crate::codegen::{LaunchPlan, ShaderBuilder, ShaderTensor, wgsl};
use crate::device::{Capabilities, Technique};

/// The fewest rows that make up for writing the floats and reading them again.
const MIN_ROWS: usize = 512;
/// Weights are quantised to save memory, so a matrix that would take more than this stays packed.
const MAX_SCRATCH_BYTES: usize = 256 << 20;
/// The width of the strip of columns that neighbouring threads share. In `f16` it is a line of the cache.
const STRIP_VEC4S: usize = 16;

/// Adds the shader that unpacks the weights, if that is worth its time, and has the problem read its result.
pub(super) fn unpack(
    capabilities: &Capabilities,
    problem: &mut MatmulProblem<'_>,
    main_loop: MainLoop,
    plan: &mut LaunchPlan,
) -> Result<()> {
    let OperandForm::PackedWords { per_word } = problem.form else {
        return Ok(());
    };
    let MatmulSizes { m, n, k, .. } = problem.sizes();
    // The tiles have this type too, so the result is the same as from weights that stay packed.
    let dtype = if main_loop.is_cooperative() {
        DType::F16
    } else {
        DType::F32
    };
    let words = k.div_ceil(per_word);
    let strips = n.div_ceil(4 * STRIP_VEC4S);
    let whole = Layout::contiguous([words * per_word, strips * STRIP_VEC4S * 4]);
    let bytes = whole.span() * dtype.size();
    if m < MIN_ROWS
        || !(1..=MAX_SCRATCH_BYTES).contains(&bytes)
        || !capabilities.switches.allows(Technique::Unpacking)
    {
        return Ok(());
    }
    let buffer = plan.add_scratch(bytes);
    let matrix = Input::new(dtype, whole.slice(0, 0, k, 1)?.slice(1, 0, n, 1)?);

    let mut builder = ShaderBuilder::new(capabilities, wgsl!("unpacking"));
    let loads = PackedLoads {
        words: 1,
        native_half: false,
    };
    quantised::define(&mut builder, problem.call, loads)?;
    builder.constant("STRIP_VEC4S", STRIP_VEC4S);
    builder.store_vec4(
        "y",
        &ShaderTensor::new(buffer, &Input::new(dtype, whole), &[1]),
    );
    builder.size("words", words);
    builder.size("n", n);
    plan.shaders
        .push(builder.dispatch_threads(strips * words * STRIP_VEC4S)?);
    problem.b = ShaderTensor::new(buffer, &matrix, &[0, 1]);
    problem.form = OperandForm::Matrices;
    Ok(())
}
