//! What a program takes, returns and transfers, as plain data. Dumps store these types as they are.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::container::Flat;
use crate::{Result, Typespec, limits};

/// A program's arguments and results.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Signature {
    /// What a caller passes, in order.
    pub parameters: Vec<Parameter>,
    /// What comes back, in order.
    pub results: Vec<Typespec>,
}

/// One argument of a program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Parameter {
    /// The name that JAX or tracing recorded, such as `w['h'][0]['bias']`.
    pub name: Option<String>,
    /// The type and shape.
    pub spec: Typespec,
    /// Whether the program can write a result over this argument, if the caller donates it.
    pub donatable: bool,
    /// How the argument reaches the program.
    pub delivery: Delivery,
}

/// How an argument reaches a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Delivery {
    /// It is on the device before the run starts.
    Operand,
    /// The running program fetches it.
    Lazy,
    /// The program does not use it, so it is neither produced nor uploaded.
    Unused,
}

/// What each transfer site of a program means. Flags count from 1; 0 is reserved for "closed".
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FlagTable(Vec<Site>);

/// The meaning of one flag.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Site {
    /// Fetch the argument at this position.
    Argument(usize),
    /// Call a hook or a host call.
    Hook(HookSite),
    /// Talk to the owner of the stream.
    Stream(StreamSite),
}

/// A place where a program calls a named callback.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookSite {
    /// The callback's name.
    pub name: String,
    /// What the callback gets.
    pub payload: Flat<Typespec>,
    /// What a host call must return. A plain hook has none.
    pub results: Option<Vec<Typespec>>,
}

/// The three transfers of a resident loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StreamSite {
    /// Ask whether to take another step.
    GoOn,
    /// Fetch those of these inputs that are not [`Delivery::Unused`].
    Input(Vec<Parameter>),
    /// Deliver these outputs.
    Output(Vec<Typespec>),
}

impl Signature {
    #[doc(hidden)]
    pub fn new(parameters: Vec<Parameter>, results: Vec<Typespec>) -> Self {
        Self { parameters, results }
    }

    pub(crate) fn operands(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.delivery == Delivery::Operand)
    }

    pub(crate) fn has_operands_of(&self, main: &Self) -> bool {
        let essence = |parameter: &Parameter| (parameter.spec.unnamed(), parameter.donatable);
        self.results.iter().map(Typespec::unnamed).eq(main.results.iter().map(Typespec::unnamed))
            && self.operands().map(essence).eq(main.operands().map(essence))
    }
}

impl Parameter {
    #[doc(hidden)]
    pub fn new(name: Option<String>, spec: Typespec) -> Self {
        Self { name, spec, donatable: false, delivery: Delivery::Operand }
    }

    /// How errors refer to the parameter: `argument 2 (w['bias'])`.
    #[doc(hidden)]
    pub fn describe(&self, noun: &str, index: usize) -> String {
        match &self.name {
            Some(name) => format!("{noun} {index} ({name})"),
            None => format!("{noun} {index}"),
        }
    }
}

impl FlagTable {
    /// Adds a site, and returns its flag.
    pub fn add(&mut self, site: Site) -> Result<u16> {
        limits::check(
            "transfer sites in a program",
            self.0.len() as u64 + 1,
            limits::TRANSFER_SITES as u64,
        )?;
        self.0.push(site);
        Ok(self.0.len() as u16)
    }

    /// The inputs and outputs of a stream's loop, whose sites come last. Other programs have none.
    pub fn stream_feeds(&self) -> Option<(&[Parameter], &[Typespec])> {
        use StreamSite::{Input, Output};
        match self.sites() {
            [.., Site::Stream(Input(inputs)), Site::Stream(Output(outputs))] => {
                Some((inputs, outputs))
            }
            _ => None,
        }
    }

    /// The sites, from flag 1 on.
    #[inline]
    pub fn sites(&self) -> &[Site] {
        &self.0
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters: Vec<_> =
            self.parameters.iter().map(|parameter| parameter.spec.to_string()).collect();
        let results: Vec<_> = self.results.iter().map(Typespec::to_string).collect();
        write!(f, "({}) -> ({})", parameters.join(", "), results.join(", "))
    }
}
