//! Reads Python's strings, tuples, dictionaries and attributes.

use super::Layout;
use crate::Memory;
use crate::memory::Fields;

/// From 3.14, references may have flags in these bits.
pub(super) const TAG_BITS: u64 = 3;
const LONGEST_STRING: u64 = 4096;
const MOST_ITEMS: u64 = 1 << 14;
pub(super) const LONGEST_BYTES: u64 = 4 << 20;

/// These count from the end of an object's header.
const TP_NAME: u64 = 8;
const TP_BASICSIZE: u64 = 16;
const TP_FLAGS: u64 = 152;
const TP_DICT: u64 = 248;
const TP_DICTOFFSET: u64 = 272;
const MA_KEYS: u64 = 16;
const MA_VALUES: u64 = 24;
const STRING_STATE: u64 = 16;
const OB_SVAL: u64 = 16;

const INLINE_VALUES: u64 = 1 << 2;
const MANAGED_DICT: u64 = 1 << 4;
pub(super) const LONG_SUBCLASS: u64 = 1 << 24;
pub(super) const UNICODE_SUBCLASS: u64 = 1 << 28;
pub(super) const TYPE_SUBCLASS: u64 = 1 << 31;

#[derive(Clone, Copy)]
pub(super) struct Objects<'a> {
    pub memory: &'a dyn Memory,
    pub layout: &'a Layout,
}

impl Objects<'_> {
    pub fn field(&self, object: u64, offset: u64) -> Option<u64> {
        self.memory.u64(object.wrapping_add(offset))
    }

    /// A field that comes `offset` bytes after the header.
    pub fn body(&self, object: u64, offset: u64) -> Option<u64> {
        self.field(object, self.layout.header + offset)
    }

    pub fn type_of(&self, object: u64) -> Option<u64> {
        self.field(object, self.layout.ob_type())
    }

    pub fn type_flags(&self, class: u64) -> Option<u64> {
        self.body(class, TP_FLAGS)
    }

    /// `name` ends with a zero.
    pub fn is_type_named<const N: usize>(&self, class: u64, name: &[u8; N]) -> bool {
        self.body(class, TP_NAME).and_then(|name| self.memory.array(name)) == Some(*name)
    }

    /// In the frame of a method, that is `self`.
    pub fn first_variable(&self, frame: u64) -> Option<u64> {
        self.field(frame, self.layout.frame.localsplus).map(|reference| reference & !TAG_BITS)
    }

    pub fn class_items(&self, class: u64) -> Option<Vec<(u64, u64)>> {
        self.items(self.body(class, TP_DICT)?)
    }

    /// With the address and the length of its characters.
    pub fn string_and_place(&self, string: u64) -> Option<(String, (u64, usize))> {
        let head = self.memory.bytes(string.wrapping_add(self.layout.header), 24)?;
        let state = head.u32_at(STRING_STATE)? >> self.layout.string_kind_bit();
        let (width, is_compact, is_ascii) = (state as usize & 7, state & 8 != 0, state & 16 != 0);
        let len = head.u64_at(0).filter(|&len| len <= LONGEST_STRING)? as usize;
        if !is_compact || ![1, 2, 4].contains(&width) {
            return None;
        }
        let start = string.wrapping_add(self.layout.string_headers()[usize::from(!is_ascii)]);
        let character = |bytes: &[u8]| {
            let point = bytes.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte));
            char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER)
        };
        let text = self.memory.bytes(start, len * width)?.chunks(width).map(character).collect();
        Some((text, (start, len * width)))
    }

    pub fn string(&self, string: u64) -> Option<String> {
        self.string_and_place(string).map(|(text, _)| text)
    }

    /// The address and the length of what a bytes object holds.
    pub fn place_of_bytes(&self, bytes: u64) -> Option<(u64, u64)> {
        let len = self.body(bytes, 0).filter(|&len| len <= LONGEST_BYTES)?;
        Some((bytes.wrapping_add(self.layout.header + OB_SVAL), len))
    }

    pub fn tuple(&self, tuple: u64) -> Option<Vec<u64>> {
        self.words(tuple.wrapping_add(self.layout.ob_item), self.body(tuple, 0)?.min(MOST_ITEMS))
    }

    /// A dictionary's keys with their values.
    pub fn items(&self, dict: u64) -> Option<Vec<(u64, u64)>> {
        self.items_in(self.body(dict, MA_KEYS)?, self.body(dict, MA_VALUES)?)
    }

    /// An attribute that is stored in the instance itself.
    pub fn attribute(&self, object: u64, name: &str) -> Option<u64> {
        let mut items = self.attributes(object)?.into_iter().take(64);
        items.find(|&(key, _)| self.string(key).is_some_and(|key| key == name)).map(|item| item.1)
    }

    fn attributes(&self, object: u64) -> Option<Vec<(u64, u64)>> {
        let class = self.type_of(object)?;
        let flags = self.type_flags(class)?;
        if self.layout.minor < 11 || flags & MANAGED_DICT == 0 {
            return self.items(self.field(object, self.body(class, TP_DICTOFFSET)?)?);
        }
        // Until somebody asks for the dictionary, there are only values, and the class has the keys.
        let before = |bytes| self.memory.u64(object.wrapping_sub(bytes));
        let dict = before(if self.layout.is_free_threaded() { 8 } else { 24 })?;
        let values = match self.layout.minor {
            11 if dict == 0 => before(32)?,
            12 if dict & 1 == 1 => dict.wrapping_add(1),
            13.. if dict == 0 && flags & INLINE_VALUES != 0 => {
                object.wrapping_add(self.body(class, TP_BASICSIZE)?)
            }
            _ => return self.items(dict),
        };
        self.items_in(self.field(class, self.layout.ht_cached_keys)?, values)
    }

    /// `values` is 0 unless they are kept apart from the keys.
    fn items_in(&self, keys: u64, values: u64) -> Option<Vec<(u64, u64)>> {
        let head = self.memory.bytes(keys, 40)?;
        // The entries follow a hash table. Each ends with its key and its value.
        let (count, start, words) = if self.layout.minor < 11 {
            let slots = head.u64_at(8).filter(|&slots| slots < 1 << 31)?;
            let width = [0xff, 0xffff].into_iter().filter(|&most| slots > most).count();
            (head.u64_at(32)?, 40 + (slots << width), 3)
        } else {
            (head.u64_at(24)?, 32 + (1 << head[9].min(32)), if head[10] == 0 { 3 } else { 2 })
        };
        let count = count.min(MOST_ITEMS);
        let entries = self.words(keys.wrapping_add(start), count * words as u64)?;
        let mut items: Vec<_> =
            entries.chunks_exact(words).map(|entry| (entry[words - 2], entry[words - 1])).collect();
        if values != 0 {
            let first = values.wrapping_add(if self.layout.minor < 13 { 0 } else { 8 });
            items.iter_mut().zip(self.words(first, count)?).for_each(|(item, it)| item.1 = it);
        }
        items.retain(|&(key, value)| key != 0 && value != 0);
        Some(items)
    }

    pub fn words(&self, address: u64, count: u64) -> Option<Vec<u64>> {
        let bytes = self.memory.bytes(address, count as usize * 8)?;
        Some(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }
}
