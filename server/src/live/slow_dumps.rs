//! `--dump-over`: saves a ring while it still holds a slow call, each time to a new file.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use flamewatch_profile::{Profile, Time};
use flamewatch_protocol::format::duration;
use flamewatch_recorder::Recording;

use super::kept_copy::KeptCopy;
use crate::failure::Failure;
use crate::files::Destination;
use crate::files::kept_recordings::KeptRecordings;
use crate::selection::nanoseconds;
use crate::terminal::note;

/// Half the time between two snapshots.
const LOOK_EVERY: Duration = Duration::from_millis(45);
/// A limit that is too low must not fill the disk.
const MOST_DUMPS: u32 = 20;

#[derive(Clone)]
pub struct DumpOver {
    pub limit_ms: f64,
    /// The files are named after this one. Without it, they go among the recent recordings.
    pub beside: Option<PathBuf>,
}

pub struct SlowDumps {
    asked: DumpOver,
    kept: Arc<KeptRecordings>,
    name: String,
}

impl SlowDumps {
    pub fn new(asked: DumpOver, kept: &Arc<KeptRecordings>, name: &str) -> Self {
        Self { asked, kept: kept.clone(), name: name.into() }
    }

    /// Returns once the recording is over.
    pub fn watch(&self, recording: &Recording) {
        let (mut seen_until, mut dumps) = (Time::MIN, 0);
        while dumps < MOST_DUMPS {
            let (is_over, mut profile) = (recording.ending().is_some(), recording.snapshot());
            if let Some((name, time)) =
                slowest(&profile, seen_until, nanoseconds(self.asked.limit_ms))
            {
                // A flush adds the names, the waits and the moments after, but turns the ring on.
                let flushed = recording.flush();
                if first_sample(&flushed) <= first_sample(&profile).max(Some(time.start)) {
                    profile = flushed;
                }
                dumps += 1;
                let took = format!("{name:?} took {}.", duration((time.end - time.start) as f64));
                match self.save(recording, &profile, dumps) {
                    Ok(path) => note(format_args!("{took} Saved the ring to {}", path.display())),
                    Err(failure) => note(format_args!("error: {took} {failure}")),
                }
            }
            seen_until = profile.meta.end.unwrap_or(seen_until);
            if is_over {
                return;
            }
            std::thread::sleep(LOOK_EVERY);
        }
        note(format_args!(
            "warning: The ring was saved {MOST_DUMPS} times, and is saved no more. Raise --dump-over."
        ));
    }

    fn save(
        &self,
        recording: &Recording,
        profile: &Profile,
        number: u32,
    ) -> Result<PathBuf, Failure> {
        let Some(beside) = &self.asked.beside else {
            let copy = KeptCopy::new(&self.kept, &format!("{} slow {number}", self.name));
            let cause = "It cannot be kept among the recent recordings. Record with -o.";
            return copy
                .and_then(|it| it.finish(recording, profile))
                .ok_or(Failure::Input(cause.into()));
        };
        let mut paths = (number..).map(|number| numbered(beside, number));
        let path = paths.find(|path| path.symlink_metadata().is_err()).unwrap_or_default();
        Destination::for_recording(&path)?.save(profile)?;
        Ok(path)
    }
}

/// Of the slices that have ended after `since`, the longest if it is over the limit.
fn slowest(profile: &Profile, since: Time, limit: Time) -> Option<(String, Range<Time>)> {
    let rows = profile.threads.iter().flat_map(|thread| thread.lanes.iter().flatten());
    let new = rows.flat_map(|row| row.range(row.partition_point(|it| it.end <= since)..row.len()));
    let slice = new.filter(|it| !it.unfinished).max_by_key(|it| it.end - it.start)?;
    let name = profile.frame_name(profile[slice.stack].frame);
    (slice.end - slice.start > limit).then(|| (name.into(), slice.start..slice.end))
}

fn first_sample(profile: &Profile) -> Option<Time> {
    profile.threads.iter().filter_map(|thread| thread.samples.times().first()).min()
}

/// `ring.json.gz` becomes `ring-slow-1.json.gz`, and so keeps its format.
fn numbered(path: &Path, number: u32) -> PathBuf {
    let (name, stem) =
        (path.file_name().unwrap_or_default(), path.file_prefix().unwrap_or_default());
    let (name, stem) = (name.to_string_lossy(), stem.to_string_lossy());
    path.with_file_name(format!("{stem}-slow-{number}{}", name.strip_prefix(&*stem).unwrap_or("")))
}
