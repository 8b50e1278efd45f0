//! Generates WGSL for scalar expressions.
//!
//! A [`Function`] is the WGSL function of its name and type, such as `gelu_f32`, in `floats.wgsl`,
//! `doubles.wgsl` or `integers.wgsl`.

use kernscope_graph::{Arg, Expr, Function, Reduction};
use kernscope_tensor::{DType, Result, Scalar};

use super::{ShaderBuilder, wgsl};
use crate::device::Capabilities;

/// The type in which a shader holds an element. It prints as its name in WGSL. A boolean is 0 or 1.
pub(crate) fn shader_type(dtype: DType) -> DType {
    match dtype {
        DType::I8 | DType::I16 => DType::I32,
        DType::U8 | DType::U16 | DType::Bool => DType::U32,
        other => other.arithmetic(),
    }
}

/// Why no shader on this device can compute on `dtype`, if that is so.
pub(crate) fn missing_arithmetic(capabilities: &Capabilities, dtype: DType) -> Option<String> {
    let features = capabilities.features;
    let known = match shader_type(dtype) {
        DType::I64 | DType::U64 => features.contains(wgpu::Features::SHADER_INT64),
        DType::F64 => features.contains(wgpu::Features::SHADER_INT64 | wgpu::Features::SHADER_F64),
        other => other.size() == 4,
    };
    (!known).then(|| format!("there is no {dtype} arithmetic on this device"))
}

impl ShaderBuilder<'_> {
    /// The WGSL type for elements of `dtype`. The functions on that type become available.
    pub(crate) fn value_type(&mut self, dtype: DType) -> String {
        let shader_type = shader_type(dtype);
        self.refusal = self
            .refusal
            .take()
            .or_else(|| missing_arithmetic(self.capabilities, dtype));
        if shader_type.is_integer() {
            self.text.integer_types.insert(shader_type.to_string());
        }
        self.text.native_halves |= dtype == DType::F16 && self.native_halves();
        self.text.has_doubles |= shader_type == DType::F64;
        shader_type.to_string()
    }

    /// States that the kernel's file computes on elements of `dtype` as `f32`.
    pub(crate) fn computes_in_f32(&mut self, dtype: DType) {
        self.require(shader_type(dtype) == DType::F32, || {
            format!("it has no {dtype} arithmetic")
        });
    }

    /// Defines `name() -> value`, for a value that is passed at run time.
    pub(crate) fn scalar(&mut self, name: &str, value: Scalar, dtype: DType) {
        let ty = self.value_type(dtype);
        let value = self.parameter(value, dtype);
        self.emit(format_args!(
            "fn {name}() -> {ty} {{\n    return {value};\n}}"
        ));
    }

    /// Defines `name(a, b)` as one function of two values of `dtype`.
    pub(crate) fn binary(&mut self, name: &str, function: Function, dtype: DType) -> Result<()> {
        self.function(
            name,
            &Expr::IDENTITY.then(function, Arg::Input(1)),
            &[dtype; 2],
        )
    }

    /// Defines `combine(a, b)` and `neutral()` for a reduction of `dtype`.
    pub(crate) fn monoid(&mut self, reduction: Reduction, dtype: DType) -> Result<()> {
        let (combine, neutral) = reduction.monoid(dtype);
        self.scalar("neutral", neutral, dtype);
        self.binary("combine", combine, dtype)
    }

    /// Defines a function that takes one value for each input of the expression.
    pub(crate) fn function(&mut self, name: &str, expr: &Expr, inputs: &[DType]) -> Result<()> {
        let (types, result) = expr.types(inputs)?;
        let mut body = String::new();
        for (index, (term, &dtype)) in expr.terms().iter().zip(&types).enumerate() {
            let args: Vec<_> = term
                .args
                .iter()
                .map(|arg| self.argument(arg, inputs))
                .collect();
            // The last argument has the type that the function works on, even for a selection.
            let on = term.args[args.len() - 1].dtype(inputs, &types)?;
            let ty = self.value_type(on);
            let _ = self.value_type(dtype);
            let value = match term.function {
                Function::Cast(target) => cast(&args[0], on, target),
                Function::Not if on == DType::Bool => format!("1u - {}", args[0]),
                function => {
                    let name = format!("{}_{ty}", function.name().to_lowercase());
                    let exists =
                        on != DType::F64 || wgsl!("doubles").1.contains(&format!("fn {name}("));
                    self.require(exists, || {
                        format!("there is no {} in f64 arithmetic", function.name())
                    });
                    wrap(format!("{name}({})", args.join(", ")), dtype)
                }
            };
            body += &format!("    let t{index} = {value};\n");
        }
        let parameters = inputs
            .iter()
            .enumerate()
            .map(|(at, &dtype)| format!("a{at}: {}", self.value_type(dtype)));
        let parameters = parameters.collect::<Vec<_>>().join(", ");
        let ty = self.value_type(result);
        let value = self.argument(&expr.result(), inputs);
        self.emit(format_args!(
            "fn {name}({parameters}) -> {ty} {{\n{body}    return {value};\n}}"
        ));
        Ok(())
    }

    fn argument(&mut self, arg: &Arg, inputs: &[DType]) -> String {
        match *arg {
            // An input may be a sum that has outgrown its type.
            Arg::Input(index) => wrap(format!("a{index}"), inputs[index]),
            Arg::Term(index) => format!("t{index}"),
            Arg::Constant(value, dtype) => self.parameter(value, dtype),
        }
    }

    fn parameter(&mut self, value: Scalar, dtype: DType) -> String {
        let ty = self.value_type(dtype);
        let bits = value.cast(dtype.arithmetic()).to_bits(shader_type(dtype));
        let mut word =
            |bits: u64| self.word(format!("value{}", self.parameters.len()), bits as u32);
        match dtype.size() {
            8 => format!(
                "bitcast<{ty}>(u64({}) | (u64({}) << 32u))",
                word(bits),
                word(bits >> 32)
            ),
            _ => format!("bitcast<{ty}>({})", word(bits)),
        }
    }
}

/// Wraps a narrow integer into its type's range.
fn wrap(value: String, dtype: DType) -> String {
    if dtype.is_integer() {
        narrow(value, dtype)
    } else {
        value
    }
}

/// The value as it would be after a store and a load.
fn narrow(value: String, dtype: DType) -> String {
    if dtype.size() < 4 {
        format!("from_{dtype}(to_{dtype}({value}))")
    } else {
        value
    }
}

fn cast(value: &str, from: DType, to: DType) -> String {
    let source = shader_type(from);
    let target = shader_type(to);
    match to {
        DType::Bool => format!("notequal_{source}({value}, {source}(0))"),
        _ if to.is_float() => narrow(format!("{target}({value})"), to),
        _ if from.is_float() && to == target => format!("saturate_{source}_{target}({value})"),
        _ if from.is_float() => {
            let (least, greatest) = to.range();
            format!(
                "clamp(saturate_{source}_{target}({value}), {target}({least}), {target}({greatest}))"
            )
        }
        // The width changes first, so that the source's sign decides how it is extended.
        _ => {
            let resized = format!(
                "{}{}",
                if source.is_signed() { 'i' } else { 'u' },
                8 * target.size()
            );
            narrow(format!("bitcast<{target}>({resized}({value}))"), to)
        }
    }
}
