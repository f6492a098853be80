//! Hides from a program that tracing cut one of its system calls short.
//!
//! The kernel ends a call early for our interrupt, and for a signal that the program ignores, which
//! only a traced program is ever sent. Most calls it restarts by itself. The others come back:
//! - with `EINTR`. They are restarted, with what is left of their timeout.
//! - with part of their bytes moved. They are made again for the rest, and the program then gets
//!   its registers back, and the sum.

use std::sync::LazyLock;

use flamewatch_profile::Time;

use super::machine::{Call, Machine, read_words};
use super::settings::Question;
use super::timeouts::{STILL_CONNECTING, descriptor_timeout, shorter_wait};
use super::transfers::{Known, Rest, Sum, finish_control, finish_peek, rest_of_transfer};
use crate::linux::{now, proc};

/// With this result the kernel makes the call again, unless a signal handler runs.
const RESTART: i64 = -514;
/// What a transfer gives that is cut before its first byte.
const RESTART_IF_ALLOWED: i64 = -512;
/// With this result the kernel goes on in another call, `restart_syscall`.
const RESTART_BY_CALL: i64 = -516;
const INTERRUPTED: i64 = -(libc::EINTR as i64);
/// What a second `connect` gives when it times out.
const ALREADY_CONNECTING: i64 = -(libc::EALREADY as i64);

/// A call that is being made again with other arguments, which must be put back.
pub(super) struct Retry {
    machine: Machine,
    /// As the program would see it now.
    pub call: Call,
    /// When the descriptor's own timeout would have ended the call.
    pub deadline: Option<Time>,
    /// That timeout starts afresh whenever some bytes have moved.
    pub is_timed_per_piece: bool,
    /// It has a timeout among its arguments, so it must be remembered when it began.
    is_shortened: bool,
    /// For a transfer.
    rest: Option<Rest>,
    /// For a retry that only reads a setting.
    question: Option<Question>,
    pub known: Known,
    pub has_entered: bool,
}

/// For a thread on its way out of a call, which is taken to have lasted since `began`.
/// Without that time, a wait gets its whole timeout again.
pub(super) fn mend(
    ids @ (_, tid): (u32, u32),
    machine: Machine,
    began: Option<Time>,
    known: Known,
) -> Option<Retry> {
    let call = machine.call().filter(may_be_cut)?;
    let mut retry = Retry {
        machine,
        call,
        deadline: None,
        is_timed_per_piece: false,
        is_shortened: false,
        rest: None,
        question: None,
        known,
        has_entered: false,
    };
    let mut next = retry.plan(ids, began);
    if let Some((question, call)) = retry.known.settings.question(tid, &machine)
        && !has_own_filter(tid)
    {
        (retry.question, next) = (Some(question), Some(Call { result: RESTART, ..call }));
    }
    let next = next?;
    machine.set_call(tid, &next);
    let is_changed = retry.is_shortened || retry.rest.is_some() || retry.question.is_some();
    let needs_us = is_changed || retry.deadline.is_some() || call.number == libc::SYS_connect;
    (next.result == RESTART && needs_us).then_some(retry)
}

pub(super) fn may_be_cut(call: &Call) -> bool {
    match call.result {
        1.. | RESTART_BY_CALL => true,
        // It has found some completions, but maybe too few.
        0 => call.number == libc::SYS_io_uring_enter,
        // `close` has freed its descriptor even when it fails.
        INTERRUPTED => call.number != libc::SYS_close,
        // A terminal's timeout would start afresh.
        RESTART_IF_ALLOWED => matches!(call.number, libc::SYS_read | libc::SYS_readv),
        _ => false,
    }
}

/// A program's own seccomp filter may forbid `restart_syscall`, which it never needs alone.
fn has_own_filter(tid: u32) -> bool {
    fn filters(tid: u32) -> Option<u32> {
        proc::Status::of(tid)?.last_number("Seccomp_filters")
    }
    static OURS: LazyLock<Option<u32>> = LazyLock::new(|| filters(std::process::id()));
    filters(tid) > *OURS
}

impl Retry {
    /// The call that the thread should make now, or its own with the result of a timeout.
    fn plan(&mut self, ids @ (_, tid): (u32, u32), began: Option<Time>) -> Option<Call> {
        let Self { machine, call, .. } = *self;
        self.rest = match call.result {
            0.. => Some(rest_of_transfer(ids, &machine, call, &self.known)?),
            RESTART_BY_CALL if !has_own_filter(tid) => return None,
            _ => None,
        };
        let timeout = began.and_then(|_| descriptor_timeout(ids, call, &self.known.settings));
        if let Some((began, timeout)) = began.zip(timeout) {
            let deadline = began.saturating_add(timeout.length);
            if deadline <= now() {
                return self.rest.is_none().then_some(Call { result: timeout.result, ..call });
            }
            (self.deadline, self.is_timed_per_piece) = (Some(deadline), timeout.is_per_piece);
        } else if call.result == RESTART_IF_ALLOWED {
            return None;
        }
        let (number, arguments) = self
            .rest
            .as_ref()
            .map_or((call.number, call.arguments), |it| (it.number, it.arguments));
        let again = Call { number, arguments, result: RESTART };
        let shorter = began.and_then(|began| shorter_wait(tid, &machine, again, now() - began));
        self.is_shortened = shorter.is_some();
        Some(Call { arguments: shorter.unwrap_or(arguments), ..again })
    }

    /// Puts the program's registers back, and gives them.
    pub fn undo(&self, tid: u32) -> Option<Machine> {
        self.machine.set_call(tid, &self.call);
        Machine::of(tid)
    }

    /// Whether it would end well without us. It would then leave its shorter timeout in a register,
    /// which the C library never looks at again.
    pub fn can_end_alone(&self, tid: u32) -> bool {
        let pc = self.machine.registers().pc;
        let is_in_c_library = || {
            let map = proc::maps(tid).into_iter().find(|map| (map.start..map.end).contains(&pc));
            map.is_some_and(|map| {
                ["/libc.so", "/libc-", "/ld-musl"].iter().any(|it| map.path.contains(it))
            })
        };
        self.rest.is_none()
            && self.question.is_none()
            && self.deadline.is_none()
            && is_in_c_library()
    }

    /// At the end of the retry. Says whether the call is still not whole.
    pub fn finish(&mut self, tid: u32, result: i64) -> bool {
        if let Some(question) = self.question {
            self.known.settings.take_answer(tid, question, result);
            self.undo(tid);
            return true;
        }
        self.known.clear = 0;
        let mut has_more = [INTERRUPTED, RESTART_IF_ALLOWED].contains(&result);
        // After some bytes have moved, the kernel too gives their number, and not an error.
        let moved = result.max(0);
        match self.rest.as_ref().map(|rest| rest.sum) {
            None if result == ALREADY_CONNECTING => self.call.result = STILL_CONNECTING,
            None => {
                self.call.result = result;
                has_more |= result == RESTART_BY_CALL;
            }
            Some(Sum::Result) => self.call.result += moved,
            Some(Sum::Instead) => self.call.result = self.call.result.max(moved),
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
                self.known.clear = if has_more { moved as u64 } else { 0 };
            }
            Some(Sum::WithControl(_) | Sum::Peek(_) | Sum::Nowhere) => {}
        }
        self.undo(tid);
        has_more || self.rest.as_ref().is_some_and(|rest| rest.piece == Some(result))
    }
}
