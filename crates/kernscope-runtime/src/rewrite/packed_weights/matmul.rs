//! Turns a matmul by dequantised weights of 4 or 2 bits into one that reads them packed.

use kernscope_graph::{Derivation, Function, Op, ValueId, View, Weight, ops};
use kernscope_tensor::{DType, HostTensor, Layout, Shape, TensorType};

use crate::rewrite::editor::NodeEditor;
use crate::rewrite::matcher::Argument::{self, Number, Value};
use crate::rewrite::matcher::Matcher;
use crate::rewrite::outcome::Decline::NoMatch;
use crate::rewrite::outcome::{Outcome, Replacement};

/// The numbers of weights that may share a scale. The largest that suits is taken, as it needs the fewest scales.
const BLOCK_SIZES: [usize; 5] = [256, 128, 64, 32, 16];

pub(in crate::rewrite) fn into_quantised_matmul(editor: &mut NodeEditor<'_>) -> Outcome<()> {
    let node = editor.node();
    let (Op::MatMul(_), &[left, right]) = (&node.op, &node.inputs[..]) else {
        return Err(NoMatch);
    };
    let matrix = DequantisedMatrix::behind(editor.matcher(), right).ok_or(NoMatch)?;
    let weights = BLOCK_SIZES
        .iter()
        .find_map(|&block| matrix.in_blocks(block))
        .ok_or(NoMatch)?;
    let op = ops::QuantisedMatMul {
        bits: matrix.codes.constant.dtype().bits(),
        zero_points: weights.len() == 3,
        coding: ops::WeightCoding::Uniform,
    };
    let mut inputs = vec![left];
    for weight in weights {
        inputs.push(editor.graph.weight(weight));
    }
    Ok(editor.replace(Replacement::new(op, inputs))?)
}

/// A matrix that is `(codes - zero points) × scales`, perhaps reshaped and then transposed.
struct DequantisedMatrix {
    codes: SpreadConstant,
    zero_points: SpreadConstant,
    scales: SpreadConstant,
    /// The sizes of the matmul's right operand.
    depth: usize,
    columns: usize,
    is_transposed: bool,
}

/// A constant, with the layout that gives one of its elements for each code.
struct SpreadConstant {
    constant: HostTensor,
    layout: Layout,
}

impl DequantisedMatrix {
    fn behind(matcher: Matcher<'_>, operand: ValueId) -> Option<Self> {
        let float_type = matcher.graph.ty(operand).dtype;
        let &[depth, columns] = &matcher.shape(operand)[..] else {
            return None;
        };
        if depth * columns == 0 {
            return None;
        }
        let (product, views) = matcher.behind_views(operand);
        let is_transposed = match views[..] {
            [] | [View::Reshape(_)] => false,
            [View::Permute(order)] | [View::Reshape(_), View::Permute(order)] => order[0] == 1,
            _ => return None,
        };
        let [floats, scales] = matcher.arguments(Function::Mul, Value(product))?;
        let [centred] = matcher.arguments(Function::Cast(float_type), floats)?;
        let [wide_codes, wide_zero_points] = matcher
            .arguments(Function::Sub, centred)
            .unwrap_or([centred, Number(0.0)]);
        let [Value(codes)] = matcher.arguments(Function::Cast(DType::I32), wide_codes)? else {
            return None;
        };
        let code_type = matcher.graph.ty(codes).dtype;
        let shape = matcher.shape(product);
        if !code_type.is_integer() || !code_type.is_narrow() || matcher.shape(codes) != shape {
            return None;
        }
        let [zero_points] = matcher
            .arguments(Function::Cast(DType::I32), wide_zero_points)
            .unwrap_or([wide_zero_points]);
        Some(Self {
            codes: SpreadConstant::new(matcher, Value(codes), code_type, shape)?,
            zero_points: SpreadConstant::new(matcher, zero_points, code_type, shape)?,
            scales: SpreadConstant::new(matcher, scales, float_type, shape)?,
            depth,
            columns,
            is_transposed,
        })
    }

    /// The inputs of a quantised matmul after its first, if whole blocks of this size share their scales.
    fn in_blocks(&self, block: usize) -> Option<Vec<Weight>> {
        if !self.depth.is_multiple_of(block) {
            return None;
        }
        let blocks = self.depth / block;
        let bits = self.codes.constant.dtype().bits();
        let derive = |of: &SpreadConstant, ty, derivation| {
            Weight::derived(ty, derivation, vec![Weight::Stored(of.constant.clone())])
        };

        let codes = derive(
            &self.codes,
            TensorType::new(DType::U8, [self.columns, blocks, block * bits / 8]),
            Derivation::PackColumns(self.by_column(&self.codes, block)?),
        );
        let scales = derive(
            &self.scales,
            TensorType::new(self.scales.constant.dtype(), [self.columns, blocks]),
            Derivation::Repack(self.one_for_each_block(&self.scales, block)?),
        );
        // Without zero points, the op counts from the middle of the type.
        let zero_points = &self.zero_points.constant;
        let is_symmetric = zero_points.dtype().is_signed()
            && zero_points.shape().elements() == 1
            && !zero_points.get(0)?.is_true();
        if is_symmetric {
            return Some(vec![codes, scales]);
        }
        let zero_points = derive(
            &self.zero_points,
            TensorType::new(DType::U8, [self.columns, (blocks * bits).div_ceil(8)]),
            Derivation::PackColumns(self.one_for_each_block(&self.zero_points, block)?),
        );
        Some(vec![codes, scales, zero_points])
    }

    /// The layout of a constant as `[columns, blocks, block]`.
    fn by_column(&self, spread: &SpreadConstant, block: usize) -> Option<Layout> {
        let blocks = self.depth / block;
        let reshaped = |shape: [usize; 3]| spread.layout.reshape(&shape.into()).ok()?;
        if self.is_transposed {
            reshaped([self.columns, blocks, block])
        } else {
            let columns_last = reshaped([blocks, block, self.columns])?;
            columns_last.permute(&[2, 0, 1]).ok()
        }
    }

    /// The layout of a constant as `[columns, blocks]`, if it does not vary within a block.
    fn one_for_each_block(&self, spread: &SpreadConstant, block: usize) -> Option<Layout> {
        let layout = self.by_column(spread, block)?;
        if layout.strides()[2] != 0 {
            return None;
        }
        let firsts = layout.slice(2, 0, 1, 1).ok()?;
        firsts.reshape(&layout.shape()[..2].into()).ok()?
    }
}

impl SpreadConstant {
    /// An argument as a constant of `dtype` that is broadcast to `shape`, if it is one.
    fn new(matcher: Matcher<'_>, argument: Argument, dtype: DType, shape: &Shape) -> Option<Self> {
        let (constant, layout) = match argument {
            Value(value) => {
                let (data, layout) = matcher.storage(value);
                (matcher.graph.stored_value(data)?.clone(), layout)
            }
            Number(number) => (HostTensor::new(&[number], []).ok()?, Layout::contiguous([])),
        };
        // Folding may have widened a small constant.
        if constant.dtype() != dtype && !constant.scalars().all(|value| value.fits(dtype)) {
            return None;
        }
        Some(Self {
            constant: constant.cast(dtype).ok()?,
            layout: layout.broadcast(shape).ok()?,
        })
    }
}
