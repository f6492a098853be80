//! Decodes a code object's table of lines, which has had three encodings.

/// Each line, with the offset in bytes of the instruction at which it starts.
pub(super) struct Lines(Vec<(u32, u32)>);

impl Lines {
    pub fn decode(minor: u8, first_line: u32, table: &[u8]) -> Self {
        let mut lines = Self(vec![(0, first_line)]);
        let (mut offset, mut line) = (0u32, first_line);
        let mut add = |offset, change: i32| {
            line = line.wrapping_add_signed(change);
            lines.0.extend((change != 0).then_some((offset, line)));
        };
        if minor > 10 {
            // Only the first byte of an entry has its top bit set.
            for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
                let change = match entry[0] >> 3 & 15 {
                    kind @ 10..=12 => i32::from(kind) - 10,
                    13 | 14 => signed_varint(&entry[1..]),
                    _ => 0,
                };
                add(offset, change);
                offset = offset.saturating_add(2 * (u32::from(entry[0] & 7) + 1));
            }
        } else {
            for &[bytes, change] in table.as_chunks().0 {
                let (start, change) = (offset, change as i8);
                offset = offset.saturating_add(bytes.into());
                match minor {
                    10 if change == i8::MIN => {}
                    10 => add(start, change.into()),
                    _ => add(offset, change.into()),
                }
            }
        }
        lines
    }

    /// An instruction that has no line gets that of the one before.
    pub fn at(&self, offset: u32) -> u32 {
        self.0[self.0.partition_point(|&(start, _)| start <= offset) - 1].1
    }

    pub fn last(&self) -> u32 {
        self.0.iter().map(|&(_, line)| line).max().unwrap_or(0)
    }
}

/// Six bits in each byte, lowest first, and the sign in the lowest bit.
fn signed_varint(bytes: &[u8]) -> i32 {
    let len = bytes.iter().position(|byte| byte & 0x40 == 0).map_or(0, |last| last + 1).min(5);
    let value =
        bytes[..len].iter().rev().fold(0, |value, byte| value << 6 | i32::from(byte & 0x3f));
    if value & 1 == 1 { -(value >> 1) } else { value >> 1 }
}

#[cfg(test)]
mod tests {
    use super::Lines;

    /// The tables are those of one loop and a `return` 300 lines below it. The lines are from `dis`.
    #[test]
    fn each_encoding_goes_back_and_far_ahead() {
        let check = |minor, table: &[u8], expected: &[(u32, u32)]| {
            let lines = Lines::decode(minor, 1, table);
            for pair in expected.windows(2) {
                assert_eq!(
                    [pair[1].0 - 2, pair[1].0].map(|at| lines.at(at)),
                    [pair[0].1, pair[1].1]
                );
            }
        };
        let table = [0, 1, 4, 1, 2, 1, 2, 255, 6, 127, 0, 127, 0, 48];
        check(9, &table, &[(0, 2), (4, 3), (6, 4), (8, 3), (14, 305)]);
        let table = [4, 1, 2, 1, 2, 1, 4, 255, 4, 255, 0, 127, 0, 127, 4, 49];
        check(10, &table, &[(0, 2), (4, 3), (6, 4), (8, 3), (12, 2), (16, 305)]);
        let table =
            b"\x80\0\xdf\n\x0b\xdc\x0c\r\xd8\x0c\r\xf3\x03\x01\r\x0f\x8a\x01\xf0\\\t\0\x0c\r\x80H";
        check(14, table, &[(0, 1), (2, 2), (18, 3), (28, 4), (30, 3), (44, 305)]);
    }
}
