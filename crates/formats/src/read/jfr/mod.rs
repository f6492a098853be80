//! Java Flight Recorder: a run of chunks, each whole in itself. One is in memory at a time.

mod allocations;
mod chunk;
mod cursor;
mod events;
mod metadata;
mod native_memory;
mod samples;
mod settings;
mod stacks;
mod threads;
mod throttled_io;
mod wall_clock;

use std::io::Read;

use flamewatch_profile::Profile;

use self::chunk::{Chunk, Header};
use self::events::Recording;
use crate::build::cut_off::keep_if_cut_off;
use crate::error::{ImportError, Result};
use crate::limits;

const MAGIC: &[u8] = b"FLR\0";

pub(crate) fn recognise(head: &[u8]) -> bool {
    head.starts_with(MAGIC)
}

pub(crate) fn read(input: &mut dyn Read) -> Result<Profile> {
    let mut recording = Recording::new();
    let result = read_chunks(input, &mut recording);
    let has_events = recording.has_events();
    keep_if_cut_off(&mut recording.builder, result, has_events)?;
    if !has_events {
        let what = "the recording has no samples, allocations, locks or collections";
        return Err(ImportError::NoData { what });
    }
    Ok(recording.finish())
}

fn read_chunks(input: &mut dyn Read, recording: &mut Recording) -> Result<()> {
    for number in 1u64.. {
        let place = format!("in chunk {number}");
        let mut bytes = Vec::new();
        if input.take(Header::SIZE as u64).read_to_end(&mut bytes)? == 0 {
            break;
        }
        if !bytes.iter().zip(MAGIC).all(|(found, wanted)| found == wanted) {
            recording.builder.warn("trailing_text", 1, || {
                format!("What follows chunk {} is no chunk, and was left out.", number - 1)
            });
            break;
        }
        let Ok(header) = bytes[..].try_into().map(Header) else {
            return Err(ImportError::CutOff { place });
        };
        if header.major_version() == 0 {
            return Err(ImportError::Unsupported {
                label: "a Java Flight Recorder file in the layout of Oracle's JDK 7 and 8",
                cure: "Open it in JDK Mission Control, or record with OpenJDK 8u272 or later",
            });
        }
        // A JVM that dies leaves its last chunk without a size.
        let size =
            u64::try_from(header.chunk_size()).ok().filter(|&size| size > Header::SIZE as u64);
        let size = size.map_or(u64::MAX, |size| size - Header::SIZE as u64);
        let bytes = limits::PART.read_all(input.take(size))?;
        let chunk = Chunk::new(&bytes);
        chunk.iter().for_each(|chunk| recording.add(&header, chunk));
        if (bytes.len() as u64) < size {
            return Err(ImportError::CutOff { place });
        }
        if chunk.is_none() && !recording.has_events() {
            return Err(ImportError::Damaged { place, cause: "its types cannot be read".into() });
        }
        let damaged = chunk.map_or(1, |chunk| chunk.damaged + u64::from(chunk.has_loose_end));
        recording.builder.warn("damaged_packets", damaged, || {
            format!(
                "Parts of the recording make no sense, and were left out. The first is {place}."
            )
        });
    }
    Ok(())
}
