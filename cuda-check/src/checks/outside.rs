//! The cases in a folder, as `cargo xtask conformance` takes them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use exla::prelude::*;

use super::{Check, compiled};

const PROGRAMS: [&str; 3] = ["program.mlir", "program.mlirbc", "step.mlir"];

pub fn all_in(folder: &Path) -> Result<Vec<Check>> {
    let mut files = Vec::new();
    find(folder, &mut files).with_context(|| folder.display().to_string())?;
    ensure!(!files.is_empty(), "there are no cases in {}", folder.display());
    files.sort();
    let check = |file: PathBuf| {
        let name = file.display().to_string();
        Check { is_listed: false, ..Check::new(name, move |client| compile(client, &file)) }
    };
    Ok(files.into_iter().map(check).collect())
}

fn find(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.is_dir() {
            find(&path, files)?;
        } else if PROGRAMS.iter().any(|name| path.ends_with(name)) {
            files.push(path);
        }
    }
    Ok(())
}

fn compile(client: &Client, file: &Path) -> Result<()> {
    let program = Program::from_file(file)?;
    if !file.ends_with("step.mlir") {
        return compiled(client, |client| client.compile(&program)).map(drop);
    }
    let the_loop =
        compiled(client, |client| Step::compile(client, &program, 1, 1)?.executable(Hooks::new()))?;
    super::loops::check_copies_nothing(&the_loop, 1.0)
}
