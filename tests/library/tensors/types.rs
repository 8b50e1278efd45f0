//! Creation, and every element type.

use kernscope::DType::{self, Bool, F16, F32, I8, I32, I64, U8, U32};
use kernscope::{Device, Element, ErrorKind, Result, Tensor, f16};

use crate::harness::{assert_error, assert_values, gpu, on_both};

const NUMBERS: [DType; 7] = [F32, F16, I32, I64, U32, U8, I8];

#[test]
fn the_extremes_of_each_type_survive_a_kernel() {
    fn reversed<T: Element + PartialEq + std::fmt::Debug>(
        device: &Device,
        [a, b, c]: [T; 3],
    ) -> Result<()> {
        assert_eq!(
            device
                .tensor(&[a, b, c], [3])?
                .slice_by(0, .., -1)?
                .to_vec::<T>()?,
            [c, b, a]
        );
        Ok(())
    }
    on_both(|device| {
        reversed(device, [f32::MIN, f32::MIN_POSITIVE, f32::INFINITY])?;
        reversed(device, [f16::MIN, f16::MIN_POSITIVE, f16::INFINITY])?;
        reversed(device, [i32::MIN, -1, i32::MAX])?;
        reversed(device, [i64::MIN, -1, i64::MAX])?;
        reversed(device, [0, 1, u32::MAX])?;
        reversed(device, [0, 1, u8::MAX])?;
        reversed(device, [i8::MIN, -1, i8::MAX])?;
        reversed(device, [true, true, false])
    });
}

#[test]
fn each_type_is_created_computed_on_and_cast() {
    on_both(|device| {
        for dtype in NUMBERS {
            let x = (device.arange(dtype, 3)? * 3)?.add(device.ones(dtype, [])?)?;
            assert_eq!(x.dtype(), dtype);
            assert_values(
                &Tensor::concat(&[&x, &device.zeros(dtype, [2])?], 0)?,
                &[5],
                &[1.0, 4.0, 7.0, 0.0, 0.0],
            );
            assert_values(&x.sum(..)?, &[], &[12.0]);
            assert_values(&x.cast(F32)?, &[3], &[1.0, 4.0, 7.0]);
            assert_values(&x.gt(1)?.cast(dtype)?, &[3], &[0.0, 1.0, 1.0]);
        }
        Ok(())
    });
}

#[test]
fn casts_truncate_saturate_wrap_and_round() {
    on_both(|device| {
        let floats = device.tensor(&[-1.9_f32, 0.0, 2.9, 300.0], [4])?;
        assert_eq!(floats.cast(I32)?.to_vec::<i32>()?, [-1, 0, 2, 300]);
        assert_eq!(floats.cast(U8)?.to_vec::<u8>()?, [0, 0, 2, 255]);
        assert_eq!(
            floats.cast(Bool)?.to_vec::<bool>()?,
            [true, false, true, true]
        );
        assert_eq!(
            device
                .tensor(&[200_i32, -1], [2])?
                .cast(I8)?
                .to_vec::<i8>()?,
            [-56, -1]
        );
        assert_values(
            &device.tensor(&[2049.0_f32, 2051.0], [2])?.cast(F16)?,
            &[2],
            &[2048.0, 2052.0],
        );
        Ok(())
    });
}

#[test]
fn int64_stays_exact_past_the_reach_of_floats() {
    on_both(|device| {
        let large = (1_i64 << 60) + 1;
        assert_eq!(
            device.full(large, [2])?.mul(3)?.sum(..)?.item::<i64>()?,
            6 * large
        );
        Ok(())
    });
}

#[test]
fn a_seed_gives_the_same_normal_values_everywhere() -> Result<()> {
    let values = gpu().randn([10_000], 7)?.to_vec::<f32>()?;
    assert_eq!(values, Device::cpu().randn([10_000], 7)?.to_vec::<f32>()?);
    assert_ne!(values, Device::cpu().randn([10_000], 8)?.to_vec::<f32>()?);
    let moment = |power| values.iter().map(|x| x.powi(power)).sum::<f32>() / 1e4;
    // Four standard errors.
    assert!(
        moment(1).abs() < 0.04 && (moment(2) - 1.0).abs() < 0.06,
        "{} {}",
        moment(1),
        moment(2)
    );
    Ok(())
}

#[test]
fn nothing_is_converted_or_cut_silently() {
    on_both(|device| {
        let floats = device.ones(F32, [2])?;
        let bytes = device.ones(U8, [2])?;
        assert_error(
            &floats + &bytes,
            ErrorKind::Invalid,
            &["Add: ", "f32", "u8"],
        );
        assert_error(&bytes + 0.5, ErrorKind::Invalid, &["0.5 does not fit"]);
        assert_error(
            device.arange(U8, 257),
            ErrorKind::Invalid,
            &["256 does not fit u8"],
        );
        assert_error(
            floats.item::<f32>(),
            ErrorKind::Invalid,
            &["f32[2] is not a single element"],
        );
        Ok(())
    });
}
