//! Turns registers and a copy of the stack into code addresses.

mod tables;

use std::ops::Range;

use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64};
use framehop::{FrameAddress, Unwinder as _};

use self::tables::Rules;
pub(crate) use self::tables::UnwindTables;
use crate::binary::elf::u64_at;
use crate::binary::instructions::{Call, call_before, is_arm_sigreturn, jump_targets};
use crate::{Arch, Binary};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    pub pc: u64,
    pub sp: u64,
    /// The kernel does not give it for a blocked thread.
    pub fp: Option<u64>,
    /// On aarch64 only.
    pub lr: Option<u64>,
}

/// What lies at an address of the process.
#[derive(Clone, Copy)]
pub enum Code<'a> {
    /// With the relative address.
    In(&'a Binary, u64),
    /// Generated code, or a file that cannot be read: frame pointers are the only hope.
    Opaque,
    PythonTrampoline,
}

/// One serves any number of processes.
pub struct Unwinder {
    arch: Arch,
    x86_caches: RuleCaches<CacheX86_64>,
    arm_caches: RuleCaches<CacheAarch64>,
}

/// One of framehop's caches holds 509 rules, and a compiler's stacks pass through a hundred times
/// as many addresses. So the addresses are dealt among many caches, each made when first needed.
#[derive(Default)]
struct RuleCaches<Cache>(Vec<Option<Cache>>);

impl<Cache: Default> RuleCaches<Cache> {
    const COUNT: usize = 256;

    fn of(&mut self, address: u64) -> &mut Cache {
        self.0.resize_with(Self::COUNT, || None);
        self.0[address as usize % Self::COUNT].get_or_insert_default()
    }
}

/// Stands for a frame pointer that is not known. No stack is near it, so using it fails.
const UNKNOWN_FP: u64 = 1 << 62;
/// The bits above it sign a return address on aarch64.
const LAST_ADDRESS: u64 = (1 << 48) - 1;
const FRAME_POINTER_GUESSES: usize = 16;

#[derive(Clone, Copy)]
struct Position {
    registers: Registers,
    /// `pc` is the next instruction to run, not a return address.
    interrupted: bool,
    /// The last step followed a frame pointer.
    chained: bool,
}

enum Step {
    To(Position),
    Root,
    NeedsFramePointer,
    Lost,
}

struct Walk<'a, 'b> {
    unwinder: &'a mut Unwinder,
    stack: &'a [u8],
    stack_start: u64,
    code_at: &'a dyn Fn(u64) -> Option<Code<'b>>,
    addresses: &'a mut Vec<u64>,
    may_guess: bool,
}

impl Unwinder {
    pub fn new(arch: Arch) -> Self {
        Self { arch, x86_caches: RuleCaches::default(), arm_caches: RuleCaches::default() }
    }

    /// Fills `addresses`, leaf first, and says whether it reached the thread's first function.
    ///
    /// `stack` starts at `registers.sp`. A caller's address is inside its call instruction.
    pub fn unwind<'b>(
        &mut self,
        registers: Registers,
        stack: &[u8],
        code_at: &dyn Fn(u64) -> Option<Code<'b>>,
        addresses: &mut Vec<u64>,
    ) -> bool {
        addresses.clear();
        let stack_start = registers.sp;
        Walk { unwinder: self, stack, stack_start, code_at, addresses, may_guess: true }
            .run(Position { registers, interrupted: true, chained: false })
    }
}

impl Position {
    fn address(&self) -> u64 {
        self.registers.pc.wrapping_sub((!self.interrupted).into())
    }

    fn caller(pc: u64, sp: u64, fp: Option<u64>) -> Self {
        let registers = Registers { pc: pc & LAST_ADDRESS, sp, fp, lr: None };
        Self { registers, interrupted: false, chained: false }
    }
}

impl<'b> Walk<'_, 'b> {
    fn run(&mut self, mut at: Position) -> bool {
        // Every frame but an interrupted one takes stack, so a longer walk is going round.
        while self.addresses.len() < self.stack.len() / 8 + 2 {
            let Some(code) = (self.code_at)(at.address()) else {
                self.addresses.extend(at.interrupted.then_some(at.address()));
                return false;
            };
            match self.step(at, code) {
                Step::To(caller) => at = caller,
                Step::Root => return true,
                Step::NeedsFramePointer => return self.guess_frame_pointer(at, code),
                Step::Lost => return false,
            }
        }
        false
    }

    /// Records the frame, and finds its caller.
    fn step(&mut self, at: Position, code: Code<'b>) -> Step {
        let Registers { pc, sp, fp, .. } = at.registers;
        let Code::In(binary, relative) = code else {
            self.addresses.push(at.address());
            // CPython 3.12 pads the stack by one word, where later versions save the frame pointer.
            let padded = matches!(code, Code::PythonTrampoline) && !at.interrupted;
            if padded && self.unwinder.arch == Arch::X86_64 && fp != Some(sp) {
                return self.return_from(sp.wrapping_add(8), fp).unwrap_or(Step::Lost);
            }
            return self.follow_frame_pointer(at);
        };
        let address = binary.linked(relative);
        let function = binary.tables().function_at(address);
        let next_instruction = address.wrapping_add((!at.interrupted).into());
        if function.map_or_else(
            || is_arm_sigreturn(binary, next_instruction),
            |function| function.returns_from_signal,
        ) {
            // Nothing called the trampoline: its first instruction is the return address.
            self.addresses.push(pc);
            return self.leave_signal_handler(sp).map_or(Step::Lost, Step::To);
        }
        self.addresses.push(at.address());
        match function {
            _ if binary.tables().roots.iter().any(|root| root.contains(&address)) => Step::Root,
            Some(_) => self.follow_rules(at, binary, next_instruction),
            None => self.leave_frameless_leaf(at).unwrap_or_else(|| self.follow_frame_pointer(at)),
        }
    }

    fn word(&self, address: u64) -> Option<u64> {
        word_in(self.stack, self.stack_start, address)
    }

    fn return_from(&self, slot: u64, fp: Option<u64>) -> Option<Step> {
        Some(Step::To(Position::caller(self.word(slot)?, slot.checked_add(8)?, fp)))
    }

    fn follow_rules(&mut self, at: Position, binary: &Binary, pc: u64) -> Step {
        let Registers { sp, fp, lr, .. } = at.registers;
        let address = match FrameAddress::from_return_address(pc) {
            Some(address) if !at.interrupted => address,
            _ => FrameAddress::from_instruction_pointer(pc),
        };
        let mut read = |address| word_in(self.stack, self.stack_start, address).ok_or(());
        let known_fp = fp.unwrap_or(UNKNOWN_FP);
        let (result, new_sp, new_fp) = match &binary.tables().rules {
            Rules::X86_64(rules) => {
                let mut registers = UnwindRegsX86_64::new(pc, sp, known_fp);
                let cache = self.unwinder.x86_caches.of(pc);
                let result = rules.unwind_frame(address, &mut registers, cache, &mut read);
                (result, registers.sp(), registers.bp())
            }
            Rules::Aarch64(rules) => {
                let mask = PtrAuthMask::from_max_known_address(LAST_ADDRESS);
                // An unknown link register must not be zero, which would read as the stack's end.
                let mut registers =
                    UnwindRegsAarch64::new_with_ptr_auth_mask(mask, lr.unwrap_or(1), sp, known_fp);
                let cache = self.unwinder.arm_caches.of(pc);
                let result = rules.unwind_frame(address, &mut registers, cache, &mut read);
                (result, registers.sp(), registers.fp())
            }
        };
        match result {
            Ok(Some(pc)) => {
                Step::To(Position::caller(pc, new_sp, (new_fp != UNKNOWN_FP).then_some(new_fp)))
            }
            Ok(None) => Step::Root,
            Err(framehop::Error::CouldNotReadStack(at)) if at.abs_diff(UNKNOWN_FP) < 1 << 20 => {
                Step::NeedsFramePointer
            }
            Err(_) => Step::Lost,
        }
    }

    fn follow_frame_pointer(&self, at: Position) -> Step {
        match at.registers.fp {
            None => Step::NeedsFramePointer,
            // Without a chain that led here, zero may be any value that the register held.
            Some(0) if at.chained => Step::Root,
            Some(fp) if fp < at.registers.sp => Step::Lost,
            Some(fp) => self.frame_record(fp).map_or(Step::Lost, Step::To),
        }
    }

    /// The caller's frame pointer and return address, which a prologue saves side by side.
    fn frame_record(&self, fp: u64) -> Option<Position> {
        let (saved_fp, pc) = (self.word(fp)?, self.word(fp.checked_add(8)?)?);
        Some(Position {
            chained: true,
            ..Position::caller(pc, fp.checked_add(16)?, Some(saved_fp))
        })
    }

    /// Code with no unwind entry that has pushed nothing, such as the middle of `clone`.
    fn leave_frameless_leaf(&self, at: Position) -> Option<Step> {
        let Registers { sp, fp, .. } = at.registers;
        if !at.interrupted || self.unwinder.arch != Arch::X86_64 {
            return None;
        }
        let Code::In(binary, relative) = (self.code_at)(self.word(sp)?)? else { return None };
        call_before(binary, binary.linked(relative))?;
        self.return_from(sp, fp)
    }

    /// Reads the interrupted registers from the `ucontext_t` that the kernel put at `sp`.
    fn leave_signal_handler(&self, sp: u64) -> Option<Position> {
        let (first, [pc, stack_pointer, fp], lr) = match self.unwinder.arch {
            Arch::X86_64 => (40, [16, 15, 10], None),
            Arch::Aarch64 => (312, [32, 31, 29], Some(30)),
        };
        let saved = |index: u64| self.word(sp.checked_add(first + 8 * index)?);
        let (fp, lr) = (saved(fp), lr.and_then(saved));
        let registers = Registers { pc: saved(pc)?, sp: saved(stack_pointer)?, fp, lr };
        Some(Position { registers, interrupted: true, chained: false })
    }

    /// Looks up the stack for this function's frame record: one whose return address follows a
    /// call that can lead here, and from which the walk reaches the root.
    fn guess_frame_pointer(&mut self, at: Position, code: Code<'b>) -> bool {
        if !std::mem::take(&mut self.may_guess) {
            return false;
        }
        let known = self.addresses.len();
        let end = self.stack_start.saturating_add(self.stack.len() as u64);
        let mut guesses = 0;
        for fp in (at.registers.sp.max(self.stack_start)..end).step_by(8) {
            let Some(caller) = self.frame_record(fp) else { break };
            if !(self.code_at)(caller.registers.pc).is_some_and(|site| may_call(site, code)) {
                continue;
            }
            if self.run(caller) {
                return true;
            }
            self.addresses.truncate(known);
            guesses += 1;
            if guesses == FRAME_POINTER_GUESSES {
                break;
            }
        }
        false
    }
}

fn word_in(stack: &[u8], start: u64, address: u64) -> Option<u64> {
    u64_at(stack, usize::try_from(address.checked_sub(start)?).ok()?)
}

/// Whether the instruction before `return_site` can have led to the function around `callee`.
fn may_call(return_site: Code<'_>, callee: Code<'_>) -> bool {
    let Code::In(caller, relative) = return_site else { return true };
    let target = match call_before(caller, caller.linked(relative)) {
        Some(Call::To(target)) => target,
        call => return call.is_some(),
    };
    let Code::In(binary, relative) = callee else { return false };
    let function_at = |address| binary.tables().function_at(address).map(|f| f.addresses.clone());
    let tail_calls = |from: Range<u64>, to: u64| {
        let code = binary.elf.bytes_at(from.clone()).unwrap_or_default();
        jump_targets(binary.arch, &code, from.start).any(|target| target == to)
    };
    std::ptr::eq(caller, binary)
        && match (function_at(target), function_at(binary.linked(relative))) {
            (Some(called), Some(running)) => called == running || tail_calls(called, running.start),
            (called, running) => called == running,
        }
}
