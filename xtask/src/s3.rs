//! A real S3 server on loopback, for the length of a test run.

use std::fs::{self, File};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

const HOST: &str = "127.0.0.1";
const BUCKET: &str = "exla-test";
const KEY_ID: &str = "exla-test-key";
const SECRET: &str = "exla-test-secret";

pub struct Server {
    process: Child,
    port: u16,
    folder: TempDir,
}

impl Server {
    pub fn start() -> Result<Self> {
        let folder = TempDir::new()?;
        let identities = serde_json::json!({"identities": [{
            "name": "tests",
            "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}],
            "actions": ["Admin", "Read", "Write", "List"],
        }]});
        fs::write(folder.path().join("s3.json"), identities.to_string())?;
        let services = ["master", "volume", "filer", "s3"];
        let listeners = (0..2 * services.len())
            .map(|_| TcpListener::bind((HOST, 0)))
            .collect::<Result<Vec<_>, _>>()?;
        let ports = listeners
            .into_iter()
            .map(|listener| Ok(listener.local_addr()?.port()))
            .collect::<Result<Vec<_>>>()?;

        let mut weed = Command::new("weed");
        weed.current_dir(&folder).args([
            "server",
            "-dir=.",
            "-s3",
            "-s3.config=s3.json",
            "-master.volumeSizeLimitMB=64",
        ]);
        // Nothing may leave this machine, and no fixed port may be taken.
        weed.args(["-master.telemetry=false", "-s3.port.iceberg=0"]);
        weed.args([format!("-ip={HOST}"), format!("-ip.bind={HOST}")]);
        for (service, ports) in services.iter().zip(ports.chunks(2)) {
            weed.args([
                format!("-{service}.port={}", ports[0]),
                format!("-{service}.port.grpc={}", ports[1]),
            ]);
        }
        let log = File::create(folder.path().join("log"))?;
        let process = weed
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .context("cannot start `weed`; install SeaweedFS (conda-forge: seaweedfs)")?;
        let mut server = Self { process, port: ports[6], folder };
        server.wait_until_ready()?;

        let mut shell = Command::new("weed");
        shell
            .args(["shell", &format!("-master={HOST}:{}.{}", ports[0], ports[1])])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut shell = shell.current_dir(&server.folder).spawn()?;
        writeln!(shell.stdin.take().context("no stdin")?, "s3.bucket.create -name {BUCKET}")?;
        ensure!(shell.wait()?.success(), "cannot create the bucket");
        Ok(server)
    }

    /// Under names of our own, so that no test can pick up the user's real `AWS_*` settings.
    pub fn variables(&self) -> [(&'static str, String); 4] {
        [
            ("EXLA_TEST_S3_ENDPOINT", format!("http://{HOST}:{}", self.port)),
            ("EXLA_TEST_S3_BUCKET", BUCKET.into()),
            ("EXLA_TEST_S3_KEY_ID", KEY_ID.into()),
            ("EXLA_TEST_S3_SECRET", SECRET.into()),
        ]
    }

    fn wait_until_ready(&mut self) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(120);
        while TcpStream::connect((HOST, self.port)).is_err() {
            let starting = self.process.try_wait()?.is_none() && Instant::now() < deadline;
            ensure!(
                starting,
                "SeaweedFS did not start:\n{}",
                fs::read_to_string(self.folder.path().join("log"))?
            );
            std::thread::sleep(Duration::from_millis(200));
        }
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
