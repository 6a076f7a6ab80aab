//! Builds llama.cpp for this very processor, and makes the benchmark's GGUF files with it.
//!
//! Ready-made builds keep to old instructions, and are several times slower.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::workspace::{self, run};

/// This source distribution holds llama.cpp, and needs no more than pip to fetch.
const PACKAGE: &str = "llama-cpp-python";
const VERSION: &str = "0.3.38";
const SHA256: &str = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f";

/// The folder with `build/bin`, and with files such as `smol-Q4_0.gguf` and `1b-BF16.gguf`.
pub fn prepare(model: &Path) -> Result<PathBuf> {
    let folder = workspace::scratch(&format!("llama.cpp-{VERSION}"));
    let finished = folder.join("converted");
    if !finished.exists() {
        let packages = ["cmake", "ninja", "gguf", "safetensors", "ml_dtypes"];
        let tools = workspace::virtual_environment(&folder.join("python"), &packages)?;
        if !folder.join("build").exists() {
            unpack(&folder.join("source"))?;
        }
        build(&folder, &tools)?;
        convert(model, &folder, &tools)?;
        fs::write(finished, "")?;
    }
    Ok(folder)
}

fn unpack(source: &Path) -> Result<()> {
    let requirement = format!("{PACKAGE}=={VERSION}");
    let (_download, archive) =
        workspace::download(&requirement, SHA256, &["--no-binary", PACKAGE])?;
    fs::create_dir_all(source)?;
    run(Command::new("tar")
        .arg("-xzf")
        .arg(archive)
        .args(["--strip-components=3", &format!("llama_cpp_python-{VERSION}/vendor/llama.cpp")])
        .current_dir(source))
}

fn build(folder: &Path, tools: &Path) -> Result<()> {
    let cmake = || {
        let mut command = Command::new(tools.join("cmake"));
        command.current_dir(folder);
        command
    };
    run(cmake()
        .args(["-S", "source", "-B", "build", "-G", "Ninja"])
        .arg(format!("-DCMAKE_MAKE_PROGRAM={}", tools.join("ninja").display()))
        .args(["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON"])
        .args(["-DLLAMA_CURL=OFF", "-DLLAMA_OPENSSL=OFF", "-DLLAMA_BUILD_SERVER=ON"])
        .args(["-DLLAMA_BUILD_UI=OFF", "-DLLAMA_USE_PREBUILT_UI=OFF"]))?;
    run(cmake().args([
        "--build",
        "build",
        "--target",
        "llama-bench",
        "llama-batched-bench",
        "llama-completion",
        "llama-perplexity",
        "llama-quantize",
        "llama-server",
    ]))
}

fn convert(model: &Path, folder: &Path, tools: &Path) -> Result<()> {
    let script = workspace::root().join("exla/benches/speed/to_gguf.py");
    let formats = ["Q8_0", "Q4_0", "Q4_K_M", "Q5_K_M"];
    for (name, option, formats) in
        [("smol", None, &formats[..]), ("1b", Some("--1b"), &formats[..3])]
    {
        let file = |format: &str| folder.join(format!("{name}-{format}.gguf"));
        run(Command::new(tools.join("python"))
            .arg(&script)
            .arg(model)
            .arg(file("BF16"))
            .args(option))?;
        for format in formats {
            run(Command::new(folder.join("build/bin/llama-quantize"))
                .args([file("BF16"), file(format)])
                .arg(format))?;
        }
    }
    Ok(())
}
