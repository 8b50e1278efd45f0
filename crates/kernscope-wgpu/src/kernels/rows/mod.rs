//! Kernels that treat some axes as a row, and give each row to a team of threads.

use kernscope_graph::{Arg, Expr, Function, Op, Reduction};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Result, Scalar, TensorType};

use super::{epilogue, wrong_op};
use crate::capabilities::Capabilities;
use crate::codegen::{Operand, Shader, Source, THREADS, carrier, wgsl};
use crate::program::{Recipe, Slot};

/// A team is large enough that each member has about this many elements, up to a whole workgroup.
const PER_MEMBER: usize = 16;
/// A reduction cuts a row into parts of this length, so that a few long rows still fill the device.
const PART_LENGTH: usize = 16_384;

/// The view with `axes` as the second coordinate, and the others as the first.
pub(super) fn as_rows(slot: Slot, view: &Input, axes: &[usize]) -> Result<Operand> {
    let moved = Input::new(view.dtype, view.layout.move_to_end(axes)?);
    Ok(Operand::new(slot, &moved, &[view.shape().rank() - axes.len()]))
}

/// How a kernel's threads are divided among rows.
pub(super) struct Teams {
    pub(super) rows: usize,
    /// The elements that each team goes through.
    pub(super) length: usize,
    /// The loop iterations that a member makes for each four of its elements.
    pub(super) passes: usize,
    /// The WGSL functions that combine two members' values. Each gets a `team_*` form.
    pub(super) combiners: &'static [&'static str],
}

impl Teams {
    fn whole_rows(x: &Operand, passes: usize, combiners: &'static [&'static str]) -> Self {
        Self { rows: x.extent(0), length: x.extent(1), passes, combiners }
    }

    pub(super) fn dispatch(self, mut source: Source<'_>, x: &Operand) -> Result<Shader> {
        // Across strided rows, a small team leaves enough neighbouring rows to use whole cache lines.
        let dense_rows = !x.is_dense_along(0) || x.extent(0) < 32;
        let largest = if dense_rows { THREADS } else { THREADS / 32 };
        let team = self.length.div_ceil(PER_MEMBER).next_power_of_two().min(largest);
        source.include(wgsl!("teams"));
        source.variable("COMBINERS", self.combiners.to_vec());
        source.constant("TEAM", team);
        source.flag("DENSE_ROWS", dense_rows);
        source.size("rows", self.rows);
        source.size("length", x.extent(1));
        source.iterations(self.passes * self.length.div_ceil(4 * team));
        source.dispatch(self.rows.div_ceil(THREADS / team))
    }
}

pub(super) fn softmax(capabilities: &Capabilities, call: &Call) -> Result<Recipe> {
    let &Op::Softmax { axis } = call.op() else { return Err(wrong_op(call)) };
    let x = as_rows(Slot::Input(0), &call.inputs()[0], &[axis])?;
    let mut source = Source::new(capabilities, wgsl!("softmax"));
    source.computes_in_f32(call.inputs()[0].dtype);
    source.load_quads("x", &x);
    source.store_quads("y", &as_rows(Slot::Output(0), &Input::dense(&call.outputs()[0]), &[axis])?);
    Ok(Teams::whole_rows(&x, 3, &["max", "add_f32"]).dispatch(source, &x)?.into())
}

pub(super) fn norm(capabilities: &Capabilities, call: &Call) -> Result<Recipe> {
    let &Op::Norm { axis, centered, epsilon, .. } = call.op() else { return Err(wrong_op(call)) };
    let x = Operand::new(Slot::Input(0), &call.inputs()[0], &[axis]);
    let mut source = Source::new(capabilities, wgsl!("norm"));
    source.computes_in_f32(call.inputs()[0].dtype);
    source.load_quads("x", &x);
    source.flag("CENTERED", centered);
    source.scalar("epsilon", epsilon, DType::F32);
    source.finish(&epilogue(call, |slot, view| Ok(Operand::new(slot, view, &[axis])))?)?;
    Ok(Teams::whole_rows(&x, 3, &["add_f32"]).dispatch(source, &x)?.into())
}

pub(super) fn arg_reduce(capabilities: &Capabilities, call: &Call) -> Result<Recipe> {
    let (&Op::ArgReduce { axis, greatest }, [input]) = (call.op(), call.inputs()) else {
        return Err(wrong_op(call));
    };
    let x = as_rows(Slot::Input(0), input, &[axis])?;
    let mut source = Source::new(capabilities, wgsl!("arg_reduce"));
    source.load("x", &x);
    source.bind("y", Slot::Output(0), true, "vec2u", call.outputs()[0].bytes());
    source.alias("Element", carrier(input.dtype));
    source.binary("beats", if greatest { Function::Greater } else { Function::Less }, input.dtype)?;
    source.binary("differs", Function::NotEqual, input.dtype)?;
    Ok(Teams::whole_rows(&x, 4, &["best"]).dispatch(source, &x)?.into())
}

pub(super) fn reduce(capabilities: &Capabilities, call: &Call) -> Result<Recipe> {
    let (Op::Reduce { reduction, axes, .. }, [input]) = (call.op(), call.inputs()) else {
        return Err(wrong_op(call));
    };
    let x = as_rows(Slot::Input(0), input, axes)?;
    let (rows, length, wide) = (x.extent(0), x.extent(1), carrier(input.dtype));
    let conclusion = match reduction {
        Reduction::Mean => {
            Expr::IDENTITY.then(Function::Div, Arg::Constant(Scalar::Int(length as i128), wide))
        }
        _ => Expr::IDENTITY,
    };
    let stage = |x: &Operand, y: &Operand, part_length: usize, conclusion: &Expr| {
        let mut source = Source::new(capabilities, wgsl!("reduce"));
        source.load_quads("x", x);
        source.store("y", y);
        source.alias("Partial", wide);
        source.monoid(*reduction, input.dtype)?;
        source.function("conclude", conclusion, &[wide])?;
        source.size("whole_rows", rows);
        source.size("part_length", part_length);
        Teams { rows: rows * y.extent(1), length: part_length, passes: 1, combiners: &["combine"] }
            .dispatch(source, x)
    };
    let matrix = |slot, ty: &TensorType| Operand::new(slot, &Input::dense(ty), &[1]);

    let y = matrix(Slot::Output(0), &TensorType::new(input.dtype, [rows, 1]));
    if length <= PART_LENGTH {
        return Ok(stage(&x, &y, length, &conclusion)?.into());
    }
    let parts = TensorType::new(wide, [rows, length.div_ceil(PART_LENGTH)]);
    let partial = matrix(Slot::Scratch(0), &parts);
    let shaders = vec![
        stage(&x, &partial, PART_LENGTH, &Expr::IDENTITY)?,
        stage(&partial, &y, parts.shape[1], &conclusion)?,
    ];
    Ok(Recipe { shaders, scratch: vec![parts.bytes()], ..Recipe::default() })
}
