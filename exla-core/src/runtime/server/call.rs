//! One whole call through the server: the arguments go in, and the results come back.

use std::sync::Arc;

use super::message::without_panic;
use super::{Job, Server};
use crate::data::Result;
use crate::runtime::executable::{ArgumentList, Executable, ResultList};

/// Runs a job on its device's server, unless the future is dropped before the job's turn.
pub async fn run_on_server(job: impl Job, arguments: ArgumentList) -> Result<ResultList> {
    let server = server_of(job.executable())?;
    let run = move || without_panic(|| Box::new(job).run_job(arguments));
    server.ask(run).await
}

/// The executable keeps the server, whose thread would otherwise start and end with every call.
fn server_of(executable: &Executable) -> Result<Arc<Server>> {
    let kept = match executable.server().get() {
        Some(kept) => kept,
        None => {
            let server = Arc::new(Server::of(executable.device())?);
            executable.server().get_or_init(|| server)
        }
    };
    Ok(kept.clone().downcast().expect("only this function sets it"))
}
