//! The runtime's behaviour, on every plugin that is available.

mod basics;
mod caches;
mod cancelling;
mod checkpoints;
mod checks;
#[path = "../common/mod.rs"]
mod common;
mod containers;
mod devices;
mod dumps;
mod executables;
mod exported;
mod ffi_tour;
mod hooks;
mod imported;
mod kernels;
mod lazy;
mod pacing;
mod parsers;
mod pools;
mod profiles;
mod replicas;
mod server;
mod serving;
mod sharing;
mod streams;
mod transfers;
mod updates;
