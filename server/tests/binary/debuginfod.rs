//! Fetching debug files and source, from elfutils' server and from servers that misbehave.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use serde_json::{Value, json};

use crate::dashboard::Dashboard;
use crate::sandbox::{Outcome, Sandbox, each, wait_for};
use crate::source::{function_named, source};

const SPLIT: &str = include_str!("../../../e2e/workloads/split.c");
const BUILD_ID: &str = "000102030405060708090a0b0c0d0e0f10111213";
const RECORD: &str = "record --no-ui -o out --duration 0.5 --pid";

/// Answers 404 to what it lacks, or never if it `hangs`.
struct Mock {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    fn start(files: &[(&str, Vec<u8>)], hangs: bool) -> Self {
        let path = |end| format!("/buildid/{BUILD_ID}/{end}");
        let files: HashMap<_, _> =
            files.iter().map(|(end, body)| (path(end), body.clone())).collect();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let mock = Self { url, requests: Arc::default() };
        let (requests, mut held) = (mock.requests.clone(), Vec::new());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else {
                    continue;
                };
                requests.lock().unwrap().push(path.into());
                let (status, body) = files.get(path).map_or((404, &[][..]), |body| (200, body));
                if hangs && status == 404 {
                    held.push(stream);
                    continue;
                }
                let head = format!(
                    "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                    body.len()
                );
                _ = stream.write_all(&[head.as_bytes(), body].concat());
            }
        });
        mock
    }

    fn serving(sandbox: &Sandbox) -> Self {
        let source = format!("source{}", sandbox.path("split.c").display());
        let debug_file = fs::read(sandbox.path("served/split")).unwrap();
        Self::start(&[("debuginfo", debug_file), (&source, SPLIT.into())], false)
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

/// `split` is stripped, `served/split` is not, and `out` is a recording of the first.
fn recorded() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("split.c", SPLIT);
    let flags = format!("-O2 -g -pthread -Wl,--build-id=0x{BUILD_ID}");
    sandbox.shell(&format!(
        "mkdir served; cc {flags} split.c -o served/split; strip served/split -o split"
    ));
    let split = sandbox.spawn("split", &mut sandbox.program(&["./split", "1000000"]));
    sandbox.run(&format!("{RECORD} {}", split.pid())).exited(0, "in split");
    sandbox
}

fn asking(sandbox: &Sandbox, servers: &[&Mock], arguments: &str) -> Command {
    let urls: Vec<&str> = servers.iter().map(|server| server.url.as_str()).collect();
    let mut command = sandbox.flamewatch(arguments);
    command.env("DEBUGINFOD_URLS", urls.join(" ")).env("HOME", sandbox.path(""));
    command
}

fn is_named(report: &Value) -> bool {
    each(&report["functions"], "name").contains(&&json!("phase_sixty"))
}

#[test]
fn elfutils_server_gives_names_and_its_client_reads_our_cache() {
    let sandbox = recorded();
    let can_run = "command -v debuginfod && unshare -rn ip link set lo up";
    if Outcome::of(&mut sandbox.program(&["sh", "-c", can_run])).code != Some(0) {
        assert!(std::env::var_os("CI").is_none(), "this fails: {can_run}");
        return eprintln!("skipped: it needs debuginfod, ip and a network namespace");
    }
    // The server listens on every address, so it gets a network with nothing but loopback.
    let script = format!(
        "ip link set lo up; rm split
         debuginfod --port 8002 --database :memory: --scan-file-dir served > log 2>&1 &
         trap \"kill $!\" EXIT; export DEBUGINFOD_URLS=http://127.0.0.1:8002
         for try in $(seq 900); do
             DEBUGINFOD_CACHE_PATH=$PWD/probe$try debuginfod-find debuginfo {BUILD_ID} >&2 && break
             sleep 0.1
         done
         {} report --json --debuginfod out",
        sandbox.binary.display()
    );
    sandbox.write("script", &script);
    assert!(is_named(&serde_json::from_str(&sandbox.shell("unshare -rn sh -e script")).unwrap()));
    for kind in ["debuginfo", "executable"] {
        let find = format!("DEBUGINFOD_URLS=file:///nowhere debuginfod-find {kind} {BUILD_ID}");
        sandbox.shell(&format!("cmp served/split \"$({find})\""));
    }
}

#[test]
fn nothing_is_sent_unasked_and_the_hottest_library_comes_first() {
    let sandbox = recorded();
    let server = Mock::serving(&sandbox);
    let run = |arguments| Outcome::of(&mut asking(&sandbox, &[&server], arguments));
    assert!(!is_named(&run("report --json out").json()));
    assert_eq!(server.requests(), [""; 0]);
    sandbox.run("report --debuginfod out").exited(2, "DEBUGINFOD_URLS");

    run("convert --debuginfod out -o named.folded").exited(0, "Fetched the debug files of split");
    assert!(sandbox.read("named.folded").contains("phase_sixty"));
    assert_eq!(server.requests()[0], format!("/buildid/{BUILD_ID}/debuginfo"));
    let sent = server.requests();
    assert!(is_named(&run("report --json out").json()));
    assert_eq!(server.requests(), sent);
}

/// Distributions export many functions by name, and move what debug files share into one more.
#[test]
fn a_cached_file_gives_named_functions_their_lines_even_without_its_shared_part() {
    let sandbox = recorded();
    sandbox.shell(
        "strip --keep-symbol=phase_sixty served/split -o named; cp served/split twin
         dwz -m shared -M /nowhere/shared served/split twin",
    );
    let split = sandbox.spawn("named", &mut sandbox.program(&["./named", "1000000"]));
    sandbox.run(&format!("{RECORD} {}", split.pid())).succeeded();
    let file_of_hottest = |report: Value| report["functions"][0]["file"].clone();
    assert_eq!(file_of_hottest(sandbox.report("out")), Value::Null);

    let server = Mock::serving(&sandbox);
    let run = |arguments| Outcome::of(&mut asking(&sandbox, &[&server], arguments));
    run("report --debuginfod out").exited(0, "Fetched the debug files of named");
    let source = json!(sandbox.path("split.c"));
    assert_eq!(file_of_hottest(run("report --json out").json()), source);

    let shared = sandbox.shell("readelf -n shared | awk '/Build ID/ { printf $3 }'");
    assert!(server.requests().contains(&format!("/buildid/{shared}/debuginfo")));
}

#[test]
fn a_wrong_a_huge_and_a_missing_answer_are_refused() {
    let sandbox = recorded();
    let wrong = Mock::start(&[("debuginfo", fs::read("/bin/true").unwrap())], false);
    for (server, (variable, value), cause) in [
        (wrong, ("LANG", "C"), "sent a file of another build"),
        (Mock::serving(&sandbox), ("DEBUGINFOD_MAXSIZE", "1000"), "more than 1000 bytes"),
        (Mock::start(&[], true), ("DEBUGINFOD_TIMEOUT", "1"), "stalled for 1 s"),
    ] {
        let mut command = asking(&sandbox, &[&server], "report --json --debuginfod out");
        let outcome = Outcome::of(command.env(variable, value));
        assert!(outcome.stderr.contains(cause), "{}", outcome.stderr);
        assert!(!is_named(&outcome.json()));
        assert!(!sandbox.path(&format!(".cache/debuginfod_client/{BUILD_ID}/debuginfo")).exists());
    }
}

#[test]
fn a_live_recording_gets_names_and_source_while_another_server_hangs() {
    let sandbox = recorded();
    let (hanging, server) = (Mock::start(&[], true), Mock::serving(&sandbox));
    fs::remove_file(sandbox.path("split.c")).unwrap();
    let split = sandbox.spawn("split", &mut sandbox.program(&["./split", "1000000"]));
    let arguments = format!("record --port 0 --no-open --debuginfod -o live --pid {}", split.pid());
    let mut command = asking(&sandbox, &[&hanging, &server], &arguments);
    let mut dashboard = Dashboard::of(&sandbox, command.env("DEBUGINFOD_TIMEOUT", "3600"), "err");
    wait_for("names", || is_named(&dashboard.report()).then_some(()));
    let (id, _) = function_named(&dashboard, "phase_sixty").unwrap();
    assert_eq!(source(&dashboard, id)["text"], SPLIT);

    wait_for("the exit", || {
        dashboard.process.signal(nix::sys::signal::SIGTERM);
        (!dashboard.process.is_running()).then_some(())
    });
    let saved = sandbox.report("live");
    assert!(is_named(&saved) && !saved["functions"][0]["name"].to_string().contains("split+"));
}
