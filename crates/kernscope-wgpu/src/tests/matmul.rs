//! Matmuls, convolutions and pooling.

use kernscope_graph::{Arg, Expr, Function, Op, Pooling, Slide, Window, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Result, TensorType};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::harness::{cases, check, check_with, gpu};
use super::matrix_units::{MatrixStyle, check_cooperative, claim_matrix_units, matrix_style};
use super::tensors::{FLOATS, TestStorage, Viewed, collapsed, storage};
use crate::codegen::LaunchPlan;
use crate::codegen::LaunchPlanner;
use crate::device::Capabilities;
use crate::kernels::matmul::{MainLoop, Schedule, cooperative, direct, plan, tiled, untiled};
use crate::kernels::matrix_vector::{chained, matrix_vector, rows_on_matrix_units};
use crate::kernels::windows::depthwise;

fn side() -> impl Strategy<Value = usize> {
    prop_oneof![1..20_usize, select(&[32, 33, 64, 67, 128, 132][..])]
}

/// One of a main loop's variants, and a number of splits of K.
fn choice() -> impl Strategy<Value = (Index, Option<usize>)> {
    (any::<Index>(), prop::option::of(1..7_usize))
}

#[test]
fn unaligned_matrices_of_a_large_matmul_are_padded() {
    let tensor = |seed, shape: &[usize]| {
        TestStorage::dense(seed).tensor_of(DType::F16, shape, |random| {
            f64::from(random.i8(-4..5)).into()
        })
    };
    let inputs = [
        tensor(1, &[513, 1023]),
        tensor(2, &[1023, 515]),
        tensor(3, &[515]),
    ];
    check_with(
        gpu(false),
        Op::MatMul(ops::MatMul).with_epilogue(with_bias()).unwrap(),
        &inputs,
        |capabilities, call| {
            let plan = cooperative(capabilities, call).or_else(|_| tiled(capabilities, call))?;
            let count = |label: &str| {
                plan.shaders
                    .iter()
                    .filter(|shader| shader.label == label)
                    .count()
            };
            assert_eq!((count("padding"), count("trimming")), (2, 1));
            Ok(plan)
        },
    );
}

#[test]
fn a_cooperative_matmul_is_right_with_subgroups_left_over() {
    let inputs = [
        TestStorage::dense(1).tensor(DType::F16, &[70, 50]),
        TestStorage::dense(2).tensor(DType::F16, &[50, 67]),
    ];
    check_cooperative(
        MatrixStyle::GENERAL,
        Op::MatMul(ops::MatMul),
        &inputs,
        cooperative,
    );
}

#[test]
fn lengths_of_a_sequence_share_their_shaders() {
    let mut capabilities = gpu(false).capabilities().clone();
    capabilities.compute_units = 128;
    claim_matrix_units(&mut capabilities, 16);
    for (dtype, kernel) in [
        (DType::F32, tiled as LaunchPlanner),
        (DType::F16, cooperative),
    ] {
        for [k, n] in [
            [384, 384],
            [384, 1152],
            [384, 1536],
            [1536, 384],
            [768, 768],
            [768, 2304],
            [768, 3072],
            [3072, 768],
        ] {
            let texts = |rows: usize| {
                let inputs =
                    [[rows, k], [k, n]].map(|shape| Input::dense(&TensorType::new(dtype, shape)));
                let call = Call::new(Op::MatMul(ops::MatMul), inputs.into()).unwrap();
                Vec::from_iter(
                    kernel(&capabilities, &call)
                        .unwrap()
                        .shaders
                        .into_iter()
                        .map(|shader| shader.text),
                )
            };
            for rows in [9, 31, 64, 100, 200, 256, 384, 512] {
                assert!(texts(rows) == texts(128), "{dtype}: {rows}×{k} by {k}×{n}");
            }
        }
    }
}

#[test]
fn quantised_weights_past_the_bound_on_scratch_stay_packed() {
    let mut capabilities = gpu(false).capabilities().clone();
    capabilities.chunk_bytes = 1 << 30;
    let unpacks = |n: usize| {
        let inputs = vec![
            Input::dense(&TensorType::new(DType::F32, [512, 4096])),
            Input::dense(&TensorType::new(DType::U8, [n, 128, 16])),
            Input::dense(&TensorType::new(DType::F32, [n, 128])),
        ];
        let op = ops::QuantisedMatMul {
            bits: 4,
            zero_points: false,
            coding: ops::WeightCoding::Uniform,
        };
        let call = Call::new(op.into(), inputs).unwrap();
        tiled(&capabilities, &call).unwrap().shaders[0].label == "unpacking"
    };
    assert!(unpacks(16_384));
    assert!(!unpacks(16_385));
}

fn with_bias() -> Expr {
    Expr::IDENTITY.then(Function::Add, Arg::Input(1))
}

prop_compose! {
    /// The operands and a bias of a matmul, as a function of the type.
    fn matmul()(
        [m, n, k] in [side().boxed(), side().boxed(), prop_oneof![1 => Just(0), 9 => side()].boxed()],
        batch in prop::collection::vec(1..4_usize, 0..=2),
        ones: [u8; 3],
        stored in [storage(), storage(), storage()],
    ) -> [(TestStorage, Vec<usize>); 3] {
        [
            (stored[0], [collapsed(&batch, ones[0]), vec![m, k]].concat()),
            (stored[1], [collapsed(&batch, ones[1]), vec![k, n]].concat()),
            (stored[2], collapsed(&[m, n], ones[2])),
        ]
    }
}

prop_compose! {
    /// The movement of a window, and the spatial sizes of an input that it fits.
    fn window()(
        axes in prop::collection::vec([1..4_usize, 1..4, 1..3, 0..3, 0..3, 0..8], 1..=3),
        ceil: bool,
    ) -> (Vec<Slide>, Vec<usize>) {
        let column = |at: usize| axes.iter().map(|axis| axis[at]).collect::<Vec<_>>();
        let window = Window::new().stride(column(1)).dilation(column(2)).uneven_padding(column(3), column(4));
        let lengths = axes.iter().map(|[size, _, dilation, .., extra]| (size - 1) * dilation + 1 + extra).collect();
        (Slide::of_window(&window.ceil(ceil), &column(0)).unwrap(), lengths)
    }
}

prop_compose! {
    fn convolution()(
        (slides, lengths) in window(),
        [images, groups, channels, filters] in [1..3_usize, 1..4, 1..9, 1..9],
        channels_last: bool,
        stored in [storage(), storage(), storage()],
    ) -> (Op, [(TestStorage, Vec<usize>); 3]) {
        let taps = slides.iter().map(|slide| slide.size).collect();
        let inputs = [
            (stored[0], [vec![images, groups * channels], lengths].concat()),
            (stored[1], [vec![groups * filters, channels], taps].concat()),
            (stored[2], bias_shape(groups * filters, &slides, channels_last)),
        ];
        (Op::Conv(ops::Conv { slides, channels_last }).with_epilogue(with_bias()).unwrap(), inputs)
    }
}

prop_compose! {
    fn depthwise_convolution()(
        (slides, lengths) in window(),
        [images, channels] in [1..3_usize, 1..13],
        stored in [storage(), storage(), storage()],
    ) -> (Op, [(TestStorage, Vec<usize>); 3]) {
        let inputs = [
            (stored[0], [vec![images, channels], lengths].concat()),
            (stored[1], [channels, 1].into_iter().chain(slides.iter().map(|slide| slide.size)).collect()),
            (stored[2], vec![channels]),
        ];
        (Op::Conv(ops::Conv { slides, channels_last: true }).with_epilogue(with_bias()).unwrap(), inputs)
    }
}

fn bias_shape(filters: usize, slides: &[Slide], channels_last: bool) -> Vec<usize> {
    [
        vec![filters],
        vec![1; if channels_last { 0 } else { slides.len() }],
    ]
    .concat()
}

/// Runs a kernel as it would run a call that fills the device.
fn when_full(
    plan: impl Fn(&Capabilities, &Call) -> Result<LaunchPlan>,
) -> impl Fn(&Capabilities, &Call) -> Result<LaunchPlan> {
    move |capabilities, call| {
        plan(
            &Capabilities {
                compute_units: 0,
                ..capabilities.clone()
            },
            call,
        )
    }
}

prop_compose! {
    fn transposed_convolution()(
        axes in prop::collection::vec([1..6_usize, 1..5, 1..4, 0..3, 0..3, 0..3, 0..5], 1..=3),
        [images, groups, channels, filters] in [1..3_usize, 1..3, 1..5, 1..11],
        channels_last: bool,
        stored in [storage(), storage(), storage()],
    ) -> (Op, [(TestStorage, Vec<usize>); 3]) {
        let column = |at: usize| axes.iter().map(|axis| axis[at]).collect::<Vec<_>>();
        let window = Window::new().stride(column(1)).dilation(column(2)).uneven_padding(column(3), column(4));
        let slides = Slide::of_window(&window.output_padding(column(5)), &column(0)).unwrap();
        let lengths = axes.iter().map(|[_, stride, _, before, after, _, more]| 1 + (before + after).div_ceil(*stride) + more);
        let inputs = [
            (stored[0], [images, groups * channels].into_iter().chain(lengths).collect()),
            (stored[1], [vec![groups * channels, filters], column(0)].concat()),
            (stored[2], bias_shape(groups * filters, &slides, channels_last)),
        ];
        (Op::ConvTranspose(ops::ConvTranspose { slides, groups, channels_last }).with_epilogue(with_bias()).unwrap(), inputs)
    }
}

/// A matmul with packed weights and a bias.
#[derive(Debug)]
struct QuantisedCase {
    sizes: [usize; 3],
    bits: usize,
    block: usize,
    /// If there are any, whether they are packed.
    zero_points: Option<bool>,
    stored: [TestStorage; 5],
}

prop_compose! {
    fn quantised()(
        sizes in [prop_oneof![1..9_usize, side()].boxed(), side().boxed(), prop_oneof![side(), 0..600_usize].boxed()],
        (bits, block) in (select(&[2_usize, 4, 8][..]), select(&[4_usize, 12, 16, 32, 48, 128][..])),
        zero_points: Option<bool>,
        stored in [storage(), storage(), storage(), storage(), storage()],
    ) -> QuantisedCase {
        QuantisedCase { sizes, bits, block, zero_points, stored }
    }
}

impl QuantisedCase {
    fn call(&self, dtype: DType) -> (Op, Vec<Viewed>) {
        let Self {
            sizes: [m, n, k],
            bits,
            block,
            zero_points,
            stored,
        } = *self;
        let blocks = k.div_ceil(block);
        // With so few digits, a weight is the same whether or not a kernel rounds it to 16 bits.
        let scale = |random: &mut fastrand::Rng| {
            (f64::from(random.i8(-3..4)) / f64::from(1 << bits)).into()
        };
        let mut inputs = vec![
            stored[0].tensor(
                dtype,
                &collapsed(&[m], 0)
                    .into_iter()
                    .chain([k])
                    .collect::<Vec<_>>(),
            ),
            stored[1].tensor(DType::U8, &[n, blocks, block * bits / 8]),
            stored[2].tensor_of(dtype, &[n, blocks], scale),
        ];
        inputs.extend(zero_points.map(|packed| match packed {
            true => stored[3].tensor(DType::U8, &[n, (blocks * bits).div_ceil(8)]),
            false => stored[3].tensor_of(dtype, &[n, blocks], |random| {
                (f64::from(random.u8(..8)) / 2.0).into()
            }),
        }));
        inputs.push(stored[4].tensor(dtype, &[n]));
        (
            Op::QuantisedMatMul(ops::QuantisedMatMul {
                bits,
                zero_points: zero_points.is_some(),
                coding: ops::WeightCoding::Uniform,
            })
            .with_epilogue(with_bias())
            .unwrap(),
            inputs,
        )
    }
}

fn tensors(dtype: DType, inputs: &[(TestStorage, Vec<usize>)]) -> Vec<Viewed> {
    inputs
        .iter()
        .map(|(stored, shape)| stored.tensor(dtype, shape))
        .collect()
}

proptest! {
    #![proptest_config(cases(16))]

    #[test]
    fn each_tile_of_the_portable_matmul(
        (variant, split_k) in choice(),
        dtype in select(&[DType::F32, DType::F32, DType::F16, DType::I32, DType::U8][..]),
        inputs in matmul(),
    ) {
        let op = Op::MatMul(ops::MatMul).with_epilogue(with_bias()).unwrap();
        let main_loop = MainLoop::Tiled;
        let schedule = Schedule { main_loop, variant: *variant.get(&main_loop.variants(gpu(false).capabilities(), dtype)), split_k };
        check_with(gpu(false), op, &tensors(dtype, &inputs), |device, call| plan(device, call, schedule));
    }

    #[test]
    fn a_matmul_within_default_limits(dtype in select(FLOATS), inputs in matmul()) {
        check(gpu(true), Op::MatMul(ops::MatMul).with_epilogue(with_bias()).unwrap(), &tensors(dtype, &inputs));
    }

    #[test]
    fn conv(portable: bool, dtype in select(&[DType::F32, DType::F16, DType::BF16, DType::I32][..]), (op, inputs) in convolution()) {
        check(gpu(portable), op.clone(), &tensors(dtype, &inputs));
        check_with(gpu(portable), op.clone(), &tensors(dtype, &inputs), when_full(direct));
        check_with(gpu(portable), op, &tensors(dtype, &inputs), tiled);
    }

    #[test]
    fn matmuls_and_convolutions_in_pairs_of_words(
        dtype in select(&[DType::I64, DType::U64][..]),
        (op, inputs) in prop_oneof![
            (Just(Op::MatMul(ops::MatMul).with_epilogue(with_bias()).unwrap()), matmul()),
            convolution(),
            depthwise_convolution(),
        ],
    ) {
        check(gpu(true), op, &tensors(dtype, &inputs));
    }

    #[test]
    fn widened_conv(dtype in select(&[DType::F32, DType::F16, DType::F16][..]), (op, inputs) in convolution()) {
        let smallest_tile = |device: &Capabilities, call: &Call| {
            let main_loop = MainLoop::cooperative(device, dtype).unwrap_or(MainLoop::Tiled);
            plan(device, call, Schedule { main_loop, variant: main_loop.variants(device, dtype).pop().unwrap(), split_k: None })
        };
        if op.has_channels_last() {
            check_with(gpu(false), op, &tensors(dtype, &inputs), when_full(smallest_tile));
        }
    }

    #[test]
    fn depthwise_conv(portable: bool, dtype in select(FLOATS), (op, inputs) in depthwise_convolution()) {
        check_with(gpu(portable), op.clone(), &tensors(dtype, &inputs), depthwise);
        check_with(gpu(portable), op, &tensors(dtype, &inputs), when_full(depthwise));
    }

    #[test]
    fn conv_transpose(portable: bool, dtype in select(FLOATS), (op, inputs) in transposed_convolution()) {
        check(gpu(portable), op.clone(), &tensors(dtype, &inputs));
        check_with(gpu(portable), op, &tensors(dtype, &inputs), tiled);
    }

    #[test]
    fn quantised_matmul(portable: bool, dtype in select(FLOATS), case in quantised()) {
        let (op, inputs) = case.call(dtype);
        check(gpu(portable), op, &inputs);
    }

    #[test]
    fn quantised_matmul_without_tiles(dtype in select(FLOATS), case in quantised()) {
        let (op, inputs) = case.call(dtype);
        check_with(gpu(true), op, &inputs, untiled);
    }

    #[test]
    fn pool(
        portable: bool,
        (dtype, pooling) in prop_oneof![
            (select(&[DType::F32, DType::F16, DType::I8, DType::I64][..]), select(&[Pooling::Max, Pooling::ArgMax][..])),
            (select(FLOATS), select(&[Pooling::Sum, Pooling::Average, Pooling::AverageWithPadding][..])),
        ],
        (slides, lengths) in window(),
        (channels, channels_last) in (1..9_usize, any::<bool>()),
        stored in storage(),
    ) {
        let op = Op::Pool(ops::Pool { pooling, slides, channels_last: channels_last && pooling != Pooling::ArgMax });
        check(gpu(portable), op, &[stored.tensor(dtype, &[vec![2, channels], lengths].concat())]);
    }

    #[test]
    fn each_tile_of_the_cooperative_matmul(
        style in matrix_style(),
        (variant, split_k) in choice(),
        (op, inputs) in prop_oneof![
            2 => (Just(Op::MatMul(ops::MatMul).with_epilogue(with_bias()).unwrap()), matmul()),
            1 => convolution(),
            1 => transposed_convolution(),
        ],
        packed in prop::option::weighted(0.25, quantised()),
    ) {
        let (op, inputs) = packed.map_or_else(|| (op, tensors(DType::F16, &inputs)), |packed| packed.call(DType::F16));
        check_cooperative(style, op, &inputs, |device, call| {
            let main_loop = MainLoop::cooperative(device, DType::F16)?;
            plan(device, call, Schedule { main_loop, variant: *variant.get(&main_loop.variants(device, DType::F16)), split_k })
        });
    }
}

proptest! {
    // A case of these compiles several shaders.
    #![proptest_config(cases(6))]

    /// Each tile gives a thread another share of a word.
    #[test]
    fn quantised_weights_in_every_tile(
        dtype in select(&[DType::F32, DType::F16, DType::F16][..]),
        split_k in prop::option::of(1..7_usize),
        case in quantised(),
    ) {
        let (op, inputs) = case.call(dtype);
        let capabilities = gpu(false).capabilities();
        let main_loop = MainLoop::cooperative(capabilities, dtype).unwrap_or(MainLoop::Tiled);
        for variant in main_loop.variants(capabilities, dtype) {
            let schedule = Schedule { main_loop, variant, split_k };
            check_with(gpu(false), op.clone(), &inputs, |device, call| plan(device, call, schedule));
        }
    }

    #[test]
    fn quantised_weights_are_unpacked_once_for_many_rows(
        portable: bool,
        dtype in select(FLOATS),
        rows in 512..530_usize,
        mut case in quantised(),
    ) {
        case.sizes = [rows, case.sizes[1], case.sizes[2] % 150 + 1];
        case.block = case.block.next_multiple_of(16);
        let (op, inputs) = case.call(dtype);
        check_with(gpu(portable), op, &inputs, |capabilities, call| {
            let plan = cooperative(capabilities, call).or_else(|_| tiled(capabilities, call))?;
            assert_eq!(plan.shaders[0].label, "unpacking");
            Ok(plan)
        });
    }

    #[test]
    fn quantised_weights_are_loaded_four_words_at_a_time(
        portable: bool,
        dtype in select(FLOATS),
        rows in select(&[1_usize, 1, 2, 3, 5, 8][..]),
        block_bytes in select(&[16_usize, 32, 48][..]),
        mut case in quantised(),
    ) {
        case.sizes = [rows, case.sizes[1], case.sizes[2] + 1];
        case.block = block_bytes * 8 / case.bits;
        case.stored[1] = TestStorage::dense(1);
        let (op, inputs) = case.call(dtype);
        check_with(gpu(portable), op.clone(), &inputs, when_full(matrix_vector));
        if rows == 1 {
            let with_prologue = op.with_prologue(Op::Map(Expr::unary(Function::Neg)), 1).unwrap();
            check_with(gpu(portable), with_prologue, &inputs, when_full(chained));
        }
    }
}

/// The size of the device decides the width of a tile. The last round and the last tile are partly filled.
#[test]
fn a_few_rows_on_cooperative_matrices() {
    for (compute_units, sizes, zero_points) in
        [(100, [3, 21, 96], Some(true)), (1, [8, 45, 1120], None)]
    {
        let case = QuantisedCase {
            sizes,
            bits: 4,
            block: 32,
            zero_points,
            stored: [1, 2, 3, 4, 5].map(TestStorage::dense),
        };
        let (op, inputs) = case.call(DType::F16);
        check_cooperative(MatrixStyle::NATIVE, op, &inputs, |device, call| {
            let mut device = device.clone();
            device.compute_units = compute_units;
            // A device with larger subgroups leaves the call to the plain kernel.
            if device.subgroup_sizes.max > 32 {
                return matrix_vector(&device, call);
            }
            rows_on_matrix_units(&device, call)
        });
    }
}
