//! The third layer: devices and their locks, executables, caches, the compute server and the client.
//!
//! All input is checked here, before the plugin sees it.

pub(crate) mod cache;
pub(crate) mod client;
pub(crate) mod device;
pub(crate) mod evictable;
pub(crate) mod executable;
pub(crate) mod install;
pub(crate) mod kernel;
pub(crate) mod processes;
pub mod profile;
pub mod server;
#[cfg(feature = "store")]
pub mod store;
pub(crate) mod sync;
