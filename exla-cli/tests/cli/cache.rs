//! The disk cache saves a compile, and never costs more than a warning.

use std::os::unix::fs::MetadataExt;

use crate::fixtures::{DOUBLED, cut};
use crate::harness::{Folder, exla};

const RUN: &str = "run double.mlir --input x.npy";

fn only_entry(folder: &Folder) -> String {
    let mut names = folder.names("cache");
    assert_eq!(names.len(), 1, "{names:?}");
    format!("cache/{}", names.pop_first().unwrap())
}

#[test]
fn a_second_run_hits() {
    let folder = exla(RUN).prints(DOUBLED);
    // A compile would put a new file in the entry's place.
    let identity = || folder.path(&only_entry(&folder)).metadata().unwrap().ino();
    let first = identity();
    folder.exla(RUN).prints(DOUBLED);
    assert_eq!(identity(), first);
    assert_eq!(folder.path("cache").metadata().unwrap().mode() & 0o077, 0, "it must be private");
}

#[test]
fn xla_flags_change_the_key() {
    let folder = exla(RUN).prints(DOUBLED);
    folder.exla(RUN).env("XLA_FLAGS", "--xla_cpu_enable_fast_math=true").prints(DOUBLED);
    folder.exla("cache info").shows(&["entries: 2\n"]);
}

#[test]
fn a_cut_short_entry_costs_one_warning() {
    let folder = exla(RUN).prints(DOUBLED);
    let entry = only_entry(&folder);
    folder
        .exla(RUN)
        .file(&entry, cut(folder.read(&entry), 100))
        .warns(DOUBLED, &["cache", "cut off"]);
    folder.exla(RUN).prints(DOUBLED);
}

#[test]
fn several_processes_share_a_new_cache() {
    let folder = Folder::new();
    for running in [(); 4].map(|()| folder.exla(RUN).start()) {
        running.finish().printed(DOUBLED);
    }
    assert!(only_entry(&folder).ends_with(".exla"));
}

#[test]
fn clear_leaves_other_files() {
    let folder =
        exla(RUN).file("cache/notes.txt", "mine").file("cache/model.exla", "mine").prints(DOUBLED);
    folder.exla("cache info").shows(&[folder.path("cache").to_str().unwrap(), "entries: 1\n"]);
    folder.exla("cache clear").prints("");
    assert_eq!(Vec::from_iter(folder.names("cache")), ["model.exla", "notes.txt"]);
}

cases! {
    // Permissions do not stop root, but nobody can make a folder inside a file.
    an_unwritable_folder_costs_one_warning:
        exla(RUN).env("EXLA_CACHE_DIR", "x.npy/cache").warns(DOUBLED, &["cannot write", "x.npy/cache"]);
    a_full_disk_costs_one_warning_and_leaves_no_entry:
        assert_eq!(exla(RUN).with_file_size(2000).warns(DOUBLED, &["cannot write"]).names("cache").len(), 0);
    a_compile_needs_no_temporary_folder_on_the_disk: exla(RUN).env("TMPDIR", "absent").prints(DOUBLED);
    a_compile_that_can_write_nowhere_says_so: exla(RUN).with_file_size(10).fails(&["TMPDIR"]);
    a_missing_cache_is_empty: exla("cache clear").prints("").exla("cache info").shows(&["entries: 0\nbytes: 0\n"]);
    the_limit_is_kept: assert_eq!(exla(RUN).env("EXLA_CACHE_BYTES", "10").prints(DOUBLED).names("cache").len(), 0);
    the_limit_must_be_a_number: exla(RUN).env("EXLA_CACHE_BYTES", "2G").fails(&["EXLA_CACHE_BYTES", "2G"]);
}
