//! A Python script that answers each line with a line.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

pub struct Peer(Child);

impl Peer {
    pub fn start(command: &mut Command) -> Result<Self> {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        Ok(Self(child.with_context(|| format!("cannot start {command:?}"))?))
    }

    pub fn ask(&mut self, request: &str) -> Result<String> {
        let Child { stdin: Some(requests), stdout: Some(answers), .. } = &mut self.0 else {
            unreachable!("it was started with pipes");
        };
        writeln!(requests, "{request}")?;
        let mut answer = String::new();
        // One line comes for each request, so a reader that is dropped loses nothing.
        let length = BufReader::new(answers).read_line(&mut answer)?;
        ensure!(length > 0, "the peer's script ended at {request:?}");
        Ok(answer.trim().into())
    }
}

impl Drop for Peer {
    /// Waiting closes the script's input, which ends it.
    fn drop(&mut self) {
        drop(self.0.wait());
    }
}
