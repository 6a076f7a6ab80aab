//! Starts processes with MPICH, in a way that keeps them on loopback.

use std::ffi::OsStr;
use std::process::Command;

pub fn mpiexec(processes: usize, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("mpiexec");
    command.args(["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]);
    command.arg("-n").arg(processes.to_string()).arg(program);
    command.envs([("UCX_NET_DEVICES", "lo"), ("FI_TCP_IFACE", "lo"), ("FI_SOCKETS_IFACE", "lo")]);
    // It ends whatever a test that failed has left behind.
    command.env("MPIEXEC_TIMEOUT", "600");
    command
}
