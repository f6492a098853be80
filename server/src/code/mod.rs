//! The code behind a profile: its binaries, their symbols, and source files.
//!
//! A recording by this server is trusted. Any other profile may be hostile: it gets a source file
//! only from the folders in [`Folders`] or by the user's consent, and a binary only by its build id.

mod assembly;
mod binaries;
mod naming;
mod recorded;
mod source;
mod source_paths;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::SystemTime;

use flamewatch_profile::{Function, FunctionId, Profile};
use parking_lot::Mutex;

pub use source_paths::user_home;

use crate::failure::Failure;

#[derive(Clone, Default, clap::Args)]
pub struct Folders {
    /// Look for binaries, debug files and source here too; may be repeated
    #[arg(long = "symbol-dir", value_name = "DIR")]
    pub symbol_dirs: Vec<PathBuf>,
    /// Let the dashboard show source files from this folder; may be repeated
    #[arg(long = "source-dir", value_name = "DIR")]
    source_dirs: Vec<PathBuf>,
}

/// What an open profile may have read.
pub struct Trust {
    /// When this server began to record it.
    recorded: Option<SystemTime>,
    consented: Mutex<HashSet<PathBuf>>,
}

impl Trust {
    pub fn new(is_recording: bool) -> Self {
        Self { recorded: is_recording.then(SystemTime::now), consented: Mutex::default() }
    }
}

/// Finds code for the dashboard.
pub struct CodeFinder {
    pub folders: Folders,
    /// Source and assembly are asked for together, and debug info is slow to load.
    last_names: Mutex<Option<binaries::Loaded>>,
}

impl CodeFinder {
    pub fn new(folders: Folders) -> Self {
        Self { folders, last_names: Mutex::default() }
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
