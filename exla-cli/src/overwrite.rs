//! Refuses an output that would replace a file of another kind, such as the program or its weights.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

/// `output` is the value of `flag`, and `others` are those of the other options that name files.
pub fn check(flag: &str, output: Option<&Path>, others: &[(&str, &[PathBuf])]) -> Result<()> {
    let Some(output) = output.filter(|path| path.is_file() || !path.exists()) else {
        return Ok(());
    };
    let target = resolve(output);
    for (other, paths) in others {
        ensure!(
            paths.iter().all(|path| resolve(path) != target),
            "{}: {flag} would overwrite the file given as {other}; choose another name",
            output.display()
        );
    }
    Ok(())
}

fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into())
}
