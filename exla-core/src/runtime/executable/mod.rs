//! Compiled programs.

mod arguments;
mod compile;
mod compiled;
mod discovered;
mod dump;
mod execute;
mod hlo_sharding;
mod inbox;
mod options;
mod proto;
mod read;
mod spread;
mod target;

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Once, OnceLock};

pub use arguments::{ArgumentList, Prepare};
pub(crate) use compiled::Compiled;
pub(crate) use dump::Dump;
pub use dump::DumpInfo;
pub use execute::{Execute, ResultList};
pub(crate) use options::{TF32, XlaOptions, add_option};
pub(crate) use target::Placement;
pub use target::Target;

use crate::data::callback::ensure_may_wait;
use crate::data::hlo::Module;
use crate::data::interface::{Delivery, Signature};
use crate::data::program::{Program, ProgramInterface};
use crate::data::{Error, Platform, Result, Sharding, check_count};
use crate::pjrt::MemoryPlan;
use crate::runtime::device::Device;
use crate::runtime::evictable::make_room;
use crate::runtime::profile::Profiler;

/// A program that is compiled and loaded on its devices. It holds no closure and no data, so any
/// number of threads may run it. Clones share it.
#[derive(Clone)]
pub struct Executable(Arc<Details>);

struct Details {
    compiled: Arc<Compiled>,
    program: Program,
    signature: Signature,
    arguments: Vec<Sharding>,
    results: Vec<Sharding>,
    /// Each device gives one more result, the status of the program's checks.
    has_status: bool,
    hooks: Vec<String>,
    /// What a run allocates on the host, if that is much and it may be given donations.
    bytes_to_probe: Option<usize>,
    /// Makes sure that a donation which is of no use is reported once only.
    warning: Once,
    /// The same for an argument that has to be divided anew.
    division_warning: Once,
    server: OnceLock<ErasedServer>,
}

/// The compute server is built on executables, so they cannot name its type.
type ErasedServer = Arc<dyn Any + Send + Sync>;

impl Executable {
    pub(crate) fn profiler(&self) -> Option<&Profiler> {
        self.0.compiled.profiler.as_ref()
    }

    pub(crate) fn xla_options(&self) -> &XlaOptions {
        &self.0.compiled.xla_options
    }

    pub(crate) fn new(compiled: Arc<Compiled>, program: Program) -> Result<Self> {
        let discovered = compiled.discovered.as_ref();
        let has_status = program.main().is_some_and(|main| main.status.is_some());
        let actual = compiled.raw.results();
        let actual = &actual[..actual.len().saturating_sub(has_status.into())];
        let signature = program.signature().or(discovered.map(|found| &found.signature));
        let signature =
            signature.cloned().ok_or_else(|| Error::Dump("the dump has no signature".into()))?;
        check_count("results", signature.results.len(), actual.len())?;

        let unsharded = |spec| Sharding::unsharded(spec, program.partitions());
        let mut found = discovered.into_iter().flat_map(|found| found.operands.iter().cloned());
        let mut arguments = Vec::new();
        for parameter in &signature.parameters {
            let found = if parameter.delivery == Delivery::Operand { found.next() } else { None };
            arguments.push(found.unwrap_or_else(|| unsharded(&parameter.spec)));
        }
        let results: Vec<_> = match discovered {
            Some(found) => found.results.iter().take(actual.len()).cloned().collect(),
            None => signature.results.iter().map(unsharded).collect(),
        };
        // Results are read by these typespecs, so our reading of the program must not be all
        // that they rest on.
        check_count("results of the compiled program", results.len(), actual.len())?;
        for (index, (ours, theirs)) in results.iter().zip(actual).enumerate() {
            ours.shard().expect(theirs, || format!("result {index} of the compiled program"))?;
        }

        let hooks = hook_names(&program, discovered);
        let bytes_to_probe = bytes_to_probe(&compiled, &signature);
        let warning = Once::new();
        Ok(Self(Arc::new(Details {
            compiled,
            program,
            signature,
            arguments,
            results,
            has_status,
            hooks,
            bytes_to_probe,
            warning,
            division_warning: Once::new(),
            server: OnceLock::new(),
        })))
    }

    /// The program that was compiled.
    #[inline]
    pub fn program(&self) -> &Program {
        &self.0.program
    }

    /// The arguments and results. With partitions, these are the whole tensors.
    #[inline]
    pub fn signature(&self) -> &Signature {
        &self.0.signature
    }

    /// The device of a single-device executable, or the first of several.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.devices()[0]
    }

    /// The devices, replica by replica, and within each, partition by partition.
    #[inline]
    pub fn devices(&self) -> &[Device] {
        &self.0.compiled.devices
    }

    /// How each argument is divided among the partitions.
    pub fn argument_shardings(&self) -> &[Sharding] {
        &self.0.arguments
    }

    /// How each result is divided among the partitions.
    pub fn result_shardings(&self) -> &[Sharding] {
        &self.0.results
    }

    /// The names of the hooks and host calls, sorted.
    pub fn hook_names(&self) -> &[String] {
        &self.0.hooks
    }

    /// What the executable was compiled for.
    pub fn target(&self) -> &Target {
        &self.0.compiled.target
    }

    /// The memory that one run needs.
    pub fn memory_plan(&self) -> Result<MemoryPlan> {
        self.0.compiled.raw.memory_plan()
    }

    /// The server that its calls without blocking go through, from the first on.
    pub(crate) fn server(&self) -> &OnceLock<ErasedServer> {
        &self.0.server
    }
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Executable {} on {:?}", self.signature(), self.devices())
    }
}

/// The same program, compiled without XLA's optimizations and past every cache.
pub fn unoptimized(executable: &Executable) -> Result<Executable> {
    ensure_may_wait("compile")?;
    let options = options::without_optimizations(&executable.0.compiled.xla_options);
    let placement = Placement::new(executable.device(), executable.program(), &options)?;
    make_room()?;
    Executable::new(
        Arc::new(Compiled::compile(&placement, executable.program())?),
        executable.program().clone(),
    )
}

/// The program as the plugin reads it, with the definitions of its kernels, if the plugin tells.
pub fn hlo_of(executable: &Executable) -> Result<Option<Module>> {
    hlo_on(executable.device(), executable.program(), executable.xla_options())
}

pub(crate) fn hlo_on(
    device: &Device,
    program: &Program,
    options: &XlaOptions,
) -> Result<Option<Module>> {
    ensure_may_wait("compile")?;
    compile::hlo_of(&Placement::new(device, program, options)?, program)
}

/// About how much of the host's memory an executable takes.
pub fn footprint(executable: &Executable) -> usize {
    executable.0.compiled.footprint + executable.program().code().len()
}

fn bytes_to_probe(compiled: &Compiled, signature: &Signature) -> Option<usize> {
    /// A process that lacks less than this is about to end anyway.
    const WORTH_PROBING: usize = 1 << 20;
    if compiled.devices[0].plugin_platform() != Platform::Cpu
        || !signature.parameters.iter().any(|it| it.donatable)
    {
        return None;
    }
    let plan = compiled.raw.memory_plan().ok()?;
    let each = (plan.scratch_bytes + plan.result_bytes).saturating_sub(plan.aliased_bytes);
    Some(each * compiled.devices.len()).filter(|&bytes| bytes >= WORTH_PROBING)
}

fn hook_names(program: &Program, discovered: Option<&discovered::Discovered>) -> Vec<String> {
    let mut names = program.hook_names();
    names.extend(discovered.iter().flat_map(|found| found.hooks.clone()));
    names.sort_unstable();
    names.dedup();
    names
}
