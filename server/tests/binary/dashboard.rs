//! A running dashboard, and plain clients for its routes and its socket.

use std::net::TcpStream;
use std::process::Command;

use serde_json::Value;
use tungstenite::{Message, WebSocket};
use ureq::http::{HeaderMap, Request};

use crate::sandbox::{PATIENCE, Process, Sandbox, number, wait_for};

pub struct Dashboard {
    pub process: Process,
    pub port: u16,
    pub token: String,
}

pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Dashboard {
    pub fn start(sandbox: &Sandbox, arguments: &str) -> Self {
        Self::of(
            sandbox,
            &mut sandbox.flamewatch(&format!("--port 0 --no-open {arguments}")),
            "out",
        )
    }

    /// The link must be the first line on `stream`, which is `out` or `err`.
    pub fn of(sandbox: &Sandbox, command: &mut Command, stream: &str) -> Self {
        let process = sandbox.spawn("dashboard", command);
        let link = sandbox.line_of(&format!("dashboard.{stream}"));
        let address = link.strip_prefix("http://127.0.0.1:").expect(&link);
        let (port, token) = address.split_once("/?token=").unwrap();
        Self { process, port: port.parse().unwrap(), token: token.into() }
    }

    /// `line` is a method and a path. No token is added.
    pub fn request(&self, line: &str, headers: &[(&str, &str)], body: &[u8]) -> Response {
        let (method, path) = line.split_once(' ').unwrap();
        let request =
            Request::builder().method(method).uri(format!("http://127.0.0.1:{}{path}", self.port));
        let request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent = config.timeout_global(Some(PATIENCE)).build().new_agent();
        let response = match method {
            "POST" => agent.run(request.body(body).unwrap()),
            _ => agent.run(request.body(()).unwrap()),
        };
        let (parts, mut body) = response.unwrap().into_parts();
        Response {
            status: parts.status.as_u16(),
            headers: parts.headers,
            body: body.read_to_vec().unwrap(),
        }
    }

    pub fn send(&self, line: &str, body: impl ToString) -> Response {
        let authorization = format!("Bearer {}", self.token);
        self.request(line, &[("Authorization", &authorization)], body.to_string().as_bytes())
    }

    pub fn upload(&self, name: &str, bytes: &[u8]) -> Response {
        self.request(&format!("POST /api/profiles?name={name}&token={}", self.token), &[], bytes)
    }

    pub fn call(&self, line: &str) -> Response {
        self.send(line, "")
    }

    pub fn status(&self) -> Value {
        self.call("GET /api/recorder").json()
    }

    /// Of the recording.
    pub fn report(&self) -> Value {
        let id = wait_for("a recording", || self.status()["profile"].as_u64());
        self.call(&format!("GET /api/profiles/{id}/report?top=0")).json()
    }

    pub fn wait_for_samples(&self, above: f64) -> f64 {
        wait_for("samples", || {
            Some(number(&self.report()["samples"])).filter(|&count| count > above)
        })
    }

    pub fn connect(&self) -> Client {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let url = format!("ws://127.0.0.1:{}/ws?token={}", self.port, self.token);
        Client(tungstenite::client(url, stream).unwrap().0)
    }
}

impl Response {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    #[track_caller]
    pub fn refused(&self, status: u16, words: &str) {
        let refusal: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let has_words = refusal["error"].as_str().is_some_and(|error| error.contains(words));
        assert!(self.status == status && has_words, "{}: {}", self.status, self.text());
    }
}

pub struct Client(pub WebSocket<TcpStream>);

impl Client {
    pub fn send(&mut self, command: Value) {
        self.0.send(Message::text(command.to_string())).unwrap();
    }

    pub fn next(&mut self) -> Value {
        serde_json::from_str(self.0.read().unwrap().to_text().unwrap()).unwrap()
    }

    /// Passes over other pushes.
    pub fn until(&mut self, kind: &str, fits: impl Fn(&Value) -> bool) -> Value {
        let start = std::time::Instant::now();
        loop {
            let push = self.next();
            if push["type"] == kind && fits(&push) {
                return push;
            }
            assert!(push["type"] != "error" && start.elapsed() < PATIENCE, "{push}");
        }
    }
}

#[test]
fn files_of_one_name_are_told_apart_by_their_folders() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir -p x/before x/after; cp a.folded x/before/run; cp a.folded x/after/run");
    let dashboard = Dashboard::start(&sandbox, "x/before/run x/after/run ./a.folded ./a.folded");
    let open = dashboard.call("GET /api/profiles").json();
    let names = crate::sandbox::each(&open, "name");
    assert_eq!(names, ["before/run", "after/run", "a.folded", "a.folded (2)"]);
}
