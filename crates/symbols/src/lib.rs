//! Internal to flamewatch: what binaries and JIT compilers say about their code.
//!
//! A [`Binary`] is cheap to open and is all that the [`Unwinder`] needs. Its [`Names`] can be slow
//! to load. A *relative address* counts from the address at which the file's first byte is linked.

mod address_index;
mod binary;
mod debug_files;
mod demangle;
mod disassembly;
mod dwarf;
mod elf;
mod go;
mod instructions;
mod jit;
mod names;
mod regular_file;
mod site;
mod symbol_table;
mod unwind;

pub use binary::{Arch, Binary};
pub use disassembly::Decoded;
pub use elf::{dynamic_names, hex};
pub use jit::{JitCode, JitFormat, JitReader, JitTable};
pub use names::{Names, Place};
pub use regular_file::{Link, open_regular};
pub use site::Site;
pub use unwind::{Code, Registers, Unwinder};
