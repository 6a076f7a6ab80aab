//! Writes beside a file and renames, so that a reader or a crash sees the old file or the new one.

use std::ffi::CString;
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tempfile::TempPath;

use crate::data::{Error, InFile, Result};

const PARTIAL_PREFIX: &str = ".exla-partial-";

/// The temporary names of the files that are being written.
static PARTIAL_FILES: Mutex<Vec<CString>> = Mutex::new(Vec::new());

/// Removes the unfinished [`AtomicFile`]s, for a process that is about to end without dropping
/// them. It allocates nothing and waits for nothing, so a signal handler may call it.
pub fn remove_partial_files() {
    for name in PARTIAL_FILES.try_lock().iter().flat_map(|names| names.iter()) {
        // SAFETY: the name is a C string.
        unsafe { libc::unlink(name.as_ptr()) };
    }
}

#[derive(Debug)]
struct Partial {
    path: TempPath,
    _listing: Listing,
}

/// Keeps a name among the partial files.
#[derive(Debug)]
struct Listing(CString);

impl Partial {
    fn new(path: TempPath) -> Self {
        let name = CString::new(path.as_os_str().as_bytes()).expect("a file's name has no zero");
        PARTIAL_FILES.lock().push(name.clone());
        Self { path, _listing: Listing(name) }
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        PARTIAL_FILES.lock().retain(|name| *name != self.0);
    }
}

/// A file that takes its name only when it is finished. Dropping it leaves no trace, and what a
/// killed process leaves is removed by the next one that is created in its folder.
///
/// A pipe, a device, and the file behind `/dev/stdout` or `/dev/stderr` cannot be replaced, and are
/// written directly.
#[derive(Debug)]
pub struct AtomicFile {
    path: PathBuf,
    file: BufWriter<File>,
    /// The temporary name, and the file that it replaces once links are followed.
    rename: Option<(Partial, PathBuf)>,
}

impl AtomicFile {
    /// Fails now, and not after the work, if the folder is absent or cannot be written.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let open = || -> io::Result<_> {
            let existing = fs::metadata(path).ok();
            if let Some(stream) = existing.as_ref().and_then(standard_stream) {
                return Ok((stream, None));
            }
            if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
                return Ok((File::options().write(true).open(path)?, None));
            }
            let target = if existing.is_some() {
                fs::canonicalize(path)
            } else {
                std::path::absolute(path)
            }?;
            let folder = target.parent().unwrap_or(&target);
            let mode = existing.as_ref().map_or(0o666, Metadata::mode);
            remove_abandoned_files(folder);
            // `tempfile_in` would put the temporary name in its errors.
            let (file, temporary) = tempfile::Builder::new()
                .prefix(PARTIAL_PREFIX)
                .make_in(folder, |name| create_locked(name, mode))?
                .into_parts();
            if let Some(existing) = existing {
                // The umask has narrowed them. Some file systems have none to set.
                let _ = file.set_permissions(existing.permissions());
            }
            Ok((file, Some((Partial::new(temporary), target))))
        };
        let (file, rename) = open().map_err(|error| Error::from(error).in_file(path))?;
        Ok(Self { path: path.into(), file: BufWriter::new(file), rename })
    }

    /// The name that the file will have.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether writes go straight to a pipe or a device, where someone may be waiting for them.
    pub fn is_direct(&self) -> bool {
        self.rename.is_none()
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
                temporary.path.persist(target).map_err(io::Error::from)?;
            }
            Ok(())
        };
        finish().map_err(|error| error.in_file(&self.path))
    }
}

/// The lock says that its writer lives.
fn create_locked(path: &Path, mode: u32) -> io::Result<File> {
    let file = File::options().write(true).create_new(true).mode(mode).open(path)?;
    // Where a file system has no locks, nobody finds this one abandoned either.
    let _ = file.lock();
    match file.metadata()?.nlink() {
        // It was taken for abandoned before it was locked. This error asks for another name.
        0 => Err(io::ErrorKind::AlreadyExists.into()),
        _ => Ok(file),
    }
}

/// Removes the partial files of writers that were killed.
pub(crate) fn remove_abandoned_files(folder: &Path) {
    /// A save must not take longer with every file that lies beside it.
    const MOST_ENTRIES: usize = 20_000;
    for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(MOST_ENTRIES) {
        let is_partial = entry.file_name().as_bytes().starts_with(PARTIAL_PREFIX.as_bytes());
        if is_partial
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = File::options().write(true).open(entry.path())
            && file.try_lock().is_ok()
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Replacing a file that standard output or error is redirected to would lose what they write.
fn standard_stream(file: &Metadata) -> Option<File> {
    let is_same = |other: Metadata| (other.dev(), other.ino()) == (file.dev(), file.ino());
    [io::stdout().as_fd(), io::stderr().as_fd()]
        .into_iter()
        .filter_map(|stream| stream.try_clone_to_owned().ok().map(File::from))
        .find(|stream| stream.metadata().is_ok_and(is_same))
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
