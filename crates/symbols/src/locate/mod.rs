//! The one search for binaries and their debug files.
//!
//! A file counts only if it is the build that ran. A recording can ask the process itself, so it
//! adds places under `/proc`. An import has only the profile's word, and the user's folders.

pub(crate) mod debug_files;
mod file_id;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

pub use self::file_id::FileId;
use self::file_id::is_same_build;
use crate::{Binary, Link, open_regular};

const SYSTEM_DEBUG_FILES: &str = "/usr/lib/debug";

pub struct Wanted<'a> {
    /// As its process saw it.
    pub path: &'a Path,
    /// What a copy of it is called.
    pub name: &'a Path,
    pub id: &'a FileId,
    pub process: Option<LiveProcess<'a>>,
}

/// How to reach the files of a process that still runs.
#[derive(Clone, Copy)]
pub struct LiveProcess<'a> {
    /// The folder that is `/` to it.
    pub root: &'a Path,
    /// These may lead to the file even if it has been deleted.
    pub links: &'a [PathBuf],
}

pub struct Located {
    pub binary: Arc<Binary>,
    pub path: PathBuf,
    pub modified: Option<SystemTime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    NotFound,
    /// Only another build is here.
    Mismatch,
    /// A file is at the path, but nothing tells whether it is the one that ran.
    Unverified,
}

struct Candidate {
    file: PathBuf,
    /// Where its debug files are looked for: a root folder, and its path in that.
    home: (PathBuf, PathBuf),
    /// It is in one of the user's folders.
    is_given: bool,
}

pub fn locate(wanted: &Wanted<'_>, symbol_dirs: &[PathBuf]) -> Result<Located, Miss> {
    let mut miss = Miss::NotFound;
    for Candidate { file: path, home, is_given } in candidates(wanted, symbol_dirs) {
        // The user vouches for what is in their folders, unless the process can be asked.
        let is_vouched_for = is_given && wanted.process.is_none();
        if *wanted.id == FileId::Unknown && !is_vouched_for {
            miss = if path.is_file() { Miss::Unverified } else { miss };
            continue;
        }
        let Ok(file) = open_regular(&path, Link::Follow) else { continue };
        let modified = file.metadata().and_then(|metadata| metadata.modified()).ok();
        let is_same_file = is_vouched_for || wanted.id.is_of(&file);
        let Some(binary) = Binary::from_file(file, &home.0, &home.1) else { continue };
        let matches = match wanted.id {
            FileId::BuildId(id) => is_same_build(id, &binary.build_id()),
            _ => is_same_file,
        };
        if matches {
            return Ok(Located { binary: binary.into(), path, modified });
        }
        miss = Miss::Mismatch;
    }
    Err(miss)
}

/// The folders in which `perf record` and `perf archive` keep what they know of a build.
pub fn cached_builds(build_id: &str, symbol_dirs: &[PathBuf]) -> Vec<PathBuf> {
    let own = std::env::home_dir().map(|home| home.join(".debug"));
    symbol_dirs.iter().chain(&own).filter_map(|cache| by_build_id(cache, build_id)).collect()
}

fn candidates(wanted: &Wanted<'_>, symbol_dirs: &[PathBuf]) -> Vec<Candidate> {
    let Wanted { path, name, id, process } = *wanted;
    let mut all = Vec::new();
    if path.is_absolute() {
        let root = process.map_or(Path::new("/"), |process| process.root);
        let mut own = vec![under(root, path)];
        own.extend(process.iter().flat_map(|it| it.links.iter().cloned().chain([path.into()])));
        let at_home = |file, root: &Path, is_given| Candidate {
            file,
            home: (root.into(), path.into()),
            is_given,
        };
        all.extend(own.into_iter().map(|file| at_home(file, root, false)));
        // A folder may hold a copy of a whole machine. No path may climb out of it.
        if !path.components().any(|part| part == std::path::Component::ParentDir) {
            all.extend(symbol_dirs.iter().map(|root| at_home(under(root, path), root, true)));
        }
    }
    let mut copies: Vec<PathBuf> =
        symbol_dirs.iter().filter_map(|folder| Some(folder.join(name.file_name()?))).collect();
    let build_id = if let FileId::BuildId(id) = id { id.as_str() } else { "" };
    let system = PathBuf::from(SYSTEM_DEBUG_FILES);
    copies.extend(symbol_dirs.iter().chain([&system]).filter_map(|it| by_build_id(it, build_id)));
    // A separate debug file has names but no code, so it comes last.
    let mut debug_files: Vec<PathBuf> =
        copies.iter().map(|path| path.with_added_extension("debug")).collect();
    for folder in cached_builds(build_id, symbol_dirs) {
        copies.extend(["elf", "vdso"].map(|name| folder.join(name)));
        debug_files.push(folder.join("debug"));
    }
    copies.extend(in_client_cache(symbol_dirs, build_id, "executable"));
    debug_files.extend(in_client_cache(symbol_dirs, build_id, "debuginfo"));
    let given =
        |file: PathBuf| Candidate { home: ("/".into(), file.clone()), file, is_given: true };
    all.extend(copies.into_iter().chain(debug_files).map(given));
    all
}

/// `FOLDER/.build-id/ab/cdef…`.
fn by_build_id(folder: &Path, id: &str) -> Option<PathBuf> {
    is_build_id(id).then(|| folder.join(".build-id").join(&id[..2]).join(&id[2..]))
}

/// `FOLDER/abcdef…/NAME`, as the clients of debuginfod keep what they have fetched.
fn in_client_cache(folders: &[PathBuf], id: &str, name: &str) -> Vec<PathBuf> {
    folders.iter().filter(|_| is_build_id(id)).map(|folder| folder.join(id).join(name)).collect()
}

/// An id comes from outside, and must be hex before it goes into a path or a URL.
pub fn is_build_id(id: &str) -> bool {
    (3..=128).contains(&id.len()) && id.bytes().all(|digit| digit.is_ascii_hexdigit())
}

fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}
