//! Runs machine-learning programs from Rust with XLA, the compiler behind JAX, and with no Python
//! at run time. XLA comes as a *PJRT plugin*, a shared library that is loaded when a [`Client`] starts.
//!
//! ```
//! use exla::prelude::*;
//!
//! let client = Client::cpu()?;
//!
//! let add = client.jit(|(a, b): (Expr, Expr)| (a + b).hook("sum"));
//! let five = add.with_hook("sum", |sum: TensorView| println!("{sum}")).call((2, 3))?;
//! assert_eq!(five.to_host()?.scalar::<i32>()?, 5);
//!
//! // (input, accumulator) -> (output, next accumulator)
//! let mut sums = client.stream(|x: Expr, acc: Expr| (acc, x + acc), Typespec::scalar::<i32>(), 0)?;
//! sums.send(1)?;
//! sums.send(2)?;
//! assert_eq!(sums.recv()?.scalar::<i32>()?, 0);
//! assert_eq!(sums.recv()?.scalar::<i32>()?, 1);
//! let three = sums.done()?; // still on the device
//! assert_eq!(three.to_host()?.scalar::<i32>()?, 3);
//! # Ok::<(), exla::Error>(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | Choose a plugin and a device | [`Client`], [`Plugin`] |
//! | Write a program in Rust | [`Tracing::jit`], [`Expr`], [`ops`], [`grad`] |
//! | Batch it, or differentiate it forward | [`vmap`], [`jvp`], [`checkpoint`] |
//! | Get its text, with no plugin | [`Tracer`] |
//! | Run one from JAX | [`Program`], [`Client::compile`], [`Run`] |
//! | Call that one in a trace | [`CallInTrace`] |
//! | Train | [`optim`], [`Batches`], [`nn`] |
//! | See where the time goes | [`Profiler`] |
//! | Keep a loop on the device | [`Tracing::stream`], [`Step`], [`Stream`] |
//! | Step many streams together | [`Step::pool`], [`Pool`] |
//! | Use several devices or processes | [`Jit::replicas`], [`Jit::mesh`], [`ops::shard_map`], [`World`] |
//! | Call Rust from a program | [`ops::hook`], [`WithHooks`] |
//! | Run a language model | [`nn`] |
//! | Write an operation in Rust or in CUDA C++ | [`kernel`] |
//! | Nest tensors | [`Container`](macro@Container), [`files`] |
//! | Move executables | [`Executable::dump`], [`DiskCache`], and `store` with the feature of that name |
//! | Call without blocking | [`Jit::call_async`], [`Run::run_async`], [`Server`] |
//! | Batch many callers' rows | [`Serving`], and `http` with the feature of that name |
//!
//! The feature `ndarray` adds conversions to and from that crate. The library reports through
//! `tracing`, and never changes the environment. Plugins log to standard error themselves; set
//! `TF_CPP_MIN_LOG_LEVEL=2` to quiet them.

// Lets the derive macro's paths work in this crate too.
extern crate self as exla;

mod batches;
pub mod optim;

pub use batches::{Batch, Batches};
#[cfg(feature = "store")]
pub use exla_core::store;
pub use exla_core::{
    Arena, Argument, Arguments, BoxError, Buffer, CacheUsage, Client, ClientBuilder, CompileStats,
    Complex32, Complex64, Container, Deferred, Delivery, Device, Dims, DiskCache, Donate, DumpInfo,
    Element, ElementType, Error, Executable, F8E4M3Fn, F8E5M2, FreeMemory, Lazy, MemoryPlan,
    MemoryUsage, OperationTime, Parameter, Pending, Pinned, Platform, Plugin, Processes, Profile,
    Profiler, Program, QueuedInputs, Refused, Result, Scalar, Server, Sharding, Signature, Target,
    Tensor, TensorView, TensorViewMut, Typespec, bf16, block_on, container, f16, files, limits,
    server,
};
pub use exla_defn::{
    Along, Axes, Axis, CallInTrace, Expr, INFER, Jit, JitCall, KeepDims, LazyTransfers, Lowered,
    Operand, Precision, Product, Returned, Shared, Tracer, Tracing, UsedInput, VmapArguments,
    checkpoint, custom_gradient, grad, hessian_vector_product, jacobian, jvp, nn, ops,
    value_and_grad, value_and_grad_with_aux, vmap, vmap_to, zip_leaves,
};
pub use exla_derive::Container;
pub use exla_hooks::{
    BackgroundCallback, Callback, ExecutableWithHooks, HookCall, HookOutcome, Hooks, Run, WithHooks,
};
pub use exla_mpi::World;
#[cfg(feature = "http")]
pub use exla_serve::http;
pub use exla_serve::{BucketStats, Serving, ServingOptions, ServingStats};
pub use exla_stream::{
    Pool, PoolOptions, Receiver, Sender, Step, Stream, StreamOptions, StreamSignature, Unsent,
    Update,
};

/// Operations of your own, with a body for the CPU or for CUDA and a definition for everything else.
pub mod kernel {
    pub use exla_core::{
        CpuBody, CudaBody, CudaCall, CudaEmulator, CudaLaunch, KernelCall, KernelSignature, Threads,
    };
    pub use exla_defn::{Definition, Kernel, Vmap, VmapCall};
}

/// What most programs need: `use exla::prelude::*;`.
pub mod prelude {
    pub use crate::ops::*;
    pub use crate::{
        Arguments, BoxError, Buffer, CallInTrace, Client, Container, Deferred, Donate, ElementType,
        Executable, Expr, HookCall, Hooks, INFER, Jit, KeepDims, Lazy, LazyTransfers, Program, Run,
        Step, Stream, StreamOptions, Tensor, TensorView, Tracing, Typespec, WithHooks,
        custom_gradient, grad, value_and_grad, value_and_grad_with_aux, zip_leaves,
    };
}

/// Makes the tests compile and run the Rust in the manual.
#[cfg(all(doctest, feature = "store"))]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/getting-started.md")]
#[doc = include_str!("../../docs/tracing.md")]
#[doc = include_str!("../../docs/transformations.md")]
#[doc = include_str!("../../docs/training.md")]
#[doc = include_str!("../../docs/profiles.md")]
#[doc = include_str!("../../docs/exporting.md")]
#[doc = include_str!("../../docs/streams.md")]
#[doc = include_str!("../../docs/pools.md")]
#[doc = include_str!("../../docs/hooks.md")]
#[doc = include_str!("../../docs/kernels.md")]
#[doc = include_str!("../../docs/plugins.md")]
#[doc = include_str!("../../docs/layers.md")]
#[doc = include_str!("../../docs/devices.md")]
#[doc = include_str!("../../docs/executables.md")]
#[doc = include_str!("../../docs/server.md")]
mod manual {}

#[cfg(all(doctest, feature = "http"))]
#[doc = include_str!("../../docs/serving.md")]
mod manual_of_serving {}

/// Programs that were written against the last release must keep working.
#[cfg(all(doctest, feature = "store", feature = "http"))]
#[doc = include_str!("../tests/fixtures/released-manual.md")]
mod released_manual {}
