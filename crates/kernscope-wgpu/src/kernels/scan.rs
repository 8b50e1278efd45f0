//! Running totals. A long row is cut into parts, and the totals of the parts are scanned in turn.

use kernscope_graph::{Op, Reduction};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Result, TensorType};

use crate::codegen::{
    CallBuffer, LaunchPlan, Shader, ShaderBuilder, ShaderTensor, shader_type, wgsl,
};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;
use crate::kernels::rows::as_rows;

/// The elements that one thread goes through.
const PART_LENGTH: usize = 64;

pub(crate) fn scan(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (&Op::Scan { reduction, axis }, [input]) = (call.op(), call.inputs()) else {
        return Err(wrong_op(call));
    };
    let x = as_rows(CallBuffer::Input(0), input, &[axis])?;
    let y = as_rows(
        CallBuffer::Output(0),
        &Input::dense(&call.outputs()[0]),
        &[axis],
    )?;
    let mut plan = LaunchPlan::default();
    Scan {
        capabilities,
        reduction,
        dtype: input.dtype,
    }
    .add_to(&mut plan, &x, &y)?;
    Ok(plan)
}

struct Scan<'a> {
    capabilities: &'a Capabilities,
    reduction: Reduction,
    dtype: DType,
}

/// What a pass over the parts stores.
enum Pass<'a> {
    Totals,
    Elements { carries: Option<&'a ShaderTensor> },
}

impl Scan<'_> {
    fn add_to(&self, plan: &mut LaunchPlan, x: &ShaderTensor, y: &ShaderTensor) -> Result<()> {
        let parts = TensorType::new(
            shader_type(self.dtype),
            [x.extent(0), x.extent(1).div_ceil(PART_LENGTH)],
        );
        let mut carries = None;
        if parts.shape[1] > 1 {
            let mut matrix =
                || ShaderTensor::new(plan.add_scratch(parts.bytes()), &Input::dense(&parts), &[1]);
            let totals = matrix();
            let running = matrix();
            plan.shaders.push(self.shader(x, &totals, Pass::Totals)?);
            self.add_to(plan, &totals, &running)?;
            carries = Some(running);
        }
        plan.shaders.push(self.shader(
            x,
            y,
            Pass::Elements {
                carries: carries.as_ref(),
            },
        )?);
        Ok(())
    }

    fn shader(&self, x: &ShaderTensor, y: &ShaderTensor, pass: Pass<'_>) -> Result<Shader> {
        let rows = x.extent(0);
        let parts = x.extent(1).div_ceil(PART_LENGTH);
        let mut source = ShaderBuilder::new(self.capabilities, wgsl!("scan"));
        source.load_quads("x", x);
        match pass {
            Pass::Totals => source.store("y", y),
            Pass::Elements { .. } => source.store_quads("y", y),
        }
        if let Pass::Elements {
            carries: Some(carries),
        } = pass
        {
            source.load("carries", carries);
        }
        source.variable("TOTALS", matches!(pass, Pass::Totals));
        source.variable(
            "CARRIES",
            matches!(pass, Pass::Elements { carries: Some(_) }),
        );
        source.reduction(self.reduction, self.dtype)?;
        source.constant("PART_LENGTH", PART_LENGTH);
        source.flag("DENSE_ROWS", !x.is_dense_along(0));
        source.size("rows", rows);
        source.size("parts", parts);
        source.size("length", x.extent(1));
        source.dispatch_threads(rows * parts)
    }
}
