//! Gradients against central differences, JAX's values at kinks, and plain-Rust optimizers.

#[path = "../common/mod.rs"]
mod common;
#[macro_use]
mod check;

mod checkpoints;
mod collectives;
mod containers;
mod control;
mod custom;
mod elementwise;
mod forward;
mod hooks;
mod indexing;
mod kernels;
mod kinks;
mod linear;
mod mapped;
mod narrow;
mod optimizers;
mod reductions;
mod refusals;
mod shapes;
mod training;
