//! The disk cache: one dump per key, in a private folder that any number of processes share.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Tier;
use crate::data::files::{
    AtomicFile, create_private_folder, read_program_or_dump, remove_abandoned_files,
};
use crate::data::{Error, InFile, Result, invalid};
use crate::runtime::install::cache_home;

/// A folder of compiled programs, bounded in size. The least recently used go first.
///
/// It holds native code, so it must not be writable by anyone you do not trust. A damaged or
/// unwritable cache costs a warning and a compile.
#[derive(Clone, Debug)]
pub struct DiskCache {
    folder: PathBuf,
    limit: u64,
}

/// What a [`DiskCache`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheUsage {
    /// The number of executables.
    pub entries: usize,
    /// Their size.
    pub bytes: u64,
}

struct CacheFile {
    used: SystemTime,
    bytes: u64,
    path: PathBuf,
}

const EXTENSION: &str = ".exla";
const KEY_LENGTH: usize = 64;

impl DiskCache {
    /// A cache of at most 2 GiB in this folder, which is made on the first write.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), limit: 2 << 30 }
    }

    /// The cache that the command line uses: `EXLA_CACHE_DIR`, or `exla/executables` in the user's
    /// cache folder, limited to `EXLA_CACHE_BYTES` if that is set.
    pub fn from_env() -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let cache = match variable("EXLA_CACHE_DIR") {
            Some(folder) => Self::new(folder),
            None => Self::new(cache_home()?.join("executables")),
        };
        let Some(limit) = variable("EXLA_CACHE_BYTES") else { return Ok(cache) };
        match limit.to_string_lossy().parse() {
            Ok(bytes) => Ok(cache.with_limit(bytes)),
            Err(_) => invalid!("EXLA_CACHE_BYTES must be a number of bytes, not {limit:?}"),
        }
    }

    /// The same cache with another limit, in bytes.
    pub fn with_limit(self, bytes: u64) -> Self {
        Self { limit: bytes, ..self }
    }

    /// Where the entries are.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The most bytes that it keeps.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Counts the entries.
    pub fn usage(&self) -> Result<CacheUsage> {
        let entries = self.files(is_entry)?;
        Ok(CacheUsage {
            entries: entries.len(),
            bytes: entries.iter().map(|entry| entry.bytes).sum(),
        })
    }

    /// Deletes the entries, and no other file in the folder.
    pub fn clear(&self) -> Result<()> {
        self.trim(0)
    }

    fn trim(&self, limit: u64) -> Result<()> {
        remove_abandoned_files(&self.folder);
        let mut entries = self.files(is_entry)?;
        entries.sort_unstable_by_key(|entry| std::cmp::Reverse(entry.used));
        let mut total = 0;
        let mut doomed = entries.iter().filter(|entry| {
            total += entry.bytes.max(1);
            total > limit
        });
        doomed.try_for_each(|entry| match fs::remove_file(&entry.path) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(Error::from(error).in_file(&entry.path))
            }
            _ => Ok(()),
        })
    }

    /// Another process may delete any file at any time.
    fn files(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<CacheFile>> {
        let listing = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing.map_err(|error| Error::from(error).in_file(&self.folder))?,
        };
        let entry = |file: fs::DirEntry| {
            let facts = file.metadata().ok().filter(fs::Metadata::is_file)?;
            Some(CacheFile { used: facts.modified().ok()?, bytes: facts.len(), path: file.path() })
        };
        let files = listing.flatten().filter(|file| wanted(&file.file_name().to_string_lossy()));
        Ok(files.filter_map(entry).collect())
    }

    fn path(&self, key: &str) -> PathBuf {
        self.folder.join(format!("{key}{EXTENSION}"))
    }
}

impl Tier for DiskCache {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let path = self.path(key);
        let Ok(file) = File::open(&path) else { return Ok(None) };
        // Access times are often switched off. A read-only cache just keeps its order.
        let _ = file.set_modified(SystemTime::now());
        read_program_or_dump(&path).map(Some)
    }

    fn put(&self, key: &str, dump: &[u8]) -> Result<()> {
        if dump.len() as u64 <= self.limit {
            create_private_folder(&self.folder)?;
            AtomicFile::create(self.path(key))?.finish_with(|file| Ok(file.write_all(dump)?))?;
        }
        self.trim(self.limit)
    }

    fn describe(&self) -> String {
        format!("the cache in {}", self.folder.display())
    }
}

fn is_entry(name: &str) -> bool {
    name.strip_suffix(EXTENSION)
        .is_some_and(|key| key.len() == KEY_LENGTH && hex::decode(key).is_ok())
}
