//! Offers the built-in kernels to a [`Registry`], which selects one for each call.

mod built_in;
pub(crate) mod chunked;
pub(crate) mod table;
mod unfused;

use std::sync::Arc;

pub(crate) use built_in::BuiltIns;
use chunked::ChunkedKernel;
use kernscope_registry::Registry;
use unfused::UnfusedKernel;

/// All built-in kernels of a device, best first.
pub(crate) fn registry(built_ins: &Arc<BuiltIns>) -> Registry {
    let mut registry = Registry::default();
    registry.add(Arc::new(ChunkedKernel::new(built_ins)));
    built_ins.add_to(&mut registry);
    registry.add(Arc::new(UnfusedKernel::new(built_ins)));
    registry
}

/// The names by which the kernels can be turned off.
pub(crate) fn kernel_names() -> impl Iterator<Item = &'static str> {
    table::KERNELS
        .iter()
        .map(|row| row.name)
        .chain([chunked::NAME])
}
