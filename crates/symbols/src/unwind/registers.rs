//! What a walk knows of a thread: its registers, and copies of its memory.

use crate::Arch;
use crate::binary::elf::u64_at;

/// The general registers have their DWARF numbers. Any of them may be unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    pub pc: u64,
    pub sp: u64,
    general: [u64; GENERAL],
    /// A bit for each of `general`.
    known: u32,
}

const GENERAL: usize = 31;
/// The link register of aarch64.
pub(super) const LR: u16 = 30;
/// The kernel's numbers for the general registers of x86-64, in DWARF's order.
const X86_IN_KERNEL: [u32; 16] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23];

/// A copy of part of a process's memory.
#[derive(Clone, Copy, Debug)]
pub struct Memory<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
}

impl Registers {
    /// These two are all that the kernel tells of a blocked thread.
    pub fn new(pc: u64, sp: u64) -> Self {
        Self { pc, sp, general: [0; GENERAL], known: 0 }
    }

    /// `general` starts at DWARF's register 0.
    pub fn with_general(pc: u64, sp: u64, general: &[u64]) -> Self {
        let mut registers = Self::new(pc, sp);
        (0..).zip(general).for_each(|(number, &value)| registers.set(number, Some(value)));
        registers
    }

    /// A bit for each register that [`Self::from_kernel`] asks for.
    pub fn kernel_mask(arch: Arch) -> u64 {
        match arch {
            Arch::X86_64 => 0xff_01ff,
            Arch::Aarch64 => (1 << 33) - 1,
        }
    }

    /// `get` takes a register's number in the kernel's `asm/perf_regs.h`.
    pub fn from_kernel(arch: Arch, get: impl Fn(u32) -> Option<u64>) -> Option<Self> {
        let mut registers = match arch {
            Arch::X86_64 => Self::new(get(8)?, get(7)?),
            Arch::Aarch64 => Self::new(get(32)?, get(31)?),
        };
        match arch {
            Arch::X86_64 => (0..).zip(X86_IN_KERNEL).for_each(|(n, it)| registers.set(n, get(it))),
            Arch::Aarch64 => (0..=LR).for_each(|n| registers.set(n, get(n.into()))),
        }
        Some(registers)
    }

    /// Of the general registers. One that is unknown is 0.
    pub fn values(&self) -> impl Iterator<Item = u64> {
        self.general.into_iter()
    }

    pub fn frame_pointer(&self, arch: Arch) -> Option<u64> {
        self.get(arch, arch.frame_pointer())
    }

    pub fn get(&self, arch: Arch, number: u16) -> Option<u64> {
        if number == arch.stack_pointer() {
            return Some(self.sp);
        }
        // The rules of a PLT compute with the pc, under the return address's number.
        if arch == Arch::X86_64 && number == 16 {
            return Some(self.pc);
        }
        self.general.get(usize::from(number)).copied().filter(|_| self.known >> number & 1 == 1)
    }

    pub(super) fn set(&mut self, number: u16, value: Option<u64>) {
        if let Some(register) = self.general.get_mut(usize::from(number)) {
            *register = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u32::from(value.is_some()) << number;
        }
    }
}

impl Arch {
    pub(super) fn stack_pointer(self) -> u16 {
        if self == Self::X86_64 { 7 } else { 31 }
    }

    pub(super) fn frame_pointer(self) -> u16 {
        if self == Self::X86_64 { 6 } else { 29 }
    }

    /// The registers that are worth restoring have numbers below this.
    pub(super) fn general_registers(self) -> u16 {
        if self == Self::X86_64 { 16 } else { LR }
    }
}

impl Memory<'_> {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.bytes.len() as u64)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        u64_at(self.bytes, usize::try_from(address.checked_sub(self.start)?).ok()?)
    }
}

/// The word in the first of the copies that has it.
pub fn word_in(memory: &[Memory<'_>], address: u64) -> Option<u64> {
    memory.iter().find_map(|copy| copy.word(address))
}
