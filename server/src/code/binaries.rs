//! Finds the file that a profile's library stands for.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flamewatch_profile::{Library, LibraryId, Profile};
use flamewatch_protocol::control::{LibraryStatus, SymbolStatus};
use flamewatch_symbols::{FileId, Located, Miss, Names, Wanted, locate};

use super::{CodeFinder, Folders, Trust, as_user};
use crate::failure::Failure;

pub struct Loaded {
    /// Its path, its time, and whether it had debug info, which may have been fetched since.
    file: (PathBuf, Option<SystemTime>, bool),
    names: Names,
}

impl Folders {
    /// `recorded` is when this server began to record the library, if it did.
    pub(super) fn binary(
        &self,
        library: &Library,
        recorded: Option<SystemTime>,
    ) -> Result<Located, SymbolStatus> {
        let id = match library.build_id.as_str() {
            "" => recorded.map_or(FileId::Unknown, FileId::UnchangedSince),
            id => FileId::BuildId(id.into()),
        };
        let (path, name) = (Path::new(&library.path), Path::new(&library.name));
        let wanted = Wanted { path, name, id: &id, process: None };
        locate(&wanted, &self.search_dirs()).map_err(|miss| match miss {
            Miss::NotFound => SymbolStatus::NotFound,
            Miss::Mismatch => SymbolStatus::Mismatch,
            Miss::Unverified => SymbolStatus::Unverified,
        })
    }

    /// Of each library that has frames.
    pub fn library_statuses(
        &self,
        profile: &Profile,
        trust: &Trust,
    ) -> Result<Vec<LibraryStatus>, Failure> {
        // Whether some frame has a name, and whether one has a line.
        let mut seen: Vec<Option<(bool, bool)>> = vec![None; profile.libraries.len()];
        let mut is_used = vec![false; profile.frames.len()];
        profile.stacks.iter().skip(1).for_each(|stack| is_used[stack.frame.index()] = true);
        for (frame, _) in profile.frames.iter().zip(is_used).filter(|(_, is_used)| *is_used) {
            let function = &profile[frame.function];
            if let Some(library) = function.library {
                let (named, has_lines) = seen[library.index()].get_or_insert_default();
                *named |= !function.unnamed;
                *has_lines |= frame.line > 0;
            }
        }
        let status_of = |(id, seen): (usize, Option<(bool, bool)>)| {
            let library = &profile[LibraryId::new(id)];
            let status = match seen? {
                (true, true) => SymbolStatus::Lines,
                (true, false) => SymbolStatus::Names,
                _ => self.binary(library, trust.recorded).err().unwrap_or(SymbolStatus::Stripped),
            };
            let Library { name, path, build_id } = library.clone();
            Some(LibraryStatus { name, path, build_id, status })
        };
        as_user(|| seen.into_iter().enumerate().filter_map(status_of).collect())
    }
}

impl CodeFinder {
    pub(super) fn with_names<T>(&self, found: &Located, work: impl FnOnce(&Names) -> T) -> T {
        let has_debug_info = found.binary.has_debug_info(&self.folders.search_dirs());
        let (mut last, file) =
            (self.last_names.lock(), (found.path.clone(), found.modified, has_debug_info));
        last.take_if(|loaded| loaded.file != file);
        let load = || Names::load(found.binary.clone(), &self.folders.search_dirs());
        work(&last.get_or_insert_with(|| Loaded { file, names: load() }).names)
    }
}
