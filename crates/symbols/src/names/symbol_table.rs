//! Function symbols by address.

use std::collections::HashMap;
use std::ops::Range;

use object::elf::{self, Rela64, Sym64};
use object::{LittleEndian as LE, pod};

use super::demangle::{demangle, function_name, without_version};
use crate::Binary;
use crate::binary::address_index::AddressIndex;
use crate::binary::elf::{Elf, span, string_at};
use crate::binary::instructions::stubs;

#[derive(Default)]
pub(crate) struct SymbolTable {
    /// After [`Self::settle`], in order of address with one row for each.
    rows: Vec<Row>,
    index: AddressIndex,
    /// String sections as they were read. Few of their names are ever wanted, so none is copied.
    sections: Vec<Vec<u8>>,
    /// The other names, each ended by a NUL.
    added: Vec<u8>,
    /// In Go, `main.cold` is a function of its own, and no fragment of `main`.
    pub is_go: bool,
}

#[derive(Clone, Copy)]
struct Row {
    start: u64,
    end: u64,
    section: Option<u8>,
    name_offset: u32,
    sized: bool,
    public: bool,
}

#[derive(Clone)]
pub(crate) struct Symbol<'a> {
    pub addresses: Range<u64>,
    pub name: &'a str,
}

/// A symbol section and its strings.
struct Entries {
    bytes: Vec<u8>,
    strings: Vec<u8>,
}

impl Entries {
    fn read(elf: &Elf, name: &str) -> Option<Self> {
        let section = elf.section(name)?;
        let strings = elf.sections.get(section.header.sh_link.get(LE) as usize)?;
        Some(Self { bytes: elf.bytes(section)?, strings: elf.bytes(strings)? })
    }

    fn all(&self) -> &[Sym64<LE>] {
        pod::slice_from_all_bytes(&self.bytes).unwrap_or_default()
    }

    fn name(&self, symbol: &Sym64<LE>) -> &str {
        name_at(&self.strings, symbol.st_name.get(LE))
    }
}

/// The linked addresses of each of these symbols, if `.dynsym` defines it. Of several
/// versions, it is the one that new programs get.
pub(crate) fn exports<const N: usize>(elf: &Elf, names: [&str; N]) -> [Option<Range<u64>>; N] {
    let mut found = [const { None }; N];
    let Some(entries) = Entries::read(elf, ".dynsym") else { return found };
    let versions = elf.bytes_of(".gnu.version").unwrap_or_default();
    let is_old = |index: usize| {
        let version = versions.as_chunks().0.get(index).copied().map(u16::from_le_bytes);
        version.is_some_and(|version| version & elf::VERSYM_HIDDEN != 0)
    };
    let all = entries.all().iter().enumerate().filter(|&(index, _)| !is_old(index));
    for (_, symbol) in all.filter(|(_, it)| it.st_shndx.get(LE) != elf::SHN_UNDEF) {
        let text = entries.strings.get(symbol.st_name.get(LE) as usize..).unwrap_or_default();
        let is_it =
            |name: &&str| text.get(name.len()) == Some(&0) && text.starts_with(name.as_bytes());
        if let Some(index) = names.iter().position(is_it) {
            found[index] = Some(span(symbol.st_value.get(LE), symbol.st_size.get(LE)));
        }
    }
    found
}

/// Whether the function at a linked address only picks the version of an indirect function.
pub(crate) fn is_resolver(elf: &Elf, address: u64) -> bool {
    let is_it =
        |it: &Sym64<LE>| it.st_type() == elf::STT_GNU_IFUNC && it.st_value.get(LE) == address;
    let mut tables = [".dynsym", ".symtab"].into_iter().filter_map(|it| Entries::read(elf, it));
    tables.any(|entries| entries.all().iter().any(is_it))
}

fn name_at(strings: &[u8], offset: u32) -> &str {
    without_version(string_at(strings, offset as usize))
}

impl SymbolTable {
    /// `sized` is false where the end is only an upper bound.
    pub fn add(&mut self, Range { start, end }: Range<u64>, name: &str, sized: bool, public: bool) {
        let Ok(name_offset) = self.added.len().try_into() else { return };
        self.added.extend(name.bytes().chain([0]));
        self.rows.push(Row { start, end, section: None, name_offset, sized, public });
    }

    /// Adds the functions of `.symtab` or `.dynsym`, and says whether the section was there.
    pub fn add_section(&mut self, elf: &Elf, name: &str) -> bool {
        let Some(entries) = Entries::read(elf, name) else { return false };
        for symbol in entries.all() {
            let Some(section) = elf.sections.get(usize::from(symbol.st_shndx.get(LE))) else {
                continue;
            };
            let kinds = [elf::STT_FUNC, elf::STT_GNU_IFUNC, elf::STT_NOTYPE];
            if section.header.sh_flags.get(LE) & u64::from(elf::SHF_EXECINSTR) == 0
                || !kinds.contains(&symbol.st_type())
            {
                continue;
            }
            let (start, size) = (symbol.st_value.get(LE), symbol.st_size.get(LE));
            let end = if size > 0 { start.saturating_add(size) } else { section.addresses.end };
            let (name_offset, public) =
                (symbol.st_name.get(LE), symbol.st_bind() != elf::STB_LOCAL);
            // `$x` and `.L1` are the assembler's own marks.
            if entries.strings.get(name_offset as usize).is_some_and(|it| !b"\0$.".contains(it)) {
                let section = Some(self.sections.len() as u8);
                self.rows.push(Row { start, end, section, name_offset, sized: size > 0, public });
            }
        }
        self.sections.push(entries.strings);
        true
    }

    /// Names each PLT stub after the function that it leads to. The table must be settled.
    pub fn add_stubs(&mut self, binary: &Binary) {
        let elf = &binary.elf;
        let imports = Entries::read(elf, ".dynsym");
        let mut slots = HashMap::new();
        for bytes in [".rela.plt", ".rela.dyn"].into_iter().filter_map(|name| elf.bytes_of(name)) {
            for relocation in pod::slice_from_all_bytes::<Rela64<LE>>(&bytes).unwrap_or_default() {
                let (index, kind) = (relocation.r_sym(LE, false), relocation.r_type(LE, false));
                let name = if [elf::R_X86_64_IRELATIVE, elf::R_AARCH64_IRELATIVE].contains(&kind) {
                    self.at(relocation.r_addend.get(LE) as u64).map(|resolver| resolver.name)
                } else {
                    let imports = imports.as_ref().filter(|_| index != 0);
                    imports.and_then(|table| Some(table.name(table.all().get(index as usize)?)))
                };
                slots.extend(name.map(|name| (relocation.r_offset.get(LE), format!("{name}@plt"))));
            }
        }
        for section in elf.sections.iter().filter(|section| section.name.starts_with(".plt")) {
            let size = if section.header.sh_entsize.get(LE) == 8 { 8 } else { 16 };
            let code = elf.bytes(section).unwrap_or_default();
            for (addresses, slot) in stubs(binary.arch, &code, section.addresses.start, size) {
                slots.get(&slot).inspect(|name| self.add(addresses, name, true, true));
            }
        }
        self.settle();
    }

    /// Sorts, keeps the best alias of each function, and drops labels inside functions.
    pub fn settle(&mut self) {
        let mut rows = std::mem::take(&mut self.rows);
        rows.sort_by_key(|row| row.start);
        rows.dedup_by(|row, kept| {
            if row.start == kept.start && self.rank(row) < self.rank(kept) {
                *kept = *row;
            }
            row.start == kept.start || (!row.sized && kept.sized && row.start < kept.end)
        });
        (self.index, self.rows) = (AddressIndex::new(&rows, |row| row.start), rows);
    }

    pub fn at(&self, address: u64) -> Option<Symbol<'_>> {
        let row = self.index.find(&self.rows, |row| row.start, address)?;
        (address < row.end).then(|| self.symbol(row))
    }

    /// The name of the function that a symbol of this file belongs to.
    pub fn function_name(&self, symbol: &str) -> String {
        if self.is_go { demangle(symbol) } else { function_name(symbol) }.into()
    }

    pub fn all(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.rows.iter().map(|row| self.symbol(row))
    }

    pub fn sized(&self) -> impl Iterator<Item = Range<u64>> {
        self.rows.iter().filter(|row| row.sized).map(|row| row.start..row.end)
    }

    /// Of several names for one address, the lowest wins.
    fn rank(&self, row: &Row) -> impl Ord + use<> {
        let name = self.symbol(row).name;
        let underscores = name.bytes().take(3).take_while(|&byte| byte == b'_').count();
        (!row.sized, underscores, !row.public, name.len())
    }

    fn symbol(&self, row: &Row) -> Symbol<'_> {
        let name = match row.section {
            Some(section) => name_at(&self.sections[usize::from(section)], row.name_offset),
            None => string_at(&self.added, row.name_offset as usize),
        };
        Symbol { addresses: row.start..row.end, name }
    }
}
