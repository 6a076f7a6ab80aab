//! Array code in Rust, traced to StableHLO.
//!
//! A function over [`Expr`] values runs once per signature, and records a graph. That graph is
//! checked, differentiated where asked, and written as StableHLO. None of that needs a plugin: only
//! the `jit` module has a client. Most programs want the `exla` crate.

// Lets the derive macro's paths work in this crate.
extern crate exla_core as exla;

#[macro_use]
mod example;

mod axes;
mod batch;
mod differing;
mod emit;
mod expr;
mod function;
mod grad;
mod graph;
mod group;
mod import;
#[doc(hidden)]
pub mod internal;
mod interpret;
mod jit;
mod kernel;
pub mod nn;
pub mod ops;
mod plan;
mod product;
mod replay;
mod returned;
mod status;
mod topology;
mod trace;
mod tracer;
mod vmap;

pub use axes::{Axes, Axis, INFER, KeepDims};
pub use expr::{Expr, Operand};
pub use function::UsedInput;
pub use grad::{
    checkpoint, custom_gradient, grad, hessian_vector_product, jacobian, jvp, value_and_grad,
    value_and_grad_with_aux, zip_leaves,
};
pub use import::CallInTrace;
pub use jit::{Jit, JitCall, LazyTransfers, Lowered, Tracing};
pub use kernel::{Definition, Kernel, Vmap, VmapCall};
pub use product::{Precision, Product};
pub use returned::Returned;
pub use tracer::Tracer;
pub use vmap::{Along, Shared, VmapArguments, vmap, vmap_to};
