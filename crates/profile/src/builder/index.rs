//! Finds a table's rows by their content.

use std::hash::{BuildHasher, Hash};
use std::num::NonZeroU32;

use hashbrown::{DefaultHashBuilder, HashMap, HashTable};

use crate::growth::{self, Growth};
use crate::{Column, Stack, StackId};

/// Row numbers, each with its hash, so that the index grows without reading the rows.
#[derive(Debug, Default)]
pub(super) struct RowIndex {
    hasher: DefaultHashBuilder,
    entries: HashTable<(u32, u32)>,
}

impl RowIndex {
    pub fn of<T: Hash>(rows: impl Iterator<Item = T>) -> Self {
        let mut index = Self::default();
        rows.zip(0..).for_each(|(row, id)| index.insert(index.hash(row), id));
        index
    }

    #[inline]
    pub fn hash(&self, row: impl Hash) -> u32 {
        self.hasher.hash_one(row) as u32
    }

    #[inline]
    pub fn find(&self, hash: u32, is_it: impl Fn(u32) -> bool) -> Option<u32> {
        let found = self.entries.find(widen(hash), |entry| entry.1 == hash && is_it(entry.0));
        found.map(|entry| entry.0)
    }

    pub fn insert(&mut self, hash: u32, id: u32) {
        self.entries.insert_unique(widen(hash), (id, hash), |entry| widen(entry.1));
    }

    fn remove(&mut self, hash: u32, id: u32) {
        if let Ok(entry) = self.entries.find_entry(widen(hash), |entry| entry.0 == id) {
            entry.remove();
        }
    }

    fn intern<T: Hash + Eq>(&mut self, rows: &mut Column<T>, row: T) -> u32 {
        let hash = self.hash(&row);
        self.find(hash, |id| rows[id as usize] == row).unwrap_or_else(|| {
            let id = rows.len() as u32;
            rows.push(row);
            self.insert(hash, id);
            id
        })
    }
}

/// For rows that each name a row of another table, their key. Most names have one function and most
/// functions one frame, which is then found by the key alone. Only the others are hashed.
#[derive(Debug, Default)]
pub(super) struct KeyedIndex {
    /// By key, its first row, counted from 1.
    first: Vec<Option<NonZeroU32>>,
    others: RowIndex,
}

impl KeyedIndex {
    pub fn of<T: Hash>(rows: &Column<T>, key: impl Fn(&T) -> usize) -> Self {
        let mut index = Self::default();
        for (row, id) in rows.iter().zip(0..) {
            match index.first_of(key(row)) {
                first @ None => *first = NonZeroU32::new(id + 1),
                Some(_) => index.others.insert(index.others.hash(row), id),
            }
        }
        index
    }

    #[inline]
    pub fn intern<T: Hash + Eq>(&mut self, rows: &mut Column<T>, key: usize, row: T) -> u32 {
        match self.first_of(key) {
            first @ None => {
                rows.push(row);
                *first = NonZeroU32::new(rows.len() as u32);
                rows.len() as u32 - 1
            }
            Some(first) if rows[first.get() as usize - 1] == row => first.get() - 1,
            Some(_) => self.others.intern(rows, row),
        }
    }

    /// For a row that is about to change. As its key's first, it only ever matches what it holds.
    pub fn remove(&mut self, row: impl Hash, id: u32) {
        self.others.remove(self.others.hash(row), id);
    }

    #[inline]
    fn first_of(&mut self, key: usize) -> &mut Option<NonZeroU32> {
        if self.first.len() <= key {
            self.first.resize(key + 1, None);
        }
        &mut self.first[key]
    }
}

/// The table uses both ends of a hash.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// A new stack's frames are added one after another, so most rows come right after their parent's
/// and are found there. Only the others are hashed, which keeps the table in the processor's cache.
#[derive(Debug, Default)]
pub(super) struct StackIndex(HashMap<Stack, StackId>);

impl StackIndex {
    pub fn of(stacks: &Column<Stack>) -> Self {
        let rows = stacks.iter().copied().zip((0..).map(StackId)).skip(1);
        Self(rows.filter(|(stack, id)| stack.parent.0 + 1 != id.0).collect())
    }

    #[inline]
    pub fn intern(&mut self, stacks: &mut Column<Stack>, stack: Stack) -> StackId {
        let next = stack.parent.index() + 1;
        match stacks.get(next) {
            Some(&row) if row == stack => {}
            // The parent is the last row, so it has no children yet.
            None => push(stacks, stack),
            Some(_) => {
                return *self.0.entry(stack).or_insert_with(|| {
                    push(stacks, stack);
                    StackId::new(stacks.len() - 1)
                });
            }
        }
        StackId::new(next)
    }
}

#[inline]
fn push(stacks: &mut Column<Stack>, stack: Stack) {
    growth::count(Growth::StackRows, 1);
    stacks.push(stack);
}
