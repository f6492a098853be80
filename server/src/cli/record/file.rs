//! The file of `record -o`. Where it can, it follows the recording, so that a kill loses little.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use flamewatch_profile::Profile;
use flamewatch_recorder::{Child, Recording, Settings};
use flamewatch_store::Writer;

use crate::failure::Failure;
use crate::files::kept_recordings::{is_nearly_empty, is_shorter_than};
use crate::files::output_file::OutputFile;
use crate::files::{self, Destination};
use crate::live::Keeping;

/// npm, Maven and their like take up to about this long to find a typing mistake.
const LONGEST_START: Duration = Duration::from_secs(10);

pub struct RecordingFile<'a> {
    destination: Destination<'a>,
    stage: Stage,
    /// The file at the path is this recording's, and no longer an older one.
    is_written: bool,
    /// The older one. It can still be read after it has been replaced.
    older: Option<File>,
}

enum Stage {
    /// It has no name yet, so a start that fails leaves an older file as it was.
    Drafted(OutputFile),
    Following(Box<Writer<File>>),
    /// Written whole when asked: a ring, another format, or after a failure to follow.
    Whole,
}

/// A new name after the program. An empty file holds it against other recorders that start now.
pub struct NewName(pub PathBuf);

impl NewName {
    pub fn reserve(program: &str) -> Result<Self, Failure> {
        let stem = files::plain_name(program);
        let mut path = PathBuf::from(format!("{stem}.flamewatch"));
        for number in 2.. {
            match File::options().write(true).create_new(true).mode(0o600).open(&path) {
                Ok(_) => break,
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(Failure::io(format!("write {}", path.display()), &error)),
            }
            path = format!("{stem}-{number}.flamewatch").into();
        }
        Ok(Self(path))
    }
}

impl Drop for NewName {
    fn drop(&mut self) {
        if self.0.metadata().is_ok_and(|file| file.len() == 0) {
            _ = std::fs::remove_file(&self.0);
        }
    }
}

impl<'a> RecordingFile<'a> {
    /// Fails before the recording does any work if the path cannot be written.
    pub fn prepare(path: &'a Path) -> Result<Self, Failure> {
        if files::is_standard_stream(path) {
            let message = "Standard output is the recorded program's. Name a file after -o.";
            return Err(Failure::Usage(message.into()));
        }
        let destination = Destination::for_recording(path)?;
        let draft = destination.create()?;
        let can_follow = files::is_native(destination.format) && !destination.options.gzip;
        Ok(Self {
            older: destination.is_taken().then(|| File::open(path).ok()).flatten(),
            destination,
            is_written: false,
            stage: if can_follow { Stage::Drafted(draft) } else { Stage::Whole },
        })
    }

    pub fn path(&self) -> &Path {
        self.destination.path
    }

    /// Other formats leave out some of the recording.
    pub fn native_path(&self) -> Option<&'a Path> {
        files::is_native(self.destination.format).then_some(self.destination.path)
    }

    /// What must stand in for this file until it is finished.
    pub fn keeping(&self, settings: &Settings) -> Keeping {
        match self.stage {
            Stage::Drafted(_) if settings.entries.is_none() => Keeping::IfSavingFails,
            _ => Keeping::UntilSaved,
        }
    }

    /// Whether the older file at this path must stay, since the command failed at once.
    pub fn spares_older_file(&self, child: Option<&Child>, profile: &Profile) -> bool {
        self.is_held_back(profile) && has_failed(child)
    }

    /// The older file, if the command failed so soon that it may have done nothing but start.
    pub fn take_older_file(&mut self, child: Option<&Child>, profile: &Profile) -> Option<File> {
        self.older.take().filter(|_| is_shorter_than(profile, LONGEST_START) && has_failed(child))
    }

    fn is_held_back(&self, profile: &Profile) -> bool {
        !self.is_written && self.destination.is_taken() && is_nearly_empty(profile)
    }

    /// An older file stays until the recording holds something.
    pub fn follow(&mut self, recording: &Recording) -> Result<(), Failure> {
        if self.is_held_back(&recording.snapshot()) { Ok(()) } else { self.append(recording) }
    }

    /// After an error it does nothing more, and [`Self::finish`] tries afresh.
    fn append(&mut self, recording: &Recording) -> Result<(), Failure> {
        let stage = std::mem::replace(&mut self.stage, Stage::Whole);
        let snapshot = recording.snapshot();
        if recording.settings().entries.is_some() || recording.buffer().has_dropped_rows {
            return Ok(());
        }
        let writer = match stage {
            Stage::Whole => return Ok(()),
            Stage::Following(mut writer) => writer.append(&snapshot).map(|()| writer),
            Stage::Drafted(draft) => {
                let mut writer = draft.file().try_clone().and_then(Writer::new);
                writer = writer.and_then(|mut writer| writer.append(&snapshot).map(|()| writer));
                if writer.is_ok() {
                    self.destination.commit(draft)?;
                    self.is_written = true;
                }
                writer.map(Box::new)
            }
        };
        self.stage = Stage::Following(writer.map_err(|error| self.destination.failure(&error))?);
        Ok(())
    }

    /// Brings the file up to this moment.
    pub fn save_now(&mut self, recording: &Recording) -> Result<(), Failure> {
        let profile = recording.flush();
        self.append(recording)?;
        if matches!(self.stage, Stage::Whole) {
            self.destination.save(&profile)?;
            self.is_written = true;
        }
        Ok(())
    }

    pub fn finish(&mut self, profile: &Profile) -> Result<(), Failure> {
        if let Stage::Following(writer) = std::mem::replace(&mut self.stage, Stage::Whole) {
            let file = writer.finish(profile).map_err(|error| self.destination.failure(&error))?;
            // It may have been removed or replaced meanwhile, as by a recorded `make clean`.
            if file.metadata().is_ok_and(|file| file.nlink() > 0) {
                return Ok(());
            }
        }
        self.destination.save(profile)
    }
}

fn has_failed(child: Option<&Child>) -> bool {
    child.and_then(exit_status_soon).is_some_and(|it| !it.success())
}

/// A recording can end a moment before the exit status is collected. A program that still runs
/// after a second was not what ended it.
pub fn exit_status_soon(child: &Child) -> Option<ExitStatus> {
    for _ in 0..100 {
        if let Some(status) = child.exit_status() {
            return Some(status);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    None
}
