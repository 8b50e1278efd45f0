//! The bytes of a host tensor, which are in memory or are read when they are needed.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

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
        }
    }

    /// All the bytes, which are in memory from now on.
    #[inline]
    pub(crate) fn bytes(&self) -> &Bytes {
        match self {
            Self::InMemory(bytes) => bytes,
            Self::InFile(range) => range.kept.get_or_init(|| range.read(0..range.length)),
        }
    }

    /// Some of the bytes, which this does not keep in memory.
    pub(crate) fn read(&self, part: Range<usize>) -> Bytes {
        match self {
            Self::InFile(range) if range.kept.get().is_none() => range.read(part),
            _ => self.bytes().slice(part),
        }
    }

    /// Some of the bytes, without reading them.
    pub(crate) fn slice(&self, part: Range<usize>) -> Self {
        match self {
            Self::InMemory(bytes) => Self::InMemory(bytes.slice(part)),
            Self::InFile(range) => {
                let start = range.start + part.start as u64;
                Self::in_file(range.reader.clone(), start, part.len())
            }
        }
    }
}

impl FileRange {
    fn read(&self, part: Range<usize>) -> Bytes {
        (self.reader)(self.start + part.start as u64..self.start + part.end as u64)
    }
}
