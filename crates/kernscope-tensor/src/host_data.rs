//! The bytes of a host tensor, which are in memory or are read when they are needed.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::packing::unpack;

/// Reads a range of a file that cannot be mapped, as a browser's cannot.
///
/// Like a mapping it has no way to fail: it returns exactly the bytes of the range. Its owner must end the work, and
/// discard the results, if the file could not be read.
pub type RangeReader = Arc<dyn Fn(Range<u64>) -> Bytes + Send + Sync>;

#[derive(Clone)]
pub(crate) enum HostData {
    /// Not aligned, so that weights can stay where they lie in a model's file.
    InMemory(Bytes),
    InFile(Arc<FileRange>),
    Packed(Arc<PackedElements>),
}

/// Elements of fewer than eight bits, which get a byte each only when something reads them.
pub(crate) struct PackedElements {
    packed: HostData,
    bits: usize,
    count: usize,
    /// Those bytes, once someone has borrowed them.
    kept: OnceLock<Bytes>,
}

pub(crate) struct FileRange {
    reader: RangeReader,
    start: u64,
    length: usize,
    /// The bytes, once someone has borrowed them.
    kept: OnceLock<Bytes>,
}

impl HostData {
    pub(crate) fn in_file(reader: RangeReader, start: u64, length: usize) -> Self {
        Self::InFile(Arc::new(FileRange {
            reader,
            start,
            length,
            kept: OnceLock::new(),
        }))
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::InMemory(bytes) => bytes.len(),
            Self::InFile(range) => range.length,
            Self::Packed(elements) => elements.count,
        }
    }

    /// All the bytes, which are in memory from now on.
    #[inline]
    pub(crate) fn bytes(&self) -> &Bytes {
        match self {
            Self::InMemory(bytes) => bytes,
            Self::InFile(range) => range.kept.get_or_init(|| range.read(0..range.length)),
            Self::Packed(elements) => elements.kept.get_or_init(|| elements.unpack()),
        }
    }

    /// Some of the bytes, which this does not keep in memory.
    pub(crate) fn read(&self, part: Range<usize>) -> Bytes {
        match self {
            Self::InFile(range) if range.kept.get().is_none() => range.read(part),
            Self::Packed(elements) if elements.kept.get().is_none() => {
                elements.unpack().slice(part)
            }
            _ => self.bytes().slice(part),
        }
    }

    /// Some of the bytes, without reading them from a file.
    pub(crate) fn slice(&self, part: Range<usize>) -> Self {
        match self {
            Self::InMemory(bytes) => Self::InMemory(bytes.slice(part)),
            Self::InFile(range) => {
                let start = range.start + part.start as u64;
                Self::in_file(range.reader.clone(), start, part.len())
            }
            Self::Packed(_) => Self::InMemory(self.bytes().slice(part)),
        }
    }

    /// The same data, none of which is left in a file. What is packed stays so.
    pub(crate) fn to_memory(&self) -> Self {
        match self {
            Self::Packed(elements) => {
                let packed = Self::InMemory(elements.packed());
                Self::Packed(Arc::new(PackedElements::new(
                    packed,
                    elements.bits,
                    elements.count,
                )))
            }
            _ => Self::InMemory(self.read(0..self.len())),
        }
    }
}

impl PackedElements {
    /// `packed` must have room for `count` elements.
    pub(crate) fn new(packed: HostData, bits: usize, count: usize) -> Self {
        Self {
            packed,
            bits,
            count,
            kept: OnceLock::new(),
        }
    }

    pub(crate) fn packed(&self) -> Bytes {
        self.packed.read(0..self.packed.len())
    }

    fn unpack(&self) -> Bytes {
        unpack(&self.packed(), self.bits, self.count).into()
    }
}

impl FileRange {
    fn read(&self, part: Range<usize>) -> Bytes {
        (self.reader)(self.start + part.start as u64..self.start + part.end as u64)
    }
}
