//! Mixed load from clients that also err and hang up. Every answer is checked, and the servers must
//! not grow. It is brief here; `cargo xtask soak` sets `EXLA_STRESS_SECONDS` and a new seed.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use rand::prelude::*;
use serde_json::json;

use super::client::*;
use super::{BUCKETS, Server, on_any_port, rows, step};
use crate::fixtures::floats;

const CLIENTS: u64 = 12;
const SEQUENCES: &str = "serve sum.mlir --stream --max-sequences 64 --sequence-idle 2";

/// What a server holds.
#[derive(Debug)]
struct Footprint {
    mib: usize,
    threads: usize,
    descriptors: usize,
}

struct Load {
    batches: Server,
    sequences: Server,
    last_sequence: AtomicU64,
    answers: AtomicU64,
    hang_ups: AtomicU64,
}

fn setting<T: std::str::FromStr>(name: &str, default: T) -> T {
    std::env::var(name).map_or(default, |text| text.parse().ok().expect(name))
}

impl Footprint {
    fn of(server: &Server) -> Self {
        let folder = format!("/proc/{}", server.process.id());
        let status = std::fs::read_to_string(format!("{folder}/status")).unwrap();
        let figure = |name| -> usize {
            let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            line.trim_end_matches("kB").trim().parse().unwrap()
        };
        Self {
            mib: figure("RssAnon:") >> 10,
            threads: figure("Threads:"),
            descriptors: std::fs::read_dir(format!("{folder}/fd")).unwrap().count(),
        }
    }
}

impl Load {
    fn run(&self, seed: u64, time: Duration) {
        let end = Instant::now() + time;
        thread::scope(|scope| {
            for client in 0..CLIENTS {
                let mut random = StdRng::seed_from_u64(seed * CLIENTS + client);
                scope.spawn(move || {
                    while Instant::now() < end {
                        match random.random_ratio(2, 3) {
                            true => self.send_batches(&mut random),
                            false => self.send_sequence(&mut random),
                        }
                    }
                });
            }
        });
        let gauge = |server: &Server, name| metric(server.address, name);
        self.sequences.process.wait_until(|| {
            gauge(&self.sequences, r#"exla_open_sequences{model="model"}"#) == 0.0
                && gauge(&self.sequences, "exla_request_bytes") == 0.0
                && gauge(&self.batches, "exla_request_bytes") == 0.0
        });
    }

    fn send_batches(&self, random: &mut StdRng) {
        let mut connection = Connection::to(self.batches.address);
        for _ in 0..random.random_range(1..50) {
            let most_rows = if random.random_ratio(1, 100) { 3000 } else { 7 };
            let shape = [random.random_range(1..most_rows), random.random_range(1..=8)];
            let values: Vec<f32> =
                (0..shape[0] * shape[1]).map(|_| random.random_range(0..100) as f32).collect();
            let sums = values.chunks(shape[1]).map(|row| row.iter().sum());
            let expected: Vec<f32> = sums.flat_map(|sum: f32| [sum, 10.0 * sum]).collect();

            let request = infer(&rows(shape, &values));
            match random.random_range(0..30) {
                0 => return self.hang_up(connection, &request),
                1 => return self.hang_up(connection, &request[..request.len() / 2]),
                2 => connection.ask(&infer(&rows(shape, &values[1..]))).assert_refused(400, &[]),
                3..15 => {
                    let binary = json!({
                        "inputs": [binary_input("x", "FP32", &shape, 4 * values.len())],
                        "parameters": { "binary_data_output": true },
                    });
                    let answer = connection.ask(&infer_binary(&binary, &floats(&values)));
                    assert_eq!(answer.binary(), floats(&expected));
                }
                _ => assert_eq!(connection.ask(&request).data(), json!(expected)),
            }
            self.answers.fetch_add(1, Relaxed);
        }
    }

    fn send_sequence(&self, random: &mut StdRng) {
        let mut connection = Connection::to(self.sequences.address);
        let id = self.last_sequence.fetch_add(1, Relaxed) + 1;
        let last = random.random_range(1..40);
        let mut sum = 0.0;
        for number in 0..=last {
            let marks =
                if number == 0 { "start" } else { ["", "end"][usize::from(number == last)] };
            let x = random.random_range(0..100) as f32;
            let request = step("x", id, marks, x);
            if random.random_ratio(1, 200) {
                return self.hang_up(connection, &request);
            }
            let answer = connection.ask(&request);
            if number == 0 && answer.status == 429 {
                return;
            }
            sum += x;
            assert_eq!(answer.data(), json!([sum]));
            self.answers.fetch_add(1, Relaxed);
        }
    }

    fn hang_up(&self, mut connection: Connection, last_bytes: &[u8]) {
        connection.send(last_bytes).unwrap();
        self.hang_ups.fetch_add(1, Relaxed);
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn mixed_load_gives_no_wrong_answer_and_leaves_nothing_behind() {
    let time = Duration::from_secs_f64(setting("EXLA_STRESS_SECONDS", 4.0));
    let seed = setting("EXLA_TEST_SEED", 1);
    let start = |line| Server::ready(on_any_port(line).lasting(time));
    let load = Load {
        batches: start(BUCKETS),
        sequences: start(SEQUENCES),
        last_sequence: 0.into(),
        answers: 0.into(),
        hang_ups: 0.into(),
    };
    let servers = [&load.batches, &load.sequences];
    let descriptors_at_rest = servers.map(|server| Footprint::of(server).descriptors);

    load.run(2 * seed, time / 4);
    let warm = servers.map(Footprint::of);
    load.run(2 * seed + 1, time * 3 / 4);
    for ((server, warm), descriptors) in servers.into_iter().zip(warm).zip(descriptors_at_rest) {
        server.process.wait_until(|| Footprint::of(server).descriptors <= descriptors);
        // Some threads start on demand and end when idle. Only those that stay are a leak.
        server.process.wait_until(|| Footprint::of(server).threads <= warm.threads + 6);
        let now = Footprint::of(server);
        eprintln!("after a quarter: {warm:?}, and at the end: {now:?}");
        assert!(now.mib <= warm.mib + 16, "{warm:?}, {now:?}");
    }
    let [answers, hang_ups] = [load.answers, load.hang_ups].map(AtomicU64::into_inner);
    eprintln!("{answers} answers were checked, and {hang_ups} clients hung up");
    assert!(answers > 0 && hang_ups > 0);
    load.batches.ends_quietly_on(libc::SIGTERM);
    load.sequences.ends_quietly_on(libc::SIGTERM);
}
