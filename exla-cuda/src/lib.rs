//! CUDA kernels for language models: their source, their launch shapes, NVRTC to compile them, and
//! an emulator that runs the same source on a CPU. It knows nothing of XLA, and needs no toolkit to build.

mod emulator;
mod kernels;
mod launch;
mod nvrtc;

pub use emulator::{CudaEmulator, Memory};
pub use kernels::{Dequantize, Float, Layer, Linear, MOST_ROWS, PagedAttention, Weights};
pub use launch::{CudaCall, CudaLaunch, ENTRY, Module};
pub use nvrtc::Nvrtc;

/// Why a kernel could not be compiled or emulated.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No GPU takes a launch of this shape.
    #[error("no GPU launches a grid of {grid:?} with blocks of {block:?}")]
    Shape {
        /// The blocks along each axis.
        grid: [u32; 3],
        /// The threads along each axis.
        block: [u32; 3],
    },
    /// With the compiler's messages.
    #[error("it does not compile: {0}")]
    Compile(String),
    /// With the report of the emulator or of a sanitizer.
    #[error("it failed in the emulator: {0}")]
    Emulated(String),
    /// The emulator could not use its folder, or start a program.
    #[error("the emulator cannot {action}: {cause}")]
    Io {
        /// What it tried.
        action: String,
        /// The system's answer.
        cause: std::io::Error,
    },
}
