//! Programs as StableHLO text or MLIR bytecode, and what is known of them before they compile.

mod bytecode;
mod calls;
mod edits;
mod facts;
mod header;
mod hiding;
mod inspect;
mod lexer;
mod operation;
mod refusals;
mod text;

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use easy_ext::ext;
pub(crate) use edits::Edits;
pub(crate) use facts::DefinitionSite;
use facts::Facts;
pub use facts::MainFunction;
pub(crate) use hiding::Hidden;
pub use inspect::hook_name_in;
pub(crate) use refusals::{NO_FEEDS, SYMBOLIC_SHAPES};
use sha2::{Digest, Sha256};

use crate::data::files::{Foreign, read_limited};
use crate::data::interface::{FlagTable, Signature};
use crate::data::writer::{Partitioner, TRACED_MODULE, without_origins};
use crate::data::{Error, InFile, Result, check, check_limit, invalid, limits};

const BYTECODE_MAGIC: &[u8] = b"ML\xefR";

/// A StableHLO module whose entry is `@main`. Clones share it.
///
/// ```
/// # use exla_core::Program;
/// let double = Program::from_text(
///     "func.func @main(%x: tensor<f32>) -> tensor<f32> {
///        %y = stablehlo.add %x, %x : tensor<f32>
///        return %y : tensor<f32>
///      }",
/// )?;
/// assert_eq!(double.signature().unwrap().to_string(), "(f32[]) -> (f32[])");
/// # Ok::<(), exla_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Program {
    code: Code,
    facts: Arc<Facts>,
    flags: Arc<FlagTable>,
}

#[derive(Clone)]
enum Code {
    Text(Arc<str>),
    Bytecode(Arc<[u8]>),
}

impl Program {
    /// Reads StableHLO text.
    ///
    /// # Errors
    /// If it is cut off, has no `@main`, or uses what cannot run. The message gives the line.
    pub fn from_text(text: &str) -> Result<Self> {
        check_limit("bytes in a program", text.len() as u64, limits::PROGRAM_BYTES)?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let facts = text::read(text)?;
        Ok(Self { code: Code::Text(text.into()), facts: Arc::new(facts), flags: Arc::default() })
    }

    /// Reads StableHLO text or MLIR bytecode, whichever `bytes` holds.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        check_limit("bytes in a program", bytes.len() as u64, limits::PROGRAM_BYTES)?;
        if bytes.starts_with(BYTECODE_MAGIC) {
            let facts = Arc::new(bytecode::read(bytes)?);
            return Ok(Self { code: Code::Bytecode(bytes.into()), facts, flags: Arc::default() });
        }
        match std::str::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => Self::from_text(text),
            _ => Err(Error::Program(refusals::not_a_program(bytes))),
        }
    }

    /// Reads a file of StableHLO text or MLIR bytecode, whatever it is called.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let limit =
            |start: &[u8]| Foreign::refuse_as_program(start).map(|()| limits::PROGRAM_BYTES);
        let read = || Self::from_bytes(&read_limited(path.as_ref(), "bytes in a program", limit)?);
        read().map_err(|error| error.in_file(&path))
    }

    /// Runs this many copies at once, each on its own device, whatever the module says.
    pub fn with_replicas(mut self, replicas: usize) -> Self {
        Arc::make_mut(&mut self.facts).replicas = Some(replicas);
        self
    }

    /// The text or the bytecode.
    pub fn code(&self) -> &[u8] {
        match &self.code {
            Code::Text(text) => text.as_bytes(),
            Code::Bytecode(bytes) => bytes,
        }
    }

    /// The text, unless this is bytecode.
    pub fn text(&self) -> Option<&str> {
        match &self.code {
            Code::Text(text) => Some(text),
            Code::Bytecode(_) => None,
        }
    }

    /// The arguments and results. For bytecode and MLIR's generic form, only the compiled
    /// [`Executable`](crate::Executable) knows them.
    pub fn signature(&self) -> Option<&Signature> {
        self.facts.signature.as_ref()
    }

    /// How many copies run at once.
    pub fn replicas(&self) -> usize {
        self.facts.replicas.unwrap_or(1)
    }

    /// Over how many devices each copy is sharded.
    pub fn partitions(&self) -> usize {
        self.facts.partitions.unwrap_or(1)
    }

    /// The names of the hooks and host calls, sorted. For bytecode, only the compiled
    /// [`Executable`](crate::Executable) knows them.
    pub fn hook_names(&self) -> Vec<String> {
        let traced = self.flags.hooks().map(|hook| &hook.name);
        let names: BTreeSet<_> = traced.chain(&self.facts.exported_hooks).collect();
        names.into_iter().cloned().collect()
    }

    /// Whether the text, or the names in the bytecode, hold this word anywhere.
    pub(crate) fn mentions(&self, word: &str) -> bool {
        memchr::memmem::find(self.code(), word.as_bytes()).is_some()
    }

    pub(crate) fn definitions(&self) -> &[DefinitionSite] {
        &self.facts.definitions
    }

    pub(crate) fn has_unsteady_time(&self) -> bool {
        self.facts.has_unsteady_time
    }

    pub(crate) fn uses_shardy(&self) -> bool {
        self.facts.uses_shardy
    }
}

/// How a program meets the host: its transfer sites, its checks and its `@main`.
#[ext(ProgramInterface)]
pub impl Program {
    /// What its transfer sites mean.
    fn flags(&self) -> &FlagTable {
        &self.flags
    }

    /// Whether a run of it needs a handler.
    fn calls_host(&self) -> bool {
        self.facts.calls_host
    }

    /// The names of the host calls, but for those of bytecode.
    fn host_calls(&self) -> Vec<String> {
        let traced = self.flags.hooks().filter(|hook| hook.results.is_some());
        let names = traced.map(|hook| &hook.name).chain(&self.facts.exported_host_calls);
        names.cloned().collect()
    }

    /// How a call to the host must be written in it, if it has several partitions.
    fn partitioner(&self) -> Result<Option<Partitioner>> {
        match self.facts.mesh.clone() {
            _ if self.partitions() == 1 => Ok(None),
            Some((mesh, axes)) => Ok(Some(Partitioner::Shardy { mesh, axes })),
            None if self.uses_shardy() => {
                Err(Error::Program("it has Shardy's shardings, but declares no `sdy.mesh`".into()))
            }
            None => Ok(Some(Partitioner::Gspmd)),
        }
    }

    /// Whether it has checks, and so gives a status.
    fn has_checks(&self) -> bool {
        !self.facts.checks.is_empty()
    }

    /// Those of its checks, in the order of their numbers.
    fn check_messages(&self) -> Vec<String> {
        self.facts.checks.iter().map(|check| check.message.clone()).collect()
    }

    /// The name of each function that defines a kernel, with that kernel's name and attributes.
    fn kernel_definitions(&self) -> Vec<(&str, (&str, &[i64]))> {
        let sites = self.definitions().iter();
        sites
            .map(|it| (it.symbol.trim_start_matches('@'), (&*it.kernel, &*it.attributes)))
            .collect()
    }

    /// The error of the first of these statuses that is not 0.
    fn verdict(&self, statuses: &[u8]) -> Result<()> {
        check::verdict(&self.facts.checks, statuses)
    }

    /// Its `@main`, unless it is bytecode or in the generic form.
    fn main(&self) -> Option<&MainFunction> {
        self.facts.main.as_ref()
    }

    /// Adds the flag table and, if `@main` does not take every argument, the caller's signature.
    fn with_interface(mut self, signature: Option<Signature>, flags: FlagTable) -> Result<Program> {
        FlagTable::check_length(flags.sites().len())?;
        if let Some(signature) = signature {
            // Arguments are checked against this signature alone, so it must not lie.
            if self.signature().is_some_and(|main| !signature.has_operands_of(main)) {
                invalid!("the signature {signature} does not fit the program's @main");
            }
            Arc::make_mut(&mut self.facts).signature = Some(signature);
        }
        Ok(Self { flags: Arc::new(flags), ..self })
    }
}

/// Text or bytecode that the plugin will read without folding its constants.
pub(crate) fn with_hidden_constants(code: &[u8], hidden: Hidden) -> Result<Vec<u8>> {
    match str::from_utf8(code) {
        Ok(text) => Ok(hiding::in_text(text, hidden).into()),
        // Its first bytes are no UTF-8.
        Err(_) => bytecode::hide_constants(code, hidden),
    }
}

/// A hash of a program's code that stays the same when the Rust that was traced moves to other lines.
pub(crate) fn identity_of(code: &[u8]) -> [u8; 32] {
    let mut hash = Sha256::new();
    match str::from_utf8(code) {
        Ok(text) if text.starts_with(TRACED_MODULE) => {
            without_origins(text).for_each(|piece| hash.update(piece));
        }
        _ => hash.update(code),
    }
    hash.finalize().into()
}

/// Prints the text. `{:#}` leaves out which line of Rust made each operation of a traced program.
impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.text() {
            None => write!(f, "MLIR bytecode of {} bytes", self.code().len()),
            Some(text) if f.alternate() => {
                without_origins(text).try_for_each(|piece| f.write_str(piece))
            }
            Some(text) => f.write_str(text),
        }
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("bytes", &self.code().len())
            .field("signature", &self.signature())
            .finish()
    }
}
