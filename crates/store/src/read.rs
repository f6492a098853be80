//! Replays a file's records. Nothing in the file is trusted.

use std::io::Read;
use std::sync::Arc;

use flamewatch_profile::{Column, Lane, Profile, Warning};

use crate::blocks::{Block, BlockReader};
use crate::numbers::Decoder;
use crate::rows::{CounterHeading, Row, Sizes, ThreadHeading};
use crate::settle::settle;
use crate::{Checked, Error, record, samples, summary, version_1};

/// A file that is cut off or damaged gives the blocks before that, with a warning.
pub fn read(input: impl Read) -> Result<Profile, Error> {
    let mut blocks = BlockReader::new(input)?;
    let (first_block, version) = (blocks.offset, blocks.version);
    let mut profile = Profile::default();
    let loss = loop {
        let offset = blocks.offset;
        let damaged = |cause| Error::Damaged { offset, cause };
        match blocks.next()? {
            Block::Whole(records) => {
                if replay(&mut profile, records, version).map_err(damaged)? {
                    break None;
                }
            }
            Block::Missing if offset == first_block => return Err(Error::CutOff),
            Block::Damaged if offset == first_block => return Err(damaged("a checksum is wrong")),
            Block::Missing => {
                let cause = "The file has no end: it was cut off, or its recorder was killed or \
                    is still running.";
                break Some(("cut_off", cause.into()));
            }
            Block::Damaged => {
                break Some(("damaged_block", format!("The file is damaged at byte {offset}.")));
            }
        }
    };
    settle(&mut profile, loss.is_none())
        .map_err(|cause| Error::Damaged { offset: blocks.offset, cause })?;
    if version == 1 {
        version_1::upgrade(&mut profile);
    }
    profile.warnings.extend(loss.map(|(kind, cause): (&str, String)| {
        let message = format!("{cause} Every whole block before that was kept.");
        Warning { kind: kind.into(), count: 1, message }
    }));
    Ok(profile)
}

/// True if the block ends the file.
fn replay(profile: &mut Profile, records: &[u8], version: u32) -> Checked<bool> {
    let from = &mut Decoder { bytes: records, last_time: 0, version };
    while !from.bytes.is_empty() {
        from.last_time = 0;
        let sizes = &Sizes::of(profile);
        let Profile { threads, counters, .. } = profile;
        match from.number()? {
            record::END => return Ok(true),
            record::RESTART => *profile = Profile::default(),
            record::SUMMARY => summary::take(profile, from)?,
            record::STRINGS => _ = from.list(|from| Ok(profile.strings.push(from.text()?)))?,
            record::CATEGORIES => {
                let known = Arc::make_mut(&mut profile.categories);
                from.list(|from| Ok(known.define(from.text()?, from.text()?, from.text()?)))?;
            }
            record::LIBRARIES => column(&mut profile.libraries, from, sizes)?,
            record::FUNCTIONS => column(&mut profile.functions, from, sizes)?,
            record::FRAMES => column(&mut profile.frames, from, sizes)?,
            record::STACKS => column(&mut profile.stacks, from, sizes)?,
            record::TAG_SETS => column(&mut profile.tag_sets, from, sizes)?,
            record::PROCESSES => {
                headings(&mut profile.processes, from, sizes, |new: Arc<_>, old| {
                    *old = Arc::unwrap_or_clone(new);
                })?
            }
            record::THREADS => headings(threads, from, sizes, ThreadHeading::apply)?,
            record::COUNTERS => headings(counters, from, sizes, CounterHeading::apply)?,
            record::SAMPLES => {
                let thread = from.id(threads.len())?;
                samples::take(profile, thread as usize, from)?;
            }
            record::SLICES => {
                let lane = &mut owner(threads, from)?.lanes[from.choice(&Lane::ALL)? as usize];
                let depth = from.id(lane.len() + 1)? as usize;
                column(existing_or_next(lane, depth), from, sizes)?;
            }
            record::STATES => column(&mut owner(threads, from)?.states, from, sizes)?,
            record::DROPPED_STATES => owner(threads, from)?.states.drop_front(from.number()?),
            record::MARKERS => column(&mut owner(threads, from)?.markers, from, sizes)?,
            record::POINTS => column(&mut owner(counters, from)?.points, from, sizes)?,
            record::FLOWS => column(&mut profile.flows, from, sizes)?,
            _ => return Err("a kind of record is unknown"),
        }
    }
    Ok(false)
}

fn owner<'a, T: Clone>(owners: &'a mut [Arc<T>], from: &mut Decoder) -> Checked<&'a mut T> {
    Ok(Arc::make_mut(&mut owners[from.id(owners.len())? as usize]))
}

fn column<T: Row>(column: &mut Column<T>, from: &mut Decoder, sizes: &Sizes) -> Checked<()> {
    run(column.len(), from, sizes, |index, row| {
        if index < column.len() { column.set(index, row) } else { column.push(row) }
    })
}

fn headings<H: Row, T: Clone + Default>(
    owners: &mut Vec<Arc<T>>,
    from: &mut Decoder,
    sizes: &Sizes,
    apply: impl Fn(H, &mut T),
) -> Checked<()> {
    run(owners.len(), from, sizes, |index, heading| {
        apply(heading, Arc::make_mut(existing_or_next(owners, index)));
    })
}

/// Rows that start within a table of `length` rows, or right after it.
fn run<T: Row>(
    length: usize,
    from: &mut Decoder,
    sizes: &Sizes,
    mut store: impl FnMut(usize, T),
) -> Checked<()> {
    let first = from.id(length + 1)? as usize;
    for index in first..first + from.count()? {
        store(index, T::take(from, sizes)?);
    }
    Ok(())
}

fn existing_or_next<T: Default>(rows: &mut Vec<T>, index: usize) -> &mut T {
    if index == rows.len() {
        rows.push(T::default());
    }
    &mut rows[index]
}
