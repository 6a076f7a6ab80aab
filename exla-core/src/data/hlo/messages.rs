//! The fields of XLA's `hlo.proto` and `xla_data.proto` that we read or change.
//!
//! A message that is not [`Kept`] lists all of its fields here.

#![allow(missing_docs, reason = "XLA documents these")]

use bytes::Bytes;
use prost::Message;

use super::kept::{Kept, known_fields};

/// That of an instruction, or of a computation.
pub type Id = i64;

pub type Module = Kept<ModuleFields>;
pub type Computation = Kept<ComputationFields>;
pub type Instruction = Kept<InstructionFields>;
pub type Layout = Kept<LayoutFields>;

known_fields! {
    ModuleFields {
        /// Each stands after those that it calls.
        computations: Vec<Computation> as (message, repeated) = 3,
        shape: Option<ProgramShape> as (message, optional) = 4,
        entry_id: Id as (int64) = 6,
        schedule: Option<Bytes> as (bytes = "bytes", optional) = 7,
        stack_frames: Option<Bytes> as (bytes = "bytes", optional) = 17,
    }
}

known_fields! {
    ComputationFields {
        name: String as (string) = 1,
        /// Each stands after its operands.
        instructions: Vec<Instruction> as (message, repeated) = 2,
        id: Id as (int64) = 5,
        root_id: Id as (int64) = 6,
    }
}

known_fields! {
    InstructionFields {
        name: String as (string) = 1,
        opcode: String as (string) = 2,
        shape: Shape as (message, required) = 3,
        metadata: Bytes as (bytes = "bytes") = 7,
        /// It may be large, so it is decoded only where a number is asked for.
        literal: Bytes as (bytes = "bytes") = 8,
        parameter_number: i64 as (int64) = 9,
        tuple_index: i64 as (int64) = 13,
        axes: Vec<i64> as (int64, repeated) = 14,
        window: Option<Window> as (message, optional) = 15,
        convolution: Option<ConvolutionAxes> as (message, optional) = 16,
        slice: Vec<SliceAxis> as (message, repeated) = 17,
        exponent_bits: u32 as (uint32) = 18,
        mantissa_bits: u32 as (uint32) = 19,
        padding: Option<Padding> as (message, optional) = 21,
        epsilon: f32 as (float) = 24,
        feature_axis: i64 as (int64) = 25,
        channel: i64 as (int64) = 26,
        custom_call_target: String as (string) = 28,
        dot: Option<DotAxes> as (message, optional) = 30,
        fft_type: i32 as (int32) = 31,
        fft_length: Vec<i64> as (int64, repeated) = 32,
        gather: Option<BlockAxes> as (message, optional) = 33,
        gather_sizes: Vec<i64> as (int64, repeated) = 34,
        id: Id as (int64) = 35,
        operands: Vec<Id> as (int64, repeated) = 36,
        runs_after: Vec<Id> as (int64, repeated) = 37,
        called: Vec<Id> as (int64, repeated) = 38,
        sharding: Option<Bytes> as (bytes = "bytes", optional) = 40,
        backend_config: Bytes as (bytes = "bytes") = 43,
        scatter: Option<BlockAxes> as (message, optional) = 48,
        groups: Vec<Group> as (message, repeated) = 49,
        feature_groups: i64 as (int64) = 50,
        precisions: Option<Precisions> as (message, optional) = 51,
        pairs: Vec<Pair> as (message, repeated) = 52,
        has_fixed_layouts: bool as (bool) = 56,
        operand_shapes: Vec<Shape> as (message, repeated) = 57,
        batch_groups: i64 as (int64) = 58,
        triangular_solve: Option<TriangularSolve> as (message, optional) = 59,
        cholesky: Option<Cholesky> as (message, optional) = 62,
        direction: String as (string) = 63,
        has_side_effect: bool as (bool) = 65,
        rng_algorithm: i32 as (int32) = 70,
        comparison_type: String as (string) = 72,
        custom_call_version: i32 as (int32) = 77,
        takes_largest: bool as (bool) = 85,
        devices: Option<Kept<DeviceList>> as (message, optional) = 87,
    }
}

known_fields! {
    LayoutFields {
        minor_to_major: Vec<i64> as (int64, repeated) = 1,
    }
}

known_fields! {
    DeviceList {
        groups: Vec<Group> as (message, repeated) = 1,
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct ProgramShape {
    #[prost(message, repeated, tag = 1)]
    pub parameters: Vec<Shape>,
    #[prost(message, required, tag = 2)]
    pub result: Shape,
    #[prost(bytes = "vec", repeated, tag = 3)]
    pub names: Vec<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Shape {
    #[prost(uint32, tag = 2)]
    pub primitive: u32,
    #[prost(int64, repeated, tag = 3)]
    pub dims: Vec<i64>,
    #[prost(message, repeated, tag = 4)]
    pub tuple: Vec<Shape>,
    #[prost(message, optional, tag = 5)]
    pub layout: Option<Layout>,
    #[prost(bool, repeated, tag = 6)]
    pub is_dynamic: Vec<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Window {
    #[prost(message, repeated, tag = 1)]
    pub axes: Vec<WindowAxis>,
}

#[derive(Clone, PartialEq, Message)]
pub struct WindowAxis {
    #[prost(int64, tag = 1)]
    pub size: i64,
    #[prost(int64, tag = 2)]
    pub stride: i64,
    #[prost(int64, tag = 3)]
    pub before: i64,
    #[prost(int64, tag = 4)]
    pub after: i64,
    #[prost(int64, tag = 5)]
    pub dilation: i64,
    #[prost(int64, tag = 6)]
    pub input_dilation: i64,
    #[prost(bool, tag = 7)]
    pub is_reversed: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct ConvolutionAxes {
    #[prost(int64, tag = 7)]
    pub input_batch: i64,
    #[prost(int64, tag = 8)]
    pub input_feature: i64,
    #[prost(int64, repeated, tag = 11)]
    pub input_spatial: Vec<i64>,
    #[prost(int64, tag = 3)]
    pub kernel_input: i64,
    #[prost(int64, tag = 4)]
    pub kernel_output: i64,
    #[prost(int64, repeated, tag = 6)]
    pub kernel_spatial: Vec<i64>,
    #[prost(int64, tag = 9)]
    pub output_batch: i64,
    #[prost(int64, tag = 10)]
    pub output_feature: i64,
    #[prost(int64, repeated, tag = 12)]
    pub output_spatial: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SliceAxis {
    #[prost(int64, tag = 1)]
    pub start: i64,
    #[prost(int64, tag = 2)]
    pub limit: i64,
    #[prost(int64, tag = 3)]
    pub stride: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Padding {
    #[prost(message, repeated, tag = 1)]
    pub axes: Vec<PaddingAxis>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PaddingAxis {
    #[prost(int64, tag = 1)]
    pub before: i64,
    #[prost(int64, tag = 2)]
    pub after: i64,
    #[prost(int64, tag = 3)]
    pub between: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct DotAxes {
    #[prost(int64, repeated, tag = 1)]
    pub left_summed: Vec<i64>,
    #[prost(int64, repeated, tag = 2)]
    pub right_summed: Vec<i64>,
    #[prost(int64, repeated, tag = 3)]
    pub left_batch: Vec<i64>,
    #[prost(int64, repeated, tag = 4)]
    pub right_batch: Vec<i64>,
}

/// The dimension numbers of a gather, which a scatter has too.
#[derive(Clone, PartialEq, Message)]
pub struct BlockAxes {
    #[prost(int64, repeated, tag = 1)]
    pub offset: Vec<i64>,
    #[prost(int64, repeated, tag = 2)]
    pub collapsed: Vec<i64>,
    #[prost(int64, repeated, tag = 3)]
    pub indexed: Vec<i64>,
    #[prost(int64, tag = 4)]
    pub index_vector: i64,
    #[prost(int64, repeated, tag = 5)]
    pub operand_batch: Vec<i64>,
    #[prost(int64, repeated, tag = 6)]
    pub index_batch: Vec<i64>,
}

/// Zero is the default in both.
#[derive(Clone, PartialEq, Message)]
pub struct Precisions {
    #[prost(int32, repeated, tag = 1)]
    pub of_operands: Vec<i32>,
    #[prost(int32, tag = 2)]
    pub algorithm: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Group {
    #[prost(int64, repeated, tag = 1)]
    pub members: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Pair {
    #[prost(int64, tag = 1)]
    pub source: i64,
    #[prost(int64, tag = 2)]
    pub target: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct TriangularSolve {
    #[prost(bool, tag = 1)]
    pub is_on_left: bool,
    #[prost(bool, tag = 2)]
    pub is_lower: bool,
    #[prost(bool, tag = 3)]
    pub has_unit_diagonal: bool,
    #[prost(int32, tag = 4)]
    pub transpose: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Cholesky {
    #[prost(bool, tag = 1)]
    pub is_lower: bool,
}
