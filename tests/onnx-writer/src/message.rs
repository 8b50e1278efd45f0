//! Protobuf's wire format, without a schema. The other modules hold the tags of `onnx.proto`.

use prost::encoding::{bytes, float, int64};

/// An encoded message. Each method appends one field.
#[derive(Clone, Default)]
pub(crate) struct Message(pub(crate) Vec<u8>);

impl Message {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) fn int(mut self, tag: u32, value: i64) -> Self {
        int64::encode(tag, &value, &mut self.0);
        self
    }

    pub(crate) fn float(mut self, tag: u32, value: f32) -> Self {
        float::encode(tag, &value, &mut self.0);
        self
    }

    /// Appends bytes or text.
    pub(crate) fn bytes(self, tag: u32, value: impl AsRef<[u8]>) -> Self {
        self.nested(tag, Self(value.as_ref().to_vec()))
    }

    pub(crate) fn nested(mut self, tag: u32, value: Self) -> Self {
        bytes::encode(tag, &value.0, &mut self.0);
        self
    }
}
