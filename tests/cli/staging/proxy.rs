//! A proxy in front of the real API server, at which a test decides what becomes of each request.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use serde_json::json;

use super::Staging;
use crate::background::Background;

pub struct Exchange<'a> {
    /// The method and the path.
    pub line: String,
    request: Vec<u8>,
    client: TcpStream,
    upstream: &'a str,
}

impl Exchange<'_> {
    pub fn is_write(&self) -> bool {
        !self.line.starts_with("GET") && !self.line.contains("dryRun") && !self.line.contains("reviews")
    }

    pub fn is_watch(&self) -> bool {
        self.line.contains("watch=true")
    }

    /// Returns once the server has acted on the request, with the answer still to be read.
    pub fn send(&self) -> TcpStream {
        send(self.upstream, &self.request)
    }

    /// Hangs up, and returns what sends the request later.
    pub fn postpone(self) -> Box<dyn FnOnce() + Send> {
        let (upstream, request) = (self.upstream.to_owned(), self.request);
        Box::new(move || drop(send(&upstream, &request)))
    }

    /// Passes on at most `limit` bytes of the answer, and hangs up.
    pub fn relay(mut self, answer: TcpStream, limit: u64) {
        let _ = io::copy(&mut answer.take(limit), &mut self.client);
    }

    pub fn pass(self) {
        let answer = self.send();
        self.relay(answer, u64::MAX);
    }

    /// With a `Status`, as the server would.
    pub fn answer(self, code: u16) {
        let body = json!({ "kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": "made up by the proxy" });
        self.answer_with(code, "Content-Type: application/json", &body.to_string());
    }

    pub fn answer_with(mut self, code: u16, header: &str, body: &str) {
        let head = format!("HTTP/1.1 {code} No\r\n{header}\r\nConnection: close");
        let _ = write!(self.client, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    }
}

/// `kubectl proxy` does the TLS and the authentication, so that ours can read what passes.
pub struct Gateway {
    _kubectl: Background,
    address: String,
}

impl Gateway {
    pub fn start(staging: &Staging) -> Self {
        let mut command = staging.program("kubectl");

        command.args(["proxy", "--port=0"]);
        let mut kubectl = Background::start_quietly(command);
        Self { address: kubectl.await_line("Starting to serve on "), _kubectl: kubectl }
    }

    /// Starts a proxy, and writes `proxied.json`, a kubeconfig that leads through it.
    pub fn route(&self, staging: &Staging, decide: impl Fn(Exchange) + Send + Sync + 'static) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut config = staging.project.json("admin.json");
        config["clusters"][0]["cluster"] = json!({ "server": format!("http://{}", listener.local_addr().unwrap()) });
        config["users"][0]["user"] = json!({});
        staging.project.write("proxied.json", config.to_string());
        let shared = Arc::new((self.address.clone(), decide));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || read(client, &shared.0).map(&shared.1));
            }
        });
    }
}

fn send(upstream: &str, request: &[u8]) -> TcpStream {
    let mut server = TcpStream::connect(upstream).unwrap();
    server.write_all(request).unwrap();
    let _ = server.peek(&mut [0]);
    server
}

/// One request to a connection.
fn read(client: TcpStream, upstream: &str) -> Option<Exchange<'_>> {
    let mut reader = BufReader::new(client.try_clone().ok()?);
    let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    let request = [format!("{}\r\nconnection: close\r\n\r\n", head.join("\r\n")).into_bytes(), body].concat();
    Some(Exchange { line: head.first()?.clone(), request, client, upstream })
}
