//! Hides from a program that tracing cut one of its system calls short.
//!
//! The kernel ends a call early for our interrupt, and for a signal that the program ignores, which
//! only a traced program is ever sent. Most calls it restarts by itself. The others come back:
//! - with `EINTR`. They are restarted, with what is left of their timeout.
//! - with part of their bytes moved. They are made again for the rest, and the program then gets
//!   its registers back, and the sum.

use flamewatch_profile::Time;
use nix::sys::socket::{getsockopt, sockopt};
use nix::sys::time::TimeValLike;

use super::machine::{Call, Machine};
use super::transfers::{Control, Rest, Sum, finish_control, finish_peek, rest_of_transfer};
use crate::linux::{MILLISECOND, memory, now, proc};

/// With this result the kernel makes the call again, unless a signal handler runs.
const RESTART: i64 = -514;
/// What a transfer gives that is cut before its first byte.
const RESTART_IF_ALLOWED: i64 = -512;
const INTERRUPTED: i64 = -(libc::EINTR as i64);
const TIMED_OUT: i64 = -(libc::EAGAIN as i64);
const SECOND: Time = 1000 * MILLISECOND;
#[cfg(target_arch = "x86_64")]
const EPOLL_WAIT: i64 = libc::SYS_epoll_wait;
#[cfg(target_arch = "aarch64")]
const EPOLL_WAIT: i64 = libc::SYS_epoll_pwait;

/// A call that is being made again with other arguments, which must be put back.
pub(super) struct Retry {
    machine: Machine,
    /// As the program would see it now.
    call: Call,
    /// For a wait: when it first began.
    pub began: Option<Time>,
    /// When a socket's own timeout would have ended the wait. The kernel starts that afresh.
    pub deadline: Option<Time>,
    /// For a transfer.
    rest: Option<Rest>,
    /// How many bytes a peek has found that bring no descriptor.
    pub clear: u64,
    pub has_entered: bool,
}

/// For a thread on its way out of a call. A wait is taken to have lasted since `began`.
pub(super) fn mend(
    pid: u32,
    tid: u32,
    machine: Machine,
    began: Option<Time>,
    control: Control,
) -> Option<Retry> {
    let call = machine.call().filter(may_be_cut)?;
    let restart = |number, arguments| {
        machine.set_call(tid, &Call { number, arguments, result: RESTART });
    };
    let retry = Retry {
        machine,
        call,
        began: None,
        deadline: None,
        rest: None,
        clear: 0,
        has_entered: false,
    };
    if call.result != INTERRUPTED {
        let rest = rest_of_transfer((pid, tid), &machine, call, control)?;
        restart(rest.number, rest.arguments);
        return Some(Retry { rest: Some(rest), ..retry });
    }
    let shorter = began.and_then(|began| shorter_wait(tid, &machine, call, now() - began));
    let deadline = began.and_then(|began| began.checked_add(socket_timeout(pid, call)?));
    if deadline.is_some_and(|deadline| deadline <= now()) {
        machine.set_call(tid, &Call { result: TIMED_OUT, ..call });
        return None;
    }
    restart(call.number, shorter.unwrap_or(call.arguments));
    (shorter.is_some() || deadline.is_some()).then_some(Retry { began, deadline, ..retry })
}

/// `close` has freed its descriptor even when it fails.
pub(super) fn may_be_cut(call: &Call) -> bool {
    call.result > 0 || (call.result == INTERRUPTED && call.number != libc::SYS_close)
}

impl Retry {
    /// Puts the program's registers back, and gives them.
    pub fn undo(&self, tid: u32) -> Option<Machine> {
        self.machine.set_call(tid, &self.call);
        Machine::of(tid)
    }

    /// At the end of the retry. Says whether the call is still not whole.
    pub fn finish(&mut self, tid: u32, result: i64) -> bool {
        let mut has_more = [INTERRUPTED, RESTART_IF_ALLOWED].contains(&result);
        // After some bytes have moved, the kernel too keeps an error for the next call.
        let moved = result.max(0);
        match self.rest.as_ref().map(|rest| rest.sum) {
            None => self.call.result = result,
            Some(Sum::Result) => self.call.result += moved,
            Some(Sum::Message(length)) => {
                if let Some(&[before]) = read_words(tid, length, 1).as_deref() {
                    self.machine.poke(tid, length, before.wrapping_add(moved as u64));
                }
                has_more |= moved > 0;
            }
            Some(Sum::WithControl(message)) if moved > 0 => {
                self.call.result += moved;
                finish_control(tid, &self.machine, message, self.call.arguments[1]);
            }
            Some(Sum::Peek(peek)) if moved > 0 => {
                has_more = finish_peek(tid, &self.machine, peek, self.call.arguments[1]).is_some();
                self.clear = if has_more { moved as u64 } else { 0 };
            }
            Some(Sum::WithControl(_) | Sum::Peek(_) | Sum::Nowhere) => {}
        }
        self.undo(tid);
        has_more || self.rest.as_ref().is_some_and(|rest| rest.piece == Some(result))
    }
}

/// The timeout that is set on the socket for which the call waits.
fn socket_timeout(pid: u32, call: Call) -> Option<Time> {
    let socket = || proc::copy_of_descriptor(pid, call.arguments[0] as i32);
    let timeout = match call.number {
        libc::SYS_read
        | libc::SYS_readv
        | libc::SYS_accept
        | libc::SYS_accept4
        | libc::SYS_recvfrom
        | libc::SYS_recvmsg
        | libc::SYS_recvmmsg => getsockopt(&socket()?, sockopt::ReceiveTimeout),
        libc::SYS_write
        | libc::SYS_writev
        | libc::SYS_sendto
        | libc::SYS_sendmsg
        | libc::SYS_sendmmsg => getsockopt(&socket()?, sockopt::SendTimeout),
        _ => return None,
    };
    timeout.ok()?.num_microseconds().checked_mul(1000).filter(|&timeout| timeout > 0)
}

/// The arguments for the rest of a wait that has a timeout.
fn shorter_wait(tid: u32, machine: &Machine, call: Call, waited: Time) -> Option<[u64; 6]> {
    let mut arguments = call.arguments;
    let timespec = match call.number {
        number if number == EPOLL_WAIT || number == libc::SYS_epoll_pwait => {
            let milliseconds = u32::try_from(arguments[3] as i32).ok()?;
            arguments[3] = u64::from(milliseconds).saturating_sub((waited / MILLISECOND) as u64);
            return Some(arguments);
        }
        libc::SYS_rt_sigtimedwait => &mut arguments[2],
        libc::SYS_epoll_pwait2 | libc::SYS_semtimedop => &mut arguments[3],
        libc::SYS_io_getevents => &mut arguments[4],
        _ => return None,
    };
    let [seconds, nanoseconds] = read_words(tid, *timespec, 2)?[..] else { return None };
    let timeout = (seconds as Time).checked_mul(SECOND)?.checked_add(nanoseconds as Time)?;
    let left = timeout.saturating_sub(waited).max(0);
    *timespec = machine.push(tid, 0, &[(left / SECOND) as u64, (left % SECOND) as u64])?;
    Some(arguments)
}

pub(super) fn read_words(tid: u32, address: u64, count: u64) -> Option<Vec<u64>> {
    let bytes = memory::read(tid, address, 8 * count as u32);
    let words = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
    (words.len() as u64 == count).then(|| words.collect())
}
