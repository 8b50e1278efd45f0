//! What an implementer of [`Builder`] needs of tensors, and their users do not.

use std::any::Any;
use std::sync::Arc;

use kernscope_tensor::TensorType;

use super::{Builder, Inner, Tensor};

/// Makes a tensor that belongs to `builder`, and carries the builder's own `handle`.
pub fn tensor(ty: TensorType, builder: Arc<dyn Builder>, handle: impl Any + Send + Sync) -> Tensor {
    Tensor(Arc::new(Inner {
        ty,
        builder,
        handle,
    }))
}

/// The handle that a tensor carries, if it belongs to `builder`.
pub fn handle<'t, Handle: Any>(tensor: &'t Tensor, builder: &dyn Builder) -> Option<&'t Handle> {
    if !std::ptr::addr_eq(Arc::as_ptr(&tensor.0.builder), builder) {
        return None;
    }
    tensor.0.handle.downcast_ref()
}

/// A number that the tensor's clones share, and that no other tensor has while one of them lives.
pub fn identity(tensor: &Tensor) -> usize {
    Arc::as_ptr(&tensor.0).addr()
}

/// Whether the tensor is a placeholder inside a function that is being recorded.
pub fn is_recorded(tensor: &Tensor) -> bool {
    tensor.0.builder.records()
}
