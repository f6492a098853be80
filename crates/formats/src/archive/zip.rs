//! The members of a zip archive.

use std::fs::File;
use std::io::{BufReader, Read};

use zip::ZipArchive;
use zip::result::ZipError;

use super::{Listing, Members, not_a_file};
use crate::error::{ImportError, Result};
use crate::input::Budget;

struct Zip<'a> {
    archive: ZipArchive<BufReader<File>>,
    listing: Listing,
    budget: &'a Budget,
}

/// The second starts an archive that is empty.
pub(crate) fn recognise(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06")
}

pub(crate) fn open(file: File, budget: &Budget) -> Result<Box<dyn Members + '_>> {
    let archive = ZipArchive::new(BufReader::new(file)).map_err(|_| ImportError::Damaged {
        place: "or cut off at the end".into(),
        cause: "a zip archive lists its files there, and this one does not".into(),
    })?;
    let mut listing = Listing::default();
    for index in 0..archive.len() {
        listing.add(archive.name_for_index(index).unwrap_or_default(), index)?;
    }
    Ok(Box::new(Zip { archive, listing, budget }))
}

impl Members for Zip<'_> {
    fn listing(&self) -> &Listing {
        &self.listing
    }

    fn open(&mut self, index: usize) -> Result<Box<dyn Read + '_>> {
        match self.archive.by_index(index) {
            Ok(member) if member.is_file() => Ok(Box::new(self.budget.charging(1, member))),
            Ok(_) => Err(not_a_file()),
            Err(error @ (ZipError::Io(_) | ZipError::InvalidArchive(_))) => {
                Err(ImportError::Damaged {
                    place: "in its header".into(),
                    cause: error.to_string(),
                })
            }
            Err(_) => Err(ImportError::Unsupported {
                label: "a file with a password or an unusual compression",
                cure: "Unpack it, and open that",
            }),
        }
    }
}
