//! Puts a product of packed codes in the place of one or more that were recognised.
//!
//! The op sums `a × w`, with both counted from the middle of their types. If their zero points are `za` and `zw` by
//! the same count, what is wanted is `Σ (a - za)(w - zw) = Σ a w - za Σ w - zw Σ (a - za)`. The first correction needs
//! only a constant for each column. The second needs a sum over each row, and symmetric weights do without it.

use kernscope_graph::ops::{self, CODES_PER_WORD};
use kernscope_graph::{Arg, Derivation, Function, Op, Slide, ValueId, View, Weight};
use kernscope_tensor::{DType, Element, HostTensor, Result, Scalar, TensorType, error};

use super::formula::FormulaWriter;
use super::products::QuantisedProduct;
use crate::rewrite::editor::NodeEditor;
use crate::rewrite::elementwise::into_epilogue;
use crate::rewrite::join::concat;
use crate::rewrite::matcher::Argument::{self, Number, Value};
use crate::rewrite::outcome::Replacement;

/// The members share their left operand. `editor` is at the last node of the first.
pub(super) fn replace(editor: &mut NodeEditor<'_>, members: &[QuantisedProduct]) -> Result<()> {
    let mut builder = ProductBuilder::new(editor, members)?;
    let mut result = builder.sums()?;
    if let Some(scale) = members[0].left.scale {
        let sums = builder.editor.add(result.op, result.inputs)?;
        result = builder.scaled(sums, scale)?;
    }
    if let [only] = members {
        if let Some(epilogue) = &only.epilogue {
            let product = editor.add(result.op, result.inputs)?;
            let inputs = [&[product], &epilogue.others[..]].concat();
            result = Replacement::new(epilogue.expr.clone(), inputs);
        }
        editor.replace(result)?;
        // Later the scaling could merge with what follows instead, and take the model's nodes away from the product.
        while let Ok(fused) = into_epilogue(editor.matcher(), editor.node()) {
            editor.replace(fused)?;
        }
        return Ok(());
    }

    let joined = editor.add(result.op, result.inputs)?;
    let mut start = 0;
    for member in members {
        let slice = View::Slice {
            axis: editor.shape(joined).rank() - 1,
            start,
            size: member.columns(),
            step: 1,
        };
        let replacement = Replacement::new(slice, vec![joined]);
        editor.at(member.last_node).replace(replacement)?;
        start += member.columns();
    }
    Ok(())
}

struct ProductBuilder<'a, 'e> {
    editor: &'a mut NodeEditor<'e>,
    members: &'a [QuantisedProduct],
    /// The op on packed codes.
    core: Op,
    /// Its left operand.
    codes: ValueId,
    /// The axes of the weights that count their columns, and along which they are packed.
    column_axis: usize,
    packed_axis: usize,
    /// How many axes of the result follow its columns.
    spatial_axes: usize,
}

impl<'a, 'e> ProductBuilder<'a, 'e> {
    fn new(editor: &'a mut NodeEditor<'e>, members: &'a [QuantisedProduct]) -> Result<Self> {
        let left = &members[0].left;
        let mut codes = left.codes;
        for view in &left.views {
            codes = editor.view(codes, view.clone())?;
        }
        let mut builder = Self {
            editor,
            members,
            core: ops::Int8MatMul.into(),
            codes,
            column_axis: 1,
            packed_axis: 0,
            spatial_axes: 0,
        };
        if let Some(slides) = &members[0].slides {
            let conv = ops::Conv {
                slides: builder.pad_with_zero_point(slides)?,
                channels_last: false,
            };
            builder.core = ops::Int8Conv(conv).into();
            builder.column_axis = 0;
            builder.packed_axis = 1;
            builder.spatial_axes = slides.len();
        }
        Ok(builder)
    }

    /// Pads the codes as the slides say, and returns the slides that are then left.
    fn pad_with_zero_point(&mut self, slides: &[Slide]) -> Result<Vec<Slide>> {
        let zero_point = match self.members[0].left.zero_point {
            Value(value) => self.editor.reshape(value, [])?,
            Number(number) => {
                let ty = TensorType::new(self.code_type(), []);
                let constant = HostTensor::from_scalars(ty, [number as i64])?;
                self.editor.graph.constant(constant)
            }
        };
        // One op resamples up to two axes.
        for (first_axis, pair) in (2..).step_by(2).zip(slides.chunks(2)) {
            if pair.iter().all(|slide| slide.before + slide.after == 0) {
                continue;
            }
            let mut inputs = vec![self.codes];
            for (axis, slide) in (first_axis..).zip(pair) {
                let length = self.editor.shape(self.codes)[axis];
                let ty = TensorType::new(DType::I32, [1, slide.before + length + slide.after]);
                let indices = -(slide.before as i64)..(length + slide.after) as i64;
                let table = HostTensor::from_scalars(ty, indices)?;
                inputs.push(self.editor.graph.constant(table));
            }
            inputs.push(zero_point);
            let op = ops::Resample {
                axes: first_axis..first_axis + pair.len(),
                weighted: false,
            };
            self.codes = self.editor.add(op, inputs)?;
        }
        let mut unpadded = slides.to_vec();
        for slide in &mut unpadded {
            slide.before = 0;
            slide.after = 0;
        }
        Ok(unpadded)
    }

    /// The product with its corrections, which gives the sums of the nodes that it replaces.
    fn sums(&mut self) -> Result<Replacement> {
        let mut words = Vec::new();
        let mut column_sums = Vec::new();
        let mut zero_points = Vec::new();
        for member in self.members {
            words.push(self.packed_weights(member)?);
            column_sums.push(self.column_sums(member)?);
            let middle = middle_of(member.weights.codes.dtype());
            let from_middle = |&zero_point: &i32| zero_point.wrapping_sub(middle);
            zero_points.extend(member.weights.zero_points.iter().map(from_middle));
        }
        let words = match &words[..] {
            [only] => only.clone(),
            _ => concat(words, self.column_axis),
        };

        let mut formula = FormulaWriter::new();
        let column_sums = formula.input(self.editor.graph.weight(concat(column_sums, 0)));
        let corrected = self.correct_for_codes(&mut formula, column_sums)?;
        if zero_points.iter().any(|&zero_point| zero_point != 0) {
            let row_sums = formula.input(self.row_sums(words.ty())?);
            let zero_points = self.per_column(&mut formula, &zero_points)?;
            let excess = formula.apply(Function::Mul, [zero_points, row_sums]);
            formula.apply(Function::Sub, [corrected, excess]);
        }
        Ok(self.product(words, formula))
    }

    /// `Σ (a - za)` for each row, which is its product with a column of ones.
    fn row_sums(&mut self, words: &TensorType) -> Result<ValueId> {
        let ones = TensorType::new(DType::I32, words.shape.with(self.column_axis, 1));
        let depth = ones.shape.elements() * CODES_PER_WORD;
        let four_ones = i32::from_le_bytes([1; CODES_PER_WORD]);
        let ones = Weight::derived(ones, Derivation::Fill(four_ones.into()), Vec::new());
        let mut formula = FormulaWriter::new();
        self.correct_for_codes(&mut formula, integer(depth as i32))?;
        let product = self.product(ones, formula);
        self.editor.add(product.op, product.inputs)
    }

    /// Adds the terms for `- za Σ w`, and returns their result.
    fn correct_for_codes(&mut self, formula: &mut FormulaWriter, column_sums: Arg) -> Result<Arg> {
        let middle = middle_of(self.code_type());
        let zero_point = match self.members[0].left.zero_point {
            Number(number) => integer(number as i32 - middle),
            Value(value) => {
                let code = formula.input(self.editor.reshape(value, [])?);
                let wide = formula.apply(Function::Cast(DType::I32), [code]);
                formula.apply(Function::Sub, [wide, integer(middle)])
            }
        };
        let excess = formula.apply(Function::Mul, [zero_point, column_sums]);
        Ok(formula.apply(Function::Sub, [FormulaWriter::SUBJECT, excess]))
    }

    fn product(&mut self, words: Weight, epilogue: FormulaWriter) -> Replacement {
        let mut inputs = vec![self.codes, self.editor.graph.weight(words)];
        inputs.extend(epilogue.others);
        let fused = self.core.with_epilogue(epilogue.expr);
        Replacement::new(fused.unwrap_or_else(|| self.core.clone()), inputs)
    }

    /// The elementwise op that turns sums into floats, and adds any bias.
    fn scaled(&mut self, sums: ValueId, scale: Argument) -> Result<Replacement> {
        let mut column_scales = Vec::new();
        let mut biases = Vec::new();
        for member in self.members {
            column_scales.extend(member.weights.scales.iter().flatten());
            // Only the negative zero changes nothing when it is added.
            let no_bias = || vec![-0.0; member.columns()];
            biases.extend(member.bias.clone().unwrap_or_else(no_bias));
        }

        let mut formula = FormulaWriter::new();
        let scale = match scale {
            Number(number) => Arg::Constant(number.into(), DType::F32),
            Value(value) => formula.input(self.editor.reshape(value, [])?),
        };
        let column_scales = self.per_column::<f32>(&mut formula, &column_scales)?;
        let factor = formula.apply(Function::Mul, [scale, column_scales]);
        let floats = formula.apply(Function::Cast(DType::F32), [FormulaWriter::SUBJECT]);
        let scaled = formula.apply(Function::Mul, [floats, factor]);
        if self.members.iter().any(|member| member.bias.is_some()) {
            let biases = self.per_column(&mut formula, &biases)?;
            formula.apply(Function::Add, [scaled, biases]);
        }
        let inputs = [&[sums], &formula.others[..]].concat();
        Ok(Replacement::new(formula.expr, inputs))
    }

    fn packed_weights(&self, member: &QuantisedProduct) -> Result<Weight> {
        let layout = &member.weights.layout;
        let shape = layout.shape();
        let words = shape[self.packed_axis] / CODES_PER_WORD;
        let ty = TensorType::new(DType::I32, shape.with(self.packed_axis, words));
        let mut split = ty.shape.to_vec();
        split.insert(self.packed_axis + 1, CODES_PER_WORD);
        let by_word = layout
            .reshape(&split.into())?
            .ok_or_else(|| error!(Invalid, "the weights {shape} have no view as words"))?
            .move_to_end(&[self.packed_axis + 1])?;
        let codes = Weight::Stored(member.weights.codes.clone());
        Ok(Weight::derived(
            ty,
            Derivation::PackCodes(by_word),
            vec![codes],
        ))
    }

    fn column_sums(&self, member: &QuantisedProduct) -> Result<Weight> {
        let by_column = member.weights.layout.move_to_end(&[self.column_axis])?;
        let codes = Weight::Stored(member.weights.codes.clone());
        Ok(Weight::derived(
            TensorType::new(DType::I32, self.column_shape(member.columns())),
            Derivation::SumCodes(by_column),
            vec![codes],
        ))
    }

    /// The argument for a value for each column. If they are all equal, it is a constant and takes no binding.
    fn per_column<T>(&mut self, formula: &mut FormulaWriter, values: &[T]) -> Result<Arg>
    where
        T: Element + PartialEq + Into<Scalar>,
    {
        let tensor = HostTensor::new(values, self.column_shape(values.len()))?;
        if values.iter().all(|value| *value == values[0]) {
            return Ok(Arg::Constant(values[0].into(), tensor.dtype()));
        }
        Ok(formula.input(self.editor.graph.constant(tensor)))
    }

    /// The shape in which a value for each column broadcasts to the result.
    fn column_shape(&self, columns: usize) -> Vec<usize> {
        [vec![columns], vec![1; self.spatial_axes]].concat()
    }

    fn code_type(&self) -> DType {
        self.editor.graph.ty(self.codes).dtype
    }
}

fn middle_of(code_type: DType) -> i32 {
    if code_type == DType::U8 { 128 } else { 0 }
}

fn integer(value: i32) -> Arg {
    Arg::Constant(value.into(), DType::I32)
}
