//! Reads a GGUF file's header. No count or length in it is believed before the file has shown that
//! it can hold so much.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use exla::files::StoredTensor;
use exla::limits::HEADER_BYTES;
use exla::nn::BlockFormat;
use exla::{BoxError, ElementType, Typespec};
use serde_json::Value;

type Result<T> = std::result::Result<T, BoxError>;

const MOST_ENTRIES: u64 = 1 << 16;
/// In all arrays together. The largest vocabularies need about a million.
const MOST_ELEMENTS: u64 = 1 << 22;
const STRING: u32 = 8;
const ARRAY: u32 = 9;

/// By their numbers, for errors.
const TYPE_NAMES: &str = "F32 F16 Q4_0 Q4_1 4 5 Q5_0 Q5_1 Q8_0 Q8_1 Q2_K Q3_K Q4_K Q5_K Q6_K Q8_K IQ2_XXS \
    IQ2_XS IQ3_XXS IQ1_S IQ4_NL IQ3_S IQ2_S IQ4_XS I8 I16 I32 I64 F64 IQ1_M BF16 31 32 33 TQ1_0 TQ2_0 36 37 38 MXFP4";

struct Reader<'a> {
    file: BufReader<&'a File>,
    position: u64,
    size: u64,
    elements: u64,
}

/// The metadata and the tensors.
pub(super) fn read(
    path: &Path,
) -> Result<(BTreeMap<String, Value>, BTreeMap<String, StoredTensor>)> {
    if !path.is_file() {
        return Err("it is neither a folder nor a plain file".into());
    }
    let file = Arc::new(File::open(path)?);
    let size = file.metadata()?.len();
    let mut reader =
        Reader { file: BufReader::with_capacity(1 << 16, &file), position: 0, size, elements: 0 };
    if reader.bytes().ok() != Some(*b"GGUF") {
        return Err("it is no GGUF file; for safetensors, give their folder".into());
    }
    match reader.u32()? {
        2 | 3 => {}
        version if version.swap_bytes() <= 3 => return Err("it is big-endian".into()),
        version => return Err(format!("it has version {version} of GGUF, not 2 or 3").into()),
    }
    let [tensor_count, key_count] = [reader.u64()?, reader.u64()?];
    if tensor_count.max(key_count) > MOST_ENTRIES {
        let claim = format!("it claims {tensor_count} tensors and {key_count} keys");
        return Err(format!("{claim}, and the limit is {MOST_ENTRIES} of each").into());
    }

    let mut metadata = BTreeMap::new();
    for _ in 0..key_count {
        let key = reader.string()?;
        let value = reader.u32().and_then(|kind| reader.value(kind));
        let value = value.map_err(|error| format!("at the key {key:.80?}, {error}"))?;
        if metadata.insert(key.clone(), value).is_some() {
            return Err(format!("it has the key {key:.80?} twice").into());
        }
    }
    if metadata.get("split.count").and_then(Value::as_u64).is_some_and(|count| count > 1) {
        return Err(
            "it is one part of a split model; join them with `llama-gguf-split --merge`".into()
        );
    }

    let mut listed = Vec::new();
    for _ in 0..tensor_count {
        let name = reader.string()?;
        let spec =
            reader.typespec().map_err(|error| format!("at the tensor {name:.80?}, {error}"))?;
        listed.push((reader.u64()?, name, spec));
    }
    let alignment = metadata.get("general.alignment").map_or(Some(32), Value::as_u64);
    let Some(alignment) = alignment.filter(|it| it.is_power_of_two() && *it <= size) else {
        return Err("its general.alignment is no power of two within the file".into());
    };
    let data = reader.position.next_multiple_of(alignment);
    listed.sort_by_key(|(offset, ..)| *offset);
    let mut tensors = BTreeMap::new();
    let mut end = 0;
    for (offset, name, spec) in listed {
        if offset < end || !offset.is_multiple_of(alignment) {
            return Err(
                format!("the tensor {name:.80?} overlaps another, or is not aligned").into()
            );
        }
        let stored = StoredTensor::new(file.clone(), data.saturating_add(offset), spec);
        let stored = stored.map_err(|error| format!("the tensor {name:.80?}: {error}"))?;
        end = offset + stored.spec().byte_size() as u64;
        if tensors.insert(name.clone(), stored).is_some() {
            return Err(format!("it has the tensor {name:.80?} twice").into());
        }
    }
    Ok((metadata, tensors))
}

impl Reader<'_> {
    /// Fails unless so many more bytes can be in the header.
    fn expect(&self, bytes: u64) -> Result<()> {
        match self.position.saturating_add(bytes) {
            end if end > self.size => Err(format!(
                "the header goes on past the file's {} bytes; is it cut off?",
                self.size
            )
            .into()),
            end if end > HEADER_BYTES => {
                Err(format!("the header has more than {HEADER_BYTES} bytes").into())
            }
            _ => Ok(()),
        }
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.expect(bytes.len() as u64)?;
        self.position += bytes.len() as u64;
        Ok(self.file.read_exact(bytes)?)
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    fn u32(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn string(&mut self) -> Result<String> {
        let length = self.u64()?;
        self.expect(length)?;
        let mut bytes = vec![0; length as usize];
        self.fill(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    fn value(&mut self, kind: u32) -> Result<Value> {
        Ok(match kind {
            0 => u8::from_le_bytes(self.bytes()?).into(),
            1 => i8::from_le_bytes(self.bytes()?).into(),
            2 => u16::from_le_bytes(self.bytes()?).into(),
            3 => i16::from_le_bytes(self.bytes()?).into(),
            4 => self.u32()?.into(),
            5 => i32::from_le_bytes(self.bytes()?).into(),
            6 => f32::from_le_bytes(self.bytes()?).into(),
            7 => (self.bytes()? != [0]).into(),
            STRING => self.string()?.into(),
            ARRAY => self.array()?.into(),
            10 => self.u64()?.into(),
            11 => i64::from_le_bytes(self.bytes()?).into(),
            12 => f64::from_le_bytes(self.bytes()?).into(),
            other => return Err(format!("a value has the unknown type {other}").into()),
        })
    }

    fn array(&mut self) -> Result<Vec<Value>> {
        let kind = self.u32()?;
        let count = self.u64()?;
        self.expect(count)?;
        self.elements += count;
        if kind == ARRAY {
            return Err("an array holds arrays".into());
        }
        if self.elements > MOST_ELEMENTS {
            return Err(format!("the arrays have more than {MOST_ELEMENTS} elements").into());
        }
        (0..count).map(|_| self.value(kind)).collect()
    }

    /// In row-major order, and with blocks as [`Linear`](exla::nn::Linear) holds them.
    fn typespec(&mut self) -> Result<Typespec> {
        let rank = self.u32()?;
        if !(1..=4).contains(&rank) {
            return Err(format!("there are {rank} axes").into());
        }
        let mut dims =
            (0..rank).map(|_| Ok(self.u64()?.try_into()?)).collect::<Result<Vec<usize>>>()?;
        dims.reverse();
        let format = match self.u32()? {
            0 => return Ok(Typespec::new(ElementType::F32, dims)),
            1 => return Ok(Typespec::new(ElementType::F16, dims)),
            30 => return Ok(Typespec::new(ElementType::Bf16, dims)),
            2 => BlockFormat::Q4_0,
            3 => BlockFormat::Q4_1,
            6 => BlockFormat::Q5_0,
            7 => BlockFormat::Q5_1,
            8 => BlockFormat::Q8_0,
            12 => BlockFormat::Q4_K,
            13 => BlockFormat::Q5_K,
            14 => BlockFormat::Q6_K,
            other => {
                let name = TYPE_NAMES
                    .split(' ')
                    .nth(other as usize)
                    .map_or(other.to_string(), String::from);
                let known = BlockFormat::ALL;
                return Err(format!(
                    "the type {name} is not supported, only F32, F16, BF16 and {known:?}"
                )
                .into());
            }
        };
        let row = dims.pop().expect("there is an axis");
        if !row.is_multiple_of(format.weights()) {
            return Err(
                format!("a row of {row} weights is no whole number of {format:?} blocks").into()
            );
        }
        dims.extend([row / format.weights(), format.bytes()]);
        Ok(Typespec::new(ElementType::U8, dims))
    }
}
