//! Opens a tensor file by its content, and reads tensors from it on demand.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use zip::{CompressionMethod, ZipArchive};

use super::foreign::{Foreign, TELLING_BYTES};
use super::index::{self, Index};
use super::{StoredTensor, npy, safetensors};
use crate::data::{Error, InFile, Result, Tensor, Typespec, check_limit, invalid, limits};

/// An `.npy`, `.npz` or `.safetensors` file, whatever it is called. An `.npy` has one key, `arr_0`.
///
/// A file named `*.index.json` is the index of a checkpoint in several files, which read as one.
/// A folder stands for the index in it, or for its only `.safetensors` file.
pub struct TensorFile {
    path: PathBuf,
    /// Each key, with its position in an archive, or that of its part.
    keys: BTreeMap<String, usize>,
    content: Content,
}

enum Content {
    Npy(File),
    Npz(ZipArchive<io::BufReader<File>>),
    Safetensors(Arc<File>, safetensors::Table),
    Parts(Vec<TensorFile>),
}

impl TensorFile {
    /// Reads the list of keys.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.is_dir() {
            return Self::open_part(&index::find_in(path).map_err(|error| error.in_file(path))?);
        }
        Self::open_part(path)
    }

    /// Takes no folder, so that an index cannot lead back to itself.
    pub(super) fn open_part(path: &Path) -> Result<Self> {
        let (content, keys) = Content::open(path).map_err(|error| error.in_file(path))?;
        Ok(Self { path: path.into(), keys, content })
    }

    /// The file's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The keys, sorted.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.keys.keys().map(String::as_str)
    }

    /// Reads one tensor.
    pub fn read(&mut self, key: &str) -> Result<Tensor> {
        self.read_checked(key, None)
    }

    /// Where a tensor of a safetensors file lies. Its data is not read.
    pub fn locate(&self, key: &str) -> Result<StoredTensor> {
        let position = self.position(key)?;
        let located = match &self.content {
            Content::Parts(parts) => return parts[position].locate(key),
            Content::Safetensors(file, header) => header
                .locate(key)
                .and_then(|(spec, start)| StoredTensor::new(file.clone(), start, spec)),
            _ => Err(Error::Invalid("this is no safetensors file".into())),
        };
        located.map_err(|error| Error::Invalid(format!("key {key:?}: {error}")).in_file(&self.path))
    }

    fn position(&self, key: &str) -> Result<usize> {
        self.keys.get(key).copied().ok_or_else(|| {
            let message = format!("there is no key {key:?}; the keys are {}", listing(self.keys()));
            Error::Invalid(message).in_file(&self.path)
        })
    }

    /// Whether the key holds a tensor of this type and shape. Its data is not read.
    pub(super) fn holds(&mut self, key: &str, wanted: &Typespec) -> bool {
        let Some(&position) = self.keys.get(key) else { return false };
        let of_array = |file: &mut dyn Read| {
            Some(npy::ArrayHeader::read(file, u64::MAX, Some(wanted)).ok()?.spec)
        };
        let found = match &mut self.content {
            Content::Npy(file) => file.rewind().ok().and_then(|()| of_array(file)),
            Content::Npz(archive) => {
                archive.by_index(position).ok().and_then(|mut it| of_array(&mut it))
            }
            Content::Safetensors(_, header) => header.locate(key).ok().map(|(spec, _)| spec),
            Content::Parts(parts) => return parts[position].holds(key, wanted),
        };
        found.is_some_and(|found| wanted.accepts(&found))
    }

    pub(super) fn keys_from(&self, start: String) -> impl Iterator<Item = &str> {
        self.keys.range(start..).map(|(key, _)| key.as_str())
    }

    /// With `wanted`, a tensor of another type or shape is refused before its data is read.
    pub(super) fn read_checked(
        &mut self,
        key: &str,
        wanted: Option<(&Typespec, &str)>,
    ) -> Result<Tensor> {
        let position = self.position(key)?;
        let is_array = matches!(self.content, Content::Npy(_));
        self.content.read(key, position, wanted).map_err(|error| {
            let error = match error {
                Error::Invalid(_) | Error::Io(_) if !is_array => {
                    Error::Invalid(format!("key {key:?}: {error}"))
                }
                other => other,
            };
            error.in_file(&self.path)
        })
    }
}

impl Content {
    fn open(path: &Path) -> Result<(Self, BTreeMap<String, usize>)> {
        if Index::is_at(path) {
            let (parts, keys) = Index::read(path)?.open_parts(&path.with_file_name(""))?;
            return Ok((Self::Parts(parts), keys));
        }
        let mut file = File::open(path)?;
        let mut start = Vec::new();
        (&file).take(TELLING_BYTES).read_to_end(&mut start)?;
        let is_array = start.starts_with(npy::MAGIC);
        let is_archive = start.starts_with(b"PK\x03\x04") || start.starts_with(b"PK\x05\x06");
        if start.is_empty() {
            invalid!("the file is empty");
        } else if let Some(format) = Foreign::of(&start) {
            return Err(Error::Invalid(format.as_tensors()));
        } else if !is_array && !is_archive && start.get(8) != Some(&b'{') {
            invalid!("this is not an .npy, .npz or .safetensors file, or it is cut off");
        }
        if !file.metadata()?.is_file() {
            // A pipe cannot seek.
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut start.chain(file).take(limits::DECOMPRESSED_BYTES), &mut copy)?;
            file = copy;
        }
        let size = file.metadata()?.len();
        file.rewind()?;
        if is_array {
            Ok((Self::Npy(file), [("arr_0".into(), 0)].into()))
        } else if is_archive {
            let damaged =
                |error| Error::Invalid(format!("the .npz archive is cut off or damaged: {error}"));
            let archive = ZipArchive::new(io::BufReader::new(file)).map_err(damaged)?;
            let mut keys = BTreeMap::new();
            for (position, name) in archive.file_names().enumerate() {
                if let Some(key) = name.map_err(damaged)?.strip_suffix(".npy") {
                    keys.insert(key.to_owned(), position);
                }
            }
            if keys.is_empty() && !archive.is_empty() {
                invalid!(
                    "this zip archive holds no .npy arrays; save tensors as .npz or .safetensors"
                );
            }
            Ok((Self::Npz(archive), keys))
        } else {
            let header = safetensors::Table::read(&mut file, size)?;
            let keys = header.keys().into_iter().zip(0..).collect();
            Ok((Self::Safetensors(file.into(), header), keys))
        }
    }

    fn read(
        &mut self,
        key: &str,
        position: usize,
        wanted: Option<(&Typespec, &str)>,
    ) -> Result<Tensor> {
        let read_array = |file: &mut dyn Read, size| {
            let header = npy::ArrayHeader::read(file, size, wanted.map(|(spec, _)| spec))?;
            check(&header.spec, wanted)?;
            header.read_data(file)
        };
        match self {
            Self::Npy(file) => {
                file.rewind()?;
                let size = file.metadata()?.len();
                read_array(file, size)
            }
            Self::Npz(archive) => {
                let mut member = archive.by_index(position).map_err(io::Error::from)?;
                let size = member.size();
                if member.compression() != CompressionMethod::Stored {
                    check_limit(
                        "bytes in a decompressed tensor",
                        size,
                        limits::DECOMPRESSED_BYTES,
                    )?;
                }
                let tensor = read_array(&mut member, size)?;
                // The checksum is compared only when a read meets the end.
                io::copy(&mut member.take(1), &mut io::sink())?;
                Ok(tensor)
            }
            Self::Parts(parts) => parts[position].read_checked(key, wanted),
            Self::Safetensors(file, header) => {
                let (spec, start) = header.locate(key)?;
                check(&spec, wanted)?;
                file.seek(SeekFrom::Start(start))?;
                Tensor::filled(spec, |bytes| Ok(file.read_exact(bytes)?))
            }
        }
    }
}

fn check(found: &Typespec, wanted: Option<(&Typespec, &str)>) -> Result<()> {
    match wanted {
        Some((spec, what)) if spec.element() != found.element() => invalid!(
            "{what}: expected {spec}, got {found}; nothing is cast, so save it with `.astype({})`",
            npy::python_name(spec.element())
        ),
        Some((spec, what)) => spec.expect(found, || what.into()),
        None => Ok(()),
    }
}

/// Names for an error message, the first few of them.
pub(super) fn listing(names: impl IntoIterator<Item: AsRef<str>>) -> String {
    const SHOWN: usize = 12;
    let mut names = names.into_iter();
    let shown: Vec<String> =
        names.by_ref().take(SHOWN).map(|name| name.as_ref().replace('\n', "\\n")).collect();
    match names.count() {
        _ if shown.is_empty() => "none".into(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

impl fmt::Debug for TensorFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TensorFile").field(&self.path).finish()
    }
}
