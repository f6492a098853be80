//! A binary's call-frame information, in its own linked addresses.

use std::ops::Range;

use framehop::aarch64::UnwinderAarch64;
use framehop::x86_64::UnwinderX86_64;
use framehop::{ExplicitModuleSectionInfo, Module, Unwinder};
use gimli::{
    BaseAddresses, CieOrFde, CommonInformationEntry, DebugFrame, EhFrame, LittleEndian,
    UnwindOffset, UnwindSection,
};

use crate::binary::address_index::AddressIndex;
use crate::names::go::go_stack_roots;
use crate::{Arch, Binary};

/// Start-up code often has no unwind entry, but lies this close to the file's entry point.
const START_UP_BYTES: u64 = 128;

pub(crate) struct UnwindTables {
    /// In order of address.
    functions: Vec<Covered>,
    index: AddressIndex,
    pub rules: Rules,
    /// Code that a stack starts with, though its unwind entry may not say so.
    pub roots: Vec<Range<u64>>,
}

/// A function that has unwind rules.
pub(crate) struct Covered {
    pub addresses: Range<u64>,
    pub returns_from_signal: bool,
}

pub(crate) enum Rules {
    X86_64(UnwinderX86_64<Vec<u8>>),
    Aarch64(UnwinderAarch64<Vec<u8>>),
}

impl UnwindTables {
    pub fn read(binary: &Binary) -> Self {
        let elf = &binary.elf;
        let bytes = |name| elf.bytes_of(name);
        let addresses = |name| elf.section(name).map(|section| section.addresses.clone());
        let start = |name| addresses(name).map_or(0, |addresses| addresses.start);
        let bases = BaseAddresses::default()
            .set_eh_frame(start(".eh_frame"))
            .set_text(start(".text"))
            .set_got(start(".got"));

        let mut sections = ExplicitModuleSectionInfo {
            base_svma: binary.base,
            text_svma: addresses(".text"),
            got_svma: addresses(".got"),
            eh_frame_svma: addresses(".eh_frame"),
            eh_frame_hdr_svma: addresses(".eh_frame_hdr"),
            ..ExplicitModuleSectionInfo::default()
        };
        let mut functions = Vec::new();
        if let Some(table) = bytes(".eh_frame") {
            functions = covered_by(&EhFrame::new(&table, LittleEndian), &bases);
            (sections.eh_frame, sections.eh_frame_hdr) = (Some(table), bytes(".eh_frame_hdr"));
        }
        // framehop takes one table. Go, and C without exceptions, put their own code in the second.
        if let Some(table) = bytes(".debug_frame") {
            let more = covered_by(&DebugFrame::new(&table, LittleEndian), &bases);
            if more.len() > functions.len() {
                (functions, sections.eh_frame, sections.debug_frame) = (more, None, Some(table));
            }
        }

        let module = Module::new(String::new(), binary.base..u64::MAX, binary.base, sections);
        let mut rules = match binary.arch {
            Arch::X86_64 => Rules::X86_64(UnwinderX86_64::new()),
            Arch::Aarch64 => Rules::Aarch64(UnwinderAarch64::new()),
        };
        match &mut rules {
            Rules::X86_64(unwinder) => unwinder.add_module(module),
            Rules::Aarch64(unwinder) => unwinder.add_module(module),
        }
        let index = AddressIndex::new(&functions, |function| function.addresses.start);
        let mut tables = Self { functions, index, rules, roots: go_stack_roots(elf) };
        let next = tables.functions.iter().map(|it| it.addresses.start).find(|&it| it > elf.entry);
        let uncovered =
            elf.entry..next.unwrap_or(u64::MAX).min(elf.entry.saturating_add(START_UP_BYTES));
        let entry = tables.function_at(elf.entry).map_or(uncovered, |it| it.addresses.clone());
        tables.roots.push(entry);
        tables
    }

    pub fn function_at(&self, address: u64) -> Option<&Covered> {
        let last = self.index.find(&self.functions, |function| function.addresses.start, address);
        last.filter(|function| address < function.addresses.end)
    }
}

fn covered_by<R: gimli::Reader, S: UnwindSection<R>>(
    table: &S,
    bases: &BaseAddresses,
) -> Vec<Covered> {
    let (mut entries, mut functions) = (table.entries(bases), Vec::new());
    // Long runs of functions share one common entry.
    let mut last: Option<CommonInformationEntry<R>> = None;
    let mut common_entry = |table: &S, bases: &BaseAddresses, offset: S::Offset| match &last {
        Some(last) if last.offset() == UnwindOffset::into(offset) => Ok(last.clone()),
        _ => Ok(last.insert(table.cie_from_offset(bases, offset)?).clone()),
    };
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(&mut common_entry)
        {
            functions.push(Covered {
                addresses: entry.initial_address()..entry.end_address(),
                returns_from_signal: entry.is_signal_trampoline(),
            });
        }
    }
    // The linker leaves the entries of discarded functions at address zero.
    functions.retain(|function| function.addresses.start != 0 && !function.addresses.is_empty());
    functions.sort_unstable_by_key(|function| function.addresses.start);
    functions
}
