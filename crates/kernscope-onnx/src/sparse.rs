//! Sparse initializers and constants, which are made dense on loading.

use kernscope_tensor::{HostTensor, Result, Shape, TensorType, bail, ensure, error, room_for};

use crate::external::ExternalData;
use crate::proto::{ModelProto, SparseTensorProto};
use crate::tensor::{decode, dtype, shape};

/// What all the sparse tensors of a model may take when they are dense. A few bytes of a file can ask for any size.
const MAX_DENSE_BYTES: u64 = 2 << 30;

/// Refuses a model whose sparse tensors would be too large, before any of them is made dense.
pub(crate) fn check_dense_size(model: &ModelProto) -> Result<()> {
    let mut graphs = Vec::from_iter(&model.graph);
    let mut attributes = Vec::new();
    for function in &model.functions {
        attributes.extend(&function.attribute_proto);
        attributes.extend(function.node.iter().flat_map(|node| &node.attribute));
    }
    let mut tensors = Vec::new();
    while !graphs.is_empty() || !attributes.is_empty() {
        for graph in graphs.drain(..) {
            tensors.extend(&graph.sparse_initializer);
            attributes.extend(graph.node.iter().flat_map(|node| &node.attribute));
        }
        for attribute in attributes.drain(..) {
            tensors.extend(attribute.sparse_tensor.as_deref());
            graphs.extend(&attribute.g);
        }
    }

    let mut total = 0;
    for tensor in tensors {
        // A tensor that has no type gets its error when it is decoded.
        let Ok(ty) = dense_type(tensor) else { continue };
        total += ty.bytes() as u64;
        if total > MAX_DENSE_BYTES {
            bail!(
                Unsupported,
                "with '{}', which is {ty}, its sparse tensors are past the limit of 2 GiB when dense",
                name(tensor).escape_debug()
            );
        }
    }
    Ok(())
}

/// The name of a sparse initializer is that of its values.
pub(crate) fn name(proto: &SparseTensorProto) -> &str {
    proto.values.as_ref().map_or("", |values| &values.name)
}

/// The type that the tensor has when it is dense.
fn dense_type(proto: &SparseTensorProto) -> Result<TensorType> {
    let code = proto.values.as_ref().map_or(0, |values| values.data_type);
    Ok(TensorType::new(dtype(code.into())?, shape(&proto.dims)?))
}

/// The tensor with zeros wherever it lists no value. Of two values for one place, the later counts.
pub(crate) fn densify(proto: &SparseTensorProto, storage: &ExternalData) -> Result<HostTensor> {
    let ty = dense_type(proto)?;
    let (Some(values), Some(indices)) = (&proto.values, &proto.indices) else {
        bail!(Invalid, "it is sparse, but lacks its values or its indices");
    };
    let values = decode(values, storage)?;
    let indices = decode(indices, storage)?;
    let count = values.shape().elements();
    let indexed_shape = indexed_shape(&indices, count, &ty.shape)?;

    let size = ty.dtype.size();
    let mut dense = room_for(ty.bytes())?;
    dense.resize(ty.bytes(), 0);
    let mut coordinates = indices.scalars();
    for value in values.bytes().chunks(size) {
        let mut position = 0;
        for (&length, coordinate) in indexed_shape.iter().zip(&mut coordinates) {
            let inside = usize::try_from(coordinate.to_i128()).ok();
            let inside = inside
                .filter(|&at| at < length)
                .ok_or_else(|| error!(Invalid, "the index {coordinate} is outside {ty}"))?;
            position = position * length + inside;
        }
        dense[position * size..][..size].copy_from_slice(value);
    }
    HostTensor::from_bytes(ty, dense)
}

/// The shape that the indices count through: each value has either its coordinates, or one index into all elements.
fn indexed_shape(indices: &HostTensor, count: usize, dense: &Shape) -> Result<Shape> {
    let is_flat = indices.shape()[..] == [count];
    let has_coordinates = indices.shape()[..] == [count, dense.rank()];
    ensure!(
        indices.dtype().is_integer() && (is_flat || has_coordinates),
        "the indices {} do not place {count} values in the shape {dense}",
        indices.ty()
    );
    Ok(if is_flat {
        Shape::from([dense.elements()])
    } else {
        dense.clone()
    })
}

#[cfg(test)]
mod tests {
    use crate::fixture::{model, run_proto, tensor};
    use crate::proto::{AttributeProto, AttributeType, SparseTensorProto};
    use crate::tensor::encode;

    /// What the tensor gives as an initializer, which must be what it gives as a `Constant`.
    fn dense(values: &str, indices: &str, dims: &[i64]) -> Result<String, String> {
        let sparse = SparseTensorProto {
            values: Some(encode("w", &tensor(values))),
            indices: Some(encode("", &tensor(indices))),
            dims: dims.to_vec(),
        };
        let mut initializer = model(17, &[], &["y = Identity w"], &["y"]);
        let graph = initializer.graph.as_mut().unwrap();
        graph.sparse_initializer.push(sparse.clone());
        let mut constant = model(17, &[], &["y = Constant"], &["y"]);
        constant.graph.as_mut().unwrap().node[0].attribute = vec![AttributeProto {
            name: "sparse_value".into(),
            r#type: AttributeType::SparseTensor.into(),
            sparse_tensor: Some(sparse.into()),
            ..AttributeProto::default()
        }];

        let outputs = run_proto(&initializer, "");
        assert_eq!(outputs.clone().ok(), run_proto(&constant, "").ok());
        let values = outputs.map_err(|error| error.to_string())?.remove(0);
        Ok(values.scalars().map(|value| value.to_string()).collect())
    }

    #[test]
    fn values_go_where_their_indices_say() {
        for indices in ["i64[2] 5 1", "i8[2,2] 1 2 0 1"] {
            assert_eq!(dense("i16[2] 7 8", indices, &[2, 3]).unwrap(), "080007");
        }
        assert_eq!(dense("u4[0]", "i64[0]", &[3]).unwrap(), "000");
    }

    #[test]
    fn faults_are_named() {
        let cases: [(&str, &[i64], &str); 4] = [
            ("i64[1,2] 0 3", &[2, 3], "the index 3 is outside f32[2, 3]"),
            ("i64[1] -1", &[2, 3], "the index -1 is outside"),
            ("i64[2] 0 1", &[2, 3], "do not place 1 values"),
            ("i64[1] 0", &[1 << 15, 1 << 15], "past the limit of 2 GiB"),
        ];
        for (indices, dims, fault) in cases {
            let message = dense("f32[1] 1", indices, dims).unwrap_err();
            assert!(message.contains(fault), "{message}");
        }
    }
}
