//! Which elements of its inputs each element of an op's result depends on.
//!
//! A *level* is a byte that is attached to an element. [`spread`] gives each element of a result the greatest level
//! among those that it depends on. It may assume more dependence than there is, and never less.

use kernscope_graph::{Expr, Function, Op, Pooling, Reduction, Slide, ops};
use kernscope_tensor::{DType, HostTensor, Layout, Result, Scalar, Shape, TensorType};

/// A level for each element of a tensor, in row-major order.
#[derive(Clone)]
pub(super) struct Levels(HostTensor);

impl Levels {
    pub(super) fn new(shape: &Shape, levels: impl IntoIterator<Item = u8>) -> Result<Self> {
        let bytes: Vec<u8> = levels.into_iter().collect();
        HostTensor::from_bytes(TensorType::new(DType::U8, shape), bytes).map(Self)
    }

    pub(super) fn filled(shape: &Shape, level: u8) -> Result<Self> {
        Self::new(shape, vec![level; shape.elements()])
    }

    pub(super) fn shape(&self) -> &Shape {
        self.0.shape()
    }

    pub(super) fn as_slice(&self) -> &[u8] {
        self.0.bytes()
    }

    /// The greatest level, or 0 if there are no elements.
    pub(super) fn max(&self) -> u8 {
        self.as_slice().iter().copied().max().unwrap_or(0)
    }

    /// These levels, each changed by a function of its index and itself.
    pub(super) fn map(&self, change: impl Fn(usize, u8) -> u8) -> Result<Self> {
        let levels = self.as_slice().iter().enumerate();
        Self::new(self.shape(), levels.map(|(at, &level)| change(at, level)))
    }

    /// The greater level at each index of two tensors of one shape.
    pub(super) fn join(&self, other: &Self) -> Result<Self> {
        let other = other.as_slice();
        self.map(|at, level| level.max(other[at]))
    }

    pub(super) fn broadcast(&self, shape: &Shape) -> Result<Self> {
        broadcast(&self.0, shape).map(Self)
    }

    fn reshape(&self, shape: impl Into<Shape>) -> Result<Self> {
        self.0.view(&Layout::contiguous(shape)).map(Self)
    }

    /// The result of an op whose one input is these levels.
    fn through(&self, op: &Op) -> Result<Self> {
        evaluate(op, std::slice::from_ref(&self.0))
    }

    /// The greatest level along some axes, which stay with size one.
    fn max_along(&self, axes: impl IntoIterator<Item = usize>) -> Result<Self> {
        let op = Op::Reduce(ops::Reduce {
            reduction: Reduction::Max,
            axes: axes.into_iter().collect(),
            keep_dims: true,
        });
        self.through(&op)
    }
}

/// A tensor with its elements repeated to fill a shape.
pub(super) fn broadcast(tensor: &HostTensor, shape: &Shape) -> Result<HostTensor> {
    tensor.view(&Layout::contiguous(tensor.shape()).broadcast(shape)?)
}

/// The levels of an op's result, which has this shape, from the values and the levels of its inputs.
///
/// A `Map` must be one function of the inputs in their order. Fused and composite ops must have been split up.
pub(super) fn spread(
    op: &Op,
    values: &[HostTensor],
    levels: &[Levels],
    shape: &Shape,
) -> Result<Levels> {
    if shape.elements() == 0 || levels.iter().all(|input| input.max() == 0) {
        return Levels::filled(shape, 0);
    }
    let data = &levels[0];
    let rank = data.shape().rank();
    let everywhere = |inputs: &[Levels]| {
        let greatest = inputs.iter().map(Levels::max).max();
        Levels::filled(shape, greatest.unwrap_or(0))
    };
    match *op {
        Op::Map(ref expr) => spread_elementwise(expr, values, levels, shape),
        Op::Bitcast(_) => Ok(data.clone()),
        Op::View(_) | Op::Concat(_) => {
            let inputs: Vec<_> = levels.iter().map(|input| input.0.clone()).collect();
            evaluate(op, &inputs)
        }
        Op::Gather(ops::Gather { axis }) => {
            let picked = evaluate(op, &[data.0.clone(), values[1].clone()])?;
            let mut index_shape = levels[1].shape().to_vec();
            index_shape.extend(vec![1; rank - axis - 1]);
            picked.join(&levels[1].reshape(index_shape)?.broadcast(shape)?)
        }
        Op::TakeAlong(_) => evaluate(op, &[data.0.clone(), values[1].clone()])?.join(&levels[1]),
        Op::Resample(ref resample) => spread_resampled(resample, values, levels, shape),
        Op::Scatter(ops::Scatter { axis, reduction }) => {
            let op = Op::Scatter(ops::Scatter {
                axis,
                reduction: reduction.and(Some(Reduction::Max)),
            });
            let inputs = [data.0.clone(), values[1].clone(), levels[2].0.clone()];
            evaluate(&op, &inputs)?.join(&everywhere(&levels[1..2])?)
        }
        Op::DynamicUpdateSlice(_) => {
            let inputs = [data.0.clone(), levels[1].0.clone(), values[2].clone()];
            evaluate(op, &inputs)?.join(&everywhere(&levels[2..])?)
        }
        Op::Reduce(ops::Reduce { ref axes, .. }) => {
            data.max_along(axes.iter().copied())?.reshape(shape)
        }
        Op::ArgReduce(ops::ArgReduce { axis, .. }) => data.max_along([axis])?.reshape(shape),
        Op::ArgSort(ops::ArgSort { axis, .. }) | Op::TopK(ops::TopK { axis, .. }) => {
            data.max_along([axis])?.broadcast(shape)
        }
        Op::Scan(ops::Scan { axis, .. }) => {
            let reduction = Reduction::Max;
            data.through(&Op::Scan(ops::Scan { reduction, axis }))
        }
        Op::MatMul(_) | Op::Int8MatMul(_) => {
            let rows = data.max_along([rank - 1])?;
            let columns = levels[1].max_along([levels[1].shape().rank() - 2])?;
            rows.broadcast(shape)?.join(&columns.broadcast(shape)?)
        }
        Op::QuantisedMatMul(_) => {
            let rows = data.max_along([rank - 1])?;
            rows.broadcast(shape)?.join(&everywhere(&levels[1..])?)
        }
        Op::ExpertMatMul(ref experts) => spread_through_experts(experts, values, levels, shape),
        Op::LinearAttention(_) => {
            let mut spread = Levels::filled(shape, 0)?;
            for input in levels {
                let heads = input.max_along(2..input.shape().rank())?;
                spread = spread.join(
                    &heads
                        .reshape([shape[0], shape[1], 1, 1])?
                        .broadcast(shape)?,
                )?;
            }
            Ok(spread)
        }
        Op::Pool(ops::Pool {
            ref slides,
            channels_last: false,
            ..
        }) => data.through(&max_pool(slides)),
        Op::Conv(ops::Conv {
            ref slides,
            channels_last: false,
            ..
        }) => {
            let pixels = data.max_along([1])?;
            let windows = pixels.through(&max_pool(slides))?;
            windows.broadcast(shape)?.join(&everywhere(&levels[1..])?)
        }
        Op::ConvTranspose(_) => {
            let images = data.max_along(1..rank)?;
            images.broadcast(shape)?.join(&everywhere(&levels[1..])?)
        }
        Op::Recurrence(ref recurrence) => spread_recurrent(recurrence, values, levels, shape),
        // Every code depends on the range of all the values.
        Op::DynamicQuantise(_) => everywhere(levels),
        // Nothing finer is known of these.
        Op::Range(_)
        | Op::Draw(_)
        | Op::NonMaxSuppression(_)
        | Op::TensorStatistics(_)
        | Op::Custom(_) => everywhere(levels),
        // Only plans store the channels last or pack codes, and composite ops have been split up.
        Op::Pool(_)
        | Op::Conv(_)
        | Op::Int8Conv(_)
        | Op::Softmax(_)
        | Op::Norm(_)
        | Op::GroupNorm(_)
        | Op::Attention(_)
        | Op::Fused(_) => everywhere(levels),
    }
}

/// An element depends on each of its taps, whatever the weight, and is taken to depend on the whole of every table.
fn spread_resampled(
    op: &ops::Resample,
    values: &[HostTensor],
    levels: &[Levels],
    shape: &Shape,
) -> Result<Levels> {
    let (tables, _) = op.tables(values);
    let (of_tables, of_rest) = op.tables(levels);
    let greatest = |inputs: &[Levels]| inputs.iter().map(Levels::max).max().unwrap_or(0);
    if !op.weighted {
        let inputs = [&[levels[0].0.clone()], tables, &[of_rest[0].0.clone()]].concat();
        return evaluate(&op.clone().into(), &inputs)?
            .join(&Levels::filled(shape, greatest(of_tables))?);
    }
    let mut spread = levels[0].clone();
    for (axis, table) in op.axes.clone().zip(tables) {
        let length = spread.shape()[axis];
        let clamped = table
            .scalars()
            .map(|index| index.to_i128().clamp(0, length as i128 - 1))
            .map(Scalar::Int);
        let indices = HostTensor::from_scalars(table.ty().clone(), clamped)?;
        let taps = evaluate(&ops::Gather { axis }.into(), &[spread.0.clone(), indices])?;
        spread = taps
            .max_along([axis])?
            .reshape(spread.shape().with(axis, shape[axis]))?;
    }
    spread.join(&Levels::filled(shape, greatest(&levels[1..]))?)
}

/// An element depends on its row, on the row's choice, and on its own column of the chosen expert alone.
fn spread_through_experts(
    op: &ops::ExpertMatMul,
    values: &[HostTensor],
    levels: &[Levels],
    shape: &Shape,
) -> Result<Levels> {
    let choices = op.choices_input();
    let experts = levels[1].shape()[0];
    let n = levels[1].shape()[1];
    let mut columns = Levels::filled(&[experts, n].into(), 0)?;
    for input in &levels[1..choices] {
        let of_columns = input.max_along(2..input.shape().rank())?;
        columns = columns.join(&of_columns.reshape([experts, n])?)?;
    }
    let rows = levels[0].max_along([shape.rank() - 1])?;
    let rows = rows.join(&levels[choices])?;
    rows.broadcast(shape)?.map(|at, of_row| {
        let choice = number_at(&values[choices], at / n) as i128;
        match op.expert_index(choice, experts) {
            Some(expert) => of_row.max(columns.as_slice()[expert * n + at % n]),
            None => of_row,
        }
    })
}

/// A state depends on all the units of the steps before it in its own sequence, and on all the weights.
fn spread_recurrent(
    op: &ops::Recurrence,
    values: &[HostTensor],
    levels: &[Levels],
    shape: &Shape,
) -> Result<Levels> {
    let mut shared = levels[1].max();
    for input in &levels[3..] {
        shared = shared.max(input.max());
    }
    // Quantised sequences share their range.
    if op.quantised {
        return Levels::filled(shape, shared.max(levels[0].max()).max(levels[2].max()));
    }
    let steps = levels[0].shape()[0];
    let directions = op.directions.len();
    let of_steps = levels[0].max_along([3])?;
    let of_initial = levels[2].max_along([0, 3])?;
    let passes = of_initial.as_slice().len();

    let mut result = vec![levels[3].max(); shape[0] * passes];
    for (pass, &initial) in of_initial.as_slice().iter().enumerate() {
        let length = (number_at(&values[3], pass / directions) as usize).min(steps);
        let mut order: Vec<_> = (0..length).collect();
        if op.directions[pass % directions].is_reversed {
            order.reverse();
        }
        let mut level = shared.max(initial);
        for step in order {
            level = level.max(of_steps.as_slice()[step * passes + pass]);
            result[step * passes + pass] = level;
        }
        for final_state in steps..shape[0] {
            result[final_state * passes + pass] = level;
        }
    }
    Levels::new(&shape.with(3, 1), result)?.broadcast(shape)
}

fn spread_elementwise(
    expr: &Expr,
    values: &[HostTensor],
    levels: &[Levels],
    shape: &Shape,
) -> Result<Levels> {
    let levels = levels
        .iter()
        .map(|input| input.broadcast(shape))
        .collect::<Result<Vec<_>>>()?;
    let Some(term) = expr.terms().first() else {
        return Ok(levels[0].clone());
    };

    if term.function == Function::Select {
        let condition = broadcast(&values[0], shape)?;
        let condition = condition.bytes();
        let if_true = levels[1].as_slice();
        let if_false = levels[2].as_slice();
        return levels[0].map(|at, of_condition| {
            let selected = if condition[at] != 0 {
                if_true
            } else {
                if_false
            };
            of_condition.max(selected[at])
        });
    }

    let mut joined = levels[0].clone();
    for input in &levels[1..] {
        joined = joined.join(input)?;
    }
    let Some(absorbing) = absorbing_element(term.function, values[0].dtype()) else {
        return Ok(joined);
    };
    let left = broadcast(&values[0], shape)?;
    let right = broadcast(&values[1], shape)?;
    joined.map(|at, level| {
        if level == 0 {
            return 0;
        }
        let left = number_at(&left, at);
        let right = number_at(&right, at);
        // Zero times infinity is NaN, so only a finite operand is absorbed.
        if left == absorbing && right.is_finite() {
            levels[0].as_slice()[at]
        } else if right == absorbing && left.is_finite() {
            levels[1].as_slice()[at]
        } else {
            level
        }
    })
}

/// The operand that alone decides the result of a function of two, as `false` does for `And`.
fn absorbing_element(function: Function, dtype: DType) -> Option<f64> {
    match function {
        Function::Mul | Function::And => Some(0.0),
        Function::Or if dtype == DType::Bool => Some(1.0),
        _ => None,
    }
}

/// The element at an index that is in range.
pub(super) fn number_at(tensor: &HostTensor, index: usize) -> f64 {
    tensor.get(index).map_or(f64::NAN, |value| value.to_f64())
}

fn max_pool(slides: &[Slide]) -> Op {
    Op::Pool(ops::Pool {
        pooling: Pooling::Max,
        slides: slides.to_vec(),
        channels_last: false,
    })
}

fn evaluate(op: &Op, inputs: &[HostTensor]) -> Result<Levels> {
    Ok(Levels(kernscope_cpu::evaluate(op, inputs)?.swap_remove(0)))
}
