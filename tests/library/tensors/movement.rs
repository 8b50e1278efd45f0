//! Views, concatenation and gathering.

use kernscope::{DType, ErrorKind, Tensor};

use crate::harness::{assert_error, assert_values, on_both};

#[test]
fn elements_end_up_where_numpy_puts_them() {
    on_both(|device| {
        let x = device.arange(DType::F32, 6)?.reshape([2, 3])?;
        let transposed = x.transpose(0, 1)?;
        let picks = device.tensor(&[-1_i64, 0], [2])?;
        assert_values(
            &transposed.reshape([6])?,
            &[6],
            &[0.0, 3.0, 1.0, 4.0, 2.0, 5.0],
        );
        assert_values(
            &x.unsqueeze(0)?.permute([2, 0, 1])?,
            &[3, 1, 2],
            &[0.0, 3.0, 1.0, 4.0, 2.0, 5.0],
        );
        assert_values(&x.slice(0, 1..)?.squeeze(0)?, &[3], &[3.0, 4.0, 5.0]);
        assert_values(&x.slice(1, 2..2)?, &[2, 0], &[]);
        assert_values(&x.slice_by(-1, .., -2)?, &[2, 2], &[2.0, 0.0, 5.0, 3.0]);
        assert_values(
            &x.slice(1, 1..2)?.broadcast_to([2, 2])?,
            &[2, 2],
            &[1.0, 1.0, 4.0, 4.0],
        );
        let joined = Tensor::concat(&[&x.slice(1, 2..)?, &x.slice(1, ..2)?], 1)?;
        assert_values(&joined, &[2, 3], &[2.0, 0.0, 1.0, 5.0, 3.0, 4.0]);
        assert_values(
            &transposed.gather(&picks, 0)?,
            &[2, 2],
            &[2.0, 5.0, 0.0, 3.0],
        );
        Ok(())
    });
}

#[test]
fn a_bad_index_spoils_what_depends_on_it_and_nothing_else() {
    on_both(|device| {
        let x = device.arange(DType::F32, 3)?;
        let spoiled = x
            .gather(&device.tensor(&[0_i64, 3], [2])?, 0)
            .and_then(|picked| picked + 1.0);
        assert_values(&(&x + 1.0)?, &[3], &[1.0, 2.0, 3.0]);
        let read = spoiled.and_then(|tensor| tensor.to_host());
        assert_error(
            read,
            ErrorKind::Invalid,
            &["Gather: index 3 is out of range"],
        );
        Ok(())
    });
}

#[test]
fn a_view_that_cannot_exist_is_an_error() {
    on_both(|device| {
        let x = device.ones(DType::F32, [2, 3])?;
        for (view, part) in [
            (x.reshape([4]), "[4]"),
            (x.permute([0, 0]), "[0, 0]"),
            (x.transpose(0, 2), "axis 2"),
            (x.slice(1, 2..4), "2..4"),
            (x.slice_by(1, .., 0), "step by zero"),
            (x.broadcast_to([3, 3]), "[3, 3]"),
            (x.squeeze(0), "size one"),
        ] {
            assert_error(view, ErrorKind::Invalid, &[part]);
        }
        Ok(())
    });
}
