//! Shuffles are used only on a device whose threads have been seen to fill its subgroups in order.

use std::sync::Arc;

use kernscope_graph::{Expr, Function, Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, TensorType};
use wgpu::Features;

use super::harness::{check, fused_norm};
use super::tensors::TestStorage;
use crate::kernels::rows;
use crate::{Gpu, GpuOptions};

const SOFTMAX: Op = Op::Softmax(ops::Softmax { axis: 1 });
const SHAPE: [usize; 2] = [3, 1000];

fn softmax_shuffles(gpu: &Arc<Gpu>) -> bool {
    let input = Input::dense(&TensorType::new(DType::F32, SHAPE));
    let call = Call::new(SOFTMAX, vec![input]).unwrap();
    let plan = rows::softmax(gpu.capabilities(), &call).unwrap();
    let text = plan.shaders[0].text.specific_parts().unwrap().concat();
    text.contains("subgroupShuffleXor")
}

fn check_softmax(gpu: &Arc<Gpu>) {
    check(
        gpu,
        SOFTMAX,
        &[TestStorage::dense(1).tensor(DType::F32, &SHAPE)],
    );
}

#[test]
fn shuffles_start_once_a_call_that_wants_them_has_run_the_probe() {
    let gpu = Gpu::open(&GpuOptions::new()).unwrap();
    let negate = Op::Map(Expr::unary(Function::Neg));
    check(
        &gpu,
        negate,
        &[TestStorage::dense(1).tensor(DType::F32, &SHAPE)],
    );
    assert!(!softmax_shuffles(&gpu));
    check_softmax(&gpu);
    let has_subgroups = gpu.capabilities().features.contains(Features::SUBGROUP);
    assert_eq!(softmax_shuffles(&gpu), has_subgroups);
}

#[test]
fn a_fused_op_runs_the_probe_too() {
    let gpu = Gpu::open(&GpuOptions::new()).unwrap();
    let norm = ops::Norm {
        axis: 1,
        centered: true,
        epsilon: 0.01.into(),
    };
    let op = fused_norm(Expr::IDENTITY, norm, Expr::unary(Function::Neg));
    check(
        &gpu,
        op,
        &[TestStorage::dense(1).tensor(DType::F32, &SHAPE)],
    );
    let capabilities = gpu.capabilities();
    let has_subgroups = capabilities.features.contains(Features::SUBGROUP);
    assert_eq!(
        capabilities.consecutive_lanes.get().is_some(),
        has_subgroups
    );
}

#[test]
fn a_device_that_fails_the_probe_uses_workgroup_memory() {
    let gpu = Gpu::claiming(|capabilities| capabilities.consecutive_lanes = false.into());
    check_softmax(&gpu);
    assert!(!softmax_shuffles(&gpu));
}
