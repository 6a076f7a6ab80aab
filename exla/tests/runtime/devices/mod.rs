//! Values, code and streams that span several devices.

mod buffers;
mod decode;
mod hooks;
mod shard_map;
mod streams;

use exla::prelude::*;

fn counting(dims: [usize; 2]) -> Tensor {
    Tensor::new(dims, &Vec::from_iter(0..(dims[0] * dims[1]) as i32)).unwrap()
}

fn shown(buffer: &Buffer) -> String {
    buffer.to_host().unwrap().to_string()
}

fn bytes_in_use(client: &Client) -> Vec<usize> {
    client.devices().iter().map(|device| device.memory_usage().bytes_in_use).collect()
}
