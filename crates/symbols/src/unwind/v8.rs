//! Tells which JavaScript function a frame of V8's interpreter runs.
//!
//! All such frames share one piece of machine code. But each holds its function's bytecode, and
//! V8's perf map lists that. V8 can also give each function a copy of the code, with
//! `--interpreted-frames-native-stack`, but its own profiler can then hang.

use std::ops::RangeInclusive;

use super::registers::{Memory, word_in};
use super::rule::Slot;
use super::{Code, StackFrame};

/// How far below the frame pointer the array of bytecode is, and the place in it.
const ARRAY: u64 = 32;
const OFFSET: u64 = 40;
/// From a tagged pointer to an array to its first bytecode, in any version.
const HEADER: RangeInclusive<u64> = 32..=72;

/// The lowest word that [`interpreted_frame`] reads.
pub(super) fn lowest_word(fp: u64) -> u64 {
    fp.wrapping_sub(OFFSET)
}

/// `None` for any other frame, and for bytecode that the collector has moved, which no map tells.
pub(super) fn interpreted_frame<'b>(
    fp: u64,
    memory: &[Memory<'_>],
    code_at: &dyn Fn(u64) -> Option<Code<'b>>,
) -> Option<StackFrame> {
    // A small integer lies in the upper half of its word, and a pointer is odd.
    let offset = word_in(memory, lowest_word(fp)).filter(|&word| word as u32 == 0)? >> 32;
    (offset >= *HEADER.start()).then_some(())?;
    let address = fp.wrapping_sub(ARRAY);
    let array = word_in(memory, address).filter(|word| word & 7 == 1)?;
    // While a function is being entered, its place is one before the first bytecode.
    let start = [0, 1].into_iter().find_map(|ahead| {
        let Code::Bytecode(start) = code_at(array.checked_add(offset + ahead)?)? else {
            return None;
        };
        HEADER.contains(&start.wrapping_sub(array)).then_some(start)
    })?;
    Some(StackFrame { address: start, slot: Some(Slot { address, word: array }) })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FP: u64 = 0x7028;

    /// The map lists one function, whose array is at 0x1001.
    fn named(array: u64, offset: u64) -> Option<u64> {
        let bytes = [offset, array].map(u64::to_le_bytes).concat();
        let code_at = |at| (0x1036..0x1200).contains(&at).then_some(Code::Bytecode(0x1036));
        let memory = [Memory { start: lowest_word(FP), bytes: &bytes }];
        interpreted_frame(FP, &memory, &code_at).map(|frame| frame.address)
    }

    #[test]
    fn a_frame_is_named_from_its_entry_to_its_last_bytecode() {
        for offset in [0x34, 0x35, 0x1fe] {
            assert_eq!(named(0x1001, offset << 32), Some(0x1036));
        }
    }

    #[test]
    fn bytecode_that_moved_into_the_place_of_other_bytecode_is_not_named() {
        assert_eq!(named(0x1081, 0x40 << 32), None);
        assert_eq!(named(0x0f01, 0x180 << 32), None);
    }

    #[test]
    fn a_native_frame_that_holds_the_array_is_not_named() {
        assert_eq!(named(0x1001, 0x40), None);
        assert_eq!(named(u64::MAX - 6, 0x40 << 32), None);
    }
}
