//! Runs the `train` example.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use exla::Plugin;

pub fn program() -> PathBuf {
    super::example_path("train")
}

/// Gives `command` its arguments. The text and the compile cache lie beside the checkpoint.
pub fn training(
    mut command: Command,
    plugin: Plugin,
    checkpoint: &Path,
    devices: usize,
    steps: usize,
) -> Command {
    let text = checkpoint.with_extension("txt");
    std::fs::write(&text, include_str!("../../LICENSE-APACHE")).unwrap();
    command.arg("--text").arg(text).arg("--checkpoint").arg(checkpoint);
    command.args([format!("--devices={devices}"), format!("--steps={steps}")]);
    command.env("EXLA_CACHE_DIR", checkpoint.with_file_name("cache"));
    command.env("EXLA_PLUGIN", plugin.path()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Runs it to its end. One process only must have reported.
pub fn last_loss(mut command: Command) -> f32 {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_eq!(printed.matches(" -> ").count(), 1, "{printed}");
    printed.lines().next().unwrap().rsplit(' ').next().unwrap().parse().unwrap()
}

#[track_caller]
pub fn assert_within_a_hundredth(losses: &[f32]) {
    let is_close = |loss: &f32| losses.iter().all(|other| (loss - other).abs() < 0.01 * other);
    assert!(losses.iter().all(is_close), "{losses:?}");
}
