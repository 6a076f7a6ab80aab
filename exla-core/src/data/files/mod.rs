//! Tensor files (`.npy`, `.npz`, `.safetensors`), and writing any file whole or not at all.

mod atomic;
mod foreign;
mod index;
mod keys;
mod npy;
mod read;
mod safetensors;
mod stored;
mod tree;
mod write;

use std::fs::{DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

pub(crate) use atomic::remove_abandoned_files;
pub use atomic::{AtomicFile, remove_partial_files};
pub(crate) use foreign::Foreign;
pub use index::checkpoint_parts;
pub use keys::{load_for, load_group};
pub use read::TensorFile;
pub use stored::StoredTensor;
pub use write::{TensorWriter, save};

use crate::data::{InFile, Result, check_limit, limits};

/// How every dump begins.
pub(crate) const DUMP_MAGIC: &[u8; 8] = b"EXLADUMP";

/// Whether these bytes begin as a dump does.
pub fn is_dump(bytes: &[u8]) -> bool {
    bytes.starts_with(DUMP_MAGIC)
}

/// Reads a file that holds a dump or a program. One that is past the [`limits`] for its kind, or is
/// another framework's model, is refused without being read.
pub fn read_program_or_dump(path: impl AsRef<Path>) -> Result<Vec<u8>> {
    let path = path.as_ref();
    let limit = |start: &[u8]| {
        Foreign::refuse_as_program(start)?;
        Ok(if is_dump(start) { limits::DUMP_BYTES } else { limits::PROGRAM_BYTES })
    };
    read_limited(path, "bytes in a program or dump", limit).map_err(|error| error.in_file(path))
}

/// Reads a whole file. `limit` sees its first bytes, and says how long it may be.
pub(crate) fn read_limited(
    path: &Path,
    what: &'static str,
    limit: impl FnOnce(&[u8]) -> Result<u64>,
) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut bytes = Vec::new();
    (&file).take(foreign::TELLING_BYTES).read_to_end(&mut bytes)?;
    let limit = limit(&bytes)?;
    check_limit(what, file.metadata()?.len(), limit)?;
    // A pipe has no length to check first.
    file.take(limit).read_to_end(&mut bytes)?;
    check_limit(what, bytes.len() as u64, limit)?;
    Ok(bytes)
}

pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
