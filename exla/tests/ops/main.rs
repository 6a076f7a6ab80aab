//! Every traced operation, run on the real plugins and compared with plain Rust.

#[path = "../common/mod.rs"]
mod common;

mod cases;
mod reference;

mod control;
mod convolutions;
mod cuda;
mod decoders;
mod elementwise;
mod emission;
mod encoders;
mod forms;
mod graphs;
mod indexing;
mod layers;
mod linalg;
mod mapping;
mod miscompiled;
mod mistakes;
mod misuse;
mod nn;
mod products;
mod random;
mod reductions;
mod sampling;
mod shapes;
mod subroutines;
mod types;
mod weights;
mod windows;
