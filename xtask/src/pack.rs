//! Gathers what is needed to test and time exla on a machine that has JAX, but no Rust or network.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::workspace::{self, RELEASE};

const LIMIT: u64 = 55 << 20;
const TESTS: [&str; 6] = ["cli", "gradients", "models", "ops", "processes", "runtime"];
const SCRIPTS: [&str; 5] =
    ["gpu_shapes_torch.py", "jax_rows.py", "shape_common.py", "shape_jax.py", "shape_torch.py"];

pub fn pack() -> Result<()> {
    let folder = workspace::target().join("pack");
    let _ = fs::remove_dir_all(&folder);
    let groups = [
        ("", format!("build {RELEASE} --bin exla --bench speed")),
        ("examples", format!("build {RELEASE} --examples")),
        ("tests", format!("test --no-run {RELEASE} --test {}", TESTS.join(" --test "))),
    ];
    let programs = tempfile::tempdir()?;
    for (group, arguments) in groups {
        fs::create_dir_all(programs.path().join(group))?;
        // Cargo builds the command line for its tests too.
        for (name, path) in workspace::executables(&arguments)?
            .into_iter()
            .filter(|(name, _)| group.is_empty() || name != "exla")
        {
            let packed = programs.path().join(group).join(name);
            workspace::run(Command::new("strip").arg(path).arg("-o").arg(&packed))?;
        }
    }
    let step = "examples/sum.mlir";
    fs::copy(workspace::root().join("exla").join(step), programs.path().join(step))?;
    crate::models::write_reference(None, &programs.path().join("reference"), "pack")?;
    // The programs have much in common, which only a large dictionary finds.
    let archive = folder.join("programs.tar.xz");
    fs::create_dir_all(&folder)?;
    let mut tar = Command::new("tar");
    tar.env("XZ_OPT", "--x86 --lzma2=preset=2,dict=64MiB").current_dir(&programs);
    workspace::run(tar.arg("-cJf").arg(&archive).arg("."))?;
    let mut size = archive.metadata()?.len();
    for script in SCRIPTS {
        let source = workspace::root().join("exla/benches/speed").join(script);
        size += fs::copy(source, folder.join(script))?;
    }
    size += fs::copy(workspace::root().join("xtask/pack-run.sh"), folder.join("run"))?;
    fs::set_permissions(folder.join("run"), fs::Permissions::from_mode(0o755))?;
    ensure!(size < LIMIT, "the pack has {size} bytes, and must stay under {LIMIT}");
    println!(
        "{} ({:.1} MiB); start it with ./run",
        folder.display(),
        size as f64 / f64::from(1 << 20)
    );
    Ok(())
}
