//! Generates the functions through which kernels read and write tensors.
//!
//! Each takes one coordinate per group of its [`ShaderTensor`]. A *quad* is four neighbours along the last
//! coordinate, from a multiple of four. Its first element must exist; past the end, its other lanes read as
//! anything and are not written. Types narrower than 32 bits are packed into words, so no device feature is
//! needed for them.

use kernscope_tensor::DType;

use super::ShaderBuilder;
use super::tensor::{Quads, ShaderTensor};

/// `c0, c1` for two groups, or with a suffix `c0: u32, c1: u32`.
pub(super) fn coordinates(groups: usize, suffix: &str) -> String {
    (0..groups)
        .map(|group| format!("c{group}{suffix}"))
        .collect::<Vec<_>>()
        .join(", ")
}

pub(super) fn lanes(lane: impl Fn(usize) -> String) -> String {
    (0..4).map(lane).collect::<Vec<_>>().join(", ")
}

/// The pieces of text that all of an operand's functions share.
struct Spelling {
    /// The type in which the shader holds an element.
    value: String,
    /// The width of an element, if several share a word.
    packed_bits: Option<usize>,
    parameters: String,
    /// The arguments before the last coordinate, each followed by a comma.
    leading: String,
    last: String,
    address: String,
}

impl ShaderBuilder<'_> {
    /// Defines `load_name(coordinates) -> value`.
    pub(crate) fn load(&mut self, name: &str, operand: &ShaderTensor) {
        self.load_one(&format!("load_{name}"), name, operand);
    }

    /// Defines `load_name(coordinates) -> quad`.
    pub(crate) fn load_quads(&mut self, name: &str, operand: &ShaderTensor) {
        let Spelling {
            value,
            packed_bits,
            parameters,
            leading,
            last,
            address,
        } = match operand.quads() {
            Quads::Aligned => self.spell(name, operand),
            _ => self.load_one(&format!("one_of_{name}"), name, operand),
        };
        let body = match operand.quads() {
            Quads::Repeated => format!("return vec4(one_of_{name}({leading}{last}));"),
            Quads::Scattered => {
                let end = self.size(
                    format_args!("{name}_end"),
                    operand.extent(operand.groups.len() - 1),
                );
                let lane =
                    |lane| format!("one_of_{name}({leading}min({last} + {lane}u, {end} - 1u))");
                format!("return vec4({});", lanes(lane))
            }
            Quads::Aligned => {
                self.bind(
                    name,
                    operand.buffer,
                    false,
                    &quad_type(&value, packed_bits),
                    operand.bytes,
                );
                let stored = format!("{name}[({address}) / 4u]");
                let lane = |lane| format!("from_{}(bits[{lane}])", operand.dtype);
                match (packed_bits, operand.dtype) {
                    (None, _) => format!("return {stored};"),
                    (_, DType::F16) => format!("return from_f16_quad({stored});"),
                    (Some(bits), _) => {
                        format!(
                            "let bits = split_{bits}({stored});\n    return vec4({});",
                            lanes(lane)
                        )
                    }
                }
            }
        };
        self.emit(format_args!(
            "fn load_{name}({parameters}) -> vec4<{value}> {{\n    {body}\n}}"
        ));
    }

    /// Defines `store_name(coordinates, value)`.
    pub(crate) fn store(&mut self, name: &str, operand: &ShaderTensor) {
        self.store_one(&format!("store_{name}"), name, operand);
    }

    /// Defines `store_name(coordinates, quad)`.
    pub(crate) fn store_quads(&mut self, name: &str, operand: &ShaderTensor) {
        let (spelling, body) = if operand.quads() == Quads::Aligned {
            let spelling = self.spell(name, operand);
            self.bind(
                name,
                operand.buffer,
                true,
                &quad_type(&spelling.value, spelling.packed_bits),
                operand.bytes,
            );
            let lane = |lane| format!("to_{}(quad[{lane}])", operand.dtype);
            let stored = match (spelling.packed_bits, operand.dtype) {
                (None, _) => "quad".to_owned(),
                (_, DType::F16) => "to_f16_quad(quad)".to_owned(),
                (Some(bits), _) => format!("join_{bits}(vec4({}))", lanes(lane)),
            };
            let body = format!("    {name}[({}) / 4u] = {stored};\n", spelling.address);
            (spelling, body)
        } else {
            let spelling = self.store_one(&format!("one_to_{name}"), name, operand);
            let Spelling { leading, last, .. } = &spelling;
            let end = self.size(
                format_args!("{name}_end"),
                operand.extent(operand.groups.len() - 1),
            );
            let lane = |lane| {
                format!(
                    "    if {last} + {lane}u < {end} {{ one_to_{name}({leading}{last} + {lane}u, quad[{lane}]); }}\n"
                )
            };
            let body = (0..4).map(lane).collect();
            (spelling, body)
        };
        let Spelling {
            parameters, value, ..
        } = spelling;
        self.emit(format_args!(
            "fn store_{name}({parameters}, quad: vec4<{value}>) {{\n{body}}}"
        ));
    }

    fn load_one(&mut self, function: &str, name: &str, operand: &ShaderTensor) -> Spelling {
        let spelling = self.spell(name, operand);
        let Spelling {
            value,
            packed_bits,
            parameters,
            address,
            ..
        } = &spelling;
        self.bind(
            name,
            operand.buffer,
            false,
            packed_bits.map_or(value, |_| "u32"),
            operand.bytes,
        );
        let element = packed_bits.map_or(format!("{name}[at]"), |bits| {
let dtype = operand.dtype;
let per_word = 32 / bits;
            format!(
                "from_{dtype}(extractBits({name}[at / {per_word}u], at % {per_word}u * {bits}u, {bits}u))"
            )
        });
        self.emit(format_args!(
            "fn {function}({parameters}) -> {value} {{\n    let at = {address};\n    return {element};\n}}"
        ));
        spelling
    }

    fn store_one(&mut self, function: &str, name: &str, operand: &ShaderTensor) -> Spelling {
        let spelling = self.spell(name, operand);
        let Spelling {
            value,
            packed_bits,
            parameters,
            address,
            ..
        } = &spelling;
        let (element, write) = match packed_bits {
            None => (value.as_str(), format!("{name}[at] = value;")),
            Some(_) if operand.dtype == DType::F16 && self.native_halves() => {
                self.text.binds_halves = true;
                ("f16", format!("{name}[at] = f16(value);"))
            }
            // Other threads own the rest of a word, so only atomics can change a part of it.
            Some(bits) => {
                let dtype = operand.dtype;
                let per_word = 32 / bits;
                let mask = (1 << bits) - 1;
                let write = format!(
                    "let shift = at % {per_word}u * {bits}u;\n    \
                     atomicAnd(&{name}[at / {per_word}u], ~({mask}u << shift));\n    \
                     atomicOr(&{name}[at / {per_word}u], to_{dtype}(value) << shift);"
                );
                ("atomic<u32>", write)
            }
        };
        self.bind(name, operand.buffer, true, element, operand.bytes);
        self.emit(format_args!(
            "fn {function}({parameters}, value: {value}) {{\n    let at = {address};\n    {write}\n}}"
        ));
        spelling
    }

    fn spell(&mut self, name: &str, operand: &ShaderTensor) -> Spelling {
        let groups = operand.groups.len();
        let size = operand.dtype.size();
        Spelling {
            value: if operand.native_half {
                "f16".to_owned()
            } else {
                self.value_type(operand.dtype)
            },
            packed_bits: (size < 4 && !operand.native_half).then_some(8 * size),
            parameters: coordinates(groups, ": u32"),
            leading: (0..groups - 1).map(|group| format!("c{group}, ")).collect(),
            last: format!("c{}", groups - 1),
            address: self.address(name, operand),
        }
    }

    /// The index of an element in its buffer. Only what the layout needs is computed, so a dense tensor
    /// costs no division. Negative strides work because the sum wraps.
    fn address(&mut self, name: &str, operand: &ShaderTensor) -> String {
        let mut terms = Vec::new();
        if operand.offset > 0 {
            terms.push(self.size(format_args!("{name}_offset"), operand.offset));
        }
        for (group, runs) in operand.groups.iter().enumerate() {
            for (index, run) in runs.iter().enumerate().filter(|(_, run)| run.stride != 0) {
                let mut term = format!("c{group}");
                let inner = &runs[index + 1..];
                if !inner.is_empty() {
                    let period = inner.iter().map(|run| run.size).product();
                    term += &format!(
                        " / {}",
                        self.size(format_args!("{name}_period{group}_{index}"), period)
                    );
                }
                if index > 0 {
                    term += &format!(
                        " % {}",
                        self.size(format_args!("{name}_size{group}_{index}"), run.size)
                    );
                }
                if run.stride != 1 {
                    term += &format!(
                        " * {}",
                        self.word(
                            format_args!("{name}_stride{group}_{index}"),
                            run.stride as u32
                        )
                    );
                }
                terms.push(term);
            }
        }
        if terms.is_empty() {
            "0u".to_owned()
        } else {
            terms.join(" + ")
        }
    }
}

fn quad_type(value: &str, packed_bits: Option<usize>) -> String {
    match packed_bits {
        None => format!("vec4<{value}>"),
        Some(8) => "u32".to_owned(),
        Some(_) => "vec2<u32>".to_owned(),
    }
}
