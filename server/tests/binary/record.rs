//! `flamewatch record`.

use std::io::Write;
use std::process::Stdio;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::dashboard::Dashboard;
use crate::sandbox::{Outcome, Process, SPIN, Sandbox, each, exists, number, wait_for};

fn record(sandbox: &Sandbox, options: &str, command: &[&str]) -> Process {
    sandbox.spawn("record", sandbox.flamewatch(&format!("record --no-ui {options}")).args(command))
}

fn record_with_dashboard(sandbox: &Sandbox, options: &str, command: &[&str]) -> Dashboard {
    let mut record = sandbox.flamewatch(&format!("record --port 0 --no-open {options}"));
    Dashboard::of(sandbox, record.args(command), "err")
}

/// Waits for a file that is still being recorded to hold samples.
fn samples_in(sandbox: &Sandbox, name: &str, above: f64) -> f64 {
    wait_for("samples in the file", || {
        let report = sandbox.run(&format!("report --json {name}")).stdout;
        serde_json::from_str::<Value>(&report).ok()?["samples"]
            .as_f64()
            .filter(|&count| count > above)
    })
}

fn wait_for_note(sandbox: &Sandbox, log: &str, words: &str) {
    wait_for(words, || sandbox.read(log).contains(words).then_some(()));
}

fn is_cut_off(report: &Value) -> bool {
    each(&report["warnings"], "kind").iter().any(|kind| *kind == "cut_off")
}

#[test]
fn split_is_saved_with_its_true_shares() {
    let sandbox = Sandbox::new();
    sandbox.compile("split");
    // In a short run, one burst of interrupts can take a twentieth of the time.
    sandbox.run("record --no-ui -- ./split 1000").exited(0, "to split.flamewatch");
    std::fs::remove_file(sandbox.path("split")).unwrap();
    let report = sandbox.report("split.flamewatch --thread worker");
    assert!(!is_cut_off(&report));
    let share = |name: &str| {
        let function = report["functions"].as_array().unwrap().iter().find(|f| f["name"] == name);
        100.0 * number(&function.expect(name)["total"]) / number(&report["weight"])
    };
    for (name, truth) in [("phase_sixty", 60.0), ("inlined_mix", 30.0), ("phase_ten", 10.0)] {
        assert!((share(name) - truth).abs() <= 3.0, "{name}: {}", share(name));
    }
    // A busy machine adds time in interrupts, which has no stack.
    let functions = report["functions"].as_array().unwrap().iter();
    let in_kernel = functions.filter(|it| it["name"].as_str().unwrap().starts_with("[kernel, "));
    let in_kernel =
        100.0 * in_kernel.map(|it| number(&it["self"])).sum::<f64>() / number(&report["weight"]);
    assert!(share("worker_main") + in_kernel >= 99.0, "{}", share("worker_main"));
}

#[test]
fn the_program_keeps_its_streams_and_its_exit_status() {
    let sandbox = Sandbox::new();
    let run = |script| {
        let input = std::fs::File::open(sandbox.path("a.folded")).unwrap();
        Outcome::of(sandbox.flamewatch("record --no-ui sh -c").arg(script).stdin(input))
    };
    let first = run("head -n 1; exit 7");
    assert_eq!(first.stdout, "main;parse;lex 6\n");
    first.exited(7, "to sh.flamewatch");
    run("kill -TERM $$").exited(143, "to sh-2.flamewatch");
}

#[test]
fn a_start_that_fails_leaves_the_old_file_and_runs_nothing() {
    let sandbox = Sandbox::new();
    let old = sandbox.old_profile("old.flamewatch");
    sandbox.run("record --no-ui -o old.flamewatch -- no-such-program").exited(1, "no-such-program");
    sandbox.run("record --no-ui -o old.flamewatch --pid 2000000000").exited(1, "2000000000");
    sandbox.run("record --no-ui -o no-such-folder/x -- touch ran").exited(1, "Cannot write");
    for wrong in [
        "--rate 0",
        "--rate 1e9",
        "--rate 9 --interval 2",
        "--stack-size 1",
        "--features wings",
        "--pid 1",
    ] {
        sandbox.run(&format!("record --no-ui {wrong} -- touch ran")).exited(2, "error");
    }
    assert!(sandbox.read("old.flamewatch") == old && !sandbox.path("ran").exists());
}

#[test]
fn a_new_name_is_taken_from_the_start_and_given_back_if_nothing_is_recorded() {
    let sandbox = Sandbox::new();
    // A ring is written only at the end, long after the inner recorder has chosen its name.
    let inner = format!("{} record --no-ui sh -c true", sandbox.binary.display());
    Outcome::of(sandbox.flamewatch("record --no-ui --entries 9 sh -c").arg(inner)).succeeded();
    sandbox.run("record --no-ui -- no-such-program").exited(1, "no-such-program");
    assert_eq!(sandbox.shell("ls *.flamewatch"), "sh-2.flamewatch\nsh.flamewatch\n");
}

#[test]
fn a_file_that_is_removed_during_the_recording_is_written_again() {
    let sandbox = Sandbox::new();
    let mut record = sandbox.flamewatch("record --no-ui -o out sh -c");
    Outcome::of(record.arg("until test -e out; do :; done; rm out")).succeeded();
    assert!(!is_cut_off(&sandbox.report("out")));
}

#[test]
fn the_extension_picks_the_format() {
    let sandbox = Sandbox::new();
    let mut recorder =
        record(&sandbox, "-o out.folded --duration 0.5 --no-features off-cpu,counters", &SPIN);
    wait_for_note(&sandbox, "record.err", "the program runs on");
    assert_eq!(sandbox.report("out.folded")["format"], "folded");
    assert!(recorder.is_running());
}

#[test]
fn an_interrupt_reaches_the_program_and_finishes_the_file() {
    let sandbox = Sandbox::new();
    // Tests that a script runs in the background inherit an ignored SIGINT.
    let mut command = sandbox.program(&["env", "--default-signal=INT"]);
    command.arg(&sandbox.binary).args("record --no-ui -o out sh -c".split(' '));
    let mut recorder =
        sandbox.spawn("record", command.arg("trap 'exit 9' INT; while :; do :; done"));
    let seen = samples_in(&sandbox, "out", 10.0);
    recorder.signal(Signal::SIGINT);
    assert_eq!(recorder.wait().code(), Some(9));
    let report = sandbox.report("out");
    assert!(!is_cut_off(&report) && number(&report["samples"]) >= seen);
}

#[test]
fn ctrl_c_in_a_terminal_reaches_the_program_once_and_the_recording_lives_as_long_as_it() {
    let sandbox = Sandbox::new();
    let program = "trap 'echo interrupted >> log' INT; echo $$ > pid; while [ ! -e leave ]; do :; done; exit 6";
    sandbox.write("program", program);
    let binary = sandbox.binary.display();
    let line = format!("exec env --default-signal=INT {binary} record --no-ui -o out sh program");
    let mut command =
        sandbox.program(&["script", "--quiet", "--return", "--command", &line, "/dev/null"]);
    let mut terminal = sandbox.spawn("terminal", command.stdin(Stdio::piped()));
    let pid = sandbox.line_of("pid");
    terminal.0.stdin.as_ref().unwrap().write_all(b"\x03").unwrap();
    wait_for_note(&sandbox, "terminal.out", "runs on, and so does flamewatch");
    samples_in(&sandbox, "out", samples_in(&sandbox, "out", 0.0) + 100.0);
    sandbox.write("leave", "");
    assert_eq!(terminal.wait().code(), Some(6));
    assert_eq!(sandbox.read("log"), "interrupted\n");
    assert!(!exists(pid) && !is_cut_off(&sandbox.report("out")));
}

#[test]
fn a_slow_shutdown_is_awaited_until_the_user_asks_again() {
    let sandbox = Sandbox::new();
    let program = "trap 'until [ -e leave ]; do sleep 0.1; done; exit 4' TERM; echo > ready; \
                   while :; do sleep 0.1; done";
    let shut_down = |end: &dyn Fn(&Process)| {
        let mut recorder = record(&sandbox, "-o out", &["sh", "-c", program]);
        sandbox.line_of("ready");
        recorder.signal(Signal::SIGTERM);
        wait_for_note(&sandbox, "record.err", "Waiting for the program");
        assert!(!is_cut_off(&sandbox.report("out")));
        end(&recorder);
        std::fs::remove_file(sandbox.path("ready")).unwrap();
        recorder.wait().code()
    };
    assert_eq!(shut_down(&|recorder| recorder.signal(Signal::SIGTERM)), Some(128 + 9));
    assert_eq!(shut_down(&|_| sandbox.write("leave", "")), Some(4));
}

#[test]
fn a_killed_recorder_leaves_a_file_that_opens_and_a_target_that_runs() {
    let sandbox = Sandbox::new();
    let mut target = sandbox.spawn("target", &mut sandbox.program(&SPIN));
    let mut dashboard =
        record_with_dashboard(&sandbox, &format!("-o out --pid {}", target.pid()), &[]);
    let first = samples_in(&sandbox, "out", 10.0);
    let flushed = samples_in(&sandbox, "out", first);
    let live = dashboard.report();
    dashboard.process.signal(Signal::SIGKILL);
    dashboard.process.wait();

    let report = sandbox.report("out");
    assert!(is_cut_off(&report) && number(&report["samples"]) >= flushed);
    assert!(number(&live["duration_ms"]) - number(&report["duration_ms"]) < 1500.0);
    assert!(target.is_running());
}

#[test]
fn a_ring_is_written_on_sigusr1_and_at_the_end() {
    let sandbox = Sandbox::new();
    let mut dashboard = record_with_dashboard(&sandbox, "--entries 40 -o ring", &SPIN);
    wait_for("the ring to wrap", || {
        dashboard.status()["buffer"]["generation"].as_u64().filter(|&n| n > 1)
    });
    assert!(!sandbox.path("ring").exists());
    let check_and_remove = || {
        assert!(samples_in(&sandbox, "ring", 0.0) <= 40.0 && !is_cut_off(&sandbox.report("ring")));
        std::fs::remove_file(sandbox.path("ring")).unwrap();
    };
    dashboard.process.signal(Signal::SIGUSR1);
    check_and_remove();
    assert_eq!(dashboard.status()["active"], true);
    dashboard.process.signal(Signal::SIGTERM);
    dashboard.process.wait();
    check_and_remove();
}

#[test]
fn a_full_disk_is_reported_and_the_profile_stays_in_the_dashboard() {
    let sandbox = Sandbox::new();
    let mut dashboard = record_with_dashboard(&sandbox, "-o /dev/full", &SPIN);
    wait_for_note(&sandbox, "dashboard.err", "Free some space");
    let samples = dashboard.wait_for_samples(10.0);
    let mut page = dashboard.connect();
    page.send(serde_json::json!({"type": "stop"}));
    page.until("error", |push| push["error"].as_str().unwrap().contains("/dev/full"));
    sandbox.run("ctl dump rescued").succeeded();
    assert!(number(&sandbox.report("rescued")["samples"]) >= samples);
    dashboard.process.signal(Signal::SIGINT);
    assert_eq!(dashboard.process.wait().code(), Some(1));
}

#[test]
fn a_file_that_outgrows_its_room_keeps_what_was_written() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.limited("-f 16", "record --no-ui -o out");
    let mut recorder = sandbox.spawn("record", command.args(SPIN));
    wait_for_note(&sandbox, "record.err", "goes on in memory");
    assert!(is_cut_off(&sandbox.report("out")) && recorder.is_running());
}

#[test]
fn the_dashboard_stays_up_after_the_program_exits() {
    let sandbox = Sandbox::new();
    let dashboard = record_with_dashboard(&sandbox, "", &["echo", "hello"]);
    wait_for_note(
        &sandbox,
        "dashboard.err",
        "has ended (exit status: 0). flamewatch is still serving",
    );
    let launched = &dashboard.status()["launched"];
    assert!(launched["exit_code"] == 0 && launched["captured"] == false);
    assert_eq!(sandbox.read("dashboard.out"), "hello\n");
}

#[test]
fn a_paused_start_samples_nothing_until_resumed_and_a_delay_ends_by_itself() {
    let sandbox = Sandbox::new();
    let dashboard = record_with_dashboard(&sandbox, "--paused --interval 2", &SPIN);
    wait_for("time to pass", || {
        dashboard.report()["duration_ms"].as_f64().filter(|&ms| ms > 200.0)
    });
    assert_eq!(dashboard.report()["samples"], 0);
    assert_eq!(sandbox.run("ctl resume").json()["settings"]["interval_ms"], 2.0);
    dashboard.wait_for_samples(0.0);
    drop(dashboard);

    let dashboard = record_with_dashboard(&sandbox, "--delay 1", &SPIN);
    dashboard
        .connect()
        .until("status", |status| status["active"] == true && status["paused"] == false);
    assert!(number(&dashboard.status()["elapsed_ms"]) >= 1000.0);
}

#[test]
fn attaching_for_a_duration_exits_and_leaves_the_target() {
    let sandbox = Sandbox::new();
    let mut target = sandbox.spawn("target", &mut sandbox.program(&SPIN));
    sandbox.run(&format!("record --no-ui --duration 0.5 --pid {}", target.pid())).succeeded();
    assert!(number(&sandbox.report("sh.flamewatch")["samples"]) > 0.0 && target.is_running());
}
