//! HotSpot's compressed streams: the line tables of methods, and the scopes of compiled code.

/// Numbers are in Pack200's UNSIGNED5: up to five digits in base 64, lowest first, of which all but
/// the last are 192 or more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coding {
    Plain,
    /// From JDK 20 on, each byte is one higher than its digit.
    WithoutZero,
}

/// One method at a place in compiled code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scope {
    /// In the compiled method's metadata.
    pub method: usize,
    /// The index of its bytecode.
    pub bci: u32,
}

/// Far more than any compiler inlines.
const DEEPEST_INLINING: usize = 256;

struct Stream<'a> {
    bytes: std::slice::Iter<'a, u8>,
    coding: Coding,
}

impl Stream<'_> {
    fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0u32;
        for place in 0..5 {
            let byte = *self.bytes.next()?;
            let digit = byte.checked_sub((self.coding == Coding::WithoutZero).into())?;
            sum = sum.wrapping_add(u32::from(digit) << (6 * place));
            if byte < 192 {
                break;
            }
        }
        Some(sum)
    }

    /// The lowest bit is the sign.
    fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|bits| (bits >> 1) as i32 ^ -((bits & 1) as i32))
    }
}

/// Pairs of a bytecode index and the line that starts there, in the order of the indexes.
///
/// A byte holds the steps of both, in 5 and 3 bits. 255 announces two numbers, and 0 ends the table.
pub fn line_table(bytes: &[u8], coding: Coding) -> Option<Vec<(u32, u32)>> {
    let mut stream = Stream { bytes: bytes.iter(), coding };
    let (mut pairs, mut bci, mut line) = (Vec::new(), 0u32, 0u32);
    loop {
        let steps = match *stream.bytes.next()? {
            0 => break,
            255 => (stream.signed()?, stream.signed()?),
            byte => (i32::from(byte >> 3), i32::from(byte & 7)),
        };
        (bci, line) = (bci.wrapping_add_signed(steps.0), line.wrapping_add_signed(steps.1));
        pairs.push((bci, line));
    }
    pairs.sort_by_key(|pair| pair.0);
    pairs.dedup_by_key(|pair| pair.0);
    Some(pairs)
}

/// The scope at `offset` and those that it was inlined into, outermost first.
///
/// Each starts with its caller's offset, its method and its bytecode index, all counted from 1.
pub fn scopes(bytes: &[u8], mut offset: u32, coding: Coding) -> Option<Vec<Scope>> {
    let mut scopes = Vec::new();
    while offset != 0 {
        let rest = bytes.get(offset as usize..).filter(|_| scopes.len() < DEEPEST_INLINING)?;
        let mut stream = Stream { bytes: rest.iter(), coding };
        offset = stream.unsigned()?;
        let method = stream.unsigned()?.checked_sub(1)? as usize;
        // 0 is the entry of a synchronized method, before its first bytecode.
        scopes.push(Scope { method, bci: stream.unsigned()?.saturating_sub(1) });
    }
    scopes.reverse();
    Some(scopes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_coding_has_its_own_largest_number_of_each_length() {
        let read = |bytes: &[u8], coding| Stream { bytes: bytes.iter(), coding }.unsigned();
        assert_eq!(read(&[191], Coding::Plain), Some(191));
        assert_eq!(read(&[255, 191], Coding::Plain), Some(12_479));
        assert_eq!(read(&[191], Coding::WithoutZero), Some(0xbe));
        assert_eq!(read(&[255, 191], Coding::WithoutZero), Some(0x307e));
        assert_eq!(read(&[255, 255, 255, 191], Coding::WithoutZero), Some(0x308_207e));
        assert_eq!(read(&[0], Coding::WithoutZero), None);
        assert_eq!(read(&[200], Coding::Plain), None);
    }

    #[test]
    fn a_line_table_can_step_back() {
        // Line 40, one line on after 4 bytes, and two lines back after 9 more.
        let table = [255, 0, 80, 4 << 3 | 1, 255, 18, 3, 0];
        assert_eq!(line_table(&table, Coding::Plain), Some(vec![(0, 40), (4, 41), (13, 39)]));
        assert_eq!(line_table(&table[..7], Coding::Plain), None);
    }

    #[test]
    fn scopes_lead_to_their_callers_and_never_go_round() {
        let scope = |method, bci| Scope { method, bci };
        let bytes = [255, 0, 1, 8, 1, 3, 1, 7, 1, 1];
        assert_eq!(scopes(&bytes, 4, Coding::Plain), Some(vec![scope(0, 7), scope(2, 0)]));
        assert_eq!(scopes(&bytes, 7, Coding::Plain), None);
    }
}
