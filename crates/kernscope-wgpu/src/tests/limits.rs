//! Calls at the edges of what a device allows.

use kernscope_graph::{Expr, Function, Op, Pooling, Slide, Window, ops};
use kernscope_registry::{Call, Choice, Input};
use kernscope_tensor::{DType, TensorType};

use super::harness::{check, check_with, gpu};
use super::tensors::TestStorage;
use crate::device::Capabilities;
use crate::kernels::{map, matmul, rows};
use crate::{Gpu, GpuOptions};

#[test]
fn a_grid_past_the_limit_of_a_side_is_folded() {
    let narrowed = |capabilities: &Capabilities| {
        let mut capabilities = capabilities.clone();
        capabilities.limits.max_compute_workgroups_per_dimension = 4;
        capabilities
    };
    // Each call has seven workgroups, so the second row of four overshoots.
    let tensor = |shape: &[usize]| TestStorage::dense(3).tensor(DType::F32, shape);
    let negate = Op::Map(Expr::unary(Function::Neg));
    let matmul = Op::MatMul(ops::MatMul);
    check_with(gpu(false), negate, &[tensor(&[6 * 1024 + 1])], |c, call| {
        map::map(&narrowed(c), call)
    });
    check_with(
        gpu(false),
        Op::Softmax(ops::Softmax { axis: 1 }),
        &[tensor(&[1600, 3])],
        |c, call| rows::softmax(&narrowed(c), call),
    );
    check_with(
        gpu(false),
        matmul,
        &[tensor(&[7, 2, 3]), tensor(&[7, 3, 2])],
        |c, call| matmul::tiled(&narrowed(c), call),
    );
}

#[test]
fn a_concat_may_have_more_inputs_than_the_device_has_bindings() {
    let inputs: Vec<_> = (0..150)
        .map(|seed| TestStorage::dense(seed).tensor(DType::U8, &[2, 3]))
        .collect();
    check(gpu(true), Op::Concat(ops::Concat { axis: 1 }), &inputs);
}

#[test]
fn what_is_written_for_f32_declines_f64() {
    let slides = Slide::of_window(&Window::new(), &[1]).unwrap();
    for op in [
        Op::Map(Expr::unary(Function::Erf)),
        Op::Softmax(ops::Softmax { axis: 2 }),
        Op::Norm(ops::Norm {
            axis: 2,
            centered: true,
            epsilon: 0.1.into(),
        }),
        Op::Pool(ops::Pool {
            pooling: Pooling::Average,
            slides,
            channels_last: false,
        }),
    ] {
        let call = Call::new(
            op,
            vec![Input::dense(&TensorType::new(DType::F64, [1, 1, 4]))],
        )
        .unwrap();
        let choice = gpu(false).registry().select(&call).unwrap();
        assert!(
            matches!(choice, Choice::Declined(reason) if reason.contains("f64 arithmetic")),
            "{call:?}"
        );
    }
}

#[test]
fn a_call_past_a_limit_is_declined_with_the_figures() {
    let gpu = Gpu::open(&GpuOptions::new().portable(true).disable("chunked")).unwrap();
    let reason = |dtype, size: usize| {
        let input = Input::dense(&TensorType::new(dtype, [size]));
        let call = Call::new(Op::Map(Expr::unary(Function::Neg)), vec![input]).unwrap();
        let Choice::Declined(reason) = gpu.registry().select(&call).unwrap() else {
            panic!("it was accepted")
        };
        reason
    };
    assert_eq!(
        reason(DType::F64, 1),
        "map: there is no f64 arithmetic on this device"
    );
    assert_eq!(
        reason(DType::F32, (32 << 20) + 1),
        "map: 134217732 bytes are past the device's limit of 134217728 for a binding"
    );
}
