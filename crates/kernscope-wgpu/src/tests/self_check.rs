//! The self-checks of cooperative matrices.

use std::sync::Arc;

use kernscope_graph::{Expr, Function, Op, Scoring, ops};
use kernscope_registry::{Backend, Call, Choice, Input};
use kernscope_tensor::{DType, Result, TensorType};

use super::harness::gpu;
use super::matrix_units::claim_matrix_units;
use crate::Gpu;
use crate::codegen::{LaunchPlan, LaunchPlanner};
use crate::device::Capabilities;
use crate::kernels::{attention, matmul};

/// The shader that the registry runs for an op on square matrices of `f16`.
fn chosen(gpu: &Arc<Gpu>, op: Op, operands: usize) -> String {
    let ty = TensorType::new(DType::F16, [32, 32]);
    let call = Call::new(op, vec![Input::dense(&ty); operands]).unwrap();
    let Choice::Accepted(program) = gpu.registry().select(&call).unwrap() else {
        panic!("none took it")
    };
    let allocate = || gpu.allocate(ty.bytes()).unwrap();
    let inputs: Vec<_> = (0..operands).map(|_| allocate()).collect();
    let mut laps = Vec::new();
    program
        .dispatch(&inputs, &[allocate()], Some(&mut laps))
        .unwrap();
    gpu.submit(true).unwrap();
    laps[0].program.to_string()
}

fn matmul_is_cooperative(gpu: &Arc<Gpu>) -> bool {
    chosen(gpu, Op::MatMul(ops::MatMul), 2).starts_with("cooperative")
}

fn attention_is_cooperative(gpu: &Arc<Gpu>) -> bool {
    let scoring = Scoring::scaled(1.0);
    chosen(gpu, Op::Attention(ops::Attention { scoring, heads: 0 }), 3).starts_with("cooperative")
}

fn has_matrices() -> bool {
    gpu(false).capabilities().matrix_units.is_some()
}

/// A device that claims cooperative matrices whether it has them or not, and that the smallest call fills.
fn claiming_matrices() -> Arc<Gpu> {
    Gpu::claiming(|capabilities| {
        if capabilities.matrix_units.is_none() {
            let sizes = capabilities.subgroup_sizes;
            claim_matrix_units(capabilities, 16);
            capabilities.subgroup_sizes = sizes;
        }
        capabilities.compute_units = 1;
    })
}

fn negated(kernel: LaunchPlanner, capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let op = call.op().clone().with_epilogue(Expr::unary(Function::Neg));
    kernel(
        capabilities,
        &Call::new(op.unwrap(), call.inputs().to_vec())?,
    )
}

#[test]
fn a_wrong_matmul_makes_matmuls_fall_back() {
    let gpu = claiming_matrices();
    let wrong = |device: &Capabilities, call: &Call| negated(matmul::tiled, device, call);
    let check = &gpu.built_ins.probes.matmul_check;
    let reason = check.outcome(&gpu.executor, wrong).unwrap_err().to_string();
    assert!(
        reason.contains("fail their check") && reason.contains("of f16[100, 120] differ"),
        "{reason}"
    );
    assert!(!matmul_is_cooperative(&gpu));
}

#[test]
fn wrong_attention_makes_only_attention_fall_back() {
    let gpu = claiming_matrices();
    let wrong =
        |device: &Capabilities, call: &Call| negated(attention::tiled_attention, device, call);
    let check = &gpu.built_ins.probes.attention_check;
    let reason = check.outcome(&gpu.executor, wrong).unwrap_err().to_string();
    assert!(reason.contains("of f16[100, 32] differ"), "{reason}");
    assert!(!attention_is_cooperative(&gpu));
    assert_eq!(matmul_is_cooperative(&gpu), has_matrices());
}

#[test]
fn the_checks_pass_just_where_the_device_has_the_matrices() {
    let gpu = claiming_matrices();
    let probes = &gpu.built_ins.probes;
    let outcomes = [
        probes
            .matmul_check
            .outcome(&gpu.executor, matmul::cooperative),
        probes
            .attention_check
            .outcome(&gpu.executor, attention::smallest_cooperative),
    ];
    for outcome in outcomes {
        assert_eq!(outcome.is_ok(), has_matrices(), "{outcome:?}");
    }
    assert_eq!(matmul_is_cooperative(&gpu), has_matrices());
    assert_eq!(attention_is_cooperative(&gpu), has_matrices());
}
