//! Private methods of the public types, for the crates that import these traits.

use std::path::Path;
use std::sync::Arc;

use easy_ext::ext;

use super::{
    ArgumentData, ArgumentList, CallFrame, Copier, DeviceLock, FlagTable, Handler, MainFunction,
    Partitioner, ResultList, RunFailure, Storage, Transport,
};
use crate::container::Flat;
use crate::{
    Argument, Buffer, CallError, Client, ClientBuilder, Container, Device, ElementType, Error,
    Executable, Parameter, Plugin, Processes, Program, Refused, Result, Sharding, Signature,
    Tensor, Typespec,
};

#[ext(ElementTypeInternals)]
pub impl ElementType {
    /// The type that long sums of this one are made in: `f32` for narrower floats.
    #[inline]
    fn widened(self) -> ElementType {
        self.widened()
    }
}

#[ext(TypespecInternals)]
pub impl Typespec {
    /// The same type and shape, with no axis names.
    #[inline]
    fn unnamed(&self) -> Typespec {
        self.unnamed()
    }

    /// Fails unless this accepts `found`. `what` names that in the error.
    #[inline]
    fn expect(&self, found: &Typespec, what: impl FnOnce() -> String) -> Result<()> {
        self.expect(found, what)
    }

    /// Checks the limits on rank and size.
    #[inline]
    fn validate(&self) -> Result<()> {
        self.validate()
    }
}

#[ext(TensorInternals)]
pub impl Tensor {
    /// Takes the bytes without a copy.
    #[inline]
    fn from_storage(spec: Typespec, storage: Storage) -> Result<Tensor> {
        Tensor::from_storage(spec, storage)
    }

    /// The bytes, to be shared.
    #[inline]
    fn storage(&self) -> &Storage {
        self.storage()
    }

    /// Makes a tensor of zeros, and lets `fill` write it.
    #[inline]
    fn filled(spec: Typespec, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Tensor> {
        Tensor::filled(spec, fill)
    }
}

#[ext(ArgumentInternals)]
pub impl Argument {
    /// Where its elements are.
    #[inline]
    fn data(&self) -> &ArgumentData {
        &self.data
    }

    /// Whether it came inside [`Donate`](crate::Donate).
    #[inline]
    fn is_donated(&self) -> bool {
        self.donated
    }

    /// Whether it came inside [`Lazy`](crate::Lazy).
    #[inline]
    fn is_lazy(&self) -> bool {
        self.lazy
    }

    /// The same argument, donated or not.
    #[inline]
    fn with_donation(self, donated: bool) -> Argument {
        Argument { donated, ..self }
    }

    /// Brings the data to the host. `what` names the argument in errors.
    #[inline]
    fn fetch(&self, what: &dyn Fn() -> String) -> Result<Tensor> {
        self.fetch(what)
    }
}

#[ext(ErrorInternals)]
pub impl Error {
    /// An [`Error::Mismatch`].
    #[inline]
    fn mismatch(what: impl Into<String>, expected: &Typespec, found: &Typespec) -> Error {
        Error::mismatch(what, expected, found)
    }

    /// An [`Error::StreamFailed`]. `inputs` gives those that were queued.
    fn stream_failed(
        cause: Error,
        accumulator: Option<Flat<Buffer>>,
        inputs: impl Fn() -> Result<Vec<Flat<Tensor>>> + Send + Sync + 'static,
    ) -> Error {
        let inputs = crate::QueuedInputs(Arc::new(inputs));
        Error::StreamFailed {
            cause: Box::new(cause),
            accumulator: accumulator.map(Box::new),
            inputs,
        }
    }

    /// An [`Error::Count`], unless the numbers are equal.
    #[inline]
    fn check_count(what: &str, expected: usize, found: usize) -> Result<()> {
        Error::check_count(what, expected, found)
    }

    /// An [`Error::Limit`], if the limit is passed.
    #[inline]
    fn check_limit(what: &'static str, found: u64, limit: u64) -> Result<()> {
        Error::check_limit(what, found, limit)
    }
}

#[ext(RefusedInternals)]
pub impl<T> Refused<T> {
    /// Hands a value back with an error.
    #[inline]
    fn new(value: T, error: Error) -> Self {
        Refused::new(value, error)
    }
}

#[ext(CallErrorInternals)]
pub impl<A: Container<Argument>> CallError<A> {
    /// Hands the arguments back, unless the run had started.
    #[inline]
    fn new(failure: RunFailure, arguments: Flat<Argument>) -> Self {
        CallError::new(failure, arguments)
    }
}

#[ext(SignatureInternals)]
pub impl Signature {
    /// A signature from its parts.
    #[inline]
    fn new(parameters: Vec<Parameter>, results: Vec<Typespec>) -> Self {
        Signature::new(parameters, results)
    }
}

#[ext(ParameterInternals)]
pub impl Parameter {
    /// An operand that cannot be donated.
    #[inline]
    fn new(name: Option<String>, spec: Typespec) -> Self {
        Parameter::new(name, spec)
    }

    /// Refuses a value that holds an integer outside its range.
    #[inline]
    fn check_range(&self, value: &Argument, what: &dyn Fn() -> String) -> Result<()> {
        self.check_range(value, what)
    }
}

#[ext(ProgramInternals)]
pub impl Program {
    /// What its transfer sites mean.
    #[inline]
    fn flags(&self) -> &FlagTable {
        self.flags()
    }

    /// Its `@main`, unless it is bytecode or in the generic form.
    #[inline]
    fn main(&self) -> Option<&MainFunction> {
        self.main()
    }

    /// Adds the flag table and, if `@main` does not take every argument, the caller's signature.
    #[inline]
    fn with_interface(self, signature: Signature, flags: FlagTable) -> Result<Program> {
        self.with_interface(Some(signature), flags)
    }

    /// How a call to the host must be written in it, if it has several partitions.
    fn partitioner(&self) -> Result<Option<Partitioner>> {
        self.partitioner()
    }

    /// Whether it has checks, and so gives a status.
    #[inline]
    fn has_checks(&self) -> bool {
        self.has_checks()
    }

    /// The error of the first of these statuses that is not 0.
    fn verdict(&self, statuses: &[u8]) -> Result<()> {
        self.verdict(statuses)
    }

    /// Whether a run of it needs a handler.
    #[inline]
    fn calls_host(&self) -> bool {
        self.calls_host()
    }

    /// The names of its host calls, but for those of bytecode.
    #[inline]
    fn host_calls(&self) -> Vec<String> {
        self.host_calls()
    }
}

#[ext(PluginInternals)]
pub impl Plugin {
    /// Loads a plugin that will only compile, and so needs neither a driver nor NVIDIA's libraries.
    fn load_to_compile(path: &Path) -> Result<Plugin> {
        Plugin::load_to_compile(path)
    }
}

#[ext(ClientBuilderInternals)]
pub impl ClientBuilder {
    /// Gives a CPU the programs, the loops and the transfers of a GPU, so that tests run those without one.
    fn rehearsing_gpu(self) -> ClientBuilder {
        self.rehearsing_gpu()
    }

    /// A client that compiles for `count` GPUs, and needs none. `figures` is XLA's
    /// `GpuTargetConfigProto`, as text.
    fn build_for_described_gpus(self, figures: &str, count: usize) -> Result<Client> {
        self.build_for_described_gpus(figures, count)
    }
}

#[ext(DeviceInternals)]
pub impl Device {
    /// What each run on it holds.
    #[inline]
    fn lock(&self) -> &DeviceLock {
        self.lock()
    }

    /// The way to the tensors of the custom calls on it.
    #[inline]
    fn copier(&self) -> &Copier {
        self.copier()
    }

    /// Those of its client.
    #[inline]
    fn processes(&self) -> &Processes {
        self.processes()
    }

    /// Divides a value among the devices from this one on, unless it lies so already.
    fn divide(
        &self,
        value: &Argument,
        sharding: &Sharding,
        what: &dyn Fn() -> String,
    ) -> Result<Buffer> {
        self.divide(value, sharding, what)
    }

    /// Refuses `action`, which needs threads, if they stayed in the parent of a forked process.
    #[inline]
    fn ensure_not_forked(&self, action: &'static str) -> Result<()> {
        self.ensure_not_forked(action)
    }
}

#[ext(BufferInternals)]
pub impl Buffer {
    /// Whether all of it lies on this device, and nothing on another.
    #[inline]
    fn is_on(&self, device: &Device) -> bool {
        self.is_on(device)
    }
}

#[ext(ShardingInternals)]
pub impl Sharding {
    /// Whether both give each partition the same block, whatever the axes are called.
    fn is_like(&self, other: &Sharding) -> bool {
        self.is_like(other)
    }
}

#[ext(ProcessesInternals)]
pub impl Processes {
    /// The group that this transport connects. Each place is a rank and a count: among all, and on this machine.
    fn over(
        transport: Box<dyn Transport>,
        among_all: (usize, usize),
        local: (usize, usize),
    ) -> Processes {
        Processes::over(transport, among_all, local)
    }

    /// Numbers a run or a stream, so that the messages of two are never taken for each other's.
    fn next_run(&self) -> u64 {
        self.next_run()
    }

    /// Waits for all processes, and calls `exchange` if they have come with the same fingerprint.
    fn meet(
        &self,
        fingerprint: u64,
        exchange: impl FnOnce(&mut dyn Transport) -> Result<()>,
    ) -> Result<()> {
        self.meet(fingerprint, exchange)
    }

    /// Whether the others may wait for something that no farewell can end.
    fn has_broken_off(&self) -> bool {
        self.has_broken_off()
    }

    /// Tells the others, and drops the transport. It waits until each has come to its next message,
    /// or has left too.
    fn leave(&self) {
        self.leave();
    }
}

#[ext(ExecutableInternals)]
pub impl Executable {
    /// Which of its devices makes this call, if the plugin says.
    #[inline]
    fn calling_device(&self, frame: &CallFrame<'_>) -> Option<usize> {
        if let [_] = self.devices() {
            return Some(0);
        }
        let ordinal = frame.device_ordinal()?;
        self.devices().iter().position(|device| device.raw().ordinal == ordinal)
    }

    /// Its program as the plugin reads it, with the definitions of its kernels, if the plugin tells.
    fn hlo(&self) -> Result<Option<crate::data::hlo::Module>> {
        self.hlo()
    }

    /// All that a run must hold, in the order in which everyone takes them.
    #[inline]
    fn locks(&self) -> impl Iterator<Item = &DeviceLock> {
        self.locks()
    }

    /// Refuses a value on which replicas disagree, if this program takes it for one.
    fn check_copies(&self, argument: &Argument) -> Result<()> {
        self.check_copies(argument)
    }

    /// How an argument is divided among all the devices, when one list serves them all.
    fn spread_sharding(&self, index: usize) -> Sharding {
        self.spread_sharding(index)
    }

    /// Checks one list of arguments per device against the signature, and brings to the host what
    /// the devices cannot take as it is.
    #[inline]
    fn prepare(&self, lists: &mut [ArgumentList]) -> Result<()> {
        self.prepare(lists)
    }

    /// Donates the buffers that the program can write over, and that nobody else holds.
    /// `arguments` are those from position `first` on.
    #[inline]
    fn donate_what_is_unshared(&self, arguments: &mut [Argument], first: usize) {
        self.donate_what_is_unshared(arguments, first);
    }

    /// Takes the devices and runs. Returns the results of one device after another.
    ///
    /// # Safety
    /// `lists` has passed [`prepare`](Self::prepare), and once the run has started, the donated
    /// buffers in it are not used again.
    #[inline]
    unsafe fn execute(
        &self,
        lists: &[ArgumentList],
        handler: Option<&dyn Handler>,
    ) -> Result<ResultList, RunFailure> {
        // SAFETY: the caller's duty is the same.
        unsafe { self.execute(lists, handler) }
    }

    /// Whether one run takes as long as another, whatever their values, and waits for nobody.
    fn has_steady_time(&self) -> bool {
        self.has_steady_time()
    }

    /// Runs a program that has a steady time, or is `Error::Busy` at once.
    fn run_if_free(&self, arguments: ArgumentList) -> Result<ResultList> {
        self.run_if_free(arguments)
    }

    /// Like [`execute`](Self::execute), on devices that the caller holds.
    ///
    /// # Safety
    /// As for that.
    #[inline]
    unsafe fn execute_with_lock_held(
        &self,
        lists: &[ArgumentList],
        handler: Option<&dyn Handler>,
    ) -> Result<ResultList, RunFailure> {
        // SAFETY: the caller's duty is the same.
        unsafe { self.execute_with_lock_held(lists, handler) }
    }

    /// The same program, compiled without XLA's optimizations and past every cache.
    #[inline]
    fn unoptimized(&self) -> Result<Executable> {
        self.unoptimized()
    }

    /// About how much of the host's memory it takes.
    #[inline]
    fn footprint(&self) -> usize {
        self.footprint()
    }
}
