//! HLO, the form in which XLA holds a program: a list of *computations*, each a list of
//! *instructions*. The plugin gives it as a protocol buffer, and takes it back changed.

mod editor;
mod kept;
mod literal;
mod loops;
mod messages;
mod source;

use std::collections::HashMap;

use bytes::Bytes;
use prost::Message;

pub(crate) use self::editor::Editor;
pub use self::loops::Counter;
pub use self::messages::*;
pub use self::source::{SourceLine, Sources};
use crate::data::{ElementType, Error, Result};

/// XLA's numbers for the shapes that are no tensors.
const TUPLE: u32 = 13;
const TOKEN: u32 = 17;

/// What the plugin gives has the module as its first field, and more beside it.
#[derive(Message)]
struct Envelope {
    #[prost(bytes = "bytes", tag = 1)]
    module: Bytes,
}

/// The encoded module in what the plugin has saved, or has given as its optimized program.
pub(crate) fn module_in(envelope: Vec<u8>) -> Result<Bytes> {
    Ok(decode::<Envelope>(envelope.into())?.module)
}

pub(crate) fn decode<M: Message + Default>(encoded: Bytes) -> Result<M> {
    M::decode(encoded).map_err(|_| unreadable())
}

pub(crate) fn unreadable() -> Error {
    Error::Program("the plugin's description of the program is unreadable".into())
}

impl Module {
    /// The computations, by their ids.
    pub fn by_id(&self) -> HashMap<Id, &Computation> {
        self.computations.iter().map(|computation| (computation.id, computation)).collect()
    }

    /// Those of all its computations.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.computations.iter().flat_map(|computation| &computation.instructions)
    }
}

impl Computation {
    /// The instructions, by their ids.
    pub fn by_id(&self) -> HashMap<Id, &Instruction> {
        self.instructions.iter().map(|instruction| (instruction.id, instruction)).collect()
    }
}

impl Instruction {
    /// Whether both give the same result if their operands are equal.
    pub fn does_the_same_as(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|instruction| {
            let mut essence = instruction.clone();
            essence.id = 0;
            essence.name.clear();
            essence.metadata.clear();
            essence.operands.fill(0);
            essence
        });
        ours == theirs
    }
}

impl Shape {
    /// A row-major tensor.
    pub(crate) fn new(element: ElementType, dims: &[i64]) -> Self {
        let mut shape = Self {
            primitive: element.primitive(),
            dims: dims.into(),
            is_dynamic: vec![false; dims.len()],
            ..Self::default()
        };
        shape.make_row_major();
        shape
    }

    pub(crate) fn tuple_of(members: impl IntoIterator<Item = Self>) -> Self {
        Self { primitive: TUPLE, tuple: members.into_iter().collect(), ..Self::default() }
    }

    /// The same type, with other sizes.
    pub(crate) fn resized(&self, dims: &[i64]) -> Self {
        Self { primitive: self.primitive, ..Self::new(ElementType::Pred, dims) }
    }

    /// That of a tensor whose type we know.
    pub fn element(&self) -> Option<ElementType> {
        ElementType::from_primitive(self.primitive)
    }

    /// Whether it is a tuple.
    pub fn is_tuple(&self) -> bool {
        self.primitive == TUPLE
    }

    /// The members of a tuple, or else the shape itself.
    pub fn members(&self) -> &[Self] {
        if self.is_tuple() { &self.tuple } else { std::slice::from_ref(self) }
    }

    /// The tensors and tokens in it, however deep.
    pub fn leaves(&self) -> Vec<&Self> {
        if self.is_tuple() {
            self.tuple.iter().flat_map(Self::leaves).collect()
        } else {
            vec![self]
        }
    }

    /// How many elements a tensor has.
    pub fn count(&self) -> i64 {
        self.dims.iter().product()
    }

    pub(crate) fn make_row_major(&mut self) {
        self.tuple.iter_mut().for_each(Self::make_row_major);
        if !matches!(self.primitive, TUPLE | TOKEN) {
            let minor_to_major = (0..self.dims.len() as i64).rev().collect();
            self.layout = Some(LayoutFields { minor_to_major }.into());
        }
    }
}
