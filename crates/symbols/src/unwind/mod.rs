//! Turns registers and copies of the stack into code addresses.
//!
//! A stack is true or it is cut short, so a walk believes little:
//! - A root is a frame whose rule leaves the return address undefined, or a known entry point.
//! - A return address must follow a call.
//! - Where the way to it was in any doubt, that call must also be able to lead to the callee.

mod calls;
mod cfi;
mod managed;
mod registers;
mod rule;
mod sites;
mod tables;
mod v8;
mod walk;
mod x86;

pub use self::managed::{Caller, ManagedCode, ManagedFrame, Suspended};
pub use self::registers::{Memory, Registers, word_in};
use self::rule::Position;
pub use self::rule::{Slot, Stop};
use self::sites::Sites;
pub(crate) use self::tables::UnwindTables;
use self::walk::Walk;
use crate::{Arch, Binary};

/// What lies at an address of the process.
#[derive(Clone, Copy)]
pub enum Code<'a> {
    /// With the relative address.
    In(&'a Binary, u64),
    /// Generated code, or a file that cannot be read: frame pointers are the only hope.
    Opaque,
    /// What V8 lists for an interpreted function, with its start.
    Bytecode(u64),
    PythonTrampoline,
    Managed(&'a dyn ManagedCode),
}

/// A walk stops after this many, so that no stack costs much more than the time between samples.
pub const MOST_FRAMES: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackFrame {
    /// A caller's address is inside its call instruction.
    pub address: u64,
    /// Where the address was read, unless that was a register.
    pub slot: Option<Slot>,
}

#[derive(Debug)]
pub enum WalkEnd {
    Root,
    /// The last frame's caller is in memory of which there is no copy.
    Outside(Box<Edge>),
    Lost,
}

/// What a chain of return addresses that reaches the root tells of its frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chain {
    Named,
    /// Some are an interpreter's, and only a copy of the stack says which functions they run.
    Interpreted,
}

/// The last frame that a walk found before it left its copies.
#[derive(Debug)]
pub struct Edge {
    /// What the walk wanted to read.
    pub address: u64,
    position: Position,
}

/// One serves any number of processes.
pub struct Unwinder {
    arch: Arch,
    sites: Sites,
}

impl Unwinder {
    pub fn new(arch: Arch) -> Self {
        Self { arch, sites: Sites::default() }
    }

    /// Adds to `frames`, leaf first. `memory` was copied at the same instant as `registers`.
    pub fn walk<'b>(
        &mut self,
        registers: &Registers,
        memory: &[Memory<'_>],
        code_at: &dyn Fn(u64) -> Option<Code<'b>>,
        frames: &mut Vec<StackFrame>,
    ) -> WalkEnd {
        self.start(memory, code_at, frames).up_from_leaf(registers)
    }

    /// Adds the callers of `edge` from memory that was copied at another time, so that every step
    /// is in doubt. With `needs_direct_call`, the first must be one that can lead nowhere else.
    pub fn resume<'b>(
        &mut self,
        edge: &Edge,
        needs_direct_call: bool,
        memory: &[Memory<'_>],
        code_at: &dyn Fn(u64) -> Option<Code<'b>>,
        frames: &mut Vec<StackFrame>,
    ) -> WalkEnd {
        self.start(memory, code_at, frames).up_from_edge(&edge.position, needs_direct_call)
    }

    /// Adds the callers of `edge` if `chain` leads from it to the root.
    ///
    /// `chain` holds the return addresses that following `registers`' frame pointer gave at the
    /// instant of the sample. It is right only as far as each function keeps a frame record.
    pub fn follow_chain<'b>(
        &mut self,
        edge: &Edge,
        (registers, chain): (&Registers, &[u64]),
        memory: &[Memory<'_>],
        code_at: &dyn Fn(u64) -> Option<Code<'b>>,
        frames: &mut Vec<StackFrame>,
    ) -> Option<Chain> {
        let known = frames.len();
        let end = self.start(memory, code_at, frames).along_chain(&edge.position, registers, chain);
        if end.is_none() {
            frames.truncate(known);
        }
        end
    }

    fn start<'a, 'b>(
        &'a mut self,
        memory: &'a [Memory<'a>],
        code_at: &'a dyn Fn(u64) -> Option<Code<'b>>,
        frames: &'a mut Vec<StackFrame>,
    ) -> Walk<'a, 'b> {
        self.sites.bound();
        Walk::new(self.arch, &mut self.sites, memory, code_at, frames)
    }
}

impl Memory<'_> {
    /// Whether it has the return address of each of these frames where that was read.
    pub fn holds(&self, frames: &[StackFrame]) -> bool {
        let mut slots = frames.iter().filter_map(|frame| frame.slot);
        slots.all(|slot| self.word(slot.address) == Some(slot.word))
    }
}
