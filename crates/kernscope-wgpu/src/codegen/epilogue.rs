//! Generates the function that ends a kernel: it applies an expression to a result, and stores it.

use kernscope_graph::Expr;
use kernscope_tensor::{DType, Result};

use super::access::{comma_separated, coordinate_arguments, coordinate_parameters, vec4_of};
use super::pairs::vec4_type;
use super::{Placement, ShaderBuilder, ShaderTensor};

/// An epilogue with the tensors that it reads and writes, which all have the same coordinates.
pub(crate) struct BoundEpilogue<'a> {
    pub(crate) expr: &'a Expr,
    /// The type of the kernel's own result, which is the expression's input 0.
    pub(crate) dtype: DType,
    /// The expression's other inputs.
    pub(crate) others: Vec<ShaderTensor>,
    pub(crate) output: ShaderTensor,
    pub(crate) placement: Placement,
}

impl ShaderBuilder<'_> {
    /// Defines `store_with_epilogue(coordinates, vec4)`.
    ///
    /// Its two halves are there too, for a kernel that starts the loads of several vec4s before it stores one:
    /// `apply_epilogue(coordinates, vec4)` gives `Results`, and `store_results(coordinates, Results)` stores them.
    pub(crate) fn epilogue(&mut self, epilogue: &BoundEpilogue<'_>) -> Result<()> {
        self.epilogue_with_prefix("", epilogue)
    }

    /// Defines those functions with a prefix to their names, for a kernel that wraps them.
    pub(crate) fn epilogue_with_prefix(
        &mut self,
        prefix: &str,
        epilogue: &BoundEpilogue<'_>,
    ) -> Result<()> {
        let mut dtypes = vec![epilogue.dtype];
        dtypes.extend(epilogue.others.iter().map(|other| other.dtype));
        self.function("epilogue", epilogue.expr, &dtypes, epilogue.placement)?;
        self.store_vec4("y", &epilogue.output);

        let coordinates = coordinate_arguments(&epilogue.output);
        let mut loads = String::new();
        for (index, other) in (1..).zip(&epilogue.others) {
            self.load_vec4(&format!("extra{index}"), other);
            loads += &format!("    let in{index} = load_extra{index}({coordinates});\n");
        }
        let result_type = self.element_type(&epilogue.output);
        let results = vec4_of(&result_type, |component| {
            let args = comma_separated(dtypes.len(), |index| format!("in{index}[{component}]"));
            if epilogue.output.native_half {
                format!("f16(epilogue({args}))")
            } else {
                format!("epilogue({args})")
            }
        });
        let vec4 = vec4_type(&self.value_type(epilogue.dtype));
        let parameters = coordinate_parameters(&epilogue.output);
        self.alias("Results", vec4_type(&result_type));
        self.emit(format_args!(
            "fn {prefix}apply_epilogue({parameters}, in0: {vec4}) -> Results {{\n{loads}    return {results};\n}}"
        ));
        self.emit(format_args!(
            "fn {prefix}store_results({parameters}, results: Results) {{\n    store_y({coordinates}, results);\n}}"
        ));
        self.emit(format_args!(
            "fn {prefix}store_with_epilogue({parameters}, in0: {vec4}) {{\n    \
             store_y({coordinates}, {prefix}apply_epilogue({coordinates}, in0));\n}}"
        ));
        Ok(())
    }
}
