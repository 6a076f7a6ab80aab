//! A step's input as it travels. Each upload costs a GPU about as much as ten kernels do, so the
//! small tensors go there as one.

use exla::Platform;
use exla::container::Flat;
use exla::prelude::*;

use super::StepInput;
use crate::Result;

/// Joining a larger tensor would cost more than its own upload.
const LARGEST_JOINED: usize = 1 << 20;

/// A [`StepInput`] in as few tensors as suit the platform.
#[derive(Clone, Debug, Container)]
pub struct Packet<T> {
    /// `s32`: the bits of some tensors, end to end.
    joined: Option<T>,
    apart: Vec<T>,
    /// For each tensor of the input, its typespec if it is joined.
    #[container(keep)]
    layout: Flat<Option<Typespec>>,
}

impl Packet<Tensor> {
    /// The CPU reads each tensor where it lies, so nothing is joined for it.
    pub fn new(input: &StepInput<Tensor>, platform: Platform) -> Result<Self> {
        let mut bytes = Vec::new();
        let mut apart = Vec::new();
        let layout = Flat::<Tensor>::of(input).map(|tensor| {
            let has_words = matches!(tensor.spec().element(), ElementType::F32 | ElementType::S32);
            if platform == Platform::Cpu || !has_words || tensor.bytes().len() > LARGEST_JOINED {
                apart.push(tensor.clone());
                return None;
            }
            bytes.extend(tensor.bytes());
            Some(tensor.spec().clone())
        });
        let words = Typespec::of::<i32>([bytes.len() / 4]);
        let joined = (!bytes.is_empty()).then(|| Tensor::from_bytes(words, &bytes)).transpose()?;
        Ok(Self { joined, apart, layout })
    }
}

impl Packet<Expr> {
    /// The input again.
    pub fn open(self) -> StepInput<Expr> {
        let mut apart = self.apart.into_iter();
        let mut start = 0;
        let tensors = self.layout.map(|spec| match (spec, self.joined) {
            (Some(spec), Some(joined)) => {
                let words = joined.slice(0, start..start + spec.element_count());
                start += spec.element_count();
                let is_float = spec.element() == ElementType::F32;
                if is_float { words.bitcast::<f32>() } else { words }.reshape(spec.dims())
            }
            _ => apart.next().expect("what is not joined is apart"),
        });
        tensors.rebuild().expect("an input fits its own structure")
    }
}
