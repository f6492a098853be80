//! Finds a table's rows by their content.

use std::hash::{BuildHasher, Hash};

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

    pub fn remove(&mut self, hash: u32, id: u32) {
        if let Ok(entry) = self.entries.find_entry(widen(hash), |entry| entry.0 == id) {
            entry.remove();
        }
    }

    pub fn intern<T: Hash + Eq>(&mut self, rows: &mut Column<T>, row: T) -> u32 {
        let hash = self.hash(&row);
        self.find(hash, |id| rows[id as usize] == row).unwrap_or_else(|| {
            let id = rows.len() as u32;
            rows.push(row);
            self.insert(hash, id);
            id
        })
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
