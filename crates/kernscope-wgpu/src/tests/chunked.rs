//! Calls whose tensors lie in many chunks, on a device whose chunks are tiny.

use std::sync::{Arc, LazyLock};

use kernscope_graph::{Arg, Expr, Function, Op, Pooling, Reduction, Scoring, Slide, Window, ops};
use kernscope_registry::Backend;
use kernscope_tensor::{Bytes, DType, HostTensor};
use proptest::prelude::*;
use proptest::sample::select;

use super::harness::{TestProgram, cases, check_program, fused_norm};
use super::tensors::{ALL, FLOATS, TestStorage, Viewed, collapsed, storage};
use crate::Gpu;
use crate::selection::chunked::ChunkedKernel;

const CHUNK_BYTES: usize = 768;

static GPU: LazyLock<Arc<Gpu>> =
    LazyLock::new(|| Gpu::claiming(|capabilities| capabilities.chunk_bytes = CHUNK_BYTES));

fn check(op: Op, inputs: &[Viewed]) {
    check_program(&GPU, op, inputs, |call| {
        let kernel = ChunkedKernel::new(&GPU.built_ins);
        let program = kernel
            .program(call)
            .unwrap_or_else(|error| panic!("{error}: {call:?}"))?;
        Ok(TestProgram {
            scratch: program.scratch.clone(),
            program: Arc::new(program),
        })
    });
}

/// Even as bytes, a tensor of this shape takes more than a chunk.
fn cube() -> impl Strategy<Value = [usize; 3]> {
    [10..13_usize, 10..13, 8..13]
}

/// A function of the first two inputs.
fn with(function: Function) -> Expr {
    Expr::IDENTITY.then(function, Arg::Input(1))
}

proptest! {
    #![proptest_config(cases(6))]

    #[test]
    fn elementwise(
        dtype in select(&[DType::F32, DType::F16, DType::U8, DType::I64][..]),
        shape in cube(),
        ones: u8,
        stored in [storage(), storage()],
    ) {
        let inputs = [stored[0].tensor(dtype, &shape), stored[1].tensor(dtype, &collapsed(&shape, ones))];
        check(Op::Map(with(Function::Sub)), &inputs);
    }

    #[test]
    fn concat(dtype in select(ALL), shape in cube(), axis in 0..3_usize, stored in [storage(), storage()]) {
        check(Op::Concat(ops::Concat { axis }), &stored.map(|stored| stored.tensor(dtype, &shape)));
    }

    #[test]
    fn gather(
        dtype in select(ALL),
        shape in cube(),
        axis in 0..3_usize,
        picks in prop::collection::vec(1..5_usize, 0..=2),
        stored in [storage(), storage()],
    ) {
        let entries = shape[axis] as i64;
        let indices = stored[1].tensor_of(DType::I64, &picks, |random| random.i64(-entries..entries).into());
        check(Op::Gather(ops::Gather { axis }), &[stored[0].tensor(dtype, &shape), indices]);
    }

    #[test]
    fn matmul(
        dtype in select(FLOATS),
        [batch, m, n, k] in [1..3_usize, 1..14, 45..70, 9..17],
        ones: [u8; 3],
        stored in [storage(), storage(), storage()],
    ) {
        let inputs = [
            stored[0].tensor(dtype, &[collapsed(&[batch], ones[0]), vec![m, k]].concat()),
            stored[1].tensor(dtype, &[collapsed(&[batch], ones[1]), vec![k, n]].concat()),
            stored[2].tensor(dtype, &collapsed(&[m, n], ones[2])),
        ];
        check(Op::MatMul(ops::MatMul).with_epilogue(with(Function::Add)).unwrap(), &inputs);
    }

    #[test]
    fn ops_along_an_axis(shape in cube(), axis in 0..3_usize, keep_dims: bool, stored in storage()) {
        for op in [
            Op::Softmax(ops::Softmax { axis }),
            Op::Scan(ops::Scan { reduction: Reduction::Sum, axis }),
            Op::Reduce(ops::Reduce { reduction: Reduction::Mean, axes: vec![axis], keep_dims }),
            Op::ArgReduce(ops::ArgReduce { axis, greatest: true }),
        ] {
            check(op, &[stored.tensor(DType::F32, &shape)]);
        }
    }
}

fn floats<const COUNT: usize>(shapes: [&[usize]; COUNT]) -> Vec<Viewed> {
    (0..)
        .zip(shapes)
        .map(|(seed, shape)| TestStorage::dense(seed).tensor(DType::F32, shape))
        .collect()
}

/// The first takes the experts of each chunk in turn. In the second, one expert is larger than a chunk.
#[test]
fn experts() {
    for (experts, n, rows) in [(9, 10, 10), (2, 60, 3)] {
        let mut inputs = floats([&[rows, 16], &[experts, n, 1], &[experts, n]]);
        let stored = TestStorage::dense(7);
        inputs.insert(1, stored.tensor(DType::U8, &[experts, n, 1, 16]));
        inputs.push(stored.tensor_of(DType::I32, &[rows], |random| {
            random.i64(0..experts as i64).into()
        }));
        let op = ops::ExpertMatMul {
            bits: Some(8),
            zero_points: false,
            bias: true,
            first_expert: 0,
            result: DType::F32,
        };
        check(op.into(), &inputs);
    }
}

#[test]
fn packed_weights_and_a_row_that_the_matmul_computes() {
    let mut inputs = floats([&[3, 32], &[110, 2], &[110]]);
    inputs.insert(1, TestStorage::dense(7).tensor(DType::U8, &[110, 2, 8]));
    check(
        Op::QuantisedMatMul(ops::QuantisedMatMul {
            bits: 4,
            zero_points: false,
            coding: ops::WeightCoding::Uniform,
        })
        .with_epilogue(with(Function::Add))
        .unwrap(),
        &inputs,
    );

    let row = Op::Map(with(Function::Mul));
    let matmul = Op::MatMul(ops::MatMul)
        .with_epilogue(with(Function::Add))
        .unwrap();
    check(
        matmul.with_prologue(row, 2).unwrap(),
        &floats([&[1, 12], &[12], &[12, 50], &[50]]),
    );
}

#[test]
fn layers_are_split_between_the_members_of_a_batch() {
    let slides = Slide::of_window(&Window::new(), &[3]).unwrap();
    let epilogue = with(Function::Add);
    let conv = Op::Conv(ops::Conv {
        slides: slides.clone(),
        channels_last: true,
    })
    .with_epilogue(epilogue.clone())
    .unwrap();
    check(conv, &floats([&[7, 4, 20], &[4, 4, 3], &[4]]));
    check(
        Op::Pool(ops::Pool {
            pooling: Pooling::Max,
            slides,
            channels_last: false,
        }),
        &floats([&[7, 4, 20]]),
    );
    let prologue = with(Function::Sub);
    let epsilon = 0.1.into();
    check(
        fused_norm(
            prologue,
            ops::Norm {
                axis: 1,
                centered: true,
                epsilon,
            },
            epilogue,
        ),
        &floats([&[30, 20], &[30, 1], &[20]]),
    );
    // One member is past a chunk, so the heads are split too.
    let attention = Op::Attention(ops::Attention {
        scoring: Scoring::scaled(0.5),
        heads: 1,
    });
    check(
        attention,
        &floats([&[2, 6, 5, 8], &[2, 6, 7, 8], &[2, 1, 7, 8]]),
    );
}

#[test]
fn a_bad_index_is_reported_whichever_sub_call_finds_it() {
    for at in [0, 299] {
        let indices: Vec<_> = (0..300)
            .map(|pick| if pick == at { 500 } else { pick })
            .collect();
        let inputs = [
            floats([&[500]]).remove(0),
            HostTensor::new::<i32>(&indices, [300]).unwrap().into(),
        ];
        check(Op::Gather(ops::Gather { axis: 0 }), &inputs);
    }
}

#[test]
fn pieces_of_an_upload_may_straddle_chunks() {
    let gpu = Gpu::claiming(|capabilities| capabilities.chunk_bytes = 1024);
    let data = Bytes::from_iter((0..3003).map(|at| (at % 251) as u8));
    let ranges = [0..600, 600..1024, 1024..1028, 1028..3003];
    let mut pieces = ranges.into_iter().map(|range| Ok(data.slice(range)));
    let buffer = gpu.upload_pieces(data.len(), &mut pieces).unwrap();
    let read = gpu.read(&buffer, data.len()).unwrap();
    gpu.submit(true).unwrap();
    assert_eq!(kernscope_platform::block_on(read).unwrap(), data);
}
