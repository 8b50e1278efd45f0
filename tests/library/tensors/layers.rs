//! Reductions, matmuls, windows, norms and attention.

use kernscope::{Attention, DType, Device, Pooling, Reduction, Result, Window};

use crate::harness::{assert_values, on_both};

#[test]
fn reductions() {
    on_both(|device| {
        let x = device.tensor(&[1.0_f32, 5.0, 3.0, 4.0, 2.0, -6.0], [2, 3])?;
        assert_values(&x.sum(0)?, &[3], &[5.0, 7.0, -3.0]);
        assert_values(&x.prod(-1)?, &[2], &[15.0, -48.0]);
        assert_values(&x.mean(..)?, &[], &[1.5]);
        assert_values(&x.max([0, 1])?, &[], &[5.0]);
        assert_values(&x.reduce(Reduction::Min, 1, true)?, &[2, 1], &[1.0, -6.0]);
        assert_eq!(x.argmax(1)?.to_vec::<i64>()?, [1, 0]);
        assert_eq!(x.argmin(0)?.to_vec::<i64>()?, [0, 1, 1]);
        assert_values(&x.slice(0, ..0)?.sum(0)?, &[3], &[0.0; 3]);
        Ok(())
    });
}

#[test]
fn matmuls_of_matrices_batches_and_vectors() {
    on_both(|device| {
        for dtype in [DType::F32, DType::F16, DType::I32] {
            let x = device.arange(dtype, 6)?.reshape([2, 3])?;
            let vector = device.arange(dtype, 3)?;
            let transposed = x.transpose(0, 1)?;
            assert_values(&x.matmul(&transposed)?, &[2, 2], &[5.0, 14.0, 14.0, 50.0]);
            assert_values(
                &x.unsqueeze(1)?.matmul(&transposed)?,
                &[2, 1, 2],
                &[5.0, 14.0, 14.0, 50.0],
            );
            assert_values(&x.matmul(&vector)?, &[2], &[5.0, 14.0]);
            assert_values(&vector.matmul(&vector)?, &[], &[5.0]);
        }
        Ok(())
    });
}

#[test]
fn convolution_and_pooling() {
    on_both(|device| {
        let image = device.arange(DType::F32, 9)?.reshape([1, 1, 3, 3])?;
        let filter = device.tensor(&[1.0_f32, 0.0, 0.0, 2.0], [1, 1, 2, 2])?;
        let bias = device.full(10.0_f32, [1])?;
        let plain = Window::new();
        let sparse = Window::new().stride([2]).padding([1]);
        let shape = [1, 1, 2, 2];
        assert_values(
            &image.conv(&filter, Some(&bias), &plain)?,
            &shape,
            &[18.0, 21.0, 27.0, 30.0],
        );
        assert_values(
            &image.conv(&filter, None, &sparse)?,
            &shape,
            &[0.0, 4.0, 12.0, 20.0],
        );
        assert_values(
            &image.conv(&filter, None, &Window::new().dilation([2]))?,
            &[1; 4],
            &[16.0],
        );
        assert_values(
            &image.pool(Pooling::Max, [2, 2], &plain)?,
            &shape,
            &[4.0, 5.0, 7.0, 8.0],
        );
        assert_values(
            &image.pool(Pooling::Average, [2, 2], &sparse)?,
            &shape,
            &[0.0, 1.5, 4.5, 6.0],
        );
        let padded = image.pool(Pooling::AverageWithPadding, [2, 2], &sparse)?;
        assert_values(&padded, &shape, &[0.0, 0.75, 2.25, 6.0]);
        Ok(())
    });
}

#[test]
fn softmax_and_norms() {
    on_both(|device| {
        let logits = device.tensor(&[0.0, 3.0_f32.ln(), 1000.0, 1000.0], [2, 2])?;
        assert_values(&logits.softmax(-1)?, &[2, 2], &[0.25, 0.75, 0.5, 0.5]);
        // The mean is 4, the variance 9 and the mean square 25.
        let x = device.tensor(&[1.0_f32, 7.0], [1, 2])?;
        let scale = device.tensor(&[2.0_f32, 3.0], [2])?;
        assert_values(
            &x.layer_norm(-1, Some(&scale), Some(&scale), 16.0)?,
            &[1, 2],
            &[0.8, 4.8],
        );
        assert_values(&x.rms_norm(-1, Some(&scale), 0.0)?, &[1, 2], &[0.4, 4.2]);
        Ok(())
    });
}

#[test]
fn attention_weighs_the_keys_that_count() {
    on_both(|device| {
        // With the default scale of a half, the two keys weigh 1 and 3.
        let queries = device.ones(DType::F32, [2, 4])?;
        let values = device.tensor(&[10.0_f32, 50.0], [2, 1])?;
        let keys = device
            .tensor(&[0.0, 3.0_f32.ln() / 2.0], [2, 1])?
            .broadcast_to([2, 4])?;
        for (settings, expected) in [
            (Attention::new(), [40.0, 40.0]),
            (Attention::new().scale(1.0), [46.0, 46.0]),
            (Attention::new().causal(true), [10.0, 40.0]),
            (
                Attention::new().mask(&device.tensor(&[false, true], [2])?),
                [50.0, 50.0],
            ),
            (
                Attention::new().mask(&device.tensor(&[3.0_f32.ln(), 0.0], [2])?),
                [30.0, 30.0],
            ),
        ] {
            assert_values(
                &queries.attention(&keys, &values, &settings)?,
                &[2, 1],
                &expected,
            );
        }
        Ok(())
    });
}

#[test]
fn the_mean_of_large_integers_does_not_wrap() {
    on_both(|device| {
        let x = device.tensor(&[i32::MAX, i32::MAX - 2, i32::MIN, i32::MIN + 3], [2, 2])?;
        assert_eq!(x.mean(1)?.to_vec::<i32>()?, [i32::MAX - 1, i32::MIN + 2]);
        let wide = device.tensor(&[i64::MAX, i64::MAX - 2], [2])?;
        assert_eq!(wide.mean(0)?.item::<i64>()?, i64::MAX - 1);
        let bytes = device.tensor(&[250_u8; 300], [300])?;
        assert_eq!(bytes.mean(0)?.item::<u8>()?, 250);
        Ok(())
    });
}

#[test]
fn the_least_probabilities_of_a_softmax_have_a_logarithm() {
    on_both(|device| {
        let scores = device.tensor(&[0.0_f32, -70.0, -88.0, -95.0], [4])?;
        let logarithms = scores.softmax(0)?.log()?.to_host()?;
        let tolerance = kernscope::Tolerance {
            absolute: 1e-3,
            relative: 0.0,
        };
        tolerance.check(&logarithms, &scores.to_host()?).map(drop)
    });
}

#[test]
fn few_rows_and_transposed_weights_give_the_products_of_a_dense_matmul() -> Result<()> {
    let device = Device::cpu();
    for dtype in [DType::F32, DType::F16, DType::BF16] {
        let x = device.randn([1, 9, 5], 1)?.cast(dtype)?;
        let stored = device.randn([1100, 5], 2)?.cast(dtype)?;
        let view = stored.transpose(0, 1)?;
        let dense = view.copy()?;
        let products = x.matmul(&dense)?;
        for rows in [1, 3, 9] {
            let x = x.slice(1, ..rows)?;
            let expected = products.slice(1, ..rows)?;
            for weights in [&dense, &view] {
                assert_eq!(x.matmul(weights)?.to_host()?, expected.to_host()?);
                let fused = device.compile(|x| Ok(vec![x[0].matmul(&x[1])?.neg()?]));
                let negated = fused.run(&[&x, weights])?.swap_remove(0);
                assert_eq!(negated.to_host()?, expected.neg()?.to_host()?);
            }
        }
    }
    Ok(())
}
