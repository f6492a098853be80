//! Reopens a finished profile.

use std::hash::{BuildHasher, Hash};

use hashbrown::{DefaultHashBuilder, HashTable};

use super::Builder;
use crate::*;

impl Builder {
    /// For naming frames late. Ids keep their meaning; take the result with [`Self::snapshot`].
    pub fn resume(profile: Profile) -> Self {
        let hasher = DefaultHashBuilder::default();
        let mut strings = HashTable::new();
        let hash = |&id: &StringId| hasher.hash_one(&profile[id]);
        for id in (1..profile.strings.count()).map(StringId::new) {
            strings.insert_unique(hash(&id), id, hash);
        }
        let libraries = profile.libraries.iter().map(|library| Library::clone(library));
        Self {
            strings,
            libraries: libraries.zip((0..).map(LibraryId)).collect(),
            functions: index(&hasher, &profile.functions),
            frames: index(&hasher, &profile.frames),
            stacks: profile.stacks.iter().copied().zip((0..).map(StackId)).skip(1).collect(),
            tag_sets: profile.tag_sets.iter().cloned().zip((0..).map(TagsId)).collect(),
            pending: Vec::new(),
            hasher,
            profile,
        }
    }
}

fn index<T: Hash>(hasher: &DefaultHashBuilder, rows: &Column<T>) -> HashTable<u32> {
    let mut table = HashTable::with_capacity(rows.len());
    let hash = |&id: &u32| hasher.hash_one(&rows[id as usize]);
    for id in 0..rows.len() as u32 {
        table.insert_unique(hash(&id), id, hash);
    }
    table
}
