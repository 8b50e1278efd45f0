//! NumPy's `.npy` files and `.npz` archives.
//!
//! Either byte order, either axis order and compressed archives are read. Pickled arrays are refused.

use std::io::{Read, Seek, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use npyz::{Endianness, NpyHeader, Order, TypeChar};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::{DType, HostTensor, Layout, Result, Shape, TensorType, bail, error};

/// Reads an `.npy` file.
pub fn read(mut file: impl Read) -> Result<HostTensor> {
    // npyz multiplies the sizes unchecked, which panics in a debug build if they overflow.
    let header = catch_unwind(AssertUnwindSafe(|| NpyHeader::from_reader(&mut file)))
        .map_err(|_| error!(Invalid, "the array's shape is past the limit of 2^40 elements"))?
        .map_err(|why| error!(Invalid, "not an npy file: {why}"))?;
    let (dtype, big_endian) = element_type(&header.dtype())?;
    let shape: Shape = header.shape().iter().map(|&size| size as usize).collect();

    let mut data = Vec::new();
    file.take(TensorType::new(dtype, &shape).bytes() as u64).read_to_end(&mut data)?;
    if big_endian {
        data.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
    }
    let stored = HostTensor::from_bytes(TensorType::new(dtype, &shape), Bytes::from(data))?;
    if header.order() == Order::C {
        return Ok(stored);
    }
    let reversed = Layout::contiguous(shape.iter().rev().copied().collect::<Shape>());
    stored.view(&reversed.permute(&(0..shape.rank()).rev().collect::<Vec<_>>())?)
}

/// Writes an `.npy` file.
pub fn write(file: impl Write, tensor: &HostTensor) -> Result<()> {
    fn write_as<T: crate::Element + npyz::AutoSerialize>(
        file: impl Write,
        tensor: &HostTensor,
    ) -> Result<()> {
        use npyz::WriterBuilder;
        let shape: Vec<u64> = tensor.shape().iter().map(|&size| size as u64).collect();
        let mut writer = npyz::WriteOptions::new().default_dtype().shape(&shape).writer(file).begin_nd()?;
        writer.extend(tensor.to_vec::<T>()?)?;
        Ok(writer.finish()?)
    }

    match tensor.dtype() {
        DType::F16 => write_as::<half::f16>(file, tensor),
        DType::F32 => write_as::<f32>(file, tensor),
        DType::F64 => write_as::<f64>(file, tensor),
        DType::I8 => write_as::<i8>(file, tensor),
        DType::I16 => write_as::<i16>(file, tensor),
        DType::I32 => write_as::<i32>(file, tensor),
        DType::I64 => write_as::<i64>(file, tensor),
        DType::U8 => write_as::<u8>(file, tensor),
        DType::U16 => write_as::<u16>(file, tensor),
        DType::U32 => write_as::<u32>(file, tensor),
        DType::U64 => write_as::<u64>(file, tensor),
        DType::Bool => write_as::<bool>(file, tensor),
        DType::BF16 => bail!(Unsupported, "NumPy has no bf16: cast to f32, or save as safetensors"),
    }
}

/// Reads the named arrays of an `.npz` archive, in the order in which they are stored.
pub fn read_archive(file: impl Read + Seek) -> Result<Vec<(String, HostTensor)>> {
    let malformed = |why| error!(Invalid, "not an npz archive: {why}");
    let mut archive = ZipArchive::new(file).map_err(malformed)?;
    (0..archive.len())
        .map(|index| {
            let mut entry = archive.by_index(index).map_err(malformed)?;
            let file_name = entry.name().map_err(malformed)?;
            let name = file_name.strip_suffix(".npy").unwrap_or(&file_name).to_owned();
            let tensor = read(&mut entry).and_then(|tensor| {
                // An entry's checksum is verified when its end is reached.
                std::io::copy(&mut entry, &mut std::io::sink())?;
                Ok(tensor)
            });
            let tensor = tensor.map_err(|error| error.at(format_args!("array '{}'", name.escape_debug())))?;
            Ok((name, tensor))
        })
        .collect()
}

/// Writes named arrays as an uncompressed `.npz` archive.
pub fn write_archive(file: impl Write + Seek, tensors: &[(impl AsRef<str>, HostTensor)]) -> Result<()> {
    let mut archive = ZipWriter::new(file);
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (name, tensor) in tensors {
        archive.start_file(format!("{}.npy", name.as_ref()), options).map_err(std::io::Error::from)?;
        let mut entry = std::io::BufWriter::new(&mut archive);
        write(&mut entry, tensor)?;
        entry.flush()?;
    }
    Ok(archive.finish().map_err(std::io::Error::from)?.flush()?)
}

/// The element type, and whether it is stored big-endian.
fn element_type(declared: &npyz::DType) -> Result<(DType, bool)> {
    let npyz::DType::Plain(plain) = declared else {
        bail!(Unsupported, "the array has the structured type {}", declared.descr().escape_debug());
    };
    let dtype = match (plain.type_char(), plain.num_bytes()) {
        (TypeChar::Bool, _) => DType::Bool,
        (TypeChar::Float, Some(2)) => DType::F16,
        (TypeChar::Float, Some(4)) => DType::F32,
        (TypeChar::Float, Some(8)) => DType::F64,
        (TypeChar::Int, Some(1)) => DType::I8,
        (TypeChar::Int, Some(2)) => DType::I16,
        (TypeChar::Int, Some(4)) => DType::I32,
        (TypeChar::Int, Some(8)) => DType::I64,
        (TypeChar::Uint, Some(1)) => DType::U8,
        (TypeChar::Uint, Some(2)) => DType::U16,
        (TypeChar::Uint, Some(4)) => DType::U32,
        (TypeChar::Uint, Some(8)) => DType::U64,
        (TypeChar::Object, _) => bail!(Unsupported, "the array holds pickled Python objects, not numbers"),
        _ => bail!(Unsupported, "the array has the type '{plain}', which is not a real number or a boolean"),
    };
    Ok((dtype, plain.endianness() == Endianness::Big))
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    fn file(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let header = format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
        [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
    }

    #[test]
    fn big_endian_fortran_order_reads_as_a_clean_file() {
        let saved = file(">i2", "True", "(2, 3)", &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6]);
        assert_eq!(read(&saved[..]).unwrap(), HostTensor::new(&[1_i16, 2, 3, 4, 5, 6], [2, 3]).unwrap());
    }

    #[test]
    fn bad_files_name_their_fault() {
        for (saved, fault) in [
            (file("<f4", "False", "(1000000000,)", &[0; 8]), "the data has 8"),
            (file("<f4", "False", "(4294967296, 4294967296, 4294967296)", &[]), "past the limit"),
            (file("|O", "False", "(1,)", &[]), "pickled"),
            (file("<c8", "False", "(1,)", &[0; 8]), "not a real number"),
            (b"1,2,3\n4,5,6\n".to_vec(), "not an npy file"),
        ] {
            let message = read(&saved[..]).unwrap_err().to_string();
            assert!(message.contains(fault), "{message}");
        }
    }

    #[test]
    fn an_archive_keeps_names_types_and_order() {
        let tensors = [
            ("z/ü".to_owned(), HostTensor::new(&[half::f16::ONE], []).unwrap()),
            ("a".to_owned(), HostTensor::new::<bool>(&[], [2, 0]).unwrap()),
        ];
        let mut saved = Cursor::new(Vec::new());
        write_archive(&mut saved, &tensors).unwrap();
        assert_eq!(read_archive(saved).unwrap(), tensors);
    }
}
