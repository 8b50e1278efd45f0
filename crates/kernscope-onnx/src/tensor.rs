//! ONNX's element types, and its ways of storing a tensor's values.

use std::path::Path;

use kernscope_tensor::{
    Bytes, DType, HostTensor, Result, Scalar, Shape, TensorType, bail, bf16, ensure, error, f16,
};
use prost::Message;

use crate::external::ExternalData;
use crate::file::{not_onnx, parse_file};
use crate::proto::TensorProto;

/// ONNX's element types in the order of their codes, which start at one.
const ELEMENT_TYPES: [(&str, Option<DType>); 26] = [
    ("float", Some(DType::F32)),
    ("uint8", Some(DType::U8)),
    ("int8", Some(DType::I8)),
    ("uint16", Some(DType::U16)),
    ("int16", Some(DType::I16)),
    ("int32", Some(DType::I32)),
    ("int64", Some(DType::I64)),
    ("string", None),
    ("bool", Some(DType::Bool)),
    ("float16", Some(DType::F16)),
    ("double", Some(DType::F64)),
    ("uint32", Some(DType::U32)),
    ("uint64", Some(DType::U64)),
    ("complex64", None),
    ("complex128", None),
    ("bfloat16", Some(DType::BF16)),
    ("float8e4m3fn", None),
    ("float8e4m3fnuz", None),
    ("float8e5m2", None),
    ("float8e5m2fnuz", None),
    ("uint4", None),
    ("int4", None),
    ("float4e2m1", None),
    ("float8e8m0", None),
    ("uint2", None),
    ("int2", None),
];

const UINT4: i32 = 21;
const INT4: i32 = 22;
const UINT2: i32 = 25;
const INT2: i32 = 26;

/// Reads a `.pb` file that holds one `TensorProto`, as ONNX's test data does.
///
/// It returns the name that the file gives the tensor, which may be empty, and the tensor.
pub fn read_tensor(path: impl AsRef<Path>) -> Result<(String, HostTensor)> {
    parse_file(path.as_ref(), parse_tensor)
}

/// Like [`read_tensor`], for the contents of such a file.
pub fn parse_tensor(contents: Bytes) -> Result<(String, HostTensor)> {
    match TensorProto::decode(contents.clone()) {
        Ok(proto) if proto.data_type != 0 => {
            decode(&proto, &ExternalData::default()).map(|tensor| (proto.name, tensor))
        }
        Ok(_) => Err(not_onnx("tensor", &contents, "it has no element type")),
        Err(fault) => Err(not_onnx("tensor", &contents, fault)),
    }
}

/// The contents of a `.pb` file that holds one `TensorProto`.
pub fn write_tensor(name: &str, value: &HostTensor) -> Vec<u8> {
    encode(name, value).encode_to_vec()
}

pub(crate) fn encode(name: &str, value: &HostTensor) -> TensorProto {
    TensorProto {
        name: name.to_owned(),
        data_type: code(value.dtype()),
        dims: value.shape().iter().map(|&size| size as i64).collect(),
        raw_data: value.bytes().clone(),
        ..TensorProto::default()
    }
}

/// The code of an element type in ONNX's `DataType`.
pub(crate) fn code(dtype: DType) -> i32 {
    let index = ELEMENT_TYPES
        .iter()
        .position(|&(_, known)| known == Some(dtype));
    index.map_or(0, |index| index as i32 + 1)
}

/// The element type that a code of ONNX's `DataType` stands for.
pub(crate) fn dtype(code: i64) -> Result<DType> {
    ensure!(code > 0, "{code} is not the code of an element type");
    match usize::try_from(code - 1)
        .ok()
        .and_then(|index| ELEMENT_TYPES.get(index))
    {
        Some((_, Some(dtype))) => Ok(*dtype),
        Some((name, None)) => bail!(Unsupported, "the element type {name} is not supported"),
        None => bail!(
            Unsupported,
            "the element type with the code {code} is not supported"
        ),
    }
}

/// The tensor that a message holds. Raw data is shared with the message, not copied.
pub(crate) fn decode(proto: &TensorProto, storage: &ExternalData) -> Result<HostTensor> {
    let ty = TensorType::new(dtype(proto.data_type.into())?, shape(proto)?);
    if proto.data_location != 0 {
        return storage
            .read(&proto.external_data, ty.bytes())?
            .reinterpret(ty);
    }
    if !proto.raw_data.is_empty() {
        return HostTensor::from_bytes(ty, proto.raw_data.clone());
    }
    let halves = proto.int32_data.iter().map(|&bits| bits as u16);
    match ty.dtype {
        DType::F16 => collect(ty, halves.map(f16::from_bits)),
        DType::BF16 => collect(ty, halves.map(bf16::from_bits)),
        DType::F32 => collect(ty, proto.float_data.iter().copied()),
        DType::F64 => collect(ty, proto.double_data.iter().copied()),
        DType::I64 => collect(ty, proto.int64_data.iter().copied()),
        DType::U32 | DType::U64 => collect(ty, proto.uint64_data.iter().copied()),
        _ => collect(ty, proto.int32_data.iter().copied()),
    }
}

/// Like [`decode`], but integers of 2 and 4 bits become bytes. That keeps their values and loses their range.
pub(crate) fn decode_widened(proto: &TensorProto, storage: &ExternalData) -> Result<HostTensor> {
    let Some((bits, dtype)) = narrow_integer(proto.data_type) else {
        return decode(proto, storage);
    };
    let ty = TensorType::new(dtype, shape(proto)?);
    let count = ty.shape.elements();
    let per_byte = 8 / bits;
    let as_bytes = TensorProto {
        data_type: code(DType::U8),
        dims: vec![count.div_ceil(per_byte) as i64],
        ..proto.clone()
    };
    let packed = decode(&as_bytes, storage)?;
    // The first element is in the lowest bits. Moving it to the top and back extends its sign.
    let unpack = |index: usize| {
        let top = packed.bytes()[index / per_byte] << (8 - bits * (1 + index % per_byte));
        if dtype.is_signed() {
            (top.cast_signed() >> (8 - bits)).cast_unsigned()
        } else {
            top >> (8 - bits)
        }
    };
    HostTensor::from_bytes(ty, (0..count).map(unpack).collect::<Vec<_>>())
}

/// The bytes of a tensor that is in external data, as they lie there.
pub(crate) fn external_bytes(proto: &TensorProto, storage: &ExternalData) -> Result<Bytes> {
    let elements = shape(proto)?.elements();
    let size = match narrow_integer(proto.data_type) {
        Some((bits, _)) => elements.div_ceil(8 / bits),
        None => elements * dtype(proto.data_type.into())?.size(),
    };
    Ok(storage.read(&proto.external_data, size)?.bytes().clone())
}

/// For the code of an integer of 2 or 4 bits, that number and the type of a byte that holds it.
fn narrow_integer(code: i32) -> Option<(usize, DType)> {
    match code {
        UINT4 => Some((4, DType::U8)),
        INT4 => Some((4, DType::I8)),
        UINT2 => Some((2, DType::U8)),
        INT2 => Some((2, DType::I8)),
        _ => None,
    }
}

fn shape(proto: &TensorProto) -> Result<Shape> {
    let shape: Result<Shape, _> = proto
        .dims
        .iter()
        .map(|&size| usize::try_from(size))
        .collect();
    let shape =
        shape.map_err(|_| error!(Invalid, "the shape {:?} has a negative size", proto.dims))?;
    shape.check()?;
    Ok(shape)
}

/// A tensor of these values. Their count is checked first, so that a false shape cannot cause a huge allocation.
fn collect(
    ty: TensorType,
    values: impl ExactSizeIterator<Item: Into<Scalar>>,
) -> Result<HostTensor> {
    ensure!(
        values.len() == ty.shape.elements(),
        "{} values do not fill {ty}",
        values.len()
    );
    HostTensor::from_scalars(ty, values)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{self, tensor};

    fn pair(data_type: i32) -> TensorProto {
        TensorProto {
            dims: vec![2],
            data_type,
            ..TensorProto::default()
        }
    }

    #[test]
    fn each_type_is_read_from_its_own_field() {
        let cases = [
            (
                TensorProto {
                    float_data: vec![0.5, -2.0],
                    ..pair(1)
                },
                "f32[2] 0.5 -2",
            ),
            (
                TensorProto {
                    int32_data: vec![-128, 127],
                    ..pair(3)
                },
                "i8[2] -128 127",
            ),
            (
                TensorProto {
                    int32_data: vec![65535, 0],
                    ..pair(4)
                },
                "u16[2] 65535 0",
            ),
            (
                TensorProto {
                    int64_data: vec![i64::MIN, 1],
                    ..pair(7)
                },
                "i64[2] -9223372036854775808 1",
            ),
            (
                TensorProto {
                    int32_data: vec![1, 0],
                    ..pair(9)
                },
                "bool[2] 1 0",
            ),
            (
                TensorProto {
                    int32_data: vec![0x3c00, 0xc000],
                    ..pair(10)
                },
                "f16[2] 1 -2",
            ),
            (
                TensorProto {
                    double_data: vec![0.1, 1e300],
                    ..pair(11)
                },
                "f64[2] 0.1 1e300",
            ),
            (
                TensorProto {
                    uint64_data: vec![u32::MAX.into(), 0],
                    ..pair(12)
                },
                "u32[2] 4294967295 0",
            ),
            (
                TensorProto {
                    uint64_data: vec![u64::MAX, 0],
                    ..pair(13)
                },
                "u64[2] 18446744073709551615 0",
            ),
            (
                TensorProto {
                    int32_data: vec![0x3f80, 0xc000],
                    ..pair(16)
                },
                "bf16[2] 1 -2",
            ),
            (
                TensorProto {
                    raw_data: vec![1, 0, 255, 255].into(),
                    ..pair(5)
                },
                "i16[2] 1 -1",
            ),
            (
                TensorProto {
                    dims: vec![3, 0],
                    ..pair(1)
                },
                "f32[3,0]",
            ),
        ];
        for (proto, expected) in cases {
            assert_eq!(
                decode(&proto, &ExternalData::default()).unwrap(),
                tensor(expected)
            );
        }
    }

    #[test]
    fn narrow_integers_are_weights_only_for_dequantising() {
        let run = |data_type, node: &str| {
            let mut proto =
                fixture::model(25, &["w u8[3] 0 0 0", "scale f32[] 0.5"], &[node], &["y"]);
            let weight = &mut proto.graph.as_mut().unwrap().initializer[0];
            let packed = if data_type < 25 {
                vec![0xe7, 0x08]
            } else {
                vec![0b10_11_01]
            };
            (weight.data_type, weight.raw_data) = (data_type, packed.into());
            fixture::run_proto(&proto, "").map_err(|error| error.to_string())
        };
        for (code, values) in [
            (21, "3.5 7 4"),
            (22, "3.5 -1 -4"),
            (25, "0.5 1.5 1"),
            (26, "0.5 -0.5 -1"),
        ] {
            assert_eq!(
                run(code, "y = DequantizeLinear w scale"),
                Ok(vec![tensor(&format!("f32[3] {values}"))])
            );
        }
        assert_eq!(
            run(22, "y = Identity w").unwrap_err(),
            "initializer 'w': the element type int4 is not supported"
        );
    }

    #[test]
    fn bad_tensors_name_their_fault() {
        let cases = [
            (
                TensorProto {
                    dims: vec![1 << 39],
                    ..pair(1)
                },
                "0 values do not fill f32[549755813888]",
            ),
            (
                TensorProto {
                    dims: vec![-1],
                    ..pair(1)
                },
                "the shape [-1] has a negative size",
            ),
            (
                TensorProto {
                    raw_data: vec![0; 7].into(),
                    ..pair(1)
                },
                "takes 8 bytes, but the data has 7",
            ),
            (
                TensorProto {
                    data_location: 1,
                    ..pair(1)
                },
                "its external data has no location",
            ),
            (pair(17), "the element type float8e4m3fn is not supported"),
            (pair(-1), "-1 is not the code of an element type"),
        ];
        for (proto, fault) in cases {
            let message = decode(&proto, &ExternalData::default())
                .unwrap_err()
                .to_string();
            assert!(message.contains(fault), "{message}");
        }
    }
}
