//! The calls on which kernels are tested. A test holds that every kernel of the table takes one of them.
//!
//! Sizes are odd where they may be, so that tiles and vec4s have ragged edges.

use kernscope_graph::ops::{self, RecurrentCell, RecurrentPass, WeightCoding};
use kernscope_graph::{Arg, Expr, Function, Op, Pooling, Reduction, Scoring, Slide, Window};
use kernscope_tensor::DType::{self, F16, F32, I32, I64, U8, U32};
use kernscope_tensor::{HostTensor, Result, Scalar, TensorType, error};

use super::sample::Sample;
use crate::device::Capabilities;

/// The samples for a device. They are the same on every run.
pub(super) fn samples(capabilities: &Capabilities) -> Result<Vec<Sample>> {
    let mut list = SampleList {
        samples: Vec::new(),
        random: fastrand::Rng::with_seed(1),
    };
    list.elementwise()?;
    list.movement()?;
    list.indexing()?;
    list.along_rows()?;
    list.norms()?;
    list.matmuls()?;
    list.quantised()?;
    list.experts()?;
    list.windows()?;
    list.attention(capabilities.compute_units)?;
    list.linear_attention()?;
    list.recurrence(3, 20)?;
    // A batch that fills the device takes a matmul in each step.
    list.recurrence(8 + capabilities.compute_units, 256)?;
    list.suppression()?;
    Ok(list.samples)
}

/// How to make up an input, and its shape.
#[derive(Clone, Copy)]
enum Fill<'a> {
    /// Floats within ±1 whose products sum exactly in any order, or integers from the whole of their type.
    Any(DType, &'a [usize]),
    /// Whole numbers from 0 up to the last field, which is left out.
    Below(DType, &'a [usize], i64),
}

use Fill::{Any, Below};

struct SampleList {
    samples: Vec<Sample>,
    random: fastrand::Rng,
}

impl SampleList {
    fn elementwise(&mut self) -> Result<()> {
        // The logarithm gives NaN and infinity too, which a driver with fast math must pass on.
        let mut floats = Expr::IDENTITY.then(Function::Div, Arg::Input(1));
        for function in [Function::Sin, Function::Gelu, Function::Log, Function::Tanh] {
            floats = Expr::unary(function).after(floats);
        }
        self.add(floats, &[Any(F32, &[5, 203]), Any(F32, &[203])])?;
        let product = with_second(Function::Mul);
        self.add(product, &[Any(F16, &[5, 203]), Any(F16, &[5, 1])])?;
        let integers = with_second(Function::Div).then(Function::Mul, Arg::Input(0));
        self.add(integers, &[Any(I64, &[203]), Below(I64, &[203], 1 << 40)])?;
        self.add(ops::Range { count: 301 }, &[Any(I64, &[]), Any(I64, &[])])?;
        self.add(ops::ComputeStatistics, &[Any(F32, &[9001])])
    }

    fn movement(&mut self) -> Result<()> {
        let copy = self.sample(Op::COPY, &[Any(F32, &[67, 130])])?;
        self.samples.push(copy.transposing(0)?);
        self.add(ops::Bitcast { dtype: I32 }, &[Any(F32, &[301])])?;
        for parts in [2, 6] {
            self.add(ops::Concat { axis: 1 }, &vec![Any(U8, &[9, 7]); parts])?;
        }
        let resample = ops::Resample {
            axes: 1..2,
            weighted: true,
        };
        let indices = Below(I32, &[2, 21], 9);
        let weights = Any(F32, &[2, 21]);
        self.add(resample, &[Any(F32, &[3, 9, 5]), indices, weights])?;
        let cache = Any(F16, &[3, 20, 8]);
        let starts = Below(I32, &[3], 18);
        let update = ops::DynamicUpdateSlice { axis: 1 };
        self.add(update, &[cache, Any(F16, &[3, 2, 8]), starts])
    }

    fn indexing(&mut self) -> Result<()> {
        let table = Any(F32, &[11, 6]);
        let indices = Below(I64, &[600], 11);
        self.add(ops::Gather { axis: 0 }, &[table, indices])?;
        self.add(
            ops::TakeAlong { axis: 0 },
            &[table, Below(I64, &[5, 6], 11)],
        )?;
        for reduction in [None, Some(Reduction::Sum)] {
            let scatter = ops::Scatter { axis: 0, reduction };
            self.add(scatter, &[table, indices, Any(F32, &[600, 6])])?;
        }
        Ok(())
    }

    fn along_rows(&mut self) -> Result<()> {
        let reduce = |reduction, axis| ops::Reduce {
            reduction,
            axes: vec![axis],
            keep_dims: false,
        };
        let rows = Any(F32, &[3, 2101]);
        self.add(reduce(Reduction::Sum, 1), &[Any(F32, &[2, 17_001])])?;
        self.add(reduce(Reduction::Max, 0), &[Any(F32, &[515, 36])])?;
        self.add(reduce(Reduction::Mean, 1), &[Any(I64, &[3, 301])])?;
        let greatest = ops::ArgReduce {
            axis: 1,
            greatest: true,
        };
        self.add(greatest, &[Any(F32, &[2, 17_001])])?;
        let running_sum = ops::Scan {
            reduction: Reduction::Sum,
            axis: 1,
        };
        self.add(running_sum, &[rows])?;
        let top_k = ops::TopK {
            axis: 1,
            k: 5,
            descending: true,
        };
        self.add(top_k, &[rows])?;
        self.draw()?;
        self.add(ops::Softmax { axis: 1 }, &[rows])?;
        self.add(ops::Softmax { axis: 1 }, &[Any(F16, &[9, 128])])
    }

    fn draw(&mut self) -> Result<()> {
        let inputs = vec![
            self.tensor(Any(F16, &[9, 2101]))?,
            self.tensor(Any(U32, &[9, 2]))?,
            HostTensor::new(&[0.1_f32, f32::MIN], [2])?,
            HostTensor::new(&[200_u32], [])?,
            HostTensor::new(&[0.7_f32], [])?,
        ];
        let draw = ops::Draw {
            top_k: true,
            top_p: true,
        };
        self.samples.push(Sample::new(draw, inputs)?);
        Ok(())
    }

    fn norms(&mut self) -> Result<()> {
        let scaled = |op: Op| fused(&op, with_second(Function::Mul));
        let groups = ops::GroupNorm {
            epsilon: 0.01.into(),
        };
        let image = Any(F32, &[2, 300, 8, 4]);
        self.add(scaled(groups.into())?, &[image, Any(F32, &[8, 4])])?;
        for length in [384, 17_001] {
            let inputs = [Any(F32, &[3, length]), Any(F32, &[length])];
            self.add(scaled(layer_norm())?, &inputs)?;
        }
        Ok(())
    }

    fn matmuls(&mut self) -> Result<()> {
        let with_bias = fused(&ops::MatMul.into(), with_second(Function::Add))?;
        // The third has so few tiles that its K is split.
        for (dtype, [m, n, k]) in [
            (F32, [130, 136, 72]),
            (F16, [130, 136, 72]),
            (F32, [20, 24, 2051]),
            (F32, [1, 68, 576]),
            (F16, [2, 68, 576]),
            (I64, [9, 7, 13]),
        ] {
            let inputs = [Any(dtype, &[m, k]), Any(dtype, &[k, n]), Any(dtype, &[n])];
            self.add(with_bias.clone(), &inputs)?;
        }
        let after_norm = Op::from(ops::MatMul)
            .with_prologue(layer_norm(), 1)
            .ok_or_else(|| error!(Invalid, "a matmul takes no norm as its prologue"))?;
        self.add(after_norm, &[Any(F32, &[1, 576]), Any(F32, &[576, 20])])
    }

    fn quantised(&mut self) -> Result<()> {
        let four_bits = ops::QuantisedMatMul {
            bits: 4,
            zero_points: false,
            coding: WeightCoding::Uniform,
        };
        let weights = Any(U8, &[36, 4, 16]);
        for (dtype, rows) in [(F32, 1), (F16, 5), (F32, 37)] {
            let inputs = [Any(dtype, &[rows, 128]), weights, Any(dtype, &[36, 4])];
            self.add(four_bits.clone(), &inputs)?;
        }
        self.add(ops::Int8MatMul, &[Any(U8, &[33, 148]), Any(I32, &[37, 36])])?;
        self.add(ops::Int8MatMul, &[Any(U8, &[2, 148]), Any(I32, &[37, 36])])?;
        self.add(ops::DynamicQuantise, &[Any(F32, &[3, 1301])])
    }

    fn experts(&mut self) -> Result<()> {
        let matmul = ops::ExpertMatMul {
            bits: None,
            zero_points: false,
            bias: false,
            first_expert: 0,
            result: F32,
        };
        let weights = Any(F16, &[4, 36, 72]);
        for rows in [2, 150] {
            let inputs = [Any(F16, &[rows, 72]), weights, Below(I32, &[rows], 4)];
            self.add(matmul.clone(), &inputs)?;
        }
        Ok(())
    }

    fn windows(&mut self) -> Result<()> {
        let window = Window::new().stride([1, 2]).padding([1, 1]);
        let slides = Slide::of_window(&window, &[3, 3])?;
        let image = Any(F32, &[2, 8, 9, 11]);
        let convolution = ops::Conv {
            slides: slides.clone(),
            channels_last: true,
        };
        // A filter for each channel, a few filters, and enough for a tile.
        for filter in [[8, 1, 3, 3], [3, 8, 3, 3], [20, 8, 3, 3]] {
            self.add(convolution.clone(), &[image, Any(F32, &filter)])?;
        }
        let transposed = ops::ConvTranspose {
            slides: slides.clone(),
            groups: 1,
            channels_last: true,
        };
        self.add(transposed, &[image, Any(F32, &[8, 3, 3, 3])])?;
        for pooling in [Pooling::Max, Pooling::ArgMax] {
            let pool = ops::Pool {
                pooling,
                slides: slides.clone(),
                channels_last: false,
            };
            self.add(pool, &[image])?;
        }
        Ok(())
    }

    fn attention(&mut self, compute_units: usize) -> Result<()> {
        let mut scoring = Scoring::scaled(0.5);
        scoring.adjustment = with_second(Function::Add);
        let attention = ops::Attention { scoring, heads: 0 };
        // Matrix units take only a call that fills the device.
        for (dtype, [heads, queries, keys]) in [
            (F32, [2, 70, 75]),
            (F16, [compute_units, 70, 75]),
            (F32, [2, 1, 1100]),
        ] {
            let q = Any(dtype, &[heads, queries, 32]);
            let keys_or_values = Any(dtype, &[heads, keys, 32]);
            let mask = Any(dtype, &[keys]);
            let inputs = [q, keys_or_values, keys_or_values, mask];
            self.add(attention.clone(), &inputs)?;
        }
        Ok(())
    }

    fn linear_attention(&mut self) -> Result<()> {
        let queries = Any(F32, &[1, 2, 3, 2, 20]);
        let keys_or_decay = Any(F32, &[1, 2, 3, 20]);
        let values = Any(F32, &[1, 2, 3, 9]);
        let state = Any(F32, &[1, 2, 20, 9]);
        let rates = Any(F32, &[1, 2, 3]);
        let inputs = [queries, keys_or_decay, values, keys_or_decay, state, rates];
        self.add(ops::LinearAttention { delta_rule: true }, &inputs)
    }

    /// Two steps of an LSTM.
    fn recurrence(&mut self, batch: usize, hidden: usize) -> Result<()> {
        let activations = [Function::Sigmoid, Function::Tanh, Function::Tanh];
        let layer = ops::Recurrence {
            cell: RecurrentCell::Lstm {
                peepholes: false,
                coupled: false,
            },
            directions: vec![RecurrentPass {
                is_reversed: false,
                activations: activations.map(Expr::unary).to_vec(),
            }],
            quantised: false,
        };
        let projections = Any(F32, &[2, batch, 1, 4 * hidden]);
        let weights = Any(F32, &[1, 4 * hidden, hidden]);
        let states = Any(F32, &[2, batch, 1, hidden]);
        let lengths = Below(I32, &[batch], 5);
        self.add(layer, &[projections, weights, states, lengths])
    }

    fn suppression(&mut self) -> Result<()> {
        let boxes = self.tensor(Below(F32, &[1, 300, 4], 16))?;
        let candidates = self.tensor(Below(I32, &[1, 2, 301], 300))?;
        let threshold = HostTensor::new(&[0.25_f32], [])?;
        let op = ops::NonMaxSuppression { limit: 20 };
        let sample = Sample::new(op, vec![boxes, candidates, threshold])?;
        self.samples.push(sample);
        Ok(())
    }

    fn add(&mut self, op: impl Into<Op>, inputs: &[Fill<'_>]) -> Result<()> {
        let sample = self.sample(op, inputs)?;
        self.samples.push(sample);
        Ok(())
    }

    fn sample(&mut self, op: impl Into<Op>, inputs: &[Fill<'_>]) -> Result<Sample> {
        let tensors = inputs.iter().map(|&fill| self.tensor(fill));
        Sample::new(op, tensors.collect::<Result<_>>()?)
    }

    fn tensor(&mut self, fill: Fill<'_>) -> Result<HostTensor> {
        let (Any(dtype, shape) | Below(dtype, shape, _)) = fill;
        let ty = TensorType::new(dtype, shape);
        let values = (0..ty.shape.elements()).map(|_| match fill {
            Below(.., end) => Scalar::from(self.random.i64(0..end)),
            Any(..) if dtype.is_float() => Scalar::from(f64::from(self.random.i8(-64..=64)) / 64.0),
            Any(..) => Scalar::from(self.random.i64(..)),
        });
        HostTensor::from_scalars(ty, values)
    }
}

/// A function of the first two inputs.
fn with_second(function: Function) -> Expr {
    Expr::IDENTITY.then(function, Arg::Input(1))
}

fn fused(op: &Op, epilogue: Expr) -> Result<Op> {
    op.with_epilogue(epilogue)
        .ok_or_else(|| error!(Invalid, "{} takes no epilogue", op.name()))
}

fn layer_norm() -> Op {
    Op::Norm(ops::Norm {
        axis: 1,
        centered: true,
        epsilon: 0.01.into(),
    })
}
