//! Carries out a program's collective operations between processes.

use exla_core::internal::{
    Message, MessagePart, Messaging, Storage, Transport, check_count, invalid,
};
use exla_core::{ElementType, Processes, Result, TensorView};

/// A sum of more bytes travels alone, and is not copied into a pack.
const WORTH_PACKING: usize = 1 << 20;

/// The sums of one type.
type Pack<'a> = (ElementType, Vec<&'a mut [u8]>);

/// `run` numbers the run or the stream. The results of the sums start as their operands, and
/// `gathered` are the other operands.
pub(crate) fn exchange(
    processes: &Processes,
    run: u64,
    message: &Message,
    gathered: &[TensorView<'_>],
    results: &mut [&mut [u8]],
) -> Result<()> {
    check_count("results of a message", message.parts.len(), results.len())?;
    let (sum_parts, other_parts) = message.parts.split_at(message.sums());
    let (sums, others) = results.split_at_mut(sum_parts.len());
    let fingerprint = message.fingerprint.wrapping_add(run << 1);
    processes.meet(fingerprint, |transport| {
        add_up(transport, sum_parts, sums)?;
        let mut gathered = gathered.iter();
        for (part, result) in other_parts.iter().zip(others) {
            match part {
                MessagePart::Gather(_, axis) if let Some(&ours) = gathered.next() => {
                    gather(transport, ours, *axis, processes.count(), result)?;
                }
                MessagePart::Rank if result.len() == size_of::<u32>() => {
                    result.copy_from_slice(&(processes.rank() as u32).to_ne_bytes());
                }
                _ => invalid!("a message in the program does not match its flag table"),
            }
        }
        Ok(())
    })
}

fn add_up(
    transport: &mut dyn Transport,
    parts: &[MessagePart],
    sums: &mut [&mut [u8]],
) -> Result<()> {
    let mut packs: Vec<Pack<'_>> = Vec::new();
    for (spec, values) in parts.iter().filter_map(MessagePart::operand).zip(sums) {
        let element = added_as(spec.element());
        match packs.iter_mut().find(|(known, _)| *known == element) {
            _ if values.len() > WORTH_PACKING => transport.sum(element, values)?,
            Some((_, pack)) => pack.push(values),
            None => packs.push((element, vec![values])),
        }
    }
    packs.into_iter().try_for_each(|pack| add_up_together(transport, pack))
}

/// A type whose sums have the same bits. Narrow floats have been widened by the program.
fn added_as(element: ElementType) -> ElementType {
    match element {
        ElementType::S8 => ElementType::U8,
        ElementType::S16 => ElementType::U16,
        ElementType::S32 => ElementType::U32,
        ElementType::S64 => ElementType::U64,
        ElementType::C64 => ElementType::F32,
        ElementType::C128 => ElementType::F64,
        other => other,
    }
}

fn add_up_together(transport: &mut dyn Transport, (element, mut pack): Pack<'_>) -> Result<()> {
    if let [only] = &mut pack[..] {
        return transport.sum(element, only);
    }
    let mut storage = Storage::zeroed(pack.iter().map(|values| values.len()).sum())?;
    let all = storage.bytes_mut().expect("it is new");
    let mut start = 0;
    for values in &pack {
        all[start..][..values.len()].copy_from_slice(values);
        start += values.len();
    }
    transport.sum(element, all)?;
    let mut rest = &all[..];
    for values in pack {
        values.copy_from_slice(rest.split_off(..values.len()).expect("it was packed"));
    }
    Ok(())
}

fn gather(
    transport: &mut dyn Transport,
    ours: TensorView<'_>,
    axis: usize,
    count: usize,
    result: &mut [u8],
) -> Result<()> {
    let bytes = ours.bytes();
    check_count("bytes in the result of a gather", bytes.len() * count, result.len())?;
    // A *line* runs from the axis inward. In the result, those of all processes take turns.
    let lines: usize = ours.spec().dims().iter().take(axis).product();
    if lines == 1 || bytes.is_empty() {
        return transport.gather(bytes, result);
    }
    let mut storage = Storage::zeroed(result.len())?;
    let all = storage.bytes_mut().expect("it is new");
    transport.gather(bytes, all)?;
    let length = bytes.len() / lines;
    for (place, line) in result.chunks_exact_mut(length).enumerate() {
        let (number, process) = (place / count, place % count);
        line.copy_from_slice(&all[(process * lines + number) * length..][..length]);
    }
    Ok(())
}
