//! Runs a test as another user, or with perf events refused, by running the test binary again.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::stage::Stage;

pub const NOBODY: u32 = 65534;
const AGAIN: &str = "FLAMEWATCH_TEST_AGAIN";
/// The binary is handed over as standard input, since `nobody` may not reach its folder.
const TEST_BINARY: &str = "/proc/self/fd/0";

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// What the first run handed to the second.
pub fn handed_over() -> Option<String> {
    std::env::var(AGAIN).ok()
}

/// Root passes every permission check, so under root the test runs as `nobody`.
pub fn as_ordinary_user(test: impl FnOnce()) {
    if is_root() { pass(this_test_again(None, "")) } else { test() }
}

/// As an ordinary user and, under root, as root too.
pub fn as_each_user(test: impl Fn()) {
    if is_root() {
        test();
    }
    as_ordinary_user(test);
}

pub fn without_perf_events(test: impl FnOnce()) {
    if handed_over().is_some() {
        return test();
    }
    let stage = Stage::new();
    pass(this_test_again(Some(&stage.build("no-perf", "")), ""));
}

pub fn this_test_again(wrapper: Option<&str>, value: &str) -> Command {
    let mut command = Command::new(wrapper.unwrap_or(TEST_BINARY));
    let name = std::thread::current().name().unwrap().to_owned();
    command.args(wrapper.map(|_| TEST_BINARY)).args(["--exact", &name, "--nocapture"]);
    command.stdin(File::open("/proc/self/exe").unwrap()).env(AGAIN, value);
    if is_root() {
        command.uid(NOBODY).gid(NOBODY).current_dir("/").env_remove("TMPDIR");
    }
    command
}

fn pass(mut command: Command) {
    let output = command.output().unwrap();
    let (out, errors) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    eprint!("{errors}");
    assert!(out.contains("test result: ok. 1 passed"), "{out}");
}

/// A test that cannot run says why, and fails in CI.
pub fn cannot_run(reason: &str) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "cannot run: {reason}");
    eprintln!("not run: {reason}");
}
