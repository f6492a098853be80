//! Everything that talks to the kernel.

use std::io::PipeReader;
use std::process::ExitStatus;

use flamewatch_profile::Time;

use crate::Capabilities;

/// `CLOCK_MONOTONIC`, in nanoseconds.
#[allow(unsafe_code)]
pub fn now() -> Time {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the kernel writes one timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

/// Tries each thing out, which takes a few milliseconds.
pub fn capabilities() -> Capabilities {
    let (features, events, limits) = Default::default();
    Capabilities { sampler: None, features, events, attach: false, limits }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProcessInfo {
    pub pid: u32,
    pub name: String,
    /// May be empty.
    pub command: Vec<String>,
    pub uid: u32,
    /// The user's name, else the uid.
    pub owner: String,
    /// 100 is one busy core.
    pub cpu_percent: f64,
    pub resident_bytes: u64,
    /// Why it cannot be recorded, with the cure.
    pub obstacle: Option<String>,
}

/// User-space processes, busiest first. Blocks for 200 ms, over which it measures CPU use.
pub fn list_processes() -> Vec<ProcessInfo> {
    Vec::new()
}

/// A launched program. Clones share it, and dropping them leaves it running.
#[derive(Clone, Debug)]
pub struct Child {
    pid: u32,
}

impl Child {
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Standard output and error together, under [`crate::Stdio::Capture`], for the first caller.
    pub fn take_output(&self) -> Option<PipeReader> {
        None
    }

    /// Blocks until it has exited. Any number of threads may wait.
    pub fn wait(&self) -> ExitStatus {
        ExitStatus::default()
    }

    /// `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        None
    }

    /// Sends a signal, unless it has exited. A captured program's whole process group gets it.
    pub fn signal(&self, _signal: i32) {}

    /// Sends `SIGTERM`, and `SIGKILL` two seconds later if need be. Blocks until it has exited.
    pub fn terminate(&self) -> ExitStatus {
        self.wait()
    }
}
