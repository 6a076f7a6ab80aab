//! Real processes under `mpiexec`, on loopback. `cargo xtask test --mpi` runs these.

#[cfg(feature = "mpi")]
mod collectives;
#[path = "../common/mod.rs"]
mod common;
#[cfg(feature = "mpi")]
mod launch;
#[cfg(feature = "mpi")]
mod training;

#[cfg(not(feature = "mpi"))]
#[test]
fn without_the_feature_a_process_is_alone() -> common::Outcome {
    common::skipped("the tests under MPI", "`cargo xtask test --mpi` runs them");
    let world = exla::World::join()?;
    assert_eq!((world.rank(), world.count()), (0, 1));
    Ok(())
}
