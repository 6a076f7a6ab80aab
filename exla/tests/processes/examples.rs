//! The examples, as their users run them.

use std::path::Path;
use std::process::{Command, Output, Stdio};

use exla::files::TensorFile;
use exla::prelude::*;

use crate::common::training::{assert_within_a_hundredth, last_loss, program, training};
use crate::common::{Outcome, PLUGINS, example_path, patience, watchdog};

pub fn example(name: &str) -> Command {
    let mut command = Command::new(example_path(name));
    command.env("EXLA_PLUGIN", PLUGINS[0].path()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn stream_and_serve_run() -> Outcome {
    let _watchdog = watchdog(patience());
    assert!(printed(example("stream").output()?).ends_with("+ 5 = 15\ntotal: 15\n"));
    let served = printed(example("serve").env_remove("EXLA_SHARED_CACHE").output()?);
    assert!(served.contains("within 0.11") && served.contains("compiles: 1,"), "{served}");
    Ok(())
}

#[test]
fn training_lowers_the_loss_and_resumes_exactly_after_a_stop_or_a_signal() -> Outcome {
    let _watchdog = watchdog(patience() * 2);
    let folder = tempfile::tempdir()?;
    let train = |checkpoint: &Path, steps| {
        training(Command::new(program()), PLUGINS[0], checkpoint, 1, steps)
    };
    let load =
        |path: &Path| TensorFile::open(path)?.load::<std::collections::BTreeMap<String, Tensor>>();
    let [straight, resumed] =
        ["straight.safetensors", "resumed.safetensors"].map(|name| folder.path().join(name));

    // The first save comes after the handlers for signals are in place.
    let interrupted = train(&resumed, 1_000_000).spawn()?;
    while !resumed.exists() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    // SAFETY: this only sends a signal, to a child that has not been waited for.
    unsafe { libc::kill(interrupted.id() as i32, libc::SIGTERM) };
    printed(interrupted.wait_with_output()?);
    assert!(load(&resumed)?["optimizer.steps"].scalar::<i32>()? > 0);
    printed(train(&resumed, 50).output()?);
    printed(train(&resumed, 100).output()?);

    let report = printed(train(&straight, 100).output()?);
    let losses: Vec<f32> =
        report.lines().next().unwrap().split(' ').filter_map(|word| word.parse().ok()).collect();
    assert!(report.starts_with("loss ") && losses[1] < 0.65 * losses[0], "{report}");
    // A GPU adds in no fixed order.
    assert!(
        load(&straight)? == load(&resumed)?
            || Client::builder(PLUGINS[0]).build()?.platform() != exla::Platform::Cpu
    );
    Ok(())
}

/// The tests under MPI have more of this.
#[test]
fn training_on_several_devices_learns_the_same_and_refuses_a_launch_that_it_cannot_join() -> Outcome
{
    let _watchdog = watchdog(patience());
    let folder = tempfile::tempdir()?;
    let train = |name: &str, devices, steps| {
        training(Command::new(program()), PLUGINS[0], &folder.path().join(name), devices, steps)
    };
    last_loss(train("shared.safetensors", 4, 10));
    let losses = [("shared.safetensors", 2), ("alone.safetensors", 1)];
    assert_within_a_hundredth(&losses.map(|(name, devices)| last_loss(train(name, devices, 20))));

    let complaint = |command: &mut Command| String::from_utf8(command.output().unwrap().stderr);
    assert!(complaint(&mut train("new.safetensors", 3, 1))?.contains("cannot be split over 3"));
    if cfg!(not(feature = "mpi")) {
        assert!(
            complaint(train("new.safetensors", 1, 1).env("PMI_SIZE", "2"))?
                .contains("feature `mpi`")
        );
    }
    Ok(())
}
