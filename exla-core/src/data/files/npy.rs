//! NumPy's format for one array. The header is read here, and not by a crate, so that its claims
//! are checked against the file before anything is allocated, and so that `ml_dtypes` types load.

use std::io::{Read, Write};

use crate::data::{Dims, ElementType, Error, Result, Tensor, Typespec, check_limit, invalid};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
const LONGEST_HEADER: usize = 1 << 16;

/// NumPy cannot load the `<f1` that it writes for this type, so ours has a plain `|V1` and this.
const E5M2_COMMENT: &str = "#float8_e5m2";

/// NumPy knows bf16 and the 8-bit floats only as bytes. The first match is the one that counts.
const CODES: [(&str, ElementType); 18] = {
    use ElementType::*;
    [
        ("b1", Pred),
        ("i1", S8),
        ("i2", S16),
        ("i4", S32),
        ("i8", S64),
        ("u1", U8),
        ("u2", U16),
        ("u4", U32),
        ("u8", U64),
        ("f2", F16),
        ("f4", F32),
        ("f8", F64),
        ("c8", C64),
        ("c16", C128),
        ("V2", Bf16),
        ("V1", F8E4M3Fn),
        ("V1", F8E5M2),
        ("f1", F8E5M2),
    ]
};

pub(super) struct ArrayHeader {
    pub spec: Typespec,
    big_endian: bool,
    fortran_order: bool,
}

impl ArrayHeader {
    /// `size` is that of the whole array file. `wanted` settles what one-byte voids are.
    pub fn read(file: &mut dyn Read, size: u64, wanted: Option<&Typespec>) -> Result<Self> {
        let mut take = |count: usize| {
            let mut bytes = vec![0; count];
            match file.read_exact(&mut bytes) {
                Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
                    invalid!("the array is cut off in its header")
                }
                read => Ok(read.map(|()| bytes)?),
            }
        };
        let start = take(8)?;
        if !start.starts_with(MAGIC) || !(1..=3).contains(&start[6]) {
            invalid!("this is not a NumPy array of format 1 to 3");
        }
        let length_bytes = take(if start[6] == 1 { 2 } else { 4 })?;
        let length =
            length_bytes.iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte));
        check_limit("bytes in an array's header", length as u64, LONGEST_HEADER as u64)?;
        let header = Self::parse(&String::from_utf8_lossy(&take(length)?), wanted)?;
        let held = size.saturating_sub((start.len() + length_bytes.len() + length) as u64);
        if header.spec.byte_size() as u64 > held {
            let spec = &header.spec;
            let claimed = header.spec.byte_size();
            invalid!(
                "the header claims {spec}, which is {claimed} bytes, but only {held} follow; is the file cut off?"
            );
        }
        header.spec.validate().map(|()| header)
    }

    /// Reads `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
    fn parse(text: &str, wanted: Option<&Typespec>) -> Result<Self> {
        let text: String = text.replace('"', "'").split_whitespace().collect();
        let damaged = || Error::Invalid(format!("the array's header is damaged: {text:.100}"));
        let field = |name: &str| {
            text.split_once(&format!("'{name}':")).map(|(_, value)| value).ok_or_else(damaged)
        };
        let Some((descr, _)) =
            field("descr")?.strip_prefix('\'').and_then(|rest| rest.split_once('\''))
        else {
            invalid!("arrays of records are not supported; save each field as an array");
        };
        let code = descr.trim_start_matches(['<', '>', '|', '=']);
        // A bare `|V1` may be either of the 8-bit floats.
        let stated = match descr {
            "|V1" => text.ends_with(E5M2_COMMENT).then_some(ElementType::F8E5M2),
            "<V1" | ">V1" => Some(ElementType::F8E4M3Fn),
            _ => None,
        };
        let mut fitting =
            CODES.iter().filter(|(known, _)| *known == code).map(|(_, element)| *element);
        let preferred = fitting
            .clone()
            .find(|element| wanted.is_some_and(|wanted| wanted.element() == *element));
        let Some(element) = stated.or(preferred).or(fitting.next()) else {
            invalid!("the NumPy type {descr:.40} is not supported; save numbers or booleans");
        };
        let (sizes, _) = field("shape")?
            .strip_prefix('(')
            .and_then(|rest| rest.split_once(')'))
            .ok_or_else(damaged)?;
        let dims = sizes
            .split_terminator(',')
            .map(|size| size.trim_end_matches('L').parse().map_err(|_| damaged()));
        let fortran_order = field("fortran_order")?;
        if !fortran_order.starts_with("True") && !fortran_order.starts_with("False") {
            return Err(damaged());
        }
        Ok(Self {
            spec: Typespec::new(element, dims.collect::<Result<Dims>>()?),
            big_endian: descr.starts_with('>'),
            fortran_order: fortran_order.starts_with("True"),
        })
    }

    pub fn read_data(&self, file: &mut dyn Read) -> Result<Tensor> {
        let stored = Tensor::filled(self.spec.clone(), |bytes| {
            file.read_exact(bytes)?;
            if self.big_endian {
                bytes.chunks_exact_mut(self.spec.element().real().size()).for_each(<[u8]>::reverse);
            }
            Ok(())
        })?;
        if self.fortran_order && self.spec.rank() > 1 { to_row_major(&stored) } else { Ok(stored) }
    }
}

fn to_row_major(stored: &Tensor) -> Result<Tensor> {
    let dims = stored.spec().dims();
    let size = stored.spec().element().size();
    let strides: Dims =
        (0..dims.len()).map(|axis| dims[..axis].iter().product::<usize>() * size).collect();
    Tensor::filled(stored.spec().clone(), |bytes| {
        let mut index = vec![0; dims.len()];
        let mut from = 0;
        for element in bytes.chunks_exact_mut(size) {
            element.copy_from_slice(&stored.bytes()[from..][..size]);
            for axis in (0..dims.len()).rev() {
                index[axis] += 1;
                from += strides[axis];
                if index[axis] < dims[axis] {
                    break;
                }
                from -= std::mem::take(&mut index[axis]) * strides[axis];
            }
        }
        Ok(())
    })
}

pub(super) fn write(tensor: &Tensor, file: &mut dyn Write) -> Result<()> {
    let spec = tensor.spec();
    let (code, _) = CODES
        .iter()
        .find(|(_, element)| *element == spec.element())
        .expect("every type has a code");
    let (order, comment) = match spec.element() {
        ElementType::F8E4M3Fn => ('<', ""),
        ElementType::F8E5M2 => ('|', E5M2_COMMENT),
        element => (if element.size() == 1 { '|' } else { '<' }, ""),
    };
    let sizes: String = spec.dims().iter().map(|size| format!("{size},")).collect();
    let text = format!(
        "{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({sizes}), }}{comment}"
    );
    let before = MAGIC.len() + 4;
    let length = (before + text.len() + 1).next_multiple_of(64) - before;
    file.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes()].concat())?;
    writeln!(file, "{text:<0$}", length - 1)?;
    Ok(file.write_all(tensor.bytes())?)
}

/// How to get this type in Python.
pub(super) fn python_name(element: ElementType) -> String {
    match element {
        ElementType::Pred => "bool".into(),
        ElementType::Bf16 => "ml_dtypes.bfloat16".into(),
        ElementType::F8E4M3Fn => "ml_dtypes.float8_e4m3fn".into(),
        ElementType::F8E5M2 => "ml_dtypes.float8_e5m2".into(),
        _ if element.is_complex() => format!("np.complex{}", element.size() * 8),
        _ if element.is_float() => format!("np.float{}", element.size() * 8),
        _ => format!("np.{}int{}", if element.is_signed() { "" } else { "u" }, element.size() * 8),
    }
}
