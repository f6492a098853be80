//! A file that replaces the one at its path only when told to, so a failure loses nothing.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

const DRAFT_PREFIX: &str = ".flamewatch-";

pub struct OutputFile {
    file: File,
    /// `None` for a pipe or a device, which is written to directly.
    destination: Option<PathBuf>,
    /// `None` while the file has no name at all, so that even being killed leaves nothing behind.
    draft: Option<TempPath>,
}

impl OutputFile {
    /// Only its owner can read the file: a profile shows commands, paths and names.
    pub fn create(path: &Path) -> io::Result<Self> {
        if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
            let file = File::options().write(true).open(path)?;
            return Ok(Self { file, destination: None, draft: None });
        }
        Self::check_writable(path)?;
        // Through a symbolic link, not over it.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let mut options = File::options();
        options.read(true).write(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let (file, draft) = match nameless::create(folder_of(&path), options.clone()) {
            Some(file) => (file, None),
            None => {
                let draft = draft_beside(&path, |draft| options.create_new(true).open(draft))?;
                let (file, draft) = draft.into_parts();
                (file, Some(draft))
            }
        };
        #[cfg(target_os = "linux")]
        crate::user::sudo::hand_over(&file);
        Ok(Self { file, destination: Some(path), draft })
    }

    /// Renaming would replace a read-only file too, and root may write to any.
    pub fn check_writable(path: &Path) -> io::Result<()> {
        let Ok(existing) = fs::metadata(path) else { return Ok(()) };
        if existing.permissions().readonly() {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is read-only"));
        }
        #[cfg(target_os = "linux")]
        {
            use nix::fcntl::{AT_FDCWD, AtFlags};
            use nix::unistd::{AccessFlags, faccessat};
            faccessat(AT_FDCWD, path, AccessFlags::W_OK, AtFlags::AT_EACCESS)?;
        }
        Ok(())
    }

    pub fn is_draft(path: &Path) -> bool {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(DRAFT_PREFIX))
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Gives the file its name. It can still be written to afterwards.
    pub fn commit(self) -> io::Result<File> {
        let Some(path) = self.destination else { return Ok(self.file) };
        // Some file systems report a full disk only now, and the old file must outlive that.
        if path.exists() {
            self.file.sync_data()?;
        }
        let draft = match self.draft {
            Some(draft) => draft,
            None => {
                draft_beside(&path, |draft| nameless::name(&self.file, draft))?.into_temp_path()
            }
        };
        draft.persist(path)?;
        Ok(self.file)
    }
}

/// Makes the folder, and those above it, for their owner alone. One that exists stays as it is.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut folders = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(path)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn draft_beside<T>(
    path: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new().prefix(DRAFT_PREFIX).make_in(folder_of(path), make)
}

#[cfg(target_os = "linux")]
mod nameless {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::OpenOptionsExt;

    use nix::fcntl::{AT_FDCWD, AtFlags};

    use super::*;

    /// `None` where the file system cannot, or where there is no `/proc` to name the file through.
    pub fn create(folder: &Path, mut options: OpenOptions) -> Option<File> {
        let file = options.custom_flags(nix::libc::O_TMPFILE).open(folder).ok()?;
        handle(&file).exists().then_some(file)
    }

    pub fn name(file: &File, path: &Path) -> io::Result<()> {
        let follow = AtFlags::AT_SYMLINK_FOLLOW;
        Ok(nix::unistd::linkat(AT_FDCWD, handle(file).as_path(), AT_FDCWD, path, follow)?)
    }

    fn handle(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}

#[cfg(not(target_os = "linux"))]
mod nameless {
    use super::*;

    pub fn create(_: &Path, _: OpenOptions) -> Option<File> {
        None
    }

    pub fn name(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
