//! Proves that a driver's cooperative matrices work before any kernel relies on them.
//!
//! They are experimental in wgpu, and a shader that uses them runs under a memory model in which naga's barriers
//! formally order nothing. A kernel need only ask `Capabilities::matrix_subgroup`: whichever recipe has such a
//! shader is declined unless the check has passed.

use std::sync::{Arc, OnceLock};
use std::thread;

use kernscope_graph::{Expr, Op};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Result, TensorType, error};

use super::{RecipeFor, product};
use crate::Gpu;
use crate::program::{GpuProgram, LaunchPlan};
use crate::trial::{self, Trial};

/// A product with several tiles and slabs, of which the last are partial.
const SHAPES: [[usize; 2]; 2] = [[100, 200], [200, 120]];

/// The outcome for one device, once a kernel has needed it.
#[derive(Default)]
pub(crate) struct SelfCheck(OnceLock<Result<()>>);

/// Compiles a recipe, and declines it if the device cannot be trusted with it.
pub(super) fn guard(
    gpu: &Arc<Gpu>,
    recipe: LaunchPlan,
    compile: impl FnOnce(LaunchPlan) -> Result<GpuProgram>,
) -> Result<GpuProgram> {
    if !recipe
        .shaders
        .iter()
        .any(|shader| shader.text.mentions("enable wgpu_cooperative_matrix"))
    {
        return compile(recipe);
    }
    let check = || outcome(gpu, product::cooperative);
    if gpu.self_check.0.get().is_some() {
        return check().and_then(|()| compile(recipe));
    }
    // The check has shaders of its own, and the first result should not wait for one compilation after another.
    let program = thread::scope(|scope| {
        let _helper = thread::Builder::new().spawn_scoped(scope, check);
        compile(recipe)
    });
    check().and(program)
}

fn outcome(gpu: &Arc<Gpu>, suspect: RecipeFor) -> Result<()> {
    let outcome = gpu
        .self_check
        .0
        .get_or_init(|| compare_with_plain(gpu, suspect))
        .clone();
    outcome.map_err(|cause| {
        error!(
            Unsupported,
            "this driver's cooperative matrices fail their check: {cause}"
        )
    })
}

fn compare_with_plain(gpu: &Arc<Gpu>, suspect: RecipeFor) -> Result<()> {
    let inputs = SHAPES.map(|shape| Input::dense(&TensorType::new(DType::F16, shape)));
    let call = Call::new(
        Op::MatMul {
            epilogue: Expr::IDENTITY,
        },
        inputs.into(),
    )?;
    let trial = Trial::new(gpu, &call)?;
    let result =
        |kernel: RecipeFor| trial.result(&GpuProgram::new(gpu, kernel(&gpu.capabilities, &call)?)?);
    trial::compare(&result(suspect)?, &result(product::tiled)?)
}

#[cfg(test)]
mod tests {
    use kernscope_graph::Function;
    use kernscope_registry::{Backend, Choice};

    use super::*;
    use crate::GpuOptions;
    use crate::capabilities::Capabilities;

    /// The shader that the registry runs for a product of `f16`.
    fn chosen(gpu: &Arc<Gpu>) -> String {
        let input = Input::dense(&TensorType::new(DType::F16, [32, 32]));
        let call = Call::new(
            Op::MatMul {
                epilogue: Expr::IDENTITY,
            },
            vec![input; 2],
        )
        .unwrap();
        let Choice::Accepted(program) = gpu.registry().select(&call).unwrap() else {
            panic!("none took it")
        };
        let [a, b, y] = [2048; 3].map(|size| gpu.allocate(size).unwrap());
        let mut laps = Vec::new();
        program.dispatch(&[a, b], &[y], Some(&mut laps)).unwrap();
        gpu.submit(true).unwrap();
        laps[0].program.to_string()
    }

    fn claiming_matrices() -> Arc<Gpu> {
        let mut gpu = Gpu::open(&GpuOptions::new()).unwrap();
        Arc::get_mut(&mut gpu)
            .unwrap()
            .capabilities
            .matrix_subgroup
            .get_or_insert(32);
        gpu
    }

    #[test]
    fn a_wrong_result_makes_products_fall_back() {
        let negated = |capabilities: &Capabilities, call: &Call| {
            let op = Op::MatMul {
                epilogue: Expr::unary(Function::Neg),
            };
            product::tiled(capabilities, &Call::new(op, call.inputs().to_vec())?)
        };
        let gpu = claiming_matrices();
        let reason = outcome(&gpu, negated).unwrap_err().to_string();
        assert!(
            reason.contains("fail their check") && reason.contains("of f16[100, 120] differ"),
            "{reason}"
        );
        assert!(chosen(&gpu).starts_with("tiled"));
    }

    #[test]
    fn the_check_passes_just_where_the_device_has_the_matrices() {
        let has_them = Gpu::open(&GpuOptions::new())
            .unwrap()
            .capabilities
            .matrix_subgroup
            .is_some();
        let chosen = chosen(&claiming_matrices());
        assert!(
            chosen.starts_with(if has_them { "cooperative" } else { "tiled" }),
            "{chosen}"
        );
    }
}
