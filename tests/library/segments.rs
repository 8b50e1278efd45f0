//! Compiled functions that read what they compute, and so run as several plans with waits between them.

use std::sync::atomic::{AtomicUsize, Ordering};

use kernscope::{DType, Result, Tensor};

use crate::harness::{kernel_names, on_both};

/// Keeps as many squares as `x` has positive elements, and then as many of those as exceed one.
fn twice_shortened(x: &Tensor) -> Result<Tensor> {
    let count = |x: &Tensor, above: f64| {
        let total = x.gt(above)?.cast(DType::I32)?.sum(0)?;
        total.item::<i32>()
    };
    let squares = x.mul(x)?;
    let kept = squares.slice(0, ..count(x, 0.0)? as usize)?.sqrt()?;
    kept.slice(0, ..count(&kept, 1.0)? as usize)?.neg()
}

#[test]
fn each_kernel_runs_once_and_only_a_new_value_is_recorded() {
    on_both(|device| {
        let recordings = AtomicUsize::new(0);
        let compiled = device.compile(|x| {
            recordings.fetch_add(1, Ordering::Relaxed);
            Ok(vec![twice_shortened(&x[0])?])
        });
        // The input, the result, and whether its pair of counts is new.
        let runs: [([f32; 3], &[f32], bool); 5] = [
            ([2.0, 3.0, -4.0], &[-2.0, -3.0], true),
            ([5.0, -6.0, 7.0], &[-5.0, -6.0], false),
            ([2.0, 0.5, -4.0], &[-2.0], true),
            ([2.0, 3.0, 4.0], &[-2.0, -3.0, -4.0], true),
            ([8.0, 9.0, -1.0], &[-8.0, -9.0], false),
        ];
        for (input, expected, is_new) in runs {
            let x = device.tensor(&input, [3])?;
            let (y, profile) = device.profile(|| compiled.run(&[&x]))?;
            assert_eq!(y[0].round()?.to_vec::<f32>()?, expected);
            assert_eq!(
                recordings.swap(0, Ordering::Relaxed),
                usize::from(is_new),
                "{input:?}"
            );
            assert_eq!(
                profile.to_string().contains("in waits and host steps (2)"),
                device.is_gpu()
            );
            let count = ["Greater+Cast", "Sum", "Wait"];
            assert_eq!(
                kernel_names(&profile),
                [&["Mul"][..], &count, &["Sqrt"], &count, &["Neg"]].concat()
            );
        }
        Ok(())
    });
}

#[test]
fn a_fault_before_a_read_ends_the_recording_even_if_it_is_ignored() {
    on_both(|device| {
        let compiled = device.compile(|x| {
            let picked = x[0].gather(&x[1], 0)?.item::<f32>();
            assert!(
                picked.is_err_and(|error| error.to_string().contains("index 5 is out of range"))
            );
            Ok(vec![x[0].gather(&x[1], 0)?])
        });
        let x = device.tensor(&[1.0_f32, 2.0], [2])?;
        let index = device.tensor(&[5_i32], [])?;
        assert!(
            compiled
                .run(&[&x, &index])
                .and_then(|y| y[0].to_host())
                .is_err()
        );
        Ok(())
    });
}
