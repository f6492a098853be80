//! The handle of a running recording.

use std::sync::Arc;

use flamewatch_profile::Profile;

use crate::{Child, Error, Feature, Sampler, Settings, Target};

/// Every method may be called from any thread. Dropping the handle stops the recording.
#[derive(Debug)]
pub struct Recording {
    settings: Settings,
    profile: Arc<Profile>,
}

#[derive(Debug)]
pub struct Started {
    pub recording: Recording,
    /// The launched program. It outlives the recording.
    pub child: Option<Child>,
}

/// What a recording tells its owner, from one of its own threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// [`Recording::snapshot`] has a newer profile. A delay may have ended, too.
    Snapshot,
    /// The last notice. The snapshot is now final, and [`Recording::stop`] returns at once.
    Ended(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Stopped,
    /// The launched program has exited, or every attached process has.
    TargetsGone,
    DurationOver,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Buffer {
    /// Where the next sample goes, below `size`.
    pub position: u64,
    /// In samples. Without a ring, about how many the memory limit holds.
    pub size: u64,
    /// How often the ring has wrapped.
    pub generation: u64,
}

/// The executable part of a file that a recorded process has mapped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadedLibrary {
    pub pid: u32,
    pub name: String,
    pub path: String,
    pub start: u64,
    pub end: u64,
    /// Lower-case hex; empty if the file has none.
    pub build_id: String,
}

impl Recording {
    /// Returns once the target is being sampled. On an error, no launched program is left behind.
    ///
    /// `notify` must be quick, and must neither stop nor drop the recording: send to a channel.
    pub fn start(
        _target: Target,
        settings: Settings,
        _notify: impl Fn(Notice) + Send + 'static,
    ) -> Result<Started, Error> {
        settings.check()?;
        Err(Error::System("This build has no sampler.".into()))
    }

    /// No sample is taken from now until [`Self::resume`]. Pausing twice is harmless.
    pub fn pause(&self) {}

    pub fn resume(&self) {}

    /// Also true during the delay.
    pub fn is_paused(&self) -> bool {
        self.settings.paused
    }

    /// An instant, now, on the first target's main thread.
    pub fn add_marker(&self, _name: &str) {}

    /// Blocks until the last samples are in and named, and gives the final profile. The targets
    /// run on. Calling it again, or after the recording ended by itself, gives the same profile.
    pub fn stop(&self) -> Arc<Profile> {
        self.snapshot()
    }

    /// `None` while it runs.
    pub fn ending(&self) -> Option<Ending> {
        None
    }

    /// The profile so far, up to its `meta.end`. Its `meta.origin` is the recording's start.
    pub fn snapshot(&self) -> Arc<Profile> {
        self.profile.clone()
    }

    /// Blocks, for some tens of milliseconds, until a snapshot holds all that happened before the call.
    pub fn flush(&self) -> Arc<Profile> {
        self.snapshot()
    }

    pub fn buffer(&self) -> Buffer {
        Buffer::default()
    }

    /// By pid, then by address.
    pub fn libraries(&self) -> Vec<LoadedLibrary> {
        Vec::new()
    }

    /// The settings in force: the interval, the sampler and the features are filled in.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn sampler(&self) -> Sampler {
        self.settings.sampler.unwrap_or(Sampler::Perf)
    }

    pub fn features(&self) -> &[Feature] {
        self.settings.features.as_deref().unwrap_or_default()
    }
}
