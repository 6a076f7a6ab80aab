//! What a program exchanges with the other processes at one place. Dumps store these types as they are.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::data::Typespec;

/// Some collective operations that travel together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// How many processes the program was traced for.
    pub processes: usize,
    /// One for each result. The sums come first, and are written over their operands.
    pub parts: Vec<MessagePart>,
    /// Equal in all processes that are at the same place of the same program.
    pub fingerprint: u64,
}

/// One collective operation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MessagePart {
    /// Takes this, and gives the sum over all processes.
    Sum(Typespec),
    /// Takes this, and gives those of all processes, joined along the axis.
    Gather(Typespec, usize),
    /// Takes nothing, and gives the number of this process as a `u32`.
    Rank,
}

impl Message {
    /// `program` is from [`fingerprint_of`], and `position` counts its messages before this one.
    pub fn new(processes: usize, program: u64, position: usize, parts: Vec<MessagePart>) -> Self {
        Self { processes, fingerprint: fingerprint_of(&(program, position, &parts)), parts }
    }

    /// How many sums it begins with.
    pub fn sums(&self) -> usize {
        self.parts.iter().take_while(|part| matches!(part, MessagePart::Sum(_))).count()
    }
}

impl MessagePart {
    /// What it takes from the program.
    pub fn operand(&self) -> Option<&Typespec> {
        match self {
            Self::Sum(spec) | Self::Gather(spec, _) => Some(spec),
            Self::Rank => None,
        }
    }
}

/// The same in every build.
pub fn fingerprint_of(value: &impl Serialize) -> u64 {
    let hash = Sha256::digest(serde_json::to_vec(value).expect("it is plain data"));
    u64::from_le_bytes(*hash.first_chunk().expect("a hash has 32 bytes"))
}
