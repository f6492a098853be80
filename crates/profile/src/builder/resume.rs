//! Reopens a finished profile.

use super::Builder;
use super::index::{KeyedIndex, RowIndex, StackIndex};
use crate::*;

impl Builder {
    /// For naming frames late. Ids keep their meaning; take the result with [`Self::snapshot`].
    pub fn resume(profile: Profile) -> Self {
        let strings = (0..profile.strings.count()).map(|id| &profile[StringId::new(id)]);
        let libraries = profile.libraries.iter().map(|library| Library::clone(library));
        Self {
            strings: RowIndex::of(strings),
            libraries: libraries.zip((0..).map(LibraryId)).collect(),
            functions: KeyedIndex::of(&profile.functions, |function| function.name.index()),
            frames: KeyedIndex::of(&profile.frames, |frame| frame.function.index()),
            stacks: StackIndex::of(&profile.stacks),
            tag_sets: profile.tag_sets.iter().cloned().zip((0..).map(TagsId)).collect(),
            pending: Vec::new(),
            profile,
        }
    }
}
