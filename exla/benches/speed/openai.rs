//! `exla serve --model` beside llama.cpp's server, on the same file. The clients share the cores with them.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use exla_models::{LoadOptions, Sampling, TextModel};
use serde_json::{Value, json};

use crate::harness::{Bench, take_turns, time};
use crate::language::some_prompt;
use crate::llama_cpp::{self, LlamaCpp};
use crate::report::{Samples, quantile};
use crate::serving::Server;
use crate::serving::client::{ask, get};

const FORMAT: &str = "Q8_0";
const CLIENTS: usize = 16;
const NEW_TOKENS: usize = 128;
const SHARED_TOKENS: usize = 1000;
const PATIENCE: Duration = Duration::from_secs(600);

/// Prompts of 32 to 1,024 tokens.
pub fn clients(bench: &mut Bench) -> Result<()> {
    race(bench, "chat_clients", 0)
}

/// The same, after a system prompt that both servers have seen before.
pub fn shared_prefix(bench: &mut Bench) -> Result<()> {
    race(bench, "chat_shared", SHARED_TOKENS)
}

/// One client, against the engine in this process.
pub fn one_client(bench: &mut Bench) -> Result<()> {
    let Some((server, peer)) = start(bench, "")? else { return Ok(()) };
    let id = peer.file.to_str().context("the path is not UTF-8")?;
    let model = TextModel::load(&bench.client, id, &LoadOptions::new())?;
    let mut round = 0;
    let samples = take_turns(21, 2, |turn| {
        round += 1;
        let tokens = some_prompt(32, round);
        let (name, whole) = match turn {
            0 => ("exla", time(1, || complete(server.address, id, &tokens, NEW_TOKENS).map(drop))?),
            _ => ("engine", time(1, || directly(&model, &tokens))?),
        };
        Ok(vec![(name, whole / NEW_TOKENS as f64)])
    })?;
    bench.record_samples("chat_one_client", samples).faster(0.95, "engine");
    Ok(())
}

/// Milliseconds for one sentence, while the language model reads long prompts, against one of its steps.
pub fn fairness(bench: &mut Bench) -> Result<()> {
    const STEPS: usize = 4;
    let Some(minilm) = bench.options.minilm.as_ref().map(|it| it.display().to_string()) else {
        return Ok(());
    };
    let Some((server, peer)) = start(bench, &format!(" --model {minilm}"))? else { return Ok(()) };
    let id = peer.file.to_str().context("the path is not UTF-8")?;
    let request = post("/v1/embeddings", &json!({ "model": minilm, "input": "A cat sleeps." }));
    let embed = || {
        let start = Instant::now();
        ensure!(ask(server.address, request.as_bytes()).status == 200);
        Ok(start.elapsed().as_secs_f64() * 1e3)
    };
    embed()?;
    let mut figures = Vec::new();
    for round in 0..3 {
        figures.push(("alone", embed()?));
        let prompt = some_prompt(256 * STEPS, round);
        thread::scope(|scope| {
            let reader = scope.spawn(|| complete(server.address, id, &prompt, 1));
            let mut longest = 0f64;
            while !reader.is_finished() {
                longest = longest.max(embed()?);
            }
            let whole = reader.join().expect("a client does not panic")?[0];
            figures.extend([("exla", longest), ("mean_step", whole / STEPS as f64)]);
            anyhow::Ok(())
        })?;
    }
    bench.record("chat_embedding_ms", figures).against("mean_step");
    Ok(())
}

fn race(bench: &mut Bench, row: &str, shared: usize) -> Result<()> {
    let Some((ours, peer)) = start(bench, "")? else { return Ok(()) };
    let id = peer.file.to_str().context("the path is not UTF-8")?;
    let theirs = start_llama_cpp(&peer)?;
    let servers = [("exla", ours.address), (llama_cpp::NAME, theirs.address)];
    let system = some_prompt(shared, 4000);
    let mut rounds = [0; 2];
    let mut first_tokens = Vec::new();
    let mut gaps = Vec::new();
    let each_token = take_turns(bench.rounds(3), 2, |turn| {
        let (name, address) = servers[turn];
        let round = rounds[turn];
        rounds[turn] += 1;
        let prompts = (0..CLIENTS).map(|client| {
            // The round that warms up need only fill each slot with the system prompt.
            let length =
                if round == 0 { 32 } else { 32 + client * 7 % CLIENTS * 992 / (CLIENTS - 1) };
            [&system[..], &some_prompt(length, round * CLIENTS + client)].concat()
        });
        let arrivals = all_at_once(address, id, prompts, if round == 0 { 4 } else { NEW_TOKENS })?;
        if round > 0 {
            let firsts = Vec::from_iter(arrivals.iter().map(|times| times[0]));
            first_tokens.push((name, quantile(&firsts, 0.5)));
            let pairs = arrivals.iter().flat_map(|times| times.windows(2));
            gaps.push((name, quantile(&Vec::from_iter(pairs.map(|it| it[1] - it[0])), 0.99)));
        }
        let last = arrivals.iter().flatten().fold(0f64, |last, &time| last.max(time));
        Ok(vec![(name, last * 1e3 / (CLIENTS * NEW_TOKENS) as f64)])
    })?;
    bench.record_samples(row, each_token).faster(1.0, llama_cpp::NAME);
    for (name, figures) in [("first_token_ms", first_tokens), ("gap_p99_ms", gaps)] {
        let samples = Samples::from_iter(figures);
        bench.record_samples(&format!("{row}_{name}"), samples).at_most(1.0, llama_cpp::NAME);
    }
    Ok(())
}

/// Our server, with more arguments. Nothing, if the benchmark lacks what that needs.
fn start(bench: &Bench, arguments: &str) -> Result<Option<(Server, LlamaCpp)>> {
    let (Some(exla), Some(folder)) = (&bench.options.exla, &bench.options.llama_cpp) else {
        println!("OpenAI's routes are left out: they need --exla and --llama-cpp");
        return Ok(None);
    };
    let peer = LlamaCpp::new(folder, "smol", FORMAT);
    let arguments = format!("--model {}{arguments}", peer.file.display());
    Ok(Some((Server::start(exla, Path::new("."), &arguments)?, peer)))
}

fn start_llama_cpp(peer: &LlamaCpp) -> Result<Server> {
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let context = CLIENTS * (SHARED_TOKENS + 1024 + 2 * NEW_TOKENS);
    let options = format!("--host 127.0.0.1 --port {} -np {CLIENTS} -c {context}", address.port());
    let process = peer.command("llama-server", &options).stderr(Stdio::null()).spawn()?;
    let server = Server { process, address };
    let is_ready = |_| {
        thread::sleep(Duration::from_millis(100));
        TcpStream::connect(address).is_ok() && ask(address, &get("/health")).status == 200
    };
    ensure!((0..600).any(is_ready), "llama.cpp's server does not start");
    Ok(server)
}

fn all_at_once(
    address: SocketAddr,
    id: &str,
    prompts: impl Iterator<Item = Vec<u32>>,
    new_tokens: usize,
) -> Result<Vec<Vec<f64>>> {
    thread::scope(|scope| {
        let client = |prompt: Vec<u32>| {
            // So that both servers see them in the same order.
            thread::sleep(Duration::from_millis(2));
            scope.spawn(move || complete(address, id, &prompt, new_tokens))
        };
        let clients = Vec::from_iter(prompts.map(client));
        clients.into_iter().map(|it| it.join().expect("a client does not panic")).collect()
    })
}

/// The milliseconds after which each chunk came.
fn complete(address: SocketAddr, id: &str, prompt: &[u32], new_tokens: usize) -> Result<Vec<f64>> {
    let body = json!({
        "model": id,
        "prompt": prompt,
        "max_tokens": new_tokens,
        "temperature": 0,
        "ignore_eos": true,
        "stream": true,
        "stream_options": { "include_usage": true },
    });
    let start = Instant::now();
    let mut connection = TcpStream::connect(address)?;
    connection.set_read_timeout(Some(PATIENCE))?;
    connection.write_all(post("/v1/completions", &body).as_bytes())?;
    let mut arrivals = Vec::new();
    let mut last = String::new();
    for line in BufReader::new(connection).lines() {
        match line?.strip_prefix("data: ") {
            Some("[DONE]") => break,
            Some(chunk) => last = chunk.into(),
            None => continue,
        }
        arrivals.push(start.elapsed().as_secs_f64() * 1e3);
    }
    let usage = serde_json::from_str::<Value>(&last)?["usage"].take();
    ensure!(
        usage["completion_tokens"] == new_tokens && usage["prompt_tokens"] == prompt.len(),
        "{last}"
    );
    Ok(arrivals)
}

fn directly(model: &TextModel, tokens: &[u32]) -> Result<()> {
    let answer = model.engine().submit(tokens.into(), Sampling::new().max_tokens(NEW_TOKENS))?;
    ensure!(answer.collect::<Result<Vec<_>, _>>()?.len() == NEW_TOKENS);
    Ok(())
}

fn post(path: &str, body: &Value) -> String {
    let body = body.to_string();
    let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
    format!("POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n\r\n{body}")
}
