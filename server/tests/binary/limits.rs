//! No file and no client can use up the machine.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::dashboard::Dashboard;
use crate::faults::{begin, check_it_goes_on, recording};
use crate::sandbox::{Outcome, PATIENCE, Sandbox};

/// 3 KB, whose inline frames expand to many millions of stack rows.
const DEEP_INLINING: &[u8] = include_bytes!("deep-inlining.pb.gz");
const TWO_GIBIBYTES: &str = "-v 2097152";

/// All that the server sends before it closes the connection.
fn answer_of(mut connection: TcpStream) -> String {
    let mut answer = String::new();
    connection.set_read_timeout(Some(PATIENCE)).unwrap();
    if let Err(error) = connection.read_to_string(&mut answer) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
    answer
}

fn send_without_token(dashboard: &Dashboard, text: &str) -> TcpStream {
    let mut connection = TcpStream::connect(("127.0.0.1", dashboard.port)).unwrap();
    // The server may close it before all is sent.
    _ = connection.write_all(text.as_bytes());
    connection
}

fn peak_kibibytes(dashboard: &Dashboard) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", dashboard.process.pid()));
    let status = status.unwrap();
    status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn a_small_file_that_expands_without_end_is_refused_and_harms_no_recording() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("deep"), DEEP_INLINING).unwrap();
    Outcome::of(&mut sandbox.limited(TWO_GIBIBYTES, "report deep")).exited(1, "stack rows is over");
    let dashboard = recording(&sandbox);
    dashboard.upload("deep", DEEP_INLINING).refused(400, "stack rows is over");
    check_it_goes_on(&dashboard);
}

#[test]
fn an_export_that_would_grow_with_the_square_of_the_profile_is_refused() {
    let sandbox = Sandbox::new();
    let slice = |n: u32| json!({"ph": "X", "pid": 1, "tid": 1, "ts": n, "dur": 2 * (50_000 - n), "name": "step"});
    sandbox.write("nested", &json!(Vec::from_iter((0..50_000).map(slice))).to_string());
    for name in ["out.svg", "out.folded", "out.pb.gz"] {
        let mut convert = sandbox.limited(TWO_GIBIBYTES, &format!("convert nested -o {name}"));
        Outcome::of(&mut convert).exited(1, "over the limit of");
        assert!(!sandbox.path(name).exists());
    }
    sandbox.run("convert nested -o out.speedscope.json").succeeded();
}

#[test]
fn requests_without_the_token_hold_little_memory_and_are_closed() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "a.folded");
    let login = "POST /api/login HTTP/1.1\r\nHost: localhost\r\n";
    let unfinished = [
        String::new(),
        format!("{login}Content-Length: 900\r\n\r\n{{"),
        format!("{login}Content-Length: 2000000\r\n\r\n{}", " ".repeat(1_900_000)),
        format!("{login}Cookie: {}", "c".repeat(390_000)),
    ];
    let before = peak_kibibytes(&dashboard);
    let texts = unfinished.iter().cycle().take(200);
    let connections = Vec::from_iter(texts.map(|text| send_without_token(&dashboard, text)));
    assert_eq!(dashboard.call("GET /api/profiles/1/report").json()["weight"], 10);
    assert!(connections.into_iter().all(|connection| !answer_of(connection).contains("200 OK")));
    let growth = peak_kibibytes(&dashboard) - before;
    assert!(growth < 16 << 10, "it grew by {growth} KiB");
}

#[test]
fn stalled_uploads_hold_up_no_one_and_time_out() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "a.folded");
    let stall = |_| {
        let mut upload = begin(&dashboard, "POST /api/profiles?", 1000);
        upload.write_all(b"main;work 1\n").unwrap();
        upload
    };
    let stalled = Vec::from_iter((0..600).map(stall));
    assert_eq!(dashboard.call("GET /api/profiles/1/report").json()["weight"], 10);
    assert_eq!(dashboard.upload("next", b"main 1\n").json()["id"], 2);
    let threads = std::fs::read_dir(format!("/proc/{}/task", dashboard.process.pid())).unwrap();
    assert!(threads.count() < stalled.len());
    let last = stalled.last().unwrap();
    last.set_nonblocking(true).unwrap();
    assert!(last.peek(&mut [0]).is_err(), "the answers came only after the uploads had ended");
    last.set_nonblocking(false).unwrap();
    assert!(stalled.into_iter().all(|upload| answer_of(upload).contains("the upload stalled")));
}
