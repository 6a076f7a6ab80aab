//! Uses the committed tree as a stranger would: from another folder, with an empty cache folder.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::workspace::{self, cargo, run};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LIBRARIES: [&str; 12] = [
    "exla-pjrt-sys",
    "exla-kernels",
    "exla-cuda",
    "exla-core",
    "exla-hooks",
    "exla-stream",
    "exla-defn",
    "exla-serve",
    "exla-mpi",
    "exla-derive",
    "exla",
    "exla-models",
];

/// The profile of every build here. No kernel runs, and optimizing them would take minutes.
const PROFILE: [&str; 8] = [
    "debug=false",
    "package.sha2.opt-level=3",
    "package.zlib-rs.opt-level=3",
    "package.crc32fast.opt-level=3",
    "package.hex.opt-level=3",
    "package.exla-kernels.opt-level=0",
    "package.exla-kernels.debug-assertions=false",
    "package.exla-kernels.overflow-checks=false",
];

/// With `is_light`, the command is installed without its default features.
pub fn check(is_light: bool) -> Result<()> {
    let features = is_light.then_some("--no-default-features");
    let outside = tempfile::tempdir()?;
    let (outside, url) = (outside.path(), format!("file://{}", workspace::root().display()));
    // All three share one build folder and one profile, and none takes the lock file.
    // Otherwise every dependency would be compiled three times.
    let stranger = |arguments: &str, folder: &Path| {
        let mut command = cargo(arguments);
        command.current_dir(folder).env("CARGO_TARGET_DIR", workspace::scratch("adoption"));
        command.args(PROFILE.map(|setting| format!("--config=profile.dev.{setting}")));
        command
    };

    eprintln!("a new crate that depends on exla by its git URL");
    let user = outside.join("user");
    fs::create_dir_all(user.join("src"))?;
    let package = "[package]\nname = \"user\"\nedition = \"2024\"\n";
    fs::write(
        user.join("Cargo.toml"),
        format!("{package}[dependencies]\nexla = {{ git = {url:?} }}\n"),
    )?;
    fs::copy(workspace::root().join("hello/examples/stream.rs"), user.join("src/main.rs"))?;
    expect_output(&mut stranger("run --quiet", &user), &outside.join("first-cache"), "total: 15")?;

    eprintln!("cargo install, from the git URL");
    let from_git = outside.join("from-git");
    run(stranger("install --quiet --debug exla-cli", outside)
        .args(features)
        .args(["--git", &url])
        .arg("--root")
        .arg(&from_git))?;
    stream_with(&from_git)?;

    eprintln!("cargo install, from the packaged crates");
    // The install below builds every archive. Verifying each alone as well would add minutes.
    run(&mut cargo(
        "package --workspace --exclude hello --exclude xtask --exclude cuda-check --exclude conformance --allow-dirty --no-verify",
    ))?;
    let packaged = outside.join("packaged");
    let mut install =
        stranger(&format!("install --quiet --debug --path exla-cli-{VERSION}"), outside);
    install.args(features).arg("--root").arg(&packaged);
    for name in LIBRARIES.iter().chain(&["exla-cli"]) {
        let archive = workspace::target().join(format!("package/{name}-{VERSION}.crate"));
        run(Command::new("tar").arg("-xmf").arg(archive).current_dir(outside))?;
    }
    for name in LIBRARIES {
        install.arg(format!(
            "--config=patch.crates-io.{name}.path={:?}",
            outside.join(format!("{name}-{VERSION}"))
        ));
    }
    run(&mut install)?;
    stream_with(&packaged)
}

fn stream_with(installed: &Path) -> Result<()> {
    let input = installed.join("in.jsonl");
    fs::write(&input, "1\n2\n3\n")?;
    let mut stream = Command::new(installed.join("bin/exla"));
    stream
        .arg("stream")
        .arg(workspace::root().join("exla/examples/sum.mlir"))
        .stdin(File::open(input)?);
    expect_output(stream.current_dir(installed), &installed.join("cache"), "0\n1\n3")
}

fn expect_output(command: &mut Command, cache: &Path, end: &str) -> Result<()> {
    let output = command
        .env("XDG_CACHE_HOME", cache)
        .env_remove("EXLA_PLUGIN_DIR")
        .env_remove("EXLA_CACHE_DIR")
        .output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success() && printed.trim_end().ends_with(end),
        "expected {end:?}, got {printed:?}:\n{log}"
    );
    ensure!(cache.join("exla/plugins").is_dir(), "the plugin did not go to the empty cache folder");
    Ok(())
}
