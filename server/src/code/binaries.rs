//! Finds the file that a profile's library stands for.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use flamewatch_profile::{Library, LibraryId, Profile};
use flamewatch_protocol::control::{LibraryStatus, SymbolStatus};
use flamewatch_symbols::{Binary, Link, Names, open_regular};

use super::{Code, Folders, Trust, as_user};
use crate::failure::Failure;

/// A Breakpad id keeps this many digits of a build id, and pads a shorter one with zeros.
const BREAKPAD_DIGITS: usize = 32;

pub struct Found {
    pub binary: Arc<Binary>,
    path: PathBuf,
    pub modified: Option<SystemTime>,
}

pub struct Loaded {
    file: (PathBuf, Option<SystemTime>),
    names: Names,
}

impl Folders {
    /// `recorded` is when this server began to record the library, if it did.
    pub(super) fn binary(
        &self,
        library: &Library,
        recorded: Option<SystemTime>,
    ) -> Result<Found, SymbolStatus> {
        let (id, own_path) = (library.build_id.as_str(), Path::new(&library.path));
        let mut given: Vec<PathBuf> = Vec::new();
        for folder in &self.symbol_dirs {
            given.extend(Path::new(&library.name).file_name().map(|name| folder.join(name)));
        }
        let system = PathBuf::from("/usr/lib/debug");
        // A separate debug file has names but no code, so it comes last.
        let mut debug_files: Vec<PathBuf> =
            given.iter().map(|path| path.with_added_extension("debug")).collect();
        for folder in self.symbol_dirs.iter().chain([&system]).filter(|_| is_build_id(id)) {
            let path = folder.join(".build-id").join(&id[..2]).join(&id[2..]);
            debug_files.push(path.with_added_extension("debug"));
            given.push(path);
        }
        for folder in self.cached_builds(id) {
            given.extend(["elf", "vdso"].map(|name| folder.join(name)));
            debug_files.push(folder.join("debug"));
        }
        let mut status = SymbolStatus::NotFound;
        let own = own_path.is_absolute().then_some((own_path, false));
        let given = given.iter().chain(&debug_files).map(|path| (path.as_path(), true));
        for (path, is_given) in own.into_iter().chain(given) {
            if id.is_empty() && !is_given && recorded.is_none() {
                status = if path.is_file() { SymbolStatus::Unverified } else { status };
                continue;
            }
            let Some(found) = Found::open(path) else { continue };
            let matches = match id {
                // The user vouches for what is in their folders.
                "" => is_given || found.modified <= recorded,
                id => is_same_build(id, &found.binary.build_id()),
            };
            if matches {
                return Ok(found);
            }
            status = SymbolStatus::Mismatch;
        }
        Err(status)
    }

    /// Where `perf record` and `perf archive` keep what they know of a build.
    pub(super) fn cached_builds(&self, id: &str) -> Vec<PathBuf> {
        let own = std::env::home_dir().map(|home| home.join(".debug"));
        let caches = self.symbol_dirs.iter().chain(&own).filter(|_| is_build_id(id));
        caches.map(|cache| cache.join(".build-id").join(&id[..2]).join(&id[2..])).collect()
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

fn is_build_id(id: &str) -> bool {
    id.len() > 2 && id.bytes().all(|digit| digit.is_ascii_hexdigit())
}

fn is_same_build(wanted: &str, actual: &str) -> bool {
    let as_breakpad = || format!("{actual:0<BREAKPAD_DIGITS$.BREAKPAD_DIGITS$}");
    !actual.is_empty() && (wanted == actual || wanted == as_breakpad())
}

impl Found {
    fn open(path: &Path) -> Option<Self> {
        let file = open_regular(path, Link::Follow).ok()?;
        let modified = file.metadata().ok()?.modified().ok();
        let binary = Binary::from_file(file, Path::new("/"), path)?.into();
        Some(Self { binary, path: path.into(), modified })
    }
}

impl Code {
    pub(super) fn with_names<T>(&self, found: &Found, work: impl FnOnce(&Names) -> T) -> T {
        let (mut last, file) = (self.last_names.lock(), (found.path.clone(), found.modified));
        last.take_if(|loaded| loaded.file != file);
        let load = || Names::load(found.binary.clone(), &self.folders.symbol_dirs);
        work(&last.get_or_insert_with(|| Loaded { file, names: load() }).names)
    }
}
