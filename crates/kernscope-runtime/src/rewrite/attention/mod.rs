//! Recognises attention where a model spells it out, and takes into it the kernels that surround it.

mod operands;
mod ranges;
mod reshapes;
mod scores;
mod spelled;
mod transpose;

pub(super) use operands::{absorb_scales, share_heads};
pub(super) use spelled::recognise;
pub(super) use transpose::absorb_transpose;
