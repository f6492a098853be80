//! The names of a binary's writable variables, such as its locks.

use object::elf::{self, Sym64};
use object::{LittleEndian as LE, pod};

use super::demangle::{demangle, without_version};
use crate::Binary;
use crate::binary::elf::{Elf, Section, string_at};

const LONGEST_NAME: u64 = 1024;

pub(crate) struct Variable {
    start: u64,
    size: u64,
    /// In the file. Few names are ever wanted, so each is read when it is.
    name_offset: u64,
}

impl Binary {
    /// The variable at a relative address, as `config` or `state+0x28`.
    pub fn variable_at(&self, relative: u64) -> Option<String> {
        let (elf, address) = (&self.elf, self.linked(relative));
        elf.sections.iter().find(|it| is_writable(it) && it.addresses.contains(&address))?;
        let variables = self.variables.get_or_init(|| read(elf).unwrap_or_default());
        let variable = variables[..variables.partition_point(|it| it.start <= address)].last()?;
        let offset = Some(address - variable.start).filter(|&offset| offset < variable.size)?;
        let len = elf.source.len().checked_sub(variable.name_offset)?.min(LONGEST_NAME);
        let bytes = elf.source.read(variable.name_offset, len)?;
        match demangle(without_version(string_at(&bytes, 0))) {
            name if name.is_empty() => None,
            name if offset == 0 => Some(name.into()),
            name => Some(format!("{name}+{offset:#x}")),
        }
    }
}

fn is_writable(section: &Section) -> bool {
    section.header.sh_flags.get(LE) & u64::from(elf::SHF_WRITE) != 0
}

/// In order of address.
fn read(elf: &Elf) -> Option<Vec<Variable>> {
    let section = elf.section(".symtab").or_else(|| elf.section(".dynsym"))?;
    let names = elf.sections.get(section.header.sh_link.get(LE) as usize)?.header.sh_offset.get(LE);
    let bytes = elf.bytes(section)?;
    let is_variable = |symbol: &&Sym64<LE>| {
        symbol.st_type() == elf::STT_OBJECT
            && symbol.st_size.get(LE) > 0
            && elf.sections.get(usize::from(symbol.st_shndx.get(LE))).is_some_and(is_writable)
    };
    let symbols = pod::slice_from_all_bytes::<Sym64<LE>>(&bytes).ok()?.iter().filter(is_variable);
    let mut variables = Vec::from_iter(symbols.map(|symbol| Variable {
        start: symbol.st_value.get(LE),
        size: symbol.st_size.get(LE),
        name_offset: names.saturating_add(symbol.st_name.get(LE).into()),
    }));
    variables.sort_by_key(|variable| variable.start);
    Some(variables)
}
