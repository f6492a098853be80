//! Recognises jumps and stubs in machine code. Addresses are linked ones.

use std::ops::Range;

use crate::Arch;
use crate::binary::elf::{span, u32_at};

/// Where the code may jump. On x86-64 every byte is tried, so only believe a function's start.
pub(crate) fn jump_targets(arch: Arch, code: &[u8], start: u64) -> impl Iterator<Item = u64> {
    let step = if arch == Arch::X86_64 { 1 } else { 4 };
    (0..code.len()).step_by(step).filter_map(move |offset| {
        let address = |after: usize| start.wrapping_add((offset + after) as u64);
        match (arch, &code[offset..]) {
            (Arch::X86_64, [0xe9, rest @ ..]) => Some(displaced(address(5), u32_at(rest, 0)?)),
            (Arch::X86_64, [0x0f, 0x80..=0x8f, rest @ ..]) => {
                Some(displaced(address(6), u32_at(rest, 0)?))
            }
            (Arch::X86_64, &[0xeb, short, ..]) if offset + 2 == code.len() => {
                Some(displaced(address(2), short as i8 as u32))
            }
            (Arch::X86_64, _) => None,
            (Arch::Aarch64, rest) => {
                u32_at(rest, 0).filter(|word| word >> 26 == 0b101).map(|b| branch(address(0), b))
            }
        }
    })
}

/// Each stub of a PLT section, with the GOT slot that it jumps through.
pub(crate) fn stubs(arch: Arch, code: &[u8], start: u64, size: usize) -> Vec<(Range<u64>, u64)> {
    let address = |offset: usize| start.wrapping_add(offset as u64);
    let x86 = |offset: usize| {
        let stub = code.get(offset..offset + size)?;
        let end = offset + stub.windows(2).position(|opcode| opcode == [0xff, 0x25])? + 6;
        Some((span(address(offset), size as u64), displaced(address(end), u32_at(code, end - 4)?)))
    };
    let arm = |offset: usize| {
        let (adrp, ldr) = (u32_at(code, offset)?, u32_at(code, offset + 4)?);
        let pages = ((adrp >> 5 & 0x7_ffff) << 2 | adrp >> 29 & 3) << 11;
        let page = (address(offset) & !0xfff).wrapping_add_signed(i64::from(pages as i32) << 1);
        let slot = page.wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8);
        (adrp & 0x9f00_001f == 0x9000_0010 && ldr & 0xffc0_03ff == 0xf940_0211)
            .then(|| (span(address(offset), 16), slot))
    };
    match arch {
        Arch::X86_64 => (0..code.len()).step_by(size).filter_map(x86).collect(),
        Arch::Aarch64 => (0..code.len()).step_by(4).filter_map(arm).collect(),
    }
}

pub(crate) fn displaced(next_instruction: u64, displacement: u32) -> u64 {
    next_instruction.wrapping_add_signed((displacement as i32).into())
}

/// The target of an aarch64 `b` or `bl`.
pub(crate) fn branch(address: u64, word: u32) -> u64 {
    address.wrapping_add_signed(((word << 6) as i32 >> 4).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(words: &[u32]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    #[test]
    fn aarch64_stub_names_its_slot() {
        // adrp x16, +0x20000; ldr x17, [x16, #8]; add x16, x16, #8; br x17
        let code = words(&[0x9000_0110, 0xf940_0611, 0x9100_2210, 0xd61f_0220]);
        assert_eq!(stubs(Arch::Aarch64, &code, 0x630, 16), [(0x630..0x640, 0x2_0008)]);
    }

    #[test]
    fn aarch64_jumps_go_both_ways_and_calls_are_not_jumps() {
        // b +8; bl +8; b -8
        let code = words(&[0x1400_0002, 0x9400_0002, 0x17ff_fffe]);
        assert_eq!(jump_targets(Arch::Aarch64, &code, 0x100).collect::<Vec<_>>(), [0x108, 0x100]);
    }
}
