//! Long work on a terminal shows progress, and Ctrl+C cancels it.

use std::fs::File;
use std::io::Write;
use std::process::Stdio;

use crate::sandbox::{FOLDED, Process, Sandbox, wait_for};

/// `convert`, on a terminal, of a pipe that stays open until the returned file is dropped.
fn convert_slowly(sandbox: &Sandbox) -> (Process, File) {
    sandbox.shell("mkfifo slow");
    // Tests that a script runs in the background inherit an ignored SIGINT, as no terminal's do.
    let binary = sandbox.binary.display();
    let line = format!("exec env --default-signal=INT {binary} convert slow -o out.folded");
    let mut command = sandbox.program(&["script", "--quiet", "--command", &line, "/dev/null"]);
    let terminal = sandbox.spawn("terminal", command.env("TERM", "xterm").stdin(Stdio::piped()));
    let mut pipe = File::options().read(true).write(true).open(sandbox.path("slow")).unwrap();
    pipe.write_all(FOLDED.as_bytes()).unwrap();
    wait_for("progress", || sandbox.read("terminal.out").contains("Reading slow").then_some(()));
    (terminal, pipe)
}

#[test]
fn the_line_is_erased_when_the_work_is_done() {
    let sandbox = Sandbox::new();
    let (mut terminal, pipe) = convert_slowly(&sandbox);
    drop(pipe);
    terminal.wait();
    let shown = sandbox.read("terminal.out");
    assert!(shown.rsplit("Reading slow").next().unwrap().contains("\x1b[2K"), "{shown:?}");
    assert_eq!(sandbox.report("out.folded"), sandbox.report("a.folded"));
}

#[test]
fn ctrl_c_cancels_and_leaves_no_file() {
    let sandbox = Sandbox::new();
    let (mut terminal, _pipe) = convert_slowly(&sandbox);
    terminal.0.stdin.as_ref().unwrap().write_all(b"\x03").unwrap();
    terminal.wait();
    assert!(!sandbox.shell("ls -A").contains("out.folded"));
}
