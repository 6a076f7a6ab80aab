//! The one error type of all the crates.

use std::fmt;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use easy_ext::ext;

use crate::data::container::Flat;
use crate::data::container::argument::ArgumentData;
use crate::data::{Argument, Buffer, Container, QueuedInputs, Tensor, Typespec};

/// A result whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error that a callback may return.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Anything that can go wrong. The text of each variant is complete: it includes its cause.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each field is named in its variant's message")]
pub enum Error {
    /// A plugin could not be loaded or started.
    #[error("cannot load the plugin {}: {reason}", path.display())]
    Plugin { path: PathBuf, reason: String },
    /// A plugin is not installed, and could not be.
    #[error("cannot install the {plugin} plugin: {reason}")]
    Install { plugin: &'static str, reason: String },
    /// CUDA was asked for, and the driver, a library or the plugin is absent.
    #[error("CUDA is not available: {0}")]
    NoCuda(String),
    /// The plugin lacks a function or an extension.
    #[error("the plugin {} (PJRT {version}) lacks {missing}; use a newer or fuller plugin", path.display())]
    Unsupported { path: PathBuf, version: String, missing: String },
    /// The plugin refused an operation. `code` is its status code, as Abseil numbers them.
    #[error("cannot {operation}: {message}")]
    Xla { operation: &'static str, code: u32, message: String },
    /// The host or the device has too little memory.
    #[error("out of memory: {0}")]
    OutOfMemory(String),
    /// A tensor has the wrong type, shape or axis names.
    #[error("{what}: expected {expected}, got {found}")]
    Mismatch { what: String, expected: Box<Typespec>, found: Box<Typespec> },
    /// There are too few or too many of something.
    #[error("wrong number of {what}: expected {expected}, got {found}")]
    Count { what: String, expected: usize, found: usize },
    /// A buffer lies on another device of the same client.
    #[error(
        "{what} is on device {found}, but the program runs on device {expected}; move it with `Buffer::copy_to`"
    )]
    WrongDevice { what: String, expected: usize, found: usize },
    /// The processes that run a program together have parted. The text says why.
    #[error("{0}")]
    Processes(String),
    /// A container could not be rebuilt from its leaves.
    #[error("container{}{}: {reason}", if path.is_empty() { "" } else { " at " }, path.trim_start_matches('.'))]
    Container { path: String, reason: String },
    /// A request makes no sense as it stands. The text says why.
    #[error("{0}")]
    Invalid(String),
    /// Input is past one of the [`limits`](crate::limits).
    #[error("too many {what}: {found}, and the limit is {limit}")]
    Limit { what: &'static str, found: u64, limit: u64 },
    /// A program is malformed, or uses something that cannot run.
    #[error("{0}")]
    Program(String),
    /// A dump is damaged, or of a later format.
    #[error("{0}")]
    Dump(String),
    /// Reading or writing failed.
    #[error("{0}")]
    Io(Arc<std::io::Error>),
    /// An error that concerns one file.
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: Box<Error> },
    /// An object store failed, or held the wrong content.
    #[error("store {store}: {reason}")]
    Store { store: String, reason: String },
    /// A traced function made a mistake at this line.
    #[error("{operation} at {at}: {reason}")]
    Trace { operation: &'static str, at: &'static Location<'static>, reason: String },
    /// A check inside a program has failed. `place` has the operation, with its file and line.
    #[error("{}{message}", place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default())]
    Check { message: String, place: Option<String> },
    /// A hook, a host call, a lazy closure or a kernel returned an error. See [`Error::downcast_ref`].
    #[error("{callback} failed: {cause}")]
    Callback { callback: String, cause: Arc<dyn std::error::Error + Send + Sync> },
    /// A hook, a host call, a lazy closure or a kernel panicked.
    #[error("{callback} panicked: {message}")]
    Panicked { callback: String, message: String },
    /// A callback made a call that would wait for the device, which is waiting for the callback.
    #[error(
        "cannot {0} inside a callback or a lazy closure: the device may be waiting for it; pass the work to another thread, and do not wait for it here"
    )]
    InCallback(&'static str),
    /// A program gave other results with XLA's optimizations than without them.
    #[error("{0}")]
    Disagreement(String),
    /// The client was started before this process was forked, and its threads stayed behind.
    #[error(
        "cannot {0} in a forked process: the plugin's threads stayed in the parent; fork before the first client starts, or start a new program"
    )]
    Forked(&'static str),
    /// A stream has reserved the device, or cannot because others use it.
    #[error("device {device} is busy: {reason}")]
    Busy { device: usize, reason: &'static str },
    /// A bounded queue has no room.
    #[error("the queue is full: {0}")]
    Full(&'static str),
    /// `recv` was called with no step under way, so it could only wait forever.
    #[error("there is nothing to receive: every input that was sent has had its output")]
    NothingSent,
    /// The time ran out.
    #[error("timed out")]
    Timeout,
    /// The other half of a split stream is gone.
    #[error("the stream has ended: its other half was dropped")]
    Ended,
    /// `done` was called before every output was received.
    #[error("the stream has unread outputs ({0}); receive them before `done`")]
    UnreadOutputs(usize),
    /// A run that was given [donated](crate::Donate) buffers failed before it started. See
    /// [`Error::into_arguments`], and [`Error::root`] to match the cause.
    #[error("{cause}")]
    NotStarted { cause: Box<Error>, arguments: Box<Flat<Argument>> },
    /// A stream's loop has stopped. See [`Error::accumulator`] and [`Error::queued_inputs`].
    #[error("the stream stopped{}: {cause}", if accumulator.is_some() { "" } else { " and lost its accumulator" })]
    StreamFailed { cause: Box<Error>, accumulator: Option<Box<Flat<Buffer>>>, inputs: QueuedInputs },
}

impl Error {
    /// The error of the user's type that a callback returned, if that is what this error is about.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        match self.root() {
            Self::Callback { cause, .. } => cause.downcast_ref(),
            _ => None,
        }
    }

    /// The error itself, without the file, the arguments or the stream that it is wrapped with.
    pub fn root(&self) -> &Self {
        match self {
            Self::File { cause, .. }
            | Self::NotStarted { cause, .. }
            | Self::StreamFailed { cause, .. } => cause.root(),
            other => other,
        }
    }

    /// The arguments of a run that did not start, as the container `A`, with their donated buffers
    /// intact. They can be passed to another run as they are.
    ///
    /// # Errors
    /// This error itself, if it carries no arguments. Another, if `A` has another structure.
    pub fn into_arguments<A: Container<Argument>>(self) -> Result<A> {
        match self {
            Self::NotStarted { arguments, .. } => arguments.rebuild(),
            other => Err(other),
        }
    }

    /// The accumulator that a failed stream had after its last step, as the container `A`.
    ///
    /// # Errors
    /// If this error carries no accumulator, or `A` has another structure.
    pub fn accumulator<A: Container<Buffer>>(&self) -> Result<A> {
        match self {
            Self::StreamFailed { accumulator: Some(flat), .. } => flat.clone().rebuild(),
            other => Err(Self::Invalid(format!("there is no accumulator to recover: {other}"))),
        }
    }

    /// The inputs that a failed stream had accepted and whose steps never began, in order, each as
    /// the container `I`. A tensor that the step ignores was never read, and comes back as zeros.
    ///
    /// # Errors
    /// If this is not the error of a failed stream, or `I` has another structure.
    pub fn queued_inputs<I: Container<Tensor>>(&self) -> Result<Vec<I>> {
        match self {
            Self::StreamFailed { inputs, .. } => {
                inputs.0()?.into_iter().map(Flat::rebuild).collect()
            }
            other => Err(Self::Invalid(format!("there are no inputs to recover: {other}"))),
        }
    }

    #[cold]
    pub(crate) fn mismatch(what: impl Into<String>, expected: &Typespec, found: &Typespec) -> Self {
        let expected = Box::new(expected.clone());
        let found = Box::new(found.clone());
        Self::Mismatch { what: what.into(), expected, found }
    }

    #[cold]
    pub(crate) fn host_is_full(bytes: usize) -> Self {
        Self::OutOfMemory(format!("cannot allocate {bytes} bytes on the host"))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

/// Says which file an error is about.
#[ext(InFile)]
pub impl Error {
    /// An [`Error::File`], unless it is one already.
    fn in_file(self, path: impl AsRef<Path>) -> Error {
        match self {
            Self::File { .. } => self,
            cause => Self::File { path: path.as_ref().to_owned(), cause: Box::new(cause) },
        }
    }
}

/// An [`Error::Limit`], if the limit is passed.
#[inline]
pub fn check_limit(what: &'static str, found: u64, limit: u64) -> Result<()> {
    if found > limit { Err(Error::Limit { what, found, limit }) } else { Ok(()) }
}

/// An [`Error::Count`], unless the numbers are equal.
#[inline]
pub fn check_count(what: &str, expected: usize, found: usize) -> Result<()> {
    if expected == found {
        Ok(())
    } else {
        Err(Error::Count { what: what.into(), expected, found })
    }
}

/// An error that hands back what the call would have consumed. `?` turns it into an [`Error`].
#[non_exhaustive]
pub struct Refused<T> {
    /// What was passed in, untouched.
    pub value: T,
    /// Why it was refused.
    pub error: Error,
}

impl<T> Refused<T> {
    /// Hands a value back with an error.
    pub fn new(value: T, error: Error) -> Self {
        Self { value, error }
    }
}

impl<T> From<Refused<T>> for Error {
    fn from(refused: Refused<T>) -> Self {
        refused.error
    }
}

impl<T> fmt::Debug for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refused").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<T> fmt::Display for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<T> std::error::Error for Refused<T> {}

/// Why a run gave no results.
pub struct RunFailure {
    /// What went wrong.
    pub error: Error,
    /// Until the program has started, donated buffers are as they were.
    pub started: bool,
}

impl RunFailure {
    /// The error for the caller. It holds the arguments if dropping them would lose a buffer.
    #[cold]
    pub fn handing_back(self, arguments: Flat<Argument>) -> Error {
        let is_given_away =
            |leaf: &Argument| leaf.donated && matches!(leaf.data, ArgumentData::Device(_));
        if self.started || !arguments.leaves.iter().any(is_given_away) {
            return self.error;
        }
        Error::NotStarted { cause: Box::new(self.error), arguments: Box::new(arguments) }
    }
}

impl From<Error> for RunFailure {
    fn from(error: Error) -> Self {
        Self { error, started: false }
    }
}

impl From<RunFailure> for Error {
    fn from(failure: RunFailure) -> Self {
        failure.error
    }
}

/// Returns early with an [`Error::Invalid`] whose text is formatted from the arguments.
#[macro_export]
macro_rules! invalid {
    ($($text:tt)*) => { return Err($crate::Error::Invalid(format!($($text)*))) };
}
