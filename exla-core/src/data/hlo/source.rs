//! Says where an instruction came from.

use prost::Message;

use super::{Instruction, Module};

#[derive(Message)]
struct Metadata {
    #[prost(bytes = "vec", tag = 2)]
    name: Vec<u8>,
    #[prost(bytes = "vec", tag = 3)]
    file: Vec<u8>,
    #[prost(int32, tag = 4)]
    line: i32,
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
    #[prost(int32, tag = 3)]
    line: i32,
}

#[derive(Message)]
struct Frame {
    #[prost(uint32, tag = 1)]
    place: u32,
}

impl Instruction {
    /// What the program's source called it: an argument's name, or that of the traced operation.
    pub fn source_name(&self) -> Option<String> {
        let name = Metadata::decode(self.metadata.clone()).ok()?.name;
        (!name.is_empty()).then(|| String::from_utf8_lossy(&name).replace("\\'", "'"))
    }
}

impl Module {
    /// The file and the line that made an instruction, as `main.rs:3`.
    pub fn source_line(&self, instruction: &Instruction) -> Option<String> {
        let written = |file: &[u8], line| format!("{}:{line}", String::from_utf8_lossy(file));
        let metadata = Metadata::decode(instruction.metadata.clone()).ok()?;
        if !metadata.file.is_empty() {
            return Some(written(&metadata.file, metadata.line));
        }
        let index = StackFrames::decode(self.stack_frames.clone()?).ok()?;
        let frame = entry(&index.frames, metadata.frame)?;
        let place = entry(&index.places, frame.place)?;
        Some(written(entry(&index.files, place.file)?, place.line))
    }
}

fn entry<T>(list: &[T], position: u32) -> Option<&T> {
    list.get(position.checked_sub(1)? as usize)
}
