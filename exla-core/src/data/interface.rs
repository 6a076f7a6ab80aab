//! What a program takes, returns and transfers, as plain data. Dumps store these types as they are.

use std::fmt;
use std::ops::Range;

use easy_ext::ext;
use serde::{Deserialize, Serialize};

use crate::data::container::Flat;
use crate::data::container::argument::ArgumentParts;
use crate::data::message::Message;
use crate::data::{Argument, Result, Scalar, Typespec, check_limit, invalid, limits};

/// The host call with which a loop inside a pooled step asks whether a row's stream goes on.
pub const IS_ALIVE: &str = "exla: is this stream alive?";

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
    /// The integers that it may hold, if its export says, as for the tokens of an embedding.
    /// Others are refused before the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<Range<i64>>,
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

/// What each *transfer site* of a program means: each place where it calls the host.
///
/// A site carries a number, its *flag*, which is its position in this table, counted from 1.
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
    /// Exchange tensors with the other processes.
    Processes(Message),
    /// A site that another crate has added and will serve, as the JSON that a dump holds.
    #[serde(untagged)]
    Other(serde_json::Value),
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
    /// Each device of a mesh calls with the whole payload, and the callback is called for one only.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub whole: bool,
}

impl Signature {
    /// A signature from its parts.
    pub fn new(parameters: Vec<Parameter>, results: Vec<Typespec>) -> Self {
        Self { parameters, results }
    }

    pub(crate) fn operands(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.delivery == Delivery::Operand)
    }

    pub(crate) fn has_operands_of(&self, main: &Self) -> bool {
        let essence = |parameter: &Parameter| (parameter.spec.unnamed(), parameter.donatable);
        let same_operands = self.operands().map(essence).eq(main.operands().map(essence));
        let results = self.results.iter().map(Typespec::unnamed);
        let same_results = results.eq(main.results.iter().map(Typespec::unnamed));
        same_operands && same_results
    }
}

impl Parameter {
    /// An operand that cannot be donated.
    pub fn new(name: Option<String>, spec: Typespec) -> Self {
        Self { name, spec, donatable: false, delivery: Delivery::Operand, range: None }
    }
}

/// Names a parameter for people.
#[ext(Describe)]
pub impl Parameter {
    /// How errors refer to the parameter, such as `argument 2 (w['bias'])` for the noun `argument`.
    fn describe(&self, noun: &str, index: usize) -> String {
        match &self.name {
            Some(name) => format!("{noun} {index} ({name})"),
            None => format!("{noun} {index}"),
        }
    }
}

/// Refuses a value that holds an integer outside its range, which may mean to fetch it.
#[inline]
pub fn check_range(
    parameter: &Parameter,
    value: &Argument,
    what: &dyn Fn() -> String,
) -> Result<()> {
    let Some(range) = &parameter.range else { return Ok(()) };
    let allowed = i128::from(range.start)..range.end.into();
    for (position, element) in value.fetch(what)?.scalars().enumerate() {
        if matches!(element, Scalar::Int(integer) if !allowed.contains(&integer)) {
            invalid!(
                "{} holds {element} at position {position}, but must be from {} to {}",
                what(),
                range.start,
                range.end - 1
            );
        }
    }
    Ok(())
}

impl FlagTable {
    /// Adds a site, and returns its flag.
    pub fn add(&mut self, site: Site) -> Result<u16> {
        Self::check_length(self.0.len() + 1)?;
        self.0.push(site);
        Ok(self.0.len() as u16)
    }

    /// The site that has this flag.
    #[inline]
    pub fn get(&self, flag: u16) -> Option<&Site> {
        self.0.get(usize::from(flag).checked_sub(1)?)
    }

    /// The hooks and host calls.
    pub fn hooks(&self) -> impl Iterator<Item = &HookSite> {
        self.0.iter().filter_map(|site| match site {
            Site::Hook(hook) => Some(hook),
            _ => None,
        })
    }

    /// The messages to other processes.
    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        self.0.iter().filter_map(|site| match site {
            Site::Processes(message) => Some(message),
            _ => None,
        })
    }

    pub(crate) fn check_length(sites: usize) -> Result<()> {
        let limit = limits::TRANSFER_SITES as u64;
        check_limit("transfer sites in a program", sites as u64, limit)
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
