//! Sizes and values on which kernels tend to go wrong, through whole programs.

use kernscope::{DType, GpuOptions, HostTensor, Result, Tensor};

use crate::harness::{assert_as_on_cpu, gpu, gpu_alone, gpu_with, random};

#[test]
fn what_a_reused_buffer_held_reaches_no_result() -> Result<()> {
    let device = gpu_alone();
    for dtype in [DType::F16, DType::U8, DType::Bool] {
        for shape in [&[][..], &[0, 3], &[3, 5]] {
            // All bits set is NaN in every float type, and these go back to the pool.
            let poisoned = (0..16).map(|_| device.full(u32::MAX, [64]));
            drop(poisoned.collect::<Result<Vec<_>>>()?);
            assert_as_on_cpu(&device, &[random(shape, 1)], |x| {
                let narrow = x[0]
                    .abs()?
                    .floor()?
                    .cast(dtype)?
                    .unsqueeze(0)?
                    .transpose(0, -1)?;
                let joined = Tensor::concat(&[&narrow, &narrow, &narrow], -1)?.cast(DType::F32)?;
                joined.add(&joined)?.sum(-1)
            });
        }
    }
    Ok(())
}

#[test]
fn special_values_come_out_the_same_fused_and_unfused() -> Result<()> {
    let values = [
        f32::NAN,
        f32::INFINITY,
        f32::NEG_INFINITY,
        1e-42,
        100.0,
        -100.0,
        -2.0,
        0.0,
        70_000.0,
    ];
    let column = [
        HostTensor::new(&values, [9, 1])?,
        HostTensor::new(&[1.0_f32, -1.0, 3.0], [1, 3])?,
    ];
    let epilogues: [fn(Tensor) -> Result<Tensor>; 6] = [
        |y| y.tanh(),
        |y| y.pow(3.0),
        |y| y.relu()?.cast(DType::F16),
        |y| y.floor()?.abs()?.add(1.0)?.div(0.0),
        |y| y.abs()?.neg()?.softmax(-1),
        |y| y.layer_norm(-1, None, None, 1e-5),
    ];
    for epilogue in epilogues {
        assert_as_on_cpu(gpu(), &column, |x| epilogue(x[0].matmul(&x[1])?));
    }
    Ok(())
}

#[test]
fn matmuls_of_awkward_sizes_agree_whatever_is_turned_off() {
    let mut variants = vec![
        GpuOptions::new().runtime_checks(true),
        GpuOptions::new().portable(true),
    ];
    for feature in ["f16", "subgroups", "immediates", "cooperative matrices"] {
        variants.push(GpuOptions::new().disable(feature));
    }
    for options in &variants {
        let device = gpu_with(options);
        for [m, k, n] in [[1, 4097, 15], [17, 15, 4097], [4097, 17, 1]] {
            // Sums of small whole numbers are exact in any order.
            assert_as_on_cpu(&device, &[random(&[m, k], 1), random(&[k, n], 2)], |x| {
                x[0].round()?
                    .cast(DType::F16)?
                    .matmul(&x[1].round()?.cast(DType::F16)?)
            });
        }
    }
}

#[test]
fn a_matmul_gives_the_same_bits_a_thousand_times() -> Result<()> {
    for dtype in [DType::F32, DType::F16] {
        let a = gpu().randn([17, 65], 1)?.cast(dtype)?;
        let b = gpu().randn([65, 15], 2)?.cast(dtype)?;
        let products = (0..1000)
            .map(|_| a.matmul(&b))
            .collect::<Result<Vec<_>>>()?;
        let products = gpu().download(&Vec::from_iter(&products))?;
        assert_eq!(
            products
                .iter()
                .position(|product| product.bytes() != products[0].bytes()),
            None
        );
    }
    Ok(())
}
