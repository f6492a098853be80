//! Writes a profile to a path, or to standard output.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use flamewatch_formats::{ExportFormat, ExportOptions, export};
use flamewatch_profile::Profile;

use super::output_file::OutputFile;
use super::{NATIVE_FORMAT, format_named, format_of_file, is_standard_stream, short_name};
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

    pub fn create(&self) -> Result<OutputFile, Failure> {
        OutputFile::create(self.path).map_err(|error| self.failure(&error))
    }

    pub fn save(&self, profile: &Profile) -> Result<(), Failure> {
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
        written.and_then(|()| output.commit()).map(drop).map_err(|error| self.failure(&error))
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
