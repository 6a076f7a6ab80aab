//! Says where an instruction came from.

use std::fmt;

use prost::Message;

use super::{Instruction, Module};

/// A frame in these is the exporter's own work, and the one that called it says more.
const EXPORTERS: [&str; 5] = ["/exla_export/", "/torchax/", "/torch/", "/jax/", "/flax/"];

/// A line of the code that a program was traced or exported from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceLine {
    /// As the program names it.
    pub file: String,
    /// From 1.
    pub line: u32,
}

/// A module's table of source lines.
pub struct Sources(StackFrames);

#[derive(Message)]
struct Metadata {
    #[prost(bytes = "vec", tag = 2)]
    name: Vec<u8>,
    #[prost(bytes = "vec", tag = 3)]
    file: Vec<u8>,
    #[prost(uint32, tag = 4)]
    line: u32,
    /// Newer plugins give this in place of the file and the line.
    #[prost(uint32, tag = 15)]
    frame: u32,
}

/// Its entries refer to each other by their positions, counted from 1.
#[derive(Message)]
struct StackFrames {
    #[prost(bytes = "vec", repeated, tag = 1)]
    files: Vec<Vec<u8>>,
    #[prost(message, repeated, tag = 3)]
    places: Vec<Place>,
    #[prost(message, repeated, tag = 4)]
    frames: Vec<Frame>,
}

#[derive(Message)]
struct Place {
    #[prost(uint32, tag = 1)]
    file: u32,
    #[prost(uint32, tag = 3)]
    line: u32,
}

#[derive(Message)]
struct Frame {
    #[prost(uint32, tag = 1)]
    place: u32,
    #[prost(uint32, tag = 2)]
    caller: u32,
}

impl Instruction {
    /// What the program's source called it: an argument's name, or that of the traced operation.
    pub fn source_name(&self) -> Option<String> {
        let name = Metadata::decode(self.metadata.clone()).ok()?.name;
        (!name.is_empty()).then(|| String::from_utf8_lossy(&name).replace("\\'", "'"))
    }
}

impl Sources {
    /// Reads it once for all instructions.
    pub fn of(module: &Module) -> Self {
        let frames = module.stack_frames.clone().and_then(|it| StackFrames::decode(it).ok());
        Self(frames.unwrap_or_default())
    }

    /// The innermost line that made an instruction, outside the exporter if there is any.
    pub fn line_of(&self, instruction: &Instruction) -> Option<SourceLine> {
        let Self(table) = self;
        let line_in =
            |file: &[u8], line| SourceLine { file: String::from_utf8_lossy(file).into(), line };
        let metadata = Metadata::decode(instruction.metadata.clone()).ok()?;
        let innermost = entry(&table.frames, metadata.frame);
        let frames = std::iter::successors(innermost, |frame| entry(&table.frames, frame.caller));
        let mut lines = frames.take(table.frames.len()).filter_map(|frame| {
            let place = entry(&table.places, frame.place)?;
            Some(line_in(entry(&table.files, place.file)?, place.line))
        });
        let of_user = lines.clone().find(|it| !EXPORTERS.iter().any(|part| it.file.contains(part)));
        let given = (!metadata.file.is_empty()).then(|| line_in(&metadata.file, metadata.line));
        of_user.or(given).or_else(|| lines.next())
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

fn entry<T>(list: &[T], position: u32) -> Option<&T> {
    list.get(position.checked_sub(1)? as usize)
}
