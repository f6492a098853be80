//! What a stopped thread's registers say, on each architecture.

use super::super::wire;
use super::calls;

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

impl Machine {
    pub fn of(tid: u32) -> Option<Self> {
        calls::registers(tid).map(Self)
    }
}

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

    /// Gives the thread these registers, but with the arguments and the result of `call`.
    pub fn set_call(&self, tid: u32, call: &Call) {
        let mut raw = self.0;
        [raw.rdi, raw.rsi, raw.rdx, raw.r10, raw.r8, raw.r9] = call.arguments;
        raw.rax = call.result as u64;
        calls::set_registers(tid, &raw);
    }

    /// Puts bytes on the stack, below the red zone and `skipped` more bytes. Gives their address.
    pub fn push(&self, tid: u32, skipped: u64, words: &[u64]) -> Option<u64> {
        let start = self.0.rsp.checked_sub(128 + skipped + 8 * words.len() as u64)? & !7;
        for (address, &word) in (start..).step_by(8).zip(words) {
            calls::request(tid, calls::Request::Poke(address, word)).ok()?;
        }
        Some(start)
    }

    /// Makes a program that has not yet run an instruction call `execve` on `path`, with the
    /// arguments and the environment that are on its stack.
    pub fn exec_again(&self, tid: u32, path: &[u8]) -> Option<()> {
        /// `mov eax, 59; syscall; hlt`. The `exec` throws the changed page away.
        const EXECVE: [u8; 8] = [0xb8, 59, 0, 0, 0, 0x0f, 0x05, 0xf4];
        let mut path = path.to_vec();
        path.resize((path.len() + 1).next_multiple_of(8), 0);
        let words: Vec<u64> = path.as_chunks().0.iter().map(|&it| u64::from_ne_bytes(it)).collect();
        let mut raw = self.0;
        let count = super::mending::read_words(tid, raw.rsp, 1)?[0];
        (raw.rdi, raw.rsi) = (self.push(tid, 0, &words)?, raw.rsp + 8);
        raw.rdx = raw.rsi + 8 * (count + 1);
        calls::request(tid, calls::Request::Poke(raw.rip, u64::from_ne_bytes(EXECVE))).ok()?;
        calls::set_registers(tid, &raw);
        Some(())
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

    pub fn push(&self, _: u32, _: u64, _: &[u64]) -> Option<u64> {
        None
    }

    pub fn exec_again(&self, _: u32, _: &[u8]) -> Option<()> {
        None
    }
}
