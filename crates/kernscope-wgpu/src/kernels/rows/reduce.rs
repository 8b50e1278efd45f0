//! Reductions, in one stage or two.

use kernscope_graph::{Arg, Expr, Function, Op, Reduction};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Layout, Result, Scalar, TensorType, bail};

use super::{Teams, as_rows};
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
/// The quads that a thread loads at once.
const BURST: usize = 8;

/// What the stages of one reduction have in common.
struct Stages<'a> {
    capabilities: &'a Capabilities,
    reduction: Reduction,
    dtype: DType,
    /// The type in which elements are combined, and in which the first of two stages stores its results.
    accumulator: DType,
    /// The input, as one row for each element of the result.
    x: ShaderTensor,
}

pub(crate) fn reduce(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let stages = Stages::new(capabilities, call)?;
    let rows = stages.x.extent(0);
    let length = stages.x.extent(1);
    if length <= PART_LENGTH {
        return Ok(stages.last(&stages.x)?.into());
    }
    let parts = TensorType::new(stages.accumulator, [rows, length.div_ceil(PART_LENGTH)]);
    let partial = ShaderTensor::new(CallBuffer::Scratch(0), &Input::dense(&parts), &[1]);
    let shaders = vec![
        stages.along_rows(&stages.x, &partial, PART_LENGTH, &Expr::IDENTITY)?,
        stages.last(&partial)?,
    ];
    Ok(LaunchPlan {
        shaders,
        scratch: vec![parts.bytes()],
        ..LaunchPlan::default()
    })
}

/// For a reduction in which neighbours in memory belong to different results.
pub(crate) fn reduce_columns(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (Op::Reduce { axes, .. }, [input]) = (call.op(), call.inputs()) else {
        return Err(wrong_op(call));
    };
    let stages = Stages::new(capabilities, call)?;
    let columns = stages.x.extent(0);
    let length = stages.x.extent(1);
    if !stages.x.is_dense_along(0) || columns < 32 || length < 4 * COLUMN_PART_LENGTH {
        bail!(
            Unsupported,
            "it takes many long columns that are neighbours in memory"
        );
    }
    let parts = length.div_ceil(COLUMN_PART_LENGTH);
    let quads = columns.div_ceil(4);
    let wide = stages.accumulator;
    let partial = Input::new(
        wide,
        Layout::contiguous([parts, 4 * quads]).slice(1, 0, columns, 1)?,
    );
    let kept: Vec<_> = (0..input.shape().rank())
        .filter(|axis| !axes.contains(axis))
        .collect();

    let mut source = stages.source(
        wgsl!("columns"),
        &as_rows(CallBuffer::Input(0), input, &kept)?,
    )?;
    source.store_quads(
        "y",
        &ShaderTensor::new(CallBuffer::Scratch(0), &partial, &[1]),
    );
    source.constant("BURST", BURST);
    source.size("quads", quads);
    source.size("length", length);
    source.size("part_length", COLUMN_PART_LENGTH);
    let shaders = vec![
        source.dispatch_threads(parts * quads)?,
        stages.last(&as_rows(CallBuffer::Scratch(0), &partial, &[0])?)?,
    ];
    Ok(LaunchPlan {
        shaders,
        scratch: vec![parts * 4 * quads * wide.size()],
        ..LaunchPlan::default()
    })
}

impl<'a> Stages<'a> {
    fn new(capabilities: &'a Capabilities, call: &Call) -> Result<Self> {
        let (
            &Op::Reduce {
                reduction,
                ref axes,
                ..
            },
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
            x: as_rows(CallBuffer::Input(0), input, axes)?,
        })
    }

    fn source(&self, file: WgslFile, x: &ShaderTensor) -> Result<ShaderBuilder<'a>> {
        let mut source = ShaderBuilder::new(self.capabilities, file);
        source.include(wgsl!("quads"));
        if shader_type(x.dtype) == self.accumulator {
            source.load_quads("x", x);
        } else {
            let widen = Expr::unary(Function::Cast(self.accumulator));
            source.load_computed("x", &widen, std::slice::from_ref(x), Placement::Isolated)?;
        }
        source.alias("Partial", self.accumulator);
        // An integer mean is the one reduction whose elements must not wrap to their own type.
        let combined = match self.reduction {
            Reduction::Mean => self.accumulator,
            _ => self.dtype,
        };
        source.reduction(self.reduction, combined)?;
        Ok(source)
    }

    /// Reduces whole rows into the output.
    fn last(&self, x: &ShaderTensor) -> Result<Shader> {
        let mut conclusion = Expr::IDENTITY;
        if self.reduction == Reduction::Mean {
            let count = Scalar::Int(self.x.extent(1) as i128);
            conclusion = conclusion.then(Function::Div, Arg::Constant(count, self.accumulator));
        }
        if self.accumulator != shader_type(self.dtype) {
            conclusion = Expr::unary(Function::Cast(self.dtype)).after(conclusion);
        }
        let y = Input::dense(&TensorType::new(self.dtype, [x.extent(0), 1]));
        self.along_rows(
            x,
            &ShaderTensor::new(CallBuffer::Output(0), &y, &[1]),
            x.extent(1),
            &conclusion,
        )
    }

    fn along_rows(
        &self,
        x: &ShaderTensor,
        y: &ShaderTensor,
        part_length: usize,
        conclusion: &Expr,
    ) -> Result<Shader> {
        let mut source = self.source(wgsl!("reduce"), x)?;
        let wide = self.accumulator;
        source.store("y", y);
        source.function("conclude", conclusion, &[wide], Placement::Isolated)?;
        source.flag("EMPTY_ROWS", x.extent(1) == 0);
        source.size("whole_rows", x.extent(0));
        source.size("part_length", part_length);
        let shuffle_width = if wide.size() == 4 {
            self.capabilities.shuffle_width()
        } else {
            1
        };
        let rows = x.extent(0) * y.extent(1);
        let teams = Teams {
            rows,
            length: part_length,
            passes: 1,
            combiners: &["combine"],
            shuffle_width,
        };
        source.constant(
            "BURST",
            part_length
                .div_ceil(4 * teams.size(x))
                .next_power_of_two()
                .min(BURST),
        );
        teams.dispatch(source, x)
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
