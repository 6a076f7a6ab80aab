//! How "go on?" travels with a step's input, in a *gated* loop.
//!
//! One call to the host gives both. Its first result is a *packet* of bytes: the answer, and then
//! the small inputs, so that one copy takes them all to the device. Each other input is a result of
//! its own. Dumps hold such loops, so the layout is fixed.

use exla_core::internal::{CallFrame, Copier, Storage, Value, Values, Writer};
use exla_core::{Delivery, ElementType, Parameter, Result, Typespec};

const ALIGNMENT: usize = 16;
/// Beyond this, a copy of its own costs less than packing and unpacking.
const LARGEST_PACKET: usize = 64 << 10;

#[derive(Clone)]
pub(crate) struct Gate {
    /// The inputs that the step uses, each with its offset if it is in the packet.
    inputs: Vec<(Typespec, Option<usize>)>,
    packet_bytes: usize,
}

impl Gate {
    pub fn new(inputs: &[Parameter]) -> Self {
        let mut gate = Self { inputs: Vec::new(), packet_bytes: ALIGNMENT };
        for input in inputs.iter().filter(|input| input.delivery != Delivery::Unused) {
            let size = input.spec.byte_size();
            // StableHLO cannot read bytes as complex numbers.
            let fits = size > 0
                && size <= LARGEST_PACKET - gate.packet_bytes
                && !input.spec.element().is_complex();
            gate.inputs.push((input.spec.clone(), fits.then_some(gate.packet_bytes)));
            if fits {
                gate.packet_bytes += size.next_multiple_of(ALIGNMENT);
            }
        }
        gate
    }

    /// What the call to the host gives.
    pub fn results(&self) -> Vec<Typespec> {
        let unpacked = self.inputs.iter().filter(|(_, offset)| offset.is_none());
        let packet = Typespec::of::<u8>([self.packet_bytes]);
        [packet].into_iter().chain(unpacked.map(|(spec, _)| spec.clone())).collect()
    }

    /// Writes the code that reads the answer from those results.
    pub fn write_answer(&self, writer: &mut Writer, results: &[Value]) -> Value {
        unpack(writer, &results[0], 0, &Typespec::scalar::<bool>())
    }

    /// Writes the code that reads the inputs from them.
    pub fn write_inputs(&self, writer: &mut Writer, results: &[Value]) -> Values {
        let mut unpacked = results[1..].iter().cloned();
        let input = |(spec, offset): &(Typespec, Option<usize>)| match *offset {
            Some(offset) => unpack(writer, &results[0], offset, spec),
            None => unpacked.next().expect("each such input has a result"),
        };
        self.inputs.iter().map(input).collect()
    }

    /// Lets the loop take a step with these inputs.
    pub fn open<'a>(
        &self,
        copier: &Copier,
        frame: &CallFrame<'_>,
        inputs: impl IntoIterator<Item = &'a Storage>,
    ) -> Result<()> {
        let mut packet = Storage::zeroed(self.packet_bytes)?;
        let bytes = packet.bytes_mut().expect("new memory has no other holder");
        bytes[0] = 1;
        let mut unpacked = smallvec::SmallVec::<[_; 4]>::new();
        for (input, (_, offset)) in inputs.into_iter().zip(&self.inputs) {
            match *offset {
                Some(offset) => {
                    bytes[offset..][..input.bytes().len()].copy_from_slice(input.bytes())
                }
                None => unpacked.push(input),
            }
        }
        copier.write(frame, [&packet].into_iter().chain(unpacked.iter().copied()))
    }

    /// Makes the loop stop. It then reads no input.
    pub fn close(&self, copier: &Copier, frame: &CallFrame<'_>) -> Result<()> {
        copier.write_first(frame, &Storage::zeroed(self.packet_bytes)?)
    }
}

fn unpack(writer: &mut Writer, packet: &Value, offset: usize, spec: &Typespec) -> Value {
    let size = spec.byte_size();
    let range = format!(
        "start_indices = array<i64: {offset}>, limit_indices = array<i64: {}>, strides = array<i64: 1>",
        offset + size
    );
    let bytes = writer.simple(
        "stablehlo.slice",
        std::slice::from_ref(packet),
        &range,
        &Typespec::of::<u8>([size]),
    );

    // The bytes of one element are the last axis of what is read as a wider type.
    let width = spec.element().size();
    let dims =
        if width == 1 { vec![spec.element_count()] } else { vec![spec.element_count(), width] };
    let grouped = writer.simple("stablehlo.reshape", &[bytes], "", &Typespec::of::<u8>(dims));
    let is_truth = spec.element() == ElementType::Pred;
    let reading = if is_truth { "stablehlo.convert" } else { "stablehlo.bitcast_convert" };
    let flat = writer.simple(
        reading,
        &[grouped],
        "",
        &Typespec::new(spec.element(), [spec.element_count()]),
    );
    writer.simple("stablehlo.reshape", &[flat], "", spec)
}
