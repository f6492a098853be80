//! Frames that are not on the native stack, and so must be read as the sample is taken.

use std::ops::Range;

use flamewatch_symbols::{self as symbols, Registers, StackFrame};
use serde::{Deserialize, Serialize};

use crate::{Memory, NamedFrame};

/// A thread that has just been sampled.
pub struct Thread<'a> {
    /// The kernel's id, in the process's own namespace.
    pub id: u32,
    pub pc: u64,
    /// The sample's copy.
    pub stack: symbols::Memory<'a>,
    /// It is stopped or blocked.
    pub is_still: bool,
    /// The address that it waits on, if it is blocked on a futex.
    pub futex: Option<u64>,
    /// The process's working directory. Empty if unknown.
    pub folder: &'a str,
}

/// What a runtime read of one thread. It can be sent to another process.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Capture {
    /// The name that the runtime has for the thread.
    pub(crate) thread_name: Option<String>,
    /// The name of the asynchronous task that the thread runs.
    pub task: Option<String>,
    pub(crate) stack: CapturedStack,
    pub(crate) waits_for_interpreter: bool,
    /// The native stack as it was at the capture, unless the thread stood still.
    pub(crate) later_start: u64,
    pub(crate) later_stack: Vec<u8>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct CapturedStack {
    /// Outermost first.
    pub frames: Vec<CapturedFrame>,
    /// Outer frames are missing.
    pub is_cut: bool,
    /// Inner frames are missing.
    pub is_torn: bool,
    /// The first read was torn.
    pub was_read_again: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CapturedFrame {
    pub named: NamedFrame,
    pub address: u64,
    /// The addresses of the instructions that it interprets.
    pub bytecode: Range<u64>,
    /// Native code called the interpreter to run it.
    pub is_first: bool,
    /// An address in the native frame of that call.
    pub anchor: Option<u64>,
}

/// What a thread did between its sample and its capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lag {
    None,
    Ran,
    /// It ran on from an event such as a page fault, which another function must not be blamed for.
    RanFromEvent,
    /// It began a wait, so the capture is no fair sample of where it runs.
    Waited,
}

/// A sample, unwound.
pub struct NativeStack<'a> {
    /// Leaf first.
    pub frames: &'a [StackFrame],
    /// It reaches the thread's first function.
    pub is_whole: bool,
    pub registers: &'a Registers,
    pub copy: symbols::Memory<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merged<'a> {
    /// With the address of one of the sample's own frames.
    Native(u64),
    Named(&'a NamedFrame),
}

impl CapturedFrame {
    /// `name` is the function's without its class.
    pub fn runs(&self, end_of_path: &str, name: &str) -> bool {
        let function = &self.named.function;
        function.file.ends_with(end_of_path) && function.name.rsplit('.').next() == Some(name)
    }
}

impl Capture {
    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.later_stack.len() + self.stack.frames.len() * size_of::<CapturedFrame>()
    }

    /// Whether the thread changed its frames during the first read.
    pub fn was_read_again(&self) -> bool {
        self.stack.was_read_again
    }

    pub(crate) fn later(&self) -> symbols::Memory<'_> {
        symbols::Memory { start: self.later_start, bytes: &self.later_stack }
    }

    pub(crate) fn copy_stack(&mut self, memory: &dyn Memory, thread: &Thread<'_>) {
        if !thread.is_still {
            self.later_start = thread.stack.start;
            self.later_stack = memory.gather(&[(thread.stack.start, thread.stack.bytes.len())]);
        }
    }
}
