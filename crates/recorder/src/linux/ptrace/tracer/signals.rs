//! What a process does with a signal, and the faults that go otherwise for a traced one.

use memchr::memmem;

use super::Tracer;
use super::machine::{Call, Machine};
use crate::linux::{memory, proc};

const IGNORED_BY_DEFAULT: [i32; 4] = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];
/// The processor raises these.
pub(super) const FAULTS: [i32; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];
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
