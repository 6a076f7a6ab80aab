//! Makes the committed bindings of `pjrt-sys` from the pinned headers.

use std::fmt::Write as _;
use std::fs;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::workspace;

const HEADERS_WHEEL: &str = "tensorflow-cpu==2.22.0";
const HEADERS_SHA256: &str = "8650f30f7d78344c8d0169dd3f3e27dc918970c27f74fe6b73c71dd54fe3d73e";
const INCLUDE: &str = "tensorflow/include";
const HEADERS: [&str; 3] =
    ["xla/pjrt/c/pjrt_c_api.h", "xla/pjrt/c/pjrt_c_api_ffi_extension.h", "xla/ffi/api/c_api.h"];
const NOTICE: &str = "// Made by `cargo xtask bindgen`. Do not edit.\n\n";

pub fn generate(check: bool) -> Result<()> {
    let include = headers()?;
    let types = bindgen::Builder::default()
        .headers(HEADERS.map(|header| include.join(header).to_string_lossy().into_owned()))
        .clang_arg(format!("-I{}", include.display()))
        .allowlist_item("(PJRT|XLA_FFI)_.*")
        .blocklist_function(".*")
        .derive_default(true)
        .prepend_enum_name(false)
        .generate_comments(false)
        .layout_tests(false)
        .disable_header_comment()
        .formatter(bindgen::Formatter::None)
        .generate()
        .context("bindgen failed; it needs libclang (Debian: libclang-dev)")?
        .to_string();
    let types = rustfmt(&types)?;
    let functions = function_table(&types)?;

    for (name, code) in [("types.rs", types), ("functions.rs", functions)] {
        let path = workspace::root().join("pjrt-sys/src/generated").join(name);
        let code = format!("{NOTICE}{code}");
        if check {
            let same = fs::read_to_string(&path)? == code;
            ensure!(same, "{} is out of date; run `cargo xtask bindgen`", path.display());
        } else {
            fs::write(&path, code)?;
        }
    }
    Ok(())
}

/// Pairs each fallible slot of `PJRT_Api` with its argument struct and that struct's size.
fn function_table(types: &str) -> Result<String> {
    let (_, table) = types.split_once("pub struct PJRT_Api {").context("no PJRT_Api")?;
    let (table, _) = table.split_once('}').context("no end of PJRT_Api")?;
    let mut code = String::from("functions! {\n");
    for field in table.split("pub ").filter_map(|field| field.split_once(':')) {
        let name = field.0;
        let returns_nothing = ["PJRT_Error_Destroy", "PJRT_Error_Message"].contains(&name);
        if !returns_nothing && types.contains(&format!("const {name}_Args_STRUCT_SIZE:")) {
            writeln!(code, "    {name} {name}_Args {name}_Args_STRUCT_SIZE")?;
        }
    }
    Ok(code + "}\n")
}

fn headers() -> Result<PathBuf> {
    let folder = workspace::scratch("headers");
    let include = folder.join(INCLUDE);
    if HEADERS.iter().all(|header| include.join(header).exists()) {
        return Ok(include);
    }
    let (_download, wheel) = workspace::download_wheel(HEADERS_WHEEL, HEADERS_SHA256)?;
    for header in HEADERS {
        workspace::extract(
            &wheel,
            &format!("{INCLUDE}/{header}"),
            &include.join(Path::new(header)),
        )?;
    }
    Ok(include)
}

fn rustfmt(code: &str) -> Result<String> {
    let mut child = Command::new("rustfmt")
        .args(["--edition", "2024"])
        .current_dir(workspace::root())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start rustfmt")?;
    child.stdin.take().context("no stdin")?.write_all(code.as_bytes())?;
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "rustfmt failed on the bindings");
    Ok(String::from_utf8(output.stdout)?)
}
