//! Function names from the table that Go's runtime needs, and which stripping therefore leaves.
//!
//! It starts with a magic number, four bytes of sizes, and then 64-bit words, of which the first is
//! the number of functions. Other words give the offsets of the names and of the function rows.
//! A row is (start, offset of the details), and the details begin with (start, offset of the name).
//!
//! | Go | Words of the names and rows | A start is |
//! |---|---|---|
//! | 1.2 to 1.15 | None: rows follow the count, and offsets count from the table | An address |
//! | 1.16, 1.17 | 2 and 6 | An address |
//! | Since 1.18 | 3 and 7 | A 32-bit distance from `runtime.text` |

use std::ops::Range;

use crate::binary::elf::{Elf, span, string_at, u32_at, u64_at};

/// `None` if the file has no such table, or it is damaged.
pub(crate) fn for_each_go_function(
    elf: &Elf,
    mut visit: impl FnMut(Range<u64>, &str),
) -> Option<()> {
    let section = elf.section(".gopclntab").or_else(|| elf.section(".data.rel.ro.gopclntab"))?;
    let table = elf.bytes(section)?;
    let word = |index: usize| u64_at(&table, 8 + 8 * index);
    let part = |index: usize| table.get(word(index)? as usize..);
    let (names, rows, details, text) = match u32_at(&table, 0)? {
        0xffff_fffb => (&table[..], table.get(16..)?, &table[..], None),
        0xffff_fffa => (part(2)?, part(6)?, part(6)?, None),
        0xffff_fff0 | 0xffff_fff1 => {
            (part(3)?, part(7)?, part(7)?, Some(text_start(elf, section.addresses.start)?))
        }
        _ => return None,
    };
    let width = if text.is_some() { 4 } else { 8 };
    let start_of = |row: usize| match text {
        Some(text) => text.checked_add(u32_at(rows, 8 * row)?.into()),
        None => u64_at(rows, 16 * row),
    };
    for row in 0..word(0)? as usize {
        let at = u32_at(rows, (2 * row + 1) * width)? as usize;
        let name = string_at(names, u32_at(details, at + width)? as usize);
        visit(start_of(row)?..start_of(row + 1)?, name);
    }
    Some(())
}

/// The address of `runtime.text`. With cgo, C's start-up code comes before it in `.text`.
fn text_start(elf: &Elf, table: u64) -> Option<u64> {
    // Since Go 1.26 it is word 22 of the module's description, and no longer word 2 of the table.
    let at = match elf.section(".go.module") {
        Some(module) => module.addresses.start.checked_add(8 * 22)?,
        None => table.checked_add(8 + 8 * 2)?,
    };
    let stored = u64_at(&elf.bytes_at(span(at, 8))?, 0).filter(|&address| address != 0);
    // In a position-independent program, a linker may leave it to a relocation.
    stored.or_else(|| {
        let relocations = elf.bytes_of(".rela.dyn").or_else(|| elf.bytes_of(".rela"))?;
        u64_at(relocations.chunks_exact(24).find(|row| u64_at(row, 0) == Some(at))?, 16)
    })
}
