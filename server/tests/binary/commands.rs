//! The commands that read and write files, and how the dashboard starts.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::dashboard::Dashboard;
use crate::sandbox::{Outcome, Sandbox, each};

#[test]
fn report_prints_functions_threads_and_categories() {
    let text = Sandbox::new().run("report perf.txt --top 2").succeeded();
    let lines: Vec<String> =
        text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(lines[0], "Findings");
    assert_eq!(lines[4], "perf.txt: perf-script, 4 samples, 2 threads, 30.00 ms");
    for expected in
        ["2 50.0% 2 50.0% read_line (app)", "3 75.0% reader (tid 10)", "Weight Category"]
    {
        assert!(lines.iter().any(|line| line == expected), "{text}");
    }
}

#[test]
fn report_reads_standard_input_and_groups_thousands() {
    let sandbox = Sandbox::new();
    sandbox.write("big", "a 1234567\nb 100\n");
    let text =
        Outcome::of(sandbox.flamewatch("report -").stdin(File::open(sandbox.path("big")).unwrap()))
            .succeeded();
    assert!(
        text.contains("\nstandard input: folded, 1,234,667 samples") && text.contains(" 100 "),
        "{text}"
    );
}

#[test]
fn selection_options_narrow_a_report() {
    let sandbox = Sandbox::new();
    let cases = [
        ("", 4),
        ("--thread paint", 1),
        ("--range 5..25", 2),
        ("--range 15..", 2),
        ("--search parse", 1),
    ];
    for (options, samples) in cases {
        assert_eq!(sandbox.report(&format!("perf.txt {options}"))["samples"], samples, "{options}");
    }
    assert_eq!(sandbox.report("perf.txt --metric cpu-clock")["weight"], 4_000_000);
}

#[test]
fn bad_input_exits_with_1_and_wrong_usage_with_2() {
    let sandbox = Sandbox::new();
    sandbox.write("empty", "");
    sandbox.write("letter", "Dear reader,\nhello.\n");
    sandbox.run("report missing").exited(1, "Cannot open missing: No such file");
    sandbox.run("report .").exited(1, "not a folder");
    sandbox.run("report empty").exited(1, "empty: the file is empty");
    sandbox.run("--no-open --port 0 a.folded letter").exited(1, "letter: unknown format");
    sandbox.run("report a.folded --metric joules").exited(1, "samples");
    sandbox.run("report a.folded --range 9..2").exited(2, "FROM must be less");
    sandbox.run("report").exited(2, "Usage");
    sandbox.run("convert a.folded -o out.xyz").exited(2, "--to");
    sandbox.run("convert a.folded -o out.svg --offset 1,2").exited(2, "more offsets");
}

#[test]
fn names_cannot_drive_the_terminal() {
    let sandbox = Sandbox::new();
    let name = "\x1b]0;owned\x07\u{9b}2J\u{202e}\x7f";
    let events = [
        json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": name}}),
        json!({"ph": "X", "name": name, "cat": name, "pid": 1, "tid": 1, "ts": 0, "dur": 5}),
    ];
    sandbox.write(name, &json!(events).to_string());
    sandbox.write(&format!("{name}.txt"), "no profile");
    sandbox.write("small", r#"[{"ph":"X","name":"f","pid":1,"tid":1,"ts":0,"dur":1}]"#);
    sandbox.shell("tar cf all.tar a.folded *owned*.txt");
    let commands = [
        "report NAME",
        "report NAME --json",
        "report NAME --thread nobody",
        "report NAME.txt",
        "report NAME.missing",
        "report all.tar",
        "report a.folded NAME",
        "report a.folded --range NAME",
        "diff small NAME --fail-above 1",
        "diff small NAME --json",
        "diff small NAME --markdown",
        "convert NAME --to folded -o -",
        "convert all.tar -o out.folded",
        "record --no-ui -o NAME.out -- true",
        "record --no-ui -- NAME",
    ];
    for arguments in commands {
        // On a real terminal, where no library strips escape codes as it does for a pipe.
        let line =
            format!("{} {}", sandbox.binary.display(), arguments.replace("NAME", r#""$name""#));
        let mut terminal = sandbox.program(&["script", "--quiet", "--command", &line, "/dev/null"]);
        let text = Outcome::of(terminal.env("name", name).env("TERM", "xterm")).stdout;
        let is_harmless =
            !text.contains("\x1b]") && !text.contains(['\x07', '\x7f', '\u{9b}', '\u{202e}']);
        assert!(is_harmless && text.contains("owned"), "{arguments}: {text:?}");
    }
    assert_eq!(sandbox.report(name)["threads"][0]["name"], name);
}

#[test]
fn a_closed_pipe_is_quiet() {
    let sandbox = Sandbox::new();
    for arguments in ["report a.folded", "report a.folded --json", "convert a.folded --to svg -o -"]
    {
        let (_, closed) = std::io::pipe().unwrap();
        let outcome = Outcome::of(sandbox.flamewatch(arguments).stdout(closed));
        assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), ""), "{arguments}");
    }
}

#[test]
fn a_saved_file_is_private_and_reports_the_same() {
    let sandbox = Sandbox::new();
    let mut expected = sandbox.report("perf.txt");
    expected["format"] = json!("flamewatch");
    for name in ["saved.flamewatch", "saved.flamewatch.gz"] {
        sandbox.run(&format!("convert perf.txt -o {name}")).succeeded();
        assert_eq!(sandbox.report(name), expected);
        assert_eq!(fs::metadata(sandbox.path(name)).unwrap().mode() & 0o777, 0o600);
    }
    assert!(fs::read(sandbox.path("saved.flamewatch.gz")).unwrap().starts_with(b"\x1f\x8b"));
}

#[test]
fn convert_selects_and_names_threads() {
    let folded = Sandbox::new().run("convert perf.txt --to folded -o - --by-thread --thread paint");
    assert_eq!(folded.succeeded(), "painter;main;paint 1\n");
}

#[test]
fn convert_merges_with_offsets() {
    let sandbox = Sandbox::new();
    sandbox.run("convert perf.txt perf.txt --offset -20,50 -o both.flamewatch").succeeded();
    let report = sandbox.report("both.flamewatch");
    assert_eq!((&report["samples"], &report["duration_ms"]), (&json!(8), &json!(100.0)));
}

#[test]
fn a_failed_write_leaves_the_old_file_and_no_draft() {
    let sandbox = Sandbox::new();
    let old = sandbox.old_profile("old.svg");
    let script = "trap '' XFSZ; ulimit -f 1; exec \"$0\" convert a.folded -o old.svg";
    let mut limited = sandbox.program(&["sh", "-c", script, sandbox.binary.to_str().unwrap()]);
    Outcome::of(&mut limited).exited(1, "Cannot write old.svg");
    assert_eq!(sandbox.read("old.svg"), old);
    let mut names = fs::read_dir(sandbox.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    assert!(!names.any(|name| name.to_string_lossy().starts_with('.')));
    sandbox.run("convert a.folded --to folded -o /dev/full").exited(1, "Free some space");
}

#[test]
fn the_dashboard_opens_its_files_and_quits_on_ctrl_c() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.flamewatch("--port 0 --no-open a.folded -");
    command.stdin(File::open(sandbox.path("perf.txt")).unwrap());
    let mut dashboard = Dashboard::of(&sandbox, &mut command, "out");
    assert_eq!(
        each(&dashboard.call("GET /api/profiles").json(), "name"),
        ["a.folded", "standard input"]
    );
    dashboard.process.signal(Signal::SIGINT);
    assert!(dashboard.process.wait().success());
    sandbox.run("ctl status").exited(1, "No dashboard");
}

#[test]
fn a_taken_port_is_passed_over_unless_it_was_asked_for() {
    let sandbox = Sandbox::new();
    let start = || Dashboard::of(&sandbox, &mut sandbox.flamewatch("--no-open"), "out");
    let (first, second) = (start(), start());
    assert!(
        first.port != second.port
            && [first.port, second.port].iter().all(|p| (7979..8179).contains(p))
    );
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    sandbox
        .run(&format!("--no-open --port {}", taken.local_addr().unwrap().port()))
        .exited(1, "in use");
}

#[test]
fn over_ssh_the_tunnel_is_printed_and_no_browser_opens() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.flamewatch("--port 0");
    command.env("BROWSER", sandbox.fake_browser()).env("USER", "me");
    command.env("SSH_CONNECTION", "192.0.2.1 50000 192.0.2.2 2222");
    let mut dashboard = Dashboard::of(&sandbox, &mut command, "out");
    dashboard.process.signal(Signal::SIGINT);
    dashboard.process.wait();
    let tunnel = format!("ssh -L {0}:127.0.0.1:{0} -p 2222 me@192.0.2.2", dashboard.port);
    assert!(sandbox.read("dashboard.err").contains(&tunnel));
    assert_eq!(sandbox.read("opened"), "");
}

#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let sandbox = Sandbox::new();
    let mut command =
        sandbox.program(&["nohup", sandbox.binary.to_str().unwrap(), "--port", "0", "--no-open"]);
    let dashboard = Dashboard::of(&sandbox, &mut command, "out");
    let status = fs::read_to_string(format!("/proc/{}/status", dashboard.process.pid())).unwrap();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:\t")).unwrap();
    assert_eq!(u64::from_str_radix(ignored, 16).unwrap() & 1, 1);
    dashboard.process.signal(Signal::SIGHUP);
    assert_eq!(dashboard.status()["active"], false);
}
