//! What a stopped thread's registers say, on each architecture.

use super::super::wire;
use super::calls;
use crate::linux::memory;

#[cfg(target_arch = "x86_64")]
pub(super) use libc::{SYS_epoll_wait as EPOLL_WAIT, SYS_poll as POLL, SYS_sendfile as SENDFILE};
/// No call has these two numbers.
#[cfg(target_arch = "aarch64")]
pub(super) const EPOLL_WAIT: i64 = -2;
#[cfg(target_arch = "aarch64")]
pub(super) const POLL: i64 = -3;
#[cfg(target_arch = "aarch64")]
pub(super) const SENDFILE: i64 = 71;

#[derive(Clone, Copy)]
pub(super) struct Machine(libc::user_regs_struct);

/// The system call that a thread is entering or leaving.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Call {
    pub number: i64,
    pub arguments: [u64; 6],
    /// `-ENOSYS` on the way in.
    pub result: i64,
}

impl Call {
    pub fn is_beginning(&self) -> bool {
        self.result == -i64::from(libc::ENOSYS)
    }

    /// Through the descriptor in its first argument.
    pub fn sends(&self) -> bool {
        use libc::{SYS_pwritev2, SYS_sendmmsg, SYS_sendmsg, SYS_sendto, SYS_write, SYS_writev};
        [SYS_write, SYS_writev, SYS_pwritev2, SYS_sendto, SYS_sendmsg, SYS_sendmmsg, SENDFILE]
            .contains(&self.number)
    }

    pub fn receives(&self) -> bool {
        use libc::{SYS_preadv2, SYS_read, SYS_readv, SYS_recvfrom, SYS_recvmmsg, SYS_recvmsg};
        [SYS_read, SYS_readv, SYS_preadv2, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg]
            .contains(&self.number)
    }
}

pub(super) fn read_words(tid: u32, address: u64, count: u64) -> Option<Vec<u64>> {
    let bytes = memory::read(tid, address, 8 * count as u32);
    let words = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
    (words.len() as u64 == count).then(|| words.collect())
}

impl Machine {
    pub fn of(tid: u32) -> Option<Self> {
        calls::registers(tid).map(Self)
    }
}

#[cfg(target_arch = "x86_64")]
const INT3: u8 = 0xcc;
#[cfg(target_arch = "x86_64")]
const UD2: [u8; 2] = [0x0f, 0x0b];

#[cfg(target_arch = "x86_64")]
impl Machine {
    pub fn registers(&self) -> wire::Registers {
        let raw = &self.0;
        let low = [raw.rax, raw.rdx, raw.rcx, raw.rbx, raw.rsi, raw.rdi, raw.rbp, raw.rsp];
        let high = [raw.r8, raw.r9, raw.r10, raw.r11, raw.r12, raw.r13, raw.r14, raw.r15];
        wire::Registers { pc: raw.rip, sp: raw.rsp, general: [low, high].concat() }
    }

    pub fn call(&self) -> Option<Call> {
        let raw = &self.0;
        let arguments = [raw.rdi, raw.rsi, raw.rdx, raw.r10, raw.r8, raw.r9];
        let (number, result) = (raw.orig_rax as i64, raw.rax as i64);
        (number >= 0).then_some(Call { number, arguments, result })
    }

    /// A fault sets the resume flag. So does an interrupt in the middle of a string instruction.
    pub fn may_have_faulted(&self) -> bool {
        self.0.eflags & 1 << 16 != 0
    }

    /// Gives the thread these registers, but with the number, arguments and result of `call`.
    pub fn set_call(&self, tid: u32, call: &Call) {
        let mut raw = self.0;
        [raw.rdi, raw.rsi, raw.rdx, raw.r10, raw.r8, raw.r9] = call.arguments;
        (raw.orig_rax, raw.rax) = (call.number as u64, call.result as u64);
        calls::set_registers(tid, &raw);
    }

    pub fn poke(&self, tid: u32, address: u64, word: u64) -> Option<()> {
        calls::request(tid, calls::Request::Poke(address, word)).ok()
    }

    /// Puts bytes on the stack, below the red zone and `skipped` more bytes. Gives their address.
    pub fn push(&self, tid: u32, skipped: u64, words: &[u64]) -> Option<u64> {
        let start = self.0.rsp.checked_sub(128 + skipped + 8 * words.len() as u64)? & !7;
        for (address, &word) in (start..).step_by(8).zip(words) {
            self.poke(tid, address, word)?;
        }
        Some(start)
    }

    /// For registers at the start of a call: the thread goes back, to make that call again.
    pub fn repeat_call(&self, tid: u32) {
        const SYSCALL_BYTES: u64 = 2;
        let mut raw = self.0;
        (raw.rip, raw.rax) = (raw.rip - SYSCALL_BYTES, raw.orig_rax);
        calls::set_registers(tid, &raw);
    }

    /// Whether the thread has just run a breakpoint instruction that is meant to be passed. One that
    /// is meant to end the program has an undefined instruction behind it.
    pub fn can_pass_breakpoint(&self, tid: u32) -> bool {
        let code = memory::read(tid, self.0.rip.wrapping_sub(1), 3);
        matches!(&code[..], [INT3, next @ ..] if next != UD2)
    }

    /// If it has just run a breakpoint instruction, the thread goes back to run that again.
    pub fn repeat_breakpoint(&self, tid: u32) {
        let mut raw = self.0;
        raw.rip = raw.rip.wrapping_sub(1);
        if self.call().is_none() && memory::read(tid, raw.rip, 1) == [INT3] {
            calls::set_registers(tid, &raw);
        }
    }

    /// For registers at the start of a call: the call becomes one that stores `word`, which must
    /// be a valid address itself.
    pub fn store_by_call(&self, tid: u32, address: u64, word: u64) {
        const ARCH_GET_GS: u64 = 0x1004;
        let mut raw = self.0;
        (raw.orig_rax, raw.gs_base) = (libc::SYS_arch_prctl as u64, word);
        (raw.rdi, raw.rsi) = (ARCH_GET_GS, address);
        calls::set_registers(tid, &raw);
    }
}

/// This kernel forgets a call's number and first argument before it stops the thread, so no call
/// is known, and none is changed.
#[cfg(target_arch = "aarch64")]
impl Machine {
    pub fn registers(&self) -> wire::Registers {
        wire::Registers { pc: self.0.pc, sp: self.0.sp, general: self.0.regs.into() }
    }

    pub fn call(&self) -> Option<Call> {
        None
    }

    pub fn may_have_faulted(&self) -> bool {
        false
    }

    pub fn set_call(&self, _: u32, _: &Call) {}

    pub fn poke(&self, _: u32, _: u64, _: u64) -> Option<()> {
        None
    }

    pub fn push(&self, _: u32, _: u64, _: &[u64]) -> Option<u64> {
        None
    }

    pub fn repeat_call(&self, _: u32) {}

    pub fn can_pass_breakpoint(&self, _: u32) -> bool {
        false
    }

    pub fn repeat_breakpoint(&self, _: u32) {}

    pub fn store_by_call(&self, _: u32, _: u64, _: u64) {}
}
