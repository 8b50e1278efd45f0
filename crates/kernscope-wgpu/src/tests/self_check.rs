//! The self-check of cooperative matrices.

use std::sync::Arc;

use kernscope_graph::{Expr, Function, Op, ops};
use kernscope_registry::{Backend, Call, Choice, Input};
use kernscope_tensor::{DType, TensorType};

use crate::device::Capabilities;
use crate::kernels::matmul;
use crate::{Gpu, GpuOptions};

/// The shader that the registry runs for a matmul of `f16`.
fn chosen(gpu: &Arc<Gpu>) -> String {
    let input = Input::dense(&TensorType::new(DType::F16, [32, 32]));
    let call = Call::new(Op::MatMul(ops::MatMul), vec![input; 2]).unwrap();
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
    Gpu::claiming(|capabilities| {
        capabilities.matrix_subgroup.get_or_insert(32);
    })
}

#[test]
fn a_wrong_result_makes_matmuls_fall_back() {
    let negated = |capabilities: &Capabilities, call: &Call| {
        let op = Op::MatMul(ops::MatMul)
            .with_epilogue(Expr::unary(Function::Neg))
            .unwrap();
        matmul::tiled(capabilities, &Call::new(op, call.inputs().to_vec())?)
    };
    let gpu = claiming_matrices();
    let reason = gpu
        .built_ins
        .probes
        .self_check
        .outcome(&gpu.executor, negated)
        .unwrap_err()
        .to_string();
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
        .capabilities()
        .matrix_subgroup
        .is_some();
    let chosen = chosen(&claiming_matrices());
    assert!(
        chosen.starts_with(if has_them { "cooperative" } else { "tiled" }),
        "{chosen}"
    );
}
