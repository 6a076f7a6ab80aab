//! Loads dumps on a client, from bytes or from a file.

use std::path::Path;

use super::Client;
use crate::data::files::{is_dump, read_program_or_dump};
use crate::data::program::Program;
use crate::data::{InFile, Result};
use crate::runtime::executable::{Dump, Executable, add_option};

impl Client {
    /// Loads a dump. If it was made for another plugin or machine, its StableHLO is compiled again.
    ///
    /// A dump holds native code: loading one is trusting it. It goes to the device that it was
    /// compiled for, unless this client lacks that one or [`on_device`](Self::on_device) chose.
    pub fn load(&self, dump: &[u8]) -> Result<Executable> {
        let dump = Dump::parse(dump)?;
        let program = dump.program()?;
        let needed = program.replicas().saturating_mul(program.partitions()).max(1);
        let has_its_devices = dump.device().saturating_add(needed) <= self.device_count();
        let device = if has_its_devices && !self.device_is_chosen {
            self.device.sibling(dump.device())
        } else {
            self.device.clone()
        };
        let mut xla_options = dump.xla_options().clone();
        for (name, value) in self.xla_options.iter() {
            add_option(&mut xla_options, name, value);
        }
        self.caches.compile(&device, &program, &xla_options, self.profiler.as_ref(), Some(&dump))
    }

    /// Loads a dump, or compiles StableHLO text or bytecode, whichever the file holds.
    pub fn load_file(&self, path: impl AsRef<Path>) -> Result<Executable> {
        let load = |bytes: Vec<u8>| {
            if is_dump(&bytes) {
                self.load(&bytes)
            } else {
                self.compile(&Program::from_bytes(&bytes)?)
            }
        };
        load(read_program_or_dump(&path)?).map_err(|error| error.in_file(path))
    }
}
