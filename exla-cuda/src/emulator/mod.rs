//! Runs a kernel's own source on the CPU, to test it without a GPU.
//!
//! Each launch is a process, so that a wild pointer is an error here and a sanitizer can watch.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use sha2::{Digest, Sha256};

use crate::{ENTRY, Error, Module};

const HEADER: &str = include_str!("cuda.h");
const SCHEDULER: &str = include_str!("scheduler.cc");
/// A kernel's variables without a value are its shared memory, which the scheduler fills with NaN.
const LINKER_SCRIPT: &str = "SECTIONS {
  .shared : { shared_start = .; kernel.o(.bss .bss.*) shared_end = .; }
} INSERT BEFORE .bss;";
const FLAGS: [&str; 4] = ["-std=c++17", "-w", "-fno-strict-aliasing", "-fno-exceptions"];
const SANITIZERS: [&str; 2] = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"];
/// Forward, backward and shuffled.
const ORDERS: u64 = 3;

/// Runs CUDA kernels on the CPU, slowly. It needs Linux, and GCC 12 or a C++ compiler like it.
///
/// Results, scratch memory and shared memory start as NaN. A kernel fails if it writes to an operand,
/// if only some lanes of a warp come to a shuffle, or if it takes two minutes.
#[derive(Clone, Debug)]
#[must_use]
pub struct CudaEmulator {
    folder: PathBuf,
    compiler: OsString,
    is_strict: bool,
}

/// What one parameter of a launch points to.
#[derive(Debug)]
pub enum Memory<'a> {
    /// It must stay as it is.
    Operand(&'a [u8]),
    /// It may be read and written.
    Updated(&'a mut [u8]),
    /// It is to be written.
    Fresh(&'a mut [u8]),
}

impl CudaEmulator {
    /// It keeps what it compiles in this folder, and runs what it finds there.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), compiler: "c++".into(), is_strict: true }
    }

    /// The program that compiles C++. The default is `c++`.
    pub fn compiler(self, program: impl Into<OsString>) -> Self {
        Self { compiler: program.into(), ..self }
    }

    /// By default, a launch runs under the sanitizers of addresses and of undefined behaviour, with its
    /// blocks, warps and lanes in three orders, which must give the same bytes. Without that, it is much faster.
    pub fn strict(self, is_strict: bool) -> Self {
        Self { is_strict, ..self }
    }

    /// Compiles a module unless the folder has it, and runs it.
    pub fn run(&self, module: &Module, memory: &mut [Memory<'_>]) -> Result<(), Error> {
        assert_eq!(memory.len(), module.parameters, "each parameter needs its memory");
        let program = self.program(module)?;
        let request = self.request(module, memory);
        let mut file = tempfile::NamedTempFile::new().map_err(failure_to("make a file"))?;
        file.write_all(&request).map_err(failure_to("write the tensors"))?;
        output_of(Command::new(program).arg(file.path()), Error::Emulated)?;

        let results = fs::read(file.path()).map_err(failure_to("read the results"))?;
        let mut rest = &results[..];
        for tensor in memory {
            if let Memory::Updated(bytes) | Memory::Fresh(bytes) = tensor {
                let written = rest.split_off(..bytes.len());
                bytes.copy_from_slice(written.ok_or(Error::Emulated("it left no results".into()))?);
            }
        }
        Ok(())
    }

    /// The file that the scheduler reads.
    fn request(&self, module: &Module, memory: &[Memory<'_>]) -> Vec<u8> {
        const NAN_BYTE: u8 = 0xff;
        let mut request = Vec::from(if self.is_strict { ORDERS } else { 1 }.to_ne_bytes());
        request.extend(module.grid.iter().chain(&module.block).flat_map(|size| size.to_ne_bytes()));
        request.extend((memory.len() as u64).to_ne_bytes());
        for tensor in memory {
            let (bytes, is_result) = match tensor {
                Memory::Operand(bytes) => (*bytes, false),
                Memory::Updated(bytes) => (&**bytes, true),
                Memory::Fresh(bytes) => (&*vec![NAN_BYTE; bytes.len()], true),
            };
            request.extend((bytes.len() as u64).to_ne_bytes());
            request.extend(u64::from(is_result).to_ne_bytes());
            request.extend(bytes);
        }
        request
    }

    fn program(&self, module: &Module) -> Result<PathBuf, Error> {
        let scheduler = self.build(SCHEDULER, |folder| {
            write_files(folder, &[("cuda.h", HEADER), ("scheduler.cc", SCHEDULER)])?;
            self.compile(folder, &["-O2".as_ref(), "-c".as_ref(), "scheduler.cc".as_ref()], "built")
        })?;
        let addresses = Vec::from_iter((0..module.parameters).map(|at| format!("addresses[{at}]")));
        let source = format!(
            "{HEADER}#line 1 \"kernel.cu\"\n{}void emulated_entry(void** addresses) {{ {ENTRY}({}); }}\n",
            module.source,
            addresses.join(", ")
        );
        self.build(&source, |folder| {
            write_files(folder, &[("kernel.cc", &source), ("shared.ld", LINKER_SCRIPT)])?;
            self.compile(folder, &["-c".as_ref(), "kernel.cc".as_ref()], "kernel.o")?;
            let linked = [Path::new("kernel.o"), &scheduler, Path::new("-Wl,-T,shared.ld")];
            self.compile(folder, &linked, "built")
        })
    }

    /// `make` leaves a file named `built` in the folder that it is given.
    fn build(
        &self,
        source: &str,
        make: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<PathBuf, Error> {
        let recipe = format!("{self:?}{FLAGS:?}{HEADER}{SCHEDULER}{source}");
        let in_folder = || failure_to(format!("use {}", self.folder.display()));
        let name = hex::encode(&Sha256::digest(recipe)[..16]);
        let path = std::path::absolute(self.folder.join(name)).map_err(in_folder())?;
        if !path.exists() {
            fs::create_dir_all(&self.folder).map_err(in_folder())?;
            let scratch = tempfile::tempdir_in(&self.folder).map_err(in_folder())?;
            make(scratch.path())?;
            fs::rename(scratch.path().join("built"), &path).map_err(in_folder())?;
        }
        Ok(path)
    }

    fn compile(&self, folder: &Path, arguments: &[&Path], output: &str) -> Result<(), Error> {
        let mut compiler = Command::new(&self.compiler);
        compiler.current_dir(folder).args(FLAGS).args(arguments).args(["-o", output]);
        if self.is_strict {
            compiler.args(SANITIZERS);
        }
        output_of(&mut compiler, Error::Compile)
    }
}

fn write_files(folder: &Path, files: &[(&str, &str)]) -> Result<(), Error> {
    let write = |(name, text): &(&str, &str)| fs::write(folder.join(name), text);
    files.iter().try_for_each(write).map_err(failure_to("write a source"))
}

/// If the program fails, the start of what it printed becomes such an error.
fn output_of(command: &mut Command, as_error: fn(String) -> Error) -> Result<(), Error> {
    const LINES: usize = 12;
    let start = failure_to(format!("start {}", command.get_program().display()));
    let Output { status, stderr, .. } = command.stdin(Stdio::null()).output().map_err(start)?;
    if status.success() {
        return Ok(());
    }
    let printed = String::from_utf8_lossy(&stderr);
    let report = printed.lines().filter(|line| !line.contains("makecontext/swapcontext"));
    Err(as_error(format!("{status}\n{}", Vec::from_iter(report.take(LINES)).join("\n"))))
}

fn failure_to(action: impl Into<String>) -> impl FnOnce(std::io::Error) -> Error {
    |cause| Error::Io { action: action.into(), cause }
}
