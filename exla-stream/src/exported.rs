//! A step that came as StableHLO. A lone stream runs its text as it is, and a pool has it traced.

use std::sync::Arc;

use exla_core::internal::{client_of, invalid};
use exla_core::{Client, Executable, Parameter, Program, Result};
use exla_hooks::Hooks;

use crate::StreamSignature;
use crate::pool::source::PoolSource;
use crate::step::{LoopSource, Step, Structures, step_from_source};
use crate::wrap::step_inside;

/// What there is to trace.
pub struct ExportedStep {
    /// Where it runs.
    pub client: Client,
    /// The step alone, without its loop.
    pub program: Program,
    /// Its inputs, its state and its constants, with their names and ranges.
    pub parameters: Vec<Parameter>,
    /// How many inputs it has.
    pub inputs: usize,
    /// How many outputs it has.
    pub outputs: usize,
}

/// Traces an exported step. Tracing stands on this crate, and so registers this.
pub struct StepImporter(pub fn(&ExportedStep) -> Result<Arc<dyn PoolSource>>);

inventory::collect!(StepImporter);

struct CompiledLoop {
    client: Client,
    executable: Executable,
}

/// The step of a compiled loop. A pool of it uses the caches of the client that made it, if that is known.
pub fn step_of_loop(client: Option<&Client>, executable: Executable) -> Result<Step> {
    StreamSignature::of_loop(executable.program())?;
    let client = client_of(&executable, client);
    Ok(step_from_source(Arc::new(CompiledLoop { client, executable }), Structures::default()))
}

impl LoopSource for CompiledLoop {
    fn executable(&self, _: &mut Hooks<'static>) -> Result<Executable> {
        Ok(self.executable.clone())
    }

    fn for_pool(self: Arc<Self>) -> Option<Arc<dyn PoolSource>> {
        let StepImporter(import) = inventory::iter::<StepImporter>.into_iter().next()?;
        self.step().and_then(|step| import(&step)).inspect_err(warn_of_turns).ok()
    }

    fn runs_without_a_batch(&self) -> bool {
        true
    }
}

impl CompiledLoop {
    fn step(&self) -> Result<ExportedStep> {
        if self.executable.devices().len() > 1 {
            invalid!("it runs on several devices");
        }
        let StreamSignature { inputs, outputs } =
            StreamSignature::of_loop(self.executable.program())?;
        Ok(ExportedStep {
            client: self.client.clone(),
            program: step_inside(self.executable.program())?,
            parameters: [&inputs[..], &self.executable.signature().parameters].concat(),
            inputs: inputs.len(),
            outputs: outputs.len(),
        })
    }
}

pub(crate) fn warn_of_turns(cause: &exla_core::Error) {
    tracing::warn!(
        "the streams of this pool take turns, since its step cannot be batched: {cause}"
    );
}
