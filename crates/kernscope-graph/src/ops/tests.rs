use kernscope_tensor::DType;

use super::*;

fn biased_matmul() -> Op {
    let add_bias = Expr::IDENTITY.then(Function::Add, Arg::Input(1));
    Op::from(MatMul).with_epilogue(add_bias).unwrap()
}

fn f32s(shape: &[usize]) -> TensorType {
    TensorType::new(DType::F32, shape)
}

#[test]
fn types_and_errors() {
    let matmul = Op::from(MatMul);
    let biased = biased_matmul();
    let pool = |window: Window| {
        Op::from(Pool {
            pooling: Pooling::Max,
            slides: Slide::of_window(&window, &[2]).unwrap(),
            channels_last: false,
        })
    };
    let conv = Op::from(Conv {
        slides: Slide::of_window(&Window::new(), &[3]).unwrap(),
        channels_last: false,
    });
    let cases: [(&Op, &[&[usize]], &str); 12] = [
        (&matmul, &[&[5, 1, 2, 3], &[4, 3, 7]], "f32[5, 4, 2, 7]"),
        (
            &matmul,
            &[&[1, 128, 384], &[768, 384]],
            "inner sizes differ: [1, 128, 384] × [768, 384]",
        ),
        (&matmul, &[&[2, 3]], "MatMul cannot take 1 inputs"),
        (
            &biased,
            &[&[2, 3], &[3, 4], &[5, 1, 4]],
            "the shape [5, 1, 4] does not broadcast to [2, 4]",
        ),
        (
            &biased,
            &[&[2, 3], &[3, 4]],
            "the expression uses Input(1), which does not exist",
        ),
        (
            &Op::from(Concat { axis: 1 }),
            &[&[2, 3], &[3, 3]],
            "f32[2, 3] and f32[3, 3] differ in more than axis 1",
        ),
        (
            &pool(Window::new().stride([2]).ceil(true)),
            &[&[1, 1, 5]],
            "f32[1, 1, 3]",
        ),
        (
            &pool(Window::new().stride([2]).padding([1]).ceil(true)),
            &[&[1, 1, 5]],
            "f32[1, 1, 3]",
        ),
        (&conv, &[&[1, 6, 8], &[4, 3, 3]], "f32[1, 4, 6]"),
        (
            &conv.with_channels_last().unwrap(),
            &[&[1, 6, 8], &[4, 3, 3]],
            "f32[1, 6, 4]",
        ),
        (
            &conv,
            &[&[1, 6, 2], &[4, 3, 3]],
            "the window spans 3 elements, but the padded input has 2",
        ),
        (
            &Op::View(View::Broadcast([1 << 20, 1 << 20].into())),
            &[&[1]],
            "the shape [1048576, 1048576] is past the limit of 2^40 elements",
        ),
    ];
    for (op, shapes, expected) in cases {
        let inputs: Vec<_> = shapes.iter().map(|shape| f32s(shape)).collect();
        assert_eq!(
            op.infer(&inputs)
                .map_or_else(|e| e.to_string(), |out| out[0].to_string()),
            expected
        );
    }
}

#[test]
fn updates_and_packed_weights_must_fit() {
    let bytes = |shape: &[usize]| TensorType::new(DType::U8, shape);
    let scatter = |reduction| Op::from(Scatter { axis: 0, reduction });
    let rows = |updates: &[usize]| {
        vec![
            f32s(&[5, 3]),
            TensorType::new(DType::I64, [2]),
            f32s(updates),
        ]
    };
    let quantised = |bits| {
        Op::from(QuantisedMatMul {
            bits,
            zero_points: true,
            coding: WeightCoding::Uniform,
        })
    };
    let packed = |k, zeros| {
        vec![
            f32s(&[7, k]),
            bytes(&[5, 3, 8]),
            f32s(&[5, 3]),
            bytes(&[5, zeros]),
        ]
    };
    let cases = [
        (
            scatter(None),
            rows(&[3]),
            "the updates are f32[3], but the indices pick f32[2, 3]",
        ),
        (
            scatter(Some(Reduction::Mean)),
            rows(&[2, 3]),
            "a mean cannot be accumulated",
        ),
        (quantised(4), packed(33, 2), "f32[7, 5]"),
        (
            quantised(3),
            packed(33, 2),
            "weights have 2, 4 or 8 bits, not 3",
        ),
        (
            quantised(4),
            packed(32, 2),
            "f32[7, 32] needs 2 blocks of 4-bit weights, but they are u8[5, 3, 8]",
        ),
        (
            quantised(4),
            packed(33, 3),
            "the zero points are u8[5, 3], not u8[5, 2] or f32[5, 3]",
        ),
    ];
    for (op, inputs, expected) in cases {
        assert_eq!(
            op.infer(&inputs)
                .map_or_else(|e| e.to_string(), |out| out[0].to_string()),
            expected
        );
    }
}

#[test]
fn a_matmul_counts_its_epilogue_and_a_gather_only_what_it_picks() {
    let cost = |op: Op, inputs: &[TensorType]| op.cost(inputs, &op.infer(inputs).unwrap());
    let matmul = cost(biased_matmul(), &[f32s(&[2, 3]), f32s(&[3, 5]), f32s(&[5])]);
    assert_eq!(matmul, Cost::new(2 * 2 * 3 * 5 + 10, 4 * (6 + 15 + 5 + 10)));
    let indices = TensorType::new(DType::I64, [2]);
    let lookup = cost(Gather { axis: 0 }.into(), &[f32s(&[30000, 8]), indices]);
    assert_eq!(lookup, Cost::new(0, 2 * 64 + 16));
}

#[test]
fn a_fused_op_has_the_properties_of_its_parts() {
    let add = Op::Map(Expr::IDENTITY.then(Function::Add, Arg::Input(1)));
    let norm = Op::from(Norm {
        axis: 1,
        centered: false,
        epsilon: 0.1.into(),
    });
    let prologue = norm.with_prologue(add, 2).unwrap();
    let op = biased_matmul().with_prologue(prologue, 2).unwrap();
    assert_eq!(op.name(), "MatMul");
    assert_eq!(op.fused_name(), "Add+RmsNorm+MatMul+Add");
    assert_eq!(op.terms().len(), 2);

    let inputs = [f32s(&[2, 3]), f32s(&[3]), f32s(&[3, 5]), f32s(&[5])];
    let outputs = op.infer(&inputs).unwrap();
    assert_eq!(outputs, [f32s(&[2, 5])]);
    assert_eq!(
        op.cost(&inputs, &outputs).flops,
        6 + 3 * 6 + 2 * 2 * 3 * 5 + 10
    );
    let cut = |axis| op.cut(&inputs, &outputs[0].shape, axis).unwrap();
    assert_eq!(cut(0), [Some(0), None, None, None]);
    assert_eq!(cut(1), [None, None, Some(1), Some(0)]);
    for count in 0..inputs.len() {
        assert!(op.infer(&inputs[..count]).is_err());
    }
}

#[test]
fn an_op_with_nothing_around_it_is_its_core() {
    let matmul = Op::from(MatMul);
    assert_eq!(
        biased_matmul().with_epilogue(Expr::IDENTITY).unwrap(),
        matmul
    );
    assert_eq!(matmul.with_prologue(Op::COPY, 1).unwrap(), matmul);
    assert_eq!(
        Op::from(Softmax { axis: 0 }).with_epilogue(Expr::IDENTITY),
        None
    );
}
