//! A launched program, from its start to its exit status.

#![allow(unsafe_code)]

use std::io::{self, PipeReader};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use flamewatch_profile::Time;

use crate::control::lock;
use crate::linux::now;

const TIME_TO_END: Duration = Duration::from_secs(2);

/// A launched program. Clones share it, and dropping them leaves it running.
#[derive(Clone, Debug)]
pub struct Child(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    pid: u32,
    leads_group: bool,
    output: Mutex<Option<PipeReader>>,
    /// Held while reaping and signalling, so that no signal reaches a later owner of the pid.
    exit: Mutex<Option<Exit>>,
    exited: Condvar,
    survivors: AtomicUsize,
}

#[derive(Clone, Copy, Debug)]
struct Exit {
    status: ExitStatus,
    time: Time,
    /// Its CPU time, with that of the children that it waited for.
    work: Time,
}

impl Child {
    pub(super) fn new(pid: u32, output: Option<PipeReader>) -> Self {
        Self(Arc::new(Shared {
            pid,
            leads_group: output.is_some(),
            output: Mutex::new(output),
            exit: Mutex::new(None),
            exited: Condvar::new(),
            survivors: 0.into(),
        }))
    }

    pub fn pid(&self) -> u32 {
        self.0.pid
    }

    /// Standard output and error together, under [`crate::Stdio::Capture`], for the first caller.
    pub fn take_output(&self) -> Option<PipeReader> {
        lock(&self.0.output).take()
    }

    /// Blocks until it has exited. Any number of threads may wait.
    pub fn wait(&self) -> ExitStatus {
        loop {
            if let Some(exit) = *self.wait_for(Duration::from_secs(3600)) {
                return exit.status;
            }
        }
    }

    /// `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        lock(&self.0.exit).map(|exit| exit.status)
    }

    /// Once it has exited: how many of its descendants the recording goes on for.
    pub fn survivors(&self) -> usize {
        self.0.survivors.load(Relaxed)
    }

    /// Sends a signal, unless it has exited. A captured program's whole process group gets it.
    pub fn signal(&self, signal: i32) {
        let (pid, exit) = (self.0.pid as i32, lock(&self.0.exit));
        if exit.is_none() {
            // SAFETY: kill takes no pointers.
            let send = |to: i32| unsafe { libc::kill(to, signal) } == 0;
            let _sent = (self.0.leads_group && send(-pid)) || send(pid);
        }
    }

    /// Sends `SIGTERM`, and `SIGKILL` two seconds later if need be. Blocks until it has exited.
    pub fn terminate(&self) -> ExitStatus {
        self.signal(libc::SIGTERM);
        drop(self.wait_for(TIME_TO_END));
        self.signal(libc::SIGKILL);
        self.wait()
    }

    pub(crate) fn exit_time_and_work(&self) -> Option<(Time, Time)> {
        lock(&self.0.exit).map(|exit| (exit.time, exit.work))
    }

    pub(super) fn set_survivors(&self, count: usize) {
        self.0.survivors.store(count, Relaxed);
    }

    /// Blocks until it has exited, and collects its status.
    pub(super) fn reap(&self) {
        // A program that asks its parent to trace it shows its stops here too.
        while !has_exited(self.0.pid) {
            std::thread::sleep(Duration::from_millis(20));
        }
        let (mut exit, mut raw) = (lock(&self.0.exit), 255 << 8);
        // SAFETY: all zeros is a valid rusage, and the kernel writes one, and one int.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::wait4(self.0.pid as i32, &mut raw, libc::WNOHANG, &mut usage);
            usage
        };
        let nanoseconds = |time: libc::timeval| time.tv_sec * 1_000_000_000 + time.tv_usec * 1000;
        let work = nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime);
        *exit = Some(Exit { status: ExitStatus::from_raw(raw), time: now(), work });
        self.0.exited.notify_all();
    }

    fn wait_for(&self, limit: Duration) -> MutexGuard<'_, Option<Exit>> {
        let exit = self.0.exited.wait_timeout_while(lock(&self.0.exit), limit, |it| it.is_none());
        exit.unwrap_or_else(PoisonError::into_inner).0
    }
}

/// Waits for the child to change, without collecting the change.
fn has_exited(pid: u32) -> bool {
    // SAFETY: all zeros is a valid siginfo_t, and the kernel writes one.
    let (result, info) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        (libc::waitid(libc::P_PID, pid, &mut info, libc::WEXITED | libc::WNOWAIT), info)
    };
    match result {
        0 => matches!(info.si_code, libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED),
        _ => io::Error::last_os_error().raw_os_error() == Some(libc::ECHILD),
    }
}
