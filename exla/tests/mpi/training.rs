//! The `train` example over processes and devices.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use exla::Plugin;
use exla::files::TensorFile;

use crate::common::training::{assert_within_a_hundredth, last_loss, program, training};
use crate::common::{Outcome, PLUGINS, each_cpu_plugin, patience, watchdog};
use crate::launch::{all_text, mpiexec};

/// Processes, and the devices of each.
const SPREADS: [(usize, usize); 5] = [(1, 1), (1, 2), (1, 4), (2, 1), (2, 2)];

fn train(
    plugin: Plugin,
    checkpoint: &Path,
    (processes, devices): (usize, usize),
    steps: usize,
) -> Command {
    let command =
        if processes == 1 { Command::new(program()) } else { mpiexec(processes, program()) };
    training(command, plugin, checkpoint, devices, steps)
}

fn steps_in(checkpoint: &Path) -> Outcome<i32> {
    let all: std::collections::BTreeMap<String, exla::Tensor> =
        TensorFile::open(checkpoint)?.load()?;
    Ok(all["optimizer.steps"].scalar()?)
}

/// The processes whose command line has this path, and that are no launchers.
fn trainers(checkpoint: &Path) -> Vec<i32> {
    let is_trainer = |line: String| {
        line.starts_with(&*program().to_string_lossy())
            && line.contains(&*checkpoint.to_string_lossy())
    };
    let ids = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    ids.filter(|id| std::fs::read_to_string(format!("/proc/{id}/cmdline")).is_ok_and(is_trainer))
        .collect()
}

#[test]
fn every_spread_learns_the_same_and_resumes_the_checkpoint_of_another() {
    each_cpu_plugin(|client| {
        let folder = tempfile::tempdir()?;
        let run = |name: &str, spread, steps| {
            last_loss(train(client.plugin(), &folder.path().join(name), spread, steps))
        };
        let mut losses = Vec::new();
        let mut in_turn = 0.0;
        for (number, spread) in SPREADS.into_iter().enumerate() {
            losses.push(run(&format!("{number}.safetensors"), spread, 100));
            in_turn = run("in_turn.safetensors", SPREADS[(3 * number + 4) % 5], 20 * (number + 1));
        }
        losses.push(in_turn);
        println!("{losses:?}");
        assert_within_a_hundredth(&losses);
        Ok(())
    });
}

#[test]
fn when_one_process_is_killed_or_interrupted_all_end_and_the_checkpoint_is_whole() -> Outcome {
    let _watchdog = watchdog(patience());
    for signal in [libc::SIGKILL, libc::SIGTERM] {
        let folder = tempfile::tempdir()?;
        let checkpoint = folder.path().join("state.safetensors");
        let running = train(PLUGINS[0], &checkpoint, (2, 1), 1_000_000).spawn()?;
        while !checkpoint.exists() {
            std::thread::sleep(Duration::from_millis(10));
        }
        std::thread::sleep(Duration::from_secs(1));
        let last = trainers(&checkpoint).into_iter().max().unwrap();
        // SAFETY: this only sends a signal, to a process that this test has started.
        assert_eq!(unsafe { libc::kill(last, signal) }, 0);

        let _soon = watchdog(Duration::from_secs(60));
        let output = running.wait_with_output()?;
        assert_eq!(output.status.success(), signal == libc::SIGTERM, "{}", all_text(&output));
        while !trainers(&checkpoint).is_empty() {
            std::thread::sleep(Duration::from_millis(10));
        }
        assert!(steps_in(&checkpoint)? >= i32::from(signal == libc::SIGTERM));
    }
    Ok(())
}

#[test]
fn when_one_process_fails_the_other_says_so() -> Outcome {
    let _watchdog = watchdog(patience());
    let folder = tempfile::tempdir()?;
    // Only the first saves, and finds that it cannot.
    let checkpoint = folder.path().join("state.unknown");
    let output = train(PLUGINS[0], &checkpoint, (2, 1), 100).output()?;
    let text = all_text(&output);
    assert!(!output.status.success() && text.contains("state.unknown"), "{text}");
    assert!(text.contains("process 0 has ended"), "{text}");
    Ok(())
}

#[test]
fn a_process_that_cannot_reach_the_others_does_not_train_alone() -> Outcome {
    let _watchdog = watchdog(patience());
    let folder = tempfile::tempdir()?;
    let checkpoint = folder.path().join("state.safetensors");
    let output =
        train(PLUGINS[0], &checkpoint, (1, 1), 1).env("SLURM_STEP_NUM_TASKS", "4").output()?;
    assert!(
        all_text(&output).contains("one of 4 processes, but each would work alone"),
        "{}",
        all_text(&output)
    );
    assert!(!output.status.success() && !checkpoint.exists());
    Ok(())
}
