//! Generates WGSL for scalar expressions.
//!
//! A [`Function`] is the WGSL function of its name and type, such as `gelu_f32`, in `floats.wgsl`,
//! `doubles.wgsl`, `integers.wgsl` or `pairs.wgsl`.

use kernscope_graph::{Arg, Expr, Function, Reduction};
use kernscope_tensor::{DType, Result, Scalar};

use super::pairs::{self, PAIR, is_in_pairs};
use super::{Placement, ShaderBuilder, barriers, subnormals, wgsl};
use crate::device::Capabilities;

/// The type in which a shader holds an element. It prints as its name in WGSL, where the device has it. A boolean
/// is 0 or 1.
pub(crate) fn shader_type(dtype: DType) -> DType {
    match dtype {
        DType::I2 | DType::I4 | DType::I8 | DType::I16 => DType::I32,
        DType::U2 | DType::U4 | DType::U8 | DType::U16 | DType::Bool => DType::U32,
        other => other.arithmetic(),
    }
}

/// Why WGSL's operators do not take `dtype` on this device, if that is so.
pub(crate) fn missing_arithmetic(capabilities: &Capabilities, dtype: DType) -> Option<String> {
    let features = capabilities.features;
    let is_supported = match shader_type(dtype) {
        DType::I64 | DType::U64 => features.contains(wgpu::Features::SHADER_INT64),
        DType::F64 => features.contains(wgpu::Features::SHADER_INT64 | wgpu::Features::SHADER_F64),
        other => other.size() == 4,
    };
    (!is_supported).then(|| format!("there is no {dtype} arithmetic on this device"))
}

impl ShaderBuilder<'_> {
    /// The WGSL type for elements of `dtype`. The functions on that type become available.
    pub(crate) fn value_type(&mut self, dtype: DType) -> String {
        if is_in_pairs(self.capabilities, dtype) {
            self.text.has_pairs = true;
            return PAIR.to_owned();
        }
        self.computes_with_operators(dtype);
        let ty = shader_type(dtype);
        if ty.is_integer() {
            self.text.integer_types.insert(ty.to_string());
        }
        self.text.has_narrow_types |= dtype.is_narrow();
        self.text.native_halves |= dtype == DType::F16 && self.native_halves();
        self.text.has_doubles |= ty == DType::F64;
        ty.to_string()
    }

    /// States that the kernel's file computes on elements of `dtype` as `f32`.
    pub(crate) fn computes_in_f32(&mut self, dtype: DType) {
        self.require(shader_type(dtype) == DType::F32, || {
            format!("it has no {dtype} arithmetic")
        });
    }

    /// Defines `name(a, b)` as one function of two values of `dtype`.
    pub(crate) fn binary(&mut self, name: &str, function: Function, dtype: DType) -> Result<()> {
        let expr = Expr::IDENTITY.then(function, Arg::Input(1));
        self.function(name, &expr, &[dtype; 2], Placement::Isolated)
    }

    /// Defines the types Partial and Partial4 for a reduction of `dtype`, the functions of `partials.wgsl`, and:
    ///
    /// - `combine(a, b)`.
    /// - `neutral()`, the result for no elements.
    /// - `padding_for(element)`, a value that leaves unchanged a reduction in which `element` takes part. For a
    ///   maximum or a minimum that is the element itself, so that finite inputs never meet an infinity.
    pub(crate) fn reduction(&mut self, reduction: Reduction, dtype: DType) -> Result<()> {
        let ty = self.value_type(dtype);
        self.element_alias("Partial", dtype);
        self.include(wgsl!("partials"));
        let neutral = self.parameter(reduction.identity(dtype), dtype);
        let padding = match reduction {
            Reduction::Max | Reduction::Min => "element",
            _ => "neutral()",
        };
        self.emit(format_args!(
            "fn neutral() -> {ty} {{\n    return {neutral};\n}}"
        ));
        self.emit(format_args!(
            "fn padding_for(element: {ty}) -> {ty} {{\n    return {padding};\n}}"
        ));
        self.binary("combine", reduction.function(), dtype)
    }

    /// Makes the functions of `subnormals.wgsl` available to the kernel's file.
    pub(crate) fn use_subnormal_functions(&mut self) {
        self.text.keeps_subnormals = true;
    }

    /// Defines `inverse_deviation(variance)`, which is `1 / sqrt(variance + epsilon)`.
    pub(crate) fn inverse_deviation(&mut self, epsilon: Scalar) {
        let parameter = self.parameter(epsilon, DType::F32);
        let value = if subnormals::is_subnormal(epsilon) {
            self.use_subnormal_functions();
            format!("1.0 / gradual_sqrt_f32(gradual_add_f32(variance, {parameter}))")
        } else {
            format!("inverseSqrt(variance + {parameter})")
        };
        self.emit(format_args!(
            "fn inverse_deviation(variance: f32) -> f32 {{\n    return {value};\n}}"
        ));
    }

    /// Defines a function that takes one value for each input of the expression.
    pub(crate) fn function(
        &mut self,
        name: &str,
        expr: &Expr,
        inputs: &[DType],
        placement: Placement,
    ) -> Result<()> {
        let (term_types, result_type) = expr.types(inputs)?;
        let keeps_subnormals = subnormals::terms_that_keep_them(expr, placement);

        let mut parameters = Vec::new();
        let mut input_values = Vec::new();
        for (index, &dtype) in inputs.iter().enumerate() {
            parameters.push(format!("input{index}: {}", self.value_type(dtype)));
            // An input may be a sum that has outgrown its type.
            input_values.push(wrap_integer(format!("input{index}"), dtype));
        }

        let mut body = String::new();
        if placement == Placement::Epilogue && !expr.terms().is_empty() && inputs[0].is_float() {
            let hidden = self.opaque("input0", inputs[0]);
            body += &format!("    let computed = {hidden};\n");
            input_values[0] = "computed".to_owned();
        }
        for (index, (term, &dtype)) in expr.terms().iter().zip(&term_types).enumerate() {
            let mut args = Vec::new();
            for arg in &term.args {
                args.push(self.argument(arg, &input_values));
            }
            if dtype.is_float() && barriers::hides_second_argument(term) {
                args[1] = self.opaque(&args[1], dtype);
            }
            // The last argument has the type that the function works on, even for a selection.
            let arg_type = term.args[args.len() - 1].dtype(inputs, &term_types)?;
            let arg_wgsl_type = self.value_type(arg_type);
            let result_wgsl_type = self.value_type(dtype);
            let involves_pair = arg_wgsl_type == PAIR || result_wgsl_type == PAIR;

            let mut value = match term.function {
                Function::Cast(DType::Bool) => {
                    let test = self.callee(Function::NotEqual, arg_type, keeps_subnormals[index]);
                    format!("{test}({}, {arg_wgsl_type}(0))", args[0])
                }
                Function::Cast(target) if involves_pair => {
                    as_if_stored(pairs::cast(&args[0], arg_type, target), target)
                }
                Function::Cast(target) => cast(&args[0], arg_type, target),
                Function::Not if arg_type == DType::Bool => format!("1u - {}", args[0]),
                function => {
                    let callee = self.callee(function, arg_type, keeps_subnormals[index]);
                    wrap_integer(format!("{callee}({})", args.join(", ")), dtype)
                }
            };
            if dtype.is_float() && barriers::hides_term(expr, index, placement) {
                value = self.opaque(&value, dtype);
            }
            body += &format!("    let term{index} = {value};\n");
        }

        let parameters = parameters.join(", ");
        let ty = self.value_type(result_type);
        let result = self.argument(&expr.result(), &input_values);
        self.emit(format_args!(
            "fn {name}({parameters}) -> {ty} {{\n{body}    return {result};\n}}"
        ));
        Ok(())
    }

    /// The name of the WGSL function that computes `function` on arguments of `dtype`.
    fn callee(&mut self, function: Function, dtype: DType, keeps_subnormals: bool) -> String {
        let name = format!("{}_{}", function.name().to_lowercase(), shader_type(dtype));
        let gradual = format!("gradual_{name}");
        // A subnormal `f16` is a normal `f32`.
        let can_be_flushed = matches!(dtype, DType::F32 | DType::BF16);
        if keeps_subnormals && can_be_flushed && wgsl!("subnormals").defines(&gradual) {
            self.use_subnormal_functions();
            return gradual;
        }
        self.require(
            dtype != DType::F64 || wgsl!("doubles").defines(&name),
            || format!("there is no {} in f64 arithmetic", function.name()),
        );
        name
    }

    /// The float `value` behind an optimisation barrier that no other value in the shader shares.
    fn opaque(&mut self, value: &str, dtype: DType) -> String {
        self.barriers += 1;
        format!("opaque_{}({value}, {}u)", shader_type(dtype), self.barriers)
    }

    fn argument(&mut self, arg: &Arg, input_values: &[String]) -> String {
        match *arg {
            Arg::Input(index) => input_values[index].clone(),
            Arg::Term(index) => format!("term{index}"),
            Arg::Constant(value, dtype) => self.parameter(value, dtype),
        }
    }

    /// Passes a constant at run time, and returns the WGSL that reads it.
    fn parameter(&mut self, value: Scalar, dtype: DType) -> String {
        let ty = self.value_type(dtype);
        let bits = value.cast(dtype.arithmetic()).to_bits(shader_type(dtype));
        let low = self.word(format!("value{}", self.parameters.len()), bits as u32);
        if dtype.size() < 8 {
            return format!("bitcast<{ty}>({low})");
        }
        let high = self.word(
            format!("value{}", self.parameters.len()),
            (bits >> 32) as u32,
        );
        if ty == PAIR {
            return format!("{PAIR}({low}, {high})");
        }
        format!("bitcast<{ty}>(u64({low}) | (u64({high}) << 32u))")
    }
}

/// Wraps an integer into the range of its type, which may be narrower than the shader's.
fn wrap_integer(value: String, dtype: DType) -> String {
    if dtype.is_integer() {
        as_if_stored(value, dtype)
    } else {
        value
    }
}

/// The value as it would be after a store and a load.
fn as_if_stored(value: String, dtype: DType) -> String {
    if dtype.size() < 4 {
        format!("from_{dtype}(to_{dtype}({value}))")
    } else {
        value
    }
}

/// A conversion to a type of number.
fn cast(value: &str, from: DType, to: DType) -> String {
    let source = shader_type(from);
    let target = shader_type(to);
    if to.is_float() {
        return as_if_stored(format!("{target}({value})"), to);
    }
    if from.is_float() {
        let saturated = format!("saturate_{source}_{target}({value})");
        if to == target {
            return saturated;
        }
        let (least, greatest) = to.range();
        return format!("clamp({saturated}, {target}({least}), {target}({greatest}))");
    }
    // The width changes first, so that the source's sign decides how it is extended.
    let sign = if source.is_signed() { 'i' } else { 'u' };
    let width = 8 * target.size();
    as_if_stored(format!("bitcast<{target}>({sign}{width}({value}))"), to)
}
