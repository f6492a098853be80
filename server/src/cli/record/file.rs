//! The file of `record -o`. Where it can, it follows the recording, so that a kill loses little.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use flamewatch_profile::Profile;
use flamewatch_recorder::{Recording, Settings};
use flamewatch_store::Writer;

use crate::failure::Failure;
use crate::files::output_file::OutputFile;
use crate::files::{self, Destination};
use crate::live::Keeping;

pub struct RecordingFile<'a> {
    destination: Destination<'a>,
    stage: Stage,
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
        let can_follow =
            destination.format.name == files::NATIVE_FORMAT && !destination.options.gzip;
        Ok(Self {
            destination,
            stage: if can_follow { Stage::Drafted(draft) } else { Stage::Whole },
        })
    }

    pub fn path(&self) -> &Path {
        self.destination.path
    }

    /// What must stand in for this file until it is finished.
    pub fn keeping(&self, settings: &Settings) -> Keeping {
        match self.stage {
            Stage::Drafted(_) if settings.entries.is_none() => Keeping::IfSavingFails,
            _ => Keeping::UntilSaved,
        }
    }

    /// After an error it does nothing more, and [`Self::finish`] tries afresh.
    pub fn follow(&mut self, recording: &Recording) -> Result<(), Failure> {
        let stage = std::mem::replace(&mut self.stage, Stage::Whole);
        let snapshot = recording.snapshot();
        if recording.settings().entries.is_some() || recording.buffer().has_dropped_rows {
            return Ok(());
        }
        let writer = match stage {
            Stage::Whole => return Ok(()),
            Stage::Following(mut writer) => writer.append(&snapshot).map(|()| writer),
            Stage::Drafted(draft) => draft.file().try_clone().and_then(|file| {
                let mut writer = Writer::new(file)?;
                writer.append(&snapshot)?;
                draft.commit().map(|_| writer.into())
            }),
        };
        self.stage = Stage::Following(writer.map_err(|error| self.destination.failure(&error))?);
        Ok(())
    }

    /// Brings the file up to this moment.
    pub fn save_now(&mut self, recording: &Recording) -> Result<(), Failure> {
        let profile = recording.flush();
        self.follow(recording)?;
        if matches!(self.stage, Stage::Whole) { self.destination.save(&profile) } else { Ok(()) }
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
