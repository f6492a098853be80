//! A folder on the disk, read as if it were an archive.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Listing, Members};
use crate::error::Result;

#[derive(Default)]
pub(crate) struct Folder {
    listing: Listing,
    files: Vec<PathBuf>,
}

impl Folder {
    /// Follows links to files, and none to folders.
    pub fn list(root: &Path) -> Result<Self> {
        let (mut folder, mut unvisited) = (Self::default(), vec![PathBuf::new()]);
        while let Some(inner) = unvisited.pop() {
            for entry in root.join(&inner).read_dir()? {
                let entry = entry?;
                let path = inner.join(entry.file_name());
                if entry.file_type()?.is_dir() {
                    unvisited.push(path);
                } else if entry.path().is_file() {
                    folder.listing.add(&path.to_string_lossy(), folder.files.len())?;
                    folder.files.push(entry.path());
                }
            }
        }
        Ok(folder)
    }
}

impl Members for Folder {
    fn listing(&self) -> &Listing {
        &self.listing
    }

    fn open(&mut self, index: usize) -> Result<Box<dyn Read + '_>> {
        Ok(Box::new(File::open(&self.files[index])?))
    }
}
