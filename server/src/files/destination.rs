//! Writes a profile to a path, or to standard output.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use flamewatch_engine::saving::without_arguments;
use flamewatch_formats::{ExportFormat, ExportOptions, export};
use flamewatch_profile::Profile;

use super::output_file::OutputFile;
use super::{
    NATIVE_FORMAT, format_named, format_of_file, is_native, is_standard_stream, recognise,
    short_name,
};
use crate::failure::Failure;
use crate::terminal::{self, progress};

/// Where a profile goes, and in what form.
pub struct Destination<'a> {
    pub path: &'a Path,
    pub format: &'static ExportFormat,
    pub options: ExportOptions,
}

impl<'a> Destination<'a> {
    pub fn new(path: &'a Path, format: &'static ExportFormat) -> Self {
        let gzip = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
        Self { path, format, options: ExportOptions { gzip, ..ExportOptions::default() } }
    }

    /// In the format that its extension names, else in flamewatch's own.
    pub fn for_recording(path: &'a Path) -> Result<Self, Failure> {
        let format = format_of_file(&path.to_string_lossy());
        Ok(Self::new(path, format.map_or_else(|| format_named(NATIVE_FORMAT), Ok)?))
    }

    /// Whether writing would replace something.
    pub fn is_taken(&self) -> bool {
        !is_standard_stream(self.path)
            && self.path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
    }

    /// Refuses to replace anything but a profile that the user may write to.
    pub fn check(&self) -> Result<(), Failure> {
        if !self.is_taken() {
            return Ok(());
        }
        if !recognise::is_profile(self.path, self.format).map_err(|error| self.failure(&error))? {
            return Err(Failure::Input(format!(
                "Cannot write {}: that file exists and does not look like a profile. Remove it, \
                 or name another.",
                self.path.display()
            )));
        }
        OutputFile::check_writable(self.path).map_err(|error| self.failure(&error))
    }

    /// Checks again, since another file may have appeared there while this one was written.
    pub fn commit(&self, output: OutputFile) -> Result<File, Failure> {
        self.check()?;
        output.commit().map_err(|error| self.failure(&error))
    }

    pub fn create(&self) -> Result<OutputFile, Failure> {
        self.check()?;
        OutputFile::create(self.path).map_err(|error| self.failure(&error))
    }

    /// Any format but flamewatch's own is made for other people, and gets no arguments.
    pub fn save(&self, profile: &Profile) -> Result<(), Failure> {
        let shared = (!is_native(self.format)).then(|| without_arguments(profile));
        let profile = shared.as_ref().unwrap_or(profile);
        self.write(|out| export(profile, self.format, &self.options, out))
    }

    pub fn write(
        &self,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Failure> {
        if is_standard_stream(self.path) {
            return Self::print(fill);
        }
        let output = self.create()?;
        let activity = format!("Writing {}", short_name(self.path));
        let written = progress::during(&activity, Some(output.file()), || fill(&mut output.file()));
        written.map_err(|error| self.failure(&error))?;
        self.commit(output).map(drop)
    }

    pub fn failure(&self, error: &io::Error) -> Failure {
        Failure::io(format!("write {}", self.path.display()), error)
    }

    fn print(fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
        terminal::print(|out| {
            if !io::stdout().is_terminal() {
                return fill(out);
            }
            let mut bytes = Vec::new();
            fill(&mut bytes)?;
            let text = String::from_utf8(bytes)
                .map_err(|_| io::Error::other("it is a terminal, and this format is not text"))?;
            text.lines().try_for_each(|line| writeln!(out, "{}", terminal::printable(line)))
        })
    }
}
