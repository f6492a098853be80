//! A folder in which a test builds and records its programs.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, Command};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use flamewatch_profile::Profile;
use flamewatch_recorder::{Child, Ending, Launch, Recording, Sampler, Settings, Target};
use tempfile::TempDir;

use crate::reading::check_order;
use crate::users::{cannot_run, is_root};

/// Built into the test binary, since `nobody` may not be able to read the checkout.
macro_rules! sources {
    ($($folder:literal: $($name:literal)*),*) => {
        &[$($(($name, include_str!(concat!($folder, $name)))),*),*]
    };
}
const SOURCES: &[(&str, &str)] = sources!(
    "../../../../e2e/workloads/": "alloc.c" "churn.c" "contention.c" "deep.c" "leak.c" "locks.c" "no-perf.c" "split.c" "stacks.c" "wakers.rs",
    "../../../annotate/src/": "sampled.rs",
    "programs/": "accounts.c" "collector.c" "collector.f90" "generated.c" "heap.c" "heap.cpp" "labelled.c" "numbers.c" "tricks.c" "shapes.cpp"
        "spin.rs" "spin.go" "cgo.go" "stacks.go" "spin.js"
        "spin.py" "shop.py" "calls.py" "naps.py" "layout.c" "unknown_python.c"
        "timed.cpp" "Mixed.java" "mixed.c"
        "heap.py" "heap.rs"
);

thread_local! {
    /// One recording can take all the memory that an ordinary user's process may lock.
    static TURN: Option<MutexGuard<'static, ()>> = {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        (!is_root()).then(|| ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner))
    };
}

pub struct Stage(TempDir);

/// A launched program and its recording. The program is killed when this is dropped.
pub struct Session {
    pub recording: Recording,
    pub child: Child,
}

/// A program that flamewatch did not launch. Its process group is killed when this is dropped.
pub struct Running(pub process::Child);

impl Stage {
    pub fn new() -> Self {
        TURN.with(|_| ());
        let folder = TempDir::with_prefix_in("flamewatch-test-", "/tmp").unwrap();
        fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
        SOURCES.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        Self(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write_sdk(&self) {
        for (name, bytes) in flamewatch_sdk::FILES {
            fs::write(self.path(name), bytes).unwrap();
        }
    }

    pub fn touch(&self, name: &str) {
        fs::write(self.path(name), "").unwrap();
    }

    /// Runs a shell command, which must succeed.
    pub fn run(&self, script: &str) {
        let output =
            Command::new("sh").args(["-ec", script]).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// Optimised and without frame pointers, unless `flags` say otherwise. Gives the program's path.
    pub fn build(&self, name: &str, flags: &str) -> String {
        self.run(&format!("cc -O2 -g -fomit-frame-pointer -pthread {name}.c -o {name} {flags}"));
        self.path(name).to_str().unwrap().into()
    }

    pub fn with(name: &str) -> Self {
        let stage = Self::new();
        stage.build(name, "");
        stage
    }

    /// `command` is split at spaces.
    pub fn launch_of(&self, command: &str) -> Launch {
        let command = command.split(' ').map(Into::into).collect();
        Launch { command, cwd: Some(self.0.path().into()), ..Launch::default() }
    }

    pub fn launch(&self, command: &str, settings: Settings) -> Session {
        Session::start(self.launch_of(command), settings)
    }

    pub fn record(&self, command: &str) -> Arc<Profile> {
        self.launch(command, Settings::default()).finish()
    }

    pub fn spawn(&self, command: &str) -> Running {
        let words: Vec<&str> = command.split(' ').collect();
        let mut command = Command::new(words[0]);
        Running(command.args(&words[1..]).current_dir(&self.0).process_group(0).spawn().unwrap())
    }

    pub fn wait_for_file(&self, name: &str) {
        wait_until(name, || self.path(name).exists());
    }
}

impl Session {
    pub fn start(launch: Launch, settings: Settings) -> Self {
        let started = Recording::start(Target::Launch(launch), settings, drop).unwrap();
        Self { recording: started.recording, child: started.child.unwrap() }
    }

    /// Waits for the program to succeed.
    pub fn finish(&self) -> Arc<Profile> {
        wait_until("the end", || self.recording.ending().is_some());
        assert_eq!(self.recording.ending(), Some(Ending::TargetsGone));
        assert!(self.child.wait().success(), "{}", self.child.wait());
        stop(&self.recording)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.child.signal(libc::SIGKILL);
    }
}

impl Running {
    pub fn attach(&self, settings: Settings) -> Recording {
        Recording::start(Target::Attach(vec![self.0.id()]), settings, drop).unwrap().recording
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let group = nix::unistd::Pid::from_raw(self.0.id() as i32);
        nix::sys::signal::killpg(group, nix::sys::signal::SIGKILL).ok();
        self.0.wait().ok();
    }
}

pub fn with_each_sampler(stage: &Stage, command: &str, check: impl Fn(Sampler, Arc<Profile>)) {
    for sampler in [Sampler::Perf, Sampler::Ptrace] {
        eprintln!("{command} with {sampler:?}");
        let settings = Settings { sampler: Some(sampler), ..Settings::default() };
        check(sampler, stage.launch(command, settings).finish());
    }
}

pub fn stop(recording: &Recording) -> Arc<Profile> {
    let profile = recording.stop();
    check_order(&profile);
    profile
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(100), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A field of `/proc/PID/status`.
pub fn status_field(pid: u32, name: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.unwrap().trim().into()
}

/// Waits until the process has used another tenth of a second of CPU time.
pub fn assert_runs_on(pid: u32) {
    let clock =
        nix::time::ClockId::pid_cpu_clock_id(nix::unistd::Pid::from_raw(pid as i32)).unwrap();
    let used = || Duration::from(clock.now().unwrap());
    let before = used();
    wait_until("the target to run on", || used() > before + Duration::from_millis(100));
    assert_eq!(status_field(pid, "TracerPid"), "0");
}

/// The program in `FLAMEWATCH_TEST_<variable>`, else on `PATH`, if `check` succeeds with it.
pub fn tool(variable: &str, name: &str, check: &[&str]) -> Option<String> {
    let variable = format!("FLAMEWATCH_TEST_{variable}");
    let program = std::env::var(&variable).unwrap_or_else(|_| name.into());
    if Command::new(&program).args(check).output().is_ok_and(|output| output.status.success()) {
        return Some(program);
    }
    cannot_run(&format!("`{program} {}` fails. Install it, or set {variable}.", check.join(" ")));
    None
}
