//! The user's data folder of recordings that were never saved, so that they outlast flamewatch.
//!
//! A file is locked while it is written. Other flamewatches neither list nor remove it then, and
//! the lock goes with a crash.

use std::collections::HashMap;
use std::env;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use flamewatch_profile::{Metric, Profile};
use flamewatch_protocol::control::{ProfileId, Push, RecentList, RecentRecording};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::code::as_user;
use crate::failure::Failure;
use crate::files::home_folder;
use crate::files::output_file::{OutputFile, create_private_folder};
use crate::state::broadcast::Broadcast;
use crate::terminal::note;

const LIMIT_VARIABLE: &str = "FLAMEWATCH_KEEP_MB";
const DEFAULT_MEBIBYTES: u64 = 1024;
/// The user is warned once the recordings that matter fill this share of the limit.
const NEARLY_FULL: f64 = 0.75;
/// A larger file is not read to see whether it is nearly empty.
const SMALL_FILE_BYTES: u64 = 128 << 10;
/// A recording is nearly empty if it is below both of these.
const LITTLE_CPU: Duration = Duration::from_millis(100);
const LITTLE_TIME: Duration = Duration::from_secs(2);
const EXTENSION: &str = ".flamewatch";
/// A draft is locked just after it is made, so an unlocked one this old was left by a crash.
const DRAFT_AGE: Duration = Duration::from_secs(60);

type KeptFile = (RecentRecording, PathBuf);

pub struct KeptRecordings {
    folder: Option<PathBuf>,
    /// In bytes, for all files together. 0 keeps nothing.
    pub limit: u64,
    /// By a recording's id, the profile that last showed it here.
    pub shown_as: Mutex<HashMap<String, ProfileId>>,
    /// Why the last recording was not kept whole.
    pub trouble: Mutex<Option<String>>,
    /// The open recordings that the user has not saved, each with the id of its whole kept copy.
    pub unsaved: Mutex<HashMap<ProfileId, Option<String>>>,
    broadcast: Arc<Broadcast>,
    has_warned_of_room: Once,
}

impl KeptRecordings {
    pub fn from_environment(broadcast: Arc<Broadcast>) -> Result<Self, Failure> {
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
            unsaved: Mutex::default(),
            broadcast,
            has_warned_of_room: Once::new(),
        })
    }

    /// For a recording that starts now.
    pub fn new_id(name: &str) -> String {
        format!("{}.{}", escaped(name), milliseconds(SystemTime::now()))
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

    /// Keeps a copy of a profile in any format, and gives its path.
    pub fn add_copy(&self, name: &str, mut original: &File) -> io::Result<PathBuf> {
        let (id, bytes) = (Self::new_id(name), original.metadata()?.len());
        if bytes > self.limit {
            return Err(io::Error::other(format!("it is larger than {LIMIT_VARIABLE} allows")));
        }
        self.make_room(bytes);
        let draft = self.create(&id)?;
        io::copy(&mut original, &mut draft.file())?;
        draft.commit()?;
        self.path(&id)
    }

    pub fn list(&self) -> Result<RecentList, Failure> {
        let (finished, warning) = as_user(|| {
            let finished = self.finished();
            let warning = self.warning_of_room(&finished, 0);
            (finished, warning)
        })?;
        let is_kept = |id: &String| finished.iter().any(|(recording, _)| recording.id == *id);
        let mut unsaved = self.unsaved.lock().clone();
        unsaved.retain(|_, copy| !copy.as_ref().is_some_and(is_kept));
        Ok(RecentList {
            folder: self.folder.clone().unwrap_or_default().to_string_lossy().into(),
            limit_bytes: self.limit,
            recordings: finished.into_iter().map(|(recording, _)| recording).collect(),
            only_in_memory: unsaved.into_keys().collect(),
            warning,
            trouble: self.trouble.lock().clone(),
        })
    }

    /// Goes by the listing, so an id cannot name a file elsewhere.
    pub fn find(&self, id: &str) -> Result<KeptFile, Failure> {
        let found = as_user(|| self.finished())?.into_iter().find(|(kept, _)| kept.id == id);
        let missing = || Failure::Missing(format!("The recording {id:?} is no longer kept."));
        found.ok_or_else(missing)
    }

    /// Removes recordings until `spare` more bytes fit beside those being written. The nearly empty
    /// ones go first, and then the oldest.
    pub fn make_room(&self, spare: u64) {
        let mut reserved = spare;
        for path in self.paths() {
            let Ok(file) = File::open(&path) else { continue };
            let Ok(metadata) = file.metadata() else { continue };
            let age = metadata.modified().ok().and_then(|time| time.elapsed().ok());
            if is_locked(&file) {
                reserved += metadata.len();
            } else if OutputFile::is_draft(&path) && age > Some(DRAFT_AGE) {
                _ = fs::remove_file(path);
            }
        }
        let finished = self.finished();
        if let Some(warning) = self.warning_of_room(&finished, reserved) {
            self.has_warned_of_room.call_once(|| self.warn(warning));
        }
        let mut bytes = reserved + total_bytes(&finished);
        if bytes <= self.limit {
            return;
        }
        let (empty, others): (Vec<_>, _) = finished.iter().rev().partition(|it| holds_little(it));
        let mut deleted = Vec::new();
        for (place, (recording, path)) in empty.iter().chain(&others).enumerate() {
            if bytes > self.limit && fs::remove_file(path).is_ok() {
                bytes -= recording.bytes;
                deleted.extend((place >= empty.len()).then_some(recording.name.as_str()));
            }
        }
        if !deleted.is_empty() {
            let names = deleted.join(", ");
            self.warn(format!("To make room, the oldest kept recordings were deleted: {names}."));
        }
    }

    /// On the terminal and in every page.
    pub fn warn(&self, warning: String) {
        note(format_args!("warning: {warning}"));
        self.broadcast.publish(Push::Error { error: warning });
    }

    /// `Some` if a recording that matters will soon have to make way.
    fn warning_of_room(&self, finished: &[KeptFile], reserved: u64) -> Option<String> {
        let is_nearly_full =
            |bytes: u64| (bytes + reserved) as f64 > self.limit as f64 * NEARLY_FULL;
        if self.limit == 0 || !is_nearly_full(total_bytes(finished)) {
            return None;
        }
        let valued = Vec::from_iter(finished.iter().filter(|file| !holds_little(file)).cloned());
        let (oldest, _) = valued.last().filter(|_| is_nearly_full(total_bytes(&valued)))?;
        Some(format!(
            "Kept recordings nearly fill their space, so the oldest will be deleted, starting with \
             {}. Save those that you need, or raise {LIMIT_VARIABLE}.",
            oldest.name
        ))
    }

    /// Newest first.
    fn finished(&self) -> Vec<KeptFile> {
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

/// Whether a recording is as short as that of `true`, or of a command with a typing mistake.
pub fn is_nearly_empty(profile: &Profile) -> bool {
    let samples = profile.metric_named(Metric::SAMPLES).unwrap_or(profile.meta.default_metric);
    let count: i64 = profile.stack_weights(samples, &profile.listed_threads(), None).iter().sum();
    let cpu = count.saturating_mul(profile.meta.interval.unwrap_or(0));
    cpu < LITTLE_CPU.as_nanos() as i64 && is_shorter_than(profile, LITTLE_TIME)
}

pub fn is_shorter_than(profile: &Profile, limit: Duration) -> bool {
    let length = profile.bounds().map_or(0, |bounds| bounds.end.saturating_sub(bounds.start));
    length < limit.as_nanos() as i64
}

fn holds_little((recording, path): &KeptFile) -> bool {
    let read = || flamewatch_store::read(File::open(path).ok()?).ok();
    recording.bytes == 0
        || recording.bytes <= SMALL_FILE_BYTES && read().is_some_and(|it| is_nearly_empty(&it))
}

fn total_bytes(files: &[KeptFile]) -> u64 {
    files.iter().map(|(recording, _)| recording.bytes).sum()
}

/// `None` for a file that is being written, or that flamewatch did not name and so never removes.
fn describe(path: &Path) -> Option<RecentRecording> {
    let id = path.file_name()?.to_str()?.strip_suffix(EXTENSION)?;
    let (stem, started) = id.rsplit_once('.')?;
    let name = Some(unescaped(stem)).filter(|name| escaped(name) == stem)?;
    let started_ms = started.parse().ok()?;
    let metadata = File::open(path).ok().filter(|file| !is_locked(file))?.metadata().ok()?;
    let ended_ms = milliseconds(metadata.modified().ok()?).max(started_ms);
    let bytes = metadata.len();
    Some(RecentRecording { id: id.into(), name, started_ms, ended_ms, bytes })
}

/// A name as part of an id, which is safe in a path, an address and a shell. `a b` is `a=20b`.
fn escaped(name: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-').remove(b'+');
    // A file's name has 255 bytes at most, and an escaped byte takes three.
    const MOST_BYTES: usize = 200;
    let mut stem = String::new();
    for letter in name.trim_start_matches(['.', '-']).chars() {
        let part = utf8_percent_encode(letter.encode_utf8(&mut [0; 4]), ESCAPED).to_string();
        if stem.len() + part.len() > MOST_BYTES {
            break;
        }
        stem += &part.replace('%', "=");
    }
    if stem.is_empty() { "profile".into() } else { stem }
}

fn unescaped(stem: &str) -> String {
    percent_decode_str(&stem.replace('=', "%")).decode_utf8_lossy().into()
}

fn is_locked(file: &File) -> bool {
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}

fn data_folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    named.or(home_folder().map(|home| home.join(".local").join("share")))
}

fn milliseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}
