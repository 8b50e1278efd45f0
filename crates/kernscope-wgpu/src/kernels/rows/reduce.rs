//! Reductions, in one stage or two.

use kernscope_graph::{Arg, Expr, Function, Op, Reduction, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Layout, Result, Scalar, TensorType, bail};

use super::thread_groups::ThreadGroups;
use crate::codegen::{
    CallBuffer, LaunchPlan, Placement, Shader, ShaderBuilder, ShaderTensor, WgslFile, shader_type,
    wgsl,
};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;

/// A long row is cut into parts of this length, so that a few rows still fill the device.
const PART_LENGTH: usize = 16_384;
/// The same for a column, of which a part is the work of one thread.
const COLUMN_PART_LENGTH: usize = 128;
/// The vec4s that a thread loads at once.
const UNROLL: usize = 8;

/// What the stages of one reduction have in common.
struct ReductionStages<'a> {
    capabilities: &'a Capabilities,
    reduction: Reduction,
    dtype: DType,
    /// The type in which elements are combined, and in which the first of two stages stores its results.
    accumulator: DType,
    /// The input, as one row for each element of the result.
    x: ShaderTensor,
}

/// A reduction with a thread group for each row, or for each part of a long row.
pub(crate) fn reduce(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let stages = ReductionStages::new(capabilities, call)?;
    let rows = stages.x.extent(0);
    let length = stages.x.extent(1);
    if length <= PART_LENGTH {
        return Ok(stages.last_stage(&stages.x)?.into());
    }
    let parts = TensorType::new(stages.accumulator, [rows, length.div_ceil(PART_LENGTH)]);
    let partial = ShaderTensor::new(CallBuffer::Scratch(0), &Input::dense(&parts), &[1]);
    let shaders = vec![
        stages.along_rows(&stages.x, &partial, PART_LENGTH, &Expr::IDENTITY)?,
        stages.last_stage(&partial)?,
    ];
    Ok(LaunchPlan {
        shaders,
        scratch: vec![parts.bytes()],
        ..LaunchPlan::default()
    })
}

/// A reduction in which neighbours in memory belong to different results.
pub(crate) fn reduce_columns(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (Op::Reduce(ops::Reduce { axes, .. }), [input]) = (call.op(), call.inputs()) else {
        return Err(wrong_op(call));
    };
    let stages = ReductionStages::new(capabilities, call)?;
    let columns = stages.x.extent(0);
    let length = stages.x.extent(1);
    if !stages.x.is_dense_along(0) || columns < 32 || length < 4 * COLUMN_PART_LENGTH {
        bail!(
            Unsupported,
            "it takes many long columns that are neighbours in memory"
        );
    }
    let parts = length.div_ceil(COLUMN_PART_LENGTH);
    let vec4s = columns.div_ceil(4);
    let accumulator = stages.accumulator;
    let partial = Input::new(
        accumulator,
        Layout::contiguous([parts, 4 * vec4s]).slice(1, 0, columns, 1)?,
    );
    let kept: Vec<_> = (0..input.shape().rank())
        .filter(|axis| !axes.contains(axis))
        .collect();

    let mut builder = stages.builder(
        wgsl!("columns"),
        &ShaderTensor::rows(CallBuffer::Input(0), input, &kept)?,
    )?;
    builder.store_vec4(
        "y",
        &ShaderTensor::new(CallBuffer::Scratch(0), &partial, &[1]),
    );
    builder.constant("UNROLL", UNROLL);
    builder.size("vec4s", vec4s);
    builder.size("length", length);
    builder.size("part_length", COLUMN_PART_LENGTH);
    let shaders = vec![
        builder.dispatch_threads(parts * vec4s)?,
        stages.last_stage(&ShaderTensor::rows(CallBuffer::Scratch(0), &partial, &[0])?)?,
    ];
    Ok(LaunchPlan {
        shaders,
        scratch: vec![parts * 4 * vec4s * accumulator.size()],
        ..LaunchPlan::default()
    })
}

impl<'a> ReductionStages<'a> {
    fn new(capabilities: &'a Capabilities, call: &Call) -> Result<Self> {
        let (
            &Op::Reduce(ops::Reduce {
                reduction,
                ref axes,
                ..
            }),
            [input],
        ) = (call.op(), call.inputs())
        else {
            return Err(wrong_op(call));
        };
        Ok(Self {
            capabilities,
            reduction,
            dtype: input.dtype,
            accumulator: accumulator(reduction, input.dtype)?,
            x: ShaderTensor::rows(CallBuffer::Input(0), input, axes)?,
        })
    }

    /// Starts a shader that can load `x` and combine its elements.
    fn builder(&self, file: WgslFile, x: &ShaderTensor) -> Result<ShaderBuilder<'a>> {
        let mut builder = ShaderBuilder::new(self.capabilities, file);
        if shader_type(x.dtype) == self.accumulator {
            builder.load_vec4("x", x);
        } else {
            let widen = Expr::unary(Function::Cast(self.accumulator));
            builder.load_computed("x", &widen, std::slice::from_ref(x), Placement::Isolated)?;
        }
        // An integer mean is the one reduction whose elements must not wrap to their own type.
        let combined = match self.reduction {
            Reduction::Mean => self.accumulator,
            _ => self.dtype,
        };
        builder.reduction(self.reduction, combined)?;
        Ok(builder)
    }

    /// Reduces whole rows into the output.
    fn last_stage(&self, x: &ShaderTensor) -> Result<Shader> {
        let mut finalise = Expr::IDENTITY;
        if self.reduction == Reduction::Mean {
            let count = Scalar::Int(self.x.extent(1) as i128);
            finalise = finalise.then(Function::Div, Arg::Constant(count, self.accumulator));
        }
        if self.accumulator != shader_type(self.dtype) {
            finalise = Expr::unary(Function::Cast(self.dtype)).after(finalise);
        }
        let y = Input::dense(&TensorType::new(self.dtype, [x.extent(0), 1]));
        self.along_rows(
            x,
            &ShaderTensor::new(CallBuffer::Output(0), &y, &[1]),
            x.extent(1),
            &finalise,
        )
    }

    /// Reduces each `part_length` elements of a row of `x` to one of `y`, to which it applies `finalise`.
    fn along_rows(
        &self,
        x: &ShaderTensor,
        y: &ShaderTensor,
        part_length: usize,
        finalise: &Expr,
    ) -> Result<Shader> {
        let mut builder = self.builder(wgsl!("reduce"), x)?;
        let accumulator = self.accumulator;
        builder.store("y", y);
        builder.function("finalise", finalise, &[accumulator], Placement::Isolated)?;
        builder.flag("EMPTY_ROWS", x.extent(1) == 0);
        builder.size("whole_rows", x.extent(0));
        builder.size("part_length", part_length);
        // Not every device can shuffle 64 bits.
        let shuffle_width = if accumulator.size() == 4 {
            self.capabilities.shuffle_width()
        } else {
            1
        };
        let rows = x.extent(0) * y.extent(1);
        let groups = ThreadGroups {
            rows,
            length: part_length,
            passes: 1,
            combiners: &["combine"],
            shuffle_width,
        };
        let steps = part_length.div_ceil(4 * groups.size(x));
        builder.constant("UNROLL", steps.next_power_of_two().min(UNROLL));
        groups.dispatch(builder, x)
    }
}

/// The mean of integers is that of their exact sum. 64 bits hold that for any row, since rows are shorter than 2^31.
fn accumulator(reduction: Reduction, dtype: DType) -> Result<DType> {
    if reduction != Reduction::Mean || !dtype.is_integer() {
        return Ok(shader_type(dtype));
    }
    if dtype.size() == 8 {
        bail!(
            Unsupported,
            "the sum for a mean of {dtype} may not fit 64 bits"
        );
    }
    Ok(DType::I64)
}
