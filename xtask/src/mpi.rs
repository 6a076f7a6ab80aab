//! Finds the MPI that is on the PATH.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result};

/// The variable with which a program finds its library, wherever that is installed.
pub fn libraries() -> Result<(&'static str, OsString)> {
    const VARIABLE: &str = "LD_LIBRARY_PATH";
    let shown = Command::new("mpicc").arg("-show").output();
    let shown =
        shown.context("cannot start mpicc; install MPICH or Open MPI, and put it on the PATH")?;
    let flags = String::from_utf8(shown.stdout)?;
    let folders = flags.split_whitespace().filter_map(|flag| flag.strip_prefix("-L"));
    let before = std::env::var_os(VARIABLE);
    let all = folders.map(Into::into).chain(before.iter().flat_map(std::env::split_paths));
    Ok((VARIABLE, std::env::join_paths(all)?))
}
