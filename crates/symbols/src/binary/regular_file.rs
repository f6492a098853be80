//! Opens a path that a profile or a recorded program chose.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Follow,
    Refuse,
}

/// Never waits for a pipe, and opens no device.
pub fn open_regular(path: &Path, link: Link) -> io::Result<File> {
    let check = |metadata: Metadata| match metadata.is_file() {
        true => Ok(()),
        false => Err(io::Error::other("it is not a regular file")),
    };
    check(if link == Link::Follow { path.metadata() } else { path.symlink_metadata() }?)?;
    let mut options = File::options();
    // The path may have changed since.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(
        &mut options,
        libc::O_NONBLOCK | if link == Link::Follow { 0 } else { libc::O_NOFOLLOW },
    );
    let file = options.read(true).open(path)?;
    check(file.metadata()?).map(|()| file)
}
