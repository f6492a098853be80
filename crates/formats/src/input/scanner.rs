//! Reads the plain JSON that big files are made of: short numbers, strings with no escapes, flat
//! objects. It hands all else to serde_json, and always reads the same value as serde_json would.
//!
//! `None` means that the text is not what was asked for, or ends too soon. It gives no reason:
//! [`super::Json`] then takes the slow way, which does.

use std::ops::Range;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Number, Str, first_value};

/// 1 in each byte of a word.
const EACH: u64 = u64::MAX / 255;
/// A `u64` holds any number of this many digits.
const MAX_DIGITS: usize = 19;
const POWERS_OF_TEN: [u64; MAX_DIGITS + 1] = {
    let (mut powers, mut exponent) = ([1; MAX_DIGITS + 1], 1);
    while exponent <= MAX_DIGITS {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

#[derive(Clone, Copy)]
pub(crate) struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

/// A number with no exponent.
struct Plain {
    is_negative: bool,
    digits: u64,
    decimals: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// How many bytes have been read.
    pub fn offset(&self) -> usize {
        self.at
    }

    /// Where `part` lies in the text. `None` for a string that had to be copied for its escapes.
    #[inline]
    pub fn place_of(&self, part: &str) -> Option<Range<usize>> {
        let start = part
            .as_bytes()
            .first()
            .map_or(Some(0), |it| self.text.as_bytes().element_offset(it))?;
        Some(start..start + part.len())
    }

    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                byte if byte > b' ' => return Some(byte),
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                _ => return None,
            }
        }
    }

    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        if found {
            self.at += 1;
        }
        found
    }

    /// `element` must consume one value.
    #[inline(always)]
    pub fn array(&mut self, element: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.sequence(b'[', b']', element)
    }

    /// `member` gets each key, and must consume its value.
    #[inline(always)]
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &str) -> Option<()>) -> Option<()> {
        self.sequence(
            b'{',
            b'}',
            #[inline(always)]
            |scanner| {
                let key = scanner.string()?;
                scanner.eat(b':').then_some(())?;
                member(scanner, &key)
            },
        )
    }

    #[inline(always)]
    fn sequence(
        &mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.eat(open).then_some(())?;
        if self.eat(close) {
            return Some(());
        }
        loop {
            item(self)?;
            if !self.eat(b',') {
                return self.eat(close).then_some(());
            }
        }
    }

    /// Takes `null`, and leaves any other value.
    #[inline(always)]
    pub fn null(&mut self) -> bool {
        self.peek() == Some(b'n') && self.word("null")
    }

    #[inline(always)]
    pub fn string(&mut self) -> Option<Str<'a>> {
        match self.plain_string() {
            Some(text) => Some(Str(text.into())),
            None => self.value(),
        }
    }

    /// A number, or a flag as 0 or 1.
    #[inline(always)]
    pub fn number(&mut self) -> Option<f64> {
        self.cell().map(f64::from)
    }

    /// The same. Most are small and whole, and going by way of a float would double their cost.
    #[inline(always)]
    pub fn cell(&mut self) -> Option<Number> {
        let Some(Plain { is_negative, digits, decimals }) = self.plain_number() else {
            return match self.peek()? {
                b't' => self.word("true").then_some(Number::Small(1)),
                b'f' => self.word("false").then_some(Number::Small(0)),
                b'0'..=b'9' | b'-' => self.value().map(Number::Any),
                _ => None,
            };
        };
        if let (false, Ok(small), 0) = (is_negative, digits.try_into(), decimals) {
            return Some(Number::Small(small));
        }
        let size = digits as f64 / POWERS_OF_TEN[decimals] as f64;
        Some(Number::Any(if is_negative { -size } else { size }))
    }

    /// A whole number that is not negative.
    #[inline(always)]
    pub fn count<T: TryFrom<u64>>(&mut self) -> Option<T> {
        let number = self.plain_number().filter(|it| it.decimals == 0 && !it.is_negative)?;
        number.digits.try_into().ok()
    }

    /// The text of any value.
    #[inline(always)]
    pub fn raw(&mut self) -> Option<&'a str> {
        let (first, start) = (self.peek()?, self.at);
        let skipped = if first == b'{' { self.skip_flat_object() } else { self.skip_plain() };
        if skipped.is_some() {
            return Some(&self.text[start..self.at]);
        }
        self.at = start;
        self.value::<&RawValue>().map(RawValue::get)
    }

    /// Any value, by way of serde_json.
    #[inline(always)]
    pub fn value<T: Deserialize<'a>>(&mut self) -> Option<T> {
        let (value, length) = whole_value(&self.text[self.at..])?;
        self.at += length;
        Some(value)
    }

    #[inline]
    fn skip_flat_object(&mut self) -> Option<()> {
        self.sequence(b'{', b'}', |scanner| {
            scanner.plain_string()?;
            scanner.eat(b':').then(|| scanner.skip_plain())?
        })
    }

    #[inline(always)]
    fn skip_plain(&mut self) -> Option<()> {
        match self.peek()? {
            b'"' => self.plain_string().map(drop),
            _ => self.plain_number().map(drop),
        }
    }

    #[inline(always)]
    fn word(&mut self, word: &str) -> bool {
        let found = self.text.as_bytes()[self.at..].starts_with(word.as_bytes());
        self.at += if found { word.len() } else { 0 };
        found
    }

    #[inline(always)]
    fn eight_bytes(&self, at: usize) -> Option<u64> {
        self.text.as_bytes().get(at..)?.first_chunk().copied().map(u64::from_le_bytes)
    }

    /// Consumes it only if it has no escapes and no control characters.
    #[inline(always)]
    fn plain_string(&mut self) -> Option<&'a str> {
        self.peek().filter(|&byte| byte == b'"')?;
        let start = self.at + 1;
        let mut end = start;
        loop {
            let word = self.eight_bytes(end)?;
            let equal = |byte: u8| bytes_below(word ^ (EACH * u64::from(byte)), 1);
            let special = equal(b'"') | equal(b'\\') | bytes_below(word, b' ');
            if special != 0 {
                end += special.trailing_zeros() as usize / 8;
                break;
            }
            end += 8;
        }
        (self.text.as_bytes()[end] == b'"').then(|| {
            self.at = end + 1;
            &self.text[start..end]
        })
    }

    /// Consumes it only if it is plain.
    #[inline(always)]
    fn plain_number(&mut self) -> Option<Plain> {
        let (bytes, is_negative) = (self.text.as_bytes(), self.peek()? == b'-');
        let start = self.at + usize::from(is_negative);
        let (mut digits, mut end) = self.digits(0, start)?;
        let (whole, mut decimals) = (end - start, 0);
        if whole == 0 || (whole > 1) & (bytes[start] == b'0') {
            return None;
        }
        if bytes[end] == b'.' {
            (digits, end) = self.digits(digits, end + 1)?;
            decimals = Some(end - start - whole - 1).filter(|&decimals| decimals > 0)?;
        }
        if whole + decimals > MAX_DIGITS || matches!(bytes[end], b'e' | b'E') {
            return None;
        }
        self.at = end;
        Some(Plain { is_negative, digits, decimals })
    }

    /// Appends the digits from `at` on to `value`, and says where they end. There is a byte there.
    #[inline(always)]
    fn digits(&self, mut value: u64, mut at: usize) -> Option<(u64, usize)> {
        loop {
            let word = self.eight_bytes(at)? ^ (EACH * u64::from(b'0'));
            let over_nine = (word | word.wrapping_add(EACH * (0x80 - 10))) & (EACH * 0x80);
            let count = over_nine.trailing_zeros() / 8;
            let digits = word.checked_shl(64 - 8 * count).unwrap_or(0);
            value = value.wrapping_mul(POWERS_OF_TEN[count as usize]).wrapping_add(decimal(digits));
            at += count as usize;
            if count < 8 {
                return Some((value, at));
            }
        }
    }
}

/// A value at the very end may be a number that goes on.
#[inline(never)]
fn whole_value<'a, T: Deserialize<'a>>(text: &'a str) -> Option<(T, usize)> {
    first_value(text).ok()?.filter(|&(_, length)| length < text.len())
}

/// Its lowest set bit is in the first byte of `word` that is below `limit`, which is 128 at most.
#[inline(always)]
fn bytes_below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(EACH * u64::from(limit)) & !word & (EACH * 0x80)
}

/// Eight digits, the first in the lowest byte. Each step joins neighbours.
#[inline(always)]
fn decimal(digits: u64) -> u64 {
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    (fours * 10_000 + (fours >> 32)) & 0xffff_ffff
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const NUMBER: &str = "-?[0-9]{0,21}(\\.[0-9]{0,12})?([eE][-+]?[0-9]{0,2})?";
    const STRING: &str = r#""([a-z !#é☃\x7f]{0,9}(\\["\\nx]|\\u00e9|\\ud83d|[\t\x1f])?){0,3}"?"#;

    fn values() -> impl Strategy<Value = String> {
        let scalar = prop_oneof![NUMBER, STRING, "true|false|null|\\[1\\]|\\{\\}"].boxed();
        let member = (STRING, "( ?: ?)|,", scalar.clone()).prop_map(|(k, gap, v)| k + &gap + &v);
        let object =
            prop::collection::vec(member, 0..3).prop_map(|m| format!("{{{}}}", m.join(",")));
        prop_oneof![scalar, object]
    }

    fn scanned<'a, T>(
        text: &'a str,
        read: impl FnOnce(&mut Scanner<'a>) -> Option<T>,
    ) -> Option<(T, usize)> {
        let mut scanner = Scanner::new(text);
        read(&mut scanner).map(|value| (value, scanner.offset()))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 5000,
            rng_seed: RngSeed::Fixed(8),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn reads_what_serde_json_reads(space in "[ \n]?", value in values(), rest in ", {0,12}") {
            let text = &format!("{space}{value}{rest}");
            let flag = whole_value(text).map(|(flag, length): (bool, _)| (f64::from(flag), length));
            prop_assert_eq!(scanned(text, Scanner::number), whole_value(text).or(flag));
            let string = whole_value(text).map(|(string, length): (Str, _)| (string.0, length));
            prop_assert_eq!(scanned(text, |it| Some(it.string()?.0)), string);
            let raw = whole_value(text).map(|(raw, length): (&RawValue, _)| (raw.get(), length));
            prop_assert_eq!(scanned(text, Scanner::raw), raw);
            if let count @ Some(_) = scanned(text, Scanner::count::<u64>) {
                prop_assert_eq!(count, whole_value(text));
            }
        }
    }
}
