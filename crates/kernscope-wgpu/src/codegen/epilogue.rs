//! Generates the function that ends a kernel: it applies an expression to a result, and stores it.

use kernscope_graph::Expr;
use kernscope_tensor::{DType, Result};

use super::access::{comma_separated, coordinate_arguments, coordinate_parameters, vec4_of};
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
    pub(crate) fn epilogue(&mut self, epilogue: &BoundEpilogue<'_>) -> Result<()> {
        self.epilogue_named("store_with_epilogue", epilogue)
    }

    /// Defines that function under another name, for a kernel that wraps it.
    pub(crate) fn epilogue_named(
        &mut self,
        name: &str,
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
        let results = vec4_of(|component| {
            let args = comma_separated(dtypes.len(), |index| format!("in{index}[{component}]"));
            if epilogue.output.native_half {
                format!("f16(epilogue({args}))")
            } else {
                format!("epilogue({args})")
            }
        });
        let ty = self.value_type(epilogue.dtype);
        let parameters = coordinate_parameters(&epilogue.output);
        self.emit(format_args!(
            "fn {name}({parameters}, in0: vec4<{ty}>) {{\n{loads}    store_y({coordinates}, {results});\n}}"
        ));
        Ok(())
    }
}
