use kernscope_graph::{Arg, Expr, Function, Op, Pooling, Slide, Window};
use kernscope_registry::Call;
use kernscope_tensor::DType;
use proptest::prelude::*;
use proptest::sample::select;

use super::harness::{cases, check, check_with, gpu};
use super::tensors::{FLOATS, Storage, Viewed, collapsed, storage};
use crate::kernels::product::{COOPERATIVE, TILED, cooperative_among, tiled_among};

fn side() -> impl Strategy<Value = usize> {
    prop_oneof![1..20_usize, select(&[32, 33, 64, 67, 128, 132][..])]
}

fn with_bias() -> Expr {
    Expr::IDENTITY.then(Function::Add, Arg::Input(1))
}

prop_compose! {
    /// The operands and a bias of a product, as a function of the type.
    fn product()(
        [m, n, k] in [side().boxed(), side().boxed(), prop_oneof![1 => Just(0), 9 => side()].boxed()],
        batch in prop::collection::vec(1..4_usize, 0..=2),
        ones: [u8; 3],
        stored in [storage(), storage(), storage()],
    ) -> [(Storage, Vec<usize>); 3] {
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
        (window.ceil(ceil).slides(&column(0)).unwrap(), lengths)
    }
}

prop_compose! {
    fn convolution()(
        (slides, lengths) in window(),
        [images, groups, channels, filters] in [1..3_usize, 1..4, 1..6, 1..6],
        stored in [storage(), storage(), storage()],
    ) -> (Op, [(Storage, Vec<usize>); 3]) {
        let taps = slides.iter().map(|slide| slide.size).collect();
        let inputs = [
            (stored[0], [vec![images, groups * channels], lengths].concat()),
            (stored[1], [vec![groups * filters, channels], taps].concat()),
            (stored[2], [vec![groups * filters], vec![1; slides.len()]].concat()),
        ];
        (Op::Conv { slides, epilogue: with_bias() }, inputs)
    }
}

fn tensors(dtype: DType, inputs: &[(Storage, Vec<usize>)]) -> Vec<Viewed> {
    inputs.iter().map(|(stored, shape)| stored.tensor(dtype, shape)).collect()
}

proptest! {
    #![proptest_config(cases(16))]

    #[test]
    fn each_tile_of_the_portable_product(
        variant in select(TILED),
        dtype in select(&[DType::F32, DType::F32, DType::F16, DType::I32, DType::U8][..]),
        inputs in product(),
    ) {
        let op = Op::MatMul { epilogue: with_bias() };
        check_with(gpu(false), op, &tensors(dtype, &inputs), |device, call| tiled_among(&[variant], device, call));
    }

    #[test]
    fn a_product_within_default_limits(dtype in select(FLOATS), inputs in product()) {
        check(gpu(true), Op::MatMul { epilogue: with_bias() }, &tensors(dtype, &inputs));
    }

    #[test]
    fn conv(portable: bool, dtype in select(FLOATS), (op, inputs) in convolution()) {
        check(gpu(portable), op, &tensors(dtype, &inputs));
    }

    #[test]
    fn pool(
        portable: bool,
        (dtype, pooling) in prop_oneof![
            (select(&[DType::F32, DType::F16, DType::I8][..]), Just(Pooling::Max)),
            (select(FLOATS), select(&[Pooling::Average, Pooling::AverageWithPadding][..])),
        ],
        (slides, lengths) in window(),
        stored in storage(),
    ) {
        check(gpu(portable), Op::Pool { pooling, slides }, &[stored.tensor(dtype, &[vec![2, 3], lengths].concat())]);
    }

    /// Only some GPUs can run this kernel. On the others its shaders are still generated and validated.
    #[test]
    fn each_tile_of_the_cooperative_product(
        variant in select(COOPERATIVE),
        (op, inputs) in prop_oneof![3 => (Just(Op::MatMul { epilogue: with_bias() }), product()), 1 => convolution()],
    ) {
        let (mut capabilities, inputs) = (gpu(false).capabilities.clone(), tensors(DType::F16, &inputs));
        if capabilities.matrix_subgroup.is_some() {
            check_with(gpu(false), op, &inputs, |device, call| cooperative_among(&[variant], device, call));
        } else {
            eprintln!("{} has no cooperative matrices: the shader is validated, not run", gpu(false).name());
            capabilities.matrix_subgroup = Some(32);
            capabilities.limits.max_compute_workgroup_storage_size = 48 << 10;
            let call = Call::new(op, inputs.into_iter().map(|input| input.view).collect()).unwrap();
            let shader = cooperative_among(&[variant], &capabilities, &call).unwrap().shaders.remove(0);
            crate::validate(&shader.label, &shader.wgsl, wgpu::Features::all()).unwrap_or_else(|error| panic!("{error}"));
        }
    }
}
