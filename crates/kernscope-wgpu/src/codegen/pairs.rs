//! 64-bit integers on a device that lacks them, as every browser does.
//!
//! A shader there holds each as a `Pair` of words, and `pairs.wgsl` has its functions under the names that
//! `integers.wgsl` gives them. So loads, stores and expressions differ only in their types. WGSL has no vector of
//! vectors, so a "vec4" of pairs is an array of four.
//!
//! A kernel serves pairs if it takes its types from [`ShaderBuilder::element_alias`], reaches the components of a
//! vec4 by index, and computes through generated functions. One that applies WGSL's operators to elements calls
//! [`ShaderBuilder::computes_with_operators`], and so declines them.

use kernscope_tensor::DType;

use super::ShaderBuilder;
use super::expression::{missing_arithmetic, shader_type};
use crate::device::Capabilities;

/// The WGSL type of one element.
pub(super) const PAIR: &str = "Pair";

/// Whether shaders on this device hold elements of `dtype` as pairs of words.
pub(crate) fn is_in_pairs(capabilities: &Capabilities, dtype: DType) -> bool {
    let has_type = capabilities.features.contains(wgpu::Features::SHADER_INT64);
    matches!(dtype, DType::I64 | DType::U64) && !has_type
}

/// The WGSL type of four elements of the WGSL type `element`.
pub(super) fn vec4_type(element: &str) -> String {
    if element == PAIR {
        format!("array<{PAIR}, 4>")
    } else {
        format!("vec4<{element}>")
    }
}

/// The WGSL function that makes a value of that type from four elements.
pub(super) fn vec4_constructor(element: &str) -> &'static str {
    if element == PAIR { "array" } else { "vec4" }
}

/// Converts `value` between two types of which at least one is a pair. The result is not yet narrowed from the
/// [`shader_type`] of `to`.
pub(super) fn cast(value: &str, from: DType, to: DType) -> String {
    let source = shader_type(from);
    let target = shader_type(to);
    if from.is_float() {
        format!("saturate_{source}_{target}({value})")
    } else if to.is_float() {
        format!("round_{source}_{target}({value})")
    } else if source.size() < target.size() {
        format!("pair_from_{source}({value})")
    } else if source.size() > target.size() {
        format!("bitcast<{target}>({value}.x)")
    } else {
        value.to_owned()
    }
}

impl ShaderBuilder<'_> {
    /// Defines `name` as the WGSL type of an element of `dtype`, and `name` with a 4 after it as that of four.
    pub(crate) fn element_alias(&mut self, name: &str, dtype: DType) {
        let ty = self.value_type(dtype);
        self.alias(name, &ty);
        self.alias(&format!("{name}4"), vec4_type(&ty));
    }

    /// States that the kernel's file applies WGSL's own operators to elements of `dtype`.
    pub(crate) fn computes_with_operators(&mut self, dtype: DType) {
        if let Some(reason) = missing_arithmetic(self.capabilities, dtype) {
            self.refusal.get_or_insert(reason);
        }
    }
}
