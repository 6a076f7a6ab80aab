//! The crate's error type.

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Anything that can go wrong. The text of each variant is complete: it includes its cause.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A model's file could not be fetched.
    #[error("{0}")]
    Hub(String),
    /// A model's files are missing or damaged, or ask for something that is not supported.
    #[error("{0}")]
    Model(String),
    /// A request makes no sense as it stands.
    #[error("{0}")]
    Request(String),
    /// A prompt and its answer cannot fit.
    #[error("the prompt's {prompt} tokens and {answer} more overrun {what} of {limit}")]
    #[allow(missing_docs, reason = "each field is named in the message")]
    Overrun { prompt: usize, answer: usize, limit: usize, what: &'static str },
    /// A prompt has so many bytes that it was not even tokenized.
    #[error(
        "the prompt's {bytes} bytes overrun {what} of {tokens} tokens, for which the limit is {limit} bytes"
    )]
    #[allow(missing_docs, reason = "each field is named in the message")]
    Oversize { bytes: usize, limit: usize, tokens: usize, what: &'static str },
    /// A text is longer than an encoder takes.
    #[error("the text has {length} {unit}, and the model takes at most {limit}")]
    #[allow(missing_docs, reason = "each other field is named in the message")]
    TooLong {
        /// Its position among those that were given.
        index: usize,
        length: usize,
        limit: usize,
        unit: &'static str,
    },
    /// The model gave NaN or infinity where a result should be.
    #[error("the model gave NaN or infinity; its weights may be damaged, or may need to be f32")]
    NotFinite,
    /// The engine's thread has ended, with a panic or because its device failed.
    #[error(
        "the engine has stopped, after a failure of its device, or a panic in the model's code or in its own"
    )]
    Stopped,
    /// Compiling or running failed.
    #[error(transparent)]
    Exla(#[from] exla::Error),
}

/// Returns this variant with a formatted text.
macro_rules! fail {
    ($variant:ident, $($text:tt)+) => {
        return Err($crate::Error::$variant(format!($($text)+)))
    };
}

/// Fails likewise, unless the condition holds.
macro_rules! require {
    ($condition:expr, $variant:ident, $($text:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::error::fail!($variant, $($text)+);
        }
    };
}

pub(crate) use fail;
pub(crate) use require;

impl Error {
    /// For a file that is not as it should be.
    pub(crate) fn unusable(what: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self::Model(format!("cannot use {what}: {cause}"))
    }
}
