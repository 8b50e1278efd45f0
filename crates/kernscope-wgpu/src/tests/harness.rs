//! Runs one call on the GPU, in buffers that are full of NaN, and compares it with the reference.

use std::sync::{Arc, LazyLock};

use kernscope_graph::{Expr, Op, ops};
use kernscope_profiler::Declined;
use kernscope_registry::{Backend, Buffer, Call, Choice, Program};
use kernscope_tensor::{Bytes, DType, ErrorKind, HostTensor, Result, Tolerance, bail};
use proptest::test_runner::{Config, RngSeed};
use wgpu::Features;

use super::other_apis;
use super::tensors::Viewed;
use crate::codegen::LaunchPlan;
use crate::device::Capabilities;
use crate::execution::GpuProgram;
use crate::kernels::map;
use crate::probes::{lanes, rounding};
use crate::selection::table::KERNELS;
use crate::{Gpu, GpuOptions};

/// The adapter with all its features and no runtime checks, and with none of its features and all checks.
static GPUS: LazyLock<[Arc<Gpu>; 2]> = LazyLock::new(|| {
    [
        GpuOptions::new(),
        GpuOptions::new().portable(true).runtime_checks(true),
    ]
    .map(|options| {
        let gpu =
            Gpu::open(&options).expect("the GPU tests need an adapter: run `cargo xtask test`");
        rounding::try_native(&gpu.executor);
        lanes::are_consecutive(&gpu.executor);
        gpu
    })
});

pub(crate) fn gpu(portable: bool) -> &'static Arc<Gpu> {
    &GPUS[usize::from(portable)]
}

pub(super) fn cases(count: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(count, |cases| cases.parse().unwrap());
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 32,
        ..Config::default()
    }
}

/// Checks the kernel that the registry would choose. Only a call on `f64` may find none.
pub(super) fn check(gpu: &Arc<Gpu>, op: Op, inputs: &[Viewed]) {
    check_with(gpu, op, inputs, |capabilities, call| {
        let (choice, declined) = gpu.registry().select_with_reasons(call)?;
        if let Choice::Declined(reasons) = choice {
            bail!(Unsupported, "{reasons}");
        }
        // The next kernel would hide that one's fault.
        let is_rejected = |one: &Declined| one.reason.contains(Declined::REJECTED);
        assert!(!declined.iter().any(is_rejected), "{declined:?}");
        // The plan is made again, because only it tells which scratch buffers to fill with NaN.
        let mut offered = KERNELS.iter().filter(|row| (row.handles)(call.op()));
        let chosen = offered.nth(declined.len()).unwrap();
        (chosen.plan)(capabilities, call)
    });
}

pub(super) fn check_with(
    gpu: &Arc<Gpu>,
    op: Op,
    inputs: &[Viewed],
    plan: impl Fn(&Capabilities, &Call) -> Result<LaunchPlan>,
) {
    check_program(gpu, op, inputs, |call| {
        Ok(TestProgram::compile(gpu, plan(gpu.capabilities(), call)?))
    });
}

/// A program, and the sizes of the scratch buffers that it will borrow.
pub(super) struct TestProgram {
    pub(super) program: Arc<dyn Program>,
    pub(super) scratch: Vec<usize>,
}

impl TestProgram {
    fn compile(gpu: &Gpu, plan: LaunchPlan) -> Self {
        let scratch = plan.scratch.clone();
        let program =
            GpuProgram::new(&gpu.executor, plan).unwrap_or_else(|error| panic!("{error}"));
        Self {
            program: Arc::new(program),
            scratch,
        }
    }
}

pub(super) fn check_program(
    gpu: &Arc<Gpu>,
    op: Op,
    inputs: &[Viewed],
    prepare: impl Fn(&Call) -> Result<TestProgram>,
) {
    let call = Call::new(op, inputs.iter().map(|input| input.view.clone()).collect()).unwrap();
    if call.outputs()[0].bytes() == 0 {
        return;
    }
    other_apis::translate_call(&call);
    let dense: Vec<_> = inputs
        .iter()
        .map(|input| input.storage.view(&input.view.layout).unwrap())
        .collect();
    let expected = kernscope_cpu::evaluate(call.op(), &dense).map(|mut outputs| outputs.remove(0));
    let actual = match prepare(&call) {
        Err(declined) if declined.kind() == ErrorKind::Unsupported => {
            let has_all = gpu
                .capabilities()
                .features
                .contains(Features::SHADER_INT64 | Features::SHADER_F64);
            return assert!(
                !has_all && declined.to_string().contains("f64 arithmetic"),
                "{declined}: {call:?}"
            );
        }
        program => run(
            gpu,
            &call,
            program.unwrap_or_else(|error| panic!("{error}")),
            inputs,
        ),
    };
    match (actual, expected) {
        (Ok(actual), Ok(expected)) => {
            if let Err(difference) = tolerance(&call).check(&actual, &expected) {
                panic!("{difference}\n{call:?}");
            }
        }
        (actual, expected) => {
            let message =
                |result: Result<HostTensor>| result.map(drop).map_err(|error| error.to_string());
            assert_eq!(message(actual), message(expected), "{call:?}");
        }
    }
}

/// One step of the output's rounding, and for sums the `f32` error of their terms.
fn tolerance(call: &Call) -> Tolerance {
    let absolute = match call.op().core() {
        Op::MatMul(_) | Op::Conv(_) | Op::Reduce(_) | Op::Norm(_) => 1e-4,
        Op::GroupNorm(_) | Op::LinearAttention(_) => 1e-4,
        Op::ExpertMatMul(_) => 1e-4,
        Op::ConvTranspose(_) | Op::QuantisedMatMul(_) | Op::Scan(_) => 1e-4,
        Op::Scatter(ops::Scatter {
            reduction: Some(_), ..
        }) => 1e-4,
        // Matrix units take weights that are rounded to `f16`, and values are up to 2.
        Op::Attention(_) if call.inputs()[0].dtype == DType::F16 => 1e-3,
        Op::Attention(_) | Op::Recurrence(_) => 1e-5,
        _ => 1e-6,
    };
    match call.outputs()[0].dtype {
        DType::F64 => Tolerance {
            absolute: absolute * 1e-8,
            relative: 1e-13,
        },
        DType::F32 => Tolerance {
            absolute,
            relative: 2e-5,
        },
        DType::F16 => Tolerance {
            absolute,
            relative: 1.0 / 1024.0,
        },
        DType::BF16 => Tolerance {
            absolute,
            relative: 1.0 / 128.0,
        },
        _ => Tolerance::EXACT,
    }
}

/// The result of an elementwise op, for tests that are stricter than [`check`].
pub(super) fn run_map(op: Op, inputs: &[Viewed]) -> HostTensor {
    let call = Call::new(op, inputs.iter().map(|input| input.view.clone()).collect()).unwrap();
    run(
        gpu(true),
        &call,
        TestProgram::compile(
            gpu(true),
            map::map(gpu(true).capabilities(), &call).unwrap(),
        ),
        inputs,
    )
    .unwrap()
}

fn run(gpu: &Arc<Gpu>, call: &Call, tested: TestProgram, inputs: &[Viewed]) -> Result<HostTensor> {
    let upload = |input: &Viewed| {
        let buffer = poisoned(gpu, input.storage.bytes().len());
        gpu.write(&buffer, input.storage.bytes()).map(|()| buffer)
    };
    let ty = &call.outputs()[0];
    let inputs = inputs.iter().map(upload).collect::<Result<Vec<_>>>()?;
    // A kernel may write a last group of elements whole, and nothing after that.
    let guard = ty.bytes().next_multiple_of(32)..(ty.bytes() + 64).next_multiple_of(256);
    let output = [poisoned(gpu, guard.end)];
    // The pool hands these out again as the program's scratch.
    drop(
        tested
            .scratch
            .iter()
            .map(|&size| poisoned(gpu, size))
            .collect::<Vec<_>>(),
    );

    let check = tested.program.dispatch(&inputs, &output, None)?;
    let data = gpu.read(&output[0], guard.end)?;
    gpu.submit(true)?;
    if let Some(check) = check {
        kernscope_platform::block_on(check.report().clone())?;
        check.outcome().unwrap()?;
    }
    let data = kernscope_platform::block_on(data)?;
    assert!(
        data[guard].iter().all(|&byte| byte == 0xff),
        "it wrote past its output: {call:?}"
    );
    HostTensor::from_bytes(ty.clone(), data.slice(..ty.bytes()))
}

/// All bits set is NaN in every float type. The padding that kernels may touch has them too.
fn poisoned(gpu: &Gpu, size: usize) -> Buffer {
    gpu.upload(&Bytes::from(vec![0xff; size.max(1).next_multiple_of(256)]))
        .unwrap()
}

/// A norm with an elementwise prologue and an epilogue.
pub(crate) fn fused_norm(prologue: Expr, norm: ops::Norm, epilogue: Expr) -> Op {
    let inputs = prologue.arity();
    let with_prologue = Op::Norm(norm)
        .with_prologue(Op::Map(prologue), inputs)
        .unwrap();
    with_prologue.with_epilogue(epilogue).unwrap()
}
