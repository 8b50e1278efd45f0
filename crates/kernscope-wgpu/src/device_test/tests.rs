//! The samples must reach every kernel, and one that is wrong must be found. The command's tests run the real ones.

use kernscope_graph::{Expr, Function, Op};
use kernscope_registry::Call;
use kernscope_tensor::{DType, Result, bail};
use wgpu::Features;

use super::{DeviceTest, samples, test_kernels};
use crate::GpuOptions;
use crate::codegen::{LaunchPlan, LaunchPlanner, ShaderBuilder, WgslFile};
use crate::device::{Capabilities, MatrixUnits, Technique};
use crate::kernels::{map, rows};
use crate::selection::table::{KERNELS, KernelRow};
use crate::tests::harness::gpu;
use crate::tests::snapshots::discrete_gpu;

/// The plan of each kernel for each sample that it takes, with the kernel's name.
pub(crate) fn plans_for_samples(capabilities: &Capabilities) -> Vec<(&'static str, LaunchPlan)> {
    let mut plans = Vec::new();
    for sample in samples(capabilities).unwrap() {
        for row in KERNELS.iter().filter(|row| (row.handles)(sample.call.op())) {
            if let Ok(plan) = (row.plan)(capabilities, &sample.call) {
                plans.push((row.name, plan));
            }
        }
    }
    plans
}

#[test]
fn every_kernel_takes_a_sample_on_a_small_gpu_and_on_a_large_one() {
    for (matrix_size, compute_units) in [(8, 8), (16, 144)] {
        let mut capabilities = discrete_gpu();
        capabilities.features |= Features::SUBGROUP_BARRIER;
        capabilities.compute_units = compute_units;
        capabilities.matrix_units = Some(MatrixUnits {
            size: matrix_size,
            loads_from_vec4s: true,
            are_emulated: false,
        });
        let plans = plans_for_samples(&capabilities);
        for row in KERNELS {
            assert!(
                plans.iter().any(|(name, _)| *name == row.name),
                "{} needs a sample in samples.rs, for {compute_units} compute units",
                row.name
            );
        }
    }
}

/// Only this crate's tests may use a software driver's matrices, so the command's tests never reach these.
#[test]
fn the_cooperative_kernels_pass_just_where_the_device_has_matrices() {
    let mut rows = KERNELS.to_vec();
    rows.retain(|row| row.name.starts_with("cooperative"));
    let test = test_kernels(&rows, &GpuOptions::new(), kernscope_cpu::evaluate).unwrap();
    assert!(test.passed(), "{test}");
    let has_matrices = gpu(false).capabilities().matrix_units.is_some();
    for kernel in &test.kernels {
        assert_eq!(kernel.has_run(), has_matrices, "{test}");
    }
}

/// Tests a table in which `suspect` stands in for the kernel `softmax`, above a right one.
fn test_softmax(suspect: LaunchPlanner, options: &GpuOptions) -> DeviceTest {
    let row = |name, plan| KernelRow {
        name,
        variant_of: None,
        handles: |op| matches!(op, Op::Softmax(_)),
        plan,
        candidates: None,
    };
    let table = [row("softmax", suspect), row("spare", rows::softmax)];
    test_kernels(&table, options, kernscope_cpu::evaluate).unwrap()
}

/// It leaves out the division by the sum.
fn wrong_softmax(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let exp = Op::Map(Expr::unary(Function::Exp));
    map::map(capabilities, &Call::new(exp, call.inputs().to_vec())?)
}

#[test]
fn a_wrong_kernel_is_named_with_a_flag_that_avoids_it() {
    let test = test_softmax(wrong_softmax, &GpuOptions::new());
    assert!(!test.passed());
    assert_eq!(test.remedies(), ["softmax"]);
    let text = test.to_string();
    for part in [
        "softmax  FAILED on Softmax of f32[3, 2101]",
        "elements of f32[3, 2101] differ; at [0, 0], got",
        "spare    ok",
        "1 of 2 kernels failed",
        "pass --disable softmax",
    ] {
        assert!(text.contains(part), "{part}\n{text}");
    }

    let without = test_softmax(wrong_softmax, &GpuOptions::new().disable("softmax"));
    assert!(without.passed());
    assert!(without.to_string().contains("not used: it is disabled"));
}

#[test]
fn a_fault_in_a_technique_is_avoided_without_giving_up_the_kernel() {
    fn wrong_with_padding(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
        if capabilities.switches.allows(Technique::Padding) {
            return wrong_softmax(capabilities, call);
        }
        rows::softmax(capabilities, call)
    }
    let test = test_softmax(wrong_with_padding, &GpuOptions::new());
    assert_eq!(test.remedies(), ["padding"]);
    assert!(test_softmax(wrong_with_padding, &GpuOptions::new().disable("padding")).passed());
}

#[test]
fn a_shader_that_the_driver_rejects_is_a_failure() {
    fn too_wide(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
        if call.inputs()[0].dtype != DType::F32 {
            bail!(Unsupported, "it takes f32");
        }
        let file = WgslFile {
            name: "too_wide",
            text: "@compute @workgroup_size(1000, 1000) fn main() {}",
        };
        Ok(ShaderBuilder::new(capabilities, file).dispatch(1)?.into())
    }
    let test = test_softmax(too_wide, &GpuOptions::new());
    assert_eq!(test.remedies(), ["softmax"]);
    assert!(test.to_string().contains("the driver rejected its shader"));
}
