//! The user's data folder of recordings that were never saved, so that they outlast flamewatch.
//!
//! A file is locked while it is written. Other flamewatches neither list nor remove it then, and
//! the lock goes with a crash.

use std::collections::HashMap;
use std::env;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use flamewatch_protocol::control::{ProfileId, RecentList, RecentRecording};
use parking_lot::Mutex;

use crate::code::as_user;
use crate::failure::Failure;
use crate::files::output_file::{OutputFile, create_private_folder};
use crate::files::plain_name;

const LIMIT_VARIABLE: &str = "FLAMEWATCH_KEEP_MB";
const DEFAULT_MEBIBYTES: u64 = 1024;
const MOST_FILES: usize = 100;
const EXTENSION: &str = ".flamewatch";
/// A draft is locked just after it is made, so an unlocked one this old was left by a crash.
const DRAFT_AGE: Duration = Duration::from_secs(60);

pub struct KeptRecordings {
    folder: Option<PathBuf>,
    /// In bytes, for all files together. 0 keeps nothing.
    pub limit: u64,
    /// By a recording's id, the profile that last showed it here.
    pub shown_as: Mutex<HashMap<String, ProfileId>>,
    /// Why the last recording was not kept whole.
    pub trouble: Mutex<Option<String>>,
}

impl KeptRecordings {
    pub fn from_environment() -> Result<Self, Failure> {
        let wrong =
            |_| Failure::Usage(format!("Set {LIMIT_VARIABLE} to a whole number, or unset it."));
        let mebibytes = match env::var(LIMIT_VARIABLE) {
            Ok(text) if !text.is_empty() => text.parse().map_err(wrong)?,
            _ => DEFAULT_MEBIBYTES,
        };
        Ok(Self {
            folder: data_folder().map(|data| data.join("flamewatch").join("recordings")),
            limit: mebibytes.saturating_mul(1 << 20),
            shown_as: Mutex::default(),
            trouble: Mutex::default(),
        })
    }

    /// For a recording that starts now.
    pub fn new_id(name: &str) -> String {
        format!("{}.{}", plain_name(name), milliseconds(SystemTime::now()))
    }

    pub fn path(&self, id: &str) -> io::Result<PathBuf> {
        let folder =
            self.folder.as_ref().ok_or_else(|| io::Error::other("there is no home folder"));
        Ok(folder?.join(format!("{id}{EXTENSION}")))
    }

    /// Locked from before it has its name.
    pub fn create(&self, id: &str) -> io::Result<OutputFile> {
        let path = self.path(id)?;
        create_private_folder(path.parent().unwrap_or(&path))?;
        let draft = OutputFile::create(&path)?;
        draft.file().lock()?;
        Ok(draft)
    }

    pub fn list(&self) -> Result<RecentList, Failure> {
        let finished = as_user(|| self.finished())?.into_iter();
        Ok(RecentList {
            folder: self.folder.clone().unwrap_or_default().to_string_lossy().into(),
            limit_bytes: self.limit,
            recordings: finished.map(|(recording, _)| recording).collect(),
            trouble: self.trouble.lock().clone(),
        })
    }

    /// Goes by the listing, so an id cannot name a file elsewhere.
    pub fn find(&self, id: &str) -> Result<(RecentRecording, PathBuf), Failure> {
        let found = as_user(|| self.finished())?.into_iter().find(|(kept, _)| kept.id == id);
        let missing = || Failure::Missing(format!("The recording {id:?} is no longer kept."));
        found.ok_or_else(missing)
    }

    /// Removes the oldest recordings until `spare` more bytes fit beside those being written.
    pub fn make_room(&self, spare: u64) {
        let (mut bytes, mut count) = (spare, 0);
        for path in self.paths() {
            let Ok(file) = File::open(&path) else { continue };
            let Ok(metadata) = file.metadata() else { continue };
            let age = metadata.modified().ok().and_then(|time| time.elapsed().ok());
            if is_locked(&file) {
                (bytes, count) = (bytes + metadata.len(), count + 1);
            } else if OutputFile::is_draft(&path) && age > Some(DRAFT_AGE) {
                _ = fs::remove_file(path);
            }
        }
        for (recording, path) in self.finished() {
            (bytes, count) = (bytes + recording.bytes, count + 1);
            if bytes > self.limit || count > MOST_FILES {
                _ = fs::remove_file(path);
            }
        }
    }

    /// Newest first.
    fn finished(&self) -> Vec<(RecentRecording, PathBuf)> {
        let described = self.paths().filter_map(|path| Some((describe(&path)?, path)));
        let mut finished: Vec<_> = described.collect();
        finished.sort_by_key(|(recording, _)| std::cmp::Reverse(recording.started_ms));
        finished
    }

    fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let listed = self.folder.iter().flat_map(fs::read_dir).flatten().flatten();
        listed.filter(|it| it.file_type().is_ok_and(|kind| kind.is_file())).map(|it| it.path())
    }
}

/// `None` for a file that is being written, or that flamewatch did not name and so never removes.
fn describe(path: &Path) -> Option<RecentRecording> {
    let id = path.file_name()?.to_str()?.strip_suffix(EXTENSION)?;
    let (name, started) = id.rsplit_once('.').filter(|(name, _)| plain_name(name) == *name)?;
    let started_ms = started.parse().ok()?;
    let metadata = File::open(path).ok().filter(|file| !is_locked(file))?.metadata().ok()?;
    let ended_ms = milliseconds(metadata.modified().ok()?).max(started_ms);
    let bytes = metadata.len();
    Some(RecentRecording { id: id.into(), name: name.into(), started_ms, ended_ms, bytes })
}

fn is_locked(file: &File) -> bool {
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}

fn data_folder() -> Option<PathBuf> {
    #[cfg(target_os = "linux")]
    let home = crate::user::sudo::invoker().map_or_else(env::home_dir, |user| user.home());
    #[cfg(not(target_os = "linux"))]
    let home = env::home_dir();
    let named = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    named.or(home.map(|home| home.join(".local").join("share")))
}

fn milliseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}
