//! Generates the functions through which kernels read and write tensors.
//!
//! Each function takes one coordinate for each axis group of its [`ShaderTensor`], and moves one element or one
//! vec4. A vec4 is four neighbours along the last coordinate, starting at a multiple of four. Its first element must
//! exist. Components past the end read as anything, and writing them changes no element.
//!
//! Types narrower than 32 bits are packed into words, so no device feature is needed for them.

use kernscope_tensor::DType;

use super::ShaderBuilder;
use super::pairs::{PAIR, vec4_constructor, vec4_type};
use super::tensor::{ShaderTensor, Vec4Layout};

/// The coordinates of a tensor as arguments, such as `c0, c1`.
pub(super) fn coordinate_arguments(tensor: &ShaderTensor) -> String {
    comma_separated(tensor.groups.len(), |group| format!("c{group}"))
}

/// The coordinates of a tensor as parameters, such as `c0: u32, c1: u32`.
pub(super) fn coordinate_parameters(tensor: &ShaderTensor) -> String {
    comma_separated(tensor.groups.len(), |group| format!("c{group}: u32"))
}

/// A vec4 of the expression that `component` gives for each index, which has the WGSL type `element`.
pub(super) fn vec4_of(element: &str, component: impl Fn(usize) -> String) -> String {
    let constructor = vec4_constructor(element);
    format!("{constructor}({})", comma_separated(4, component))
}

pub(super) fn comma_separated(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(", ")
}

impl ShaderBuilder<'_> {
    /// Defines `load_<name>(coordinates) -> value`.
    pub(crate) fn load(&mut self, name: &str, tensor: &ShaderTensor) {
        self.load_element(&format!("load_{name}"), name, tensor);
    }

    /// Defines `store_<name>(coordinates, value)`.
    pub(crate) fn store(&mut self, name: &str, tensor: &ShaderTensor) {
        self.store_element(&format!("store_{name}"), name, tensor);
    }

    /// Defines `load_<name>(coordinates) -> vec4`.
    pub(crate) fn load_vec4(&mut self, name: &str, tensor: &ShaderTensor) {
        let ty = self.element_type(tensor);
        let load_one = format!("load_one_{name}");
        let body = match tensor.vec4_layout() {
            Vec4Layout::Aligned => {
                let address = self.address(name, tensor);
                // NVIDIA's compiler repacks a `vec4<f16>` as soon as it is loaded, and so waits for each load.
                let stored_type = if tensor.native_half {
                    "vec2<u32>".to_owned()
                } else {
                    stored_vec4_type(&ty, tensor)
                };
                self.bind_readable(name, tensor.buffer, &stored_type, tensor.bytes);
                let stored = format!("{name}[({address}) / 4u]");
                match tensor.packed_bits() {
                    None if tensor.native_half => format!("return bitcast<vec4<f16>>({stored});"),
                    None => format!("return {stored};"),
                    Some(_) if tensor.dtype == DType::F16 => {
                        format!("return from_f16_vec4({stored});")
                    }
                    Some(width) => {
                        let values =
                            vec4_of(&ty, |at| format!("from_{}(bits[{at}])", tensor.dtype));
                        format!("let bits = split_{width}({stored});\n    return {values};")
                    }
                }
            }
            Vec4Layout::Broadcast => {
                self.load_element(&load_one, name, tensor);
                let value = format!("{load_one}({})", coordinate_arguments(tensor));
                if ty == PAIR {
                    format!("let value = {value};\n    return array(value, value, value, value);")
                } else {
                    format!("return vec4({value});")
                }
            }
            Vec4Layout::Scattered => {
                self.load_element(&load_one, name, tensor);
                let (leading, last) = split_last_coordinate(tensor);
                let end = self.end_of_last_coordinate(name, tensor);
                let values = vec4_of(&ty, |at| {
                    format!("{load_one}({leading}min({last} + {at}u, {end} - 1u))")
                });
                format!("return {values};")
            }
        };
        let parameters = coordinate_parameters(tensor);
        let vec4 = vec4_type(&ty);
        self.emit(format_args!(
            "fn load_{name}({parameters}) -> {vec4} {{\n    {body}\n}}"
        ));
    }

    /// Defines `store_<name>(coordinates, vec4)`.
    pub(crate) fn store_vec4(&mut self, name: &str, tensor: &ShaderTensor) {
        let ty = self.element_type(tensor);
        let mut body = String::new();
        if tensor.vec4_layout() == Vec4Layout::Aligned {
            let address = self.address(name, tensor);
            self.bind_writable(
                name,
                tensor.buffer,
                &stored_vec4_type(&ty, tensor),
                tensor.bytes,
            );
            let stored = match tensor.packed_bits() {
                None => "values".to_owned(),
                Some(_) if tensor.dtype == DType::F16 => "to_f16_vec4(values)".to_owned(),
                Some(width) => {
                    let bits = vec4_of("u32", |at| format!("to_{}(values[{at}])", tensor.dtype));
                    format!("join_{width}({bits})")
                }
            };
            body += &format!("    {name}[({address}) / 4u] = {stored};\n");
        } else {
            let store_one = format!("store_one_{name}");
            self.store_element(&store_one, name, tensor);
            let (leading, last) = split_last_coordinate(tensor);
            let end = self.end_of_last_coordinate(name, tensor);
            for at in 0..4 {
                let store = format!("{store_one}({leading}{last} + {at}u, values[{at}]);");
                body += &format!("    if {last} + {at}u < {end} {{ {store} }}\n");
            }
        }
        let parameters = coordinate_parameters(tensor);
        let vec4 = vec4_type(&ty);
        self.emit(format_args!(
            "fn store_{name}({parameters}, values: {vec4}) {{\n{body}}}"
        ));
    }

    /// Binds the tensor as `name`, and defines `function(coordinates) -> value`.
    fn load_element(&mut self, function: &str, name: &str, tensor: &ShaderTensor) {
        let ty = self.element_type(tensor);
        let address = self.address(name, tensor);
        let (stored_type, value) = match tensor.packed_bits() {
            None => (ty.as_str(), format!("{name}[at]")),
            Some(_) if tensor.dtype == DType::F16 && self.native_halves() => {
                self.text.binds_halves = true;
                ("f16", format!("f32({name}[at])"))
            }
            Some(width) => {
                let per_word = 32 / width;
                let word = format!("{name}[at / {per_word}u]");
                let bits = format!("extractBits({word}, at % {per_word}u * {width}u, {width}u)");
                ("u32", format!("from_{}({bits})", tensor.dtype))
            }
        };
        self.bind_readable(name, tensor.buffer, stored_type, tensor.bytes);
        let parameters = coordinate_parameters(tensor);
        self.emit(format_args!(
            "fn {function}({parameters}) -> {ty} {{\n    let at = {address};\n    return {value};\n}}"
        ));
    }

    /// Binds the tensor as `name`, and defines `function(coordinates, value)`.
    fn store_element(&mut self, function: &str, name: &str, tensor: &ShaderTensor) {
        let ty = self.element_type(tensor);
        let address = self.address(name, tensor);
        let (stored_type, write) = match tensor.packed_bits() {
            None => (ty.as_str(), format!("{name}[at] = value;")),
            Some(_) if tensor.dtype == DType::F16 && self.native_halves() => {
                self.text.binds_halves = true;
                ("f16", format!("{name}[at] = f16(value);"))
            }
            // Other threads own the rest of a word, so only atomics can change a part of it.
            Some(width) => {
                let dtype = tensor.dtype;
                let per_word = 32 / width;
                let mask = (1 << width) - 1;
                let write = format!(
                    "let shift = at % {per_word}u * {width}u;\n    \
                     atomicAnd(&{name}[at / {per_word}u], ~({mask}u << shift));\n    \
                     atomicOr(&{name}[at / {per_word}u], to_{dtype}(value) << shift);"
                );
                ("atomic<u32>", write)
            }
        };
        self.bind_writable(name, tensor.buffer, stored_type, tensor.bytes);
        let parameters = coordinate_parameters(tensor);
        self.emit(format_args!(
            "fn {function}({parameters}, value: {ty}) {{\n    let at = {address};\n    {write}\n}}"
        ));
    }

    /// The WGSL type in which the shader holds an element of the tensor.
    pub(super) fn element_type(&mut self, tensor: &ShaderTensor) -> String {
        if tensor.native_half {
            "f16".to_owned()
        } else {
            self.value_type(tensor.dtype)
        }
    }

    fn end_of_last_coordinate(&mut self, name: &str, tensor: &ShaderTensor) -> String {
        self.size(
            format!("{name}_end"),
            tensor.extent(tensor.groups.len() - 1),
        )
    }

    /// The WGSL for the index of an element in its buffer. Only what the layout needs is computed, so a dense
    /// tensor costs no division. Negative strides work because the sum wraps.
    fn address(&mut self, name: &str, tensor: &ShaderTensor) -> String {
        let mut summands = Vec::new();
        if tensor.offset > 0 {
            summands.push(self.size(format!("{name}_offset"), tensor.offset));
        }
        for (group, axes) in tensor.groups.iter().enumerate() {
            for (index, axis) in axes.iter().enumerate() {
                if axis.stride == 0 {
                    continue;
                }
                let mut summand = format!("c{group}");
                let inner_axes = &axes[index + 1..];
                if !inner_axes.is_empty() {
                    let period = inner_axes.iter().map(|axis| axis.size).product();
                    let period = self.size(format!("{name}_period{group}_{index}"), period);
                    summand += &format!(" / {period}");
                }
                if index > 0 {
                    let size = self.size(format!("{name}_size{group}_{index}"), axis.size);
                    summand += &format!(" % {size}");
                }
                if axis.stride != 1 {
                    let stride =
                        self.word(format!("{name}_stride{group}_{index}"), axis.stride as u32);
                    summand += &format!(" * {stride}");
                }
                summands.push(summand);
            }
        }
        if summands.is_empty() {
            "0u".to_owned()
        } else {
            summands.join(" + ")
        }
    }
}

/// The arguments before the last coordinate, each followed by a comma, and the last coordinate.
fn split_last_coordinate(tensor: &ShaderTensor) -> (String, String) {
    let last = tensor.groups.len() - 1;
    let leading = (0..last).map(|group| format!("c{group}, ")).collect();
    (leading, format!("c{last}"))
}

/// The WGSL type of four aligned elements in the tensor's buffer.
fn stored_vec4_type(element_type: &str, tensor: &ShaderTensor) -> String {
    match tensor.packed_bits() {
        None => vec4_type(element_type),
        Some(8) => "u32".to_owned(),
        Some(_) => "vec2<u32>".to_owned(),
    }
}
