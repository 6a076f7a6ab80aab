//! Clients that send too much, too slowly or nothing, and the end of a server.

use std::time::Duration;

use exla::http::EndpointOptions;
use exla::prelude::*;
use exla::{Serving, ServingOptions};
use serde_json::json;

use super::super::client::{INFER, *};
use super::super::{HOLD, wait_until};
use super::{Running, double, with_client};
use crate::common::Outcome;

const WAITING: &str = r#"exla_waiting_requests{model="model"}"#;
/// More than the buffers of two sockets hold.
const LARGE_ROW: usize = 48 << 20;

fn sending(server: &Running, bytes: &[u8]) -> Connection {
    let mut connection = Connection::to(server.address);
    connection.send(bytes).unwrap();
    connection
}

/// Answers each `u8` with a large row of it.
fn magnifier(client: &Client, options: EndpointOptions) -> Outcome<Running> {
    let magnify = |x: Expr, ()| x + zeros::<u8>([1, LARGE_ROW]);
    let buckets = [Typespec::of::<u8>([1, 1])];
    Running::with_model(
        &Serving::trace(client, magnify, buckets, (), ServingOptions::new())?,
        options,
    )
}

fn magnify(rows: usize) -> Vec<u8> {
    let inputs = [input("input_0", "UINT8", &[rows, 1], vec![7; rows])];
    infer(&json!({ "inputs": inputs, "parameters": { "binary_data_output": true } }))
}

#[test]
fn a_body_past_the_limit_is_refused_before_it_is_read() {
    with_client(|client| {
        let (server, _gate) = Running::gated(client, 8, EndpointOptions::new().body_bytes(200))?;
        let head = format!("POST {INFER} HTTP/1.1\r\nHost: test\r\n");
        let unsent = format!("{head}Content-Length: 1000000000000\r\nExpect: 100-continue\r\n\r\n");
        ask(server.address, unsent.as_bytes())
            .assert_refused(413, &["1000000000000", "limit is 200"]);
        // Most clients send all before they read.
        ask(server.address, &post(INFER, "", vec![b' '; LARGE_ROW])).assert_refused(413, &[]);
        let chunk = format!("96\r\n{}\r\n", " ".repeat(150));
        let endless = format!("{head}Transfer-Encoding: chunked\r\n\r\n{chunk}{chunk}");
        ask(server.address, endless.as_bytes()).assert_refused(413, &["limit is 200"]);
        assert_eq!(ask(server.address, &double(&[1])).data(), json!([2]));
        Ok(())
    });
}

#[test]
fn a_full_queue_refuses_at_once_and_a_client_that_hangs_up_leaves_it() {
    with_client(|client| {
        let (server, gate) = Running::gated(client, 2, EndpointOptions::new())?;
        let mut first = sending(&server, &double(&[HOLD]));
        gate.next_batch();
        let leaver = sending(&server, &double(&[5]));
        wait_until(|| metric(server.address, WAITING) == 1.0);
        ask(server.address, &double(&[6])).assert_refused(429, &["queue is full"]);

        drop(leaver);
        wait_until(|| {
            metric(server.address, r#"exla_requests_total{code="499",model="model"}"#) == 1.0
        });
        let mut second = sending(&server, &double(&[7]));
        wait_until(|| metric(server.address, WAITING) == 1.0);
        gate.open();
        assert_eq!([first.receive()?.data(), second.receive()?.data()], [json!([-2]), json!([14])]);
        assert_eq!(gate.batches_so_far(), [[7]]);
        Ok(())
    });
}

#[test]
fn slow_and_silent_clients_time_out_but_a_slow_model_does_not() {
    with_client(|client| {
        let options = EndpointOptions::new().timeout(Duration::from_secs(2));
        let (server, gate) = Running::gated(client, 8, options)?;
        let mut idle = Connection::to(server.address);
        assert_eq!(idle.ask(&double(&[1])).data(), json!([2]));
        let mut patient = sending(&server, &double(&[HOLD]));
        let silent = Connection::to(server.address);
        let half_a_head = sending(&server, b"POST /v2");
        let request = double(&[1]);
        let mut half_a_body = sending(&server, &request[..request.len() - 1]);

        let mut dripping = sending(&server, b"GET /v2 HTTP/1.1\r\nSlow: ");
        wait_until(|| dripping.send(b"a").is_err());
        half_a_body.receive()?.assert_refused(408, &["within 2s"]);
        assert_eq!(
            [idle, silent, half_a_head, half_a_body].map(Connection::bytes_until_closed),
            [0; 4]
        );
        gate.open();
        assert_eq!(patient.receive()?.data(), json!([-2]));
        Ok(())
    });
}

#[test]
fn answers_that_nobody_reads_hold_bounded_memory_for_a_bounded_time() {
    with_client(|client| {
        let options =
            EndpointOptions::new().memory_bytes(3 * LARGE_ROW).timeout(Duration::from_secs(4));
        let server = magnifier(client, options)?;
        ask(server.address, &magnify(2)).assert_refused(413, &["send less at once"]);

        let deaf = sending(&server, &magnify(1));
        wait_until(|| metric(server.address, "exla_request_bytes") > LARGE_ROW as f64);
        ask(server.address, &magnify(1)).assert_refused(429, &["memory"]);
        wait_until(|| metric(server.address, "exla_request_bytes") == 0.0);
        assert!(deaf.bytes_until_closed() < LARGE_ROW);
        assert_eq!(ask(server.address, &magnify(1)).binary().len(), LARGE_ROW);
        Ok(())
    });
}

#[test]
fn a_stop_fails_readiness_and_finishes_what_was_accepted() {
    with_client(|client| {
        let options = EndpointOptions::new().timeout(Duration::MAX);
        let (mut server, gate) = Running::gated(client, 8, options)?;
        let mut running = sending(&server, &double(&[HOLD]));
        gate.next_batch();
        let request = double(&[2]);
        let (most, last) = request.split_at(request.len() - 1);
        let held = metric(server.address, "exla_request_bytes");
        let mut uploading = sending(&server, most);
        wait_until(|| metric(server.address, "exla_request_bytes") > held);
        let _silent = [sending(&server, b""), sending(&server, b"GET /v2")];

        server.stop.take();
        wait_until(|| ask(server.address, &get("/v2/health/ready")).status == 400);
        assert_eq!(ask(server.address, &get("/v2/health/live")).status, 200);
        ask(server.address, &double(&[3])).assert_refused(503, &["shutting down"]);
        gate.open();
        assert_eq!(
            [running.receive()?.data(), uploading.ask(last).data()],
            [json!([-2]), json!([4])]
        );
        Ok(server.runtime.block_on(server.task)?)
    });
}

#[test]
fn a_stop_waits_for_an_answer_that_is_still_being_read() {
    with_client(|client| {
        let mut server = magnifier(client, EndpointOptions::new())?;
        let mut late = sending(&server, &magnify(1));
        wait_until(|| {
            metric(server.address, r#"exla_requests_total{code="200",model="model"}"#) == 1.0
        });
        server.stop.take();
        std::thread::sleep(Duration::from_secs(1));
        assert_eq!(late.receive()?.binary().len(), LARGE_ROW);
        Ok(server.runtime.block_on(server.task)?)
    });
}

#[test]
fn requests_are_still_taken_during_the_grace() {
    with_client(|client| {
        let (mut server, _gate) =
            Running::gated(client, 8, EndpointOptions::new().grace(Duration::MAX))?;
        server.stop.take();
        wait_until(|| ask(server.address, &get("/v2/models/model/ready")).status == 400);
        assert_eq!(ask(server.address, &double(&[3])).data(), json!([6]));
        Ok(())
    });
}
