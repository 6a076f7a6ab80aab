//! The devices that a function is traced for.

use exla_core::internal::{ProgramReader, invalid};
use exla_core::{Platform, Result};

#[derive(Clone, Debug)]
pub(crate) struct Topology {
    /// Those of each process.
    pub replicas: usize,
    pub processes: usize,
    /// The name and the size of each axis of a grid of devices.
    pub mesh: Vec<(String, usize)>,
    /// Some operations have forms that are faster on the CPU, or that avoid its compiler's faults.
    pub platform: Platform,
    pub uses_kernels: bool,
    /// For the exported programs that the function calls.
    pub reader: ProgramReader,
}

impl Topology {
    pub fn with_mesh(self, axes: impl IntoIterator<Item = (impl Into<String>, usize)>) -> Self {
        let mesh = axes.into_iter().map(|(name, size)| (name.into(), size)).collect();
        Self { mesh, ..self }
    }

    /// The number of devices in the mesh.
    pub fn partitions(&self) -> usize {
        self.mesh.iter().fold(1, |count, (_, size)| count.saturating_mul(*size))
    }

    pub fn axis_named(&self, name: &str) -> Option<usize> {
        self.mesh.iter().position(|(known, _)| known == name)
    }

    /// How far apart the numbers of two partitions are that are neighbours along this axis.
    pub fn stride(&self, axis: usize) -> usize {
        self.mesh[axis + 1..].iter().map(|(_, size)| size).product()
    }

    /// `whose` is for errors, and says who has the `available` devices.
    pub fn check(&self, available: usize, whose: &str) -> Result<()> {
        let Self { replicas, mesh, .. } = self;
        let needed = replicas.saturating_mul(self.partitions());
        if !(1..=available).contains(&needed) {
            invalid!(
                "{replicas} replicas on the mesh {mesh:?} need {needed} devices, but it must be from 1 to {whose} {available}"
            );
        }
        if *replicas > 1 && !mesh.is_empty() {
            invalid!(
                "a function has replicas or a mesh, not both; make the replicas an axis of the mesh"
            );
        }
        for (position, (name, _)) in mesh.iter().enumerate() {
            let is_repeated = mesh[..position].iter().any(|(earlier, _)| earlier == name);
            if name.is_empty() || is_repeated {
                invalid!("the axes of the mesh {mesh:?} need names, and different ones");
            }
        }
        Ok(())
    }
}
