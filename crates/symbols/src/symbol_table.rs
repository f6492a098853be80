//! Function symbols by address.

use std::collections::HashMap;
use std::ops::Range;

use object::elf::{self, Rela64, Sym64};
use object::{LittleEndian as LE, pod};

use crate::Binary;
use crate::elf::{Elf, span, string_at};
use crate::instructions::stubs;

#[derive(Default)]
pub(crate) struct SymbolTable {
    /// After [`Self::settle`], in order of address with one row for each.
    rows: Vec<Row>,
    names: String,
}

struct Row {
    addresses: Range<u64>,
    name: Range<usize>,
    /// Of several names for one address, the lowest wins.
    rank: (bool, u8, bool, u16),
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

    /// Without its version, as in `memcpy@GLIBC_2.2.5`.
    fn name(&self, symbol: &Sym64<LE>) -> &str {
        let name = string_at(&self.strings, symbol.st_name.get(LE) as usize);
        name.split_once("@").filter(|_| !name.contains('/')).map_or(name, |(bare, _)| bare)
    }
}

impl SymbolTable {
    /// `sized` is false where the end is only an upper bound.
    pub fn add(&mut self, addresses: Range<u64>, name: &str, sized: bool, public: bool) {
        let underscores = name.bytes().take(3).take_while(|&byte| byte == b'_').count() as u8;
        let rank = (!sized, underscores, !public, name.len().try_into().unwrap_or(u16::MAX));
        let start = self.names.len();
        self.names.push_str(name);
        self.rows.push(Row { addresses, name: start..self.names.len(), rank });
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
            let addresses = if size > 0 { span(start, size) } else { start..section.addresses.end };
            let name = entries.name(symbol);
            // `$x` and `.L1` are the assembler's own marks.
            if !name.is_empty() && !name.starts_with(['$', '.']) {
                self.add(addresses, name, size > 0, symbol.st_bind() != elf::STB_LOCAL);
            }
        }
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
        self.rows.sort_by_key(|row| (row.addresses.start, row.rank));
        self.rows.dedup_by(|row, kept| {
            let (is_label, kept_is_sized) = (row.rank.0, !kept.rank.0);
            row.addresses.start == kept.addresses.start
                || (is_label && kept_is_sized && kept.addresses.contains(&row.addresses.start))
        });
    }

    pub fn at(&self, address: u64) -> Option<Symbol<'_>> {
        let after = self.rows.partition_point(|row| row.addresses.start <= address);
        let row = self.rows[..after].last().filter(|row| address < row.addresses.end)?;
        Some(self.symbol(row))
    }

    pub fn sized(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.rows.iter().filter(|row| !row.rank.0).map(|row| self.symbol(row))
    }

    fn symbol(&self, row: &Row) -> Symbol<'_> {
        Symbol { addresses: row.addresses.clone(), name: &self.names[row.name.clone()] }
    }
}
