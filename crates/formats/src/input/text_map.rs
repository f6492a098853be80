//! Remembers what a piece of a file's text stood for: looking it up is cheaper than parsing it.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

/// The keys lie end to end, so a new one costs no allocation.
pub(crate) struct TextMap<V> {
    hasher: DefaultHashBuilder,
    keys: Vec<u8>,
    entries: HashTable<Entry<V>>,
}

struct Entry<V> {
    start: usize,
    end: usize,
    /// Kept so that the table grows without reading the keys.
    hash: u32,
    value: V,
}

impl<V> Default for TextMap<V> {
    fn default() -> Self {
        Self { hasher: Default::default(), keys: Vec::new(), entries: HashTable::new() }
    }
}

impl<V: Copy> TextMap<V> {
    #[inline]
    pub fn get(&self, key: &str) -> Option<V> {
        let is_it = |entry: &Entry<V>| &self.keys[entry.start..entry.end] == key.as_bytes();
        self.entries.find(widen(self.hash(key)), is_it).map(|entry| entry.value)
    }

    #[inline]
    pub fn get_or_insert_with(&mut self, key: &str, make: impl FnOnce() -> V) -> V {
        self.get(key).unwrap_or_else(|| self.insert(key, make()))
    }

    /// `key` must be new.
    pub fn insert(&mut self, key: &str, value: V) -> V {
        let (start, hash) = (self.keys.len(), self.hash(key));
        self.keys.extend_from_slice(key.as_bytes());
        let entry = Entry { start, end: self.keys.len(), hash, value };
        self.entries.insert_unique(widen(hash), entry, |entry| widen(entry.hash));
        value
    }

    #[inline]
    fn hash(&self, key: &str) -> u32 {
        self.hasher.hash_one(key) as u32
    }
}

/// The table uses both ends of a hash.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
