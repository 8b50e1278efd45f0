//! Runs the cooperative kernels in the forms that they take on other GPUs than the one at hand.
//!
//! An adapter without cooperative matrices can only validate their shaders. So `cargo xtask test` runs the tests again
//! on a software driver that has them, and [`the_adapter_has_cooperative_matrices`] fails if that is not so.

use kernscope_graph::{Op, Scoring, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Result, TensorType};
use proptest::prelude::*;

use super::harness::{check_with, gpu};
use super::tensors::Viewed;
use crate::codegen::{LaunchPlan, LaunchPlanner};
use crate::device::{Capabilities, MatrixUnits, SubgroupSizes};
use crate::kernels::{attention, matmul};

/// What a test withholds from a kernel. Any device with cooperative matrices can run the resulting shader.
#[derive(Clone, Copy, Debug)]
pub(super) struct MatrixStyle {
    /// Matrices are loaded from arrays of scalars, as on Metal.
    scalar_arrays: bool,
    /// Subgroups may be half as large as they are, which leaves lanes over.
    may_be_smaller: bool,
    /// Subgroups may be twice as large as they are, which leaves subgroups over.
    may_be_larger: bool,
}

impl MatrixStyle {
    pub(super) const NATIVE: Self = Self {
        scalar_arrays: false,
        may_be_smaller: false,
        may_be_larger: false,
    };
    pub(super) const GENERAL: Self = Self {
        scalar_arrays: true,
        may_be_smaller: true,
        may_be_larger: true,
    };

    fn apply(self, capabilities: &mut Capabilities) {
        if let Some(units) = &mut capabilities.matrix_units {
            units.loads_from_vec4s &= !self.scalar_arrays;
        }
        let sizes = &mut capabilities.subgroup_sizes;
        if self.may_be_smaller {
            sizes.min /= 2;
        }
        if self.may_be_larger {
            sizes.max = (2 * sizes.max).min(64);
        }
    }
}

pub(super) fn matrix_style() -> impl Strategy<Value = MatrixStyle> {
    let any_style = any::<[bool; 3]>().prop_map(
        |[scalar_arrays, may_be_smaller, may_be_larger]| MatrixStyle {
            scalar_arrays,
            may_be_smaller,
            may_be_larger,
        },
    );
    prop_oneof![Just(MatrixStyle::NATIVE), any_style]
}

/// Makes the capabilities those of a typical GPU with matrices of this size: NVIDIA's for 16, and Apple's for 8.
pub(super) fn claim_matrix_units(capabilities: &mut Capabilities, size: usize) {
    let is_apple = size == 8;
    capabilities.matrix_units = Some(MatrixUnits {
        size,
        loads_from_vec4s: !is_apple,
        are_emulated: false,
    });
    capabilities.subgroup_sizes = SubgroupSizes::fixed(32);
    capabilities.features |= wgpu::Features::SUBGROUP_BARRIER;
    capabilities.limits.max_compute_workgroup_storage_size =
        if is_apple { 32 << 10 } else { 48 << 10 };
}

/// Validates a cooperative kernel's shader for 16×16 matrices, which few test machines have. Then compares the kernel
/// with the CPU, if the adapter has matrices of either size.
pub(super) fn check_cooperative(
    style: MatrixStyle,
    op: Op,
    inputs: &[Viewed],
    plan: impl Fn(&Capabilities, &Call) -> Result<LaunchPlan>,
) {
    let mut capabilities = gpu(false).capabilities().clone();
    let mut claimed = capabilities.clone();
    claim_matrix_units(&mut claimed, 16);
    style.apply(&mut claimed);
    let views = inputs.iter().map(|input| input.view.clone()).collect();
    let call = Call::new(op.clone(), views).unwrap();
    for shader in plan(&claimed, &call).unwrap().shaders {
        let text = shader.text.expand().unwrap();
        crate::validate(&shader.label, &text, wgpu::Features::all())
            .unwrap_or_else(|error| panic!("{error}"));
    }

    if capabilities.matrix_units.is_none() {
        eprintln!(
            "{} has no cooperative matrices: the shader is validated, not run",
            gpu(false).name()
        );
        return;
    }
    style.apply(&mut capabilities);
    check_with(gpu(false), op, inputs, |_, call| plan(&capabilities, call));
}

#[test]
#[ignore = "`cargo xtask test` runs it on a driver that has them"]
fn the_adapter_has_cooperative_matrices() {
    let gpu = gpu(false);
    assert!(gpu.capabilities().matrix_units.is_some(), "{}", gpu.name());
}

/// naga passes a matrix's pointer on to Metal as it is, and Metal does not compile one that points to a vector.
#[test]
fn shaders_for_metal_keep_their_matrices_in_arrays_of_scalars() {
    let mut capabilities = gpu(false).capabilities().clone();
    claim_matrix_units(&mut capabilities, 8);
    let scoring = Scoring::scaled(1.0);
    let attend = Op::Attention(ops::Attention { scoring, heads: 0 });
    let kernels: [(LaunchPlanner, Op, usize); 2] = [
        (matmul::cooperative, Op::MatMul(ops::MatMul), 2),
        (attention::smallest_cooperative, attend, 3),
    ];
    for (kernel, op, operands) in kernels {
        let input = Input::dense(&TensorType::new(DType::F16, [128, 128]));
        let call = Call::new(op, vec![input; operands]).unwrap();
        let shader = kernel(&capabilities, &call).unwrap().shaders.remove(0);
        let text = shader.text.expand().unwrap();
        let (module, _) = text
            .parse(&shader.label, naga::valid::Capabilities::all())
            .unwrap();
        let mut shared_arrays = 0;
        for (_, variable) in module.global_variables.iter() {
            if variable.space == naga::AddressSpace::WorkGroup
                && let naga::TypeInner::Array { base, .. } = module.types[variable.ty].inner
            {
                let element = &module.types[base].inner;
                assert!(
                    matches!(element, naga::TypeInner::Scalar(_)),
                    "{variable:?}"
                );
                shared_arrays += 1;
            }
        }
        assert!(shared_arrays > 0);
    }
}
