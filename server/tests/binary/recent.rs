//! Recordings that were never saved are kept in the user's data folder.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::dashboard::Dashboard;
use crate::sandbox::{BUSY, Outcome, SPIN, Sandbox, each, number, wait_for};

const FOLDER: &str = "data/flamewatch/recordings";

fn kept_files(sandbox: &Sandbox) -> Vec<PathBuf> {
    let paths =
        fs::read_dir(sandbox.path(FOLDER)).into_iter().flatten().map(|it| it.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|end| end == "flamewatch")).collect()
}

fn samples_kept(sandbox: &Sandbox, above: f64) -> f64 {
    wait_for("a kept recording", || {
        let report =
            sandbox.run(&format!("report --json {}", kept_files(sandbox).pop()?.display()));
        let report: Value = serde_json::from_str(&report.stdout).ok()?;
        report["samples"].as_f64().filter(|&count| count > above)
    })
}

fn listed(dashboard: &Dashboard) -> Value {
    dashboard.call("GET /api/recent").json()["recordings"].clone()
}

/// The report of the only kept recording.
fn reopen(dashboard: &Dashboard) -> Value {
    let listed = listed(dashboard);
    assert_eq!(each(&listed, "name"), ["sh"]);
    let open = format!("POST /api/recent/{}/open", listed[0]["id"].as_str().unwrap());
    let id = dashboard.call(&open).json()["id"].clone();
    assert_eq!(dashboard.call(&open).json()["id"], id, "it opens once");
    dashboard.call(&format!("GET /api/profiles/{id}/report")).json()
}

#[test]
fn a_recording_survives_a_quit_whole_and_private_until_it_is_deleted() {
    let sandbox = Sandbox::new();
    let mut first = Dashboard::start(&sandbox, "");
    first.send("POST /api/recorder/start", json!({"command": SPIN})).json();
    let seen = first.wait_for_samples(10.0);
    first.process.signal(Signal::SIGINT);
    first.process.wait();
    let file = kept_files(&sandbox).pop().unwrap();
    assert!(sandbox.read("dashboard.err").contains(file.to_str().unwrap()));
    let mode = |path: &PathBuf| fs::metadata(path).unwrap().mode() & 0o777;
    assert_eq!([mode(&file), mode(&sandbox.path(FOLDER))], [0o600, 0o700]);

    let second = Dashboard::start(&sandbox, "");
    let report = reopen(&second);
    assert!(number(&report["samples"]) >= seen);
    assert!(!each(&report["warnings"], "kind").contains(&&json!("cut_off")));
    sandbox.write("outside.1.flamewatch", "precious");
    second.call("DELETE /api/recent/..%2F..%2F..%2Foutside.1").refused(404, "no longer kept");
    let delete = format!("DELETE /api/recent/{}", listed(&second)[0]["id"].as_str().unwrap());
    assert_eq!(second.call(&delete).status, 204);
    assert!(!file.exists() && sandbox.path("outside.1.flamewatch").exists());
}

#[test]
fn a_recording_or_a_ring_survives_a_crash_and_is_not_listed_before() {
    for entries in [None, Some(200)] {
        let sandbox = Sandbox::new();
        let target = sandbox.spawn("target", &mut sandbox.program(&SPIN));
        let (mut first, second) = (Dashboard::start(&sandbox, ""), Dashboard::start(&sandbox, ""));
        let start = json!({"pids": [target.pid()], "entries": entries});
        first.send("POST /api/recorder/start", start).json();
        let mut kept = samples_kept(&sandbox, 10.0);
        if entries.is_none() {
            kept = samples_kept(&sandbox, kept);
        }
        assert_eq!(listed(&second), json!([]));
        first.process.signal(Signal::SIGKILL);
        first.process.wait();
        let samples = number(&reopen(&second)["samples"]);
        assert!(entries.map_or(samples >= kept, |most| (1.0..=most.into()).contains(&samples)));
    }
}

#[test]
fn a_copy_stands_in_for_the_file_of_o_only_until_that_is_written() {
    let sandbox = Sandbox::new();
    let record = |output: &str| {
        let mut command = sandbox.flamewatch(&format!("record --no-ui -o {output}"));
        sandbox.spawn("record", command.args(SPIN))
    };
    let mut recorder = record("out.folded");
    samples_kept(&sandbox, 0.0);
    recorder.signal(Signal::SIGINT);
    recorder.wait();
    assert!(
        kept_files(&sandbox).is_empty() && number(&sandbox.report("out.folded")["weight"]) > 0.0
    );

    let busy = ["sh", "-c", "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done"];
    Outcome::of(sandbox.flamewatch("record --no-ui -o /dev/full").args(busy))
        .exited(1, "is kept as");
    samples_kept(&sandbox, 0.0);
}

#[test]
fn the_oldest_recordings_make_way_and_other_files_stay() {
    let sandbox = Sandbox::new();
    let script = format!(
        "mkdir -p {FOLDER}; cd {FOLDER}; truncate -s 600K old.1.flamewatch newer.2.flamewatch \
         mine.flamewatch; touch -d yesterday .flamewatch-draft"
    );
    assert!(sandbox.program(&["sh", "-c", &script]).status().unwrap().success());
    let mut command = sandbox.flamewatch("--port 0 --no-open");
    let dashboard = Dashboard::of(&sandbox, command.env("FLAMEWATCH_KEEP_MB", "1"), "out");
    dashboard.send("POST /api/recorder/start", json!({"command": SPIN})).json();
    dashboard.wait_for_samples(0.0);
    dashboard.call("POST /api/recorder/stop").json();
    assert_eq!(each(&listed(&dashboard), "name"), ["sh", "newer"]);
    let exists = |name| sandbox.path(FOLDER).join(name).exists();
    assert!(exists("mine.flamewatch") && !exists(".flamewatch-draft"));
}

fn record_briefly(dashboard: &Dashboard) -> Value {
    dashboard.send("POST /api/recorder/start", json!({"command": SPIN})).json();
    dashboard.wait_for_samples(0.0);
    dashboard.call("POST /api/recorder/stop").json()["profile"].clone()
}

fn start_with_limit(sandbox: &Sandbox, mebibytes: &str) -> Dashboard {
    let mut command = sandbox.flamewatch("--port 0 --no-open");
    Dashboard::of(sandbox, command.env("FLAMEWATCH_KEEP_MB", mebibytes), "out")
}

#[test]
fn recordings_make_way_only_for_size_and_the_empty_ones_first() {
    let sandbox = Sandbox::new();
    Outcome::of(sandbox.flamewatch("record --no-ui -o real sh -c").arg(BUSY)).succeeded();
    sandbox.run("record --no-ui -o empty true").succeeded();
    let count = 2 * (1 << 20) / fs::metadata(sandbox.path("empty")).unwrap().len();
    sandbox.shell(&format!("mkdir -p {FOLDER}; cp real {FOLDER}/real.1.flamewatch"));
    for number in 2..count {
        let copy = sandbox.path(&format!("{FOLDER}/true.{number}.flamewatch"));
        fs::hard_link(sandbox.path("empty"), copy).unwrap();
    }
    let roomy = start_with_limit(&sandbox, "100");
    record_briefly(&roomy);
    assert!(count > 102 && kept_files(&sandbox).len() as u64 == count);
    drop(roomy);

    let tight = start_with_limit(&sandbox, "1");
    record_briefly(&tight);
    let sizes = kept_files(&sandbox).into_iter().map(|path| fs::metadata(path).unwrap().len());
    assert!(sizes.sum::<u64>() <= 1 << 20);
    assert!(each(&listed(&tight), "name").contains(&&json!("real")));
    assert!(!sandbox.read("dashboard.err").contains("warning"));
}

#[test]
fn the_page_is_warned_before_a_kept_recording_makes_way() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("mkdir -p {FOLDER}; truncate -s 850K {FOLDER}/nightly.1.flamewatch"));
    let dashboard = start_with_limit(&sandbox, "1");
    let warning = dashboard.call("GET /api/recent").json()["warning"].clone();
    assert!(warning.as_str().unwrap().contains("starting with nightly"));
    let mut page = dashboard.connect();
    page.until("status", |_| true);
    record_briefly(&dashboard);
    page.until("error", |push| push["error"] == warning);
    assert!(each(&listed(&dashboard), "name").contains(&&json!("nightly")));
}

#[test]
fn a_recording_with_no_copy_on_the_disk_is_known_until_it_is_saved() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "a.folded");
    let only_in_memory = || dashboard.call("GET /api/recent").json()["only_in_memory"].clone();
    let id = record_briefly(&dashboard);
    assert_eq!(only_in_memory(), json!([]));
    fs::remove_file(kept_files(&sandbox).pop().unwrap()).unwrap();
    for (to, expected) in [("svg", json!([id])), ("flamewatch", json!([]))] {
        let saved = dashboard.send(&format!("POST /api/profiles/{id}/export"), json!({"to": to}));
        assert_eq!((saved.status, only_in_memory()), (200, expected));
    }
    sandbox.shell(&format!("chmod 500 {FOLDER}"));
    let id = record_briefly(&dashboard);
    assert_eq!(only_in_memory(), json!([id]));
}

#[test]
fn a_limit_of_zero_keeps_nothing_and_a_wrong_one_is_named() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.flamewatch("--port 0 --no-open");
    Outcome::of(command.env("FLAMEWATCH_KEEP_MB", "1G")).exited(2, "FLAMEWATCH_KEEP_MB");
    let dashboard = Dashboard::of(&sandbox, command.env("FLAMEWATCH_KEEP_MB", "0"), "out");
    dashboard.send("POST /api/recorder/start", json!({"command": SPIN})).json();
    dashboard.wait_for_samples(0.0);
    dashboard.call("POST /api/recorder/stop").json();
    assert!(!sandbox.path("data").exists());
}

#[test]
fn a_disk_that_fills_is_reported_and_the_recording_goes_on() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.limited("-f 4", "--port 0 --no-open");
    let dashboard = Dashboard::of(&sandbox, &mut command, "out");
    dashboard.send("POST /api/recorder/start", json!({"command": SPIN})).json();
    let trouble = || dashboard.call("GET /api/recent").json()["trouble"].as_str().map(String::from);
    assert!(wait_for("the trouble", trouble).contains("Save it before you quit"));
    dashboard.wait_for_samples(number(&dashboard.report()["samples"]));
}
