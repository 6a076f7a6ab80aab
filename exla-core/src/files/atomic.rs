//! Writes beside a file and renames, so that a reader or a crash sees the old file or the new one.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::{Error, Result};

pub(crate) const PARTIAL_PREFIX: &str = ".exla-partial-";

/// A file that takes its name only when it is finished. Dropping it leaves no trace.
///
/// A pipe or a device such as `/dev/stdout` cannot be replaced, and is written directly.
#[derive(Debug)]
pub struct AtomicFile {
    path: PathBuf,
    file: BufWriter<File>,
    /// The temporary name, and the file that it replaces once links are followed.
    rename: Option<(TempPath, PathBuf)>,
}

impl AtomicFile {
    /// Fails now, and not after the work, if the folder is absent or cannot be written.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let open = || -> io::Result<_> {
            let existing = fs::metadata(path).ok();
            if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
                return Ok((File::options().write(true).open(path)?, None));
            }
            let target = if existing.is_some() {
                fs::canonicalize(path)
            } else {
                std::path::absolute(path)
            }?;
            let folder = target.parent().unwrap_or(&target);
            // Names the missing folder's file, where the temporary file's error would name its own.
            fs::metadata(folder)?;
            let permissions =
                existing.map_or(Permissions::from_mode(0o666), |existing| existing.permissions());
            let (file, temporary) = tempfile::Builder::new()
                .prefix(PARTIAL_PREFIX)
                .permissions(permissions)
                .tempfile_in(folder)?
                .into_parts();
            Ok((file, Some((temporary, target))))
        };
        let (file, rename) = open().map_err(|error| Error::from(error).in_file(path))?;
        Ok(Self { path: path.into(), file: BufWriter::new(file), rename })
    }

    /// The name that the file will have.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Puts the file in place.
    pub fn finish(self) -> Result<()> {
        self.finish_with(|_| Ok(()))
    }

    pub(crate) fn finish_with(
        mut self,
        write: impl FnOnce(&mut BufWriter<File>) -> Result<()>,
    ) -> Result<()> {
        let finish = || -> Result<()> {
            write(&mut self.file)?;
            self.file.flush()?;
            if let Some((temporary, target)) = self.rename {
                self.file.get_ref().sync_all()?;
                temporary.persist(target).map_err(io::Error::from)?;
            }
            Ok(())
        };
        finish().map_err(|error| error.in_file(&self.path))
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
