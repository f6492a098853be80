//! Function names from the table that Go's runtime needs, and which stripping therefore leaves.
//!
//! Since Go 1.18 it starts with a magic number, four bytes of sizes, and then 64-bit words:
//! function count, file count, text start, and the offsets of five tables, names first and
//! functions last. A function row is (offset in the text, offset of its details); the details
//! start with (offset in the text, offset of the name).

use std::ops::Range;

use crate::binary::elf::{Elf, string_at, u32_at, u64_at};

/// Each is the first function on one of the runtime's own stacks. What lies above it is stale.
const STACK_ROOTS: [&str; 5] = [
    "runtime.mcall",
    "runtime.morestack",
    "runtime.mstart",
    "runtime.sigtramp",
    "runtime.systemstack",
];

pub(crate) fn go_stack_roots(elf: &Elf) -> Vec<Range<u64>> {
    let mut roots = Vec::new();
    for_each_go_function(elf, |at, name| roots.extend(STACK_ROOTS.contains(&name).then_some(at)));
    roots
}

/// `None` if the file has no such table, or it is damaged.
pub(crate) fn for_each_go_function(
    elf: &Elf,
    mut visit: impl FnMut(Range<u64>, &str),
) -> Option<()> {
    let table = elf.bytes_of(".gopclntab").or_else(|| elf.bytes_of(".data.rel.ro.gopclntab"))?;
    matches!(u32_at(&table, 0)?, 0xffff_fff0 | 0xffff_fff1).then_some(())?;
    let word = |index: usize| u64_at(&table, 8 + 8 * index);
    let text = match word(2)? {
        0 => elf.section(".text")?.addresses.start,
        start => start,
    };
    let (names, functions) = (table.get(word(3)? as usize..)?, table.get(word(7)? as usize..)?);
    let start_of = |row: usize| text.checked_add(u32_at(functions, 8 * row)?.into());
    for row in 0..word(0)? as usize {
        let details = u32_at(functions, 8 * row + 4)? as usize;
        let name = string_at(names, u32_at(functions, details + 4)? as usize);
        visit(start_of(row)?..start_of(row + 1)?, name);
    }
    Some(())
}
