//! The ptrace and wait calls. Wrapper crates turn signals into an enum that has no real-time
//! signals, and every signal must be handed on.

#![allow(unsafe_code)]

use std::io;

#[derive(Clone, Copy)]
pub(super) enum Request {
    /// With the options.
    Seize(i32),
    Interrupt,
    /// With the signal to deliver, or 0.
    Continue(i32),
    /// As `Continue`, and stops it again when it enters or leaves a system call.
    Step(i32),
    /// Leaves it stopped until `SIGCONT`.
    Listen,
    /// With the signal to deliver, or 0.
    Detach(i32),
    /// With the address and the word to write there.
    #[cfg(target_arch = "x86_64")]
    Poke(u64, u64),
}

/// Why a tracee waits for us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    Exited,
    /// We interrupted it, or it is new, or `SIGCONT` came.
    Interrupted,
    /// It is about to take this signal.
    Signal(i32),
    /// By job control.
    Suspended,
    /// It enters or leaves a system call.
    Call,
    /// It has made a thread or a child.
    Clone,
    Exec,
}

/// It fails only if the thread has been killed, unless it is a `Seize`.
pub(super) fn request(tid: u32, request: Request) -> io::Result<()> {
    let (request, address, data) = match request {
        Request::Seize(options) => (libc::PTRACE_SEIZE, 0u64, options as u64),
        Request::Interrupt => (libc::PTRACE_INTERRUPT, 0, 0),
        Request::Continue(signal) => (libc::PTRACE_CONT, 0, signal as u64),
        Request::Step(signal) => (libc::PTRACE_SYSCALL, 0, signal as u64),
        Request::Listen => (libc::PTRACE_LISTEN, 0, 0),
        Request::Detach(signal) => (libc::PTRACE_DETACH, 0, signal as u64),
        #[cfg(target_arch = "x86_64")]
        Request::Poke(address, word) => (libc::PTRACE_POKEDATA, address, word),
    };
    // SAFETY: these requests take numbers, and no pointer of ours.
    let result = unsafe { libc::ptrace(request, tid, address, data) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// A seccomp filter refuses the call before the kernel can find that we are not our own tracee.
pub(crate) fn is_callable() -> bool {
    let result = request(std::process::id(), Request::Continue(0));
    result.is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH))
}

/// A tracee that waits for us: this one, or any. Looking at all takes a step for each.
///
/// The stop is not collected. So a signal is still delivered if we are killed now, and a dead
/// thread's CPU time can still be read.
pub(super) fn next_stop(tid: Option<u32>) -> Option<(u32, Stop)> {
    let (code, tid, status) = wait(tid, libc::WNOWAIT)?;
    let signal = status & 0xff;
    let stop = match status >> 8 {
        _ if code != libc::CLD_TRAPPED => Stop::Exited,
        0 if signal == libc::SIGTRAP | 0x80 => Stop::Call,
        0 => Stop::Signal(signal),
        libc::PTRACE_EVENT_STOP if signal == libc::SIGTRAP => Stop::Interrupted,
        libc::PTRACE_EVENT_STOP => Stop::Suspended,
        libc::PTRACE_EVENT_EXEC => Stop::Exec,
        _ => Stop::Clone,
    };
    Some((tid, stop))
}

/// Passes a dead tracee on to its parent. The kernel also demands this after an `exec`.
pub(super) fn collect(tid: u32) {
    wait(Some(tid), 0);
}

fn wait(tid: Option<u32>, flags: i32) -> Option<(i32, u32, i32)> {
    let (which, id) = tid.map_or((libc::P_ALL, 0), |tid| (libc::P_PID, tid));
    // SAFETY: all zeros is a valid siginfo_t, and the kernel writes one that is about a child.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(which, id, &mut info, flags | libc::WEXITED | libc::WNOHANG | libc::__WALL);
        (info.si_pid() != 0).then(|| (info.si_code, info.si_pid() as u32, info.si_status()))
    }
}

/// The tid that a `Clone` has made, or that the thread had before its `Exec`.
pub(super) fn other_tid(tid: u32) -> Option<u32> {
    let mut other: libc::c_ulong = 0;
    // SAFETY: the kernel writes one unsigned long.
    let result = unsafe { libc::ptrace(libc::PTRACE_GETEVENTMSG, tid, 0usize, &raw mut other) };
    (result == 0).then_some(other as u32)
}

pub(super) fn our_cpu() -> Option<usize> {
    // SAFETY: it takes no arguments.
    unsafe { libc::sched_getcpu() }.try_into().ok()
}

/// `None` for a 32-bit program, whose registers have another layout.
pub(super) fn registers(tid: u32) -> Option<libc::user_regs_struct> {
    // SAFETY: all zeros is a valid set, and the kernel writes at most `iov_len` bytes of it.
    unsafe {
        let mut registers: libc::user_regs_struct = std::mem::zeroed();
        let len = size_of_val(&registers);
        let mut room = libc::iovec { iov_base: (&raw mut registers).cast(), iov_len: len };
        let result =
            libc::ptrace(libc::PTRACE_GETREGSET, tid, libc::NT_PRSTATUS as usize, &raw mut room);
        (result == 0 && room.iov_len == len).then_some(registers)
    }
}

#[cfg(target_arch = "x86_64")]
pub(super) fn set_registers(tid: u32, registers: &libc::user_regs_struct) {
    // SAFETY: the kernel reads one set of registers.
    unsafe { libc::ptrace(libc::PTRACE_SETREGS, tid, 0usize, std::ptr::from_ref(registers)) };
}
