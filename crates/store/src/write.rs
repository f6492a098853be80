//! Logs the difference between two profiles. Rows come after those that they name, so the blocks
//! before any cut make sense.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use flamewatch_profile::*;

use crate::blocks::BlockWriter;
use crate::numbers::Encoder;
use crate::rows::{CounterHeading, Row, ThreadHeading};
use crate::{pages, record, samples, summary};

/// LZ4 looks no further back, so larger blocks would pack no better, and lose more to a cut.
const BLOCK_BYTES: usize = 64 << 10;
const RECORD_ROWS: usize = 2048;

pub fn write(profile: &Profile, out: impl Write) -> io::Result<()> {
    Writer::new(out)?.finish(profile).map(drop)
}

/// Keeps a file up with a growing profile. After an error, the file takes no more.
pub struct Writer<W> {
    blocks: BlockWriter<W>,
    block: Encoder,
    /// What reading the file gives so far.
    written: Profile,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W) -> io::Result<Self> {
        Ok(Self {
            blocks: BlockWriter::new(out)?,
            block: Encoder::default(),
            written: Profile::default(),
        })
    }

    /// Takes the next snapshot of one recording. New and changed rows cost little; once samples have
    /// gone, as from a ring, the whole profile is written again.
    pub fn append(&mut self, snapshot: &Profile) -> io::Result<()> {
        self.changes(snapshot)?;
        self.end_block()
    }

    /// Appends the last snapshot, and marks the file as whole.
    pub fn finish(mut self, snapshot: &Profile) -> io::Result<W> {
        let was_empty =
            |id: usize| self.written.threads.get(id).is_none_or(|it| it.samples.is_empty());
        let is_afresh = !has_only_grown(&self.written, snapshot);
        let threads = snapshot.threads.iter().enumerate();
        let paged: Vec<_> = threads
            .filter(|&(id, it)| (is_afresh || was_empty(id)) && is_paged(&it.samples))
            .collect();
        self.changes(snapshot)?;
        for (id, thread) in paged {
            if let Some(totals) = thread.samples.totals() {
                self.pages(record::TOTALS, id, &totals, snapshot.metrics.len())?;
            }
        }
        self.record(record::END, &[], |_| ())?;
        self.end_block()?;
        Ok(self.blocks.out)
    }

    fn changes(&mut self, new: &Profile) -> io::Result<()> {
        if new.metrics.len() > summary::MAX_METRICS {
            let limit = summary::MAX_METRICS;
            return Err(io::Error::other(format!("the file holds at most {limit} metrics")));
        }
        let mut old = std::mem::replace(&mut self.written, new.clone());
        if !has_only_grown(&old, new) {
            self.record(record::RESTART, &[], |_| ())?;
            old = Profile::default();
        }
        self.record(record::SUMMARY, &[], |out| summary::put(new, out))?;
        self.shared_tables(&old, new)?;
        let (no_thread, no_counter) = (Arc::default(), Arc::default());
        for (id, thread) in new.threads.iter().enumerate() {
            let old = old.threads.get(id).unwrap_or(&no_thread);
            if !Arc::ptr_eq(old, thread) {
                self.timeline(id, old, thread, new.metrics.len())?;
            }
        }
        for (id, counter) in new.counters.iter().enumerate() {
            let old = old.counters.get(id).unwrap_or(&no_counter);
            self.column(record::POINTS, &[id], &old.points, &counter.points)?;
        }
        self.column(record::FLOWS, &[], &old.flows, &new.flows)
    }

    fn shared_tables(&mut self, old: &Profile, new: &Profile) -> io::Result<()> {
        for run in pieces(old.strings.count()..new.strings.count()) {
            let texts: Vec<&str> = run.map(|id| &new[StringId::new(id)]).collect();
            self.record(record::STRINGS, &[], |out| out.list(&texts, |out, text| out.text(text)))?;
        }
        let pairs: Vec<_> = new.categories.defined().skip(old.categories.defined().len()).collect();
        for run in pairs.chunks(RECORD_ROWS) {
            self.record(record::CATEGORIES, &[], |out| {
                out.list(run, |out, &pair| {
                    <[&str; 3]>::from(pair).into_iter().for_each(|t| out.text(t))
                });
            })?;
        }
        self.column(record::LIBRARIES, &[], &old.libraries, &new.libraries)?;
        self.column(record::FUNCTIONS, &[], &old.functions, &new.functions)?;
        self.column(record::FRAMES, &[], &old.frames, &new.frames)?;
        self.column(record::STACKS, &[], &old.stacks, &new.stacks)?;
        self.column(record::TAG_SETS, &[], &old.tag_sets, &new.tag_sets)?;
        self.headings(record::PROCESSES, &old.processes, &new.processes, Arc::clone)?;
        self.headings(record::THREADS, &old.threads, &new.threads, |t| ThreadHeading::of(t))?;
        self.headings(record::COUNTERS, &old.counters, &new.counters, |c| CounterHeading::of(c))
    }

    fn timeline(
        &mut self,
        id: usize,
        old: &Thread,
        new: &Thread,
        metrics: usize,
    ) -> io::Result<()> {
        let is_continued = are_continued(&old.samples, &new.samples, metrics);
        let mut first = if is_continued { old.samples.len() } else { 0 };
        if first == 0 && is_paged(&new.samples) {
            self.pages(record::PAGED_SAMPLES, id, &new.samples, metrics)?;
            first = new.samples.len() / Page::ROWS * Page::ROWS;
        }
        for run in pieces(first..new.samples.len()) {
            let has_ages = samples::has_ages(&new.samples, run.clone());
            self.record(
                if has_ages { record::AGED_SAMPLES } else { record::SAMPLES },
                &[id],
                |out| samples::put(&new.samples, run, metrics, out),
            )?;
        }
        let kept_earlier =
            if is_continued && !old.samples.is_empty() { old.samples.earlier() } else { &[] };
        if new.samples.earlier() != kept_earlier || new.samples.earlier() != old.samples.earlier() {
            self.record(record::EARLIER_MEMORY, &[id], |out| {
                samples::put_earlier(&new.samples, out)
            })?;
        }
        for (lane, (old_rows, new_rows)) in old.lanes.iter().zip(&new.lanes).enumerate() {
            for (depth, row) in new_rows.iter().enumerate() {
                let (place, none) = ([id, lane, depth], Column::default());
                if depth >= old_rows.len() && row.is_empty() {
                    self.rows(record::SLICES, &place, row, 0..0)?;
                }
                self.column(record::SLICES, &place, old_rows.get(depth).unwrap_or(&none), row)?;
            }
        }
        let mut kept = old.states.clone();
        kept.drop_front(new.states.dropped() - old.states.dropped());
        if kept.len() < old.states.len() {
            self.record(record::DROPPED_STATES, &[id, old.states.len() - kept.len()], |_| ())?;
        }
        self.column(record::STATES, &[id], &kept, &new.states)?;
        self.column(record::MARKERS, &[id], &old.markers, &new.markers)
    }

    fn pages(&mut self, kind: u8, id: usize, samples: &Samples, metrics: usize) -> io::Result<()> {
        let mut bytes = Vec::new();
        self.record(kind, &[id], |out| bytes = pages::put(samples, metrics, out))?;
        self.end_block()?;
        self.blocks.write_pages(&bytes)
    }

    fn headings<T, H: Row + PartialEq>(
        &mut self,
        kind: u8,
        old: &[T],
        new: &[T],
        heading: impl Fn(&T) -> H,
    ) -> io::Result<()> {
        let [old, new] = [old, new].map(|rows| rows.iter().map(&heading).collect());
        self.column(kind, &[], &old, &new)
    }

    /// New rows come before changed ones, which may name them.
    fn column<T: Row + PartialEq>(
        &mut self,
        kind: u8,
        place: &[usize],
        old: &Column<T>,
        new: &Column<T>,
    ) -> io::Result<()> {
        let changed: Vec<usize> = changed_rows(old, new).collect();
        let changed = changed.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len());
        let mut runs = std::iter::once(old.len()..new.len()).chain(changed).flat_map(pieces);
        runs.try_for_each(|run| self.rows(kind, place, new, run))
    }

    fn rows<T: Row>(
        &mut self,
        kind: u8,
        place: &[usize],
        column: &Column<T>,
        run: Range<usize>,
    ) -> io::Result<()> {
        self.record(kind, place, |out| {
            out.count(run.start);
            out.count(run.len());
            column.range(run).for_each(|row| row.put(out));
        })
    }

    /// `place` says whose rows these are.
    fn record(
        &mut self,
        kind: u8,
        place: &[usize],
        put: impl FnOnce(&mut Encoder),
    ) -> io::Result<()> {
        if self.block.bytes.len() >= BLOCK_BYTES {
            self.end_block()?;
        }
        self.block.last_time = 0;
        self.block.number(kind);
        place.iter().for_each(|&id| self.block.count(id));
        put(&mut self.block);
        Ok(())
    }

    fn end_block(&mut self) -> io::Result<()> {
        if self.block.bytes.is_empty() {
            return Ok(());
        }
        self.blocks.write(&self.block.bytes)?;
        self.block.bytes.clear();
        Ok(())
    }
}

fn is_paged(samples: &Samples) -> bool {
    samples.len() >= pages::LEAST_ROWS && !samples::has_ages(samples, 0..samples.len())
}

fn pieces(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(RECORD_ROWS).map(move |start| start..rows.end.min(start + RECORD_ROWS))
}

/// Records add and replace rows, but remove none other than the oldest states.
fn has_only_grown(old: &Profile, new: &Profile) -> bool {
    let sizes = |profile: &Profile| {
        let Profile { strings, libraries, functions, frames, stacks, tag_sets, .. } = profile;
        let Profile { metrics, processes, threads, counters, flows, .. } = profile;
        let tables = [libraries.len(), functions.len(), frames.len(), stacks.len(), tag_sets.len()];
        let rest = [metrics.len(), processes.len(), threads.len(), counters.len(), flows.len()];
        [strings.count(), profile.categories.defined().len()].into_iter().chain(tables).chain(rest)
    };
    let same_strings = || (0..old.strings.count()).map(StringId::new).all(|id| old[id] == new[id]);
    sizes(old).zip(sizes(new)).all(|(old, new)| old <= new)
        && (old.revision == new.revision || same_strings())
        && old.categories.defined().zip(new.categories.defined()).all(|(old, new)| old == new)
        && old.threads.iter().zip(&new.threads).all(|(old, new)| thread_has_only_grown(old, new))
        && old.counters.iter().zip(&new.counters).all(|(old, new)| grew(&old.points, &new.points))
        && grew(&old.flows, &new.flows)
}

fn thread_has_only_grown(old: &Thread, new: &Thread) -> bool {
    let mut lanes = old.lanes.iter().zip(&new.lanes);
    old.samples.len() <= new.samples.len()
        && old.samples.times().dropped() == new.samples.times().dropped()
        && old.states.dropped() <= new.states.dropped()
        && old.states.dropped() + old.states.len() <= new.states.dropped() + new.states.len()
        && grew(&old.markers, &new.markers)
        && lanes.all(|(old, new)| {
            old.len() <= new.len() && old.iter().zip(new).all(|(old, new)| grew(old, new))
        })
}

fn grew<T>(old: &Column<T>, new: &Column<T>) -> bool {
    old.len() <= new.len() && old.dropped() == new.dropped()
}

fn are_continued(old: &Samples, new: &Samples, metrics: usize) -> bool {
    let mut metrics = (0..metrics).map(MetricId::new);
    new.times().starts_with(old.times())
        && new.stacks().starts_with(old.stacks())
        && start_alike(old.ages(), new.ages(), old.len())
        && start_alike(old.tags(), new.tags(), old.len())
        && metrics.all(|metric| start_alike(old.weights(metric), new.weights(metric), old.len()))
}

fn start_alike<T: Whole>(old: &SparseColumn<T>, new: &SparseColumn<T>, rows: usize) -> bool {
    match (old, new) {
        (SparseColumn::Varied(old), SparseColumn::Varied(new)) => new.starts_with(old),
        (SparseColumn::Uniform { .. }, SparseColumn::Uniform { .. }) => {
            rows == 0 || old.get(0) == new.get(0)
        }
        _ => (0..rows).all(|row| old.get(row) == new.get(row)),
    }
}

/// Chunks that the two share are passed over unread, so the cost follows the change.
fn changed_rows<T: PartialEq>(old: &Column<T>, new: &Column<T>) -> impl Iterator<Item = usize> {
    let mut end = 0;
    old.chunks(0..old.len()).flat_map(move |chunk| {
        let rows = end..end + chunk.len();
        end = rows.end;
        let is_shared = new.chunks(rows.clone()).next().is_some_and(|new| std::ptr::eq(new, chunk));
        if is_shared { 0..0 } else { rows }.filter(move |&row| old[row] != new[row])
    })
}
