//! How to get from a frame to its caller at one address, whichever source said so.
//!
//! The CFA, or canonical frame address, is the stack pointer that the caller had before its call.

use gimli::{Encoding, EndianSlice, EvaluationResult, Format, LittleEndian, Location, Value};

use super::registers::{LR, Memory, Registers, word_in};
use crate::Arch;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Rule {
    /// Nothing called this function: its stack starts here.
    Root,
    /// The kernel put the interrupted registers at the stack pointer.
    SignalReturn,
    Frame(Layout),
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    pub cfa: Cfa,
    pub return_address: Saved,
    /// By DWARF number. The registers that are not listed keep their values.
    pub registers: Vec<(u16, Saved)>,
    /// The caller was stopped between two instructions, and made no call.
    pub interrupts: bool,
    /// The frame pointer holds the address of the caller's frame pointer and the return address.
    pub has_frame_record: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Cfa {
    Register(u16, i64),
    Expression(Box<[u8]>),
}

/// Where the caller's value of a register is. Offsets count from the CFA.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Saved {
    At(i64),
    AtExpression(Box<[u8]>),
    Offset(i64),
    Expression(Box<[u8]>),
    Register(u16),
    Lost,
}

/// Why a step failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// No copy holds this address.
    Outside(u64),
    UnknownRegister,
    Lost,
}

/// A word of the stack, with its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub address: u64,
    pub word: u64,
}

/// A thread as it is, or as it will be once the inner frames have returned.
#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    pub registers: Registers,
    /// `pc` is the next instruction to run, not a return address.
    pub interrupted: bool,
    /// An aarch64 frame record may lie anywhere in its frame, so it only bounds the caller's `sp`.
    pub has_exact_sp: bool,
    /// Where `pc` was read.
    pub slot: Option<Slot>,
}

/// The bits above it sign a return address on aarch64.
const LAST_ADDRESS: u64 = (1 << 48) - 1;
/// An expression can loop.
const EXPRESSION_STEPS: u32 = 200;

impl Position {
    pub fn interrupted(registers: Registers) -> Self {
        Self { registers, interrupted: true, has_exact_sp: true, slot: None }
    }

    /// A caller of which nothing is known but this.
    pub fn returning_to(arch: Arch, word: u64, sp: u64) -> Self {
        let registers = Registers::new(code_address(arch, word), sp);
        Self { registers, interrupted: false, has_exact_sp: true, slot: None }
    }

    /// Inside the instruction that is running.
    pub fn address(&self) -> u64 {
        self.registers.pc.wrapping_sub((!self.interrupted).into())
    }
}

fn code_address(arch: Arch, word: u64) -> u64 {
    if arch == Arch::Aarch64 { word & LAST_ADDRESS } else { word }
}

/// One step up from `at`, in each of the ways that there are.
pub(super) struct Step<'a> {
    pub arch: Arch,
    pub at: &'a Position,
    pub memory: &'a [Memory<'a>],
}

impl Step<'_> {
    pub fn by_layout(&self, layout: &Layout) -> Result<Position, Stop> {
        let cfa = self.cfa(layout)?;
        let (word, slot) = match self.address_of(&layout.return_address, cfa) {
            Some(address) => self.slot(address?).map(|slot| (slot.word, Some(slot)))?,
            None => (self.value_of(&layout.return_address, cfa)?, None),
        };
        let mut registers = self.at.registers;
        for (number, saved) in &layout.registers {
            let value = match self.address_of(saved, cfa) {
                // Compilers leave a register's rule in place after the epilogue has popped it.
                Some(Ok(address)) if self.is_popped(saved, address, cfa) => continue,
                Some(address) => address.and_then(|address| self.word(address)),
                None => self.value_of(saved, cfa),
            };
            registers.set(*number, value.ok());
        }
        if self.arch == Arch::Aarch64 {
            registers.set(LR, None);
        }
        (registers.pc, registers.sp) = (code_address(self.arch, word), cfa);
        Ok(Position { registers, interrupted: layout.interrupts, has_exact_sp: true, slot })
    }

    pub fn by_frame_pointer(&self) -> Result<Position, Stop> {
        match self.register(self.arch.frame_pointer())? {
            fp if fp < self.at.registers.sp || fp % 8 != 0 => Err(Stop::Lost),
            fp => self.by_frame_record(fp),
        }
    }

    /// A prologue saves the caller's frame pointer and the return address side by side.
    pub fn by_frame_record(&self, record: u64) -> Result<Position, Stop> {
        let slot = self.slot(record.wrapping_add(8))?;
        let mut caller = Position::returning_to(self.arch, slot.word, record.wrapping_add(16));
        caller.registers.set(self.arch.frame_pointer(), Some(self.word(record)?));
        Ok(Position { has_exact_sp: self.arch == Arch::X86_64, slot: Some(slot), ..caller })
    }

    /// For an x86-64 function that has changed no register that its caller needs.
    pub fn by_return_address_at(&self, address: u64) -> Result<Position, Stop> {
        let (slot, mut registers) = (self.slot(address)?, self.at.registers);
        (registers.pc, registers.sp) = (slot.word, address.wrapping_add(8));
        Ok(Position { registers, interrupted: false, has_exact_sp: true, slot: Some(slot) })
    }

    /// Reads the interrupted registers from the kernel's `ucontext_t`.
    pub fn by_signal_context(&self) -> Result<Position, Stop> {
        /// The place in `gregs` of each of DWARF's registers.
        const X86_ORDER: [u64; 16] = [13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7];
        let (first, pc, sp) = if self.arch == Arch::X86_64 { (40, 16, 15) } else { (312, 32, 31) };
        let saved = |index: u64| self.slot(self.at.registers.sp.wrapping_add(first + 8 * index));
        let pc = saved(pc)?;
        let mut registers = Registers::new(pc.word, saved(sp)?.word);
        let mut restore = |number, index| registers.set(number, saved(index).ok().map(|s| s.word));
        match self.arch {
            Arch::X86_64 => (0..).zip(X86_ORDER).for_each(|(number, index)| restore(number, index)),
            Arch::Aarch64 => (0..=LR).for_each(|number| restore(number, number.into())),
        }
        Ok(Position { slot: Some(pc), ..Position::interrupted(registers) })
    }

    fn cfa(&self, layout: &Layout) -> Result<u64, Stop> {
        let (register, offset) = match &layout.cfa {
            Cfa::Expression(expression) => return self.evaluate(expression, None),
            &Cfa::Register(register, offset) => (register, offset),
        };
        if register != self.arch.stack_pointer() || self.at.has_exact_sp {
            return Ok(self.register(register)?.wrapping_add_signed(offset));
        }
        let fp = self.arch.frame_pointer();
        match layout.registers.iter().find(|(number, _)| *number == fp) {
            Some(&(_, Saved::At(offset))) => Ok(self.register(fp)?.wrapping_sub(offset as u64)),
            _ => Err(Stop::Lost),
        }
    }

    fn is_popped(&self, saved: &Saved, address: u64, cfa: u64) -> bool {
        let sp = self.at.registers.sp;
        self.at.interrupted
            && sp <= cfa
            && (address < sp || (address >= cfa && matches!(saved, Saved::AtExpression(_))))
    }

    /// `None` if the value is not in memory.
    fn address_of(&self, saved: &Saved, cfa: u64) -> Option<Result<u64, Stop>> {
        match saved {
            &Saved::At(offset) => Some(Ok(cfa.wrapping_add_signed(offset))),
            Saved::AtExpression(expression) => Some(self.evaluate(expression, Some(cfa))),
            _ => None,
        }
    }

    fn value_of(&self, saved: &Saved, cfa: u64) -> Result<u64, Stop> {
        match saved {
            &Saved::Offset(offset) => Ok(cfa.wrapping_add_signed(offset)),
            Saved::Expression(expression) => self.evaluate(expression, Some(cfa)),
            &Saved::Register(number) => self.register(number),
            _ => Err(Stop::Lost),
        }
    }

    fn evaluate(&self, expression: &[u8], cfa: Option<u64>) -> Result<u64, Stop> {
        let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };
        let expression = gimli::Expression(EndianSlice::new(expression, LittleEndian));
        let mut evaluation = expression.evaluation(encoding);
        evaluation.set_max_iterations(EXPRESSION_STEPS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut progress = evaluation.evaluate();
        loop {
            progress = match progress.map_err(|_| Stop::Lost)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.register(register.0)?))
                }
                EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                    let value = self.word(address)? & u64::MAX >> (64 - 8 * size);
                    evaluation.resume_with_memory(Value::Generic(value))
                }
                _ => return Err(Stop::Lost),
            };
        }
        match evaluation.as_result().first().map(|piece| &piece.location) {
            Some(&Location::Address { address }) => Ok(address),
            _ => Err(Stop::Lost),
        }
    }

    fn register(&self, number: u16) -> Result<u64, Stop> {
        self.at.registers.get(self.arch, number).ok_or(Stop::UnknownRegister)
    }

    fn word(&self, address: u64) -> Result<u64, Stop> {
        word_in(self.memory, address).ok_or(Stop::Outside(address))
    }

    fn slot(&self, address: u64) -> Result<Slot, Stop> {
        Ok(Slot { address, word: self.word(address)? })
    }
}
