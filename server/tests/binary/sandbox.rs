//! A folder and a user for one test, and the processes that it starts.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use serde_json::Value;
use tempfile::TempDir;

pub const NOBODY: u32 = 65534;
pub const PATIENCE: Duration = Duration::from_secs(90);
pub const SPIN: [&str; 3] = ["sh", "-c", "while :; do :; done"];
/// Ends after a few tenths of a second of CPU time.
pub const BUSY: &str = "i=0; while [ $i -lt 400000 ]; do i=$((i+1)); done";
pub const FOLDED: &str = "main;parse;lex 6\nmain;draw 3\nmain 1\n";
/// Four samples, 10 ms apart, on two threads.
pub const PERF_SCRIPT: &str = include_str!("two-threads.perf.txt");

pub struct Sandbox {
    folder: TempDir,
    pub binary: PathBuf,
}

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let mut binary = PathBuf::from(env!("CARGO_BIN_EXE_flamewatch"));
        if geteuid().is_root() {
            std::os::unix::fs::chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
            // `nobody` may not be able to reach the target folder.
            let staged = folder.path().join("flamewatch-binary");
            if fs::hard_link(&binary, &staged).is_err() {
                assert!(Command::new("cp").args([&binary, &staged]).status().unwrap().success());
            }
            binary = staged;
        }
        let sandbox = Self { folder, binary };
        sandbox.write("a.folded", FOLDED);
        sandbox.write("perf.txt", PERF_SCRIPT);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// Writes a profile of the user's own, in the format that `name` ends in, and gives its text.
    pub fn old_profile(&self, name: &str) -> String {
        self.run(&format!("convert perf.txt -o {name}")).succeeded();
        self.read(name)
    }

    /// Empty while there is no such file.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into()
    }

    /// Waits for a file to hold a whole line.
    pub fn line_of(&self, name: &str) -> String {
        wait_for(name, || self.read(name).split_once('\n').map(|(line, _)| line.into()))
    }

    /// A browser that writes its user's id and its link to `opened`.
    pub fn fake_browser(&self) -> PathBuf {
        let script =
            r#"printf '#!/bin/sh\necho "$(id -u) $1" > opened\n' > browser; chmod +x browser"#;
        assert!(self.program(&["sh", "-c", script]).status().unwrap().success());
        self.path("browser")
    }

    pub fn compile(&self, workload: &str) {
        let source = format!("{}/../e2e/workloads/{workload}.c", env!("CARGO_MANIFEST_DIR"));
        let mut cc = Command::new("cc");
        cc.args(["-O2", "-g", "-fomit-frame-pointer", "-pthread", &source, "-o"]);
        assert!(cc.arg(self.path(workload)).status().unwrap().success());
    }

    /// As whoever runs the tests, and with nothing of their session.
    pub fn bare(&self, words: &[&str]) -> Command {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&self.folder).stdin(Stdio::null()).process_group(0);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("XDG_RUNTIME_DIR", self.folder.path());
        command.env("XDG_DATA_HOME", self.path("data"));
        command
    }

    pub fn program(&self, words: &[&str]) -> Command {
        let mut command = self.bare(words);
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Stops at the first command that fails, and gives the output. The folder is its home.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        Outcome::of(self.program(&["sh", "-ec", script]).env("HOME", self.folder.path()))
            .succeeded()
    }

    /// `arguments` are split at spaces.
    pub fn flamewatch(&self, arguments: &str) -> Command {
        let mut command = self.program(&[self.binary.to_str().unwrap()]);
        command.args(arguments.split_whitespace());
        command
    }

    /// flamewatch under `ulimit`, with `limit` for its arguments.
    pub fn limited(&self, limit: &str, arguments: &str) -> Command {
        let script = format!("ulimit {limit}; exec \"$0\" {arguments} \"$@\"");
        self.program(&["sh", "-c", &script, self.binary.to_str().unwrap()])
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.flamewatch(arguments))
    }

    pub fn report(&self, arguments: &str) -> Value {
        self.run(&format!("report --json --top 0 {arguments}")).json()
    }

    /// Its output goes to the files `NAME.out` and `NAME.err`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Process {
        let log = |end| File::create(self.path(&format!("{name}.{end}"))).unwrap();
        Process(command.stdout(log("out")).stderr(log("err")).spawn().unwrap())
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.succeeded()).unwrap()
    }

    #[track_caller]
    pub fn exited(self, code: i32, words: &str) {
        assert!(
            self.code == Some(code) && self.stderr.contains(words),
            "{:?}: {}",
            self.code,
            self.stderr
        );
    }
}

/// Ended when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_for("a process to exit", || self.0.try_wait().unwrap())
    }

    pub fn is_running(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.is_running() {
            self.signal(Signal::SIGTERM);
            self.wait();
        }
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

pub fn exists(pid: impl std::fmt::Display) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// A field of each item of a JSON array.
pub fn each<'a>(items: &'a Value, field: &str) -> Vec<&'a Value> {
    items.as_array().unwrap().iter().map(|item| &item[field]).collect()
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}
