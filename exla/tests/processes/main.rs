//! Behaviour that needs a process of its own: exits, kills, memory, stress, stores and the examples.

mod child;
#[path = "../common/mod.rs"]
mod common;
mod examples;
mod exits;
mod footprint;
mod forks;
mod options;
mod scarcity;
mod stores;
mod stress;
mod travel;
