//! Installing the pinned plugins into an empty folder.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::fixtures::DOUBLED;
use crate::harness::{Folder, Invocation, assert_has, skipped};
use crate::plugins::{cut_off_plugin, system_has};

const CPU_LIBRARY: &str = "plugins/xla_cpu_pjrt-0.0.1/xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so";
const CUDA_IN_JAX: &str = "site/jax_plugins/xla_cuda13/xla_cuda_plugin.so";
const BY_HAND: [&str; 2] = ["pip download 'xla-cpu-pjrt==0.0.1'", "--wheel FILE"];

/// Downloads are forbidden unless a test says otherwise.
fn exla(folder: &Folder, line: &str) -> Invocation {
    folder.exla(line).env("EXLA_PLUGIN_DIR", folder.path("plugins")).env("EXLA_OFFLINE", "1")
}

/// Installs with a `PATH` that holds only a `pip` made of this shell script, or nothing.
fn with_pip(script: Option<&str>) -> Invocation {
    match script {
        Some(script) => with_tool("pip", &format!("[ \"$1\" = --version ] && exit\n{script}")),
        None => with_tool("other", ""),
    }
}

fn with_tool(name: &str, script: &str) -> Invocation {
    let folder = Folder::new();
    let path = format!("bin/{name}");
    folder.write(&path, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(folder.path(&path), Permissions::from_mode(0o755)).unwrap();
    exla(&folder, "plugin install cpu").env("EXLA_OFFLINE", "0").env("PATH", folder.path("bin"))
}

#[track_caller]
fn leaves_nothing(call: Invocation, parts: &[&str]) {
    let ended = call.finish();
    assert_eq!((ended.code, &*ended.stdout), (Some(1), ""), "{}", ended.stderr);
    assert_has(ended.stderr.lines().last().unwrap(), &[&["error: cannot install"], parts].concat());
    let left = ended.folder.names("plugins");
    assert!(left.iter().all(|name| name.ends_with(".lock")), "{left:?}");
}

cases! {
    offline_says_how_to_install_by_hand:
        leaves_nothing(exla(&Folder::new(), "run double.mlir"), &["EXLA_OFFLINE", BY_HAND[0], BY_HAND[1]]);
    no_pip_says_how_to_install_by_hand: leaves_nothing(with_pip(None), &["pip was not found", BY_HAND[0], BY_HAND[1]]);
    a_failed_download_gives_the_reason:
        leaves_nothing(with_pip(Some("echo 'ERROR: no route' >&2; exit 1")), &["no route", BY_HAND[0], BY_HAND[1]]);
    rules_for_installing_packages_are_lifted: leaves_nothing(
        with_pip(Some("echo \"ERROR: $PIP_REQUIRE_VIRTUALENV$PIP_REQUIRE_HASHES\" >&2; exit 1"))
            .env("PIP_REQUIRE_VIRTUALENV", "1")
            .env("PIP_REQUIRE_HASHES", "1"),
        &["ERROR: 00"],
    );
    uv_stands_in_for_pip: leaves_nothing(
        with_tool("uv", "[ \"$4\" = --version ] && exit; echo \"ERROR: $1 $2 $3 $4\" >&2; exit 1"),
        &["tool run pip download"],
    );
    a_download_with_the_wrong_hash_is_refused: leaves_nothing(
        with_pip(Some(r#"for last; do :; done; /bin/mkdir "$last"; echo other > "$last/x.whl""#)),
        &["x.whl", "SHA-256"],
    );
    a_wheel_with_the_wrong_hash_is_refused: leaves_nothing(
        exla(&Folder::new(), "plugin install cpu --wheel x.whl").file("x.whl", "other"),
        &["x.whl", "SHA-256", BY_HAND[0]],
    );
    a_missing_wheel_is_named:
        leaves_nothing(exla(&Folder::new(), "plugin install cpu --wheel absent.whl"), &["absent.whl", "No such file"]);
    list_installs_nothing: exla(&Folder::new(), "plugin list").prints("cpu: not installed\ncuda: not installed\n");
    a_cut_off_plugin_does_not_count_as_installed:
        exla(&Folder::new(), "plugin install cpu").file(CPU_LIBRARY, cut_off_plugin()).fails(&BY_HAND);
}

#[test]
fn two_processes_that_race_on_first_use_download_once() {
    if std::env::var_os("EXLA_OFFLINE").is_some_and(|value| !value.is_empty() && value != "0") {
        return skipped("a real download", "EXLA_OFFLINE is set");
    }
    let folder = Folder::new();
    folder.write("plugins/cpu.partial/wheels/left-by-a-killed-install.whl", "");
    let run = || exla(&folder, "run double.mlir --input x.npy");
    let mut notices = String::new();
    for running in [(); 2].map(|()| run().env("EXLA_OFFLINE", "").start()) {
        let ended = running.finish();
        assert_eq!((ended.code, &*ended.stdout), (Some(0), DOUBLED), "{}", ended.stderr);
        notices += &ended.stderr;
    }
    assert_eq!(notices, "exla: downloading the cpu plugin (xla-cpu-pjrt==0.0.1) with pip\n");
    assert_eq!(Vec::from_iter(folder.names("plugins")), ["cpu.lock", "xla_cpu_pjrt-0.0.1"]);
    exla(&folder, "plugin install cpu")
        .prints(&format!("{}\n", folder.path(CPU_LIBRARY).display()));
}

#[test]
fn cuda_is_not_linked_to_from_another_version_of_jax() {
    let folder = Folder::new();
    folder.write(CUDA_IN_JAX, "not a library");
    folder.write("site/jax_cuda13_pjrt-0.9.0.dist-info/METADATA", "");
    let install = exla(&folder, "plugin install cuda").env("PYTHONPATH", folder.path("site"));
    leaves_nothing(install, &["EXLA_OFFLINE forbids the download", "0.11.2"]);
}

#[test]
fn cuda_is_linked_to_from_an_installed_jax() {
    if Command::new("python3").arg("--version").output().is_err() {
        return skipped("finding JAX", "there is no `python3`");
    }
    let folder = Folder::new();
    let install = exla(&folder, "plugin install cuda").env("PYTHONPATH", folder.path("site"));
    let installed = install.file(CUDA_IN_JAX, "not a library").finish();
    let library = installed.success().trim_end();
    assert_eq!(
        fs::canonicalize(library).unwrap(),
        folder.path(CUDA_IN_JAX).canonicalize().unwrap()
    );
    exla(&folder, "plugin list").shows(&[&format!("cuda: {library}\n")]);

    if system_has(c"libcuda.so.1") || system_has(c"libcudnn.so.9") {
        return skipped("CUDA without its libraries", "this machine has them");
    }
    exla(&folder, "devices --plugin cuda").fails(&["NVIDIA driver", "libcudnn.so.9", "with-cuda"]);
}
