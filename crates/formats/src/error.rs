//! Why a file could not be imported.

use std::io;

const WHERE_FORMATS_ARE: &str = "`flamewatch --help` and the start page list the formats that open";

pub(crate) type Result<T> = std::result::Result<T, ImportError>;

/// Each message gives the place, the cause and the cure. The caller adds the file's name.
#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("the file is empty. Check that the tool which wrote it finished without an error")]
    Empty,
    #[error("{what}, so there is nothing to show. Record again while the program is at work")]
    NoData { what: &'static str },
    #[error("unknown format: the file starts with {start:?}. {WHERE_FORMATS_ARE}")]
    Unknown { start: String },
    #[error("this is {label}, which flamewatch cannot read. {cure}")]
    Unsupported { label: &'static str, cure: &'static str },
    #[error(
        "the file is cut off {place}, before anything whole. Copy it again, or let the tool that \
         writes it finish"
    )]
    CutOff { place: String },
    #[error("the file is damaged {place}: {cause}. Copy it or record it again")]
    Damaged { place: String, cause: String },
    #[error("{what} is over the limit of {limit}. Record a shorter or simpler profile")]
    OverLimit { what: &'static str, limit: &'static str },
    #[error(
        "the unpacked data is over the limit of 256 MiB plus 250 times the packed size. If you \
         trust the file, unpack it and open that"
    )]
    UnpacksTooFar,
    #[error(
        "it needs more memory than this machine has free. Close other profiles or programs, or \
         record a shorter profile"
    )]
    OutOfMemory,
    #[error("the file has format version {version}, from a newer flamewatch. Update flamewatch")]
    NewerVersion { version: u32 },
    #[error("there is no profile in it. It holds {holds}. {WHERE_FORMATS_ARE}")]
    NoProfiles { holds: String },
    #[error("a temporary copy of it cannot be written: {0}. Free some space, or set TMPDIR")]
    Temporary(io::Error),
    /// The caller's reader failed, or cancelled the import.
    #[error(transparent)]
    Read(io::Error),
}

impl ImportError {
    pub fn instruments_folder() -> Self {
        Self::Unsupported {
            label: "an Instruments recording",
            cure: crate::table::FROM_INSTRUMENTS,
        }
    }
}

/// Readers in between pass on only I/O errors, so an import error crosses them inside one.
impl From<io::Error> for ImportError {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Read)
    }
}
