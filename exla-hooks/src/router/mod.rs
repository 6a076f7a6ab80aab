//! Serves a running program when it calls out to Rust, and decides what a failure does to the run.
//!
//! A program calls out for four reasons:
//!
//! - A *hook* is a named place that shows some tensors. The user may give a closure, its *callback*.
//! - A *host call* is a hook that waits for tensors in return, so it must have a callback.
//! - A *lazy argument* is one that the program fetches only when it needs it.
//! - A *message* holds collective operations between processes.
//!
//! This runs on whichever thread XLA calls from. With several devices, that is several at once.

mod for_all;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use exla_core::container::{Flat, Structure};
use exla_core::internal::{
    Abort, ArgumentList, ArgumentParts, CallFrame, Describe, HookSite, ProgramInterface, Site,
    invalid, run_callback,
};
use exla_core::{Error, Executable, Result, Typespec};
use smallvec::SmallVec;

use self::for_all::number_among_processes;
use crate::background::{BackgroundCall, Backlog};
use crate::exchange::{Answer, Exchange};
use crate::hooks::{Closure, HooksInternals, InlineFn, unanswered};
use crate::once::OnceForAll;
use crate::{HookCall, Hooks};

const IS_A_LOOP: &str = "this executable is a stream's loop; open it as a stream";

/// The callbacks of one run or one stream, with its first failure.
pub struct Router<'a> {
    executable: Executable,
    hooks: Hooks<'a>,
    on_failure: OnFailure,
    /// Shared with the background callbacks, which may fail too.
    failure: Arc<OnceLock<Error>>,
    /// The background callbacks that have not finished, if this run has any.
    backlog: Option<Arc<Backlog>>,
    once: OnceForAll,
    /// Tells this run's messages from those of others.
    number: u64,
    is_cut_off: AtomicBool,
    /// The program has gone on with zeros in place of an answer.
    has_made_up: AtomicBool,
}

/// What a failed callback does to the running program. The caller gets its error either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    /// The run ends at once. Its results and its donated arguments are then gone.
    Abort,
    /// The run goes on, so that its results are not lost, unless it waits for an answer.
    AbortIfUnanswered,
    /// The run goes on, with zeros for any answer. This is for several devices: the others would
    /// wait for ever for this one in a collective operation.
    FinishRun,
    /// The run goes on, and once an answer has failed, the router is [cut off](Router::cut_off).
    /// This is for a pool, whose run also holds the accumulators of other streams.
    CutOff,
}

/// What a program shows to a hook or a host call.
struct Payload<'a> {
    /// The name of the hook.
    name: &'a [u8],
    /// How the tensors are nested.
    structure: &'a Structure,
    specs: &'a [Typespec],
}

impl<'a> Router<'a> {
    /// Checks that the program has a hook of each callback's name, and that no host call in its flag
    /// table lacks a callback.
    pub fn new(executable: &Executable, hooks: Hooks<'a>, on_failure: OnFailure) -> Result<Self> {
        hooks.check_names(executable.hook_names())?;
        for site in executable.program().flags().hooks() {
            let is_host_call = site.results.is_some();
            if is_host_call && !hooks.runs_inline(&site.name) {
                return Err(unanswered(&site.name));
            }
        }
        let number = number_among_processes(executable)?;
        let failure = Arc::<OnceLock<Error>>::default();
        let new_backlog = || Backlog::new(executable.device(), failure.clone());
        Ok(Self {
            backlog: hooks.has_background().then(new_backlog),
            executable: executable.clone(),
            hooks,
            on_failure,
            failure,
            once: OnceForAll::default(),
            number,
            is_cut_off: false.into(),
            has_made_up: false.into(),
        })
    }

    /// Serves one call. `arguments` are those of the run, device by device.
    #[inline]
    pub fn serve(&self, frame: &CallFrame<'_>, arguments: &[ArgumentList]) -> Result<(), Abort> {
        // A program that exla wrote passes a number, its flag, and a table says what that means. One
        // that was exported from another framework passes the name of a hook.
        let flags = self.executable.program().flags();
        self.serve_at(frame, frame.flag().and_then(|flag| flags.get(flag)), arguments)
    }

    /// Like [`serve`](Self::serve), for a site that has been looked up, in any program's table.
    #[inline]
    pub fn serve_at(
        &self,
        frame: &CallFrame<'_>,
        site: Option<&Site>,
        arguments: &[ArgumentList],
    ) -> Result<(), Abort> {
        let Some(exchange) = Exchange::new(&self.executable, frame) else {
            let reason = "the plugin did not say which device calls the host";
            return Err(self.fail(Error::Invalid(reason.into())));
        };
        let outcome = match site {
            Some(Site::Processes(message)) => self.serve_message(&exchange, message),
            Some(Site::Hook(hook)) if hook.whole => self.serve_whole(&exchange, hook),
            Some(Site::Argument(index)) => self.send_argument(&exchange, *index, arguments),
            _ if self.is_cut_off() => exchange.answer_zeros(),
            Some(Site::Hook(hook)) => self.serve_hook(&exchange, hook),
            // Only streams add other sites, and a stream serves its own before it comes here.
            Some(Site::Other(_)) => Err(Error::Invalid(IS_A_LOOP.into())),
            // No zeros can be written in an unknown type, so this ends the run in any case.
            None if frame.has_unknown_types() => return Err(self.fail(unknown_types())),
            None => self.serve_by_name(&exchange, frame),
        };
        match outcome {
            Err(error) => self.after_failure(&exchange, error),
            // A background callback may have failed meanwhile.
            Ok(()) if self.on_failure == OnFailure::Abort && self.failure().is_some() => Err(Abort),
            Ok(()) => Ok(()),
        }
    }

    /// Records an error for the caller of the run, unless an earlier one is known.
    #[cold]
    pub fn fail(&self, error: Error) -> Abort {
        self.failure.get_or_init(|| error);
        Abort
    }

    /// From now on no callback is called, and every answer is zeros.
    pub fn cut_off(&self) {
        self.is_cut_off.store(true, SeqCst);
    }

    /// Whether what the program computes may rest on zeros in place of an answer.
    #[inline]
    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off.load(SeqCst)
    }

    /// Whether any result may rest on zeros that stood in for an answer or for a kernel's results.
    #[inline]
    pub fn has_made_up(&self) -> bool {
        self.has_made_up.load(SeqCst)
    }

    /// Records a kernel's failure, and says whether the program goes on with zeros for its results.
    #[cold]
    pub fn survives_failed_kernel(&self, cause: &Error) -> bool {
        match self.on_failure {
            OnFailure::Abort | OnFailure::AbortIfUnanswered => return false,
            OnFailure::FinishRun => self.has_made_up.store(true, SeqCst),
            OnFailure::CutOff => self.cut_off(),
        }
        self.fail(cause.clone());
        true
    }

    /// The first failure so far.
    #[inline]
    pub fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    /// Waits until every background callback has finished.
    pub fn drain(&self) {
        if let Some(backlog) = &self.backlog {
            backlog.shrank().wait(None, || backlog.is_empty());
        }
    }

    /// Like [`drain`](Self::drain), without blocking the thread.
    pub async fn drain_async(&self) {
        if let Some(backlog) = &self.backlog {
            backlog.shrank().wait_async(|| backlog.is_empty()).await;
        }
    }

    #[inline]
    fn serve_hook(&self, exchange: &Exchange<'_>, hook: &HookSite) -> Result<()> {
        let answer = self.call_hook(exchange, hook.into(), self.caller(exchange))?;
        exchange.write_results(&answer)
    }

    /// The devices are listed replica by replica, with one for each partition of a replica.
    #[inline]
    fn caller(&self, exchange: &Exchange<'_>) -> HookCall {
        let partitions = self.executable.program().partitions();
        let index = exchange.device_index;
        HookCall { replica: index / partitions, partition: index % partitions }
    }

    /// An exported program records no nesting, so its payload is a flat list.
    fn serve_by_name(&self, exchange: &Exchange<'_>, frame: &CallFrame<'_>) -> Result<()> {
        let Some(name) = frame.name() else {
            invalid!("a call to the host has neither a `name` nor an entry in the flag table");
        };
        let specs: SmallVec<[_; 2]> = frame.operands().map(|operand| operand.spec()).collect();
        let payload = Payload { name, structure: &Structure::default(), specs: &specs };
        exchange.write_results(&self.call_hook(exchange, payload, self.caller(exchange))?)
    }

    #[inline]
    fn call_hook(
        &self,
        exchange: &Exchange<'_>,
        payload: Payload<'_>,
        call: HookCall,
    ) -> Result<Answer> {
        let needs_answer = exchange.needs_answer();
        // After a failure, only what the program cannot go on without is still called.
        if !needs_answer && self.failure().is_some() {
            return Ok(Answer::new());
        }
        match self.hooks.get(payload.name) {
            Some((name, Closure::Inline(closure) | Closure::HostCall(closure))) => {
                call_inline(exchange, name, &**closure, payload, call)
            }
            _ if needs_answer => Err(unanswered(&String::from_utf8_lossy(payload.name))),
            Some((name, Closure::Background(closure))) => {
                let tensors = exchange.copy_operands(payload.specs)?;
                let backlog = self.backlog.clone().expect("background callbacks have a backlog");
                let queued = BackgroundCall {
                    name: name.clone(),
                    closure: closure.clone(),
                    payload: Flat::new(tensors, payload.structure.clone()),
                    call,
                    backlog,
                };
                queued.submit().map(|()| Answer::new())
            }
            None => Ok(Answer::new()),
        }
    }

    fn send_argument(
        &self,
        exchange: &Exchange<'_>,
        index: usize,
        arguments: &[ArgumentList],
    ) -> Result<()> {
        // One list may serve all the devices.
        let list = arguments.get(exchange.device_index).or(arguments.first());
        let Some(argument) = list.and_then(|list| list.get(index)) else {
            invalid!("the program asks for argument {index}, which this run does not have");
        };
        let parameter = &self.executable.signature().parameters[index];
        let tensor = argument.fetch(&|| parameter.describe("argument", index))?;
        exchange.write_results(&[tensor])
    }

    #[cold]
    fn after_failure(&self, exchange: &Exchange<'_>, error: Error) -> Result<(), Abort> {
        if self.on_failure == OnFailure::FinishRun && exchange.needs_answer() {
            self.has_made_up.store(true, SeqCst);
        }
        self.fail(error);
        match self.on_failure {
            OnFailure::Abort => Err(Abort),
            OnFailure::AbortIfUnanswered if exchange.needs_answer() => Err(Abort),
            OnFailure::AbortIfUnanswered => Ok(()),
            OnFailure::FinishRun => exchange.answer_zeros().map_err(|_| Abort),
            OnFailure::CutOff if exchange.needs_answer() => {
                self.cut_off();
                exchange.answer_zeros().map_err(|_| Abort)
            }
            OnFailure::CutOff => Ok(()),
        }
    }
}

/// Calls a closure while the program waits, and gives its answer.
#[inline]
fn call_inline(
    exchange: &Exchange<'_>,
    name: &str,
    closure: &InlineFn<'_>,
    payload: Payload<'_>,
    call: HookCall,
) -> Result<Answer> {
    let kind = if exchange.needs_answer() { "host call" } else { "hook" };
    let what = || format!("the {kind} {name:?}");
    let mut answer = ArgumentList::new();
    exchange.show_operands(payload.specs, |views| {
        run_callback(what, || closure(payload.structure, views, call, &mut answer))
    })?;
    // An answer that nobody asked for is an error too, which `checked` reports.
    if exchange.needs_answer() || !answer.is_empty() {
        return exchange.checked(&answer, &what);
    }
    Ok(Answer::new())
}

impl<'a> From<&'a HookSite> for Payload<'a> {
    #[inline]
    fn from(hook: &'a HookSite) -> Self {
        let Flat { leaves, structure, .. } = &hook.payload;
        Self { name: hook.name.as_bytes(), structure, specs: leaves }
    }
}

fn unknown_types() -> Error {
    let reason = "a call to the host has an element type that is not supported; convert it first";
    Error::Program(reason.into())
}
