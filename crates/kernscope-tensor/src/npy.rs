//! NumPy's `.npy` files and `.npz` archives.
//!
//! Either byte order, either axis order and compressed archives are read. Pickled arrays are refused.

use std::io::{self, Read, Seek, Write};
use std::panic::catch_unwind;

use npyz::{Endianness, NpyHeader, Order, TypeChar};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::{DType, HostTensor, Layout, Result, Shape, TensorType, bail, ensure, error, room_for};

/// NumPy writes far less for any array of plain numbers.
const MAX_HEADER: u32 = 4096;
/// What every `.npy` file starts with. Two bytes of version follow, and then the length of the header.
const MAGIC: &[u8] = b"\x93NUMPY";
/// The bytes before the header, whose length takes two of them in version 1 and four later.
const PREAMBLE_V1: usize = 10;
const PREAMBLE: usize = 12;
/// The brackets that the header of a plain array opens: its dictionary, its shape, and one to spare.
const MAX_BRACKETS: usize = 3;

/// Reads an `.npy` file.
pub fn read(mut file: impl Read) -> Result<HostTensor> {
    let header = read_header(&mut file)?;
    let (dtype, big_endian) = element_type(&header.dtype())?;
    let shape: Shape = header.shape().iter().map(|&size| size as usize).collect();
    shape.check()?;

    let ty = TensorType::new(dtype, &shape);
    let mut data = room_for(ty.bytes()).map_err(|error| error.at(&ty))?;
    let size = file.take(ty.bytes() as u64).read_to_end(&mut data)?;
    ensure!(
        size == ty.bytes(),
        "it is truncated: {ty} takes {} bytes, but the data has {size}",
        ty.bytes()
    );
    if big_endian {
        data.chunks_exact_mut(dtype.size())
            .for_each(<[u8]>::reverse);
    }
    let stored = HostTensor::from_bytes(ty, data)?;
    if header.order() == Order::C {
        return Ok(stored);
    }
    // Fortran order is the C order of the transposed array.
    let reversed_shape: Shape = shape.iter().rev().copied().collect();
    let reversed_axes: Vec<_> = (0..shape.rank()).rev().collect();
    stored.view(&Layout::contiguous(reversed_shape).permute(&reversed_axes)?)
}

/// Writes an `.npy` file.
pub fn write(file: impl Write, tensor: &HostTensor) -> Result<()> {
    fn write_as<T: crate::Element + npyz::AutoSerialize>(
        file: impl Write,
        tensor: &HostTensor,
    ) -> Result<()> {
        use npyz::WriterBuilder;
        let shape: Vec<u64> = tensor.shape().iter().map(|&size| size as u64).collect();
        let mut writer = npyz::WriteOptions::new()
            .default_dtype()
            .shape(&shape)
            .writer(file)
            .begin_nd()?;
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
        DType::BF16 => bail!(
            Unsupported,
            "NumPy has no bf16: cast to f32, or save as safetensors"
        ),
        other => bail!(
            Unsupported,
            "NumPy has no {other}: cast to {}",
            other.for_numpy()
        ),
    }
}

/// Reads the named arrays of an `.npz` archive, in the order in which they are stored.
pub fn read_archive(mut file: impl Read + Seek) -> Result<Vec<(String, HostTensor)>> {
    // A zip file is read from its end, so this need not be undone.
    let mut start = Vec::new();
    file.by_ref()
        .take(MAGIC.len() as u64)
        .read_to_end(&mut start)?;
    ensure!(
        start != MAGIC,
        "not an npz archive: it is a single array in the npy format"
    );
    let malformed = |why| {
        error!(
            Invalid,
            "not an npz archive, or one that is truncated or damaged ({why})"
        )
    };
    let mut archive = ZipArchive::new(file).map_err(malformed)?;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(malformed)?;
        let file_name = entry.name().map_err(malformed)?;
        // Archivers add these when arrays are zipped by hand.
        if entry.is_dir() || file_name.starts_with("__MACOSX/") {
            continue;
        }
        let name = file_name
            .strip_suffix(".npy")
            .unwrap_or(&file_name)
            .to_owned();
        let tensor = read_entry(&mut entry)
            .map_err(|error| error.at(format_args!("array '{}'", name.escape_debug())))?;
        arrays.push((name, tensor));
    }
    Ok(arrays)
}

fn read_entry(entry: &mut impl Read) -> Result<HostTensor> {
    let tensor = read(&mut *entry)?;
    // An entry's checksum is verified when its end is reached.
    io::copy(entry, &mut io::sink())?;
    Ok(tensor)
}

/// Writes named arrays as an uncompressed `.npz` archive.
pub fn write_archive(
    file: impl Write + Seek,
    tensors: &[(impl AsRef<str>, HostTensor)],
) -> Result<()> {
    let mut archive = ZipWriter::new(file);
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Stored)
        .large_file(true);
    for (name, tensor) in tensors {
        archive
            .start_file(format!("{}.npy", name.as_ref()), options)
            .map_err(io::Error::from)?;
        let mut entry = io::BufWriter::new(&mut archive);
        write(&mut entry, tensor)?;
        entry.flush()?;
    }
    Ok(archive.finish().map_err(io::Error::from)?.flush()?)
}

/// Checks the header before npyz parses it, since npyz allocates whatever length a file claims and takes
/// exponential time over nested brackets.
fn read_header(file: &mut impl Read) -> Result<NpyHeader> {
    let mut bytes = Vec::new();
    file.take(PREAMBLE as u64).read_to_end(&mut bytes)?;
    if bytes.starts_with(b"\x80") {
        bail!(
            Unsupported,
            "it is a pickle; save the array with numpy.save"
        );
    }
    ensure!(
        !bytes.starts_with(b"PK"),
        "not an npy file: it is a zip archive, such as an npz"
    );
    let (header_start, length) = match bytes.strip_prefix(MAGIC) {
        Some(&[1, _minor, low, high, _, _]) => {
            (PREAMBLE_V1, u16::from_le_bytes([low, high]).into())
        }
        Some(&[_major, _minor, a, b, c, d]) => (PREAMBLE, u32::from_le_bytes([a, b, c, d])),
        _ => bail!(Invalid, "not an npy file"),
    };
    ensure!(
        length <= MAX_HEADER,
        "its header of {length} bytes is past the limit of {MAX_HEADER}"
    );
    let unread = (header_start + length as usize).saturating_sub(PREAMBLE);
    file.take(unread as u64).read_to_end(&mut bytes)?;

    let header = &bytes[header_start..];
    let brackets = header.iter().filter(|byte| b"{([".contains(byte)).count();
    if brackets > MAX_BRACKETS {
        bail!(
            Unsupported,
            "the array has a structured type, or its header is damaged"
        );
    }
    // npyz multiplies the sizes unchecked, which panics in a debug build if they overflow.
    let Ok(parsed) = catch_unwind(|| NpyHeader::from_reader(&bytes[..])) else {
        bail!(
            Invalid,
            "the array's shape is past the limit of 2^40 elements"
        );
    };
    parsed.map_err(|_| error!(Invalid, "its header is truncated or damaged"))
}

/// The element type, and whether it is stored big-endian.
fn element_type(declared: &npyz::DType) -> Result<(DType, bool)> {
    let npyz::DType::Plain(plain) = declared else {
        bail!(Unsupported, "the array has a structured type");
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
        (TypeChar::Object, _) => bail!(
            Unsupported,
            "the array holds pickled Python objects, not numbers"
        ),
        _ => bail!(
            Unsupported,
            "the array has the type '{plain}', which is not a boolean or a real number of up to 64 bits"
        ),
    };
    Ok((dtype, plain.endianness() == Endianness::Big))
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    fn file(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let header =
            format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
        [
            b"\x93NUMPY\x01\x00",
            &(header.len() as u16).to_le_bytes()[..],
            header.as_bytes(),
            data,
        ]
        .concat()
    }

    #[test]
    fn big_endian_fortran_order_reads_as_a_clean_file() {
        let saved = file(
            ">i2",
            "True",
            "(2, 3)",
            &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6],
        );
        assert_eq!(
            read(&saved[..]).unwrap(),
            HostTensor::new(&[1_i16, 2, 3, 4, 5, 6], [2, 3]).unwrap()
        );
    }

    #[test]
    fn bad_files_name_their_fault() {
        for (saved, fault) in [
            (
                file("<f4", "False", "(1000000,)", &[0; 8]),
                "the data has 8",
            ),
            (
                file("<f4", "False", "(4294967296, 4294967296, 4294967296)", &[]),
                "past the limit",
            ),
            (file("|O", "False", "(1,)", &[]), "pickled"),
            (
                file("<c8", "False", "(1,)", &[0; 8]),
                "not a boolean or a real number",
            ),
            (
                file(
                    "<f4",
                    "False",
                    &format!("{}1{}", "{".repeat(40), "}".repeat(40)),
                    &[],
                ),
                "damaged",
            ),
            (
                file("<f4", "False", "(1,)", &[])[..30].to_vec(),
                "its header is truncated",
            ),
            (
                b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(),
                "past the limit of 4096",
            ),
            (b"\x80\x04\x95".to_vec(), "it is a pickle"),
            (b"1,2,3\n4,5,6\n".to_vec(), "not an npy file"),
        ] {
            let message = read(&saved[..]).unwrap_err().to_string();
            assert!(message.contains(fault), "{message}");
        }
    }

    #[test]
    fn a_single_array_is_told_from_an_archive() {
        let saved = file("<i2", "False", "(1,)", &[7, 0]);
        let message = read_archive(Cursor::new(saved)).unwrap_err().to_string();
        assert!(message.contains("a single array"), "{message}");
    }

    #[test]
    fn a_compressed_archive_is_read_and_its_checksum_verified() {
        let saved = file("<i2", "False", "(2,)", &[7, 0, 9, 0]);
        let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
        for name in ["x.npy", "__MACOSX/._x.npy"] {
            archive.start_file(name, options).unwrap();
            archive.write_all(&saved).unwrap();
        }
        let expected = [("x".to_owned(), HostTensor::new(&[7_i16, 9], [2]).unwrap())];
        let sound = archive.finish().unwrap().into_inner();
        assert_eq!(read_archive(Cursor::new(&sound)).unwrap(), expected);
        for position in 0..sound.len() {
            let mut damaged = sound.clone();
            damaged[position] ^= 4;
            let values = read_archive(Cursor::new(damaged))
                .into_iter()
                .flatten()
                .map(|array| array.1);
            assert!(
                values.into_iter().all(|value| value == expected[0].1),
                "byte {position} changed a value"
            );
            assert!(read_archive(Cursor::new(&sound[..position])).is_err());
        }
    }

    #[test]
    fn an_archive_keeps_names_types_and_order() {
        let tensors = [
            (
                "z/ü".to_owned(),
                HostTensor::new(&[half::f16::ONE], []).unwrap(),
            ),
            (
                "a".to_owned(),
                HostTensor::new::<bool>(&[], [2, 0]).unwrap(),
            ),
        ];
        let mut saved = Cursor::new(Vec::new());
        write_archive(&mut saved, &tensors).unwrap();
        assert_eq!(read_archive(saved).unwrap(), tensors);
    }
}
