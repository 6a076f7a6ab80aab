//! What the program that started this process says about the others.

/// Where MPICH, Open MPI and Slurm's `srun` say how many processes they have started.
const COUNTS: [&str; 3] = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];

/// How many were started, if there are several.
pub(crate) fn several_started() -> Option<usize> {
    let count_in = |name: &str| std::env::var(name).ok()?.parse().ok();
    // Slurm's count is that of the launcher's own helpers, if a launcher has given one too.
    COUNTS.into_iter().find_map(count_in).filter(|&count| count > 1)
}
