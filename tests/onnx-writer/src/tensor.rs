//! Tensors, their types, and the notation for both.

use kernscope_tensor::{DType, HostTensor, Scalar, Shape, TensorType};

use crate::message::Message;

// The fields of `TensorProto`.
const DIMS: u32 = 1;
const DATA_TYPE: u32 = 2;
const NAME: u32 = 8;
const RAW_DATA: u32 = 9;
const EXTERNAL_DATA: u32 = 13;
const DATA_LOCATION: u32 = 14;

// The fields of `StringStringEntryProto`.
const KEY: u32 = 1;
const VALUE: u32 = 2;

/// Each element type with its value of `TensorProto.DataType`.
const TYPE_CODES: [(DType, i64); 25] = [
    (DType::F32, 1),
    (DType::U8, 2),
    (DType::I8, 3),
    (DType::U16, 4),
    (DType::I16, 5),
    (DType::I32, 6),
    (DType::I64, 7),
    (DType::Bool, 9),
    (DType::F16, 10),
    (DType::F64, 11),
    (DType::U32, 12),
    (DType::U64, 13),
    (DType::BF16, 16),
    (DType::F8E4M3FN, 17),
    (DType::F8E4M3FNUZ, 18),
    (DType::F8E5M2, 19),
    (DType::F8E5M2FNUZ, 20),
    (DType::U4, 21),
    (DType::I4, 22),
    (DType::F4E2M1, 23),
    (DType::F8E8M0, 24),
    (DType::U2, 25),
    (DType::I2, 26),
    (DType::F6E2M3, 27),
    (DType::F6E3M2, 28),
];

/// A `TensorProto`: a weight, the value of an attribute, or the contents of a `.pb` file.
#[derive(Clone)]
pub struct TensorWriter(pub(crate) Message);

impl TensorWriter {
    /// A tensor with these contents.
    pub fn new(name: &str, value: &HostTensor) -> Self {
        let dims: Vec<_> = value.shape().iter().map(|&size| size as i64).collect();
        Self::without_data(name, value.dtype(), &dims).raw_data(&value.to_packed_bytes())
    }

    /// The tensor that is written as `w f32[2,1] 0.5 3`.
    pub fn parse(text: &str) -> Self {
        let (name, value) = text
            .split_once(' ')
            .expect("a tensor has a name and a type");
        Self::new(name, &parse_tensor(value))
    }

    /// A tensor whose data is still to be given. Its sizes need not be valid.
    pub fn without_data(name: &str, dtype: DType, dims: &[i64]) -> Self {
        let mut message = Message::new();
        for &size in dims {
            message = message.int(DIMS, size);
        }
        Self(message.int(DATA_TYPE, type_code(dtype)).bytes(NAME, name))
    }

    /// Gives the tensor its elements as bytes.
    pub fn raw_data(self, bytes: &[u8]) -> Self {
        Self(self.0.bytes(RAW_DATA, bytes))
    }

    /// Puts the tensor's elements in another file. The keys are `location`, `offset` and `length`.
    pub fn external_data(self, entries: &[(&str, &str)]) -> Self {
        const EXTERNAL: i64 = 1;
        let mut message = self.0;
        for (key, value) in entries {
            let entry = Message::new().bytes(KEY, key).bytes(VALUE, value);
            message = message.nested(EXTERNAL_DATA, entry);
        }
        Self(message.int(DATA_LOCATION, EXTERNAL))
    }

    /// The contents of a `.pb` file that holds the tensor.
    pub fn file(self) -> Vec<u8> {
        self.0.0
    }
}

/// The tensor that is written as `f32[2,1] 0.5 3`, or with colons for the spaces.
pub fn parse_tensor(text: &str) -> HostTensor {
    let mut words = text.split([' ', ':']);
    let ty = parse_type(words.next().unwrap_or_default());
    let is_float = ty.dtype.is_float();
    let elements = words.map(|word| match word.parse() {
        // Going through a float would round large integers.
        Ok(integer) if !is_float => Scalar::Int(integer),
        _ => Scalar::Float(word.parse().expect("an element is a number")),
    });
    HostTensor::from_scalars(ty, elements).expect("the elements fill the shape")
}

/// The type that is written as `f32[2,1]`.
pub fn parse_type(text: &str) -> TensorType {
    let (dtype, sizes) = split_type(text);
    let shape: Shape = sizes
        .map(|size| size.parse().expect("a size is a number"))
        .collect();
    TensorType::new(dtype, shape)
}

/// Splits `f32[batch,2]` into the element type and the text of each size.
pub(crate) fn split_type(text: &str) -> (DType, impl Iterator<Item = &str>) {
    let (name, sizes) = text
        .split_once('[')
        .expect("a type has a shape in brackets");
    let known = TYPE_CODES
        .iter()
        .find(|(dtype, _)| dtype.to_string() == name);
    let &(dtype, _) = known.expect("the element type exists");
    (dtype, sizes.trim_end_matches(']').split_terminator(','))
}

pub(crate) fn type_code(dtype: DType) -> i64 {
    let known = TYPE_CODES.iter().find(|(other, _)| *other == dtype);
    let &(_, code) = known.expect("ONNX has every element type");
    code
}
