//! The index of a checkpoint in several files, such as `model.safetensors.index.json`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use super::read::listing;
use super::{TensorFile, read_limited};
use crate::data::{Error, InFile, Result, invalid, limits};

#[derive(serde::Deserialize)]
pub(super) struct Index {
    /// For each key, the name of its file.
    weight_map: BTreeMap<String, String>,
}

/// The files that a checkpoint's index names, relative to its folder. They must be there before
/// [`TensorFile::open`] takes the index.
pub fn checkpoint_parts(index: impl AsRef<Path>) -> Result<Vec<String>> {
    let path = index.as_ref();
    let index = Index::read(path).map_err(|error| error.in_file(path))?;
    Ok(index.parts().into_iter().map(String::from).collect())
}

/// The index in a checkpoint's folder, or else its one `.safetensors` file.
pub(super) fn find_in(folder: &Path) -> Result<PathBuf> {
    let entries = folder.read_dir()?.map(|entry| Ok(entry?.file_name()));
    let mut names = entries.collect::<Result<Vec<_>>>()?;
    // macOS leaves a hidden `._` twin beside each file that it copies.
    names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
    names.sort_unstable();
    for ending in [".safetensors.index.json", ".safetensors"] {
        let fits = |name: &&OsString| name.as_encoded_bytes().ends_with(ending.as_bytes());
        match Vec::from_iter(names.iter().filter(fits))[..] {
            [] => {}
            [only] => return Ok(folder.join(only)),
            ref several => invalid!(
                "the folder holds {}; name the files to read",
                listing(several.iter().map(|name| name.to_string_lossy()))
            ),
        }
    }
    invalid!("this is a folder, and it holds no .safetensors file")
}

impl Index {
    pub fn is_at(path: &Path) -> bool {
        path.as_os_str().as_encoded_bytes().ends_with(b".index.json")
    }

    pub fn read(path: &Path) -> Result<Self> {
        let bytes =
            read_limited(path, "bytes in a checkpoint's index", |_| Ok(limits::HEADER_BYTES))?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let index: Self = serde_json::from_slice(json).map_err(|error| {
            Error::Invalid(format!("the checkpoint's index is damaged: {error}"))
        })?;
        for name in index.parts() {
            let stays_inside = |step| matches!(step, Component::Normal(_) | Component::CurDir);
            if !Path::new(name).components().all(stays_inside) || Self::is_at(name.as_ref()) {
                invalid!("the index names {name:?}, which is no tensor file in its own folder");
            }
        }
        Ok(index)
    }

    /// The open files, and for each key the position of its file among them.
    pub fn open_parts(&self, folder: &Path) -> Result<(Vec<TensorFile>, BTreeMap<String, usize>)> {
        let names = Vec::from_iter(self.parts());
        let open = |name: &&str| TensorFile::open_part(&folder.join(name));
        let files = names.iter().map(open).collect::<Result<_>>()?;
        let place = |name: &str| names.partition_point(|other| *other < name);
        let keys = self.weight_map.iter().map(|(key, name)| (key.clone(), place(name))).collect();
        Ok((files, keys))
    }

    fn parts(&self) -> BTreeSet<&str> {
        self.weight_map.values().map(String::as_str).collect()
    }
}
