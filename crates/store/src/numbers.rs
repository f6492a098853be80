//! The values that records are made of: LEB128 numbers, and text behind its length.

use flamewatch_profile::Time;

use crate::Checked;

#[derive(Default)]
pub struct Encoder {
    pub bytes: Vec<u8>,
    /// Each time is stored as its distance from the one before it in the record.
    pub last_time: Time,
}

impl Encoder {
    #[inline]
    pub fn number(&mut self, number: impl Into<u64>) {
        let mut rest = number.into();
        while rest >= 0x80 {
            self.bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.bytes.push(rest as u8);
    }

    pub fn count(&mut self, count: usize) {
        self.number(count as u64);
    }

    /// Zigzag: 0, -1, 1, -2 become 0, 1, 2, 3.
    #[inline]
    pub fn signed(&mut self, number: i64) {
        self.number(((number << 1) ^ (number >> 63)) as u64);
    }

    #[inline]
    pub fn time(&mut self, time: Time) {
        self.signed(time.wrapping_sub(self.last_time));
        self.last_time = time;
    }

    pub fn float(&mut self, number: f64) {
        self.bytes.extend(number.to_le_bytes());
    }

    pub fn text(&mut self, text: &str) {
        self.count(text.len());
        self.bytes.extend(text.as_bytes());
    }

    pub fn optional<T>(&mut self, value: Option<T>, put: impl FnOnce(&mut Self, T)) {
        self.number(value.is_some());
        if let Some(value) = value {
            put(self, value);
        }
    }

    pub fn list<T>(&mut self, items: &[T], mut put: impl FnMut(&mut Self, &T)) {
        self.count(items.len());
        items.iter().for_each(|item| put(self, item));
    }

    /// As its position in `all`.
    pub fn choice<T: PartialEq>(&mut self, all: &[T], chosen: T) {
        self.count(all.iter().position(|one| *one == chosen).expect("`all` has every variant"));
    }
}

pub struct Decoder<'a> {
    pub bytes: &'a [u8],
    pub last_time: Time,
    /// The version of the file's format.
    pub version: u32,
}

const SHORT: &str = "a record runs past the end of its block";

impl<'a> Decoder<'a> {
    /// Reads a field that files have from `version` on. In older files it has its default.
    #[inline]
    pub fn since<T: Default>(
        &mut self,
        version: u32,
        take: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<T> {
        if self.version >= version { take(self) } else { Ok(T::default()) }
    }

    #[inline]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Checked<T> {
        let mut number = 0;
        for at in 0..u64::BITS.div_ceil(7) as usize {
            let &byte = self.bytes.get(at).ok_or(SHORT)?;
            number |= u64::from(byte & 0x7f) << (7 * at);
            if byte < 0x80 {
                self.bytes = &self.bytes[at + 1..];
                return number.try_into().map_err(|_| "a number is too large for its field");
            }
        }
        Err("a number has no end")
    }

    /// Of things that take a byte or more each, so it is safe to allocate by.
    pub fn count(&mut self) -> Checked<usize> {
        self.number()
            .and_then(|count| if count <= self.bytes.len() { Ok(count) } else { Err(SHORT) })
    }

    /// A row of a table that has `rows` rows.
    #[inline]
    pub fn id(&mut self, rows: usize) -> Checked<u32> {
        let id: u32 = self.number()?;
        if (id as usize) < rows { Ok(id) } else { Err("an id names a row that does not exist") }
    }

    #[inline]
    pub fn flag(&mut self) -> Checked<bool> {
        self.choice(&[false, true])
    }

    #[inline]
    pub fn signed(&mut self) -> Checked<i64> {
        self.number().map(|zigzag: u64| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    #[inline]
    pub fn time(&mut self) -> Checked<Time> {
        self.last_time = self.last_time.wrapping_add(self.signed()?);
        Ok(self.last_time)
    }

    /// A start, and an end that is no earlier.
    #[inline]
    pub fn span(&mut self) -> Checked<(Time, Time)> {
        let (start, end) = (self.time()?, self.time()?);
        if start <= end { Ok((start, end)) } else { Err("something ends before it starts") }
    }

    pub fn float(&mut self) -> Checked<f64> {
        let (number, rest) = self.bytes.split_first_chunk().ok_or(SHORT)?;
        self.bytes = rest;
        Ok(f64::from_le_bytes(*number))
    }

    pub fn text(&mut self) -> Checked<&'a str> {
        let length = self.count()?;
        str::from_utf8(self.bytes.split_off(..length).ok_or(SHORT)?)
            .map_err(|_| "text is not UTF-8")
    }

    pub fn optional<T>(
        &mut self,
        take: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<Option<T>> {
        self.flag()?.then(|| take(self)).transpose()
    }

    pub fn list<T>(&mut self, mut take: impl FnMut(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        (0..self.count()?).map(|_| take(self)).collect()
    }

    #[inline]
    pub fn choice<T: Copy>(&mut self, all: &[T]) -> Checked<T> {
        all.get(self.number::<usize>()?).copied().ok_or("a value is of an unknown kind")
    }
}
