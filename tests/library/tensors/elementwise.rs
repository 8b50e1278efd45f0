//! Functions, operators and broadcasting.

use kernscope::{DType, ErrorKind, Result, Tensor};

use crate::harness::{assert_error, assert_values, on_both};

#[test]
fn functions_agree_with_the_standard_library() {
    type Case = (fn(&Tensor) -> Result<Tensor>, fn(f64) -> f64);
    let cases: [Case; 14] = [
        (Tensor::abs, f64::abs),
        (Tensor::sign, f64::signum),
        (Tensor::floor, f64::floor),
        (Tensor::ceil, f64::ceil),
        (Tensor::round, f64::round_ties_even),
        (Tensor::sqrt, f64::sqrt),
        (Tensor::exp, f64::exp),
        (Tensor::log, f64::ln),
        (Tensor::sin, f64::sin),
        (Tensor::cos, f64::cos),
        (Tensor::tanh, f64::tanh),
        (Tensor::sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
        (|x| x.pow(3.0), |x| x * x * x),
        (|x| x.clamp(-1.0, 1.0), |x| x.clamp(-1.0, 1.0)),
    ];
    let values = [-2.5, -0.75, 0.5, 1.5, 3.0];
    on_both(|device| {
        let x = device.tensor(&values.map(|value| value as f32), [5])?;
        for (function, reference) in cases {
            assert_values(&function(&x)?, &[5], &values.map(reference));
        }
        let x = device.tensor(&[-1.0_f32, 2.0], [2])?;
        assert_values(&x.erf()?, &[2], &[-0.842_700_793, 0.995_322_265]);
        assert_values(&x.gelu()?, &[2], &[-0.158_655_254, 1.954_499_736]);
        Ok(())
    });
}

#[test]
fn operators_and_comparisons_broadcast_a_column_against_a_row() {
    type Case = (fn(&Tensor, &Tensor) -> Result<Tensor>, fn(i32, i32) -> i32);
    let cases: [Case; 17] = [
        (|a, b| a + b, |a, b| a + b),
        (|a, b| a - b, |a, b| a - b),
        (|a, b| a * b, |a, b| a * b),
        (|a, b| a / b, |a, b| a / b),
        (|a, b| a % b, |a, b| a % b),
        (|a, b| a & b, |a, b| a & b),
        (|a, b| a | b, |a, b| a | b),
        (|a, b| a ^ b, |a, b| a ^ b),
        (|a, b| (-a)? + (!b)?, |a, b| -a + !b),
        (|a, b| (10 - a)? * (b + 1)?, |a, b| (10 - a) * (b + 1)),
        (|a, b| a.eq(b), |a, b| (a == b).into()),
        (|a, b| a.ne(b), |a, b| (a != b).into()),
        (|a, b| a.lt(b), |a, b| (a < b).into()),
        (|a, b| a.le(b), |a, b| (a <= b).into()),
        (|a, b| a.gt(b), |a, b| (a > b).into()),
        (|a, b| a.ge(b), |a, b| (a >= b).into()),
        (
            |a, b| (a.gt(0)? & (!b.gt(0)?)?)?.select(a, b),
            |a, b| if a > 0 && b <= 0 { a } else { b },
        ),
    ];
    let column = [-7, 5];
    let row = [2, -3, 5];
    on_both(|device| {
        let a = device.tensor(&column, [2, 1])?;
        let b = device.tensor(&row, [3])?;
        for (operator, reference) in cases {
            let expected = column.map(|a| row.map(|b| f64::from(reference(a, b))));
            assert_values(&operator(&a, &b)?, &[2, 3], expected.as_flattened());
        }
        Ok(())
    });
}

#[test]
fn an_empty_axis_broadcasts_and_a_mismatch_is_an_error_with_both_shapes() {
    on_both(|device| {
        let ones = |shape: [usize; 2]| device.ones(DType::F32, shape);
        assert_values(&(ones([0, 1])? + ones([1, 3])?)?, &[0, 3], &[]);
        assert_error(
            ones([2, 3])? + ones([2, 4])?,
            ErrorKind::Invalid,
            &["Add: ", "[2, 3]", "[2, 4]"],
        );
        Ok(())
    });
}
