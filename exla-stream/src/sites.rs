//! The three places where a stream's loop calls the host, as its flag table and its dump hold them.

use std::sync::LazyLock;

use exla_core::internal::{FlagTable, ProgramInterface, Site, Storage};
use exla_core::{Error, Executable, Parameter, Program, Result, Typespec};
use serde::{Deserialize, Serialize};

use crate::gate::Gate;

/// What each step of a stream takes and gives: with replicas, that of one after another.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StreamSignature {
    /// The leaves of one input.
    pub inputs: Vec<Parameter>,
    /// The leaves of one output.
    pub outputs: Vec<Typespec>,
}

/// A loop's executable, with what serving its calls needs to know.
pub(crate) struct CompiledLoop {
    pub executable: Executable,
    pub flags: LoopFlags,
    pub gate: Option<Gate>,
    /// Nothing calls the host between a step's output and the next "go on?", so the output can be
    /// given out at once. Whoever receives one may count on its step's hooks having run.
    pub step_ends_with_output: bool,
}

/// The flags of the three sites, which are the last in the table.
#[derive(Clone, Copy)]
pub(crate) struct LoopFlags {
    /// Asks whether to take another step.
    pub go_on: u16,
    /// Fetches those inputs that the step uses. A gated loop does not call it.
    pub input: u16,
    pub output: u16,
}

// These two spell `{"stream": "go_on"}`, `{"stream": {"input": [...]}}` and so on.
#[derive(Serialize, Deserialize)]
struct SiteJson {
    stream: StreamSite,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StreamSite {
    GoOn,
    GoOnWithInput,
    Input(Vec<Parameter>),
    Output(Vec<Typespec>),
}

impl StreamSignature {
    /// That of a stream's loop, such as the program in its dump. Other programs have none.
    pub fn of(program: &Program) -> Option<Self> {
        let last = program.flags().sites().last_chunk::<3>()?;
        match last.each_ref().map(StreamSite::read) {
            [
                Some(StreamSite::GoOn | StreamSite::GoOnWithInput),
                Some(StreamSite::Input(inputs)),
                Some(StreamSite::Output(outputs)),
            ] => Some(Self { inputs, outputs }),
            _ => None,
        }
    }

    pub(crate) fn of_loop(program: &Program) -> Result<Self> {
        Self::of(program).ok_or_else(|| {
            Error::Program("this executable is no stream's loop; make one with `exla compile --stream` or `Step::executable`".into())
        })
    }

    /// What one replica of a loop hands over after a step: its outputs, and then the status of any
    /// checks, which has the shape of `rows`.
    pub(crate) fn handed_over(&self, program: &Program, rows: &[usize]) -> Vec<Typespec> {
        let outputs = &self.outputs[..self.outputs.len() / program.replicas()];
        let status = program.has_checks().then(|| Typespec::of::<i32>(rows));
        [outputs, status.as_slice()].concat()
    }

    pub(crate) fn add_to(self, table: &mut FlagTable, is_gated: bool) -> Result<LoopFlags> {
        let question = if is_gated { StreamSite::GoOnWithInput } else { StreamSite::GoOn };
        table.add(question.into())?;
        table.add(StreamSite::Input(self.inputs).into())?;
        table.add(StreamSite::Output(self.outputs).into())?;
        Ok(LoopFlags::in_table(table))
    }
}

impl CompiledLoop {
    /// The executable must be a loop's.
    pub fn new(executable: Executable) -> Self {
        let program = executable.program();
        let gate = Gate::of_loop(program);
        let has_cpu_kernels = gate.is_none() && !executable.target().kernels.is_empty();
        Self {
            flags: LoopFlags::in_table(program.flags()),
            step_ends_with_output: executable.devices().len() == 1
                && executable.hook_names().is_empty()
                && !has_cpu_kernels,
            gate,
            executable,
        }
    }
}

impl LoopFlags {
    /// The table must be a loop's.
    pub fn in_table(table: &FlagTable) -> Self {
        let last = table.sites().len() as u16;
        Self { go_on: last - 2, input: last - 1, output: last }
    }
}

impl Gate {
    /// That of a loop, if it is gated.
    fn of_loop(program: &Program) -> Option<Self> {
        let [question, ..] = program.flags().sites().last_chunk::<3>()?;
        let StreamSite::GoOnWithInput = StreamSite::read(question)? else { return None };
        Some(Self::new(&StreamSignature::of(program)?.inputs))
    }
}

impl StreamSite {
    fn read(site: &Site) -> Option<Self> {
        let Site::Other(json) = site else { return None };
        Some(SiteJson::deserialize(json).ok()?.stream)
    }
}

impl From<StreamSite> for Site {
    fn from(stream: StreamSite) -> Self {
        let mut json = serde_json::to_value(SiteJson { stream }).expect("a site is plain data");
        // Another crate may make serde_json keep the order of keys, which must change no dump.
        json.sort_all_objects();
        Self::Other(json)
    }
}

/// What a loop without a gate is told when it asks whether to go on.
#[inline]
pub(crate) fn answer(goes_on: bool) -> &'static Storage {
    // They are made once, since the owner waits while this is written.
    static ANSWERS: LazyLock<[Storage; 2]> = LazyLock::new(|| {
        [0, 1].map(|byte| Storage::copy_of(&[byte]).expect("one byte needs no allocation"))
    });
    &ANSWERS[usize::from(goes_on)]
}
