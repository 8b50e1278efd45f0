//! A model's file in memory, and its way to the disk.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use kernscope_platform::files::{self, StagedFile};
use kernscope_tensor::{Bytes, Error, Result, bail, ensure, error};
use prost::Message;

use super::message::RawMessage;
use super::tags::{attribute, function, graph, model, node, sparse_tensor, tensor};
use crate::external::{ExternalData, SourceFiles};
use crate::proto::{StringStringEntryProto, TensorProto};
use crate::tensor::external_bytes;

/// Protobuf's limit for one message.
const MAX_BYTES: usize = i32::MAX as usize;
/// Smaller tensors stay in the model's own file, since runtimes read shapes and axes before any external data.
const LEAST_EXTERNAL_BYTES: usize = 1024;
/// Each tensor of external data starts at a multiple of this, so that a runtime can use it where it is mapped.
const ALIGNMENT: usize = 64;
/// The value of a tensor's `data_location` for external data.
const EXTERNAL: i64 = 1;

/// An ONNX file that has not been written yet. It shares the weights of the model that it was made from.
#[derive(Clone)]
pub struct ModelFile {
    /// Every tensor holds its data, so this may be larger than a file can be.
    pub(super) message: RawMessage,
    /// The files of the model that it was made from.
    sources: Vec<PathBuf>,
    has_external_source: bool,
}

impl ModelFile {
    /// The file of a model that was loaded from these contents.
    pub(crate) fn new(contents: &Bytes, sources: &SourceFiles) -> Result<Self> {
        let mut message = RawMessage::parse(contents.clone())?;
        let storage = match &sources.on_demand {
            Some(files) => ExternalData::on_demand(files.clone()),
            None => ExternalData::in_memory(&sources.data),
        };
        edit_tensors(&mut message, &mut |stored| {
            if stored.int(tensor::DATA_LOCATION) != EXTERNAL {
                return Ok(());
            }
            let proto = TensorProto::decode(&stored.encode()?[..])
                .map_err(|fault| error!(Invalid, "a tensor is damaged ({fault})"))?;
            stored.set_bytes(tensor::RAW_DATA, external_bytes(&proto, &storage)?);
            stored.remove(tensor::EXTERNAL_DATA);
            stored.remove(tensor::DATA_LOCATION);
            Ok(())
        })?;
        Ok(Self {
            message,
            sources: sources.paths.clone(),
            has_external_source: !sources.data.is_empty(),
        })
    }

    /// About how many bytes it takes on the disk, with its external data.
    pub fn size(&self) -> u64 {
        self.message.encoded_len() as u64
    }

    /// The contents of a single file. It is an error if they are past protobuf's limit of 2 GiB.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        check_size(&self.message)?;
        self.message.encode()
    }

    /// The contents of a file that names each large tensor as external data, and that data by its location.
    pub(crate) fn split(&self) -> Result<(Bytes, BTreeMap<String, Bytes>)> {
        let mut data = BTreeMap::new();
        let message = self.without_large_tensors(|bytes| {
            let location = data.len().to_string();
            data.insert(location.clone(), bytes);
            (location, 0)
        })?;
        Ok((message.encode()?.into(), data))
    }

    /// The files that [`ModelFile::save`] writes, the model's own first.
    fn paths(&self, path: &Path) -> Result<Vec<PathBuf>> {
        let model_path = self.writable(path)?;
        if !self.has_external_source && self.message.encoded_len() <= MAX_BYTES {
            return Ok(vec![model_path]);
        }
        let data_path = model_path.with_added_extension("data");
        let is_link = files::read_link(&data_path).is_ok();
        ensure!(
            !is_link,
            "cannot write {}: it is a link",
            data_path.display()
        );
        Ok(vec![model_path, self.writable(&data_path)?])
    }

    /// Writes the file, and returns the paths of what it wrote. A failure leaves earlier files as they were.
    ///
    /// The weights go to `PATH.data` if those of the source were external, or if one file cannot hold them.
    /// It refuses to replace a file of the source.
    pub fn save(&self, path: &Path) -> Result<Vec<PathBuf>> {
        let paths = self.paths(path)?;
        let written = match &paths[..] {
            [model_path, data_path] => self.write_with_data(model_path, data_path),
            _ => self.write_whole(&paths[0]),
        };
        written.map_err(|cause| cause.at(format_args!("cannot write {}", path.display())))?;
        Ok(paths)
    }

    fn write_whole(&self, path: &Path) -> Result<()> {
        StagedFile::write(path, |out| self.message.write_to(out))?.commit()?;
        Ok(())
    }

    fn write_with_data(&self, model_path: &Path, data_path: &Path) -> Result<()> {
        let Some(location) = data_path.file_name().and_then(|name| name.to_str()) else {
            bail!(Invalid, "a model can only name external data in UTF-8");
        };
        let mut data = DataLayout::default();
        let message = self.without_large_tensors(|bytes| (location.to_owned(), data.add(bytes)))?;
        let staged_data = StagedFile::write(data_path, |out| data.write_to(out))?;
        let staged_model = StagedFile::write(model_path, |out| message.write_to(out))?;
        staged_data.commit()?;
        staged_model.commit()?;
        Ok(())
    }

    /// The message with each large tensor's data handed to `store`, which gives its location and its offset.
    fn without_large_tensors(
        &self,
        mut store: impl FnMut(Bytes) -> (String, usize),
    ) -> Result<RawMessage> {
        let mut message = self.message.clone();
        edit_tensors(&mut message, &mut |stored| {
            let bytes = stored.bytes(tensor::RAW_DATA);
            let length = bytes.len();
            if length < LEAST_EXTERNAL_BYTES {
                return Ok(());
            }
            let (location, offset) = store(bytes);
            let entries = [
                entry("location", location)?,
                entry("offset", offset.to_string())?,
                entry("length", length.to_string())?,
            ];
            stored.remove(tensor::RAW_DATA);
            stored.set_messages(tensor::EXTERNAL_DATA, entries);
            stored.set_int(tensor::DATA_LOCATION, EXTERNAL);
            Ok(())
        })?;
        check_size(&message)?;
        Ok(message)
    }

    /// The path with its links resolved, if a file may be made or replaced there.
    fn writable(&self, path: &Path) -> Result<PathBuf> {
        let check = || {
            let existing = match files::metadata(path) {
                Ok(existing) => existing,
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(path.to_owned()),
                Err(cause) => return Err(Error::from(cause)),
            };
            ensure!(existing.is_file(), "it is not a regular file");
            ensure!(!existing.permissions().readonly(), "it is read-only");
            let target = files::canonicalize(path)?;
            ensure!(
                !self.sources.contains(&target),
                "it is a file of the model itself"
            );
            Ok(target)
        };
        check().map_err(|cause| cause.at(format_args!("cannot write {}", path.display())))
    }
}

/// The tensors in a file of external data.
#[derive(Default)]
struct DataLayout {
    tensors: Vec<Bytes>,
    /// The offset of each tensor by its address and length, so that tied weights are stored once.
    offsets: HashMap<(usize, usize), usize>,
    length: usize,
}

impl DataLayout {
    /// Returns the tensor's offset.
    fn add(&mut self, bytes: Bytes) -> usize {
        let identity = (bytes.as_ptr().addr(), bytes.len());
        *self.offsets.entry(identity).or_insert_with(|| {
            let offset = self.length;
            self.length += bytes.len().next_multiple_of(ALIGNMENT);
            self.tensors.push(bytes);
            offset
        })
    }

    fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        for bytes in &self.tensors {
            let padding = bytes.len().next_multiple_of(ALIGNMENT) - bytes.len();
            out.write_all(bytes)?;
            out.write_all(&[0; ALIGNMENT][..padding])?;
        }
        Ok(())
    }
}

fn entry(key: &str, value: String) -> Result<RawMessage> {
    let key = key.to_owned();
    RawMessage::of(&StringStringEntryProto { key, value })
}

fn check_size(message: &RawMessage) -> Result<()> {
    ensure!(
        message.encoded_len() <= MAX_BYTES,
        "the model is past protobuf's limit of 2 GiB for one file"
    );
    Ok(())
}

type TensorEdit<'a> = &'a mut dyn FnMut(&mut RawMessage) -> Result<()>;

/// Changes each tensor of a model: the weights and the attributes of all its graphs and functions.
fn edit_tensors(message: &mut RawMessage, edit: TensorEdit<'_>) -> Result<()> {
    for main in message.open(model::GRAPH)? {
        edit_graph(main, edit)?;
    }
    for body in message.open(model::FUNCTION)? {
        edit_attributes(body.open(function::DEFAULT)?, edit)?;
        for inner in body.open(function::NODE)? {
            edit_attributes(inner.open(node::ATTRIBUTE)?, edit)?;
        }
    }
    Ok(())
}

fn edit_graph(message: &mut RawMessage, edit: TensorEdit<'_>) -> Result<()> {
    for weight in message.open(graph::INITIALIZER)? {
        edit(weight)?;
    }
    edit_sparse(message.open(graph::SPARSE_INITIALIZER)?, edit)?;
    for inner in message.open(graph::NODE)? {
        edit_attributes(inner.open(node::ATTRIBUTE)?, edit)?;
    }
    Ok(())
}

fn edit_sparse(tensors: Vec<&mut RawMessage>, edit: TensorEdit<'_>) -> Result<()> {
    for message in tensors {
        for tag in [sparse_tensor::VALUES, sparse_tensor::INDICES] {
            for part in message.open(tag)? {
                edit(part)?;
            }
        }
    }
    Ok(())
}

fn edit_attributes(attributes: Vec<&mut RawMessage>, edit: TensorEdit<'_>) -> Result<()> {
    for message in attributes {
        for value in message.open(attribute::TENSOR)? {
            edit(value)?;
        }
        edit_sparse(message.open(attribute::SPARSE_TENSOR)?, edit)?;
        for subgraph in message.open(attribute::GRAPH)? {
            edit_graph(subgraph, edit)?;
        }
    }
    Ok(())
}
