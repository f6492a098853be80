//! Deals with the signals that a program gets, or survives, only because it is traced.
//!
//! The kernel drops an ignored signal at once, unless its process is traced. Then it wakes a thread
//! for it, which cuts that thread's call. The thread stops as it takes the signal, and is mended.
//! But another thread may take the signal first, and the woken one then makes no stop. So all threads
//! are *guarded* while such a signal is expected: each stops at the end of its present call.

use flamewatch_profile::Time;
use memchr::memmem;

use super::Tracer;
use super::calls;
use super::descriptors::Descriptor;
use super::machine::{Call, Machine, POLL};
use super::threads::Thread;
use crate::linux::{MILLISECOND, memory, now, proc};

const IGNORED_BY_DEFAULT: [i32; 4] = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];
/// The processor raises these.
pub(super) const FAULTS: [i32; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];
/// Nothing announces a signal from outside, but one seldom comes alone.
const GUARD_AFTER_SIGNAL: Time = 1000 * MILLISECOND;
/// So much of each mapping, and of all, is searched for signs that a program has looked for us.
const MOST_SEARCHED: (u64, u64) = (64 << 20, 512 << 20);

/// What a process does with one signal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Disposition {
    Caught,
    /// With `SIG_IGN`.
    Refused,
    IgnoredByDefault,
    /// The first process of a pid namespace only gets the signals that it catches, and its faults.
    Shielded,
    Default,
}

impl Disposition {
    pub fn of(tid: u32, signal: i32) -> Self {
        let Some(status) = proc::Status::of(tid) else { return Self::Default };
        let has = |set| status.mask(set).is_some_and(|it| it >> (signal - 1) & 1 == 1);
        match signal {
            _ if has("SigCgt") => Self::Caught,
            _ if has("SigIgn") => Self::Refused,
            _ if IGNORED_BY_DEFAULT.contains(&signal) => Self::IgnoredByDefault,
            libc::SIGSTOP => Self::Default,
            _ if status.last_number("NStgid") == Some(1) => Self::Shielded,
            _ => Self::Default,
        }
    }

    /// Alone, the program would never have been sent such a signal.
    pub fn ignores(self) -> bool {
        matches!(self, Self::Refused | Self::IgnoredByDefault | Self::Shielded)
    }
}

impl Tracer {
    /// Passes a dead process on to its parent, which is when the parent is sent `SIGCHLD`.
    /// That goes to `maker`, the thread that made the process, if the thread is asleep.
    pub(super) fn hand_to_parent(&mut self, pid: u32, maker: Option<u32>) {
        let parent = proc::thread_stat(pid, pid).map_or(0, |stat| stat.parent);
        if self.processes.get(&parent).is_some_and(|process| process.threads > 1)
            && Disposition::of(parent, libc::SIGCHLD) == Disposition::IgnoredByDefault
        {
            // A thread that goes on from a stop is woken by any signal that is pending then.
            self.guard(parent, |thread| thread.is_stepping);
            if maker.and_then(|maker| self.can_be_woken_safely(parent, maker)) != Some(true) {
                self.guard(parent, |_| true);
            }
        }
        calls::collect(pid);
    }

    /// For a signal that the process ignores.
    pub(super) fn expect_more_of(&mut self, pid: u32, signal: i32) {
        let is_announced = signal == libc::SIGCHLD && self.settings.follows_children;
        let Some(process) = self.processes.get_mut(&pid).filter(|_| !is_announced) else { return };
        process.guarded_until = now() + GUARD_AFTER_SIGNAL;
        if process.threads > 1 {
            self.guard(pid, |_| true);
        }
    }

    fn guard(&mut self, pid: u32, is_wanted: fn(&Thread) -> bool) {
        for (&tid, thread) in
            self.threads.iter_mut().filter(|(_, it)| it.pid == pid && !it.is_dead && is_wanted(it))
        {
            thread.guard(tid);
        }
    }

    /// Whether the thread sleeps in a call that the kernel restarts by itself.
    fn can_be_woken_safely(&self, pid: u32, tid: u32) -> Option<bool> {
        let thread = self.threads.get(&tid).filter(|it| it.pid == pid && !it.is_interrupted)?;
        let turns = thread.read_progress(tid).turns;
        let call = thread.blocked_call(tid).ok()??;
        let is_safe = match call.number {
            libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_futex | libc::SYS_clock_nanosleep => {
                true
            }
            POLL | libc::SYS_ppoll | libc::SYS_pselect6 | libc::SYS_restart_syscall => true,
            libc::SYS_read => Descriptor::new((pid, tid), call.arguments[0]).may_be_pipe(),
            _ => false,
        };
        Some(is_safe && thread.has_slept_since(tid, turns))
    }

    /// For a thread that is about to take one of the [`FAULTS`]. Gives the signal that it should take.
    pub(super) fn meet_fault(&mut self, pid: u32, tid: u32, machine: &Machine, signal: i32) -> i32 {
        let Some(process) = self.processes.get_mut(&pid) else { return signal };
        match Disposition::of(tid, signal) {
            // While it is traced, it is shielded from its faults too, and would repeat them for ever.
            Disposition::Shielded => {
                if signal == libc::SIGTRAP {
                    machine.repeat_breakpoint(tid);
                }
                process.is_leaving = true;
                0
            }
            // Test frameworks stop at a failed check if they find a tracer. A debugger would go on.
            Disposition::Default if signal == libc::SIGTRAP && is_breakpoint(tid, machine) => {
                process.has_found_us = process.has_found_us || has_found_us(tid);
                if process.has_found_us { 0 } else { signal }
            }
            _ => signal,
        }
    }
}

fn is_breakpoint(tid: u32, machine: &Machine) -> bool {
    let is_raised = |call: Call| matches!(call.number, libc::SYS_tgkill | libc::SYS_tkill);
    machine.call().map_or_else(|| machine.can_pass_breakpoint(tid), is_raised)
}

/// Its code asks for the tracer's pid, and its memory still holds that line of its status, or the last.
fn has_found_us(tid: u32) -> bool {
    let holds = |is_writable: bool, text: &str| {
        let (of_each, mut left) = MOST_SEARCHED;
        proc::data_ranges(tid, is_writable).into_iter().any(|range| {
            let len = (range.end - range.start).min(of_each).min(left);
            left -= len;
            memmem::find(&memory::read(tid, range.start, len as u32), text.as_bytes()).is_some()
        })
    };
    (holds(true, "\nTracerPid:\t") || holds(true, "\nnonvoluntary_ctxt_switches:\t"))
        && holds(false, "TracerPid")
}
