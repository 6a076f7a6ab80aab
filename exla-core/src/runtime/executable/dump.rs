//! The dump format, which docs/dump-format.md specifies. Nothing in a dump is believed, or shown
//! to the plugin, until its checksum has been verified.

use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::discovered::Discovered;
use super::{Compiled, Executable, Placement, Target, XlaOptions};
use crate::data::files::{AtomicFile, DUMP_MAGIC};
use crate::data::interface::{FlagTable, Signature};
use crate::data::program::{Program, ProgramInterface, identity_of};
use crate::data::{Error, Result, check_limit, limits};

const VERSION: u32 = 1;
const CHECKSUM_BYTES: usize = 32;

pub(crate) struct Dump<'a> {
    header: DumpHeader,
    code: &'a [u8],
    native: &'a [u8],
}

#[derive(Serialize, Deserialize)]
struct DumpHeader {
    signature: Signature,
    replicas: usize,
    partitions: usize,
    device: usize,
    flags: FlagTable,
    target: Target,
    compiled: Option<Discovered>,
    #[serde(default, skip_serializing_if = "XlaOptions::is_empty")]
    xla_options: XlaOptions,
}

/// What a dump says of itself. Reading it needs no plugin, and runs none of its code.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DumpInfo {
    /// The format version.
    pub version: u32,
    /// The program that was compiled.
    pub program: Program,
    /// Its arguments and results.
    pub signature: Signature,
    /// The names of its hooks and host calls, sorted.
    pub hooks: Vec<String>,
    /// The first of its devices.
    pub device: usize,
    /// What its native code was compiled for.
    pub target: Target,
}

impl DumpInfo {
    /// Verifies a dump and reads its description.
    pub fn read(dump: &[u8]) -> Result<Self> {
        let dump = Dump::parse(dump)?;
        let program = dump.program()?;
        let DumpHeader { signature, device, target, compiled, .. } = dump.header;
        Ok(Self {
            version: VERSION,
            hooks: super::hook_names(&program, compiled.as_ref()),
            program,
            signature,
            device,
            target,
        })
    }
}

impl Executable {
    /// The executable as bytes that [`Client::load`](crate::Client::load) opens on any machine.
    pub fn dump(&self) -> Result<Vec<u8>> {
        let header = DumpHeader {
            signature: self.signature().clone(),
            replicas: self.program().replicas(),
            partitions: self.program().partitions(),
            device: self.device().id(),
            flags: self.program().flags().clone(),
            target: self.target().clone(),
            compiled: self.0.compiled.discovered.clone(),
            xla_options: self.0.compiled.xla_options.clone(),
        };
        let header = serde_json::to_vec(&header).expect("a header is plain data");
        // The StableHLO alone makes a whole dump, so a plugin that cannot serialize is no obstacle.
        let native = self.0.compiled.serialize().unwrap_or_else(|error| {
            tracing::debug!("the dump holds no native code: {error}");
            Vec::new()
        });
        let mut bytes = [DUMP_MAGIC.as_slice(), &VERSION.to_le_bytes()].concat();
        for section in [&header, self.program().code(), &native] {
            bytes.extend((section.len() as u64).to_le_bytes());
            bytes.extend(section);
        }
        bytes.extend(Sha256::digest(&bytes));
        check_limit("bytes in a dump", bytes.len() as u64, limits::DUMP_BYTES)?;
        Ok(bytes)
    }

    /// Writes a dump to a file. Whatever happens, the file is the old one or the new one.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let bytes = self.dump()?;
        AtomicFile::create(path)?.finish_with(|file| Ok(file.write_all(&bytes)?))
    }
}

impl<'a> Dump<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let damaged = |how: &str| Error::Dump(format!("the dump is cut off or damaged: {how}"));
        let rest = bytes
            .strip_prefix(DUMP_MAGIC)
            .ok_or_else(|| Error::Dump("this is not an exla dump".into()))?;
        let (version, rest) =
            rest.split_first_chunk().ok_or_else(|| damaged("it has no version"))?;
        let version = u32::from_le_bytes(*version);
        if version != VERSION {
            return Err(Error::Dump(format!(
                "the dump has format version {version}, and this release reads version {VERSION}; it comes from a later release, or is damaged"
            )));
        }
        let (mut sections, checksum) = rest
            .split_last_chunk::<CHECKSUM_BYTES>()
            .ok_or_else(|| damaged("it has no checksum"))?;
        if Sha256::digest(&bytes[..bytes.len() - CHECKSUM_BYTES])[..] != checksum[..] {
            return Err(damaged("its checksum does not match"));
        }
        let mut section = || {
            let (length, rest) = sections.split_first_chunk()?;
            let (section, rest) =
                rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
            sections = rest;
            Some(section)
        };
        let (Some(header), Some(code), Some(native)) = (section(), section(), section()) else {
            return Err(damaged("a section runs past its end"));
        };
        let header = serde_json::from_slice(header)
            .map_err(|error| damaged(&format!("its header: {error}")))?;
        Ok(Self { header, code, native })
    }

    /// Loads the native code, if it is this very program, compiled for this very target.
    pub fn load_native(
        &self,
        placement: &Placement,
        program: &Program,
    ) -> Result<Option<Compiled>> {
        let complete = !self.native.is_empty()
            && self.header.compiled.is_some() == Discovered::is_needed_for(program);
        let is_same_program =
            self.code == program.code() || identity_of(self.code) == identity_of(program.code());
        if !complete || self.header.target != placement.target || !is_same_program {
            return Ok(None);
        }
        Compiled::deserialize(placement, program, self.native, self.header.compiled.clone())
            .map(Some)
    }

    /// The first of the devices that it was compiled for.
    pub fn device(&self) -> usize {
        self.header.device
    }

    /// The options that it was compiled with, beside our own.
    pub fn xla_options(&self) -> &XlaOptions {
        &self.header.xla_options
    }

    pub fn program(&self) -> Result<Program> {
        let program = Program::from_bytes(self.code)?.with_replicas(self.header.replicas);
        let signature = program.signature().map(|_| self.header.signature.clone());
        program.with_interface(signature, self.header.flags.clone())
    }
}
