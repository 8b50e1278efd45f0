//! Generates a load that computes its elements from several tensors.

use kernscope_graph::Expr;
use kernscope_tensor::Result;

use super::access::{coordinates, lanes};
use super::{Placement, ShaderBuilder, ShaderTensor};

impl ShaderBuilder<'_> {
    /// Defines `load_name(coordinates) -> quad` as an expression of operands that have the same coordinates.
    pub(crate) fn load_computed(
        &mut self,
        name: &str,
        expr: &Expr,
        operands: &[ShaderTensor],
        placement: Placement,
    ) -> Result<()> {
        let groups = operands[0].groups.len();
        let dtypes = Vec::from_iter(operands.iter().map(|x| x.dtype));
        self.function(&format!("compute_{name}"), expr, &dtypes, placement)?;
        let mut loads = String::new();
        for (index, operand) in operands.iter().enumerate() {
            self.load_quads(&format!("{name}{index}"), operand);
            loads += &format!(
                "    let q{index} = load_{name}{index}({});\n",
                coordinates(groups, "")
            );
        }
        let lane = |lane| {
            let args: Vec<_> = (0..operands.len())
                .map(|index| format!("q{index}[{lane}]"))
                .collect();
            format!("compute_{name}({})", args.join(", "))
        };
        let ty = self.value_type(expr.types(&dtypes)?.1);
        let parameters = coordinates(groups, ": u32");
        self.emit(format_args!(
            "fn load_{name}({parameters}) -> vec4<{ty}> {{\n{loads}    return vec4({});\n}}",
            lanes(lane)
        ));
        Ok(())
    }
}
