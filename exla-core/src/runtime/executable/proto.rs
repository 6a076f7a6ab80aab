//! The few fields of XLA's protocol buffers that we write (compile options) and read (shardings).

use std::collections::BTreeMap;

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct CompileOptions {
    #[prost(message, required, tag = "3")]
    pub build: BuildOptions,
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

/// What an optimized module says of its arguments and results, beside their shapes.
#[derive(Clone, PartialEq, Message)]
pub struct Interface {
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
