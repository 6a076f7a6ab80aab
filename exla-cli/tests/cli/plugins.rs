//! Choosing a plugin, and plugins that are broken.

use std::ffi::CStr;
use std::io::Read;
use std::process::Command;

use crate::fixtures::DOUBLED;
use crate::harness::{Folder, NEWER, PINNED, exla, skipped};

/// The start of `PJRT_Api`, with room for its functions.
const TABLE: &str = "#include <dlfcn.h>
#include <stddef.h>
#include <string.h>
static struct table {
  size_t size; void *extensions;
  size_t version_size; void *version_extensions; int major, minor;
  void *functions[1000];
} table;
";

const WITHOUT_EXTENSIONS: &str = r#"void *GetPjrtApi(void) {
  struct table *(*entry)(void) = dlsym(dlopen("./real.so", RTLD_NOW), "GetPjrtApi");
  memcpy(&table, entry(), entry()->size);
  table.extensions = NULL;
  return &table;
}"#;

/// Builds a library in the folder, unless there is no C compiler.
fn build(folder: &Folder, name: &str, source: &str, libraries: &[&str]) -> bool {
    folder.write("plugin.c", format!("{TABLE}{source}"));
    let mut cc = Command::new("cc");
    cc.current_dir(folder.path(""))
        .args(["-shared", "-fPIC", "plugin.c", "-o", name])
        .args(libraries);
    let Ok(built) = cc.output() else {
        skipped("a plugin in C", "there is no `cc`");
        return false;
    };
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    true
}

#[track_caller]
fn is_refused(source: &str, reason: &str) {
    let folder = Folder::new();
    if build(&folder, "broken.so", source, &[]) {
        folder
            .exla("run double.mlir --input x.npy --plugin broken.so")
            .fails(&["broken.so", reason]);
    }
}

fn with_table(size: &str, major: i32) -> String {
    format!(
        "void *GetPjrtApi(void) {{ table.size = {size}; table.major = {major}; return &table; }}"
    )
}

pub fn system_has(library: &CStr) -> bool {
    // SAFETY: only NVIDIA's libraries are asked for, which are safe to load.
    !unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY) }.is_null()
}

#[test]
fn the_main_commands_work_on_both_cpu_plugins() {
    for plugin in NEWER.iter().chain([&*PINNED]) {
        let folder = Folder::new();
        let exla = |line| folder.exla(line).arg("--plugin").arg(plugin);
        exla("devices").shows(&[plugin.to_str().unwrap(), "(FFI): yes"]);
        exla("run double.mlir --input x.npy").prints(DOUBLED);
        exla("run double.mlir --input ten.npy").fails(&["expected f32[2], got f32[]"]);
        exla("compile hooked.mlir --stream --output s.exla").prints("");
        exla("stream s.exla --state ten.npy --save-state s.npz --hooks h")
            .stdin("1\n2\n")
            .prints("11.0\n13.0\n");
        assert_eq!((folder.saved_sum("s.npz"), folder.text("h").lines().count()), (13.0, 2));
    }
}

#[test]
fn a_missing_dependent_library_is_named() {
    let folder = Folder::new();
    let source = "void *needed(void); void *GetPjrtApi(void) { return needed(); }";
    if build(&folder, "libneeded.so", "void *needed(void) { return &table; }", &[])
        && build(&folder, "broken.so", source, &["-L.", "-lneeded"])
    {
        std::fs::remove_file(folder.path("libneeded.so")).unwrap();
        folder.exla("devices --plugin broken.so").fails(&["broken.so", "libneeded.so"]);
    }
}

#[test]
fn without_the_ffi_extension_only_plain_runs_work() {
    let folder = Folder::new();
    if build(&folder, "shim.so", WITHOUT_EXTENSIONS, &["-ldl"]) {
        let exla = |line| folder.exla(line).env("EXLA_PLUGIN", "shim.so");
        exla("devices").link("real.so", &*PINNED).shows(&["(FFI): no"]);
        exla("run double.mlir --input x.npy").prints(DOUBLED);
        exla("stream sum.mlir --save-state s.npz")
            .stdin("1\n")
            .fails(&["shim.so", "FFI extension"]);
        exla("run hooked.mlir --input ten.npy --input ten.npy --hooks h")
            .fails(&["shim.so", "FFI extension"]);
    }
}

#[test]
fn cuda_without_a_driver_never_falls_back_to_the_cpu() {
    if system_has(c"libcuda.so.1") {
        return skipped("CUDA without a driver", "this machine has one");
    }
    exla("run double.mlir --input x.npy --plugin cuda").fails(&["CUDA", "driver"]);
    exla("stream sum.mlir").env("EXLA_PLUGIN", "cuda").stdin("1\n").fails(&["CUDA", "driver"]);
}

/// The first megabyte of the pinned plugin.
pub fn cut_off_plugin() -> Vec<u8> {
    let mut start = Vec::new();
    std::fs::File::open(&*PINNED).unwrap().take(1 << 20).read_to_end(&mut start).unwrap();
    start
}

cases! {
    another_major_version_is_refused: is_refused(&with_table("sizeof table", 1), "PJRT 1.0");
    a_table_without_a_version_is_refused: is_refused(&with_table("16", 0), "too short");
    a_table_of_few_functions_is_refused: is_refused(&with_table("80", 0), "too short");
    a_library_without_the_entry_is_refused: is_refused("int other;", "GetPjrtApi");
    an_entry_without_a_table_is_refused: is_refused("void *GetPjrtApi(void) { return NULL; }", "GetPjrtApi");

    a_missing_file_is_named: exla("devices --plugin absent.so").fails(&["absent.so", "No such file"]);
    a_cut_off_file_says_so: exla("devices --plugin cut.so").file("cut.so", cut_off_plugin()).fails(&["cut.so", "cut off"]);
    a_file_that_is_no_library_is_named: exla("devices --plugin x.npy").fails(&["cannot load the plugin x.npy"]);
    an_unknown_name_lists_the_known: exla("devices --plugin gpu").fails(&["gpu", "`cpu`, `cuda` or the path"]);
    a_plugin_for_another_gpu_needs_no_nvidia_driver:
        exla("devices --plugin rocm_gpu.so").file("rocm_gpu.so", "").fails(&["cannot load the plugin rocm_gpu.so"]);
    the_option_beats_the_variable: exla("--plugin cpu devices").env("EXLA_PLUGIN", "absent.so").shows(&["platform: cpu"]);
    an_empty_variable_means_the_cpu: exla("devices").env("EXLA_PLUGIN", "").shows(&["platform: cpu"]);
}
