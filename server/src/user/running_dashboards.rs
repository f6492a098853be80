//! How `ctl` finds a running dashboard: a file for each, in a folder that only the user can read.
//!
//! A server holds a lock on its file, so the file of one that was killed is known to be stale.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files::output_file::{OutputFile, create_private_folder};
use crate::user::sudo;

#[derive(Serialize, Deserialize)]
pub struct Address {
    pub port: u16,
    pub token: String,
}

/// Lists a dashboard until it is dropped.
pub struct Registration {
    path: PathBuf,
    _lock: File,
}

impl Registration {
    pub fn new(address: &Address) -> io::Result<Self> {
        sudo::with_user_access(|| {
            let path = folder()?.join(format!("{}.json", address.port));
            let output = OutputFile::create(&path)?;
            output.file().lock()?;
            serde_json::to_writer(output.file(), address)?;
            Ok(Self { path, _lock: output.commit()? })
        })?
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        _ = sudo::with_user_access(|| fs::remove_file(&self.path));
    }
}

/// Newest first.
pub fn running() -> io::Result<Vec<Address>> {
    sudo::with_user_access(|| {
        let read = |entry: io::Result<fs::DirEntry>| {
            let file = File::open(entry.ok()?.path()).ok()?;
            matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)).then_some(())?;
            Some((file.metadata().ok()?.modified().ok()?, serde_json::from_reader(&file).ok()?))
        };
        let mut found: Vec<(_, Address)> = fs::read_dir(folder()?)?.filter_map(read).collect();
        found.sort_by_key(|&(started, _)| std::cmp::Reverse(started));
        Ok(found.into_iter().map(|(_, address)| address).collect())
    })?
}

fn folder() -> io::Result<PathBuf> {
    let uid = sudo::owner_uid();
    let is_own = |path: &Path| fs::metadata(path).is_ok_and(|folder| folder.uid() == uid);
    let named = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    let folder = match named.into_iter().chain([sudo::runtime_folder()]).find(|path| is_own(path)) {
        Some(runtime) => runtime.join("flamewatch"),
        None => std::env::temp_dir().join(format!("flamewatch-{uid}")),
    };
    create_private_folder(&folder)?;
    // In a shared temporary folder, someone else may have got there first.
    let found = fs::symlink_metadata(&folder)?;
    if !found.is_dir() || found.uid() != uid || found.mode() & 0o077 != 0 {
        let cure = "remove it, or set XDG_RUNTIME_DIR to a folder of your own";
        return Err(io::Error::other(format!("{} is not private; {cure}", folder.display())));
    }
    Ok(folder)
}
