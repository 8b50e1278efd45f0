//! Generates the function that ends a kernel: it applies an expression to a result, and stores it.

use kernscope_graph::Expr;
use kernscope_tensor::{DType, Result};

use super::access::{coordinates, lanes};
use super::{Placement, ShaderBuilder, ShaderTensor};

/// An expression with its operands, which all have the same coordinates.
pub(crate) struct Epilogue<'a> {
    pub(crate) expr: &'a Expr,
    /// The type of the kernel's own result, which is the expression's input 0.
    pub(crate) dtype: DType,
    /// The expression's other inputs.
    pub(crate) others: Vec<ShaderTensor>,
    pub(crate) output: ShaderTensor,
    pub(crate) placement: Placement,
}

impl ShaderBuilder<'_> {
    /// Defines `finish(coordinates, quad)`.
    pub(crate) fn finish(&mut self, epilogue: &Epilogue<'_>) -> Result<()> {
        self.finish_as("finish", epilogue)
    }

    /// Defines `finish` under another name, for a kernel that has a `finish` of its own.
    pub(crate) fn finish_as(&mut self, name: &str, epilogue: &Epilogue<'_>) -> Result<()> {
        let (at, parameters) = self.declare(epilogue)?;
        self.store_quads("y", &epilogue.output);
        let mut loads = String::new();
        for (index, other) in (1..).zip(&epilogue.others) {
            self.load_quads(&format!("extra{index}"), other);
            loads += &format!("    let q{index} = load_extra{index}({at});\n");
        }
        let rounding = if epilogue.output.native_half {
            "f16"
        } else {
            ""
        };
        let lane = |lane| {
            let args: Vec<_> = (0..=epilogue.others.len())
                .map(|input| format!("q{input}[{lane}]"))
                .collect();
            format!("{rounding}(epilogue({}))", args.join(", "))
        };
        let ty = self.value_type(epilogue.dtype);
        let results = lanes(lane);
        self.emit(format_args!(
            "fn {name}({parameters}, q0: vec4<{ty}>) {{\n{loads}    store_y({at}, vec4({results}));\n}}"
        ));
        Ok(())
    }

    /// Defines the expression as `epilogue`, and returns the coordinates as arguments and as parameters.
    fn declare(
        &mut self,
        Epilogue {
            expr,
            dtype,
            others,
            output,
            placement,
        }: &Epilogue<'_>,
    ) -> Result<(String, String)> {
        let inputs: Vec<_> = [*dtype]
            .into_iter()
            .chain(others.iter().map(|other| other.dtype))
            .collect();
        self.function("epilogue", expr, &inputs, *placement)?;
        Ok((
            coordinates(output.groups.len(), ""),
            coordinates(output.groups.len(), ": u32"),
        ))
    }
}
