//! A file that replaces the one at its path only when told to, so a failure loses nothing.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

const DRAFT_PREFIX: &str = ".flamewatch-";

pub struct OutputFile {
    file: File,
    /// The draft and its destination. `None` once committed, and for a pipe or a device.
    pending: Option<(TempPath, PathBuf)>,
}

impl OutputFile {
    /// Only its owner can read the file: a profile shows commands, paths and names.
    pub fn create(path: &Path) -> io::Result<Self> {
        if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
            return Ok(Self { file: File::options().write(true).open(path)?, pending: None });
        }
        // Through a symbolic link, not over it.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let mut options = File::options();
        options.write(true).create_new(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let draft = tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .make_in(path.parent().unwrap_or(&path), |draft| options.open(draft))?;
        let (file, draft) = draft.into_parts();
        #[cfg(target_os = "linux")]
        crate::sudo::hand_over(&file);
        Ok(Self { file, pending: Some((draft, path)) })
    }

    pub fn is_draft(path: &Path) -> bool {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(DRAFT_PREFIX))
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Gives the file its name. It can still be written to afterwards.
    pub fn commit(self) -> io::Result<File> {
        if let Some((draft, path)) = self.pending {
            draft.persist(path)?;
        }
        Ok(self.file)
    }
}
