//! Walks the outer arrays and objects of a JSON file, and leaves each value to serde_json.
//!
//! So only one value is in memory at a time, it can borrow its strings, and all that came before
//! the end of a cut-off file is kept.

use std::borrow::Cow;
use std::sync::LazyLock;

use flamewatch_profile::Builder;
use regex::{Captures, Regex};
use serde::de::{DeserializeOwned, IgnoredAny, Visitor};
use serde::{Deserialize, Deserializer};

use super::elements::Run;
use super::{Elements, LongArray, Scanner, Text};
use crate::error::{ImportError, Result};
use crate::limits;

pub(crate) struct Json<'t, 'a>(pub &'t mut Text<'a>);

impl Json<'_, '_> {
    /// The first byte of what comes next, or `None` at the end.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match self.0.rest_bytes().first().copied() {
                Some(byte) if byte.is_ascii_whitespace() => self.0.consume(1),
                Some(byte) => return Ok(Some(byte)),
                None if self.0.extend()? => {}
                None => return Ok(None),
            }
        }
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> Result<bool> {
        let found = self.peek()? == Some(byte);
        self.0.consume(found.into());
        Ok(found)
    }

    #[inline]
    pub fn expect(&mut self, byte: u8) -> Result<()> {
        match self.peek()? {
            Some(found) if found == byte => {
                self.0.consume(1);
                Ok(())
            }
            Some(_) => Err(self.damaged(format!("expected `{}`", char::from(byte)))),
            None => Err(self.cut_off()),
        }
    }

    /// `element` must consume one value. `null` is an empty array, and a comma may trail.
    #[inline]
    pub fn array(&mut self, element: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.sequence(b'[', b']', element)
    }

    /// An array of very many elements. `quick` takes as many as it can at a stretch, and must change
    /// nothing when it gives up on one. `careful` then takes that one, as for [`Self::array`].
    #[inline]
    pub fn long_array<S>(
        &mut self,
        state: &mut S,
        mut quick: impl FnMut(&mut S, &mut Scanner) -> Option<()>,
        mut careful: impl FnMut(&mut S, &mut Self) -> Result<()>,
    ) -> Result<()> {
        self.array(|json| {
            let (mut scanner, mut taken) = (Scanner::new(json.0.rest()), 0);
            while quick(state, &mut scanner).is_some() {
                taken = scanner.offset();
                if !scanner.eat(b',') {
                    break;
                }
            }
            json.0.consume(taken);
            if taken == 0 { careful(state, json) } else { Ok(()) }
        })
    }

    /// As [`Self::long_array`], on every core. `join` adds each run of elements in its turn.
    pub fn split_array<S, E: Elements>(
        &mut self,
        state: &mut S,
        mut join: impl FnMut(&mut S, E),
        mut careful: impl FnMut(&mut S, &mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut array = LongArray::new(self.0);
        self.array(|json| {
            json.peek()?;
            let run = array.scanned(json.0).unwrap_or_else(|| Run::of(json.0.rest()));
            if run.length == 0 {
                return careful(state, json);
            }
            json.0.consume(run.length);
            join(state, run.elements);
            Ok(())
        })
    }

    /// `member` gets each key, and must consume its value.
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &str) -> Result<()>) -> Result<()> {
        self.sequence(b'{', b'}', |json| {
            let key: String = json.value()?;
            json.expect(b':')?;
            member(json, &key)
        })
    }

    #[inline]
    fn sequence(
        &mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if self.peek()? == Some(b'n') {
            return self.value();
        }
        self.expect(open)?;
        while !self.eat(close)? {
            item(self)?;
            if !self.eat(b',')? {
                return self.expect(close);
            }
        }
        Ok(())
    }

    /// The first key of the next object for which `choose` has an answer. Consumes nothing.
    pub fn find_key<T>(&mut self, choose: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        self.0.look_ahead(|text| {
            let mut json = Json(text);
            json.expect(b'{')?;
            while json.peek()? != Some(b'}') {
                if let Some(answer) = choose(&json.value::<String>()?) {
                    return Ok(Some(answer));
                }
                json.expect(b':')?;
                json.skip()?;
                json.eat(b',')?;
            }
            Ok(None)
        })
    }

    pub fn value<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.parse(|text| first_value(text))
    }

    /// An array of small values.
    pub fn list<T: DeserializeOwned>(&mut self) -> Result<Vec<T>> {
        let mut list = Vec::new();
        self.array(|json| json.value().map(|value| list.push(value)))?;
        Ok(list)
    }

    /// An array of numbers.
    #[inline]
    pub fn numbers(&mut self, mut add: impl FnMut(f64)) -> Result<()> {
        self.split_array(
            &mut add,
            |add, run: Vec<f64>| run.into_iter().for_each(add),
            |add, json| json.number()?.map_or_else(|| json.value(), Ok).map(add),
        )
    }

    /// Takes a number, or a flag as 0 or 1, and leaves any other value.
    #[inline]
    pub fn number(&mut self) -> Result<Option<f64>> {
        if !matches!(self.peek()?, Some(b'0'..=b'9' | b'-' | b't' | b'f')) {
            return Ok(None);
        }
        let mut scanner = Scanner::new(self.0.rest());
        if let Some(number) = scanner.number() {
            self.0.consume(scanner.offset());
            return Ok(Some(number));
        }
        match self.peek()? {
            Some(b't' | b'f') => self.value().map(|flag: bool| Some(flag.into())),
            _ => self.value().map(Some),
        }
    }

    /// For values that borrow. `parse` starts with [`first_value`], and may run more than once.
    #[inline]
    pub fn parse<T>(&mut self, mut parse: impl FnMut(&str) -> Parsed<T>) -> Result<T> {
        let is_number = matches!(self.peek()?, Some(b'0'..=b'9' | b'-'));
        loop {
            match parse(self.0.rest()) {
                // A number at the window's end may go on.
                Ok(Some((value, length))) if !is_number || length < self.0.rest().len() => {
                    self.0.consume(length);
                    return Ok(value);
                }
                Err(error) if !self.is_at_end(&error) => self.quote_non_numbers(&error)?,
                _ if self.0.extend()? => {}
                _ => return Err(self.cut_off()),
            }
        }
    }

    /// Call it after the outermost value. Reading to the end also checks a compressor's checksum.
    pub fn end(&mut self, builder: &mut Builder) -> Result<()> {
        let has_more = self.peek()?.is_some();
        builder.warn("trailing_text", has_more.into(), || {
            format!("The JSON ends at byte {}. What follows it was left out.", self.0.offset())
        });
        Ok(())
    }

    pub fn skip(&mut self) -> Result<()> {
        self.skip_streaming(2)
    }

    fn skip_streaming(&mut self, levels: u8) -> Result<()> {
        match self.peek()? {
            Some(b'[') if levels > 0 => self.array(|json| json.skip_streaming(levels - 1)),
            Some(b'{') if levels > 0 => self.object(|json, _| json.skip_streaming(levels - 1)),
            Some(b'n') if self.0.rest_bytes().starts_with(b"null") => {
                self.0.consume(4);
                Ok(())
            }
            _ => self.value::<IgnoredAny>().map(drop),
        }
    }

    /// Python writes `NaN`, `Infinity` and `-Infinity` bare, which JSON forbids. If one of them is
    /// the error, all in the window become strings, so that each window is parsed again only once.
    #[cold]
    fn quote_non_numbers(&mut self, error: &serde_json::Error) -> Result<()> {
        const WORDS: [&[u8]; 2] = [b"NaN", b"Infinity"];
        static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"?|NaN|-?Infinity"#).expect("the pattern is valid")
        });
        let at = self.read_before(error).saturating_sub(1);
        self.0.start(at + WORDS[1].len())?;
        let (rest, found) = (self.0.rest(), &self.0.rest_bytes()[at..]);
        if !WORDS.iter().any(|word| found.starts_with(word)) {
            let is_cut = WORDS.iter().any(|word| word.starts_with(found));
            return Err(if is_cut { self.cut_off() } else { self.rejected(error) });
        }
        let quoted = TOKENS.replace_all(rest, |token: &Captures| match &token[0] {
            string if string.starts_with('"') => string.to_owned(),
            word => format!("\"{word}\""),
        });
        if quoted.len() == rest.len() {
            return Err(self.rejected(error));
        }
        let quoted = quoted.into_owned();
        self.0.replace_rest(&quoted);
        Ok(())
    }

    /// Not only the errors that say so: half a number, such as `1.`, is "invalid".
    #[cold]
    fn is_at_end(&self, error: &serde_json::Error) -> bool {
        error.is_eof() || self.read_before(error) >= self.0.rest().len()
    }

    /// serde_json counts lines and columns from the start of the value.
    fn read_before(&self, error: &serde_json::Error) -> usize {
        let lines = self.0.rest().split_inclusive('\n').take(error.line().saturating_sub(1));
        lines.map(str::len).sum::<usize>() + error.column()
    }

    #[cold]
    fn rejected(&mut self, error: &serde_json::Error) -> ImportError {
        let message = error.to_string();
        if message.starts_with("recursion limit") {
            return limits::JSON_DEPTH.exceeded();
        }
        self.0
            .consume(self.0.rest().floor_char_boundary(self.read_before(error).saturating_sub(1)));
        let cause = message.rsplit_once(" at line ").map_or(&*message, |parts| parts.0);
        let found: String = self.0.rest().chars().take(12).collect();
        self.damaged(format!("{cause}, at {:?}", found.trim_ascii_end()))
    }

    #[cold]
    fn damaged(&self, cause: String) -> ImportError {
        ImportError::Damaged { place: format!("in the JSON at byte {}", self.0.offset()), cause }
    }

    #[cold]
    fn cut_off(&self) -> ImportError {
        let end = self.0.offset() + self.0.rest().len() as u64;
        ImportError::CutOff { place: format!("in the middle of its JSON, at byte {end}") }
    }
}

/// A value and the length of its text, or `None` if there is no text.
pub(crate) type Parsed<T> = serde_json::Result<Option<(T, usize)>>;

#[inline]
pub(crate) fn first_value<'de, T: Deserialize<'de>>(text: &'de str) -> Parsed<T> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    Ok(values.next().transpose()?.map(|value| (value, values.byte_offset())))
}

/// A string that borrows if it can. Unlike `str`, it accepts the half of a surrogate pair that is
/// left where a browser has cut a string short.
#[derive(Default)]
pub(crate) struct Str<'a>(pub Cow<'a, str>);

impl std::ops::Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Str<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_bytes(StrVisitor)
    }
}

struct StrVisitor;

impl<'de> Visitor<'de> for StrVisitor {
    type Value = Str<'de>;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("a string")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> std::result::Result<Str<'de>, E> {
        Ok(Str(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from)))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> std::result::Result<Str<'de>, E> {
        Ok(Str(String::from_utf8_lossy(bytes).into_owned().into()))
    }
}
