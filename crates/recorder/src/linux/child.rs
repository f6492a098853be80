//! A launched program, from its start to its exit status.

#![allow(unsafe_code)]

use std::io::{self, PipeReader};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use crate::control::lock;

const TIME_TO_END: Duration = Duration::from_secs(2);

/// The ptrace sampler can be the one that reaps a launched program, and finds its handle here.
static LAUNCHED: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

/// A launched program. Clones share it, and dropping them leaves it running.
#[derive(Clone, Debug)]
pub struct Child(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    pid: u32,
    leads_group: bool,
    output: Mutex<Option<PipeReader>>,
    /// Held while reaping and signalling, so that no signal reaches a later owner of the pid.
    status: Mutex<Option<ExitStatus>>,
    exited: Condvar,
}

impl Child {
    pub(super) fn new(pid: u32, output: Option<PipeReader>) -> Self {
        let shared = Arc::new(Shared {
            pid,
            leads_group: output.is_some(),
            output: Mutex::new(output),
            status: Mutex::new(None),
            exited: Condvar::new(),
        });
        let mut launched = lock(&LAUNCHED);
        launched.retain(|other| other.strong_count() > 0);
        launched.push(Arc::downgrade(&shared));
        Self(shared)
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
            if let Some(status) = *self.wait_for(Duration::from_secs(3600)) {
                return status;
            }
        }
    }

    /// `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        *lock(&self.0.status)
    }

    /// Sends a signal, unless it has exited. A captured program's whole process group gets it.
    pub fn signal(&self, signal: i32) {
        let (pid, status) = (self.0.pid as i32, lock(&self.0.status));
        if status.is_none() {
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

    /// Blocks until it has exited, and collects its status.
    pub(super) fn reap(&self) {
        loop {
            match peek(self.0.pid) {
                Ok(libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED) => break,
                Err(error) if error.raw_os_error() == Some(libc::ECHILD) => break,
                // A stop for the ptrace sampler shows here too, and is not ours to handle.
                _ => std::thread::sleep(Duration::from_millis(20)),
            }
        }
        let (mut status, mut raw) = (lock(&self.0.status), 0);
        // SAFETY: the kernel writes one int.
        if unsafe { libc::waitpid(self.0.pid as i32, &mut raw, libc::WNOHANG) } <= 0 {
            drop(status);
            // The sampler has it, unless SIGCHLD is ignored and the kernel threw it away.
            (status, raw) = (self.wait_for(TIME_TO_END), 255 << 8);
        }
        status.get_or_insert(ExitStatus::from_raw(raw));
        self.0.exited.notify_all();
    }

    fn wait_for(&self, limit: Duration) -> MutexGuard<'_, Option<ExitStatus>> {
        let status =
            self.0.exited.wait_timeout_while(lock(&self.0.status), limit, |it| it.is_none());
        status.unwrap_or_else(PoisonError::into_inner).0
    }
}

/// Passes on a status from `waitpid`, if it is a launched program's.
pub(super) fn report_exit(pid: u32, raw_status: i32) {
    for child in lock(&LAUNCHED).iter().filter_map(Weak::upgrade).filter(|child| child.pid == pid) {
        lock(&child.status).get_or_insert(ExitStatus::from_raw(raw_status));
        child.exited.notify_all();
    }
}

/// Waits for the child to change, without collecting the change. Gives its `CLD_` code.
fn peek(pid: u32) -> io::Result<i32> {
    // SAFETY: all zeros is a valid siginfo_t, and the kernel writes one.
    let (result, info) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        (libc::waitid(libc::P_PID, pid, &mut info, libc::WEXITED | libc::WNOWAIT), info)
    };
    if result == 0 { Ok(info.si_code) } else { Err(io::Error::last_os_error()) }
}
