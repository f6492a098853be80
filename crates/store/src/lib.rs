//! Internal to flamewatch: the `.flamewatch` file, which `docs/file-format.md` describes.
//!
//! A file is a log of changes to an empty profile. [`write`] logs one whole profile, a [`Writer`]
//! the changes from each snapshot to the next, and [`read`] replays either.

mod blocks;
mod numbers;
mod pages;
mod read;
mod record;
mod rows;
mod samples;
mod settle;
mod summary;
mod version_1;
mod write;

pub use blocks::{MAGIC, MAX_RATIO, VERSION};
pub use pages::UnreadPages;
pub use read::{read, read_lazily};
pub use write::{Writer, write};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the file has format version {0}, and this flamewatch reads up to version {VERSION}. \
         Update flamewatch"
    )]
    NewerVersion(u32),
    #[error("the file is cut off before its first whole block")]
    CutOff,
    /// `offset` is where the block starts, or where the file ends if no one block is at fault.
    #[error("the file is damaged at byte {offset}: {cause}")]
    Damaged { offset: u64, cause: &'static str },
    #[error(transparent)]
    Read(#[from] std::io::Error),
}

/// The error is the cause of an [`Error::Damaged`].
type Checked<T> = Result<T, &'static str>;
