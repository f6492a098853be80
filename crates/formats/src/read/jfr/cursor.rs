//! The numbers and strings of a Flight Recorder chunk. Each read gives `None` past the end.

use std::borrow::Cow;

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(pub &'a [u8]);

pub(super) enum Text<'a> {
    Here(Cow<'a, str>),
    /// A key in the pool of strings.
    Pooled(u64),
}

impl<'a> Cursor<'a> {
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// Seven bits a byte, lowest first, except that a ninth byte has eight.
    #[inline]
    pub fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..56).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        Some(number | u64::from(self.byte()?) << 56)
    }

    /// Of things that take at least a byte each.
    pub fn count(&mut self) -> Option<usize> {
        usize::try_from(self.number()?).ok().filter(|&count| count <= self.0.len())
    }

    pub fn text(&mut self) -> Option<Text<'a>> {
        const NULL: u8 = 0;
        const EMPTY: u8 = 1;
        const POOLED: u8 = 2;
        const UTF_8: u8 = 3;
        const UTF_16: u8 = 4;
        const LATIN_1: u8 = 5;
        let encoding = self.byte()?;
        Some(Text::Here(match encoding {
            NULL | EMPTY => "".into(),
            POOLED => return self.number().map(Text::Pooled),
            UTF_8 | LATIN_1 => {
                let bytes = self.count().and_then(|length| self.take(length))?;
                match encoding {
                    UTF_8 => String::from_utf8_lossy(bytes),
                    _ => encoding_rs::mem::decode_latin1(bytes),
                }
            }
            UTF_16 => {
                let units = (0..self.count()?).map(|_| self.number().map(|unit| unit as u16));
                String::from_utf16_lossy(&units.collect::<Option<Vec<u16>>>()?).into()
            }
            _ => return None,
        }))
    }
}
