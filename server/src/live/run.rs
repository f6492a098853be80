//! One recording, with its kept copy.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, mpsc};

use flamewatch_profile::Profile;
use flamewatch_protocol::control::{self, ProfileId};
use flamewatch_recorder::{Child, LoadedLibrary, Recording};
use parking_lot::Mutex;

use super::Keeping;
use super::kept_copy::{FLUSH_INTERVAL, KeptCopy, is_empty};
use crate::files::kept_recordings::KeptRecordings;
use crate::terminal::note;

pub struct Run {
    pub recording: Recording,
    pub child: Option<Child>,
    pub(super) profile: ProfileId,
    pub(super) keeping: Keeping,
    pub(super) kept: Arc<KeptRecordings>,
    pub(super) copy: Mutex<Option<KeptCopy>>,
    /// How many markers have been numbered.
    pub(super) markers: AtomicU32,
    /// Set once the state and the open profile show that it is over.
    pub(super) finished: OnceLock<()>,
}

/// What is shown of a recording, and outlasts it without holding its samples.
#[derive(Clone)]
pub(super) struct Summary {
    pub profile: ProfileId,
    pub settings: control::Settings,
    pub buffer: control::Buffer,
    pub libraries: Arc<[LoadedLibrary]>,
}

impl Run {
    /// Gives the final profile. Harmless once the recording is over.
    pub fn stop(&self) -> Arc<Profile> {
        let profile = self.recording.stop();
        self.wait();
        profile
    }

    pub fn wait(&self) {
        self.finished.wait();
    }

    /// Once the recording is over, drops its copy if it `is_saved`, and else finishes the copy.
    pub fn settle(&self, is_saved: bool) {
        let profile = self.recording.stop();
        if is_saved || is_empty(&profile) {
            self.kept.unsaved.lock().remove(&self.profile);
        }
        let Some(copy) = self.copy.lock().take() else { return };
        let id = copy.id.clone();
        if is_saved {
            copy.discard();
        } else if let Some(path) = copy.finish(&self.recording, &profile) {
            self.kept.unsaved.lock().insert(self.profile, Some(id));
            note(format_args!("The recording is kept as {}", path.display()));
        }
    }

    /// One with no name is numbered here, so that every tab counts along.
    pub(super) fn add_marker(&self, name: &str) {
        match name {
            "" => {
                let number = self.markers.fetch_add(1, Relaxed) + 1;
                self.recording.add_marker(&format!("Marker {number}"));
            }
            name => self.recording.add_marker(name),
        }
    }

    pub(super) fn keep_up_copy(&self, end: &mpsc::Receiver<()>) {
        while end.recv_timeout(FLUSH_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
            if let Some(copy) = &mut *self.copy.lock() {
                copy.update(&self.recording);
            }
        }
    }

    /// Without the libraries, which are slow to list.
    pub(super) fn summary(&self) -> Summary {
        let (settings, buffer) = (self.recording.settings(), self.recording.buffer());
        let flamewatch_recorder::Buffer { position, size, generation, .. } = buffer;
        Summary {
            profile: self.profile,
            settings: control::Settings {
                entries: settings.entries.map(|entries| entries as u64),
                interval_ms: settings.interval.unwrap_or_default().as_nanos() as f64 / 1e6,
                features: self.recording.features().iter().map(ToString::to_string).collect(),
                threads: settings.threads.clone(),
                time_calls: self.recording.timed_functions(),
                sampler: self.recording.sampler().name().into(),
            },
            buffer: control::Buffer { position, size, generation },
            libraries: Arc::default(),
        }
    }
}
