//! The larger patterns that planning recognises: attention, joined matmuls and rotary embedding.

use kernscope::{DType, Device, HostTensor, Reduction, Result, Tensor, Tolerance, Window};

use crate::harness::{kernel_names, on_both, on_both_alone};

/// A function of `q`, `k` and `v`, each `[2, 4, 6, 8]`, and of a boolean mask `[2, 1, 6, 6]` that hides a whole row.
type Function = fn(&Tensor, &Tensor, &Tensor, &Tensor) -> Result<Tensor>;

/// Checks the kernels that each function becomes, and that they give what its eager calls give.
fn assert_plans(dtype: DType, cases: &[(Function, &[&str])]) {
    on_both(|device| {
        let random = |seed| device.randn([2, 4, 6, 8], seed)?.cast(dtype);
        let visible: Vec<_> = (0..72).map(|at| at >= 6 && at % 5 != 0).collect();
        let q = random(1)?;
        let k = random(2)?;
        let v = random(3)?;
        let mask = device.tensor(&visible, [2, 1, 6, 6])?;
        for (function, kernels) in cases {
            let compiled = device.compile(|x| Ok(vec![function(&x[0], &x[1], &x[2], &x[3])?]));
            let (fused, profile) = device.profile(|| compiled.run(&[&q, &k, &v, &mask]))?;
            assert_eq!(kernel_names(&profile), *kernels);
            let unfused = function(&q, &k, &v, &mask)?;
            let error = if dtype == DType::F16 { 4e-3 } else { 1e-5 };
            let checked = Tolerance {
                absolute: error,
                relative: error,
            }
            .check(&fused[0].to_host()?, &unfused.to_host()?);
            checked.map_err(|error| error.at(kernels.join(", ")))?;
        }
        Ok(())
    });
}

fn scores(q: &Tensor, k: &Tensor) -> Result<Tensor> {
    q.matmul(&k.transpose(-1, -2)?)
}

fn merge_heads(x: &Tensor) -> Result<Tensor> {
    x.transpose(1, 2)?.reshape([2, 6, 32])
}

/// Zero where the mask is true.
fn additive(mask: &Tensor, hidden: f32) -> Result<Tensor> {
    mask.select(mask.beside(HostTensor::new(&[0.0_f32], [])?)?, hidden)
}

fn without_nan(x: &Tensor) -> Result<Tensor> {
    x.is_nan()?.select(0, x)
}

fn repeat_heads(x: &Tensor) -> Result<Tensor> {
    x.slice(1, ..2)?
        .unsqueeze(2)?
        .broadcast_to([2, 2, 2, 6, 8])?
        .reshape([2, 4, 6, 8])
}

fn constant(beside: &Tensor, shape: &[usize], seed: u64) -> Result<Tensor> {
    beside.beside(Device::cpu().randn(shape, seed)?.to_host()?)
}

#[test]
fn attention_is_one_kernel_however_it_is_spelled() {
    assert_plans(
        DType::F32,
        &[
            (
                |q, k, v, _| merge_heads(&scores(q, k)?.div(3.0)?.softmax(-1)?.matmul(v)?),
                &["Attention"],
            ),
            (
                |q, k, v, _| {
                    q.mul(0.5)?
                        .matmul(&k.transpose(2, 3)?.mul(0.5)?)?
                        .softmax(-1)?
                        .matmul(v)
                },
                &["Attention"],
            ),
            (
                |q, k, v, mask| mask.select(scores(q, k)?, f32::MIN)?.softmax(-1)?.matmul(v),
                &["Attention"],
            ),
            (
                |q, k, v, mask| {
                    mask.select(-1e9, scores(q, k)?.tanh()?)?
                        .softmax(-1)?
                        .matmul(v)
                },
                &["Attention"],
            ),
            (
                |q, k, v, mask| {
                    mask.select(scores(q, k)?, f32::NEG_INFINITY)?
                        .softmax(-1)?
                        .matmul(v)
                },
                &["Attention"],
            ),
            (
                |q, k, v, mask| {
                    without_nan(
                        &scores(q, k)?
                            .add(additive(mask, f32::NEG_INFINITY)?)?
                            .softmax(-1)?,
                    )?
                    .matmul(v)
                },
                &["Select", "Attention"],
            ),
            (
                |q, k, v, mask| {
                    let scores = mask.select(scores(q, &repeat_heads(k)?.mul(0.5)?)?, -1e4)?;
                    merge_heads(&scores.softmax(-1)?.matmul(&repeat_heads(v)?)?)
                },
                &["Attention"],
            ),
            (
                |q, k, v, mask| {
                    let flat = |x: &Tensor| x.reshape([8, 6, x.shape()[3]]);
                    let scores = mask.select(
                        scores(&flat(q)?, &flat(k)?)?.reshape([2, 4, 6, 6])?,
                        f32::MIN,
                    )?;
                    merge_heads(
                        &flat(&scores)?
                            .softmax(-1)?
                            .matmul(&flat(v)?)?
                            .reshape([2, 4, 6, 8])?,
                    )
                },
                &["Attention"],
            ),
            // A bias for each head, and then a mask for each window of a sample.
            (
                |q, k, v, mask| {
                    let biased = scores(q, k)?.add(constant(q, &[4, 6, 6], 4)?)?;
                    let windows = biased.reshape([1, 2, 4, 6, 6])?;
                    let masked = mask.unsqueeze(0)?.select(windows, -100.0)?;
                    merge_heads(&masked.reshape([2, 4, 6, 6])?.softmax(-1)?.matmul(v)?)
                },
                &["Attention"],
            ),
        ],
    );
}

#[test]
fn fused_attention_overflows_just_where_its_nodes_do() {
    /// Enlarges a tensor in a kernel of its own, so that attention sees only the factor that brings it back.
    fn times(x: &Tensor, factor: f64) -> Result<Tensor> {
        Tensor::concat(&[&x.mul(factor)?], 0)
    }
    fn attend(q: &Tensor, k: &Tensor, v: &Tensor) -> Result<Tensor> {
        scores(q, k)?.softmax(-1)?.matmul(v)
    }
    let scaled = &["Mul", "Concat", "Mul", "Concat", "Attention"];
    assert_plans(
        DType::F32,
        &[
            // The dot products of the unscaled operands overflow.
            (
                |q, k, v, _| {
                    attend(
                        &times(q, 1e22)?.mul(1e-22)?,
                        &times(k, 1e22)?.mul(1e-22)?,
                        v,
                    )
                },
                scaled,
            ),
            (
                |q, k, v, _| {
                    attend(
                        &times(&q.slice(2, ..1)?, 1e22)?.mul(1e-22)?,
                        &times(k, 1e22)?.div(1e22)?,
                        v,
                    )
                },
                scaled,
            ),
            // They underflow.
            (
                |q, k, v, _| {
                    attend(
                        &times(q, 1e-25)?.mul(1e25)?,
                        &times(k, 1e-25)?.mul(1e25)?,
                        v,
                    )
                },
                scaled,
            ),
            // The scores overflow between two factors whose product is one.
            (
                |q, k, v, _| scores(q, k)?.mul(3e38)?.div(3e38)?.softmax(-1)?.matmul(v),
                &["Attention"],
            ),
            (
                |q, k, v, _| {
                    scores(q, k)?
                        .mul(1e30)?
                        .mul(1e30)?
                        .mul(1e-30)?
                        .mul(1e-30)?
                        .softmax(-1)?
                        .matmul(v)
                },
                &["Attention"],
            ),
        ],
    );
}

#[test]
fn a_fused_norm_overflows_where_its_nodes_do() {
    fn rms_norm(x: &Tensor) -> Result<Tensor> {
        let variance = x.mul(x)?.reduce(Reduction::Mean, -1, true)?;
        x.div(variance.add(1e-6)?.sqrt()?)
    }
    assert_plans(
        DType::F32,
        &[(|x, _, _, _| rms_norm(&x.mul(1e25)?), &["Mul+RmsNorm"])],
    );
}

#[test]
fn attention_of_halves_keeps_the_rounding_that_hides_a_row() {
    assert_plans(
        DType::F16,
        &[(
            |q, k, v, mask| {
                let scores = scores(q, k)?
                    .mul(0.25)?
                    .add(additive(mask, -65504.0)?.cast(DType::F16)?)?;
                scores
                    .cast(DType::F32)?
                    .softmax(-1)?
                    .cast(DType::F16)?
                    .matmul(v)
            },
            &["Select+Cast", "Attention"],
        )],
    );
}

#[test]
fn what_only_looks_like_attention_stays_apart() {
    fn with_weights(weights: &Tensor, v: &Tensor) -> Result<Tensor> {
        Tensor::concat(&[weights, &weights.matmul(v)?], -1)
    }
    assert_plans(
        DType::F32,
        &[
            (
                |q, k, v, _| scores(q, k)?.softmax(-2)?.matmul(v),
                &["MatMul", "Softmax", "MatMul"],
            ),
            (
                |q, k, v, _| with_weights(&scores(q, k)?.softmax(-1)?, v),
                &["MatMul", "Softmax", "MatMul", "Concat"],
            ),
        ],
    );
}

#[test]
fn matmuls_with_one_left_operand_are_joined_unless_that_adds_kernels() {
    fn linear(x: &Tensor, columns: usize, seed: u64) -> Result<Tensor> {
        x.matmul(&constant(x, &[8, columns], seed)?)
    }
    fn packed(x: &Tensor, seed: u64) -> Result<Tensor> {
        let codes = Device::cpu()
            .randn([1100 * 4], seed)?
            .abs()?
            .mul(80)?
            .cast(DType::U8)?
            .to_host()?;
        x.quantised_matmul(
            &x.beside(codes)?.reshape([1100, 1, 4])?,
            &constant(x, &[1100, 1], seed)?,
            None,
            4,
        )
    }
    fn projected(x: &Tensor) -> Result<Tensor> {
        let q = linear(x, 4, 1)?.add(constant(x, &[4], 4)?)?.mul(0.1)?;
        let k = linear(x, 4, 2)?;
        scores(&q, &k)?
            .softmax(-1)?
            .matmul(&linear(x, 8, 3)?.add(constant(x, &[8], 5)?)?)
    }
    assert_plans(
        DType::F32,
        &[
            (
                |x, _, _, _| packed(x, 1)?.maximum(packed(x, 2)?),
                &["QuantisedMatMul", "Maximum"],
            ),
            (|x, _, _, _| projected(x), &["MatMul+Add", "Attention"]),
            (
                |x, _, _, _| linear(x, 4, 1)?.sigmoid()?.mul(linear(x, 4, 2)?),
                &["MatMul", "Sigmoid+Mul"],
            ),
            (
                |x, _, _, _| scores(&linear(x, 4, 1)?.relu()?, &linear(x, 4, 2)?.abs()?),
                &["MatMul+Relu", "MatMul+Abs", "MatMul"],
            ),
        ],
    );
}

#[test]
fn joined_weights_are_on_the_device_once() {
    on_both_alone(|device| {
        let weights = [1, 2].map(|seed| {
            Device::cpu()
                .randn([64, 32], seed)
                .unwrap()
                .to_host()
                .unwrap()
        });
        let function = device.compile(|x| {
            let [a, b] = weights
                .clone()
                .map(|weight| x[0].matmul(&x[0].beside(weight)?));
            Ok(vec![scores(&a?, &b?)?])
        });
        for rows in [3, 5] {
            let (_, profile) =
                device.profile(|| function.run(&[&device.ones(DType::F32, [rows, 64])?]))?;
            assert_eq!(
                profile
                    .kernels
                    .iter()
                    .filter(|record| record.kernel.op == "MatMul")
                    .count(),
                2
            );
        }
        assert_eq!(device.memory().bytes_in_use, 2 * 64 * 32 * 4);
        Ok(())
    });
}

#[test]
fn a_joined_bias_and_a_repacked_filter_serve_every_plan() {
    on_both_alone(|device| {
        let weight = |shape: &[usize], seed| Device::cpu().randn(shape, seed)?.to_host();
        let filter = weight(&[8, 4, 3, 3], 1)?;
        let left = weight(&[8, 4], 2)?;
        let right = weight(&[8, 4], 3)?;
        let bias = weight(&[4], 4)?;
        let function = device.compile(|x| {
            let constant = |value: &HostTensor| x[0].beside(value.clone());
            let pixels = x[0]
                .conv(&constant(&filter)?, None, &Window::new())?
                .permute([0, 2, 3, 1])?;
            let biased = pixels.matmul(&constant(&left)?)?.add(constant(&bias)?)?;
            Ok(vec![scores(&biased, &pixels.matmul(&constant(&right)?)?)?])
        });
        let mut bytes_in_use = Vec::new();
        for size in [5, 6, 7] {
            function.run(&[&device.ones(DType::F32, [1, 4, size, size])?])?;
            bytes_in_use.push(device.memory().bytes_in_use);
        }
        assert_eq!(bytes_in_use, [4 * (8 * 4 * 9 + 8 * 8 + 8); 3]);
        Ok(())
    });
}

#[test]
fn elementwise_work_fuses_across_reshapes_and_into_norms() {
    fn rotary(x: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
        x.mul(cos)?
            .add(Tensor::concat(&[&x.slice(-1, 4..)?.neg()?, &x.slice(-1, ..4)?], -1)?.mul(sin)?)
    }
    fn tanh_gelu(x: &Tensor) -> Result<Tensor> {
        x.mul(0.5)?.mul(
            x.add(x.pow(3.0)?.mul(0.044715)?)?
                .mul(0.797_884_56)?
                .tanh()?
                .add(1.0)?,
        )
    }
    assert_plans(
        DType::F32,
        &[
            (
                |x, cos, sin, _| rotary(x, &cos.slice(1, ..1)?, &sin.slice(1, ..1)?),
                &["Cast+Mul+Mul+Mul+Add"],
            ),
            (
                |q, k, _, _| scores(q, k)?.reshape([48, 6])?.add(constant(q, &[6], 1)?),
                &["MatMul+Add"],
            ),
            (
                |q, k, v, _| {
                    q.exp()?
                        .reshape([48, 8])?
                        .add(k.reshape([48, 8])?)?
                        .reshape(v.shape())?
                        .mul(v)
                },
                &["Exp+Add+Mul"],
            ),
            (
                |q, k, v, _| q.add(k)?.layer_norm(-1, Some(v), None, 1e-5),
                &["Add+LayerNorm+Mul"],
            ),
            (|x, _, _, _| tanh_gelu(x), &["Mul+Mul+Add+Mul+Sigmoid+Mul"]),
            (
                |x, _, _, _| scores(&x.exp()?, &x.exp()?),
                &["Exp", "MatMul"],
            ),
        ],
    );
    fn rms_norm(x: &Tensor, scale: &Tensor) -> Result<Tensor> {
        let wide = x.cast(DType::F32)?;
        let root = wide
            .pow(2.0)?
            .reduce(Reduction::Mean, -1, true)?
            .add(1e-6)?
            .sqrt()?;
        scale.mul(wide.mul((1.0 / root)?)?.cast(DType::F16)?)
    }
    assert_plans(
        DType::F16,
        &[(
            |x, scale, _, _| rms_norm(x, scale),
            &["Cast+RmsNorm+Cast+Mul"],
        )],
    );
}

#[test]
fn a_matmul_computes_only_the_rows_that_are_read() {
    on_both(|device| {
        let x = device.randn([2, 6, 8], 1)?;
        let logits = |x: &Tensor| {
            let product = x.matmul(&constant(x, &[8, 5], 2)?)?;
            product.add(constant(x, &[6, 5], 3)?)?.tanh()
        };
        let last = |x: &Tensor| logits(x)?.slice_by(1, 1.., -2);
        let compiled = device.compile(|x| Ok(vec![last(&x[0])?]));
        let (read, profile) = device.profile(|| compiled.run(&[&x]))?;
        assert_eq!(kernel_names(&profile), ["MatMul+Add+Tanh"]);
        assert_eq!(profile.kernels[0].kernel.outputs[0].shape, [2, 3, 5]);
        let tolerance = Tolerance {
            absolute: 1e-5,
            relative: 1e-5,
        };
        tolerance.check(&read[0].to_host()?, &last(&x)?.to_host()?)?;

        // Where all rows are read too, they are computed once.
        let compiled = device.compile(|x| {
            let all = logits(&x[0])?;
            Ok(vec![all.slice(1, 5..)?, all])
        });
        let (_, profile) = device.profile(|| compiled.run(&[&x]))?;
        let is_matmul = |name: &&_| **name == "MatMul+Add+Tanh";
        assert_eq!(kernel_names(&profile).iter().filter(is_matmul).count(), 1);
        Ok(())
    });
}

fn indices(beside: &Tensor, values: &[i64], shape: &[usize]) -> Result<Tensor> {
    beside.beside(HostTensor::new(values, shape)?)
}

#[test]
fn a_gather_of_neighbouring_entries_is_a_view() {
    assert_plans(
        DType::F32,
        &[
            (
                |q, _, _, _| q.gather(&indices(q, &[-1], &[])?, 1)?.neg(),
                &["Neg"],
            ),
            (
                |q, _, _, _| q.gather(&indices(q, &[1, 2, -3, 4], &[2, 2])?, 2)?.neg(),
                &["Neg"],
            ),
            (
                |q, _, _, _| q.gather(&indices(q, &[-1, 0], &[2])?, 2)?.neg(),
                &["Gather", "Neg"],
            ),
        ],
    );
    on_both(|device| {
        let past_the_end =
            device.compile(|x| Ok(vec![x[0].gather(&indices(&x[0], &[2, 3], &[2])?, 0)?]));
        let x = device.randn([3], 1)?;
        let result = past_the_end
            .run(&[&x])
            .and_then(|outputs| outputs[0].to_host());
        assert!(result.is_err());
        Ok(())
    });
}

#[test]
fn a_mask_that_is_expanded_to_every_query_stays_one_row() {
    on_both(|device| {
        let q = device.randn([2, 4, 6, 8], 1)?;
        let padding = device.randn([2, 1, 1, 6], 2)?.gt(-0.5)?;
        let attend = |q: &Tensor, padding: &Tensor| {
            let every_query = q.beside(HostTensor::new(&[true; 6], [6, 1])?)?;
            let mask = additive(&every_query.select(padding, false)?, -1e4)?;
            scores(q, q)?.add(mask)?.softmax(-1)?.matmul(q)
        };
        let compiled = device.compile(|x| Ok(vec![attend(&x[0], &x[1])?]));
        let (outputs, profile) = device.profile(|| compiled.run(&[&q, &padding]))?;
        assert_eq!(kernel_names(&profile).last(), Some(&"Attention"));
        assert_eq!(profile.kernels[0].kernel.outputs[0].shape, [2, 1, 1, 6]);
        let tolerance = Tolerance {
            absolute: 1e-5,
            relative: 1e-5,
        };
        tolerance.check(&outputs[0].to_host()?, &attend(&q, &padding)?.to_host()?)?;
        Ok(())
    });
}

#[test]
fn a_table_that_is_built_from_constants_is_folded() {
    on_both(|device| {
        let x = device.randn([60, 60], 1)?;
        let compiled = device.compile(|x| {
            let zeros = indices(&x[0], &[0], &[])?.broadcast_to([60, 60])?;
            let table = zeros.add(constant(&x[0], &[60], 2)?.cast(DType::I64)?)?;
            let sums = table.transpose(0, 1)?.cast(DType::F32)?.softmax(-1)?;
            Ok(vec![x[0].add(sums)?])
        });
        let (_, profile) = device.profile(|| compiled.run(&[&x]))?;
        assert_eq!(kernel_names(&profile), ["Add"]);
        Ok(())
    });
}

#[test]
fn a_table_that_is_built_from_broadcasts_is_folded() {
    on_both(|device| {
        let x = device.randn([2, 60, 60], 1)?;
        let add_table = |x: &Tensor| {
            let rows = constant(x, &[60, 1], 2)?.broadcast_to([1, 60, 60])?;
            let columns = constant(x, &[60], 3)?.broadcast_to([1, 60, 60])?;
            x.add(Tensor::concat(&[&rows, &columns], 0)?)
        };
        let compiled = device.compile(|x| Ok(vec![add_table(&x[0])?]));
        let (outputs, profile) = device.profile(|| compiled.run(&[&x]))?;
        assert_eq!(kernel_names(&profile), ["Add"]);
        assert_eq!(outputs[0].to_vec::<f32>()?, add_table(&x)?.to_vec::<f32>()?);
        Ok(())
    });
}

#[test]
fn a_constant_mask_that_treats_all_keys_alike_is_not_read() {
    on_both(|device| {
        let q = device.randn([1, 2, 100, 8], 1)?;
        let compiled = device.compile(|x| {
            let q = &x[0];
            let visible = q.beside(HostTensor::new(&[true; 100], [100])?)?;
            let mask = additive(&visible.broadcast_to([1, 1, 100, 100])?, -1e4)?;
            Ok(vec![scores(q, q)?.add(mask)?.softmax(-1)?.matmul(q)?])
        });
        let (outputs, profile) = device.profile(|| compiled.run(&[&q]))?;
        assert_eq!(kernel_names(&profile), ["Attention"]);
        assert_eq!(profile.kernels[0].kernel.inputs.len(), 3);
        let tolerance = Tolerance {
            absolute: 1e-5,
            relative: 1e-5,
        };
        let unmasked = scores(&q, &q)?.softmax(-1)?.matmul(&q)?;
        tolerance.check(&outputs[0].to_host()?, &unmasked.to_host()?)?;
        Ok(())
    });
}
