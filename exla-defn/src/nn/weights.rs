//! Prepares a linear layer's weights on the host: converts, quantizes, joins and transposes them.

use std::fmt;
use std::str::FromStr;

use exla_core::internal::invalid;
use exla_core::{ElementType, Error, Result, Tensor, Threads, Typespec, bf16, f16};
use exla_kernels::{BLOCK, BlockFormat, dequantize, quantize, quantize_row};
use half::slice::HalfFloatSliceExt;
use parking_lot::Mutex;

use super::Linear;
use crate::kernel::builtin::block_format;

/// The rows that one thread converts at a time.
const TASK_ROWS: usize = 32;

/// How a [`Linear`] keeps its weights. It reads and prints as its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WeightFormat {
    /// 32 bits for a weight.
    F32,
    /// 16 bits.
    Bf16,
    /// 8.5 bits: an `s8`, and a `bf16` scale for each 32.
    Int8,
    /// 8.5 bits too, as [`BlockFormat::Q8_0`]. Many rows take it several times as fast as `Int8`,
    /// since they are rounded as well. The inputs must be a multiple of 32.
    Q8_0,
    /// 4.5 bits, as [`BlockFormat::Q4_0`]. The inputs must be a multiple of 32.
    Int4,
}

impl WeightFormat {
    fn blocks(self) -> Option<BlockFormat> {
        match self {
            Self::Q8_0 => Some(BlockFormat::Q8_0),
            Self::Int4 => Some(BlockFormat::Q4_0),
            _ => None,
        }
    }

    /// That of a weight of this many outputs and inputs.
    fn spec(self, [outputs, inputs]: [usize; 2]) -> Result<Typespec> {
        Ok(match (self, self.blocks()) {
            (_, Some(_)) if !inputs.is_multiple_of(BLOCK) => {
                invalid!("{self} needs a multiple of {BLOCK} inputs, and the layer has {inputs}")
            }
            (_, Some(blocks)) => Typespec::of::<u8>([outputs, inputs / BLOCK, blocks.bytes()]),
            (Self::F32, _) => Typespec::of::<f32>([outputs, inputs]),
            (Self::Bf16, _) => Typespec::of::<bf16>([outputs, inputs]),
            _ => Typespec::of::<i8>([outputs, inputs]),
        })
    }
}

impl fmt::Display for WeightFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
            Self::Int8 => "int8",
            Self::Q8_0 => "q8_0",
            Self::Int4 => "int4",
        })
    }
}

impl FromStr for WeightFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "f32" => Ok(Self::F32),
            "bf16" => Ok(Self::Bf16),
            "int8" => Ok(Self::Int8),
            "q8_0" => Ok(Self::Q8_0),
            "int4" => Ok(Self::Int4),
            _ => invalid!("weights are stored as f32, bf16, int8, q8_0 or int4, not {name:?}"),
        }
    }
}

impl Linear<Tensor> {
    /// The same layer with its weights in another format, each rounded to the nearest.
    ///
    /// # Errors
    /// If the layer's parts do not fit each other, or integers are asked of an infinite weight or a NaN.
    pub fn stored_as(self, format: WeightFormat) -> Result<Self> {
        let [outputs, inputs] = self.host_sizes()?;
        let spec = format.spec([outputs, inputs])?;
        if self.weight.spec().unnamed() == spec {
            return Ok(self);
        }
        let blocks = inputs.div_ceil(BLOCK);
        let is_scaled = format == WeightFormat::Int8;
        let scales = Mutex::new(vec![bf16::ZERO; if is_scaled { outputs * blocks } else { 0 }]);
        let weight = self.map_rows(spec, |number, row, target| {
            let outcome = match (format, format.blocks()) {
                (_, Some(blocks)) => quantize(blocks, row, target),
                (WeightFormat::F32, _) => {
                    target.copy_from_slice(bytemuck::cast_slice(row));
                    Ok(())
                }
                (WeightFormat::Bf16, _) => {
                    bytemuck::cast_slice_mut::<_, bf16>(target).convert_from_f32_slice(row);
                    Ok(())
                }
                _ => {
                    let mut of_row = vec![bf16::ZERO; blocks];
                    let outcome = quantize_row(row, bytemuck::cast_slice_mut(target), &mut of_row);
                    scales.lock()[number * blocks..][..blocks].copy_from_slice(&of_row);
                    outcome
                }
            };
            if let Err(error) = outcome {
                invalid!("cannot quantize row {number} of {}: {error}", self.weight.spec());
            }
            Ok(())
        })?;
        let scales = is_scaled.then(|| Tensor::new([outputs, blocks], &scales.into_inner()));
        Ok(Self { weight, scales: scales.transpose()?, ..self })
    }

    /// One layer with the outputs of all, in order. One large product is faster than several small.
    ///
    /// # Errors
    /// Unless they have the same inputs and format, and all or none have a bias.
    pub fn concatenate(layers: &[Self]) -> Result<Self> {
        let weights: Vec<_> = layers.iter().map(|layer| &layer.weight).collect();
        let optional = |part: fn(&Self) -> Option<&Tensor>| {
            let parts: Vec<_> = layers.iter().filter_map(part).collect();
            match parts.len() {
                0 => Ok(None),
                count if count == layers.len() => join_rows(&parts).map(Some),
                _ => invalid!("cannot join linear layers of which only some have a bias or scales"),
            }
        };
        for layer in layers {
            layer.host_sizes()?;
            if layer.adapter.is_some() {
                invalid!("cannot join linear layers that have adapters");
            }
        }
        Ok(Self {
            weight: join_rows(&weights)?,
            scales: optional(|layer| layer.scales.as_ref())?,
            bias: optional(|layer| layer.bias.as_ref())?,
            adapter: None,
        })
    }

    /// A layer from a matrix of floats that is `[inputs, outputs]`, as Flax and GPT-2 save theirs.
    pub fn from_transposed(matrix: &Tensor) -> Result<Self> {
        let [inputs, outputs] = Self::new(matrix.clone()).host_sizes()?;
        if !matrix.spec().element().is_float() {
            invalid!("cannot transpose {}, whose weights are in blocks", matrix.spec());
        }
        let spec = Typespec::new(matrix.spec().element(), [outputs, inputs]);
        let weight = Tensor::filled(spec, |target| {
            match matrix.spec().element().size() {
                2 => transpose::<u16>(matrix.bytes(), target, inputs),
                _ => transpose::<u32>(matrix.bytes(), target, inputs),
            }
            Ok(())
        })?;
        Ok(Self::new(weight))
    }

    fn host_sizes(&self) -> Result<[usize; 2]> {
        self.sizes(|part| part.spec().clone())
    }

    /// A new weight, of which `write` makes each row from its number and its values in `f32`.
    fn map_rows(
        &self,
        spec: Typespec,
        write: impl Fn(usize, &[f32], &mut [u8]) -> Result<()> + Sync,
    ) -> Result<Tensor> {
        let [outputs, inputs] = self.host_sizes()?;
        let row_bytes = (spec.byte_size() / outputs.max(1)).max(1);
        let failure = Mutex::new(Ok(()));
        Tensor::filled(spec, |bytes| {
            Threads::all().for_each_chunk(bytes, TASK_ROWS * row_bytes, |task, rows| {
                let mut row = vec![0.0; inputs];
                for (number, target) in (task * TASK_ROWS..).zip(rows.chunks_mut(row_bytes)) {
                    self.read_row(number, &mut row);
                    if let Err(error) = write(number, &row, target) {
                        *failure.lock() = Err(error);
                    }
                }
            });
            failure.lock().clone()
        })
    }

    /// The layer's parts must have been checked.
    fn read_row(&self, number: usize, row: &mut [f32]) {
        let element = self.weight.spec().element();
        let row_bytes = self.weight.bytes().len() / self.weight.spec().dims()[0];
        let bytes = &self.weight.bytes()[number * row_bytes..][..row_bytes];
        if let Some(scales) = &self.scales {
            let scales: &[bf16] = bytemuck::cast_slice(scales.bytes());
            let scales = &scales[number * row.len().div_ceil(BLOCK)..];
            for (column, (value, &byte)) in row.iter_mut().zip(bytes).enumerate() {
                *value = f32::from(byte as i8) * scales[column / BLOCK].to_f32();
            }
            return;
        }
        match element {
            ElementType::U8 => {
                dequantize(block_format(self.weight.spec()).expect("it was checked"), bytes, row)
            }
            ElementType::Bf16 => bytemuck::cast_slice::<_, bf16>(bytes).convert_to_f32_slice(row),
            ElementType::F16 => bytemuck::cast_slice::<_, f16>(bytes).convert_to_f32_slice(row),
            _ => row.copy_from_slice(bytemuck::cast_slice(bytes)),
        }
    }
}

/// Joins tensors along their first axis.
fn join_rows(parts: &[&Tensor]) -> Result<Tensor> {
    let Some(first) = parts.first().map(|part| part.spec()) else {
        invalid!("there are no linear layers to join");
    };
    let mut dims = first.dims().to_vec();
    dims[0] = 0;
    for spec in parts.iter().map(|part| part.spec()) {
        if spec.element() != first.element() || spec.dims()[1..] != dims[1..] {
            invalid!("cannot join {first} and {spec}; their types and inputs must be equal");
        }
        dims[0] += spec.dims()[0];
    }
    Tensor::filled(Typespec::new(first.element(), dims), |mut rest| {
        for part in parts {
            let target = rest.split_off_mut(..part.bytes().len()).expect("the sizes were added up");
            target.copy_from_slice(part.bytes());
        }
        Ok(())
    })
}

/// `source` has this many rows.
fn transpose<T: bytemuck::Pod + Send + Sync>(source: &[u8], target: &mut [u8], rows: usize) {
    let source: &[T] = bytemuck::cast_slice(source);
    let target: &mut [T] = bytemuck::cast_slice_mut(target);
    if source.is_empty() {
        return;
    }
    let columns = source.len() / rows;
    Threads::all().for_each_chunk(target, TASK_ROWS * rows, |task, target| {
        for (row, values) in source.chunks(columns).enumerate() {
            for (target, value) in target.chunks_mut(rows).zip(&values[task * TASK_ROWS..]) {
                target[row] = *value;
            }
        }
    });
}
