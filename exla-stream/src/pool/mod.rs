//! Pools: many streams of one step, stepped together by one loop.

mod batch;
mod batched;
mod loops;
mod member;
mod slots;
pub(crate) mod source;
mod steps;
mod stores;
mod update;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use easy_ext::ext;
use exla_core::container::{Flat, Structure};
use exla_core::internal::{
    ArgumentData, ArgumentParts, DeviceAccess, ensure_may_wait, invalid, unblock,
};
use exla_core::{
    Argument, Arguments, Buffer, Container, Device, Executable, MemoryPlan, Parameter, Result,
    Tensor, block_on,
};
use exla_hooks::{Hooks, WithHooks};

use self::batched::Admission;
pub(crate) use self::batched::BatchedPool;
pub(crate) use self::member::Member;
use self::slots::FreeSlots;
pub(crate) use self::slots::SlotLease;
use crate::checks::{check, place, split_parameters};
use crate::driver::Scheduler;
use crate::exported::warn_of_turns;
use crate::lone::LoneStream;
use crate::owner::Opened;
use crate::step::{Structures, pool_source};
use crate::{PoolOptions, Step, Stream, StreamOptions, StreamSignature};

/// Streams of one [`Step`] that share their constants, and are stepped together: each step of the
/// pool's loop takes every stream that has an input waiting, and reads the constants once.
///
/// A pool's stream gives what a lone one would, whatever the others do. Clones of a pool share it,
/// and it lives as long as any of its streams.
pub struct Pool<O = Vec<Tensor>, A = Vec<Buffer>> {
    shared: Arc<Shared>,
    stream_options: StreamOptions,
    types: PhantomData<fn() -> (O, A)>,
}

struct Shared {
    kind: Kind,
    free_slots: Arc<FreeSlots>,
    options: PoolOptions,
}

enum Kind {
    Batched(Arc<BatchedPool>),
    Unbatched(Box<Unbatched>),
}

/// A step that cannot be batched, whose streams each have their own loop.
struct Unbatched {
    executable: Executable,
    structures: Arc<Structures>,
    constants: Flat<Argument>,
}

impl<O: Container<Tensor>, A: Container<Buffer>> Pool<O, A> {
    pub(crate) fn new(
        step: &Step<O, A>,
        constants: Flat<Argument>,
        options: PoolOptions,
    ) -> Result<Self> {
        ensure_may_wait("make a pool")?;
        if !(1..=1 << 16).contains(&options.slots) {
            invalid!("a pool must have from 1 to 65,536 slots, not {}", options.slots);
        }
        let structures = step.structures.clone();
        let batch =
            |source| BatchedPool::new(source, structures.clone(), constants.clone(), &options);
        let batched = match pool_source(step).map(batch).transpose() {
            Err(cause) if step.source.runs_without_a_batch() => Err(cause),
            outcome => Ok(outcome?),
        };
        let kind = match batched {
            Ok(Some(batched)) => Kind::Batched(batched),
            unbatched => {
                let executable = step.executable(options.hooks.clone())?;
                let (_, parameters) = split_parameters(&executable);
                let placed = place(executable.device(), "constant", parameters, None, constants)?;
                // The cause may have been the constants, and then the error above says so.
                unbatched.err().iter().for_each(warn_of_turns);
                let constants = Flat::new(placed, Default::default());
                Kind::Unbatched(Box::new(Unbatched { executable, structures, constants }))
            }
        };
        let admission = match &kind {
            Kind::Batched(batched) => Some(Admission::of(batched)?),
            Kind::Unbatched(_) => None,
        };
        let shared = Shared { kind, free_slots: FreeSlots::new(options.slots, admission), options };
        Ok(Self {
            shared: Arc::new(shared),
            stream_options: step.options.clone(),
            types: PhantomData,
        })
    }

    /// Opens a stream in a free slot, into which the accumulator is copied. It joins between two steps.
    ///
    /// # Errors
    /// [`Error::Full`](exla_core::Error::Full) if every slot is taken. Pass a reference, to keep
    /// the accumulator then.
    pub fn open(&self, accumulator: impl Arguments) -> Result<Stream<O, A>> {
        let accumulator = Flat::of(&accumulator);
        let options = self.shared.check(&accumulator, self.stream_options.clone())?;
        let lease = self.shared.free_slots.try_take()?;
        block_on(self.shared.clone().open(lease, accumulator, options)).map(Stream::new)
    }

    /// Like [`open`](Self::open), without blocking the thread, and waits for a slot if need be.
    /// Slots are given out in the order of asking. Dropping the future takes none.
    pub fn open_async<S: Arguments>(
        &self,
        accumulator: S,
    ) -> impl Future<Output = Result<Stream<O, A>>> + Send + use<O, A, S> {
        let options = self.stream_options.clone();
        let shared = self.shared.clone();
        let accumulator = Flat::of(&accumulator);
        async move {
            let options = shared.check(&accumulator, options)?;
            let lease = shared.free_slots.take().await;
            shared.open(lease, accumulator, options).await.map(Stream::new)
        }
    }
}

impl<O, A> Pool<O, A> {
    /// The same pool, whose new streams get these options and callbacks. The time slice is the
    /// pool's, and a pool's stream cannot reserve the device.
    ///
    /// The first callback for a hook that the pool's loops lack has them compiled again, while the
    /// other streams go on. To do that at the start, give the hook a callback in the pool's options.
    #[must_use]
    pub fn with_options(&self, options: StreamOptions) -> Self {
        Self { shared: self.shared.clone(), stream_options: options, types: PhantomData }
    }

    /// How many streams may be open at once.
    pub fn slots(&self) -> usize {
        self.shared.options.slots
    }

    /// How many more could be opened now.
    pub fn free_slots(&self) -> usize {
        self.shared.free_slots.free()
    }

    /// Completes once it can take new streams. After a failure of the device has cost all streams
    /// their accumulators, that means to find the memory for the slots again.
    pub fn ready(&self) -> impl Future<Output = Result<()>> + Send + use<O, A> {
        let shared = self.shared.clone();
        async move {
            match &shared.kind {
                Kind::Batched(batched) if batched.stores.are_lost() => {
                    let pool = batched.clone();
                    batched.driver.scheduler.run_job(move || pool.recover()).await
                }
                _ => Ok(()),
            }
        }
    }

    /// The memory that a step needs, in the one of the pool's loops that needs most.
    pub fn memory_plan(&self) -> Result<MemoryPlan> {
        match &self.shared.kind {
            Kind::Batched(batched) => batched.loops().memory_plan(),
            Kind::Unbatched(step) => step.executable.memory_plan(),
        }
    }
}

/// What a server needs, in order to feed a pool's streams with flat lists of tensors.
#[ext(PoolInternals)]
pub impl<O, A> Pool<O, A> {
    /// What each step takes and gives.
    fn signature(&self) -> Result<StreamSignature> {
        match &self.shared.kind {
            Kind::Batched(batched) => Ok((*batched.signature.stream).clone()),
            Kind::Unbatched(step) => StreamSignature::of_loop(step.executable.program()),
        }
    }

    /// Does what a failure of its device would, so that tests can see what follows.
    fn lose_accumulators(&self) {
        if let Kind::Batched(batched) = &self.shared.kind {
            let _guard = batched.device().lock().acquire();
            batched.fail_all(&batched.stores.lose());
        }
    }

    /// The container that an input must have.
    fn input_structure(&self) -> Structure {
        let (.., structures) = self.shared.kind.accumulator();
        structures.input.clone().unwrap_or_default()
    }
}

impl Kind {
    /// Where an accumulator goes, and what it must be like.
    fn accumulator(&self) -> (&Device, &[Parameter], &Structures) {
        match self {
            Self::Batched(batched) => {
                (batched.device(), &batched.signature.accumulator, &batched.structures)
            }
            Self::Unbatched(step) => {
                (step.executable.device(), split_parameters(&step.executable).0, &step.structures)
            }
        }
    }
}

impl Shared {
    /// Refuses what is wrong before a slot is waited for. Gives the options with all their callbacks.
    fn check(
        &self,
        accumulator: &Flat<Argument>,
        mut options: StreamOptions,
    ) -> Result<StreamOptions> {
        ensure_may_wait("open a stream")?;
        if options.reserve {
            invalid!("a pool's stream cannot reserve the device, which it shares with the others");
        }
        let brought: Hooks<'static> = self.options.hooks.clone().with_hooks(options.hooks);
        options.hooks = match &self.kind {
            Kind::Batched(batched) => batched.source.callbacks(brought)?,
            Kind::Unbatched(_) => brought,
        };
        let (device, state, structures) = self.kind.accumulator();
        device.ensure_not_forked("open a stream")?;
        check("accumulator", state, structures.accumulator.as_ref(), accumulator)?;
        Ok(options.time_slice(self.options.time_slice))
    }

    /// Fetching may run the user's code or wait for a device, so it is not left to the thread that
    /// all streams of the device share.
    async fn fetch(self: Arc<Self>, accumulator: Flat<Argument>) -> Result<Flat<Argument>> {
        let (device, ..) = self.kind.accumulator();
        let is_at_hand = |leaf: &Argument| match leaf.data() {
            ArgumentData::Host(_) => true,
            ArgumentData::Device(buffer) => buffer.is_on(device),
            _ => false,
        };
        if accumulator.leaves.iter().all(is_at_hand) {
            return Ok(accumulator);
        }
        let fetch = move || {
            let (device, state, _) = self.kind.accumulator();
            let structure = accumulator.structure.clone();
            Ok(Flat::new(place(device, "accumulator", state, None, accumulator)?, structure))
        };
        unblock(fetch).await
    }

    async fn open(
        self: Arc<Self>,
        lease: SlotLease,
        accumulator: Flat<Argument>,
        options: StreamOptions,
    ) -> Result<Opened> {
        let accumulator = self.clone().fetch(accumulator).await?;
        match &self.kind {
            Kind::Batched(batched) => {
                batched.add_hooks(&options.hooks).await?;
                Member::open(batched, lease, accumulator, options).await
            }
            Kind::Unbatched(step) => {
                let executable = step.executable.clone();
                let structures = step.structures.clone();
                let constants = step.constants.clone();
                let open = move || {
                    let mut opened =
                        LoneStream::open(executable, structures, accumulator, constants, options)?;
                    opened.0.lease = Some(lease);
                    Ok(opened)
                };
                let scheduler = Scheduler::of(step.executable.device());
                scheduler.run_job(open).await
            }
        }
    }
}

impl<O, A> Clone for Pool<O, A> {
    fn clone(&self) -> Self {
        self.with_options(self.stream_options.clone())
    }
}

impl<O, A> fmt::Debug for Pool<O, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("slots", &self.slots())
            .field("free", &self.free_slots())
            .finish()
    }
}
