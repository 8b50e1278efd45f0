//! Products of 8-bit codes, and dynamic quantisation.

use kernscope_graph::{Arg, Expr, Function, Op, Slide, Window, ops};
use kernscope_registry::{Backend, Call, Program};
use kernscope_tensor::{DType, HostTensor, Result, TensorType};
use proptest::prelude::*;
use proptest::sample::select;

use super::harness::{cases, check_with, gpu};
use super::tensors::{TestStorage, Viewed, storage};
use crate::codegen::LaunchPlan;
use crate::device::Capabilities;
use crate::execution::GpuProgram;
use crate::kernels::int8::{cooperative_int8, dynamic_quantise, matrix_vector_int8, tiled_int8};
use crate::probes::exact_sums;

const CODES: [DType; 2] = [DType::U8, DType::I8];

/// Checks the kernel in registers, and the one on matrix units if the adapter has those.
fn check_products(op: &Op, inputs: &[Viewed]) {
    check_with(gpu(true), op.clone(), inputs, tiled_int8);
    if gpu(false).capabilities().matrix_units.is_some() {
        check_with(gpu(false), op.clone(), inputs, cooperative_int8);
    }
}

fn words(storage: TestStorage, shape: &[usize]) -> Viewed {
    storage.tensor_of(DType::I32, shape, |random| random.i32(..).into())
}

proptest! {
    #![proptest_config(cases(10))]

    #[test]
    fn matmuls_of_codes(
        m in select(&[1, 5, 33, 130][..]),
        n in select(&[1, 7, 32, 132][..]),
        depth in select(&[1, 6, 16, 37][..]),
        codes in select(&CODES[..]),
        storages in [storage(), storage()],
    ) {
        let subtract = Expr::IDENTITY.then(Function::Sub, Arg::Input(1));
        let op = Op::from(ops::Int8MatMul).with_epilogue(subtract).unwrap();
        let inputs = [
            storages[0].tensor(codes, &[2, m, 4 * depth]),
            words(storages[1], &[depth, n]),
            words(storages[1], &[n]),
        ];
        check_products(&op, &inputs);
    }
}

proptest! {
    #![proptest_config(cases(6))]

    #[test]
    fn a_few_rows_of_codes(
        m in select(&[1, 2, 5, 8][..]),
        n in select(&[1, 7, 32, 132][..]),
        depth in select(&[1, 6, 16, 1101][..]),
        weight_batches in 1..3_usize,
        codes in select(&CODES[..]),
        storages in [storage(), storage()],
    ) {
        let subtract = Expr::IDENTITY.then(Function::Sub, Arg::Input(1));
        let op = Op::from(ops::Int8MatMul).with_epilogue(subtract).unwrap();
        let inputs = [
            storages[0].tensor(codes, &[weight_batches, 1, m, 4 * depth]),
            words(storages[1], &[weight_batches, 1, depth, n]),
            words(storages[1], &[n]),
        ];
        check_with(gpu(true), op, &inputs, matrix_vector_int8);
    }

    #[test]
    fn convolutions_of_codes(
        depth in select(&[1, 3, 8][..]),
        filters in select(&[1, 10, 36][..]),
        taps in 1..4_usize,
        stride in 1..3_usize,
        codes in select(&CODES[..]),
        storages in [storage(), storage()],
    ) {
        let slides = Slide::of_window(&Window::new().stride([stride]), &[taps, 2]).unwrap();
        let op = Op::from(ops::Int8Conv(ops::Conv { slides, channels_last: true }));
        let inputs = [
            storages[0].tensor(codes, &[2, 4 * depth, 7, 6]),
            words(storages[1], &[filters, depth, taps, 2]),
        ];
        check_products(&op, &inputs);
    }
}

/// The sums reach 2^26, where an `f32` has no odd numbers.
#[test]
fn long_sums_of_extreme_codes_are_exact() {
    let storage = TestStorage::dense(1);
    let extreme_word = |random: &mut fastrand::Rng| {
        let bytes = [(); 4].map(|()| random.i8(-128..-125).cast_unsigned());
        i32::from_le_bytes(bytes).into()
    };
    let inputs = [
        storage.tensor_of(DType::U8, &[9, 4400], |random| random.u8(..3).into()),
        storage.tensor_of(DType::I32, &[1100, 12], extreme_word),
    ];
    check_products(&ops::Int8MatMul.into(), &inputs);
}

/// The packed dot products stand in for matrix units, both for right ones and for ones that lose a bit.
#[test]
fn the_probe_tells_exact_sums_from_rounded_ones() {
    fn rounding(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
        let drop_last_bit =
            Expr::IDENTITY.then(Function::And, Arg::Constant((-2).into(), DType::I32));
        let op = call.op().with_epilogue(drop_last_bit).unwrap();
        tiled_int8(capabilities, &Call::new(op, call.inputs().to_vec())?)
    }
    let executor = &gpu(false).executor;
    exact_sums::check(executor, tiled_int8).unwrap();
    let error = exact_sums::check(executor, rounding).unwrap_err();
    assert!(error.to_string().contains("a sum is"), "{error}");
}

/// All three outputs must have the CPU's bits.
fn check_quantisation(x: &Viewed) {
    let op = Op::from(ops::DynamicQuantise);
    let dense = x.storage.view(&x.view.layout).unwrap();
    let expected = kernscope_cpu::evaluate(&op, &[dense]).unwrap();

    let gpu = gpu(true);
    let call = Call::new(op, vec![x.view.clone()]).unwrap();
    let plan = dynamic_quantise(gpu.capabilities(), &call).unwrap();
    let allocate = |ty: &TensorType| gpu.allocate(ty.bytes()).unwrap();
    let outputs: Vec<_> = call.outputs().iter().map(allocate).collect();
    let inputs = [gpu.upload(x.storage.bytes()).unwrap()];
    let program = GpuProgram::new(&gpu.executor, plan).unwrap();
    program.dispatch(&inputs, &outputs, None).unwrap();
    for (buffer, expected) in outputs.iter().zip(expected) {
        let reading = gpu.read(buffer, expected.bytes().len()).unwrap();
        gpu.submit(true).unwrap();
        let actual = kernscope_platform::block_on(reading).unwrap();
        assert!(
            actual == *expected.bytes(),
            "{}: {:?}",
            expected.ty(),
            x.view
        );
    }
}

proptest! {
    #![proptest_config(cases(8))]

    #[test]
    fn quantisation_of_any_view(
        rows in select(&[1, 3, 130][..]),
        columns in select(&[1, 6, 131][..]),
        storage in storage(),
    ) {
        check_quantisation(&storage.tensor(DType::F32, &[rows, columns]));
    }
}

#[test]
fn quantisation_of_ties_and_of_extreme_ranges() {
    let ties: Vec<_> = (-200..=310).map(|halves| halves as f32 * 0.35).collect();
    let vectors: [&[f32]; 8] = [
        &ties,
        &[],
        &[0.0, -0.0],
        &[1.0, 2.0, 3.0],
        &[-1e-33, -3e-33],
        &[1e38, -1e38, 5e37],
        &[1.0, f32::INFINITY, -2.0],
        &[1.0, f32::NAN, -2.0],
    ];
    for values in vectors {
        check_quantisation(&HostTensor::new(values, [values.len()]).unwrap().into());
    }
    let large = TestStorage::dense(1).tensor(DType::F32, &[140_001]);
    check_quantisation(&large);
}
