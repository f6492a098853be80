//! Holds a launched program once its libraries are mapped, before any of their code or its own has run.
//!
//! It is traced only up to there. The dynamic loader sets up thread-local storage after it has mapped
//! the last library, so that system call is the sign. A static program is held as its `exec` ends.

#![allow(unsafe_code)]

use std::time::Duration;

use crate::linux::{MILLISECOND, now};

/// On x86-64.
const ARCH_PRCTL: &str = "158 ";
const AT_BASE: u64 = 7;
const SYSTEM_CALL_STOP: i32 = libc::SIGTRAP | 0x80;
const EXEC_STOP: i32 = libc::SIGTRAP | (libc::PTRACE_EVENT_EXEC << 8);
/// For a loader that never gives the sign.
const PATIENCE_MS: i64 = 5000;

/// It belongs to the thread that made it. Dropping it lets the program go on.
pub(super) struct Hold {
    pid: u32,
    /// A signal that the program was about to get.
    signal: i32,
}

impl Hold {
    /// For a child that has yet to call `exec`. `None` if it may not be traced.
    pub fn seize(pid: u32) -> Option<Self> {
        let options = libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACESYSGOOD;
        trace(libc::PTRACE_SEIZE, pid, options).then(|| Self { pid, signal: 0 })
    }

    /// Returns once it is stopped or gone, and says whether it has got past its `exec`.
    pub fn until_loaded(&mut self) -> bool {
        let (deadline, mut has_program) = (now() + PATIENCE_MS * MILLISECOND, false);
        while let Some(stop) = self.next_stop(deadline) {
            let is_loading = match stop {
                EXEC_STOP => self.has_loader(),
                SYSTEM_CALL_STOP => {
                    self.file("syscall").is_some_and(|it| !it.starts_with(ARCH_PRCTL.as_bytes()))
                }
                _ => {
                    self.signal = if stop >> 8 == 0 { stop } else { 0 };
                    false
                }
            };
            has_program |= stop == EXEC_STOP;
            if !is_loading || !trace(libc::PTRACE_SYSCALL, self.pid, 0) {
                return has_program;
            }
        }
        false
    }

    /// `None` once it has exited. Its exit status is left for the reaper.
    fn next_stop(&self, deadline: i64) -> Option<i32> {
        loop {
            let flags = libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT | libc::WNOHANG;
            // SAFETY: all zeros is a valid siginfo_t, and the kernel writes one about a child.
            let (result, code, status) = unsafe {
                let mut info: libc::siginfo_t = std::mem::zeroed();
                let result = libc::waitid(libc::P_PID, self.pid, &mut info, flags);
                (result, info.si_code, info.si_status())
            };
            match (result, code) {
                (0, libc::CLD_TRAPPED) => return Some(status),
                (0, 0) if now() > deadline => _ = trace(libc::PTRACE_INTERRUPT, self.pid, 0),
                (0, 0) => {}
                _ => return None,
            }
            std::thread::sleep(Duration::from_micros(20));
        }
    }

    fn has_loader(&self) -> bool {
        let vector = self.file("auxv").unwrap_or_default();
        let words = Vec::from_iter(vector.as_chunks().0.iter().map(|it| u64::from_ne_bytes(*it)));
        words.as_chunks().0.iter().any(|&[key, value]| key == AT_BASE && value != 0)
    }

    fn file(&self, name: &str) -> Option<Vec<u8>> {
        std::fs::read(format!("/proc/{}/{name}", self.pid)).ok()
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        trace(libc::PTRACE_DETACH, self.pid, self.signal);
    }
}

fn trace(request: impl Into<i64>, pid: u32, data: i32) -> bool {
    let (request, pid, data) = (request.into(), i64::from(pid), i64::from(data));
    // SAFETY: none of the requests made here takes a pointer.
    unsafe { libc::syscall(libc::SYS_ptrace, request, pid, 0i64, data) == 0 }
}
