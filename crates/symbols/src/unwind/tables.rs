//! All that a binary says about its frames, in its own linked addresses.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use hashbrown::HashMap;
use object::elf::{self, Sym64};
use object::{LittleEndian as LE, pod};

use super::cfi::{Cfi, Entry};
use super::rule::{Cfa, Rule};
use super::x86::{Bounds, Frames};
use crate::binary::elf::Elf;
use crate::names::go::for_each_go_function;
use crate::{Arch, Binary};

/// Start-up code often has no unwind entry, but lies this close to the file's entry point.
const START_UP_BYTES: u64 = 128;
/// Code without unwind entries is read in pieces of this size, with half as much on either side.
const PIECE: u64 = 64 << 10;

pub(crate) struct UnwindTables {
    /// No other binary has had it.
    pub(super) id: u64,
    pub(super) cfi: Cfi,
    start_up: Range<u64>,
    /// In order of address.
    go_functions: Vec<(Range<u64>, GoRole)>,
    symbols: OnceLock<Vec<u64>>,
    inferred: Mutex<HashMap<Range<u64>, Arc<Frames>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum GoRole {
    Plain,
    /// The first function of a goroutine or of a thread, or one that has left its goroutine for
    /// good. Whatever lies above it on the stack is stale.
    Root,
    /// It runs a function on the thread's own stack, and then returns to its goroutine.
    BorrowsStack,
    /// A signal handler made it look as if the interrupted function had called it.
    Injected,
}

impl GoRole {
    fn of(name: &str) -> Self {
        match name.strip_prefix("runtime.").unwrap_or_default() {
            "goexit" | "rt0_go" | "mstart" | "mcall" | "morestack" => Self::Root,
            "systemstack" => Self::BorrowsStack,
            "asyncPreempt" | "sigpanic0" | "sigpanic" => Self::Injected,
            _ => Self::Plain,
        }
    }
}

impl UnwindTables {
    pub fn read(binary: &Binary) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (cfi, mut go_functions) = (Cfi::read(binary), Vec::new());
        for_each_go_function(&binary.elf, |at, name| go_functions.push((at, GoRole::of(name))));
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            start_up: start_up_code(binary, &cfi),
            cfi,
            go_functions,
            symbols: OnceLock::new(),
            inferred: Mutex::default(),
        }
    }

    pub(super) fn is_start_up(&self, address: u64) -> bool {
        self.start_up.contains(&address)
    }

    pub(super) fn go_function_at(&self, address: u64) -> Option<&(Range<u64>, GoRole)> {
        let next = self.go_functions.partition_point(|(at, _)| at.start <= address);
        self.go_functions[..next].last().filter(|(at, _)| at.contains(&address))
    }

    /// The unwind entry around an address, whose bounds are a function's.
    pub fn function_at(&self, address: u64) -> Option<&Entry> {
        self.cfi.entry_at(address)
    }

    /// Whether x86-64 code has more than its return address on the stack there, if the tables say.
    pub fn has_frame_at(&self, address: u64) -> Option<bool> {
        let rule = self.cfi.rule(self.cfi.entry_at(address)?, address, &mut Default::default());
        let Rule::Frame(layout) = rule else { return None };
        Some(layout.cfa != Cfa::Register(Arch::X86_64.stack_pointer(), 8))
    }

    /// The function around an address by any source, or the part of it if the compiler split it.
    pub(super) fn extent_at(&self, binary: &Binary, address: u64) -> Option<Range<u64>> {
        self.listed_function_at(address)
            .or_else(|| self.inferred_around(binary, address)?.function_at(address))
    }

    /// The frames that the machine code around an address builds. Only x86-64 code is read.
    pub(super) fn inferred_around(&self, binary: &Binary, address: u64) -> Option<Arc<Frames>> {
        if binary.arch != Arch::X86_64 {
            return None;
        }
        let function = self.listed_function_at(address);
        let addresses = match &function {
            Some(function) if function.end - function.start <= 16 * PIECE => function.clone(),
            Some(_) => return None,
            None => self.piece_around(&binary.elf, address)?,
        };
        let mut inferred = self.inferred.lock().unwrap_or_else(PoisonError::into_inner);
        let frames = inferred.entry(addresses.clone()).or_insert_with(|| {
            let code = binary.elf.bytes_at(addresses.clone()).unwrap_or_default();
            let bounds = match function {
                Some(_) => Bounds::OneFunction,
                None => Bounds::Symbols(self.symbols.get_or_init(|| function_symbols(&binary.elf))),
            };
            Arc::new(Frames::infer(&code, addresses.start, bounds))
        });
        Some(frames.clone())
    }

    fn listed_function_at(&self, address: u64) -> Option<Range<u64>> {
        let in_go = self.go_function_at(address).map(|(addresses, _)| addresses);
        in_go.or_else(|| Some(&self.cfi.entry_at(address)?.addresses)).cloned()
    }

    fn piece_around(&self, elf: &Elf, address: u64) -> Option<Range<u64>> {
        let sections = elf
            .sections
            .iter()
            .filter(|section| section.header.sh_flags.get(LE) & u64::from(elf::SHF_EXECINSTR) != 0);
        let mut code = sections.map(|section| section.addresses.clone()).chain(code_segments(elf));
        let code = code.find(|code| code.contains(&address))?;
        let (gap, piece) = (self.cfi.gap_around(address), address / PIECE * PIECE);
        let start = piece.saturating_sub(PIECE / 2).max(gap.start).max(code.start);
        Some(start..piece.saturating_add(PIECE + PIECE / 2).min(gap.end).min(code.end))
    }
}

pub(super) fn code_segments(elf: &Elf) -> impl Iterator<Item = Range<u64>> {
    let segments = elf.segments.iter().filter(|segment| segment.executable);
    segments.map(|it| it.address..it.address.saturating_add(it.offsets.end - it.offsets.start))
}

fn start_up_code(binary: &Binary, cfi: &Cfi) -> Range<u64> {
    let (elf, entry) = (&binary.elf, binary.elf.entry);
    // Linkers give a library that has no entry point zero, or the start of its code.
    let is_program = binary.base != 0 || elf.section(".interp").is_some();
    let is_default = elf.section(".text").is_some_and(|text| text.addresses.start == entry);
    if entry == 0 || (is_default && !is_program) {
        return 0..0;
    }
    if let Some(covered) = cfi.entry_at(entry) {
        return covered.addresses.clone();
    }
    let end = cfi.gap_around(entry).end.min(entry.saturating_add(START_UP_BYTES));
    let code = elf.bytes_at(entry..end).unwrap_or_default();
    entry..entry + super::calls::straight_length(binary.arch, &code) as u64
}

/// Where functions start, in order.
fn function_symbols(elf: &Elf) -> Vec<u64> {
    let table = elf.bytes_of(".symtab").or_else(|| elf.bytes_of(".dynsym")).unwrap_or_default();
    let symbols = pod::slice_from_all_bytes::<Sym64<LE>>(&table).unwrap_or_default().iter();
    let functions = symbols.filter(|symbol| symbol.st_type() == elf::STT_FUNC);
    let mut starts: Vec<u64> = functions.map(|symbol| symbol.st_value.get(LE)).collect();
    starts.sort_unstable();
    starts
}
