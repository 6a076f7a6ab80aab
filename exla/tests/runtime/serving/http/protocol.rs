//! Requests and answers, as the protocol has them.

use exla::http::{Endpoint, EndpointOptions};
use exla::prelude::*;
use exla::{Complex32, Serving, ServingOptions};
use rand::prelude::*;
use serde_json::{Value, json};

use super::super::client::{INFER, *};
use super::{Running, double, with_client};
use crate::common::programs::seed;
use crate::common::{Outcome, assert_error};

#[derive(Container)]
struct Pair<T> {
    x: T,
    keep: T,
}

/// `(x: f32[rows, ..4], keep: pred[rows]) -> (x, not keep)`
fn echo(client: &Client) -> Outcome<Running> {
    let bucket =
        |width| Pair { x: Typespec::of::<f32>([2, width]), keep: Typespec::of::<bool>([2]) };
    let function = |pair: Pair<Expr>, ()| (pair.x, !pair.keep);
    let serving =
        Serving::trace(client, function, [2, 4].map(bucket), (), ServingOptions::new().pad(1))?;
    Running::with_model(&serving, EndpointOptions::new())
}

fn keep() -> Value {
    input("keep", "BOOL", &[1], [true])
}

fn with_x(x: Value) -> Vec<u8> {
    infer(&json!({ "inputs": [x, keep()] }))
}

#[test]
fn health_and_metadata_are_as_specified() {
    with_client(|client| {
        let server = echo(client)?;
        let mut connection = Connection::to(server.address);
        for path in
            ["health/live", "health/ready", "models/model/ready", "models/model/versions/1/ready"]
        {
            let answer = connection.ask(&get(&format!("/v2/{path}")));
            assert_eq!(answer.status, 200, "{path}");
        }
        let extensions =
            json!(["binary_tensor_data", "model_configuration", "sequence", "sequence(string_id)"]);
        assert_eq!(connection.ask(&get("/v2")).json()["extensions"], extensions);
        let tensor = |name, datatype, shape: &[i32]| json!({ "name": name, "datatype": datatype, "shape": shape });
        let expected = json!({
            "name": "model", "versions": ["1"], "platform": "xla_stablehlo",
            "inputs": [tensor("x", "FP32", &[-1, -1]), tensor("keep", "BOOL", &[-1])],
            "outputs": [tensor("output_0", "FP32", &[-1, -1]), tensor("output_1", "BOOL", &[-1])],
        });
        assert_eq!(connection.ask(&get("/v2/models/model")).json(), expected);

        for path in ["other", "other/ready", "model/versions/2", "%ff"] {
            connection.ask(&get(&format!("/v2/models/{path}"))).assert_refused(404, &[]);
        }
        connection
            .ask(&post("/v2/models/other/infer", "", "{}"))
            .assert_refused(404, &["\"other\"", "model"]);
        connection.ask(&get("/v1")).assert_refused(404, &["no route"]);
        connection.ask(&get(INFER)).assert_refused(405, &["GET"]);
        Ok(())
    });
}

#[test]
fn json_may_be_flat_or_nested_and_as_python_or_windows_writes_it() {
    with_client(|client| {
        let server = echo(client)?;
        let id = "a \"b\"\n, NaN, \\";
        let request =
            json!({ "id": id, "inputs": [keep(), input("x", "FP32", &[1, 2], json!([[0.1, 2]]))] });
        let expected = json!({ "model_name": "model", "model_version": "1", "id": id, "outputs": [
            input("output_0", "FP32", &[1, 2], [0.1, 2.0]), input("output_1", "BOOL", &[1], [false]),
        ]});
        assert_eq!(ask(server.address, &infer(&request)).json(), expected);

        let bare = serde_json::to_string_pretty(&request)?
            .replace("0.1", "-Infinity")
            .replace('\n', "\r\n");
        let answer = ask(server.address, &post(INFER, "", format!("\u{feff}{bare}\r\n")));
        assert_eq!((answer.data(), &answer.json()["id"]), (json!(["-Infinity", 2.0]), &json!(id)));
        let padded = ask(server.address, &with_x(input("x", "FP32", &[1, 3], [1, 2, 3])));
        assert_eq!(padded.data(), json!([1.0, 2.0, 3.0, 0.0]));
        Ok(())
    });
}

#[test]
fn binary_and_json_tensors_mix_in_the_order_of_the_request() {
    with_client(|client| {
        let server = echo(client)?;
        let x = Tensor::from([1.5f32, -2.0]);
        let inputs =
            json!([binary_input("keep", "BOOL", &[1], 1), binary_input("x", "FP32", &[1, 2], 8)]);
        let tensors = [&[0], x.bytes()].concat();
        let all_binary = json!({ "binary_data_output": true });
        let mut request = json!({ "inputs": inputs, "parameters": all_binary });
        request["outputs"] = json!([{ "name": "output_1" }, { "name": "output_0" }]);
        let answer = ask(server.address, &infer_binary(&request, &tensors));
        assert_eq!(answer.binary(), [&[1], x.bytes()].concat());
        assert_eq!(answer.json()["outputs"][1], binary_input("output_0", "FP32", &[1, 2], 8));

        request["outputs"][0]["parameters"] = json!({ "binary_data": false });
        let answer = ask(server.address, &infer_binary(&request, &tensors));
        assert_eq!((answer.data(), answer.binary()), (json!([true]), x.bytes()));
        Ok(())
    });
}

#[test]
fn each_mistake_gets_a_400_with_its_cause_and_the_connection_goes_on() {
    with_client(|client| {
        let server = echo(client)?;
        let x = || input("x", "FP32", &[1, 2], [1, 2]);
        let and = |key: &str, value: Value| infer(&json!({ "inputs": [x(), keep()], key: value }));
        let binary = |size, bytes| {
            let request = json!({ "inputs": [binary_input("x", "FP32", &[1, 2], size), keep()] });
            infer_binary(&request, &vec![0; bytes])
        };
        let cases: [(Vec<u8>, &[&str]); _] = [
            (post(INFER, "", ""), &["not the JSON", "EOF"]),
            (post(INFER, "", "{\"inputs\": [}"), &["not the JSON", "column 13"]),
            (post(INFER, "", b"\xff\xfe{\0"), &["not the JSON"]),
            (post(INFER, "", "[".repeat(100_000)), &["not the JSON"]),
            (infer(&json!({})), &["missing field `inputs`"]),
            (infer(&json!({ "inputs": [x()] })), &["\"keep\" is missing"]),
            (infer(&json!({ "inputs": [x(), x(), keep()] })), &["\"x\" is given twice"]),
            (
                with_x(input("y\n", "FP32", &[1, 2], [1, 2])),
                &[r#"no input "y\n""#, r#"["x", "keep"]"#],
            ),
            (with_x(input("x", "BYTES", &[1, 2], ["a", "b"])), &["must be FP32", "BYTES"]),
            (
                with_x(input("x", "FP32", &[1, 2], [1, 2, 3])),
                &["\"x\"", "array of 2, got an array of 3"],
            ),
            (
                with_x(input("x", "FP32", &[1, 2], json!([[1], [2]]))),
                &["array of 2, got an array of 1"],
            ),
            (with_x(input("x", "FP32", &[1, 2], json!([1, "two"]))), &["expected a number", "two"]),
            (with_x(input("x", "FP32", &[1, 2], [1.0, 1e39])), &["outside the range of f32"]),
            (with_x(input("x", "FP32", &[1, 5], [0; 5])), &["f32[1,5]", "fits no bucket"]),
            (with_x(input("x", "FP32", &[2], [1, 2])), &["f32[2]", "f32[2,2]"]),
            (with_x(input("x", "FP32", &[2, 1], [1, 2])), &["as many rows"]),
            (with_x(input("x", "FP32", &[1 << 30, 4], [1])), &["got an array of 1"]),
            (with_x(input("x", "FP32", &[1 << 62, 4], [1])), &["its shape has too many bytes"]),
            (with_x(json!({ "name": "x", "datatype": "FP32", "shape": [-1, 2] })), &["-1"]),
            (
                with_x(json!({ "name": "x", "datatype": "FP32", "shape": [1, 2] })),
                &["either `data`"],
            ),
            (with_x(input("x", "FP32", &[1; 33], [1])), &["more than 32 items"]),
            (and("outputs", vec![json!({ "name": "" }); 4097].into()), &["more than 4096 items"]),
            (binary(4, 4), &["is 4", "takes 8 bytes"]),
            (binary(8, 7), &["only 7 bytes"]),
            (binary(8, 9), &["1 bytes follow"]),
            (post(INFER, "Inference-Header-Content-Length: 3\r\n", "{}"), &["is 3", "2 bytes"]),
            (post(INFER, "Inference-Header-Content-Length: -1\r\n", "{}"), &["no length"]),
            (and("outputs", json!([{ "name": "logits" }])), &["no output \"logits\""]),
            (and("outputs", json!([{ "name": "output_0" }, { "name": "output_0" }])), &["twice"]),
            (
                and(
                    "outputs",
                    json!([{ "name": "output_0", "parameters": { "classification": 2 } }]),
                ),
                &["classification"],
            ),
            (and("parameters", json!({ "sequence_start": true })), &["need a `sequence_id`"]),
            (and("parameters", json!({ "sequence_id": -3 })), &["unsigned integer", "-3"]),
            (and("parameters", json!("x".repeat(1 << 20))), &["invalid type"]),
        ];
        let mut connection = Connection::to(server.address);
        for (request, parts) in cases {
            let answer = connection.ask(&request);
            answer.assert_refused(400, parts);
            assert!(answer.body.len() < 2000);
        }
        assert_eq!(connection.ask(&with_x(x())).data(), json!([1.0, 2.0]));
        connection
            .ask(&post(INFER, "Content-Encoding: gzip\r\n", ""))
            .assert_refused(415, &["gzip"]);
        Ok(())
    });
}

#[test]
fn no_damage_to_a_request_is_the_servers_fault() {
    with_client(|client| {
        let server = echo(client)?;
        let parameters = json!({ "sequence_id": 1, "binary_data_output": true });
        let request = json!({ "inputs": [input("x", "FP32", &[1, 2], json!([[1, 2e1]])), keep()], "parameters": parameters });
        let mut random = StdRng::seed_from_u64(seed());
        let mut connection = Connection::to(server.address);
        for _ in 0..1000 {
            let mut body = request.to_string().into_bytes();
            let piece = ["0", "99999999999", "-", "[", "]", ",", "\"", "\\", "NaN", "null", ""]
                .choose(&mut random)
                .unwrap();
            let place = random.random_range(0..body.len());
            body.splice(place..place + random.random_range(0..2), piece.bytes());
            let answer = connection.ask(&post(INFER, "", &body));
            assert!(matches!(answer.status, 200 | 400), "{}", String::from_utf8_lossy(&body));
            assert_eq!(answer.json()["error"].is_string(), answer.status == 400);
        }
        Ok(())
    });
}

#[test]
fn metrics_count_requests_and_hold_no_clients_text() {
    with_client(|client| {
        let (server, _gate) = Running::gated(client, 8, EndpointOptions::new())?;
        assert_eq!(ask(server.address, &double(&[1, 2, 3])).data(), json!([2, 4, 6]));
        ask(server.address, &double(&[super::super::POISON])).assert_refused(500, &["gate"]);
        ask(server.address, &post("/v2/models/x%22%7D%201%0Aforged/infer", "", ""))
            .assert_refused(404, &[]);
        let expected = [
            (r#"exla_requests_total{code="200",model="model"}"#, 1.0),
            (r#"exla_requests_total{code="500",model="model"}"#, 1.0),
            (r#"exla_requests_total{code="404",model=""}"#, 1.0),
            (r#"exla_request_seconds_count{model="model"}"#, 1.0),
            (r#"exla_rows_total{bucket="s32[4]",model="model"}"#, 3.0),
            (r#"exla_padding_rows_total{bucket="s32[4]",model="model"}"#, 1.0),
            ("exla_ready", 1.0),
        ];
        assert_eq!(expected.map(|(name, _)| (name, metric(server.address, name))), expected);
        assert!(!String::from_utf8(ask(server.address, &get("/metrics")).body)?.contains("forged"));
        Ok(())
    });
}

#[test]
fn an_endpoint_is_ready_from_its_first_model_on() {
    with_client(|client| {
        let endpoint = Endpoint::new(EndpointOptions::new());
        let server = Running::new(&endpoint)?;
        let status = |path| ask(server.address, &get(path)).status;
        assert_eq!([status("/v2/health/live"), status("/v2/health/ready")], [200, 400]);
        ask(server.address, &double(&[1])).assert_refused(503, &["no model yet"]);

        let identity =
            |spec| Serving::trace(client, |x: Expr, ()| x, [spec], (), ServingOptions::new());
        let complex = identity(Typespec::of::<Complex32>([1]))?;
        assert_error(endpoint.add_model("model", &complex), &["input_0", "no type for c64"]);
        let serving = identity(Typespec::of::<i32>([1]))?;
        assert_error(endpoint.add_model("a/b", &serving), &["\"a/b\" cannot be"]);
        endpoint.add_model("é \"1\"", &serving)?;
        assert_error(endpoint.add_model("é \"1\"", &serving), &["already"]);
        assert_eq!(
            [status("/v2/health/ready"), status("/v2/models/%C3%A9%20%221%22/ready")],
            [200, 200]
        );
        assert!(
            String::from_utf8(ask(server.address, &get("/metrics")).body)?
                .contains(r#"model="é \"1\"""#)
        );
        Ok(())
    });
}

#[test]
fn probes_lists_and_the_configuration_are_json() {
    with_client(|client| {
        let (server, _gate) = Running::gated(client, 4, EndpointOptions::new())?;
        let read = |path| ask(server.address, &get(path)).json();
        assert_eq!(read("/v2/health/live"), json!({ "live": true }));
        assert_eq!(read("/v2/health/ready"), json!({ "ready": true }));
        assert_eq!(read("/v2/models/model/ready"), json!({ "name": "model", "ready": true }));
        assert_eq!(read("/v2/models"), json!({ "models": ["model"] }));
        let index = ask(server.address, &post("/v2/repository/index", "", "")).json();
        assert_eq!(index, json!([{ "name": "model", "version": "1", "state": "READY" }]));

        let config = read("/v2/models/model/versions/1/config");
        assert_eq!(config["max_batch_size"], 4);
        assert_eq!(
            config["input"],
            json!([{ "name": "input_0", "data_type": "TYPE_INT32", "dims": [] }])
        );
        Ok(())
    });
}

#[test]
fn a_token_outside_its_embedding_is_the_clients_mistake() {
    let exported = "func.func @main(%x: tensor<4xi32> {exla.range = [0, 3]}) -> tensor<4xi32> {
      return %x : tensor<4xi32>
    }";
    let embed = |tokens: Expr, ()| exla::nn::Linear::new(eye::<f32>(3)).rows(tokens);
    with_client(|client| {
        let [by_range, by_check] = [(); 2].map(|()| Endpoint::new(EndpointOptions::new()));
        let programs = [Program::from_text(exported)?];
        by_range.add_model(
            "model",
            &Serving::compile(client, &programs, 1, (), ServingOptions::new())?,
        )?;
        let buckets = [Typespec::of::<i32>([4])];
        by_check.add_model(
            "model",
            &Serving::trace(client, embed, buckets, (), ServingOptions::new())?,
        )?;
        for (endpoint, cause) in [(by_range, "from 0 to 2"), (by_check, "outside the embedding")] {
            let server = Running::new(&endpoint)?;
            ask(server.address, &double(&[1, 3])).assert_refused(400, &[cause]);
            assert_eq!(ask(server.address, &double(&[1, 2])).status, 200);
        }
        Ok(())
    });
}
