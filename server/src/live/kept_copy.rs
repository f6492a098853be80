//! Keeps a copy of a recording among the [`KeptRecordings`] ones, from its start to its end.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flamewatch_profile::Profile;
use flamewatch_recorder::Recording;
use flamewatch_store::Writer;

use crate::files::kept_recordings::KeptRecordings;
use crate::user::sudo;

/// A little under a second, since a snapshot is itself up to a seventh of a second old.
pub const FLUSH_INTERVAL: Duration = Duration::from_millis(800);
/// A ring is written whole, so the copy rests this many times as long as the last write took.
const REST_FACTOR: u32 = 200;

pub struct KeptCopy {
    kept: Arc<KeptRecordings>,
    pub id: String,
    stage: Stage,
}

enum Stage {
    /// Nothing is worth keeping yet.
    Unwritten,
    Following(Box<Writer<QuotaFile>>),
    Ring {
        rests_until: Instant,
        _lock: Box<Writer<QuotaFile>>,
    },
    Failed,
}

impl KeptCopy {
    /// `None` if the user keeps no recordings.
    pub fn new(kept: &Arc<KeptRecordings>, name: &str) -> Option<Self> {
        let (kept, id) = (kept.clone(), KeptRecordings::new_id(name));
        (kept.limit > 0).then_some(Self { kept, id, stage: Stage::Unwritten })
    }

    pub fn update(&mut self, recording: &Recording) {
        let snapshot = recording.snapshot();
        // A file that followed a ring would grow without end.
        let (is_ring, start) = (recording.buffer().has_dropped_rows, Instant::now());
        self.advance(|copy, stage| match stage {
            Stage::Unwritten if is_empty(&snapshot) => Ok(stage),
            Stage::Ring { rests_until, .. } if start < rests_until => Ok(stage),
            Stage::Following(mut writer) if !is_ring => {
                writer.append(&snapshot).map(|()| Stage::Following(writer))
            }
            _ if !is_ring => copy.rewrite(&snapshot).map(Stage::Following),
            _ => copy.rewrite(&snapshot).map(|_lock| Stage::Ring {
                rests_until: start + start.elapsed() * REST_FACTOR,
                _lock,
            }),
        });
    }

    /// Gives the path, if the recording is whole there.
    pub fn finish(mut self, recording: &Recording, profile: &Profile) -> Option<PathBuf> {
        let (is_ring, mut path) = (recording.buffer().has_dropped_rows, None);
        self.advance(|copy, stage| {
            let writer = match stage {
                Stage::Unwritten if is_empty(profile) => return Ok(stage),
                Stage::Following(writer) if !is_ring => writer,
                _ => copy.rewrite(profile)?,
            };
            writer.finish(profile)?;
            path = copy.kept.path(&copy.id).ok();
            Ok(Stage::Unwritten)
        });
        path
    }

    pub fn discard(self) {
        _ = sudo::with_user_access(|| fs::remove_file(self.kept.path(&self.id)?));
    }

    /// After an error, the file stays as it is, and the recording goes on in memory.
    fn advance(&mut self, step: impl FnOnce(&Self, Stage) -> io::Result<Stage>) {
        let stage = std::mem::replace(&mut self.stage, Stage::Failed);
        if matches!(stage, Stage::Failed) {
            return;
        }
        match sudo::with_user_access(|| step(self, stage)).flatten() {
            Ok(stage) => self.stage = stage,
            Err(error) => {
                let path = self.kept.path(&self.id).unwrap_or_else(|_| self.id.clone().into());
                let trouble = format!(
                    "Cannot keep the whole recording as {}: {error}. Save it before you quit.",
                    path.display()
                );
                *self.kept.trouble.lock() = Some(trouble.clone());
                self.kept.warn(trouble);
            }
        }
    }

    fn rewrite(&self, profile: &Profile) -> io::Result<Box<Writer<QuotaFile>>> {
        let draft = self.kept.create(&self.id)?;
        let (file, kept) = (draft.file().try_clone()?, self.kept.clone());
        let mut writer = Writer::new(QuotaFile { file, kept, written: 0, room: 0 })?;
        writer.append(profile)?;
        draft.commit()?;
        *self.kept.trouble.lock() = None;
        Ok(writer.into())
    }
}

pub fn is_empty(profile: &Profile) -> bool {
    profile.threads.iter().all(|thread| thread.samples.is_empty() && thread.markers.is_empty())
}

/// A file for which older recordings make way, up to the folder's whole limit.
struct QuotaFile {
    file: File,
    kept: Arc<KeptRecordings>,
    written: u64,
    /// How much more may be written before the folder is looked at again.
    room: u64,
}

impl Write for QuotaFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (length, limit) = (bytes.len() as u64, self.kept.limit);
        if self.written + length > limit {
            let cause = format!("it is larger than the {} MiB that are kept", limit >> 20);
            return Err(io::Error::other(cause));
        }
        if length > self.room {
            self.room = length.max(limit / 64);
            self.kept.make_room(self.room);
        }
        let written = self.file.write(bytes)?;
        self.written += written as u64;
        self.room -= written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
