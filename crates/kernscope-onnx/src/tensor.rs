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
const ELEMENT_TYPES: [(&str, Option<DType>); 28] = [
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
    ("float8e4m3fn", Some(DType::F8E4M3FN)),
    ("float8e4m3fnuz", Some(DType::F8E4M3FNUZ)),
    ("float8e5m2", Some(DType::F8E5M2)),
    ("float8e5m2fnuz", Some(DType::F8E5M2FNUZ)),
    ("uint4", Some(DType::U4)),
    ("int4", Some(DType::I4)),
    ("float4e2m1", Some(DType::F4E2M1)),
    ("float8e8m0", Some(DType::F8E8M0)),
    ("uint2", Some(DType::U2)),
    ("int2", Some(DType::I2)),
    ("float6e2m3", Some(DType::F6E2M3)),
    ("float6e3m2", Some(DType::F6E3M2)),
];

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
        raw_data: value.to_packed_bytes(),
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
    let ty = TensorType::new(dtype(proto.data_type.into())?, shape(&proto.dims)?);
    if proto.data_location != 0 {
        return storage
            .read(&proto.external_data, ty.packed_bytes())?
            .reinterpret_packed(ty);
    }
    if !proto.raw_data.is_empty() {
        return HostTensor::from_packed_bytes(ty, proto.raw_data.clone());
    }
    let halves = proto.int32_data.iter().map(|&bits| bits as u16);
    let low_bytes = || Bytes::from_iter(proto.int32_data.iter().map(|&bits| bits as u8));
    match ty.dtype {
        // An integer holds one 6-bit float, and one packed byte of any other narrow type.
        DType::F6E2M3 | DType::F6E3M2 => HostTensor::from_bytes(ty, low_bytes()),
        narrow if narrow.is_narrow() => HostTensor::from_packed_bytes(ty, low_bytes()),
        DType::F16 => collect(ty, halves.map(f16::from_bits)),
        DType::BF16 => collect(ty, halves.map(bf16::from_bits)),
        DType::F32 => collect(ty, proto.float_data.iter().copied()),
        DType::F64 => collect(ty, proto.double_data.iter().copied()),
        DType::I64 => collect(ty, proto.int64_data.iter().copied()),
        DType::U32 | DType::U64 => collect(ty, proto.uint64_data.iter().copied()),
        _ => collect(ty, proto.int32_data.iter().copied()),
    }
}

/// The bytes of a tensor that is in external data, as they lie there.
pub(crate) fn external_bytes(proto: &TensorProto, storage: &ExternalData) -> Result<Bytes> {
    Ok(decode(proto, storage)?.to_packed_bytes())
}

pub(crate) fn shape(dims: &[i64]) -> Result<Shape> {
    let shape: Result<Shape, _> = dims.iter().map(|&size| usize::try_from(size)).collect();
    let shape = shape.map_err(|_| error!(Invalid, "the shape {dims:?} has a negative size"))?;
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
    fn narrow_integers_are_packed() {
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
        assert_eq!(run(22, "y = Identity w"), Ok(vec![tensor("i4[3] 7 -2 -8")]));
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
            (pair(14), "the element type complex64 is not supported"),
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
