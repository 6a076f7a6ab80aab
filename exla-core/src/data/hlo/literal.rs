//! Reads and writes the value of a scalar constant.

use bytes::Bytes;
use prost::Message;

use super::{Instruction, Shape};
use crate::data::ElementType::{self, *};
use crate::data::Scalar;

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
    #[prost(bytes = "vec", tag = 13)]
    bf16: Vec<u8>,
    #[prost(bytes = "vec", tag = 15)]
    s8: Vec<u8>,
    #[prost(bytes = "vec", tag = 16)]
    u16: Vec<u8>,
    #[prost(bytes = "vec", tag = 17)]
    s16: Vec<u8>,
}

impl Instruction {
    /// The value of a constant of one real element.
    pub fn scalar(&self) -> Option<Scalar> {
        if self.opcode != "constant" || self.shape.count() != 1 {
            return None;
        }
        let element = self.shape.element()?;
        let literal = Literal::decode(self.literal.clone()).ok()?;
        let bytes = match element {
            Pred => vec![u8::from(*literal.pred.first()?)],
            S32 => literal.s32.first()?.to_le_bytes().into(),
            S64 => literal.s64.first()?.to_le_bytes().into(),
            U32 => literal.u32.first()?.to_le_bytes().into(),
            U64 => literal.u64.first()?.to_le_bytes().into(),
            F32 => literal.f32.first()?.to_le_bytes().into(),
            F64 => literal.f64.first()?.to_le_bytes().into(),
            _ => [literal.u8, literal.s8, literal.u16, literal.s16, literal.f16, literal.bf16]
                .concat(),
        };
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
