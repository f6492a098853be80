//! The ptrace, wait and timer calls. Wrapper crates turn signals into an enum that has no
//! real-time signals, and every signal must be handed on.

#![allow(unsafe_code)]

use std::io;
use std::ptr::null_mut;

use flamewatch_profile::Time;
use flamewatch_symbols::Registers;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// Ignored by default, so a handler that does nothing changes nothing else.
const ALARM: Signal = Signal::SIGURG;

#[derive(Clone, Copy)]
pub(super) enum Request {
    /// With the options.
    Seize(i32),
    Interrupt,
    /// With the signal to deliver, or 0.
    Continue(i32),
    /// Leaves it stopped until `SIGCONT`.
    Listen,
}

pub(super) fn request(tid: u32, request: Request) -> io::Result<()> {
    let (request, data) = match request {
        Request::Seize(options) => (libc::PTRACE_SEIZE, options),
        Request::Interrupt => (libc::PTRACE_INTERRUPT, 0),
        Request::Continue(signal) => (libc::PTRACE_CONT, signal),
        Request::Listen => (libc::PTRACE_LISTEN, 0),
    };
    // SAFETY: these requests take a number and no pointer.
    let result = unsafe { libc::ptrace(request, tid, 0usize, data as usize) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// A seccomp filter refuses the call before the kernel can find that we are not our own tracee.
pub(crate) fn is_callable() -> bool {
    let result = request(std::process::id(), Request::Continue(0));
    result.is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH))
}

/// The next tracee that stops or exits, with its wait status.
pub(super) fn wait() -> io::Result<(u32, i32)> {
    let mut status = 0;
    // Without __WNOTHREAD we would reap the children of flamewatch's other threads.
    // SAFETY: the kernel writes one int.
    let tid = unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) };
    if tid < 0 { Err(io::Error::last_os_error()) } else { Ok((tid as u32, status)) }
}

/// The thread or child that a tracee, stopped at a clone or a fork, has made.
pub(super) fn newborn(tid: u32) -> Option<u32> {
    let mut made: libc::c_ulong = 0;
    // SAFETY: the kernel writes one unsigned long.
    let result = unsafe { libc::ptrace(libc::PTRACE_GETEVENTMSG, tid, 0usize, &raw mut made) };
    (result == 0).then_some(made as u32)
}

/// `None` for a 32-bit program, whose registers have another layout.
fn raw_registers(tid: u32) -> Option<libc::user_regs_struct> {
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

/// The registers of a thread that we have interrupted.
///
/// If it was just entering `epoll_wait` or the like, the call has failed with `EINTR`. That is
/// changed to the code with which the kernel restarts it, unless a signal handler runs.
#[cfg(target_arch = "x86_64")]
pub(super) fn interrupted_registers(tid: u32) -> Option<Registers> {
    const ERESTARTNOHAND: i64 = 514;
    let raw = raw_registers(tid)?;
    let call = raw.orig_rax as i64;
    let can_restart = call >= 0 && ![libc::SYS_close, libc::SYS_connect].contains(&call);
    if can_restart && raw.rax as i64 == -i64::from(libc::EINTR) {
        let offset = std::mem::offset_of!(libc::user_regs_struct, rax);
        // SAFETY: this request takes an offset and a value, and no pointer of ours.
        unsafe { libc::ptrace(libc::PTRACE_POKEUSER, tid, offset, -ERESTARTNOHAND) };
    }
    Some(Registers { pc: raw.rip, sp: raw.rsp, fp: Some(raw.rbp), lr: None })
}

#[cfg(target_arch = "aarch64")]
pub(super) fn interrupted_registers(tid: u32) -> Option<Registers> {
    let raw = raw_registers(tid)?;
    Some(Registers { pc: raw.pc, sp: raw.sp, fp: Some(raw.regs[29]), lr: Some(raw.regs[30]) })
}

/// Breaks the creating thread out of [`wait`], which has no time limit of its own.
pub(super) struct Alarm(libc::timer_t);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        extern "C" fn do_nothing(_: i32) {}
        let action =
            SigAction::new(SigHandler::Handler(do_nothing), SaFlags::empty(), SigSet::empty());
        SigSet::from(ALARM).thread_unblock()?;
        // SAFETY: the handler does nothing, all zeros is a valid sigevent, and both pointers are
        // to live values.
        unsafe {
            sigaction(ALARM, &action)?;
            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_notify_thread_id = nix::unistd::gettid().as_raw();
            event.sigev_signo = ALARM as i32;
            let mut timer = null_mut();
            match libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer) {
                0 => Ok(Self(timer)),
                _ => Err(io::Error::last_os_error()),
            }
        }
    }

    /// It rings again every millisecond, in case it first rings just before the wait begins.
    pub fn set(&self, time: Time) {
        let timespec = |time: Time| libc::timespec {
            tv_sec: time / 1_000_000_000,
            tv_nsec: time % 1_000_000_000,
        };
        let times = libc::itimerspec { it_value: timespec(time), it_interval: timespec(1_000_000) };
        // SAFETY: the timer lives as long as `self`, and the kernel reads one itimerspec.
        unsafe { libc::timer_settime(self.0, libc::TIMER_ABSTIME, &times, null_mut()) };
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        // SAFETY: the timer is ours, and is deleted once.
        unsafe { libc::timer_delete(self.0) };
    }
}
