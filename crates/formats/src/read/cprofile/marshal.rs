//! The part of Python's `marshal` format that statistics are made of.
//!
//! A value is a type's letter and its content. With the letter's top bit set, the value is also
//! given the next number, by which an `r` repeats it.

use std::rc::Rc;

use flamewatch_profile::{Builder, StringId};

use crate::error::Result;
use crate::input::Binary;

const IS_NUMBERED: u8 = 0x80;
/// A function's entry holds its callers, and each of those two tuples.
const MAX_NESTING: u8 = 8;

#[derive(Clone)]
pub(super) enum Value {
    Integer(i64),
    Float(f64),
    Text(StringId),
    Tuple(Rc<[Value]>),
    Dictionary(Rc<[(Value, Value)]>),
    /// `None`, `True` or `False`.
    Constant,
    /// Ends a dictionary.
    End,
}

pub(super) struct Reader<'a> {
    input: Binary<'a>,
    numbered: Vec<Value>,
    /// Python 2 numbers only its interned strings.
    interned: Vec<Value>,
}

impl<'a> Reader<'a> {
    /// Goes into the dictionary that the file is.
    pub fn open(mut input: Binary<'a>) -> Result<Self> {
        let is_numbered = input.number(1)? as u8 & IS_NUMBERED != 0;
        let numbered = Vec::from_iter(is_numbered.then_some(Value::Constant));
        Ok(Self { input, numbered, interned: Vec::new() })
    }

    /// The next key and value of that dictionary.
    pub fn entry(&mut self, builder: &mut Builder) -> Result<Option<(Value, Value)>> {
        let entry = self.pair(builder, MAX_NESTING)?;
        // Reading to the end checks a compressor's checksum.
        if entry.is_none() && !self.input.peek()?.is_empty() {
            builder.warn("trailing_text", 1, || "What follows the statistics was left out.".into());
        }
        Ok(entry)
    }

    fn pair(&mut self, builder: &mut Builder, nesting: u8) -> Result<Option<(Value, Value)>> {
        Ok(match self.value(builder, nesting)? {
            Value::End => None,
            key => Some((key, self.value(builder, nesting)?)),
        })
    }

    fn value(&mut self, builder: &mut Builder, nesting: u8) -> Result<Value> {
        let nesting =
            nesting.checked_sub(1).ok_or_else(|| self.input.damaged("it nests too deep"))?;
        let code = self.input.number(1)? as u8;
        // A container gets its number before its members do.
        let number = (code & IS_NUMBERED != 0).then(|| {
            self.numbered.push(Value::Constant);
            self.numbered.len() - 1
        });
        let value = self.content(builder, code & !IS_NUMBERED, nesting)?;
        // Profilers share no dictionary, and one that was repeated would multiply the work.
        if let Some(number) = number.filter(|_| !matches!(value, Value::Dictionary(_))) {
            self.numbered[number] = value.clone();
        }
        Ok(value)
    }

    fn content(&mut self, builder: &mut Builder, letter: u8, nesting: u8) -> Result<Value> {
        let input = &mut self.input;
        let length_size = if b")zZ".contains(&letter) { 1 } else { 4 };
        Ok(match letter {
            b'0' => Value::End,
            b'N' | b'T' | b'F' => Value::Constant,
            b'i' => Value::Integer((input.number(4)? as i32).into()),
            b'I' => Value::Integer(input.number(8)? as i64),
            b'l' => {
                // Digits of 15 bits, lowest first. Their count carries the sign.
                let (count, mut value) = (input.number(4)? as i32, 0);
                if !(0..=4).contains(&count) {
                    return Err(input.damaged("a count is out of range"));
                }
                for digit in 0..count {
                    value |= (input.number(2)? as i64 & 0x7fff) << (15 * digit);
                }
                Value::Integer(value)
            }
            b'g' => Value::Float(f64::from_bits(input.number(8)?)),
            b'a' | b'A' | b'z' | b'Z' | b's' | b't' | b'u' => {
                let bytes = input.number(length_size).and_then(|length| input.bytes(length))?;
                let text = Value::Text(builder.string(&String::from_utf8_lossy(&bytes)));
                self.interned.extend((letter == b't').then(|| text.clone()));
                text
            }
            b'r' | b'R' => {
                let known = if letter == b'r' { &self.numbered } else { &self.interned };
                let value = known.get(input.number(4)? as usize).cloned();
                value.ok_or_else(|| input.damaged("it repeats a value that it lacks"))?
            }
            b'(' | b')' | b'[' => {
                let members = (0..input.number(length_size)?).map(|_| self.value(builder, nesting));
                Value::Tuple(members.collect::<Result<_>>()?)
            }
            b'{' => {
                let pairs = std::iter::from_fn(|| self.pair(builder, nesting).transpose());
                Value::Dictionary(pairs.collect::<Result<_>>()?)
            }
            _ => return Err(input.damaged("it holds a value that is no part of a profile")),
        })
    }
}
