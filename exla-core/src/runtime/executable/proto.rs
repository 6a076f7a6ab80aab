//! The few fields of XLA's protocol buffers that we write (compile options) and read (HLO).

use std::collections::BTreeMap;

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct CompileOptions {
    #[prost(message, optional, tag = "3")]
    pub build: Option<BuildOptions>,
    #[prost(btree_map = "string, message", tag = "7")]
    pub overrides: BTreeMap<String, Override>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Override {
    #[prost(string, optional, tag = "1")]
    pub text: Option<String>,
    #[prost(bool, optional, tag = "2")]
    pub flag: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub struct BuildOptions {
    #[prost(int64, tag = "1")]
    pub device_ordinal: i64,
    #[prost(int64, tag = "4")]
    pub replicas: i64,
    #[prost(int64, tag = "5")]
    pub partitions: i64,
    #[prost(bool, tag = "6")]
    pub use_spmd_partitioning: bool,
    #[prost(message, optional, tag = "9")]
    pub assignment: Option<DeviceAssignment>,
    #[prost(bool, tag = "11")]
    pub run_backend_only: bool,
    #[prost(bool, tag = "19")]
    pub use_shardy_partitioner: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct DeviceAssignment {
    #[prost(int32, tag = "1")]
    pub replicas: i32,
    #[prost(int32, tag = "2")]
    pub partitions: i32,
    #[prost(message, repeated, tag = "3")]
    pub of_partition: Vec<ReplicaDevices>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReplicaDevices {
    #[prost(int64, repeated, tag = "1")]
    pub ids: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ModuleWithConfig {
    #[prost(message, optional, tag = "1")]
    pub module: Option<Module>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Module {
    #[prost(message, repeated, tag = "3")]
    pub computations: Vec<Computation>,
    #[prost(message, optional, tag = "4")]
    pub shape: Option<ProgramShape>,
    #[prost(int64, tag = "6")]
    pub entry_id: i64,
    #[prost(message, optional, tag = "8")]
    pub aliases: Option<Aliases>,
    #[prost(message, optional, tag = "12")]
    pub result_sharding: Option<OpSharding>,
    #[prost(message, repeated, tag = "14")]
    pub parameter_shardings: Vec<OpSharding>,
    #[prost(message, optional, tag = "18")]
    pub donors: Option<Donors>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Computation {
    #[prost(message, repeated, tag = "2")]
    pub instructions: Vec<Instruction>,
    #[prost(int64, tag = "5")]
    pub id: i64,
    #[prost(int64, tag = "6")]
    pub root_id: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Instruction {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub opcode: String,
    #[prost(message, optional, tag = "3")]
    pub shape: Option<Shape>,
    #[prost(message, optional, tag = "7")]
    pub metadata: Option<Metadata>,
    #[prost(int64, tag = "9")]
    pub parameter_number: i64,
    #[prost(message, optional, tag = "15")]
    pub window: Option<Window>,
    #[prost(message, optional, tag = "16")]
    pub convolution: Option<ConvolutionAxes>,
    #[prost(message, repeated, tag = "17")]
    pub slice: Vec<SliceAxis>,
    #[prost(string, tag = "28")]
    pub custom_call_target: String,
    #[prost(int64, tag = "35")]
    pub id: i64,
    #[prost(int64, repeated, tag = "36")]
    pub operands: Vec<i64>,
    #[prost(int64, repeated, tag = "38")]
    pub called: Vec<i64>,
    #[prost(bytes = "vec", tag = "43")]
    pub backend_config: Vec<u8>,
    #[prost(message, optional, tag = "51")]
    pub precisions: Option<Precisions>,
}

/// Zero is the default in both.
#[derive(Clone, PartialEq, Message)]
pub struct Precisions {
    #[prost(int32, repeated, tag = "1")]
    pub of_operands: Vec<i32>,
    #[prost(int32, tag = "2")]
    pub algorithm: i32,
}

pub const HIGHEST: i32 = 2;

/// The numbers of the fields that a mend replaces.
pub mod field {
    pub const MODULE: u32 = 1;
    pub const COMPUTATIONS: u32 = 3;
    pub const SCHEDULE: u32 = 7;
    pub const INSTRUCTIONS: u32 = 2;
    pub const WINDOW: u32 = 15;
    pub const OPERANDS: u32 = 36;
    pub const PRECISIONS: u32 = 51;
}

#[derive(Clone, PartialEq, Message)]
pub struct Window {
    #[prost(message, repeated, tag = "1")]
    pub axes: Vec<WindowAxis>,
}

#[derive(Clone, PartialEq, Message)]
pub struct WindowAxis {
    #[prost(int64, tag = "1")]
    pub size: i64,
    #[prost(int64, tag = "2")]
    pub stride: i64,
    #[prost(int64, tag = "3")]
    pub before: i64,
    #[prost(int64, tag = "4")]
    pub after: i64,
    #[prost(int64, tag = "5")]
    pub dilation: i64,
    #[prost(int64, tag = "6")]
    pub input_dilation: i64,
    #[prost(bool, tag = "7")]
    pub is_reversed: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct ConvolutionAxes {
    #[prost(int64, repeated, tag = "11")]
    pub input_spatial: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SliceAxis {
    #[prost(int64, tag = "1")]
    pub start: i64,
    #[prost(int64, tag = "2")]
    pub limit: i64,
    #[prost(int64, tag = "3")]
    pub stride: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Metadata {
    #[prost(bytes = "vec", tag = "2")]
    pub op_name: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ProgramShape {
    #[prost(message, repeated, tag = "1")]
    pub parameters: Vec<Shape>,
    #[prost(message, optional, tag = "2")]
    pub result: Option<Shape>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Shape {
    #[prost(uint32, tag = "2")]
    pub element: u32,
    #[prost(int64, repeated, tag = "3")]
    pub dims: Vec<i64>,
    #[prost(message, repeated, tag = "4")]
    pub tuple: Vec<Shape>,
    #[prost(message, optional, tag = "5")]
    pub layout: Option<Layout>,
    #[prost(bool, repeated, tag = "6")]
    pub is_dynamic: Vec<bool>,
}

pub const TUPLE_TYPE: u32 = 13;

#[derive(Clone, PartialEq, Message)]
pub struct Layout {
    #[prost(int64, repeated, tag = "1")]
    pub minor_to_major: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Aliases {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<Alias>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Alias {
    #[prost(int64, tag = "2")]
    pub parameter: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Donors {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<Donor>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Donor {
    #[prost(int64, tag = "1")]
    pub parameter: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct OpSharding {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(int64, repeated, tag = "3")]
    pub tiles: Vec<i64>,
    #[prost(int64, repeated, tag = "4")]
    pub devices: Vec<i64>,
    #[prost(message, repeated, tag = "5")]
    pub tuple: Vec<OpSharding>,
    #[prost(int64, repeated, tag = "9")]
    pub iota_dims: Vec<i64>,
    #[prost(int32, repeated, tag = "10")]
    pub iota_order: Vec<i32>,
}

pub const REPLICATED_SHARDING: i32 = 0;
pub const TUPLE_SHARDING: i32 = 2;
pub const TILED_SHARDING: i32 = 3;
