//! The code behind a profile: its binaries, their symbols, and source files.
//!
//! A recording by this server is trusted. Any other profile may be hostile: it gets a source file
//! only from the folders in [`Folders`] or by the user's consent, and a binary only by its build id.

mod assembly;
mod binaries;
pub mod debuginfod;
mod naming;
mod recorded;
mod scripts;
mod source;
mod source_paths;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use flamewatch_profile::{Function, FunctionId, Profile};
use flamewatch_source_maps::SourceMaps;
use parking_lot::Mutex;

pub use scripts::Access;
pub use source_paths::user_home;

use crate::failure::Failure;
use crate::terminal::shell;

#[derive(Clone, Default, clap::Args)]
pub struct Folders {
    /// Look for binaries, debug files and source here too; may be repeated
    #[arg(long = "symbol-dir", value_name = "DIR")]
    pub symbol_dirs: Vec<PathBuf>,
    /// Read source files and source maps from this folder; may be repeated
    #[arg(long = "source-dir", value_name = "DIR")]
    pub source_dirs: Vec<PathBuf>,
    /// Fetch debug files and source by build id from the servers in DEBUGINFOD_URLS
    #[arg(long)]
    pub debuginfod: bool,
}

impl Folders {
    /// Where binaries and debug files are looked for. Reading debuginfod's cache sends nothing.
    pub fn search_dirs(&self) -> Vec<PathBuf> {
        self.symbol_dirs.iter().cloned().chain(debuginfod::cache::folder()).collect()
    }
}

/// What an open profile may have read.
pub struct Trust {
    /// When this server began to record it.
    recorded: Option<SystemTime>,
    consented: Mutex<HashSet<PathBuf>>,
    /// Those read for the source pane. Consent lets more be found, and so empties it.
    source_maps: Mutex<Option<SourceMaps>>,
}

impl Trust {
    pub fn new(is_recording: bool) -> Self {
        let (consented, source_maps) = Default::default();
        Self { recorded: is_recording.then(SystemTime::now), consented, source_maps }
    }

    /// For a copy of a recording that the user's own dashboard has made.
    pub fn of_own_recording(profile: &Profile) -> Self {
        let start = profile.meta.wall_clock_start().and_then(|start| u64::try_from(start).ok());
        let start = start.map(|start| SystemTime::UNIX_EPOCH + Duration::from_nanos(start));
        Self { recorded: start.or(Some(SystemTime::now())), ..Self::new(true) }
    }
}

/// Finds code for the dashboard.
pub struct CodeFinder {
    /// Its `debuginfod` is off, since a page must not wait for a server while it opens a file.
    pub folders: Folders,
    /// `--debuginfod` was given.
    pub fetches_all: bool,
    /// Source and assembly are asked for together, and debug info is slow to load.
    last_names: Mutex<Option<binaries::Loaded>>,
}

impl CodeFinder {
    pub fn new(folders: Folders) -> Self {
        let (fetches_all, folders) = (folders.debuginfod, Folders { debuginfod: false, ..folders });
        Self { folders, fetches_all, last_names: Mutex::default() }
    }

    /// The options with which another command finds the same code.
    pub fn arguments(&self) -> Vec<String> {
        let Folders { symbol_dirs, source_dirs, .. } = &self.folders;
        let all = [("symbol-dir", symbol_dirs), ("source-dir", source_dirs)];
        let each = all.into_iter().flat_map(|(name, all)| all.iter().map(move |it| (name, it)));
        let folders = each.flat_map(|(name, it)| shell::option(name, &it.to_string_lossy()));
        folders.chain(self.fetches_all.then(|| "--debuginfod".into())).collect()
    }
}

/// A function of an open profile.
pub struct Subject<'a> {
    profile: &'a Profile,
    trust: &'a Trust,
    id: FunctionId,
    function: Function,
}

impl<'a> Subject<'a> {
    pub fn new(profile: &'a Profile, trust: &'a Trust, id: u32) -> Result<Self, Failure> {
        let missing = || Failure::Missing(format!("This profile has no function {id}."));
        let function = *profile.functions.get(id as usize).ok_or_else(missing)?;
        Ok(Self { profile, trust, id: FunctionId(id), function })
    }

    fn addresses(&self) -> impl Iterator<Item = u64> {
        let frames = self.profile.frames.iter().filter(|frame| frame.function == self.id);
        frames.filter_map(|frame| frame.address?.relative_instruction())
    }
}

/// Under `sudo`, a path from a profile must not be a way to read as root.
pub fn as_user<T>(work: impl FnOnce() -> T) -> Result<T, Failure> {
    #[cfg(target_os = "linux")]
    return crate::user::sudo::with_user_access(work)
        .map_err(|error| Failure::io("take the invoking user's rights", &error));
    #[cfg(not(target_os = "linux"))]
    Ok(work())
}
