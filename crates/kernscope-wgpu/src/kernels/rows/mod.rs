//! Kernels that treat some axes as a row, and give each row to a team of threads.

mod reduce;

use kernscope_graph::{Function, Op};
use kernscope_registry::{Call, Input};
use kernscope_tensor::Result;
pub(crate) use reduce::{reduce, reduce_columns};

use crate::codegen::{
    CallBuffer, Epilogue, LaunchPlan, Placement, Shader, ShaderBuilder, ShaderTensor, THREADS,
    shader_type, wgsl,
};
use crate::device::Capabilities;
use crate::kernels::call::{broadcast, epilogue, wrong_op};

/// A team is large enough that each member has about this many bytes of a row, up to a whole workgroup.
const BYTES_PER_MEMBER: usize = 64;
/// The same in quads, for a kernel that keeps them in registers, where all types are equally wide.
const HELD_PER_MEMBER: usize = 4;
/// The quads that a member keeps in registers, at most. Drivers do not unroll longer loops over them.
const MAX_HELD: usize = 8;

/// The view with `axes` as the second coordinate, and the others as the first.
pub(crate) fn as_rows(buffer: CallBuffer, view: &Input, axes: &[usize]) -> Result<ShaderTensor> {
    let moved = Input::new(view.dtype, view.layout.move_to_end(axes)?);
    Ok(ShaderTensor::new(
        buffer,
        &moved,
        &[view.shape().rank() - axes.len()],
    ))
}

/// How a kernel's threads are divided among rows.
pub(crate) struct Teams {
    pub(super) rows: usize,
    /// The elements that each team goes through.
    pub(super) length: usize,
    /// The loop iterations that a member makes for each four of its elements.
    pub(super) passes: usize,
    /// The WGSL functions that combine two members' values. Each gets a `team_*` form.
    pub(super) combiners: &'static [&'static str],
    /// How many neighbouring threads can exchange those values by shuffles.
    pub(super) shuffle_width: usize,
}

impl Teams {
    fn whole_rows(
        x: &ShaderTensor,
        passes: usize,
        combiners: &'static [&'static str],
        shuffle_width: usize,
    ) -> Self {
        Self {
            rows: x.extent(0),
            length: x.extent(1),
            passes,
            combiners,
            shuffle_width,
        }
    }

    fn size(&self, x: &ShaderTensor) -> usize {
        self.size_for((BYTES_PER_MEMBER / x.quad_bytes()).max(4), x)
    }

    fn size_for(&self, quads_per_member: usize, x: &ShaderTensor) -> usize {
        // Across strided rows, a small team leaves enough neighbouring rows to use whole cache lines.
        let largest = if has_dense_rows(x) {
            THREADS
        } else {
            THREADS / 32
        };
        self.length
            .div_ceil(4 * quads_per_member)
            .next_power_of_two()
            .min(largest)
    }

    pub(super) fn dispatch(self, source: ShaderBuilder<'_>, x: &ShaderTensor) -> Result<Shader> {
        self.dispatch_teams_of(self.size(x), source, x)
    }

    fn dispatch_teams_of(
        &self,
        team: usize,
        mut source: ShaderBuilder<'_>,
        x: &ShaderTensor,
    ) -> Result<Shader> {
        source.include(wgsl!("teams"));
        source.variable("COMBINERS", self.combiners.to_vec());
        source.constant("TEAM", team);
        source.constant(
            "LANES",
            if has_dense_rows(x) {
                team.min(self.shuffle_width)
            } else {
                1
            },
        );
        source.flag("DENSE_ROWS", has_dense_rows(x));
        source.size("rows", self.rows);
        source.size("length", x.extent(1));
        source.iterations(self.passes * self.length.div_ceil(4 * team));
        source.dispatch(self.rows.div_ceil(THREADS / team))
    }

    /// For a kernel that reads its rows through `held.wgsl`.
    fn dispatch_holding(self, mut source: ShaderBuilder<'_>, x: &ShaderTensor) -> Result<Shader> {
        let team = self.size_for(HELD_PER_MEMBER, x);
        let steps = self.length.div_ceil(4 * team);
        source.include(wgsl!("held"));
        source.constant("HELD", if steps <= MAX_HELD { steps } else { 0 });
        self.dispatch_teams_of(team, source, x)
    }
}

fn has_dense_rows(x: &ShaderTensor) -> bool {
    !x.is_dense_along(0) || x.extent(0) < 32
}

pub(crate) fn softmax(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let &Op::Softmax { axis } = call.op() else {
        return Err(wrong_op(call));
    };
    let x = as_rows(CallBuffer::Input(0), &call.inputs()[0], &[axis])?;
    let mut source = ShaderBuilder::new(capabilities, wgsl!("softmax"));
    source.computes_in_f32(call.inputs()[0].dtype);
    source.load_quads("x", &x);
    source.store_quads(
        "y",
        &as_rows(
            CallBuffer::Output(0),
            &Input::dense(&call.outputs()[0]),
            &[axis],
        )?,
    );
    let teams = Teams::whole_rows(&x, 3, &["max", "add_f32"], capabilities.shuffle_width());
    Ok(teams.dispatch_holding(source, &x)?.into())
}

pub(crate) fn norm(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let &Op::Norm {
        axis,
        centered,
        epsilon,
        ref prologue,
        ..
    } = call.op()
    else {
        return Err(wrong_op(call));
    };
    let index = |buffer, view: &Input| Ok(ShaderTensor::new(buffer, view, &[axis]));
    let own = call.op().split_inputs(call.inputs()).0;
    let operand = |(at, input)| {
        index(
            CallBuffer::Input(at),
            &broadcast(input, &call.outputs()[0].shape)?,
        )
    };
    let operands = own
        .iter()
        .enumerate()
        .map(operand)
        .collect::<Result<Vec<_>>>()?;
    let dtype = prologue
        .types(&Vec::from_iter(own.iter().map(|input| input.dtype)))?
        .1;

    let mut source = ShaderBuilder::new(capabilities, wgsl!("norm"));
    source.computes_in_f32(dtype);
    source.load_computed("x", prologue, &operands, Placement::Prologue)?;
    source.flag("CENTERED", centered);
    source.inverse_deviation(epsilon);
    source.finish(&Epilogue {
        dtype,
        ..epilogue(call, index)?
    })?;
    let teams = Teams::whole_rows(&operands[0], 3, &["add_f32"], capabilities.shuffle_width());
    Ok(teams.dispatch_holding(source, &operands[0])?.into())
}

pub(crate) fn arg_reduce(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (&Op::ArgReduce { axis, greatest }, [input]) = (call.op(), call.inputs()) else {
        return Err(wrong_op(call));
    };
    let x = as_rows(CallBuffer::Input(0), input, &[axis])?;
    let mut source = ShaderBuilder::new(capabilities, wgsl!("arg_reduce"));
    source.load("x", &x);
    source.bind(
        "y",
        CallBuffer::Output(0),
        true,
        "vec2u",
        call.outputs()[0].bytes(),
    );
    source.alias("Element", shader_type(input.dtype));
    source.binary(
        "beats",
        if greatest {
            Function::Greater
        } else {
            Function::Less
        },
        input.dtype,
    )?;
    source.binary("differs", Function::NotEqual, input.dtype)?;
    Ok(Teams::whole_rows(&x, 4, &["best"], 1)
        .dispatch(source, &x)?
        .into())
}
