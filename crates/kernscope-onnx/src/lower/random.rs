//! Random operators.
//!
//! An element's bits are a hash of its position and of a key. So there is no state, the order of
//! evaluation does not matter, and every backend draws the same bits.

use std::f64::consts::TAU;

use kernscope_graph::Reduction::{Max, Sum};
use kernscope_graph::Tensor;
use kernscope_tensor::{DType, HostTensor, Result, Shape, TensorType, bail, ensure};

use super::LoweringFn::{Many, One};
use super::creation::dtype_or;
use super::node::{required, size, sizes};
use super::positions::{filled, positions};
use super::{OnnxNode, Table, in_wide_floats};

pub(super) const OPERATORS: Table = &[
    ("Bernoulli", One(bernoulli)),
    ("Dropout", Many(dropout)),
    ("Multinomial", One(multinomial)),
    (
        "RandomNormal",
        One(|node| normal(node, declared_type(node)?)),
    ),
    (
        "RandomNormalLike",
        One(|node| normal(node, type_like_input(node)?)),
    ),
    (
        "RandomUniform",
        One(|node| uniform(node, declared_type(node)?)),
    ),
    (
        "RandomUniformLike",
        One(|node| uniform(node, type_like_input(node)?)),
    ),
];

fn declared_type(node: &OnnxNode) -> Result<TensorType> {
    Ok(TensorType::new(
        dtype_or(node, DType::F32)?,
        sizes("shape", required("shape", node.ints("shape")?)?)?,
    ))
}

fn type_like_input(node: &OnnxNode) -> Result<TensorType> {
    let x = node.input(0)?;
    Ok(TensorType::new(dtype_or(node, x.dtype())?, x.shape()))
}

fn uniform(node: &OnnxNode, ty: TensorType) -> Result<Tensor> {
    let low = node.float("low")?.unwrap_or(0.0);
    let high = node.float("high")?.unwrap_or(1.0);
    let unit = unit_uniform(node, seed(node)?, &ty.shape)?;
    scale_and_shift(&unit, f64::from(high) - f64::from(low), low, ty.dtype)
}

/// The Box–Muller transform. The angle is centred on zero, where GPUs promise an accurate cosine.
fn normal(node: &OnnxNode, ty: TensorType) -> Result<Tensor> {
    let mean = node.float("mean")?.unwrap_or(0.0);
    let scale = node.float("scale")?.unwrap_or(1.0);
    let pairs = unit_uniform(node, seed(node)?, &[&[2], &ty.shape[..]].concat().into())?;
    let radius = pairs.slice(0, ..1)?.neg()?.log1p()?.mul(-2)?.sqrt()?;
    let angle = pairs.slice(0, 1..)?.sub(0.5)?.mul(TAU)?;
    scale_and_shift(&radius.mul(angle.cos()?)?, scale.into(), mean, ty.dtype)?.reshape(ty.shape)
}

fn scale_and_shift(standard: &Tensor, scale: f64, offset: f32, dtype: DType) -> Result<Tensor> {
    ensure!(dtype.is_float(), "it makes floats, not {dtype}");
    standard
        .cast(dtype.arithmetic())?
        .mul(scale)?
        .add(offset)?
        .cast(dtype)
}

fn bernoulli(node: &OnnxNode) -> Result<Tensor> {
    let chance = node.input(0)?;
    let ty = type_like_input(node)?;
    unit_uniform(node, seed(node)?, &ty.shape)?
        .lt(chance.cast(DType::F32)?)?
        .cast(ty.dtype)
}

/// Gives the result and the mask of what is kept. Outside training that is everything.
fn dropout(node: &OnnxNode) -> Result<Vec<Tensor>> {
    node.ignore(&["ratio", "seed"]);
    let x = node.input(0)?;
    let ratio = node.optional_scalar(1)?;
    let is_training = match node.optional_input(2) {
        Some(mode) => mode.item()?,
        None => false,
    };
    if !is_training {
        let mask_type = if node.opset() < 10 {
            x.dtype()
        } else {
            DType::Bool
        };
        return Ok(vec![x.clone(), filled(x, 1, mask_type, x.shape())?]);
    }
    let ratio = match ratio {
        Some(ratio) => ratio.cast(DType::F32)?,
        None => filled(x, 0.5, DType::F32, [])?,
    };
    let seed = node.int("seed")?.map(|seed| seed as u32);
    let kept = unit_uniform(node, seed, x.shape())?.ge(&ratio)?;
    let y = in_wide_floats(x, |x| {
        kept.select(x.div((1.0 - &ratio)?.cast(x.dtype())?)?, 0)
    })?;
    Ok(vec![y, kept])
}

/// A sample is the first class whose cumulative probability exceeds a uniform number.
fn multinomial(node: &OnnxNode) -> Result<Tensor> {
    let logits = node.input(0)?;
    let dtype = dtype_or(node, DType::I32)?;
    let samples = size("sample_size", node.int("sample_size")?.unwrap_or(1))?;
    let &[batch, _] = &logits.shape()[..] else {
        bail!(Invalid, "{} is not [batch, classes]", logits.ty())
    };
    ensure!(
        matches!(dtype, DType::I32 | DType::I64),
        "it makes i32 or i64, not {dtype}"
    );
    let chances = logits.cast(DType::F32)?.softmax(1)?.unsqueeze(1)?;
    // A parallel sum may round upwards at a class that has no chance, and need not end at exactly one.
    let cumulative = chances.gt(0)?.select(chances.scan(Sum, 2)?, 0)?;
    let thresholds = unit_uniform(node, seed(node)?, &[batch, samples, 1].into())?
        .mul(cumulative.reduce(Max, 2, true)?)?;
    cumulative
        .gt(thresholds)?
        .cast(DType::I32)?
        .argmax(2)?
        .cast(dtype)
}

fn seed(node: &OnnxNode) -> Result<Option<u32>> {
    Ok(node.float("seed")?.map(f32::to_bits))
}

/// Uniform `f32`s in `[0, 1)`, each made of as many random bits as it holds exactly.
fn unit_uniform(node: &OnnxNode, seed: Option<u32>, shape: &Shape) -> Result<Tensor> {
    if u32::try_from(shape.elements()).is_err() {
        bail!(
            Unsupported,
            "the shape {shape} takes more than the 2^32 random numbers that one node has"
        );
    }
    let key = key(node, seed)?;
    let counter = positions(&key, shape.elements(), DType::U32)?;
    let first_round = mix(&counter.xor(key.slice(0, ..1)?)?)?;
    let bits = mix(&first_round.add(key.slice(0, 1..)?)?)?;
    let digits = f32::MANTISSA_DIGITS;
    bits.shr(u32::BITS - digits)?
        .cast(DType::F32)?
        .mul(0.5_f64.powi(digits as i32))?
        .reshape(shape)
}

/// The two words that pick a node's stream of random bits.
///
/// A seed is spread over both, so that seeds which are alike give unrelated numbers. Each further visit of the node
/// in one run, as in a loop, moves the two words by different odd steps, and so draws from a stream of its own.
fn key(node: &OnnxNode, seed: Option<u32>) -> Result<Tensor> {
    let visit = node.earlier_draws();
    let Some(seed) = seed else {
        // The debugger gives a node the same bits on each visit, so that two runs can be compared.
        let entropy = node.entropy()?;
        return if visit == 0 {
            Ok(entropy)
        } else {
            mix(&entropy.add(visit)?)
        };
    };
    let word = |offset: u32, step: u32| {
        seed.wrapping_add(offset)
            .wrapping_add(visit.wrapping_mul(step))
    };
    let words = [
        word(0x9e37_79b9, 0x27d4_eb2f),
        word(0x3c6e_f372, 0x1656_67b1),
    ];
    mix(&node.constant(HostTensor::new(&words, [2])?)?)
}

/// MurmurHash3's finaliser: a permutation of `u32` in which each bit flips every other about half the time.
fn mix(x: &Tensor) -> Result<Tensor> {
    let fold = |x: &Tensor, places: u32| x.xor(x.shr(places)?);
    let x = fold(x, 16)?.mul(0x85eb_ca6b_u32)?;
    fold(&fold(&x, 13)?.mul(0xc2b2_ae35_u32)?, 16)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{self, assert_errors, assert_results, model, nest, run_proto, tensor};

    const SAMPLES: usize = 20_000;

    /// Runs nodes that may use `x` and `size`, which holds [`SAMPLES`], and gives the elements of `y`.
    fn draw(x: &str, nodes: &[&str]) -> Vec<f64> {
        let port = format!("x {}", x.split(' ').next().unwrap());
        let size = format!("size i64[1] {SAMPLES}");
        let outputs = fixture::run(
            &fixture::load(&[&port, &size], nodes).unwrap(),
            &[tensor(x)],
            &[],
        );
        outputs.unwrap()[0]
            .scalars()
            .map(|value| value.to_f64())
            .collect()
    }

    fn draw_like(x: &str, operator: &str) -> Vec<f64> {
        draw(
            x,
            &["many = Expand x size", &format!("y = {operator} many")],
        )
    }

    /// Checks that an event happens as often as it should, within four standard deviations.
    #[track_caller]
    fn assert_chance(events: impl Iterator<Item = bool>, chance: f64) {
        let (hits, tries) = events.fold((0.0, 0.0), |(hits, tries), hit| {
            (hits + f64::from(hit), tries + 1.0)
        });
        let deviation = f64::sqrt(tries * chance * (1.0 - chance));
        assert!(
            tries > 0.0 && (hits - tries * chance).abs() <= 4.0 * deviation,
            "{hits} of {tries}, not {chance}"
        );
    }

    #[test]
    fn uniform_numbers_fill_their_interval_evenly() {
        let values = draw_like("f32[] 0", "RandomUniformLike seed=1.0 low=-2.0 high=8.0");
        assert_chance(values.iter().map(|value| (-2.0..8.0).contains(value)), 1.0);
        for tenth in -2..8 {
            assert_chance(
                values.iter().map(|value| value.floor() == f64::from(tenth)),
                0.1,
            );
        }
    }

    #[test]
    fn dropout_in_training_scales_what_it_keeps() {
        let nodes = [
            "many = Expand x size",
            "ratio = Constant value_float=0.75",
            "on = Constant value=bool[]:1",
        ];
        let values = draw(
            "f32[] 2",
            &[&nodes[..], &["y = Dropout many ratio on seed=1"]].concat(),
        );
        assert_chance(values.iter().map(|&value| value == 0.0), 0.75);
        assert_chance(values.iter().map(|&value| value == 8.0), 0.25);
    }

    #[test]
    fn dropout_otherwise_keeps_everything() {
        assert_results(&[
            (
                "Dropout-13 seed=3",
                "f32[2] 1 2, f32[] 0.5, bool[] 0",
                "f32[2] 1 2, bool[2] 1 1",
            ),
            (
                "Dropout-13",
                "f16[2] 1 2, f64[] 0, bool[] 1",
                "f16[2] 1 2, bool[2] 1 1",
            ),
        ]);
    }

    #[test]
    fn neighbours_and_neighbouring_seeds_are_independent() {
        let [first, second] =
            [1, 2].map(|seed| draw_like("f32[] 0", &format!("RandomUniformLike seed={seed}.0")));
        for other in [&first[1..], &first[2..], &first[256..], &second[..]] {
            assert_chance(
                first
                    .iter()
                    .zip(other)
                    .map(|(a, b)| (*a < 0.5) == (*b < 0.5)),
                0.5,
            );
        }
    }

    #[test]
    fn normal_numbers_follow_the_bell_curve() {
        let values = draw_like(
            "u8[] 0",
            "RandomNormalLike seed=0.0 mean=5.0 scale=2.0 dtype=1",
        );
        for (deviations, chance) in [
            (-3.0, 0.00135),
            (-1.0, 0.15866),
            (0.0, 0.5),
            (0.5, 0.69146),
            (2.0, 0.97725),
        ] {
            assert_chance(
                values.iter().map(|&value| value < 5.0 + 2.0 * deviations),
                chance,
            );
        }
    }

    #[test]
    fn discrete_outcomes_have_their_chances() {
        for chance in [0.0, 0.25, 1.0] {
            let values = draw_like(&format!("f16[] {chance}"), "Bernoulli seed=3.0");
            assert_chance(values.iter().map(|&value| value == 1.0), chance);
        }
        let node = format!("y = Multinomial x seed=4.0 sample_size={SAMPLES}");
        let classes = draw("f32[2,3] -inf 100 101.0986 0 0 -inf", &[&node]);
        for (row, chances) in classes
            .chunks(SAMPLES)
            .zip([[0.0, 0.25, 0.75], [0.5, 0.5, 0.0]])
        {
            for (class, chance) in (0..).zip(chances) {
                assert_chance(row.iter().map(|&drawn| drawn == f64::from(class)), chance);
            }
        }
    }

    #[test]
    fn only_a_seed_repeats_the_numbers() {
        let run = |node: &str| draw("u8[] 0", &[node]);
        let seeded = "y = RandomNormal shape=[4] seed=1.0";
        let unseeded = "y = RandomNormal shape=[4]";
        assert_eq!(run(seeded), run(seeded));
        assert_ne!(run(unseeded), run(unseeded));
        let twins = [
            "a = RandomUniform shape=[4]",
            "b = RandomUniform shape=[4]",
            "y = Sub a b",
        ];
        assert_ne!(draw("u8[] 0", &twins), [0.0; 4]);
    }

    #[test]
    fn each_iteration_draws_anew_and_each_run_repeats_them() {
        let draws = [
            "r = RandomUniform shape=[32] seed=1.0",
            "r = RandomNormalLike half seed=1.0",
            "r = Bernoulli half seed=1.0",
            "r = Dropout half _ on seed=1",
        ];
        let half = format!("half f32[32] {}", ["0.5"; 32].join(" "));
        let given = ["x f32[3]", "three i64[] 3", "on bool[] 1", &half];
        for draw in draws {
            let in_loop = nest(
                model(17, &given, &["y = Loop three _"], &["y"]),
                "body",
                model(17, &["i i64[]", "c bool[]"], &[draw], &["c", "r"]),
            );
            let in_scan = nest(
                model(17, &given, &["y = Scan x num_scan_inputs=1"], &["y"]),
                "body",
                model(17, &["entry f32[]"], &[draw], &["r"]),
            );
            let mapped = ["entries = SplitToSequence x", "rows = SequenceMap entries"];
            let mut in_map = nest(
                model(17, &given, &mapped, &["y"]),
                "body",
                model(17, &["entry f32[1]"], &[draw], &["r"]),
            );
            let join = model(17, &[], &["y = ConcatFromSequence rows axis=0"], &[]);
            in_map
                .graph
                .as_mut()
                .unwrap()
                .node
                .extend(join.graph.unwrap().node);

            for proto in [in_loop, in_scan, in_map] {
                let run = || {
                    run_proto(&proto, "f32[3] 0 0 0").unwrap()[0]
                        .to_vec::<f32>()
                        .unwrap()
                };
                let values = run();
                let rows: Vec<_> = values.chunks(32).collect();
                assert!(
                    rows[0] != rows[1] && rows[1] != rows[2] && rows[0] != rows[2],
                    "{draw}"
                );
                assert_eq!(run(), values, "{draw}");
            }
        }
    }

    #[test]
    fn results() {
        assert_results(&[
            (
                "RandomUniform-7 shape=[] low=3.0 high=3.0 dtype=10",
                "",
                "f16[] 3",
            ),
            ("RandomNormal-7 shape=[2,0] dtype=11", "", "f64[2,0]"),
            ("Multinomial-7 dtype=7", "f32[1,2] -inf 0", "i64[1,1] 1"),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            ("RandomUniformLike-7", "i32[] 0", "it makes floats, not i32"),
            (
                "RandomUniform-7 shape=[65536,65536]",
                "",
                "more than the 2^32 random numbers",
            ),
            (
                "Multinomial-7",
                "f32[1] 0",
                "f32[1] is not [batch, classes]",
            ),
        ]);
    }
}
