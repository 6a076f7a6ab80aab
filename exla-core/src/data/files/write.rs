//! Writes tensor files, in the format that their extension names.

use std::collections::HashSet;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::{AtomicFile, npy, safetensors};
use crate::data::container::Flat;
use crate::data::container::argument::ArgumentParts;
use crate::data::{Arguments, InFile, Result, Tensor, Typespec, check_count, invalid};

/// Saves a container of tensors or buffers by the paths of its leaves, as
/// [`TensorFile::load`](super::TensorFile::load) reads it. The file is complete or absent.
pub fn save(path: impl AsRef<Path>, values: impl Arguments) -> Result<()> {
    let flat = Flat::of(&values);
    let paths = Flat::paths_of(&values);
    let entries = paths.iter().zip(&flat.leaves).map(|(path, leaf)| (path.file_key(), leaf.spec()));
    let writer = TensorWriter::new(path, entries)?;
    let mut tensors = Vec::new();
    for (leaf, path) in flat.leaves.iter().zip(&paths) {
        tensors.push(leaf.fetch(&|| format!("the leaf {path}"))?);
    }
    writer.write(&tensors)
}

/// A tensor file that is known to be writable before the work that fills it is done.
#[derive(Debug)]
pub struct TensorWriter {
    path: PathBuf,
    format: FileFormat,
    keys: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
enum FileFormat {
    Npy,
    Npz,
    Safetensors,
}

impl TensorWriter {
    /// Checks that the path can be written, and that its format can hold these keys and typespecs.
    pub fn new<'a>(
        path: impl AsRef<Path>,
        entries: impl IntoIterator<Item = (String, &'a Typespec)>,
    ) -> Result<Self> {
        let path = path.as_ref();
        let (keys, specs): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        let format =
            FileFormat::for_file(path, &keys, &specs).map_err(|error| error.in_file(path))?;
        // Opening a pipe twice would end its reader.
        if path.metadata().is_err() || path.is_file() || path.is_dir() {
            AtomicFile::create(path)?;
        }
        Ok(Self { path: path.into(), format, keys })
    }

    /// Writes one tensor for each key, and replaces the file in one step.
    pub fn write(&self, tensors: &[Tensor]) -> Result<()> {
        check_count("tensors to write", self.keys.len(), tensors.len())?;
        let entries: Vec<_> = self.keys.iter().map(String::as_str).zip(tensors).collect();
        let file = AtomicFile::create(&self.path)?;
        let may_seek = !file.is_direct();
        file.finish_with(|file| match self.format {
            FileFormat::Npy => npy::write(&tensors[0], file),
            FileFormat::Npz => write_archive(&entries, file, may_seek),
            FileFormat::Safetensors => safetensors::write(&entries, file),
        })
    }
}

impl FileFormat {
    fn for_file(path: &Path, keys: &[String], specs: &[&Typespec]) -> Result<Self> {
        let mut seen = HashSet::new();
        if let Some(key) = keys.iter().find(|key| !seen.insert(*key)) {
            invalid!("two leaves have the key {key:?}");
        }
        match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "npy" if keys.len() == 1 => Ok(Self::Npy),
            "npy" => invalid!(
                "an .npy file holds one tensor, and there are {}; name it .npz or .safetensors",
                keys.len()
            ),
            "npz" => Ok(Self::Npz),
            "safetensors" if keys.iter().any(|key| key == "__metadata__") => {
                invalid!("safetensors reserves the key __metadata__")
            }
            "safetensors" => {
                for spec in specs {
                    safetensors::dtype(spec.element())?;
                }
                Ok(Self::Safetensors)
            }
            _ => invalid!("the name must end in .npy, .npz or .safetensors"),
        }
    }
}

fn write_archive(
    entries: &[(&str, &Tensor)],
    file: impl Write + Seek,
    may_seek: bool,
) -> Result<()> {
    let mut file = DeferredErrors { file, position: 0, end: 0, outcome: Ok(()) };
    match may_seek {
        true => fill_archive(entries, ZipWriter::new(&mut file)),
        false => fill_archive(entries, ZipWriter::new_stream(&mut file)),
    }?;
    Ok(file.outcome?)
}

fn fill_archive(
    entries: &[(&str, &Tensor)],
    mut archive: ZipWriter<impl Write + Seek>,
) -> Result<()> {
    let options = SimpleFileOptions::default()
        .compression_method(zip::CompressionMethod::Stored)
        .large_file(true);
    for (key, tensor) in entries {
        archive.start_file(format!("{key}.npy"), options).map_err(io::Error::from)?;
        npy::write(tensor, &mut archive)?;
    }
    archive.finish().map_err(io::Error::from)?;
    Ok(())
}

/// Keeps the first error for later, because a `ZipWriter` that meets one prints to standard error.
struct DeferredErrors<W> {
    file: W,
    position: u64,
    end: u64,
    outcome: io::Result<()>,
}

impl<W> DeferredErrors<W> {
    fn attempt(&mut self, action: impl FnOnce(&mut W) -> io::Result<()>) {
        if self.outcome.is_ok() {
            self.outcome = action(&mut self.file);
        }
    }
}

impl<W: Write> Write for DeferredErrors<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|file| file.write_all(bytes));
        self.position += bytes.len() as u64;
        self.end = self.end.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(W::flush);
        Ok(())
    }
}

impl<W: Seek> Seek for DeferredErrors<W> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        self.attempt(|file| file.seek(target).map(drop));
        self.position = match target {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
            SeekFrom::End(offset) => self.end.saturating_add_signed(offset),
        };
        Ok(self.position)
    }
}
