//! Internal to flamewatch: what binaries and JIT compilers say about their code.
//!
//! A [`Binary`] is cheap to open and is all that the [`Unwinder`] needs. Its [`Names`] can be slow
//! to load. A *relative address* counts from the address at which the file's first byte is linked.

mod binary;
mod locate;
mod names;
mod unwind;

pub use binary::disassembly::Decoded;
pub use binary::elf::{dynamic_names, hex};
pub use binary::regular_file::{Link, open_regular};
pub use binary::{Arch, Binary};
pub use locate::debug_files::DebugIds;
pub use locate::{FileId, LiveProcess, Located, Miss, Wanted, cached_builds, is_build_id, locate};
pub use names::boundaries::{Boundaries, Untimable};
pub use names::demangle::{demangle, function_name};
pub use names::java::{is_generated_class, java_name};
pub use names::jit::{JitCode, JitFormat, JitReader, JitTable};
pub use names::jit_symbol::{generated_frame, split_position};
pub use names::site::Site;
pub use names::{Names, Place};
pub use unwind::{
    Caller, Chain, Code, Edge, MOST_FRAMES, ManagedCode, ManagedFrame, Memory, Registers, Slot,
    StackFrame, Stop, Suspended, Unwinder, WalkEnd, word_in,
};
