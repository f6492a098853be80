//! What goes wrong around a recording, and must not harm it.

use std::collections::HashSet;
use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use flamewatch_protocol::{FromPage, Query, Request, encode};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tungstenite::Message;

use crate::dashboard::{Client, Dashboard};
use crate::sandbox::{FOLDED, Outcome, Process, SPIN, Sandbox, each, number, wait_for};

pub fn recording(sandbox: &Sandbox) -> Dashboard {
    let dashboard = Dashboard::start(sandbox, "a.folded");
    dashboard.send("POST /api/recorder/start", json!({"command": SPIN})).json();
    dashboard.wait_for_samples(0.0);
    dashboard
}

#[track_caller]
pub fn check_it_goes_on(dashboard: &Dashboard) {
    dashboard.wait_for_samples(number(&dashboard.report()["samples"]));
    assert_eq!(dashboard.status()["active"], true);
    assert_eq!(each(&dashboard.call("GET /api/profiles").json(), "name"), ["a.folded", "sh"]);
    assert_eq!(dashboard.call("GET /api/profiles/1/report").json()["weight"], 10);
}

fn crowd(sandbox: &Sandbox, threads: usize) -> Process {
    sandbox.compile("crowd");
    let crowd = sandbox.spawn("crowd", &mut sandbox.program(&["./crowd", &threads.to_string()]));
    assert_eq!(sandbox.line_of("crowd.out"), "ready");
    crowd
}

/// Sends the head of a request, whose `line` ends where the token can follow.
pub fn begin(dashboard: &Dashboard, line: &str, body_length: usize) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", dashboard.port)).unwrap();
    let head = format!("Host: localhost\r\nContent-Length: {body_length}\r\nConnection: close");
    write!(stream, "{line}token={} HTTP/1.1\r\n{head}\r\n\r\n", dashboard.token).unwrap();
    stream
}

#[test]
fn a_killed_target_ends_the_recording_with_all_that_it_had() {
    let sandbox = Sandbox::new();
    let dashboard = recording(&sandbox);
    let attached = sandbox.spawn("target", &mut sandbox.program(&SPIN));
    for pid in [number(&dashboard.status()["launched"]["pid"]) as u32, attached.pid()] {
        let seen = dashboard.wait_for_samples(10.0);
        kill(Pid::from_raw(pid as i32), Signal::SIGKILL).unwrap();
        let status = dashboard.connect().until("status", |status| status["active"] == false);
        assert!(number(&dashboard.report()["samples"]) >= seen);
        if pid != attached.pid() {
            assert_eq!(status["launched"]["signal"], "SIGKILL");
            dashboard.send("POST /api/recorder/start", json!({"pids": [attached.pid()]})).json();
        }
    }
}

#[test]
fn an_upload_that_is_cut_off_or_unreadable_opens_nothing_and_harms_nothing() {
    let sandbox = Sandbox::new();
    let dashboard = recording(&sandbox);
    sandbox.run("convert perf.txt -o a.flamewatch").succeeded();
    sandbox.run("convert perf.txt -o a.json").succeeded();
    sandbox.run("convert perf.txt -o a.pb.gz").succeeded();
    sandbox.shell("tar cf a.tar a.folded perf.txt; zip -q a.zip a.folded; gzip -k perf.txt");
    for name in ["a.folded", "a.flamewatch", "a.json", "a.pb.gz", "a.tar", "a.zip", "perf.txt.gz"] {
        let file = fs::read(sandbox.path(name)).unwrap();
        for sent in [file.len() / 2, file.len() - 1] {
            let mut upload = begin(&dashboard, "POST /api/profiles?", file.len());
            upload.write_all(&file[..sent]).unwrap();
            upload.shutdown(Shutdown::Write).unwrap();
            let mut answer = String::new();
            upload.read_to_string(&mut answer).unwrap();
            assert!(
                answer.contains("400") && answer.contains("upload was cut off"),
                "{name}: {answer}"
            );
        }
    }
    dashboard.upload("x", b"no profile").refused(400, "unknown format");
    dashboard.upload("x", b"PK\x03\x04 and no more").refused(400, "x: ");
    dashboard.upload("x", br#"{"traceEvents": [}"#).refused(400, "x: ");
    check_it_goes_on(&dashboard);
}

#[test]
fn a_save_that_fails_or_is_abandoned_harms_nothing() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.limited("-f 1", "--port 0 --no-open a.folded");
    let dashboard = Dashboard::of(&sandbox, command.env("FLAMEWATCH_KEEP_MB", "0"), "out");
    dashboard.send("POST /api/recorder/start", json!({"command": SPIN})).json();
    dashboard.wait_for_samples(0.0);
    let old = sandbox.old_profile("old.svg");
    let before = sandbox.shell("ls -A");
    for path in ["old.svg", "new.svg"] {
        dashboard.send("POST /api/recorder/dump", json!({"path": path})).refused(500, "Free some");
    }
    assert_eq!([sandbox.read("old.svg"), sandbox.shell("ls -A")], [old, before]);

    // More than the connection holds, so the export is still being written when its reader goes.
    let long: String = (0..4000).map(|id| format!("f{id:04000} 1\n")).collect();
    dashboard.send("POST /api/profiles", long).json();
    let mut download = begin(&dashboard, "GET /api/profiles/3/export?to=folded&", 0);
    download.read_exact(&mut [0; 1000]).unwrap();
    drop(download);
    dashboard.call("DELETE /api/profiles/3");
    check_it_goes_on(&dashboard);
}

#[test]
fn opposing_commands_from_two_tabs_leave_both_with_the_true_state() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    let target = sandbox.spawn("target", &mut sandbox.program(&SPIN));
    let start = json!({"type": "start", "pids": [target.pid()]});
    let [stop, pause, resume] = ["stop", "pause", "resume"].map(|kind| json!({"type": kind}));
    let mut tabs = [dashboard.connect(), dashboard.connect()];
    for pair in [[&start, &start], [&pause, &resume], [&stop, &pause], [&start, &stop]].repeat(3) {
        tabs.iter_mut().zip(pair).for_each(|(tab, command)| tab.send(command.clone()));
    }
    // A tab's commands run in order, so the refusal of one that is no command marks their end.
    let read_to_end = |tab: &mut Client, shown: &mut Value| {
        tab.send(json!({"type": "last"}));
        loop {
            match tab.next() {
                push if push["type"] == "status" => *shown = push,
                push if push["error"].as_str().is_some_and(|error| error.contains("last")) => break,
                push => assert!(!push["error"].to_string().contains("bug"), "{push}"),
            }
        }
    };
    let mut shown = [Value::Null, Value::Null];
    for index in [0, 1, 0] {
        read_to_end(&mut tabs[index], &mut shown[index]);
    }
    let state = |status: &Value| ["active", "paused", "profile"].map(|key| status[key].clone());
    let status = dashboard.status();
    assert_eq!([state(&shown[0]), state(&shown[1])], [state(&status), state(&status)]);
    let profiles = dashboard.call("GET /api/profiles").json();
    let live = each(&profiles, "live").into_iter().filter(|&live| live == true).count();
    assert_eq!(live, usize::from(status["active"] == true));
}

#[test]
fn twenty_clients_watch_while_one_asks_and_never_reads() {
    let sandbox = Sandbox::new();
    let dashboard = recording(&sandbox);
    let wide: String =
        (0..2000).map(|id| format!("t{id:0400} {id} 1.0: 1 cpu-clock:\n\t1 f (x)\n\n")).collect();
    let id = dashboard.send("POST /api/profiles", wide).json()["id"].clone();
    let mut deaf = dashboard.connect();
    // Each answer names every thread, so a few of them fill the socket.
    let query = Query::Summary { merge_kernel: false };
    let request =
        encode(&FromPage::Ask(Request { id: 1, profile: number(&id) as u32, query }.into()));
    (0..40).for_each(|_| deaf.0.send(Message::binary(request.clone())).unwrap());

    let mut clients: Vec<Client> = (0..19).map(|_| dashboard.connect()).collect();
    let generation = |profiles: &Value| number(&profiles[1]["generation"]);
    let goal = generation(&dashboard.call("GET /api/profiles").json()) + 10.0;
    for client in &mut clients {
        client.until("profiles", |push| generation(&push["profiles"]) >= goal);
    }
    clients[0].send(json!({"type": "pause"}));
    for client in &mut clients {
        client.until("status", |status| status["paused"] == true);
    }
    let unread = std::iter::repeat_with(|| deaf.0.read().unwrap()).find(Message::is_binary);
    assert!(unread.unwrap().len() > 800_000);
    dashboard.call("POST /api/recorder/resume").json();
    dashboard.call(&format!("DELETE /api/profiles/{id}"));
    check_it_goes_on(&dashboard);
}

#[test]
fn each_of_a_thousand_threads_is_recorded() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    let mut attached = crowd(&sandbox, 1000);
    for start in [json!({"pids": [attached.pid()]}), json!({"command": ["./crowd", "1000"]})] {
        dashboard.send("POST /api/recorder/start", start).json();
        wait_for("every thread", || {
            let report = dashboard.report();
            let names = each(&report["threads"], "name").into_iter().filter_map(Value::as_str);
            let names: HashSet<&str> = names.filter(|name| name.starts_with("crowd-")).collect();
            (names.len() == 1000 && report["functions"][0]["name"] == "keep_busy").then_some(())
        });
        dashboard.call("POST /api/recorder/stop").json();
    }
    assert!(attached.is_running());
}

#[test]
fn a_low_open_file_limit_is_named_when_it_is_too_low_and_else_does_no_harm() {
    let sandbox = Sandbox::new();
    let mut target = crowd(&sandbox, 1000);
    let attach = format!("record --no-ui --duration 0.5 -o out --pid {}", target.pid());
    let by_perf = format!("{attach} --sampler perf");
    Outcome::of(&mut sandbox.limited("-n 256", &by_perf)).exited(1, "open-file limit");
    Outcome::of(&mut sandbox.limited("-n 256", &attach)).exited(0, "256 are allowed");

    let mut command = sandbox.limited("-n 256", "--port 0 --no-open");
    let dashboard = Dashboard::of(&sandbox, &mut command, "out");
    let start = json!({"pids": [target.pid()]});
    let status = dashboard.send("POST /api/recorder/start", start).json();
    assert_eq!(status["settings"]["sampler"], "ptrace");
    dashboard.call("POST /api/recorder/stop").json();
    dashboard.send("POST /api/recorder/start", json!({"command": ["./crowd", "1000"]})).json();
    wait_for("names", || (dashboard.report()["functions"][0]["name"] == "keep_busy").then_some(()));
    assert_eq!(dashboard.send("POST /api/profiles", FOLDED).json()["id"], 3);
    assert!(target.is_running());
}

#[test]
fn a_hundred_starts_and_stops_leak_nothing() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.flamewatch("--port 0 --no-open");
    // So the allocator hands back what is freed, and resident memory shows what is still in use.
    command.env("MALLOC_ARENA_MAX", "1").env("MALLOC_MMAP_THRESHOLD_", "16384");
    let dashboard = Dashboard::of(&sandbox, &mut command, "out");
    let target = sandbox.spawn("target", &mut sandbox.program(&["sleep", "1000"]));
    let starts = [json!({"pids": [target.pid()]}), json!({"command": ["sleep", "1000"]})];
    let cycles = |count: usize| {
        for (index, mut start) in starts.iter().cloned().cycle().take(count).enumerate() {
            // Naming the sleeper's stack takes most of the time, so only every fifth has one.
            let has_stack = index % 5 == 0;
            if !has_stack {
                start["features"] = json!(["stackwalk", "children", "annotations", "counters"]);
            }
            let id = dashboard.send("POST /api/recorder/start", start).json()["profile"].clone();
            let blocked = format!("GET /api/profiles/{id}/report?metric=blocked");
            let is_named = || dashboard.call(&blocked).text().contains("nanosleep");
            wait_for("the sleeper's stack", || (!has_stack || is_named()).then_some(()));
            dashboard.call("POST /api/recorder/stop").json();
            dashboard.call("POST /api/recorder/terminate");
            dashboard.call(&format!("DELETE /api/profiles/{id}"));
        }
    };
    let proc = |name: &str| format!("/proc/{}/{name}", dashboard.process.pid());
    let files = || fs::read_dir(proc("fd")).unwrap().count();
    let threads = || fs::read_dir(proc("task")).unwrap().count();
    let kibibytes = || -> usize {
        let status = fs::read_to_string(proc("status")).unwrap();
        let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    // A recording's threads end a little after it, and closing a profile hands back what they freed.
    let settled_kibibytes = |most_files: usize, most_threads: usize| {
        wait_for("the files to close", || (files() <= most_files).then_some(()));
        wait_for("the threads to end", || (threads() <= most_threads).then_some(()));
        let id = dashboard.send("POST /api/profiles", FOLDED).json()["id"].clone();
        dashboard.call(&format!("DELETE /api/profiles/{id}"));
        kibibytes()
    };
    // A request has made the server start all that it keeps.
    dashboard.call("GET /api/profiles").json();
    let (idle_files, idle_threads) = (files(), threads());
    // Some memory is set up on a first use that can take dozens of cycles to come.
    cycles(100);
    let before = settled_kibibytes(idle_files, idle_threads);
    cycles(100);
    let after = settled_kibibytes(idle_files, idle_threads);
    assert!(after < before + 4096, "{before} KiB grew to {after} KiB");
}
