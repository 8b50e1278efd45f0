//! Generates a load that computes its elements from several tensors.

use kernscope_graph::Expr;
use kernscope_tensor::Result;

use super::access::{comma_separated, coordinate_arguments, coordinate_parameters, vec4_of};
use super::pairs::vec4_type;
use super::{Placement, ShaderBuilder, ShaderTensor};

impl ShaderBuilder<'_> {
    /// Defines `load_<name>(coordinates) -> vec4` as an expression of tensors that have the same coordinates.
    pub(crate) fn load_computed(
        &mut self,
        name: &str,
        expr: &Expr,
        inputs: &[ShaderTensor],
        placement: Placement,
    ) -> Result<()> {
        let dtypes: Vec<_> = inputs.iter().map(|input| input.dtype).collect();
        self.function(&format!("compute_{name}"), expr, &dtypes, placement)?;

        let coordinates = coordinate_arguments(&inputs[0]);
        let mut loads = String::new();
        for (index, input) in inputs.iter().enumerate() {
            self.load_vec4(&format!("{name}{index}"), input);
            loads += &format!("    let in{index} = load_{name}{index}({coordinates});\n");
        }
        let (_, result_type) = expr.types(&dtypes)?;
        let ty = self.value_type(result_type);
        let results = vec4_of(&ty, |component| {
            let args = comma_separated(inputs.len(), |index| format!("in{index}[{component}]"));
            format!("compute_{name}({args})")
        });
        let vec4 = vec4_type(&ty);
        let parameters = coordinate_parameters(&inputs[0]);
        self.emit(format_args!(
            "fn load_{name}({parameters}) -> {vec4} {{\n{loads}    return {results};\n}}"
        ));
        Ok(())
    }
}
