//! `exla serve`: its arguments and its life as a process. The library's tests cover the protocol.

#[path = "../../../../exla/tests/common/http.rs"]
mod client;
mod load;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use libc::{SIG_DFL, SIGINT, SIGTERM};
use serde_json::{Value, json};

use self::client::*;
use crate::fixtures::{identity, npz, safetensors, vector};
use crate::harness::{Folder, Invocation, Running, exla};

const BUCKETS: &str = "serve 1x2.mlir 4x2.mlir 4x8.mlir --const w.safetensors --pad 1";

/// For each row, the sum of its numbers times each of two weights.
const SCALED_SUM: &str = r#"func.func @main(%x: tensor<SHAPExf32> loc("x"), %w: tensor<2xf32> loc("w")) -> tensor<ROWSx2xf32> {
  %0 = stablehlo.broadcast_in_dim %w, dims = [1] : (tensor<2xf32>) -> tensor<WIDTHx2xf32>
  %1 = stablehlo.dot_general %x, %0, contracting_dims = [1] x [0] : (tensor<SHAPExf32>, tensor<WIDTHx2xf32>) -> tensor<ROWSx2xf32>
  return %1 : tensor<ROWSx2xf32>
}
"#;

/// With the files that [`BUCKETS`] names. The weights are 1 and 10.
fn folder() -> Folder {
    let folder = Folder::new();
    for (rows, width) in [("1", "2"), ("4", "2"), ("4", "8")] {
        let text = SCALED_SUM.replace("SHAPE", "ROWSxWIDTH");
        let text = text.replace("ROWS", rows).replace("WIDTH", width);
        folder.write(&format!("{rows}x{width}.mlir"), text);
    }
    folder.write("w.safetensors", safetensors(&[("unused", [0.0; 2]), ("w", [1.0, 10.0])]));
    folder
}

fn on_any_port(line: &str) -> Invocation {
    folder().exla(line).arg("--listen").arg("127.0.0.1:0")
}

struct Server {
    process: Running,
    address: SocketAddr,
}

impl Server {
    #[track_caller]
    fn ready(call: Invocation) -> Self {
        let process = call.on_signal(SIGTERM, SIG_DFL).on_signal(SIGINT, SIG_DFL).start();
        let line = process.next_error_line();
        let address = line.strip_prefix("listening on http://").expect(&line);
        Self { address: address.trim_end().parse().unwrap(), process }
    }

    fn ask(&self, request: &[u8]) -> Answer {
        ask(self.address, request)
    }

    #[track_caller]
    fn ends_quietly_on(self, signal: i32) {
        self.process.signal(signal);
        self.process.finish().printed("");
    }
}

fn rows(shape: [usize; 2], values: &[f32]) -> Value {
    json!({ "inputs": [input("x", "FP32", &shape, values)] })
}

/// `marks` may have `start` and `end` in it.
fn step(name: &str, id: u64, marks: &str, x: f32) -> Vec<u8> {
    let parameters = json!({
        "sequence_id": id,
        "sequence_start": marks.contains("start"),
        "sequence_end": marks.contains("end"),
    });
    infer(&json!({ "inputs": [input(name, "FP32", &[], [x])], "parameters": parameters }))
}

#[test]
fn buckets_are_served_with_their_weights_padded_and_split() {
    let server = Server::ready(on_any_port(BUCKETS));
    let metadata = server.ask(&get("/v2/models/model")).json();
    assert_eq!(metadata["inputs"], json!([{ "name": "x", "datatype": "FP32", "shape": [-1, -1] }]));
    assert_eq!(server.ask(&infer(&rows([1, 3], &[1.0, 2.0, 4.0]))).data(), json!([7.0, 70.0]));
    let many = server.ask(&infer(&rows([9, 1], &[2.0; 9])));
    assert_eq!(many.data(), json!([2.0, 20.0].repeat(9)));
    server.ask(&infer(&rows([1, 9], &[0.0; 9]))).assert_refused(400, &["f32[1,9]"]);
    server.ends_quietly_on(SIGTERM);
}

#[test]
fn dumps_are_served_under_a_name_on_several_devices() {
    let folder = folder();
    folder.exla("compile 1x2.mlir --output 1.exla").prints("");
    let line = "serve --const w.safetensors 1.exla 4x2.mlir --devices 2 --listen 127.0.0.1:0";
    let server = Server::ready(folder.exla(line).arg("--name").arg("a \"sum\""));
    let body = rows([6, 2], &[1.5; 12]).to_string();
    let answer = server.ask(&post("/v2/models/a%20%22sum%22/infer", "", &body));
    assert_eq!(answer.data(), json!([3.0, 30.0].repeat(6)));
    assert_eq!(metric(server.address, r#"exla_requests_total{code="200",model="a \"sum\""}"#), 1.0);
    server.ask(&post(INFER, "", body)).assert_refused(404, &["no model \"model\""]);
    server.ends_quietly_on(SIGINT);
}

#[test]
fn a_name_that_all_arguments_have_is_none() {
    let text = folder().text("1x2.mlir").replace(r#"loc("w")"#, r#"loc("x")"#);
    let server = Server::ready(on_any_port("serve p --const x.npy").file("p", text));
    assert_eq!(server.ask(&get("/v2/models/model")).json()["inputs"][0]["name"], "input_0");
}

#[test]
fn sequences_start_from_the_state_and_share_the_constants() {
    let line = "serve weighted.mlir --stream --state ten.npy --const ten.npy --max-sequences 2";
    let server = Server::ready(on_any_port(line));
    let sum_after = |id, marks, x| server.ask(&step("input_0", id, marks, x)).data()[0].clone();
    assert_eq!([sum_after(1, "start", 1.0), sum_after(2, "start", 2.0)], [20.0, 30.0]);
    server.ask(&step("input_0", 3, "start", 0.0)).assert_refused(429, &["sequences"]);
    assert_eq!([sum_after(1, "end", 1.0), sum_after(3, "start", 0.0)], [30.0, 10.0]);
    server.ends_quietly_on(SIGTERM);
}

#[test]
fn termination_fails_readiness_and_finishes_a_request_that_has_begun() {
    let server = Server::ready(on_any_port(BUCKETS));
    let request = infer(&rows([1, 2], &[1.0, 2.0]));
    let (most, last) = request.split_at(request.len() - 1);
    let mut uploading = Connection::to(server.address);
    uploading.send(most).unwrap();
    server.process.wait_until(|| metric(server.address, "exla_request_bytes") > 0.0);

    server.process.signal(SIGTERM);
    server.process.wait_until(|| server.ask(&get("/v2/health/ready")).status == 400);
    assert_eq!(uploading.ask(last).data(), json!([3.0, 30.0]));
    server.process.finish().printed("");
}

#[test]
fn probes_are_answered_and_a_signal_is_obeyed_while_it_loads() {
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap();
    // The program never comes, since its pipe stays open.
    let call = exla(&format!("serve /dev/stdin --listen {address}"));
    let process = call.on_signal(SIGTERM, SIG_DFL).interactive();
    process.wait_until(|| std::net::TcpStream::connect(address).is_ok());
    let status = |request: Vec<u8>| ask(address, &request).status;
    assert_eq!([get("/v2/health/live"), get("/v2/health/ready")].map(status), [200, 400]);
    assert_eq!(status(infer(&rows([1, 1], &[0.0]))), 503);
    process.signal(SIGTERM);
    process.finish().printed("");
}

#[test]
fn the_limits_are_those_that_were_given() {
    let server = Server::ready(on_any_port(&format!("{BUCKETS} --max-body 100 --timeout 0.5")));
    server.ask(&post(INFER, "", [b' '; 101])).assert_refused(413, &["limit is 100"]);
    let request = post(INFER, "", "{}");
    server.ask(&request[..request.len() - 1]).assert_refused(408, &["500ms"]);
}

#[test]
fn a_port_that_is_taken_is_named() {
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = taken.local_addr().unwrap().to_string();
    folder().exla(BUCKETS).arg("--listen").arg(&address).fails(&[&address, "in use"]);
}

cases! {
    it_listens_on_loopback_unless_told: exla("serve --help").shows(&["[default: 127.0.0.1:8000]", "no authentication"]);
    it_needs_a_program: exla("serve").exits_with_usage(&["PROGRAM"]);
    a_stream_has_one_step: exla("serve sum.mlir sum.mlir --stream").exits_with_usage(&["one step"]);
    a_stream_is_not_padded: exla("serve sum.mlir --stream --pad 1").exits_with_usage(&["--pad"]);
    a_state_needs_a_stream: exla("serve sum.mlir --state ten.npy").exits_with_usage(&["--stream"]);
    a_timeout_is_more_than_nothing: exla("serve double.mlir --timeout 0").exits_with_usage(&["more than 0"]);
    an_address_needs_a_port: exla("serve double.mlir --listen 127.0.0.1").fails(&["127.0.0.1", "HOST:PORT"]);

    a_missing_program_is_named: on_any_port("serve double.mlir absent.mlir").fails(&["absent.mlir"]);
    missing_weights_are_named: on_any_port("serve 1x2.mlir").fails(&["--const", "--inputs 1"]);
    weights_of_another_shape_are_named:
        on_any_port("serve 1x2.mlir --const w.npz").file("w.npz", npz(&[("w", vector(&[1.0]))])).fails(&["f32[2]", "f32[1]"]);
    too_many_inputs_are_refused: on_any_port("serve double.mlir --inputs 2").fails(&["--inputs is 2", "1 arguments"]);
    a_step_is_no_batch: on_any_port("serve sum.mlir --const ten.npy").fails(&["first axis"]);
    the_batch_is_not_padded: on_any_port("serve double.mlir --pad 0").fails(&["axis 0"]);
    absent_devices_are_refused: on_any_port("serve double.mlir --devices 100000").fails(&["devices"]);
    a_name_is_one_part_of_a_path: on_any_port("serve double.mlir --name a/b").fails(&["\"a/b\""]);
    a_type_that_the_protocol_lacks_is_refused:
        on_any_port("serve p").file("p", identity(&["1xcomplex<f32>"])).fails(&["no type for c64"]);
}
