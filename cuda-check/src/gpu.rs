//! A client for H100s that are only described.

use std::path::Path;

use anyhow::Result;
use exla::Client;
use exla_core::internal::described_gpus;

const FIGURES: &str = include_str!("h100.txtpb");
const DEVICES: usize = 2;

pub struct Gpu {
    pub client: Client,
}

impl Gpu {
    pub fn new(plugin: &Path) -> Result<Self> {
        Ok(Self { client: described_gpus(plugin, FIGURES, DEVICES)? })
    }
}
