//! A client for H100s that are only described.

use std::path::Path;

use anyhow::Result;
use exla::{Client, Plugin};
use exla_core::internal::methods::*;

const FIGURES: &str = include_str!("h100.txtpb");
const DEVICES: usize = 2;

pub struct Gpu {
    pub client: Client,
}

impl Gpu {
    pub fn new(plugin: &Path) -> Result<Self> {
        // No two checks compile the same, and what stays cached only takes memory.
        let builder = Client::builder(Plugin::load_to_compile(plugin)?).memory_cache(1);
        Ok(Self { client: builder.build_for_described_gpus(FIGURES, DEVICES)? })
    }
}
