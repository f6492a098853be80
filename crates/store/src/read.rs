//! Replays a file's records. Nothing in the file is trusted.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex};

use flamewatch_profile::{Chunk, Column, Lane, Profile, Warning};

use crate::blocks::{Block, BlockReader};
use crate::numbers::Decoder;
use crate::pages::{Entry, Listing, UnreadPages};
use crate::rows::{CounterHeading, Row, Sizes, ThreadHeading};
use crate::settle::settle;
use crate::{Checked, Error, record, samples, summary, version_1};

/// A file that is cut off or damaged gives the blocks before that, with a warning.
pub fn read(input: impl Read) -> Result<Profile, Error> {
    read_blocks(BlockReader::new(input)?, Totals::Ignored, |input, _, entry| {
        Ok(entry.read(input)?.map(Chunk::from))
    })
}

/// As [`read`], but each page stays in the file until it is needed.
pub fn read_lazily(file: File) -> Result<(Profile, UnreadPages), Error> {
    let (length, pages) = (file.metadata()?.len(), UnreadPages::default());
    let shared = Arc::new(Mutex::new(file.try_clone()?));
    // The two handles share a position, and settling the profile already needs some pages.
    let input = Positioned { file: &file, position: 0 };
    let profile = read_blocks(BlockReader::new(input)?, Totals::Kept, |input, offset, entry| {
        input.position += entry.size();
        if input.position > length {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(Some(pages.chunk(&shared, offset, entry)))
    })?;
    Ok((profile, pages))
}

struct Positioned<'a> {
    file: &'a File,
    position: u64,
}

impl Read for Positioned<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.file.seek(SeekFrom::Start(self.position))?;
        self.file.read(bytes).inspect(|&count| self.position += count as u64)
    }
}

/// Only a reader that leaves the samples unread has a use for them.
#[derive(Clone, Copy, PartialEq)]
enum Totals {
    Kept,
    Ignored,
}

/// What comes after a block.
enum Next {
    Block,
    Pages { kind: u8, thread: usize, listing: Listing },
    Nothing,
}

/// `fetch` takes the page at an offset off the input, and gives `None` if it is damaged.
fn read_blocks<R: Read>(
    mut blocks: BlockReader<R>,
    totals: Totals,
    mut fetch: impl FnMut(&mut R, u64, Entry) -> io::Result<Option<Chunk>>,
) -> Result<Profile, Error> {
    let (first_block, version) = (blocks.offset, blocks.version);
    let mut profile = Profile::default();
    let loss = loop {
        let offset = blocks.offset;
        let damaged = |cause| Error::Damaged { offset, cause };
        let (kind, thread, listing) = match blocks.next()? {
            Block::Whole(records) => {
                match replay(&mut profile, records, version).map_err(damaged)? {
                    Next::Block => continue,
                    Next::Pages { kind, thread, listing } => (kind, thread, listing),
                    Next::Nothing => break None,
                }
            }
            Block::Missing if offset == first_block => return Err(Error::CutOff),
            Block::Damaged if offset == first_block => return Err(damaged("a checksum is wrong")),
            Block::Missing => break Some(cut_off()),
            Block::Damaged => break Some(damage_at(offset)),
        };
        let mut failure = None;
        let samples = listing.samples(|entry| {
            let chunk = fetch(&mut blocks.input, blocks.offset, entry).transpose();
            let chunk = chunk.ok_or(None).and_then(|it| it.map_err(Some));
            chunk
                .map_err(|error| failure = Some(error))
                .ok()
                .inspect(|_| blocks.offset += entry.size())
        });
        let own = &mut Arc::make_mut(&mut profile.threads[thread]).samples;
        if kind == record::PAGED_SAMPLES {
            *own = samples;
        } else if totals == Totals::Kept && failure.is_none() {
            own.set_totals(samples);
        }
        match failure {
            None => {}
            Some(None) => break Some(damage_at(blocks.offset)),
            Some(Some(error)) if error.kind() == ErrorKind::UnexpectedEof => break Some(cut_off()),
            Some(Some(error)) => return Err(error.into()),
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

fn cut_off() -> (&'static str, String) {
    let cause =
        "The file has no end: it was cut off, or its recorder was killed or is still running.";
    ("cut_off", cause.into())
}

fn damage_at(offset: u64) -> (&'static str, String) {
    ("damaged_block", format!("The file is damaged at byte {offset}."))
}

fn replay(profile: &mut Profile, records: &[u8], version: u32) -> Checked<Next> {
    let from = &mut Decoder { bytes: records, last_time: 0, version };
    while !from.bytes.is_empty() {
        from.last_time = 0;
        let sizes = &Sizes::of(profile);
        let Profile { threads, counters, .. } = profile;
        match from.number()? {
            record::END => return Ok(Next::Nothing),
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
            kind @ (record::SAMPLES | record::AGED_SAMPLES) => {
                let thread = from.id(threads.len())?;
                samples::take(profile, thread as usize, kind == record::AGED_SAMPLES, from)?;
            }
            kind @ (record::PAGED_SAMPLES | record::TOTALS) => {
                let thread = from.id(threads.len())? as usize;
                let next = Next::Pages { kind, thread, listing: Listing::take(profile, from)? };
                return from
                    .bytes
                    .is_empty()
                    .then_some(next)
                    .ok_or("a record follows a list of pages");
            }
            record::EARLIER_MEMORY => samples::take_earlier(profile, from)?,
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
    Ok(Next::Block)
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
