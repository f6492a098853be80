//! A binary's call-frame information: `.eh_frame` and `.debug_frame`, in linked addresses.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, CommonInformationEntry, DebugFrame, EhFrame, EndianSlice,
    LittleEndian, RegisterRule, UnwindContext, UnwindExpression, UnwindOffset, UnwindSection,
    Vendor,
};

use super::registers::LR;
use super::rule::{Cfa, Layout, Rule, Saved};
use crate::binary::address_index::AddressIndex;
use crate::{Arch, Binary};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// A binary may need both tables: Go, and C without exceptions, put their code in the second.
pub(super) struct Cfi {
    arch: Arch,
    eh_frame: Vec<u8>,
    debug_frame: Vec<u8>,
    bases: BaseAddresses,
    /// In order of address.
    entries: Vec<Entry>,
    index: AddressIndex,
}

/// The rules of one function, or of one part of a function that the compiler split.
pub(crate) struct Entry {
    pub addresses: Range<u64>,
    offset: u32,
    is_in_eh_frame: bool,
}

impl Cfi {
    pub fn read(binary: &Binary) -> Self {
        let elf = &binary.elf;
        let start = |name| elf.section(name).map_or(0, |section| section.addresses.start);
        let mut cfi = Self {
            arch: binary.arch,
            eh_frame: elf.bytes_of(".eh_frame").unwrap_or_default(),
            debug_frame: elf.bytes_of(".debug_frame").unwrap_or_default(),
            bases: BaseAddresses::default()
                .set_eh_frame(start(".eh_frame"))
                .set_text(start(".text"))
                .set_got(start(".got")),
            entries: Vec::new(),
            index: AddressIndex::default(),
        };
        let mut entries = cfi.entries_of(&cfi.debug_frame(), false);
        entries.extend(cfi.entries_of(&cfi.eh_frame(), true));
        // The linker leaves the entries of discarded functions at address zero.
        entries.retain(|entry| entry.addresses.start != 0 && !entry.addresses.is_empty());
        entries.sort_unstable_by_key(|entry| (entry.addresses.start, entry.is_in_eh_frame));
        cfi.index = AddressIndex::new(&entries, |entry| entry.addresses.start);
        Self { entries, ..cfi }
    }

    pub fn entry_at(&self, address: u64) -> Option<&Entry> {
        let last = self.index.find(&self.entries, |entry| entry.addresses.start, address);
        last.filter(|entry| address < entry.addresses.end)
    }

    /// The addresses between the entries on either side of one that no entry covers.
    pub fn gap_around(&self, address: u64) -> Range<u64> {
        let next = self.entries.partition_point(|entry| entry.addresses.start <= address);
        let start = self.entries[..next].last().map_or(0, |entry| entry.addresses.end);
        start..self.entries.get(next).map_or(u64::MAX, |entry| entry.addresses.start)
    }

    pub fn rule(&self, entry: &Entry, address: u64, context: &mut UnwindContext<usize>) -> Rule {
        let rule = match entry.is_in_eh_frame {
            true => self.rule_in(&self.eh_frame(), entry, address, context),
            false => self.rule_in(&self.debug_frame(), entry, address, context),
        };
        rule.unwrap_or(Rule::Unknown)
    }

    fn vendor(&self) -> Vendor {
        if self.arch == Arch::Aarch64 { Vendor::AArch64 } else { Vendor::Default }
    }

    fn eh_frame(&self) -> EhFrame<Bytes<'_>> {
        let mut table = EhFrame::new(&self.eh_frame, LittleEndian);
        table.set_address_size(8);
        table.set_vendor(self.vendor());
        table
    }

    fn debug_frame(&self) -> DebugFrame<Bytes<'_>> {
        let mut table = DebugFrame::new(&self.debug_frame, LittleEndian);
        table.set_address_size(8);
        table.set_vendor(self.vendor());
        table
    }

    fn entries_of<'a, S: UnwindSection<Bytes<'a>>>(
        &self,
        table: &S,
        is_in_eh_frame: bool,
    ) -> Vec<Entry> {
        let (mut unread, mut entries) = (table.entries(&self.bases), Vec::new());
        // Long runs of functions share one common entry.
        let mut last: Option<CommonInformationEntry<Bytes<'a>>> = None;
        let mut common_entry = |table: &S, bases: &BaseAddresses, offset: S::Offset| match &last {
            Some(last) if last.offset() == UnwindOffset::into(offset) => Ok(last.clone()),
            _ => Ok(last.insert(table.cie_from_offset(bases, offset)?).clone()),
        };
        while let Ok(Some(entry)) = unread.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(entry) = partial.parse(&mut common_entry)
                && let Ok(offset) = entry.offset().try_into()
            {
                let addresses = entry.initial_address()..entry.end_address();
                entries.push(Entry { addresses, offset, is_in_eh_frame });
            }
        }
        entries
    }

    fn rule_in<'a, S: UnwindSection<Bytes<'a>>>(
        &self,
        table: &S,
        entry: &Entry,
        address: u64,
        context: &mut UnwindContext<usize>,
    ) -> Option<Rule> {
        let offset = (entry.offset as usize).into();
        let entry = table.fde_from_offset(&self.bases, offset, S::cie_from_offset).ok()?;
        let row = entry.unwind_info_for_address(table, &self.bases, context, address).ok()?;
        let bytes = |it: &UnwindExpression<usize>| Some(it.get(table).ok()?.0.slice().into());
        let saved = |rule: &RegisterRule<usize>| match rule {
            &RegisterRule::Offset(offset) => Some(Saved::At(offset)),
            &RegisterRule::ValOffset(offset) => Some(Saved::Offset(offset)),
            RegisterRule::Register(register) => Some(Saved::Register(register.0)),
            RegisterRule::Expression(it) => bytes(it).map(Saved::AtExpression),
            RegisterRule::ValExpression(it) => bytes(it).map(Saved::Expression),
            _ => None,
        };

        let return_address = match row.register(entry.cie().return_address_register()) {
            Some(RegisterRule::Undefined) => return Some(Rule::Root),
            None | Some(RegisterRule::SameValue) if self.arch == Arch::Aarch64 => {
                Saved::Register(LR)
            }
            rule => saved(&rule?)?,
        };
        let cfa = match row.cfa() {
            &CfaRule::RegisterAndOffset { register, offset } => Cfa::Register(register.0, offset),
            CfaRule::Expression(expression) => Cfa::Expression(bytes(expression)?),
        };
        let changed = row.registers().filter(|(register, rule)| {
            register.0 < self.arch.general_registers() && *rule != RegisterRule::SameValue
        });
        let registers =
            changed.map(|(register, rule)| (register.0, saved(rule).unwrap_or(Saved::Lost)));
        let registers: Vec<_> = registers.collect();
        let fp = self.arch.frame_pointer();
        let has_frame_record = match (self.arch, &return_address) {
            (Arch::X86_64, _) => cfa == Cfa::Register(fp, 16),
            (Arch::Aarch64, &Saved::At(at)) => {
                registers.contains(&(fp, Saved::At(at.wrapping_sub(8))))
            }
            (Arch::Aarch64, _) => false,
        };
        let interrupts = entry.is_signal_trampoline();
        Some(Rule::Frame(Layout { cfa, return_address, registers, interrupts, has_frame_record }))
    }
}
