//! An HTTP client for loopback that can also misbehave: it sends exactly the bytes that it is given.

#![allow(dead_code, reason = "each program uses its own part of this")]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use serde_json::{Value, json};

pub const INFER: &str = "/v2/models/model/infer";

/// No read or write waits longer.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Connection(BufReader<TcpStream>);

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub body: Vec<u8>,
    /// Where the JSON ends, if binary tensors follow it.
    pub json_length: Option<usize>,
}

pub fn get(path: &str) -> Vec<u8> {
    format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n").into()
}

/// Each of `headers` ends with its line break.
pub fn post(path: &str, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    let length = body.len();
    let head =
        format!("POST {path} HTTP/1.1\r\nHost: test\r\n{headers}Content-Length: {length}\r\n\r\n");
    [head.as_bytes(), body].concat()
}

pub fn infer(request: &Value) -> Vec<u8> {
    post(INFER, "", request.to_string())
}

pub fn infer_binary(request: &Value, tensors: &[u8]) -> Vec<u8> {
    let text = request.to_string();
    let header = format!("Inference-Header-Content-Length: {}\r\n", text.len());
    post(INFER, &header, [text.as_bytes(), tensors].concat())
}

pub fn input(name: &str, datatype: &str, shape: &[usize], data: impl Into<Value>) -> Value {
    json!({ "name": name, "datatype": datatype, "shape": shape, "data": data.into() })
}

pub fn binary_input(name: &str, datatype: &str, shape: &[usize], bytes: usize) -> Value {
    let parameters = json!({ "binary_data_size": bytes });
    json!({ "name": name, "datatype": datatype, "shape": shape, "parameters": parameters })
}

/// One request, on a connection of its own.
pub fn ask(address: SocketAddr, request: &[u8]) -> Answer {
    Connection::to(address).ask(request)
}

/// The value of a line of `/metrics`, or 0 if there is none.
pub fn metric(address: SocketAddr, name: &str) -> f64 {
    let text = String::from_utf8(ask(address, &get("/metrics")).body).unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    value.map_or(0.0, |value| value.parse().unwrap())
}

impl Connection {
    pub fn to(address: SocketAddr) -> Self {
        assert!(address.ip().is_loopback());
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn ask(&mut self, request: &[u8]) -> Answer {
        self.send(request).unwrap();
        self.receive().unwrap()
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)
    }

    pub fn receive(&mut self) -> io::Result<Answer> {
        let status = self.line()?.split(' ').nth(1).and_then(|code| code.parse().ok());
        let status = status.ok_or(io::ErrorKind::InvalidData)?;
        let mut answer = Answer { status, body: Vec::new(), json_length: None };
        while let Some((name, value)) = self.line()?.to_lowercase().split_once(": ") {
            match name {
                "content-length" => answer.body.resize(value.parse().unwrap(), 0),
                "inference-header-content-length" => answer.json_length = value.parse().ok(),
                _ => {}
            }
        }
        self.0.read_exact(&mut answer.body)?;
        Ok(answer)
    }

    /// Waits for the server to close it, and says how many bytes came until then.
    pub fn bytes_until_closed(mut self) -> usize {
        let mut bytes = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut bytes) {
            assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
        }
        bytes.len()
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        match self.0.read_line(&mut line)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(line.trim_end().into()),
        }
    }
}

impl Answer {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body[..self.json_length.unwrap_or(self.body.len())]).unwrap()
    }

    /// The elements of the first output, of an answer that must be a success.
    #[track_caller]
    pub fn data(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.json());
        self.json()["outputs"][0]["data"].take()
    }

    pub fn binary(&self) -> &[u8] {
        &self.body[self.json_length.unwrap_or(self.body.len())..]
    }

    /// It has this status, and the protocol's body for an error with each of these in it.
    #[track_caller]
    pub fn assert_refused(&self, status: u16, parts: &[&str]) {
        let body = self.json();
        assert_eq!(self.status, status, "{body}");
        let message = body["error"].as_str().unwrap();
        assert!(
            parts.iter().all(|part| message.contains(part)),
            "expected {parts:?} in: {message}"
        );
    }
}
