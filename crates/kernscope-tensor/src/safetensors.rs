//! The safetensors format.

use std::collections::BTreeMap;

use ::safetensors::tensor::{Dtype, SafeTensors, TensorView};
use bytes::Bytes;

use crate::{DType, HostTensor, Result, TensorType, bail, ensure, error};

/// Each element type, with the format's name for it.
const TYPES: [(DType, Dtype); 19] = [
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::Bool, Dtype::BOOL),
    (DType::F8E4M3FN, Dtype::F8_E4M3),
    (DType::F8E4M3FNUZ, Dtype::F8_E4M3FNUZ),
    (DType::F8E5M2, Dtype::F8_E5M2),
    (DType::F8E5M2FNUZ, Dtype::F8_E5M2FNUZ),
    (DType::F8E8M0, Dtype::F8_E8M0),
    (DType::F4E2M1, Dtype::F4),
];

/// Reads the tensors in a file's contents, sorted by name. They share those bytes.
pub fn read(contents: impl Into<Bytes>) -> Result<Vec<(String, HostTensor)>> {
    let contents = contents.into();
    let file = SafeTensors::deserialize(&contents)
        .map_err(|why| error!(Invalid, "not a safetensors file: {why}"))?;
    let mut views = file.tensors();
    views.sort_by(|(first, _), (second, _)| first.cmp(second));

    let mut tensors = Vec::new();
    for (name, view) in views {
        let Some(&(dtype, _)) = TYPES.iter().find(|(_, stored)| *stored == view.dtype()) else {
            bail!(
                Unsupported,
                "tensor '{}' has the type {}",
                name.escape_debug(),
                view.dtype()
            );
        };
        let ty = TensorType::new(dtype, view.shape());
        let tensor = HostTensor::from_packed_bytes(ty, contents.slice_ref(view.data()))?;
        tensors.push((name, tensor));
    }
    Ok(tensors)
}

/// Returns the contents of a file that holds the named tensors.
pub fn write(tensors: &[(impl AsRef<str>, HostTensor)]) -> Result<Vec<u8>> {
    let unwritable = |why| error!(Invalid, "cannot write safetensors: {why}");
    let contents: Vec<_> = tensors
        .iter()
        .map(|(_, tensor)| tensor.to_packed_bytes())
        .collect();
    let mut views = BTreeMap::new();
    for ((name, tensor), bytes) in tensors.iter().zip(&contents) {
        let Some(&(_, stored)) = TYPES.iter().find(|(dtype, _)| *dtype == tensor.dtype()) else {
            bail!(Unsupported, "safetensors has no {}", tensor.dtype());
        };
        let view = TensorView::new(stored, tensor.shape().to_vec(), bytes).map_err(unwritable)?;
        let name = name.as_ref();
        ensure!(
            views.insert(name, view).is_none(),
            "two tensors are named '{}'",
            name.escape_debug()
        );
    }
    ::safetensors::serialize(views, None).map_err(unwritable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_survives_a_round_trip() {
        let ramp = HostTensor::new(&[0_u8, 1, 2, 3, 4, 5], [2, 3]).unwrap();
        let mut tensors = TYPES.map(|(dtype, _)| (dtype.to_string(), ramp.cast(dtype).unwrap()));
        tensors.sort_by(|a, b| a.0.cmp(&b.0));
        let saved = write(&tensors).unwrap();
        assert!(read(saved[..saved.len() - 1].to_vec()).is_err());
        assert_eq!(read(saved).unwrap(), tensors);
    }
}
