//! Reads and writes the value of a constant.

use bytemuck::cast_slice;
use bytes::Bytes;
use prost::Message;

use super::{Instruction, Shape, decode, unreadable};
use crate::data::ElementType::{self, *};
use crate::data::{Result, Scalar, Tensor, Typespec};

/// Narrow types are lists of little-endian bytes.
#[derive(Message)]
struct Literal {
    #[prost(message, required, tag = 1)]
    shape: Shape,
    #[prost(bool, repeated, tag = 2)]
    pred: Vec<bool>,
    #[prost(bytes = "vec", tag = 3)]
    u8: Vec<u8>,
    #[prost(int32, repeated, tag = 4)]
    s32: Vec<i32>,
    #[prost(int64, repeated, tag = 5)]
    s64: Vec<i64>,
    #[prost(uint32, repeated, tag = 6)]
    u32: Vec<u32>,
    #[prost(uint64, repeated, tag = 7)]
    u64: Vec<u64>,
    #[prost(float, repeated, tag = 8)]
    f32: Vec<f32>,
    #[prost(double, repeated, tag = 9)]
    f64: Vec<f64>,
    #[prost(bytes = "vec", tag = 11)]
    f16: Vec<u8>,
    #[prost(float, repeated, tag = 12)]
    c64: Vec<f32>,
    #[prost(bytes = "vec", tag = 13)]
    bf16: Vec<u8>,
    #[prost(bytes = "vec", tag = 15)]
    s8: Vec<u8>,
    #[prost(bytes = "vec", tag = 16)]
    u16: Vec<u8>,
    #[prost(bytes = "vec", tag = 17)]
    s16: Vec<u8>,
    #[prost(double, repeated, tag = 18)]
    c128: Vec<f64>,
    #[prost(bytes = "vec", tag = 19)]
    f8e5m2: Vec<u8>,
    #[prost(bytes = "vec", tag = 20)]
    f8e4m3fn: Vec<u8>,
}

impl Literal {
    /// Only the list of its own type has anything.
    fn into_bytes(self) -> Vec<u8> {
        let lists: [&[u8]; _] = [
            cast_slice(&self.pred),
            cast_slice(&self.s32),
            cast_slice(&self.s64),
            cast_slice(&self.u32),
            cast_slice(&self.u64),
            cast_slice(&self.f32),
            cast_slice(&self.f64),
            cast_slice(&self.c64),
            cast_slice(&self.c128),
            &self.u8,
            &self.s8,
            &self.u16,
            &self.s16,
            &self.f16,
            &self.bf16,
            &self.f8e5m2,
            &self.f8e4m3fn,
        ];
        lists.concat()
    }
}

impl Instruction {
    /// The value of a constant. StableHLO's are row-major.
    pub fn tensor(&self) -> Result<Tensor> {
        let dims = Vec::from_iter(self.shape.dims.iter().map(|&size| size as usize));
        let spec = Typespec::new(self.shape.element().ok_or_else(unreadable)?, dims);
        Tensor::from_bytes(spec, &decode::<Literal>(self.literal.clone())?.into_bytes())
    }

    /// The value of a constant of one real element.
    pub fn scalar(&self) -> Option<Scalar> {
        if self.opcode != "constant" || self.shape.count() != 1 {
            return None;
        }
        let element = self.shape.element()?;
        let bytes = Literal::decode(self.literal.clone()).ok()?.into_bytes();
        (bytes.len() == element.size()).then(|| Scalar::read(element, &bytes))
    }

    /// The value of such a constant, if it is an integer.
    pub fn integer(&self) -> Option<i128> {
        match self.scalar()? {
            Scalar::Int(value) => Some(value),
            _ => None,
        }
    }
}

/// The literal of an `s64` or an `f64`, from which a constant of any type can be converted.
pub(super) fn widest(value: Scalar) -> (ElementType, Bytes) {
    let (element, mut literal) = match value {
        Scalar::Bool(truth) => (Pred, Literal { pred: vec![truth], ..Literal::default() }),
        Scalar::Int(whole) => (S64, Literal { s64: vec![whole as i64], ..Literal::default() }),
        Scalar::Float(real) => (F64, Literal { f64: vec![real], ..Literal::default() }),
        Scalar::Complex(_) => unreachable!("no repair has a complex constant"),
    };
    literal.shape = Shape::new(element, &[]);
    (element, literal.encode_to_vec().into())
}
