//! Floats of at most 8 bits and integers of fewer: their conversions, and that weights of them stay packed.

use kernscope::{DType, Device, HostTensor, Result, Tensor, TensorType, Tolerance};

use crate::harness::{gpu, kernel_names, on_both, on_both_alone, random};

const NARROW_TYPES: [DType; 12] = [
    DType::F8E4M3FN,
    DType::F8E4M3FNUZ,
    DType::F8E5M2,
    DType::F8E5M2FNUZ,
    DType::F8E8M0,
    DType::F6E2M3,
    DType::F6E3M2,
    DType::F4E2M1,
    DType::I4,
    DType::U4,
    DType::I2,
    DType::U2,
];

const DEPTH: usize = 192;
const COLUMNS: usize = 250;

fn seeded(dtype: DType, shape: &[usize], seed: u64) -> Result<HostTensor> {
    let ty = TensorType::new(dtype, shape);
    let mut random = fastrand::Rng::with_seed(seed);
    let bytes: Vec<_> = (0..ty.packed_bytes()).map(|_| random.u8(..)).collect();
    HostTensor::from_packed_bytes(ty, bytes)
}

#[test]
fn the_gpu_converts_every_code_and_every_tie_as_the_host_does() -> Result<()> {
    // Each sign, exponent and leading seven bits of a mantissa, and the numbers just past those.
    let bits = (0..1_u32 << 16).flat_map(|high| [high << 16, (high << 16) + 1]);
    let floats: Vec<f32> = bits.map(f32::from_bits).collect();
    let floats = HostTensor::new(&floats, [floats.len()])?;
    let uploaded = gpu().upload(&floats)?;
    for dtype in NARROW_TYPES {
        let narrowed = uploaded.cast(dtype)?;
        let expected = floats.cast(dtype)?;
        Tolerance::EXACT.check(&narrowed.to_host()?, &expected)?;
        let widened = narrowed.cast(DType::F32)?.to_host()?;
        Tolerance::EXACT.check(&widened, &expected.cast(DType::F32)?)?;
    }
    Ok(())
}

/// Weights of `[DEPTH, COLUMNS]` as `DequantizeLinear` lowers them. They are stored in `shape`.
fn dequantised(x: &Tensor, dtype: DType, shape: &[usize], scales: &[usize]) -> Result<Tensor> {
    let codes = x.beside(seeded(dtype, shape, 1)?)?.cast(DType::I32)?;
    let zero_points = x.beside(seeded(dtype, scales, 2)?)?.cast(DType::I32)?;
    let floats = codes.sub(zero_points)?.cast(DType::F32)?;
    floats.mul(x.beside(random(scales, 3))?)
}

/// Checks that a function of `f32[3, DEPTH]` gives what its eager calls give, and returns its kernels.
fn planned_kernels(device: &Device, function: fn(&Tensor) -> Result<Tensor>) -> Result<String> {
    let x = device.upload(&random(&[3, DEPTH], 4))?;
    let compiled = device.compile(move |inputs| Ok(vec![function(&inputs[0])?]));
    let (outputs, profile) = device.profile(|| compiled.run(&[&x]))?;
    let tolerance = Tolerance {
        absolute: 1e-3,
        relative: 1e-5,
    };
    tolerance.check(&outputs[0].to_host()?, &function(&x)?.to_host()?)?;
    Ok(kernel_names(&profile).join(" "))
}

#[test]
fn a_matmul_reads_narrow_integers_packed() {
    let functions: [fn(&Tensor) -> Result<Tensor>; 5] = [
        |x| {
            let blocks = dequantised(x, DType::I4, &[3, 64, COLUMNS], &[3, 1, COLUMNS])?;
            x.matmul(&blocks.reshape([DEPTH, COLUMNS])?)
        },
        |x| {
            let blocks = dequantised(x, DType::U2, &[COLUMNS, 6, 32], &[COLUMNS, 6, 1])?;
            x.matmul(&blocks.reshape([COLUMNS, DEPTH])?.permute([1, 0])?)
        },
        |x| x.matmul(&dequantised(x, DType::U4, &[DEPTH, COLUMNS], &[COLUMNS])?),
        |x| x.matmul(&dequantised(x, DType::I2, &[DEPTH, COLUMNS], &[])?),
        |x| {
            let codes = x.beside(seeded(DType::I4, &[DEPTH, COLUMNS], 1)?)?;
            x.matmul(&codes.cast(DType::I32)?.cast(DType::F32)?.mul(0.25)?)
        },
    ];
    on_both(|device| {
        for function in functions {
            assert_eq!(planned_kernels(device, function)?, "QuantisedMatMul");
        }
        // A scale for each row of the weights is no scale for a block.
        let by_row = |x: &Tensor| x.matmul(&dequantised(x, DType::I4, &[DEPTH, 25], &[DEPTH, 1])?);
        assert!(planned_kernels(device, by_row)?.ends_with(" MatMul"));
        Ok(())
    });
}

#[test]
fn a_gather_unpacks_only_the_entries_that_it_picks() {
    let shape = [101, 203, 7];
    on_both(|device| {
        let indices = device.tensor(&[5, -1], [2, 1])?;
        for (dtype, axis) in [(DType::I4, 0), (DType::U2, 1), (DType::F4E2M1, 2)] {
            let table = seeded(dtype, &shape, 1)?;
            let expected = device
                .upload(&table)?
                .gather(&indices, axis)?
                .cast(DType::F32)?
                .to_host()?;
            let compiled = device.compile(move |inputs| {
                let picked = inputs[0].beside(table.clone())?.gather(&inputs[0], axis)?;
                Ok(vec![picked.cast(DType::F32)?])
            });
            let (outputs, profile) = device.profile(|| compiled.run(&[&indices]))?;
            Tolerance::EXACT.check(&outputs[0].to_host()?, &expected)?;
            for record in &profile.kernels {
                let most_bytes = 2 * expected.ty().bytes() as u64;
                assert!(record.kernel.bytes <= most_bytes, "{record:?}");
            }
        }
        Ok(())
    });
}

#[test]
fn other_readers_unpack_on_the_device() {
    type Reader = fn(&Tensor, &Tensor) -> Result<Tensor>;
    let cases: [(DType, [usize; 2], Reader); 4] = [
        (DType::I4, [999, 512], |table, rows| table.gather(rows, 0)),
        (DType::U2, [999, 511], |table, _| table.slice(1, 5..9)),
        (DType::U4, [998, 512], |table, rows| table.gather(rows, 1)),
        (DType::F4E2M1, [999, 512], |table, _| table.slice(0, 5..9)),
    ];
    on_both_alone(|device| {
        let rows = device.tensor(&[7, -1, 300], [3])?;
        for (dtype, shape, read) in cases {
            let table = seeded(dtype, &shape, 1)?;
            let expected = read(&device.upload(&table)?, &rows)?.to_host()?;

            let packed_bytes = table.ty().packed_bytes() as u64;
            let compiled = device.compile(move |inputs| {
                let picked = read(&inputs[0].beside(table.clone())?, &inputs[0])?;
                Ok(vec![picked.cast(DType::F32)?])
            });
            Tolerance::EXACT.check(
                &compiled.run(&[&rows])?[0].to_host()?,
                &expected.cast(DType::F32)?,
            )?;
            let held = device.memory().bytes_in_use;
            assert!((packed_bytes..packed_bytes + 100).contains(&held), "{held}");
        }
        Ok(())
    });
}
