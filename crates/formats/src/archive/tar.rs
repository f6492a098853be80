//! The members of a tar archive, read where they lie.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use super::{Listing, Members, not_a_file};
use crate::error::{ImportError, Result};
use crate::input::Budget;

struct Tar {
    file: File,
    listing: Listing,
    /// The offset and size of each regular file.
    places: Vec<Option<(u64, u64)>>,
}

pub(crate) fn recognise(head: &[u8]) -> bool {
    // No text has a NUL in its first 500 bytes.
    head.get(257..262) == Some(b"ustar") && head[..257].contains(&0)
}

pub(crate) fn open(mut file: File, _: &Budget) -> Result<Box<dyn Members + '_>> {
    let (mut listing, mut places, length) =
        (Listing::default(), Vec::new(), file.metadata()?.len());
    for entry in tar::Archive::new(&mut file).entries_with_seek()? {
        let entry = match entry {
            Ok(entry) => entry,
            Err(_) if !places.is_empty() || length < 512 => {
                listing.is_cut_off = true;
                break;
            }
            Err(error) => {
                return Err(ImportError::Damaged {
                    place: "at its start".into(),
                    cause: error.to_string(),
                });
            }
        };
        let (kind, offset, size) =
            (entry.header().entry_type(), entry.raw_file_position(), entry.size());
        if !kind.is_dir() && !kind.is_pax_global_extensions() {
            listing.add(&String::from_utf8_lossy(&entry.path_bytes()), places.len())?;
            places.push(kind.is_file().then_some((offset, size)));
        }
        // A block of zeros follows the last member.
        listing.is_cut_off |= offset.saturating_add(size).saturating_add(512) > length;
    }
    Ok(Box::new(Tar { file, listing, places }))
}

impl Members for Tar {
    fn listing(&self) -> &Listing {
        &self.listing
    }

    fn open(&mut self, index: usize) -> Result<Box<dyn Read + '_>> {
        let (offset, size) = self.places[index].ok_or_else(not_a_file)?;
        self.file.seek(SeekFrom::Start(offset))?;
        Ok(Box::new(Read::by_ref(&mut self.file).take(size)))
    }
}
