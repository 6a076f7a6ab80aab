//! Turns a kernel's CUDA body into custom calls, one for each launch.
//!
//! The first call makes the results and the scratch memory. Each later one updates all of those in
//! place, which keeps the launches in order.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use exla_cuda::{CudaEmulator, ENTRY, Module, Nvrtc};
use sha2::{Digest, Sha256};

use super::substitute::cpu_config;
use super::{KernelBodies, KernelSignature, rehearsal};
use crate::data::callback::run_callback;
use crate::data::writer::{KERNEL_TARGET, Value, Values, Writer, quoted};
use crate::data::{Error, Result, Typespec, invalid};
use crate::runtime::device::Device;

/// XLA's own custom call for PTX. It needs no handler, and becomes a plain node of a CUDA graph.
/// Its kernel gets the address of each operand and then of each result.
const PTX_TARGET: &str = "\"__gpu$xla.gpu.ptx\"";
const NVRTC_STACK_BYTES: usize = 64 << 20;

/// Those of one call of a kernel.
pub(super) struct Launches {
    name: &'static str,
    in_place: usize,
    /// How many of `written` are the kernel's results.
    results: usize,
    /// The results, and then any scratch memory.
    written: Vec<Typespec>,
    modules: Vec<Module>,
}

/// What runs a module.
pub(super) enum Launcher<'a> {
    /// With the PTX of each source.
    Gpu(BTreeMap<&'a str, String>),
    Emulator(&'a CudaEmulator),
}

impl Launches {
    /// Nothing, if the kernel leaves this call to its definition.
    pub fn of(kernel: &KernelBodies, signature: &KernelSignature<'_>) -> Result<Option<Self>> {
        let &KernelBodies { name, in_place, cuda: Some(body), .. } = kernel else {
            return Ok(None);
        };
        let mut call = None;
        run_callback(
            || format!("the kernel {name:?}"),
            || {
                call = body(signature);
                Ok(())
            },
        )?;
        let Some(call) = call else { return Ok(None) };
        if call.launches.is_empty() {
            invalid!("the kernel {name:?} gives a call without any launch");
        }
        let mut written = signature.results.to_vec();
        if call.scratch_bytes > 0 {
            written.push(Typespec::of::<u8>([call.scratch_bytes]));
        }
        written.iter().try_for_each(Typespec::validate)?;

        let results = signature.results.len();
        let mut launches = Self { name, in_place, results, written, modules: Vec::new() };
        for (number, launch) in call.launches.iter().enumerate() {
            let updated = launches.updated_by(number);
            let parameters = updated + signature.operands.len() - in_place + launches.written.len();
            let module = Module::new(launch, parameters, updated);
            launches.modules.push(module.map_err(|error| failure_of(name, &error))?);
        }
        Ok(Some(launches))
    }

    /// The kernel's name, with a hash of all that the native code holds of it.
    pub fn identity(&self) -> String {
        let hash = Sha256::digest(format!("{:?}{:?}", self.modules, self.written));
        format!("{} {}", self.name, hex::encode(&hash[..16]))
    }

    pub fn register_with(&self, emulator: &CudaEmulator) {
        self.modules.iter().for_each(|module| rehearsal::register(emulator, self.name, module));
    }

    pub fn write(
        &self,
        writer: &mut Writer,
        operands: &[Value],
        launcher: &Launcher<'_>,
    ) -> Values {
        let (updated, read) = operands.split_at(self.in_place);
        let mut written = Values::from(updated);
        for module in &self.modules {
            let updated = written.len();
            let (target, config) = launcher.custom_call(module, updated);
            let passed = [&written[..], read].concat();
            written = writer.kernel_call(target, &config, updated, &passed, &self.written);
        }
        written.truncate(self.results);
        written
    }

    /// How many tensors the launch of this number updates in place.
    fn updated_by(&self, launch: usize) -> usize {
        if launch == 0 { self.in_place } else { self.written.len() }
    }
}

impl<'a> Launcher<'a> {
    pub fn prepare(device: &'a Device, all: impl Iterator<Item = &'a Launches>) -> Result<Self> {
        if let Some(emulator) = &device.connection.emulator {
            return Ok(Self::Emulator(emulator));
        }
        let mut names = BTreeMap::new();
        for launches in all {
            names.extend(launches.modules.iter().map(|module| (&*module.source, launches.name)));
        }
        if names.is_empty() {
            return Ok(Self::Gpu(BTreeMap::new()));
        }
        let plugin = device.plugin();
        let nvrtc = plugin.toolkit().nvrtc.as_ref().expect("a GPU uses kernels only with NVRTC");
        compile_all(nvrtc, &Vec::from_iter(names)).map(Self::Gpu)
    }

    /// Its target and its attributes.
    fn custom_call(&self, module: &Module, updated: usize) -> (&'static str, String) {
        let ptx = match self {
            Self::Gpu(compiled) => &compiled[&*module.source],
            Self::Emulator(emulator) => {
                let attributes = [rehearsal::key_of(emulator, module), updated as i64];
                return (KERNEL_TARGET, cpu_config(&rehearsal::EMULATE, 0, &attributes));
            }
        };
        let mut config = format!(
            "name = \"{ENTRY}\", kernel_type = \"ptx\", kernel_data = {}, shared_mem_bytes = 0 : i32",
            quoted(ptx)
        );
        for ((axis, blocks), threads) in ["x", "y", "z"].iter().zip(module.grid).zip(module.block) {
            config += &format!(", grid_{axis} = {blocks} : i32, block_{axis} = {threads} : i32");
        }
        (PTX_TARGET, config)
    }
}

/// Each source comes with its kernel's name. They take tenths of a second, so all cores help.
fn compile_all<'a>(
    nvrtc: &Nvrtc,
    sources: &[(&'a str, &str)],
) -> Result<BTreeMap<&'a str, String>> {
    let compile = |&(source, name): &(&'a str, &str)| {
        let ptx = nvrtc.compile(source).map_err(|error| failure_of(name, &error))?;
        Ok((source, ptx))
    };
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for share in sources.chunks(sources.len().div_ceil(cores)) {
            let builder = std::thread::Builder::new().stack_size(NVRTC_STACK_BYTES);
            let work = move || share.iter().map(compile).collect::<Result<Vec<_>>>();
            threads.push(builder.spawn_scoped(scope, work)?);
        }
        let mut compiled = BTreeMap::new();
        for thread in threads {
            compiled.extend(thread.join().expect("compiling does not panic")?);
        }
        Ok(compiled)
    })
}

fn failure_of(kernel: &str, error: &exla_cuda::Error) -> Error {
    Error::Invalid(format!("the CUDA body of the kernel {kernel:?}: {error}"))
}
