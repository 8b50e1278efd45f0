//! The planner, as `compile` shows it: which kernels a function becomes, and that they compute the same.

use std::f64::consts::SQRT_2;
use std::sync::atomic::{AtomicUsize, Ordering};

use kernscope::{DType, Device, ErrorKind, HostTensor, Reduction, Result, Tensor, Tolerance};

use crate::harness::{assert_error, assert_values, kernel_names, on_both, on_both_alone};

/// A function of a matrix `[6, 8]`, weights `[8, 8]` and a vector `[8]`.
type Function = fn(&Tensor, &Tensor, &Tensor) -> Result<Tensor>;

/// Checks the kernels that each function becomes, and that they give what its eager calls give.
fn assert_plans(cases: &[(Function, &[&str])]) {
    on_both(|device| {
        let x = device.randn([6, 8], 1)?;
        let weights = device.randn([8, 8], 2)?;
        let vector = device.randn([8], 3)?;
        for (function, kernels) in cases {
            let compiled = device.compile(|x| Ok(vec![function(&x[0], &x[1], &x[2])?]));
            let (fused, profile) = device.profile(|| compiled.run(&[&x, &weights, &vector]))?;
            assert_eq!(kernel_names(&profile), *kernels);
            let unfused = function(&x, &weights, &vector)?.to_host()?;
            let checked = Tolerance {
                absolute: 1e-5,
                relative: 1e-5,
            }
            .check(&fused[0].to_host()?, &unfused);
            checked.map_err(|error| error.at(kernels.join(", ")))?;
        }
        Ok(())
    });
}

fn mean(x: &Tensor, axis: isize) -> Result<Tensor> {
    x.reduce(Reduction::Mean, axis, true)
}

fn spelled_out_norm(x: &Tensor, axis: isize) -> Result<Tensor> {
    let deviation = (x - mean(x, axis)?)?;
    &deviation / mean(&deviation.pow(2.0)?, axis)?.add(1e-5)?.sqrt()?
}

fn spelled_out_gelu(x: &Tensor, divisor: f64) -> Result<Tensor> {
    x.mul(x.div(divisor)?.erf()?.add(1.0)?)?.mul(0.5)
}

#[test]
fn constants_fold_and_dead_code_goes() {
    assert_plans(&[
        (
            |x, _, _| {
                x + x
                    .beside(HostTensor::new(&[1.0_f32; 8], [8])?)?
                    .exp()?
                    .softmax(0)?
            },
            &["Add"],
        ),
        (|x, w, _| x.matmul(w).and_then(|_| x.relu()), &["Relu"]),
    ]);
}

#[test]
fn views_run_no_kernel_unless_their_strides_force_a_copy() {
    assert_plans(&[
        (|x, _, _| x.reshape([2, 3, 8])?.unsqueeze(0), &[]),
        (
            |x, w, _| x.slice(0, 1..5)?.matmul(&w.transpose(0, 1)?),
            &["MatMul"],
        ),
        (|_, _, v| v.broadcast_to([3, 8])?.sum(0), &["Sum"]),
        (
            |x, _, _| x.transpose(0, 1)?.reshape([48])?.softmax(0),
            &["Copy", "Softmax"],
        ),
        (|x, _, _| x.slice_by(1, .., -2), &["Copy"]),
    ]);
}

#[test]
fn norms_are_recognised_only_over_trailing_axes() {
    assert_plans(&[
        (|x, _, _| spelled_out_norm(x, -1), &["LayerNorm"]),
        (
            |x, _, v| spelled_out_norm(x, -1)?.mul(v)?.add(v),
            &["LayerNorm+Mul+Add"],
        ),
        (
            |x, _, v| x.div(mean(&x.mul(x)?, -1)?.add(1e-6)?.sqrt()?)?.mul(v),
            &["RmsNorm+Mul"],
        ),
        (
            |x, _, _| spelled_out_norm(x, 0),
            &["Mean", "Sub", "Pow", "Mean", "Add+Sqrt", "Div"],
        ),
    ]);
}

#[test]
fn gelu_is_recognised_only_with_its_own_constants() {
    assert_plans(&[
        (|x, _, _| spelled_out_gelu(x, SQRT_2), &["Gelu"]),
        (
            |x, _, _| x.mul(0.5)?.mul(x.mul(SQRT_2.recip())?.erf()?.add(1.0)?),
            &["Gelu"],
        ),
        (|x, _, _| spelled_out_gelu(x, 1.5), &["Div+Erf+Add+Mul+Mul"]),
    ]);
}

#[test]
fn elementwise_work_joins_the_kernel_before_it_unless_that_result_is_needed_too() {
    fn used_twice(product: &Tensor) -> Result<Tensor> {
        Tensor::concat(&[product, &product.relu()?], 0)
    }
    assert_plans(&[
        (
            |x, w, v| spelled_out_gelu(&x.matmul(w)?.add(v)?, SQRT_2),
            &["MatMul+Add+Gelu"],
        ),
        (|x, w, v| x.matmul(w)?.add(v)?.add(x), &["MatMul+Add+Add"]),
        (|x, _, v| x.gt(v)?.select(x, 0.0), &["Greater+Select"]),
        (
            |x, w, _| used_twice(&x.matmul(w)?),
            &["MatMul", "Relu", "Concat"],
        ),
    ]);
}

#[test]
fn a_long_chain_needs_two_slots_and_an_idle_plan_none() {
    on_both_alone(|device| {
        let x = device.randn([16, 64], 1)?;
        let bytes = 16 * 64 * 4;
        let chain =
            device.compile(|x| Ok(vec![(0..20).try_fold(x[0].clone(), |x, _| x.softmax(-1))?]));
        let (outputs, profile) = device.profile(|| chain.run(&[&x]))?;
        assert_eq!((profile.kernels.len(), profile.peak_bytes), (20, 3 * bytes));
        drop(outputs);
        assert_eq!(device.memory().bytes_in_use, bytes);
        Ok(())
    });
}

#[test]
fn a_later_run_leaves_earlier_outputs_alone() {
    on_both(|device| {
        let function = device.compile(|x| Ok(vec![x[0].sum(0)?.neg()?, x[0].clone()]));
        let run = |value: f32| function.run(&[&device.full(value, [2])?]);
        let first = run(1.0)?;
        let second = run(5.0)?;
        assert_values(&first[0], &[], &[-2.0]);
        assert_values(&first[1], &[2], &[1.0, 1.0]);
        assert_values(&second[0], &[], &[-10.0]);
        Ok(())
    });
}

/// Counts how often `function` is recorded while it runs on each input in turn.
fn recordings(
    device: &Device,
    function: fn(&Tensor) -> Result<Tensor>,
    inputs: &[&Tensor],
) -> Result<usize> {
    let count = AtomicUsize::new(0);
    let compiled = device.compile(|x| {
        count.fetch_add(1, Ordering::Relaxed);
        Ok(vec![function(&x[0])?])
    });
    for input in inputs {
        assert_eq!(
            compiled.run(&[input])?[0].to_host()?,
            function(input)?.to_host()?
        );
    }
    Ok(count.into_inner())
}

#[test]
fn there_is_one_plan_for_each_type_and_each_value_that_was_read() {
    on_both(|device| {
        let two = device.full(2_i32, [2])?;
        let three = device.full(3_i32, [2])?;
        let longer = device.full(2_i32, [3])?;
        let float = device.ones(DType::F32, [2])?;
        let strided = device.arange(DType::I32, 4)?.slice_by(0, .., 2)?;
        assert_eq!(
            recordings(
                device,
                |x| x + 1,
                &[&two, &longer, &three, &float, &strided, &longer]
            )?,
            3
        );
        let repeat = |x: &Tensor| x.broadcast_to([x.max(..)?.item::<i32>()? as usize, 2]);
        assert_eq!(
            recordings(device, repeat, &[&two, &three, &two, &three])?,
            2
        );
        Ok(())
    });
}

#[test]
fn compiled_functions_capture_tensors_and_fuse_across_each_other() {
    on_both(|device| {
        let weights = device
            .tensor(&[1.0_f32, 2.0, 3.0, -4.0], [2, 2])?
            .transpose(0, 1)?;
        let inner = device.compile(|x| Ok(vec![x[0].matmul(&weights)?]));
        let outer = device.compile(|x| Ok(vec![inner.run(&[&x[0]])?[0].relu()?]));
        let (y, profile) = device.profile(|| outer.run(&[&device.ones(DType::F32, [1, 2])?]))?;
        assert_eq!(kernel_names(&profile), ["MatMul+Relu"]);
        assert_values(&y[0], &[1, 2], &[3.0, 0.0]);
        Ok(())
    });
}

#[test]
fn a_function_that_fails_names_the_op_and_works_for_other_shapes() {
    on_both(|device| {
        let square = device.compile(|x| Ok(vec![x[0].matmul(&x[0])?]));
        assert_error(
            square.run(&[&device.ones(DType::F32, [2, 3])?]),
            ErrorKind::Invalid,
            &["MatMul: ", "[2, 3]"],
        );
        assert_values(
            &square.run(&[&device.full(3.0_f32, [1, 1])?])?[0],
            &[1, 1],
            &[9.0],
        );
        Ok(())
    });
}
