//! Running totals. A long row is cut into parts, and the totals of the parts are scanned in turn.

use kernscope_graph::{Op, Reduction, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Result, TensorType};

use crate::codegen::{
    CallBuffer, LaunchPlan, Shader, ShaderBuilder, ShaderTensor, shader_type, wgsl,
};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;

/// The elements that one thread goes through.
const PART_LENGTH: usize = 64;

pub(crate) fn scan(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let (&Op::Scan(ops::Scan { reduction, axis }), [input]) = (call.op(), call.inputs()) else {
        return Err(wrong_op(call));
    };
    let x = ShaderTensor::rows(CallBuffer::Input(0), input, &[axis])?;
    let y = ShaderTensor::rows(
        CallBuffer::Output(0),
        &Input::dense(&call.outputs()[0]),
        &[axis],
    )?;
    let mut plan = LaunchPlan::default();
    let scanner = Scanner {
        capabilities,
        reduction,
        dtype: input.dtype,
    };
    scanner.add_to(&mut plan, &x, &y)?;
    Ok(plan)
}

/// What all passes of one scan have in common.
struct Scanner<'a> {
    capabilities: &'a Capabilities,
    reduction: Reduction,
    dtype: DType,
}

/// What a pass over the parts stores.
enum ScanPass<'a> {
    /// The total of each part.
    Totals,
    /// Every running total. `carries` has the running totals of the parts, if a row has several.
    Elements { carries: Option<&'a ShaderTensor> },
}

impl Scanner<'_> {
    /// Appends the passes that scan the rows of `x` into `y`.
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
            plan.shaders
                .push(self.shader(x, &totals, ScanPass::Totals)?);
            self.add_to(plan, &totals, &running)?;
            carries = Some(running);
        }
        let pass = ScanPass::Elements {
            carries: carries.as_ref(),
        };
        plan.shaders.push(self.shader(x, y, pass)?);
        Ok(())
    }

    fn shader(&self, x: &ShaderTensor, y: &ShaderTensor, pass: ScanPass<'_>) -> Result<Shader> {
        let rows = x.extent(0);
        let parts = x.extent(1).div_ceil(PART_LENGTH);
        let mut builder = ShaderBuilder::new(self.capabilities, wgsl!("scan"));
        builder.load_vec4("x", x);
        match pass {
            ScanPass::Totals => builder.store("y", y),
            ScanPass::Elements { .. } => builder.store_vec4("y", y),
        }
        if let ScanPass::Elements {
            carries: Some(carries),
        } = pass
        {
            builder.load("carries", carries);
        }
        builder.variable("ONLY_TOTALS", matches!(pass, ScanPass::Totals));
        builder.variable(
            "CARRIES",
            matches!(pass, ScanPass::Elements { carries: Some(_) }),
        );
        builder.reduction(self.reduction, self.dtype)?;
        builder.constant("PART_LENGTH", PART_LENGTH);
        builder.flag("DENSE_ROWS", !x.is_dense_along(0));
        builder.size("rows", rows);
        builder.size("parts", parts);
        builder.size("length", x.extent(1));
        builder.dispatch_threads(rows * parts)
    }
}
