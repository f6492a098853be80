//! The recorder's routes, `ctl` and `doctor`.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::dashboard::Dashboard;
use crate::sandbox::{Outcome, SPIN, Sandbox, each, exists, number, wait_for};

#[test]
fn calls_that_make_no_sense_now_get_409() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    for action in ["stop", "pause", "resume", "terminate", "marker", "dump"] {
        let body = json!({"name": "x", "path": "x"});
        dashboard.send(&format!("POST /api/recorder/{action}"), body).refused(409, "");
    }
    dashboard.call("GET /api/recorder/profile").refused(409, "no recording");
    dashboard.call("GET /api/recorder/libraries").refused(409, "no recording");

    let start = || dashboard.send("POST /api/recorder/start", json!({"command": ["sleep", "600"]}));
    assert_eq!(start().json()["profile"], 1);
    start().refused(409, "already running");
    dashboard.call("DELETE /api/profiles/1").refused(409, "Stop the recording");
    for _twice in 0..2 {
        assert_eq!(dashboard.call("POST /api/recorder/pause").json()["paused"], true);
    }
    assert_eq!(dashboard.call("POST /api/recorder/stop").json()["active"], false);
    assert_eq!(dashboard.call("DELETE /api/profiles/1").status, 204);
    assert_eq!(dashboard.status()["profile"], Value::Null);
}

#[test]
fn a_bad_start_says_why_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "a.folded");
    let cases = [
        (json!({}), "exactly one"),
        (json!({"command": ["true"], "demo": true}), "exactly one"),
        (json!({"command": ["no-such-program"]}), "no-such-program"),
        (json!({"command": ["true"], "cwd": "no-such-folder"}), "no-such-folder"),
        (json!({"pids": [2_000_000_000]}), "2000000000"),
        (json!({"command": ["true"], "interval_ms": -1}), "interval"),
        (json!({"command": ["true"], "entries": 0}), "entry"),
        (json!({"command": ["true"], "features": ["wings"]}), "stackwalk"),
    ];
    for (start, words) in cases {
        dashboard.send("POST /api/recorder/start", start).refused(400, words);
    }
    assert_eq!(dashboard.status()["active"], false);
    assert_eq!(each(&dashboard.call("GET /api/profiles").json(), "name"), ["a.folded"]);
}

#[test]
fn the_status_shows_the_settings_and_the_ring() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    let mut settings =
        json!({"entries": 50, "interval_ms": 2.0, "features": ["stackwalk"], "threads": ["SH"]});
    let mut start = settings.clone();
    start["command"] = json!(SPIN);
    let started = dashboard.send("POST /api/recorder/start", start).json();
    settings["sampler"] = started["settings"]["sampler"].clone();
    settings["time_calls"] = json!([]);
    assert_eq!(started["settings"], settings);
    assert!(started["features"].as_array().unwrap().contains(&json!("children")));
    wait_for("the ring to wrap", || {
        (number(&dashboard.status()["buffer"]["generation"]) > 1.0).then_some(())
    });
    let stopped = dashboard.call("POST /api/recorder/stop").json();
    assert_eq!((&stopped["settings"], &stopped["buffer"]["size"]), (&settings, &json!(50)));
    assert!(number(&stopped["elapsed_ms"]) > number(&started["elapsed_ms"]));
    assert!((1.0..=50.0).contains(&number(&dashboard.report()["samples"])));
}

#[test]
fn the_profile_so_far_shares_the_clock_of_the_status() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    dashboard
        .send("POST /api/recorder/start", json!({"command": SPIN, "features": ["stackwalk"]}))
        .json();
    let samples = |query: &str| {
        sandbox.write(
            "so-far.json",
            &dashboard.call(&format!("GET /api/recorder/profile{query}")).json().to_string(),
        );
        number(&sandbox.report("so-far.json")["samples"])
    };
    dashboard.wait_for_samples(50.0);
    let paused_at = dashboard.call("POST /api/recorder/pause").json()["elapsed_ms"].clone();
    let before = samples("");
    dashboard.call("POST /api/recorder/resume").json();
    dashboard.wait_for_samples(before + 50.0);
    dashboard.call("POST /api/recorder/stop").json();
    assert_eq!(samples(&format!("?since={paused_at}")), samples("") - before);
    dashboard.call("GET /api/recorder/profile?since=NaN").refused(400, "since");
}

#[test]
fn a_listed_process_is_attached_to_and_outlives_flamewatch() {
    let sandbox = Sandbox::new();
    let mut target = sandbox.spawn("target", &mut sandbox.program(&SPIN));
    let dashboard = Dashboard::start(&sandbox, "");
    let processes = dashboard.call("GET /api/processes").json();
    let listed = processes
        .as_array()
        .unwrap()
        .iter()
        .find(|process| process["pid"] == target.pid())
        .unwrap();
    assert_eq!((&listed["command"], &listed["refusal"]), (&json!(SPIN.join(" ")), &Value::Null));
    dashboard.send("POST /api/recorder/start", json!({"pids": [target.pid()]})).json();
    dashboard.wait_for_samples(10.0);
    assert_eq!(each(&dashboard.call("GET /api/profiles").json(), "name"), ["sh"]);

    let libraries = dashboard.call("GET /api/recorder/libraries").json();
    let is_libc = |library: &&Value| library["name"].as_str().unwrap().starts_with("libc.");
    let libc = libraries.as_array().unwrap().iter().find(is_libc).unwrap();
    assert!(
        libc["pid"] == target.pid()
            && libc["build_id"] != ""
            && number(&libc["start"]) < number(&libc["end"])
    );
    drop(dashboard);
    assert!(target.is_running());
}

#[test]
fn quitting_ends_every_launched_program() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    let start =
        || dashboard.send("POST /api/recorder/start", json!({"command": ["sleep", "600"]})).json();
    let first = start();
    dashboard.call("POST /api/recorder/stop").json();
    let pids = [first, start()].map(|status| status["launched"]["pid"].clone());
    assert!(pids.iter().all(exists));
    drop(dashboard);
    assert!(!pids.iter().any(exists));
}

#[test]
fn the_demo_shows_named_threads_at_their_work() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    dashboard.send("POST /api/recorder/start", json!({"demo": true})).json();
    dashboard
        .connect()
        .until("output", |push| push["text"].as_str().unwrap().contains("shop is open"));
    let expected = ["pictures", "catalogue", "checkout", "accounts", "journal"];
    let functions = ["draw_scene", "load_products", "take_orders", "write_and_verify"];
    wait_for("the demo's threads and functions", || {
        let report = dashboard.report();
        let has = |list: &str, name: &str| {
            each(&report[list], "name").iter().any(|found| found.as_str().unwrap().ends_with(name))
        };
        (expected.iter().all(|name| has("threads", name))
            && functions.iter().all(|name| has("functions", name))
            && has("categories", "Graphics")
            && ["slices", "markers"].iter().all(|kind| report[kind] != 0))
        .then_some(())
    });
}

#[test]
fn ctl_drives_a_whole_recording() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    let started = Outcome::of(sandbox.flamewatch("ctl start --rate 500 --").args(SPIN)).json();
    assert_eq!(started["settings"]["interval_ms"], 2.0);
    dashboard.wait_for_samples(5.0);
    sandbox.run("ctl marker checkpoint").succeeded();
    assert_eq!(sandbox.run("ctl pause").json()["paused"], true);
    assert_eq!(sandbox.run("ctl status").json()["paused"], true);
    assert_eq!(sandbox.run("ctl resume").json()["paused"], false);
    sandbox.run("ctl dump so-far.flamewatch").succeeded();
    let report = sandbox.report("so-far.flamewatch");
    assert!(report["markers"] == 1 && number(&report["samples"]) > 5.0, "{report}");
    sandbox.run("ctl dump no-such-folder/x").exited(1, "Cannot write");
    assert_eq!(sandbox.run("ctl stop").json()["active"], false);
    sandbox.run("ctl stop").exited(1, "Nothing is being recorded");
    sandbox.run("ctl dump after.folded").succeeded();
    assert_eq!(sandbox.report("after.folded")["format"], "folded");
}

#[test]
fn ctl_finds_the_newest_dashboard_that_still_runs() {
    let sandbox = Sandbox::new();
    let older = Dashboard::start(&sandbox, "");
    older.send("POST /api/recorder/start", json!({"command": ["sleep", "600"]})).json();
    let mut newer = Dashboard::start(&sandbox, "");
    assert_eq!(sandbox.run("ctl status").json()["active"], false);
    assert_eq!(sandbox.run(&format!("ctl status --port {}", older.port)).json()["active"], true);
    newer.process.signal(Signal::SIGKILL);
    newer.process.wait();
    assert_eq!(sandbox.run("ctl status").json()["active"], true);
    sandbox.run(&format!("ctl --port {} status", newer.port)).exited(1, "No dashboard");
}

#[test]
fn doctor_and_the_page_say_what_is_lost_without_perf_events() {
    let sandbox = Sandbox::new();
    sandbox.compile("no-perf");
    let no_perf = |arguments: &[&str]| {
        let mut command = sandbox.program(&["./no-perf", sandbox.binary.to_str().unwrap()]);
        command.args(arguments);
        command
    };
    let text = Outcome::of(&mut no_perf(&["doctor"])).succeeded();
    assert!(text.starts_with("Sampler  ptrace") && text.contains("no  kernel"), "{text}");
    assert!(text.contains(" annotations  The labels"), "{text}");
    let dashboard = Dashboard::of(&sandbox, &mut no_perf(&["--port", "0", "--no-open"]), "out");
    let capabilities = dashboard.call("GET /api/capabilities").json();
    assert_eq!(
        (&capabilities["sampler"], &capabilities["limits"][0]["severe"]),
        (&json!("ptrace"), &json!(true))
    );
    assert!(each(&capabilities["exports"], "name").contains(&&json!("flamewatch")));
    Outcome::of(&mut no_perf(&["record", "--no-ui", "true"])).exited(0, "samples with ptrace");
    Outcome::of(&mut no_perf(&["record", "--no-ui", "--sampler", "perf", "true"])).exited(1, "erf");
}
