//! Loads published executables on a client.

use super::Client;
use crate::data::Result;
use crate::data::callback::ensure_may_wait;
use crate::runtime::executable::{Executable, footprint};
use crate::runtime::store::{Reference, Store};

impl Client {
    /// Fetches, verifies and loads a published executable. Later calls find it in memory.
    pub fn fetch(&self, reference: &Reference) -> Result<Executable> {
        Store::split(reference.url.as_str())?.0.fetch(self, reference)
    }
}

impl Store {
    /// Like [`Client::fetch`], with this store's options.
    pub fn fetch(&self, client: &Client, reference: &Reference) -> Result<Executable> {
        ensure_may_wait("fetch an executable")?;
        let placement = (client.device().id(), client.device_is_chosen, &client.xla_options);
        let key = format!("{} {placement:?}", reference.sha256);
        let load = || client.load(&self.verified(reference)?);
        client.caches.fetched.get_or_make(&key, footprint, load)
    }
}
