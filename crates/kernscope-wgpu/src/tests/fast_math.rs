//! Finite inputs must not rely on an infinity or a NaN.
//!
//! Metal compiles with fast math, under which those may behave as any number. A shader gets both only from its
//! parameters, so these tests put ordinary numbers there, and expect the same results.

use kernscope_graph::{Arg, Expr, Function, Op, Pooling, Reduction, Scoring, Slide, Window, ops};
use kernscope_registry::Call;
use kernscope_tensor::{DType, HostTensor};

use super::harness::{check_with, gpu};
use super::tensors::{TestStorage, Viewed};
use crate::codegen::LaunchPlanner;
use crate::device::Capabilities;
use crate::kernels::{attention, indexing, map, rows, scan, windows};

/// Runs a kernel with 3 in place of -inf and -3 in place of +inf, so that either wins where it should lose.
fn check_without_infinities(planner: LaunchPlanner, op: Op, inputs: &[Viewed]) {
    let spoilt = |capabilities: &Capabilities, call: &Call| {
        let mut plan = planner(capabilities, call)?;
        for shader in &mut plan.shaders {
            let text = [shader.text.specific_parts()?, shader.text.library()?]
                .concat()
                .concat();
            for constant in [
                "from_bits(0x",
                "from_bits(INFINITY_BITS)",
                "bitcast<f32>(0x",
            ] {
                assert!(!text.contains(constant), "{} has {constant}", shader.label);
            }
            for word in &mut shader.parameters {
                let value = f32::from_bits(*word);
                if value.is_infinite() {
                    *word = (-3.0 * value.signum()).to_bits();
                }
            }
        }
        Ok(plan)
    };
    check_with(gpu(false), op, inputs, spoilt);
}

fn tensor(seed: u64, shape: &[usize]) -> Viewed {
    TestStorage::dense(seed).tensor(DType::F32, shape)
}

#[test]
fn softmax() {
    // The long row is read again in each pass, and the short one stays in registers.
    for length in [37, 9001] {
        check_without_infinities(
            rows::softmax,
            Op::Softmax(ops::Softmax { axis: 1 }),
            &[tensor(1, &[2, length])],
        );
    }
}

#[test]
fn attention() {
    let op = Op::Attention(ops::Attention {
        scoring: Scoring::scaled(0.5),
        heads: 0,
    });
    let inputs = [tensor(1, &[6, 8]), tensor(2, &[37, 8]), tensor(3, &[37, 8])];
    check_without_infinities(attention::tiled_attention, op.clone(), &inputs);
    check_without_infinities(attention::attention_by_rows, op, &inputs);
}

#[test]
fn maxima_and_minima() {
    for reduction in [Reduction::Max, Reduction::Min] {
        let reduce = Op::Reduce(ops::Reduce {
            reduction,
            axes: vec![0],
            keep_dims: false,
        });
        check_without_infinities(rows::reduce, reduce.clone(), &[tensor(1, &[17_001])]);
        check_without_infinities(rows::reduce_columns, reduce, &[tensor(2, &[515, 36])]);
        check_without_infinities(
            scan::scan,
            Op::Scan(ops::Scan { reduction, axis: 0 }),
            &[tensor(3, &[131])],
        );

        let indices = HostTensor::new(&[1_i32; 300], [300]).unwrap();
        let inputs = [tensor(4, &[3]), indices.into(), tensor(5, &[300])];
        let scatter = Op::Scatter(ops::Scatter {
            axis: 0,
            reduction: Some(reduction),
        });
        check_without_infinities(indexing::accumulate, scatter, &inputs);
    }
}

#[test]
fn max_pooling_over_padding() {
    let window = Window::new().uneven_padding(vec![2], vec![1]);
    let slides = Slide::of_window(&window, &[3]).unwrap();
    let op = Op::Pool(ops::Pool {
        pooling: Pooling::Max,
        slides,
        channels_last: false,
    });
    check_without_infinities(windows::pool, op, &[tensor(1, &[1, 2, 5])]);
}

#[test]
fn powers_of_zero_and_powers_that_underflow() {
    let bases = HostTensor::new(&[0.0_f32, 0.0, 0.0, 1e20, 0.5], [5]).unwrap();
    let exponents = HostTensor::new(&[0.5_f32, 3.0, 40.0, -3.0, 3e38], [5]).unwrap();
    let power = Op::Map(Expr::IDENTITY.then(Function::Pow, Arg::Input(1)));
    check_without_infinities(map::map, power, &[bases.into(), exponents.into()]);
}
