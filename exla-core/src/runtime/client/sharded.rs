//! Puts containers on several devices.

use super::Client;
use crate::data::container::Flat;
use crate::data::files::TensorFile;
use crate::data::{Arguments, Buffer, Container, Result, Sharding, check_count};

impl Client {
    /// Divides each leaf by the sharding in its place, among the devices from the current one on.
    /// Buffers that lie so already are shared, not copied.
    pub fn upload_sharded<A: Arguments>(
        &self,
        values: A,
        shardings: &impl Container<Sharding>,
    ) -> Result<A::With<Buffer>> {
        let flat = Flat::of(&values);
        let shardings = shardings.leaves();
        check_count("shardings", flat.leaves.len(), shardings.len())?;
        let mut buffers = Vec::new();
        for (index, (value, sharding)) in flat.leaves.iter().zip(&shardings).enumerate() {
            buffers.push(self.device.divide(value, sharding, &|| format!("tensor {index}"))?);
        }
        flat.structure.rebuild(buffers)
    }

    /// Like [`TensorFile::load_like`], onto the devices. The host holds one tensor at a time.
    pub fn load_sharded<S: Container<Sharding>>(
        &self,
        file: &mut TensorFile,
        shardings: &S,
    ) -> Result<S::With<Buffer>> {
        let flat = Flat::of(shardings);
        let mut buffers = Vec::new();
        for (sharding, path) in flat.leaves.iter().zip(shardings.leaf_paths()) {
            let tensor = file.read_leaf(&path, sharding.whole())?;
            let what = || format!("the leaf {path}");
            buffers.push(self.device.divide(&tensor.into(), sharding, &what)?);
        }
        flat.structure.rebuild(buffers)
    }
}
