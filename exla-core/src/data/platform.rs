//! The kinds of device that exla tells apart.

use std::fmt;

/// The kind of device that a program is traced and compiled for, as its plugin reports it. It decides
/// which body of a kernel runs, the forms and the precision of operations, and how a stream's loop is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Platform {
    /// The host's own cores and memory.
    Cpu,
    /// NVIDIA's GPUs.
    Cuda,
    /// That of any other plugin. It runs programs from arguments to results, with no repairs.
    Other,
}

impl Platform {
    /// From what a plugin calls itself.
    pub(crate) fn named(name: &str) -> Self {
        match name {
            "cpu" => Self::Cpu,
            "cuda" => Self::Cuda,
            _ => Self::Other,
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
            Self::Other => "other",
        })
    }
}
