//! Generated code whose frames only its virtual machine understands.

use super::registers::{Memory, Registers};
use super::rule::{Position, Slot, Stop};
use crate::Arch;

pub trait ManagedCode {
    /// Fails unless a thread can be there.
    fn step(&self, at: Suspended<'_>) -> Result<ManagedFrame, Stop>;
}

/// A thread in one of its frames.
#[derive(Clone, Copy)]
pub struct Suspended<'a> {
    pub registers: &'a Registers,
    /// The pc is the next instruction to run, and not a return address.
    pub is_interrupted: bool,
    pub stack: &'a [Memory<'a>],
}

#[derive(Clone, Copy, Debug)]
pub struct ManagedFrame {
    /// What the frame is named by. For an interpreter, that is an address in the bytecode.
    pub address: u64,
    /// The word that gave the address, unless that was the return address.
    pub slot: Option<Slot>,
    pub caller: Result<Caller, Stop>,
}

/// Generated code keeps no other register for its caller.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub pc: u64,
    /// Where `pc` was read.
    pub slot: Option<Slot>,
    pub sp: u64,
    pub fp: Option<u64>,
}

impl Caller {
    pub(super) fn position(self, arch: Arch) -> Position {
        let mut position = Position::returning_to(arch, self.pc, self.sp);
        position.registers.set(arch.frame_pointer(), self.fp);
        Position { slot: self.slot, ..position }
    }
}
