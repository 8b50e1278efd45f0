//! The kernels that decoding uses: matmuls of a few rows, and the update of a cache.

use kernscope_graph::{Arg, Expr, Function, Op, ops};
use kernscope_registry::Choice;
use kernscope_tensor::{DType, Scalar, Shape};
use proptest::prelude::*;
use proptest::sample::select;

use super::harness::{TestProgram, cases, check, check_program, check_with, fused_norm, gpu};
use super::tensors::{ALL, FLOATS, TestStorage, collapsed, shape, storage};
use crate::kernels::matrix_vector::matrix_vector;

/// The fused kernel declines a row of this length, as it would any row if the driver rejected its shader.
#[test]
fn a_prologue_that_no_kernel_takes_with_its_matmul_runs_apart() {
    let with = |function| Expr::IDENTITY.then(function, Arg::Input(1));
    let matmul = Op::from(ops::MatMul)
        .with_epilogue(with(Function::Add))
        .unwrap();
    let op = matmul
        .with_prologue(Op::Map(with(Function::Mul)), 2)
        .unwrap();
    let shapes: [&[usize]; 4] = [&[1, 20_000], &[20_000], &[20_000, 3], &[3]];
    let mut inputs = Vec::new();
    for (seed, shape) in (1..).zip(shapes) {
        let small_integer = |random: &mut fastrand::Rng| random.i64(-3..4).into();
        inputs.push(TestStorage::dense(seed).tensor_of(DType::F32, shape, small_integer));
    }
    check_program(gpu(true), op, &inputs, |call| {
        let (choice, declined) = gpu(true).registry().select_with_reasons(call)?;
        assert_eq!(declined[0].kernel, "chained");
        let Choice::Accepted(program) = choice else {
            panic!("{declined:?}");
        };
        let scratch = vec![program.scratch_bytes()];
        Ok(TestProgram { program, scratch })
    });
}

proptest! {
    #![proptest_config(cases(24))]

    /// Packed weights are among the tests of matmuls.
    #[test]
    fn a_few_rows(
        portable: bool,
        dtype in select(FLOATS),
        (batch, m) in (1..3_usize, 1..9_usize),
        [n, k] in [prop_oneof![1..20_usize, 60..70_usize], prop_oneof![1..20_usize, 570..1600_usize]],
        ones: [u8; 3],
        is_aligned: bool,
        stored in [storage(), storage(), storage()],
    ) {
        // With one right operand, the batch is more rows.
        let batch = if m > 4 { 1 } else { batch };
        let [n, k] = [n, k].map(|size| if is_aligned { size.next_multiple_of(4) } else { size });
        let inputs = [
            stored[0].tensor(dtype, &[vec![1, 1], collapsed(&[batch], ones[0]), vec![m, k]].concat()),
            stored[1].tensor(dtype, &[collapsed(&[batch], ones[1]), vec![k, n]].concat()),
            stored[2].tensor(dtype, &collapsed(&[m, n], ones[2])),
        ];
        let epilogue = Expr::IDENTITY.then(Function::Add, Arg::Input(1));
        check_with(gpu(portable), Op::MatMul(ops::MatMul).with_epilogue(epilogue).unwrap(), &inputs, matrix_vector);
    }

    /// In 16 bits the row may round the other way than on the CPU, which the matmul would then magnify.
    #[test]
    fn a_row_that_the_matmul_computes(
        portable: bool,
        centered: Option<bool>,
        [n, k] in [(1..20_usize).boxed(), prop_oneof![2..20_usize, 570..2049_usize].boxed()],
        stored in [storage(), storage(), storage(), storage(), storage()],
    ) {
        let with = |function| Expr::IDENTITY.then(function, Arg::Input(1));
        let prologue = with(Function::Sub);
        let epilogue = with(Function::Mul);
        let epsilon = Scalar::Float(0.25);
        let (first, count) = match centered {
            Some(centered) => (fused_norm(prologue, ops::Norm { axis: 1, centered, epsilon }, epilogue), 3),
            None => (Op::Map(prologue), 2),
        };
        let shapes: [&[usize]; 5] = [&[k], &[1, k], &[1, k], &[k, n], &[n]];
        let tensor = |at: usize| stored[at].tensor(DType::F32, shapes[at]);
        let inputs: Vec<_> = (0..count).chain(3..5).map(tensor).collect();
        let matmul = Op::from(ops::MatMul).with_epilogue(with(Function::Add)).unwrap();
        check(gpu(portable), matmul.with_prologue(first, count).unwrap(), &inputs);
    }

    #[test]
    fn dynamic_update_slice(
        portable: bool,
        dtype in select(ALL),
        shape in shape(1..=4),
        (axis, size) in (0..12_usize, 0..100_usize),
        stored in [storage(), storage(), storage()],
    ) {
        let axis = axis % shape.len();
        let shape = Shape::from(shape);
        let start = |random: &mut fastrand::Rng| Scalar::Int(random.i128(-1..=shape[axis] as i128));
        let inputs = [
            stored[0].tensor(dtype, &shape),
            stored[1].tensor(dtype, &shape.with(axis, size % (shape[axis] + 1))),
            stored[2].tensor_of(DType::I32, &shape[..axis], start),
        ];
        check(gpu(portable), Op::DynamicUpdateSlice(ops::DynamicUpdateSlice { axis }), &inputs);
    }
}
