//! One chunk: a header and a run of events, two kinds of which declare the types and the constants
//! of the rest. Values are decoded only when they are asked for, by the names of their fields.

use std::borrow::Cow;

use flamewatch_profile::Time;
use hashbrown::HashMap;

use super::cursor::{Cursor, Text};
use super::metadata::{Field, Layout, Metadata, Type};
use crate::input::time;

const METADATA: u64 = 0;
const CONSTANTS: u64 = 1;
/// Real types nest three deep. This ends a type that holds itself.
const MAX_NESTING: u8 = 8;

/// The bytes are `FLR\0`, two 16-bit version numbers, seven 64-bit numbers and flags, all big-endian.
pub(super) struct Header(pub [u8; Self::SIZE]);

impl Header {
    pub const SIZE: usize = 68;

    pub fn major_version(&self) -> u16 {
        u16::from_be_bytes([self.0[4], self.0[5]])
    }

    /// With the header.
    pub fn chunk_size(&self) -> i64 {
        self.number(0)
    }

    fn number(&self, index: usize) -> i64 {
        i64::from_be_bytes(self.0[8..].as_chunks().0[index])
    }

    /// On the wall clock.
    pub fn time(&self, ticks: i64) -> Option<Time> {
        let (start, start_ticks) = (self.number(3), self.number(5));
        time::add(start, self.duration(ticks.checked_sub(start_ticks)?)?)
    }

    pub fn duration(&self, ticks: i64) -> Option<Time> {
        let ticks_per_second = self.number(6);
        time::checked((i128::from(ticks) * 1_000_000_000).checked_div(ticks_per_second.into())?)
    }
}

pub(super) struct Chunk<'a> {
    body: &'a [u8],
    pub metadata: Metadata,
    /// By the position of the type, and the key.
    constants: HashMap<(usize, u64), Cursor<'a>>,
    /// Runs of constants that made no sense.
    pub damaged: u64,
    /// The events do not end where the chunk does.
    pub has_loose_end: bool,
}

impl<'a> Chunk<'a> {
    /// `None` if it declares no types.
    pub fn new(body: &'a [u8]) -> Option<Self> {
        let (mut events, mut declaration, mut pools) = (Events(body), None, Vec::new());
        for (id, event) in &mut events {
            match id {
                // Each repeats all the types of those before it.
                METADATA => declaration = Some(event),
                CONSTANTS => pools.push(event),
                _ => {}
            }
        }
        let (metadata, has_loose_end) = (Metadata::read(declaration?)?, !events.0.is_empty());
        let mut chunk =
            Self { body, metadata, constants: HashMap::new(), damaged: 0, has_loose_end };
        for event in pools {
            chunk.damaged += u64::from(chunk.index_constants(event).is_none());
        }
        Some(chunk)
    }

    fn index_constants(&mut self, mut event: Cursor<'a>) -> Option<()> {
        let [_start, _duration, _previous] = [event.number()?, event.number()?, event.number()?];
        let _purpose = event.byte()?;
        for _ in 0..event.count()? {
            let of = *self.metadata.by_id.get(&event.number()?)?;
            for _ in 0..event.count()? {
                let key = event.number()?;
                self.constants.entry((of, key)).or_insert(event);
                self.skip(of, &mut event, MAX_NESTING)?;
            }
        }
        Some(())
    }

    /// `None` for an event whose type is not declared.
    pub fn events(&self) -> impl Iterator<Item = Option<Value<'_, 'a>>> {
        Events(self.body).filter(|&(id, _)| id > CONSTANTS).map(|(id, bytes)| {
            Some(Value { chunk: self, of: *self.metadata.by_id.get(&id)?, bytes })
        })
    }

    /// Every value takes at least a byte, so the work is bounded by the bytes.
    fn skip(&self, of: usize, bytes: &mut Cursor, nesting: u8) -> Option<()> {
        let declared = self.metadata.types.get(of)?;
        match declared.layout {
            Layout::Byte => bytes.byte().map(drop),
            Layout::Short | Layout::Int | Layout::Long => bytes.number().map(drop),
            Layout::Float => bytes.take(4).map(drop),
            Layout::Double => bytes.take(8).map(drop),
            Layout::Text => bytes.text().map(drop),
            Layout::Fields if declared.fields.is_empty() => None,
            Layout::Fields => {
                let nesting = nesting.checked_sub(1)?;
                declared.fields.iter().try_for_each(|field| self.skip_field(field, bytes, nesting))
            }
        }
    }

    #[inline]
    fn skip_field(&self, field: &Field, bytes: &mut Cursor, nesting: u8) -> Option<()> {
        for _ in 0..if field.is_array { bytes.count()? } else { 1 } {
            match field.is_pooled {
                true => bytes.number().map(drop)?,
                false => self.skip(field.of, bytes, nesting)?,
            }
        }
        Some(())
    }
}

/// Each is its size, its type's id and its fields. This stops at one that is not whole.
struct Events<'a>(&'a [u8]);

impl<'a> Iterator for Events<'a> {
    type Item = (u64, Cursor<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let size = usize::try_from(Cursor(self.0).number()?).ok()?;
        let mut event = Cursor(self.0.get(..size)?);
        let (_size, id) = (event.number()?, event.number()?);
        self.0 = &self.0[size..];
        Some((id, event))
    }
}

/// An event, a constant, or a part of either.
#[derive(Clone, Copy)]
pub(super) struct Value<'c, 'a> {
    chunk: &'c Chunk<'a>,
    /// A position among the chunk's types.
    pub of: usize,
    bytes: Cursor<'a>,
}

impl<'c, 'a> Value<'c, 'a> {
    pub fn declared(self) -> &'c Type {
        &self.chunk.metadata.types[self.of]
    }

    /// The same for every use of one constant in a chunk.
    pub fn identity(self) -> usize {
        self.bytes.0.as_ptr().addr()
    }

    fn find(self, name: &str) -> Option<(&'c Field, Cursor<'a>)> {
        let mut bytes = self.bytes;
        for field in &self.declared().fields {
            if field.name == name {
                return Some((field, bytes));
            }
            self.chunk.skip_field(field, &mut bytes, MAX_NESTING)?;
        }
        None
    }

    fn at(self, field: &Field, mut bytes: Cursor<'a>) -> Option<Self> {
        self.chunk.metadata.types.get(field.of)?;
        if field.is_pooled {
            bytes = *self.chunk.constants.get(&(field.of, bytes.number()?))?;
        }
        Some(Self { of: field.of, bytes, ..self })
    }

    /// `None` if there is no such field, or it is null.
    pub fn field(self, name: &str) -> Option<Self> {
        let (field, bytes) = self.find(name).filter(|(field, _)| !field.is_array)?;
        self.at(field, bytes)
    }

    pub fn array(self, name: &str) -> Option<Vec<Self>> {
        let (field, mut bytes) = self.find(name).filter(|(field, _)| field.is_array)?;
        let count = bytes.count()?;
        let element = Field { name: String::new(), is_array: false, ..*field };
        let next = |_| {
            let value = self.at(field, bytes);
            self.chunk.skip_field(&element, &mut bytes, MAX_NESTING).and(value)
        };
        (0..count).map(next).collect()
    }

    pub fn integer(self, name: &str) -> Option<i64> {
        let mut value = self.field(name)?;
        match value.declared().layout {
            Layout::Byte => Some((value.bytes.byte()? as i8).into()),
            Layout::Short => Some((value.bytes.number()? as i16).into()),
            Layout::Int => Some((value.bytes.number()? as i32).into()),
            Layout::Long => Some(value.bytes.number()? as i64),
            _ => None,
        }
    }

    pub fn float(self, name: &str) -> Option<f64> {
        let value = self.field(name)?;
        match value.declared().layout {
            Layout::Float => Some(f32::from_be_bytes(*value.bytes.0.first_chunk()?).into()),
            Layout::Double => Some(f64::from_be_bytes(*value.bytes.0.first_chunk()?)),
            _ => None,
        }
    }

    /// Looks through a type that only wraps a string, such as a symbol.
    pub fn text(self, name: &str) -> Option<Cow<'a, str>> {
        let mut value = self.field(name)?;
        for _ in 0..MAX_NESTING {
            value = match (value.declared().layout, &value.declared().fields[..]) {
                (Layout::Fields, [only]) => value.field(&only.name)?,
                (Layout::Text, _) => match value.bytes.text()? {
                    Text::Here(text) => return Some(text),
                    Text::Pooled(key) => {
                        Self { bytes: *self.chunk.constants.get(&(value.of, key))?, ..value }
                    }
                },
                _ => return None,
            };
        }
        None
    }
}
