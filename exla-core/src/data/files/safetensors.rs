//! The safetensors format. Only the header is read at first, so tensors load one at a time.

use std::io::{Read, Write};

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::data::{ElementType, Error, Result, Tensor, Typespec, check_limit, invalid, limits};

const TYPES: [(Dtype, ElementType); 16] = {
    use ElementType as E;
    [
        (Dtype::BOOL, E::Pred),
        (Dtype::I8, E::S8),
        (Dtype::I16, E::S16),
        (Dtype::I32, E::S32),
        (Dtype::I64, E::S64),
        (Dtype::U8, E::U8),
        (Dtype::U16, E::U16),
        (Dtype::U32, E::U32),
        (Dtype::U64, E::U64),
        (Dtype::F16, E::F16),
        (Dtype::BF16, E::Bf16),
        (Dtype::F32, E::F32),
        (Dtype::F64, E::F64),
        (Dtype::C64, E::C64),
        (Dtype::F8_E4M3, E::F8E4M3Fn),
        (Dtype::F8_E5M2, E::F8E5M2),
    ]
};

/// What the header says: where each tensor is.
pub(super) struct Table {
    metadata: Metadata,
    data_start: u64,
}

impl Table {
    pub fn read(file: &mut dyn Read, size: u64) -> Result<Self> {
        let mut length = [0; 8];
        file.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        let Some(held) = (size - 8).checked_sub(length) else {
            invalid!(
                "the safetensors header claims {length} bytes, but the file has {size}; is it cut off?"
            );
        };
        check_limit("bytes in a safetensors header", length, limits::HEADER_BYTES)?;
        let json = std::io::BufReader::new(file.take(length));
        let metadata: Metadata = serde_json::from_reader(json).map_err(|error| {
            Error::Invalid(format!("the safetensors header is damaged: {error}"))
        })?;
        if metadata.data_len() as u64 > held {
            invalid!(
                "the header claims {} bytes of data, but only {held} follow; is the file cut off?",
                metadata.data_len()
            );
        }
        Ok(Self { metadata, data_start: 8 + length })
    }

    pub fn keys(&self) -> Vec<String> {
        self.metadata.offset_keys()
    }

    /// The typespec of a tensor, and where its data starts in the file.
    pub fn locate(&self, key: &str) -> Result<(Typespec, u64)> {
        let info = self.metadata.info(key).expect("the key came from this header");
        let Some((_, element)) = TYPES.iter().find(|(dtype, _)| *dtype == info.dtype) else {
            invalid!("the type {:?} is not supported", info.dtype);
        };
        Ok((Typespec::new(*element, &info.shape), self.data_start + info.data_offsets.0 as u64))
    }
}

pub(super) fn dtype(element: ElementType) -> Result<Dtype> {
    match TYPES.iter().find(|(_, known)| *known == element) {
        Some((dtype, _)) => Ok(*dtype),
        None => invalid!("safetensors cannot hold {element}; save as .npz"),
    }
}

pub(super) fn write(tensors: &[(&str, &Tensor)], file: &mut dyn Write) -> Result<()> {
    // Widest first, which keeps every tensor aligned for readers that map the file.
    let mut tensors = tensors.to_vec();
    tensors.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.spec().element().size()));
    let mut end = 0;
    let mut infos = Vec::new();
    for (key, tensor) in &tensors {
        let start = end;
        end += tensor.bytes().len();
        let info = TensorInfo {
            dtype: dtype(tensor.spec().element())?,
            shape: tensor.spec().dims().into(),
            data_offsets: (start, end),
        };
        infos.push((key.to_string(), info));
    }
    let metadata = Metadata::new(None, infos).map_err(std::io::Error::other)?;
    let mut header = serde_json::to_vec(&metadata).map_err(std::io::Error::other)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    tensors.iter().try_for_each(|(_, tensor)| Ok(file.write_all(tensor.bytes())?))
}
