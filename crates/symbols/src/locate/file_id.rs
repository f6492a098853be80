//! What tells the file that ran from another at the same path.

use std::fs::File;
use std::time::SystemTime;

/// A Breakpad id keeps this many digits of a build id, and pads a shorter one with zeros.
const BREAKPAD_DIGITS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FileId {
    /// Lower-case hex.
    BuildId(String),
    /// The generation is 0 if it is not known.
    Inode {
        number: u64,
        generation: u64,
    },
    /// It ran on this machine at this time.
    UnchangedSince(SystemTime),
    Unknown,
}

impl FileId {
    /// Always false for a build id, which only the parsed binary can confirm.
    pub(super) fn is_of(&self, file: &File) -> bool {
        match *self {
            Self::Inode { number, generation } => is_inode(file, number, generation),
            Self::UnchangedSince(ran) => {
                file.metadata().and_then(|it| it.modified()).is_ok_and(|written| written <= ran)
            }
            Self::BuildId(_) | Self::Unknown => false,
        }
    }
}

pub(super) fn is_same_build(wanted: &str, actual: &str) -> bool {
    let as_breakpad = || format!("{actual:0<BREAKPAD_DIGITS$.BREAKPAD_DIGITS$}");
    !actual.is_empty() && (wanted == actual || wanted == as_breakpad())
}

/// A rebuilt program often gets its old inode number back, but with another generation.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn is_inode(file: &File, number: u64, generation: u64) -> bool {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;

    // Overlay file systems put a layer in the high bits.
    if !file.metadata().is_ok_and(|metadata| metadata.ino() as u32 == number as u32) {
        return false;
    }
    let mut actual: libc::c_long = 0;
    // SAFETY: the descriptor is open, and this request writes at most one `long`.
    let result = unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, &mut actual) };
    result != 0 || generation == 0 || actual as u32 == generation as u32
}

#[cfg(not(target_os = "linux"))]
fn is_inode(_: &File, _: u64, _: u64) -> bool {
    false
}
