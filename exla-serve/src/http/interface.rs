//! A model's inputs and outputs, under the protocol's names and types.

use std::collections::HashSet;

use exla_core::internal::invalid;
use exla_core::{ElementType, Parameter, Result, Typespec};
use serde::Serialize;

/// All that the protocol has but `BYTES`, which XLA lacks. `BF16` is Triton's addition.
const DATATYPES: [(&str, ElementType); 13] = [
    ("BOOL", ElementType::Pred),
    ("UINT8", ElementType::U8),
    ("UINT16", ElementType::U16),
    ("UINT32", ElementType::U32),
    ("UINT64", ElementType::U64),
    ("INT8", ElementType::S8),
    ("INT16", ElementType::S16),
    ("INT32", ElementType::S32),
    ("INT64", ElementType::S64),
    ("FP16", ElementType::F16),
    ("BF16", ElementType::Bf16),
    ("FP32", ElementType::F32),
    ("FP64", ElementType::F64),
];

/// The size of an axis that requests may choose.
const ANY_SIZE: i64 = -1;

pub(super) struct Interface {
    pub inputs: Vec<TensorMetadata>,
    pub outputs: Vec<TensorMetadata>,
}

#[derive(Serialize)]
pub(super) struct TensorMetadata {
    pub name: String,
    pub datatype: &'static str,
    pub shape: Vec<i64>,
    #[serde(skip)]
    pub element: ElementType,
}

impl Interface {
    /// With every axis fixed at the size that it has here.
    pub fn new(inputs: &[Parameter], outputs: &[Typespec]) -> Result<Self> {
        let mut interface = Self { inputs: Vec::new(), outputs: Vec::new() };
        for (name, input) in input_names(inputs).into_iter().zip(inputs) {
            interface.inputs.push(TensorMetadata::new(name, &input.spec)?);
        }
        for (index, spec) in outputs.iter().enumerate() {
            interface.outputs.push(TensorMetadata::new(format!("output_{index}"), spec)?);
        }
        Ok(interface)
    }

    /// Opens the batch and the padded axis, and those in which this bucket differs from the first.
    pub fn allow(&mut self, inputs: &[Typespec], outputs: &[Typespec], padded_axis: Option<usize>) {
        for (input, spec) in self.inputs.iter_mut().zip(inputs) {
            input.allow(spec, padded_axis);
        }
        for (output, spec) in self.outputs.iter_mut().zip(outputs) {
            output.allow(spec, None);
        }
    }
}

impl TensorMetadata {
    fn new(name: String, spec: &Typespec) -> Result<Self> {
        let element = spec.element();
        let Some(&(datatype, _)) = DATATYPES.iter().find(|(_, known)| *known == element) else {
            invalid!("{name} is {spec}, but the Open Inference Protocol has no type for {element}");
        };
        let shape = spec.dims().iter().map(|&size| size as i64).collect();
        Ok(Self { name, datatype, shape, element })
    }

    fn allow(&mut self, spec: &Typespec, padded_axis: Option<usize>) {
        for (axis, (size, &other)) in self.shape.iter_mut().zip(spec.dims()).enumerate() {
            if axis == 0 || Some(axis) == padded_axis || *size != other as i64 {
                *size = ANY_SIZE;
            }
        }
    }
}

/// The recorded names, or positions where there are none, or where two would be the same.
fn input_names(inputs: &[Parameter]) -> Vec<String> {
    let by_position = |index| format!("input_{index}");
    let mut names = Vec::new();
    for (index, input) in inputs.iter().enumerate() {
        let recorded = input.name.as_deref().and_then(usable_name);
        names.push(recorded.unwrap_or_else(|| by_position(index)));
    }
    if HashSet::<_>::from_iter(&names).len() < names.len() {
        return (0..names.len()).map(by_position).collect();
    }
    names
}

/// A traced map's leaf is recorded as `['key']`, and a tuple's as `[0]`, which names nothing.
fn usable_name(recorded: &str) -> Option<String> {
    let key = recorded.strip_prefix("['").and_then(|rest| rest.split_once("']"));
    match key {
        Some((key, rest)) => Some(format!("{key}{rest}")),
        None if recorded.is_empty() || recorded.starts_with('[') => None,
        None => Some(recorded.into()),
    }
}
