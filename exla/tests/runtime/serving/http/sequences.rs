//! Sequences of a traced step, which run in a pool.

use std::sync::mpsc;
use std::time::Duration;

use axum::Router;
use exla::http::{Endpoint, EndpointOptions};
use exla::prelude::*;
use exla::{Pool, PoolOptions};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::super::client::*;
use super::super::{HOLD, POISON, wait_until};
use super::{Running, with_client};
use crate::common::programs::{Diverged, s32};
use crate::common::{Outcome, assert_error, each_plugin};

const MEMORY: &str = "exla_request_bytes";
const OPEN: &str = r#"exla_open_sequences{model="model"}"#;

struct Sums {
    endpoint: Endpoint,
    pool: Pool<Tensor, Buffer>,
    is_held: mpsc::Receiver<()>,
    release: mpsc::Sender<()>,
}

/// Running sums that start at 100. The input is a list, so that its structure matters.
fn sums(client: &Client, slots: usize, options: EndpointOptions) -> Outcome<Sums> {
    let (held, is_held) = mpsc::channel();
    let (release, released) = mpsc::channel();
    let gate = move |x: TensorView| -> Result<(), BoxError> {
        match x.scalar()? {
            POISON => Err(Diverged(POISON).into()),
            HOLD => Ok(held.send(()).map(|()| released.recv())??),
            _ => Ok(()),
        }
    };
    let add = |x: Vec<Expr>, total: Expr, ()| (total + x[0], total + x[0].hook("gate"));
    let step = client.step(add, vec![s32()], s32(), ())?;
    let pool = step.pool((), PoolOptions::new().slots(slots).with_hook("gate", gate))?;
    let endpoint = Endpoint::new(options);
    assert_error(endpoint.add_sequences("model", &pool, 1f32), &["accumulator", "f32"]);
    endpoint.add_sequences("model", &pool, 100)?;
    Ok(Sums { endpoint, pool, is_held, release })
}

/// `marks` may have the words `start` and `end`.
fn step(id: impl Into<Value>, marks: &str, x: i32) -> Vec<u8> {
    let parameters = json!({
        "sequence_id": id.into(),
        "sequence_start": marks.contains("start"),
        "sequence_end": marks.contains("end"),
    });
    infer(&json!({ "parameters": parameters, "inputs": [input("input_0", "INT32", &[], [x])] }))
}

#[test]
fn sequences_run_in_a_pool_behind_a_users_own_app() {
    each_plugin(|client| {
        let Sums { endpoint, pool, .. } = sums(client, 4, EndpointOptions::new())?;
        let own = Router::new().route("/", axum::routing::get("home")).fallback("lost");
        let app = own.merge(endpoint.router()).with_state(7u8);
        let runtime = tokio::runtime::Runtime::new()?;
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let address = listener.local_addr()?;
        runtime.spawn(axum::serve(listener, app).into_future());
        assert_eq!(ask(address, &get("/")).body, b"home");

        let ids = [json!(7), json!("7"), json!(u64::MAX), json!("a\"b")];
        for id in &ids {
            assert_eq!(ask(address, &step(id.clone(), "start", 0)).data(), json!([100]));
        }
        assert_eq!(pool.free_slots(), 0);
        std::thread::scope(|scope| {
            for (id, x) in ids.iter().zip(1..) {
                scope.spawn(move || {
                    let mut connection = Connection::to(address);
                    for count in 1..=30 {
                        let request = step(id.clone(), if count == 30 { "end" } else { "" }, x);
                        assert_eq!(connection.ask(&request).data(), json!([100 + count * x]));
                    }
                });
            }
        });
        assert_eq!((pool.free_slots(), metric(address, OPEN)), (4, 0.0));
        Ok(())
    });
}

#[test]
fn a_sequence_lasts_from_its_start_to_its_end_and_too_many_are_refused() {
    with_client(|client| {
        let server = Running::new(&sums(client, 1, EndpointOptions::new())?.endpoint)?;
        let mut connection = Connection::to(server.address);
        connection.ask(&step(0, "", 1)).assert_refused(400, &["needs the parameter `sequence_id`"]);
        connection.ask(&step("a\n", "", 1)).assert_refused(400, &[r#"sequence "a\n" is not open"#]);
        connection.ask(&step("a".repeat(1025), "start", 1)).assert_refused(400, &["longer than"]);
        assert_eq!(connection.ask(&step("\n".repeat(1024), "start end", 1)).data(), json!([101]));
        assert_eq!(connection.ask(&step(1, "start", 1)).data(), json!([101]));
        connection.ask(&step(2, "start", 1)).assert_refused(429, &["too many sequences"]);

        // A request that is refused changes nothing, even if it would have started afresh.
        let parameters = json!({ "sequence_id": 1, "sequence_start": true });
        let misshapen = json!({ "parameters": parameters, "inputs": [input("input_0", "INT32", &[2], [1, 2])] });
        connection.ask(&infer(&misshapen)).assert_refused(400, &["s32[2]", "must be s32[]"]);
        assert_eq!(connection.ask(&step(1, "", 2)).data(), json!([103]));
        assert_eq!(connection.ask(&step(1, "start", 5)).data(), json!([105]));
        assert_eq!(connection.ask(&step(1, "end", 1)).data(), json!([106]));
        connection.ask(&step(1, "", 1)).assert_refused(400, &["not open"]);
        for id in 2..30 {
            assert_eq!(connection.ask(&step(id, "start end", 3)).data(), json!([103]));
        }
        Ok(())
    });
}

#[test]
fn an_idle_sequence_ends_and_frees_its_slot() {
    with_client(|client| {
        let sums =
            sums(client, 1, EndpointOptions::new().sequence_idle(Duration::from_millis(50)))?;
        let server = Running::new(&sums.endpoint)?;
        assert_eq!(ask(server.address, &step(1, "start", 1)).data(), json!([101]));
        wait_until(|| metric(server.address, OPEN) == 0.0);
        assert_eq!(sums.pool.free_slots(), 1);
        ask(server.address, &step(1, "", 1)).assert_refused(400, &["idle for 50ms"]);
        Ok(())
    });
}

#[test]
fn a_step_whose_client_hung_up_counts_and_its_output_goes_to_nobody() {
    with_client(|client| {
        let sums = sums(client, 2, EndpointOptions::new())?;
        let server = Running::new(&sums.endpoint)?;
        let mut leaver = Connection::to(server.address);
        leaver.send(&step(1, "start", HOLD))?;
        sums.is_held.recv()?;
        drop(leaver);
        wait_until(|| {
            metric(server.address, r#"exla_requests_total{code="499",model="model"}"#) == 1.0
        });
        sums.release.send(())?;
        assert_eq!(ask(server.address, &step(1, "", 10)).data(), json!([109]));
        Ok(())
    });
}

#[test]
fn a_step_that_waits_runs_although_its_client_hangs_up() {
    with_client(|client| {
        let sums = sums(client, 2, EndpointOptions::new())?;
        let server = Running::new(&sums.endpoint)?;
        let [mut slow, mut leaver] = [(); 2].map(|()| Connection::to(server.address));
        slow.send(&step(1, "start", HOLD))?;
        sums.is_held.recv()?;
        let memory_of_one = metric(server.address, MEMORY);
        leaver.send(&step(1, "", 10))?;
        wait_until(|| metric(server.address, MEMORY) > memory_of_one);
        drop(leaver);
        wait_until(|| {
            metric(server.address, r#"exla_requests_total{code="499",model="model"}"#) == 1.0
        });
        assert!(metric(server.address, MEMORY) > memory_of_one);
        sums.release.send(())?;
        assert_eq!(slow.receive()?.data(), json!([99]));
        assert_eq!(ask(server.address, &step(1, "", 1)).data(), json!([110]));
        Ok(())
    });
}

#[test]
fn a_pool_that_lost_its_accumulators_is_ready_once_it_has_new_ones() {
    with_client(|client| {
        let sums = sums(client, 2, EndpointOptions::new())?;
        let server = Running::new(&sums.endpoint)?;
        assert_eq!(ask(server.address, &step(1, "start", 1)).data(), json!([101]));
        exla_stream::internal::PoolInternals::lose_accumulators(&sums.pool);
        let ready = ask(server.address, &crate::serving::client::get("/v2/health/ready"));
        assert_eq!(ready.json(), json!({ "ready": true }));
        ask(server.address, &step(1, "", 1)).assert_refused(500, &["lost its accumulator"]);
        assert_eq!(ask(server.address, &step(2, "start", 2)).data(), json!([102]));
        Ok(())
    });
}

#[test]
fn a_sequence_that_fails_ends_alone() {
    with_client(|client| {
        let server = Running::new(&sums(client, 2, EndpointOptions::new())?.endpoint)?;
        let mut connection = Connection::to(server.address);
        assert_eq!(connection.ask(&step(1, "start", 1)).data(), json!([101]));
        // As on any stream, the step whose hook fails still gives its output.
        assert_eq!(connection.ask(&step(2, "start", POISON)).data(), json!([113]));
        connection.ask(&step(2, "", 1)).assert_refused(500, &["gate"]);
        connection.ask(&step(2, "", 1)).assert_refused(400, &["not open"]);
        assert_eq!(connection.ask(&step(1, "", 1)).data(), json!([102]));
        Ok(())
    });
}
