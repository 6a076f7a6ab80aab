//! The `exla serve` command on loopback. Its clients share the cores with it.

#[path = "../../tests/common/http.rs"]
pub mod client;

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use self::client::{Connection, binary_input, get, infer, infer_binary, input};
use crate::harness::{self, Bench, SIZE, take_turns, time};
use crate::minilm::{Direct, ROUNDS, WIDTH, check_vectors};

const CLIENTS: usize = 32;
const TOKENS: usize = 32;
/// Long enough for all of the server's threads to fall asleep.
const REST: Duration = Duration::from_millis(5);

const DOUBLE: &str = "func.func @main(%x: tensor<1x16xf32>) -> tensor<1x16xf32> {
  %0 = stablehlo.add %x, %x : tensor<1x16xf32>
  return %0 : tensor<1x16xf32>
}";

/// Dropping it ends the process.
pub struct Server {
    pub process: Child,
    pub address: SocketAddr,
}

/// One client's request, and the vector that it must get.
struct Sentence {
    request: Vec<u8>,
    expected: Vec<f32>,
}

impl Server {
    pub fn start(exla: &Path, folder: &Path, arguments: &str) -> Result<Self> {
        let mut command = Command::new(std::path::absolute(exla)?);
        command.args(["serve", "--listen", "127.0.0.1:0"]).args(arguments.split(' '));
        let mut process = command.current_dir(folder).stderr(Stdio::piped()).spawn()?;
        let mut line = String::new();
        BufReader::new(process.stderr.as_mut().context("no pipe")?).read_line(&mut line)?;
        let address = line.trim_end().strip_prefix("listening on http://").context(line.clone())?;
        Ok(Self { process, address: address.parse()? })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }
}

/// Microseconds for each sentence.
pub fn minilm(bench: &mut Bench) -> Result<()> {
    let (Some(exla), Some(folder)) = (&bench.options.exla, &bench.options.minilm) else {
        println!("MiniLM over HTTP is left out: it needs --exla and --minilm");
        return Ok(());
    };
    let direct = Direct::new(&bench.client, folder, CLIENTS, TOKENS)?;
    let vectors = direct.run()?;
    let rows = direct.ids.chunks(TOKENS).zip(vectors.chunks(WIDTH));
    let sentences: Vec<_> = rows.map(|(ids, vector)| sentence(ids, vector)).collect();
    let arguments = "1x32.mlir 8x32.mlir 32x32.mlir --inputs 2 --const model.safetensors --pad 1";
    let server = Server::start(exla, folder, arguments)?;

    let samples = take_turns(ROUNDS, 3, |turn| {
        Ok(vec![match turn {
            0 => ("exla", time_clients(&server, &sentences, 16)?),
            1 => ("one_client", time_clients(&server, &sentences[..1], 128)?),
            _ => ("full_batches", direct.time(16)? / CLIENTS as f64),
        }])
    })?;
    bench
        .record_samples("serve_minilm", samples)
        .faster(0.8, "full_batches")
        .faster(1.0, "one_client");
    Ok(())
}

fn sentence(ids: &[i64], vector: &[f32]) -> Sentence {
    let tensor = |name| binary_input(name, "INT64", &[1, TOKENS], size_of_val(ids));
    let request = json!({
        "inputs": [tensor("input_ids"), tensor("attention_mask")],
        "parameters": { "binary_data_output": true },
    });
    let numbers = ids.iter().chain(&[1; TOKENS]);
    let bytes: Vec<u8> = numbers.flat_map(|number| number.to_le_bytes()).collect();
    Sentence { request: infer_binary(&request, &bytes), expected: vector.into() }
}

/// Each client sends its next request when it has the answer to the last.
fn time_clients(server: &Server, sentences: &[Sentence], requests: usize) -> Result<f64> {
    let client = |sentence: &Sentence| {
        let mut connection = Connection::to(server.address);
        (0..requests).try_for_each(|_| {
            let answer = connection.ask(&sentence.request);
            let (numbers, _) = answer.binary().as_chunks();
            let vector: Vec<f32> = numbers.iter().copied().map(f32::from_le_bytes).collect();
            check_vectors(&vector, &sentence.expected)
        })
    };
    let start = Instant::now();
    thread::scope(|scope| {
        let clients: Vec<_> = sentences.iter().map(|one| scope.spawn(|| client(one))).collect();
        clients.into_iter().try_for_each(|client| client.join().expect("a client has panicked"))
    })?;
    Ok(start.elapsed().as_secs_f64() * 1e6 / (requests * sentences.len()) as f64)
}

/// A request in JSON to a tiny model, against a health check on the same connection.
pub fn lone_request(bench: &mut Bench) -> Result<()> {
    let Some(exla) = &bench.options.exla else {
        println!("a lone request is left out: it needs --exla");
        return Ok(());
    };
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("double.mlir"), DOUBLE)?;
    let server = Server::start(exla, folder.path(), "double.mlir")?;
    let mut connection = Connection::to(server.address);
    let double = infer(&json!({ "inputs": [input("input_0", "FP32", &[1, SIZE], [1.5; SIZE])] }));
    let doubled = connection.ask(&double);
    ensure!(doubled.data() == json!(vec![3.0; SIZE]));

    let health = get("/v2/health/ready");
    let ready = connection.ask(&health);
    let contenders = [("exla", double, doubled.body), ("health", health, ready.body)];
    for (row, pause) in [("serve_lone", Duration::ZERO), ("serve_after_rest", REST)] {
        let count = if pause.is_zero() { 1000 } else { 20 };
        let samples = take_turns(harness::ROUNDS, 2, |turn| {
            let (name, request, expected) = &contenders[turn];
            let mut total = 0.0;
            for _ in 0..count {
                thread::sleep(pause);
                total += time(1, || {
                    let answer = connection.ask(request);
                    ensure!(answer.status == 200 && answer.body == *expected);
                    Ok(())
                })?;
            }
            Ok(vec![(*name, total / count as f64)])
        })?;
        bench.record_samples(row, samples).against("health");
    }
    Ok(())
}
