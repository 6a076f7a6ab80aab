//! Starts processes with the `mpiexec` on the PATH, in a way that keeps them on loopback.

use std::ffi::OsStr;
use std::process::Command;

const FOR_MPICH: &str = "-launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1";
/// Its processes talk through shared memory.
const FOR_OPEN_MPI: &str = "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 \
    --mca btl self,sm --mca coll ^ucc --prtemca oob_tcp_if_include lo --pmixmca ptl_base_if_include lo";

pub fn mpiexec(processes: usize, program: impl AsRef<OsStr>) -> Command {
    let version = Command::new("mpiexec").arg("--version").output().expect("mpiexec").stdout;
    let is_open_mpi = String::from_utf8_lossy(&version).contains("Open MPI");
    let mut command =
        if is_open_mpi { with_loopback_alone("mpiexec") } else { Command::new("mpiexec") };
    command.args(if is_open_mpi { FOR_OPEN_MPI } else { FOR_MPICH }.split(' '));
    command.arg("-n").arg(processes.to_string()).arg(program);
    command.envs([("UCX_NET_DEVICES", "lo"), ("FI_TCP_IFACE", "lo"), ("FI_SOCKETS_IFACE", "lo")]);
    // It ends whatever a test that failed has left behind.
    command.env("MPIEXEC_TIMEOUT", "600");
    command
}

/// Open MPI takes the loopback interface only where there is no other, so it gets a network of its own.
fn with_loopback_alone(program: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args([
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        r#"ip link set lo up && exec "$0" "$@""#,
    ]);
    command.arg(program);
    command
}
