//! Keeps a recording within its entries and its bytes.
//!
//! Old rows are dropped at every snapshot. The stacks and names that only they used are freed
//! later, by copying what is left into new tables once the old ones have doubled.

use flamewatch_profile::{
    Builder, CounterId, FunctionKind, Marker, Part, Point, Profile, Slice, StateSlice, Thread,
    ThreadId, Time,
};
use hashbrown::{HashMap, HashSet};

use crate::rows::Rows;
use crate::{Options, Trouble};

/// A time, a stack and five weights in its thread, and the time again in the list of all.
const SAMPLE_BYTES: usize = 60;
/// Room for a stack that is new from root to leaf.
const BYTES_PER_ENTRY: usize = 4096;
const STATE_BYTES_PER_ENTRY: usize = 256;
/// For each entry. Fine samples make the most of them.
const EXTRA_ROWS: usize = 20;
const CHUNK_ROWS: usize = 2048;
const SMALLEST_BUDGET: usize = 16 << 20;
/// Less than this is not worth a compaction.
const TABLE_SLACK: usize = 1 << 20;
/// Dropping threads renumbers the rest, which upsets a selection, so it is done rarely.
const SPENT_THREADS_KEPT: usize = 1000;
/// The dashboard's zoom and selection name functions by id, so ids last until there are this many.
const FUNCTIONS_KEPT: usize = 50_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Buffer {
    /// Where the next sample goes, below `size`.
    pub position: u64,
    /// In samples. Without a ring, about how many the memory limit holds.
    pub size: u64,
    /// How often the ring has wrapped.
    pub generation: u64,
    /// Some samples, slices, markers or counter values are gone.
    pub has_dropped_rows: bool,
}

pub(crate) struct Retention {
    entries: Option<usize>,
    budget: usize,
    /// Scheduler states can outnumber samples a hundredfold, and must not crowd them out.
    state_budget: usize,
    compacted_bytes: usize,
    most_threads: usize,
    dropped_since_compaction: bool,
    has_dropped_rows: bool,
}

#[derive(Default)]
struct Usage {
    states: usize,
    /// Slices, markers and points, which a program can make as many of as it likes.
    annotations: usize,
    /// Of all kinds of row on a timeline, states too.
    rows: usize,
    tables: usize,
}

impl Retention {
    pub fn new(&Options { entries, memory_limit, .. }: &Options) -> Self {
        let room = |bytes: usize| entries.map_or(usize::MAX, |n| n.saturating_mul(bytes));
        let budget = room(BYTES_PER_ENTRY).max(SMALLEST_BUDGET).min(memory_limit);
        let state_budget = room(STATE_BYTES_PER_ENTRY).max(SMALLEST_BUDGET / 2).min(budget / 2);
        Self {
            entries,
            budget,
            state_budget,
            compacted_bytes: 0,
            most_threads: 0,
            dropped_since_compaction: false,
            has_dropped_rows: false,
        }
    }

    pub fn buffer(&self, rows: &Rows) -> Buffer {
        let total = (rows.entry_times.dropped() + rows.entry_times.len()) as u64;
        let size = self.entries.unwrap_or(self.budget / SAMPLE_BYTES).max(1) as u64;
        let has_dropped_rows = self.has_dropped_rows;
        Buffer { position: total % size, size, generation: total / size, has_dropped_rows }
    }

    /// A program that only waits adds no entries, and must turn its ring all the same.
    pub fn trim_extra_rows(&mut self, rows: &mut Rows, threads: usize) {
        self.most_threads = self.most_threads.max(threads);
        let room =
            |kept: usize| kept.saturating_mul(EXTRA_ROWS).saturating_add(4 * self.most_threads);
        let excess =
            self.entries.map_or(0, |kept| rows.extra_times.len().saturating_sub(room(kept)));
        if let Some(last) = excess.checked_sub(1).filter(|_| !rows.is_paused()) {
            self.drop_until(rows, rows.extra_times[last]);
        }
    }

    pub fn trim(&mut self, rows: &mut Rows) {
        let excess = self.entries.map_or(0, |kept| rows.entry_times.len().saturating_sub(kept));
        if let Some(last) = excess.checked_sub(1) {
            self.drop_until(rows, rows.entry_times[last]);
        }
        let mut usage = Usage::of(rows.builder.profile());
        if usage.states > self.state_budget {
            warn_once(&mut rows.builder, Trouble::StatesCut);
        }
        while usage.states > self.state_budget {
            let threads = &rows.builder.profile().threads;
            let oldest = threads.iter().filter_map(|thread| Some(thread.states.first()?.end)).min();
            let cutoff = end_of_oldest_eighth(oldest, rows.now());
            drop_states(&mut rows.builder, cutoff);
            usage = Usage::of(rows.builder.profile());
        }
        while usage.annotations > self.state_budget / 2 {
            warn_once(&mut rows.builder, Trouble::AnnotationsCut);
            let cutoff =
                end_of_oldest_eighth(oldest_annotation(rows.builder.profile()), rows.now());
            drop_annotations(&mut rows.builder, cutoff);
            (self.dropped_since_compaction, self.has_dropped_rows) = (true, true);
            let before = std::mem::replace(&mut usage, Usage::of(rows.builder.profile()));
            if usage.annotations == before.annotations {
                break;
            }
        }
        if usage.rows + usage.tables > self.budget {
            let oldest = rows.builder.profile().bounds().map(|bounds| bounds.start);
            let oldest = rows.entry_times.first().copied().or(oldest);
            self.drop_until(rows, end_of_oldest_eighth(oldest, rows.now()));
            self.entries.get_or_insert(rows.entry_times.len().max(1));
            warn_once(&mut rows.builder, Trouble::MemoryLimit);
        }
    }

    pub fn wants_compaction(&self, profile: &Profile) -> bool {
        if !self.dropped_since_compaction {
            return false;
        }
        let Usage { rows, tables, .. } = Usage::of(profile);
        // Compacting before the budget is reached spares the rows that it would cost.
        let grown = tables.saturating_sub(self.compacted_bytes);
        let is_tight = rows + tables > self.budget / 16 * 15 && grown > self.budget / 16;
        is_tight || rows + tables > self.budget || grown > self.compacted_bytes + TABLE_SLACK
    }

    /// Gives the old profile, and the new id of each thread that is left.
    pub fn compact(
        &mut self,
        builder: &mut Builder,
        in_use: &HashSet<ThreadId>,
    ) -> (Profile, HashMap<ThreadId, ThreadId>) {
        // The old builder's indexes are freed before the copy is made.
        let old = std::mem::take(builder).snapshot();
        let mut threads: Vec<ThreadId> = (0..old.threads.len()).map(ThreadId::new).collect();
        let is_spent = |id: &ThreadId| old[*id].is_empty() && !in_use.contains(id);
        if threads.iter().filter(|id| is_spent(id)).count() > SPENT_THREADS_KEPT {
            threads.retain(|id| !is_spent(id));
        }
        builder.meta().clone_from(&old.meta);
        builder.warnings().clone_from(&old.warnings);
        if old.functions.len() <= FUNCTIONS_KEPT {
            builder.adopt_functions(&old);
        }
        let moved = builder.absorb(&old, &Part { threads: Some(threads), ..Part::default() });
        builder.supersede(&old);
        self.compacted_bytes = Usage::of(builder.profile()).tables;
        self.dropped_since_compaction = false;
        (old, moved)
    }

    /// Drops every kind of row up to and including `cutoff`.
    fn drop_until(&mut self, rows: &mut Rows, cutoff: Time) {
        let is_old = |&time: &Time| time <= cutoff;
        rows.entry_times.drop_front(rows.entry_times.partition_point(is_old));
        rows.extra_times.drop_front(rows.extra_times.partition_point(is_old));
        let is_paused = rows.is_paused();
        let builder = &mut rows.builder;
        drop_states(builder, cutoff);
        for id in (0..builder.profile().threads.len()).map(ThreadId::new) {
            let thread = &builder.profile()[id];
            let samples = thread.samples.times().partition_point(|time| is_old(&time));
            // Changing a thread copies its newest rows away from the last snapshot.
            if samples > 0 {
                let held = thread.samples.held_before(samples, &builder.profile().metrics);
                builder.thread(id).samples.set_earlier(held);
                builder.thread(id).samples.drop_front(samples);
            }
        }
        drop_annotations(builder, cutoff);
        let paused = builder.paused();
        let closed = paused.len().saturating_sub(is_paused.into());
        paused.drain(..paused[..closed].partition_point(|span| span.end <= cutoff));
        (self.dropped_since_compaction, self.has_dropped_rows) = (true, true);
    }
}

fn drop_states(builder: &mut Builder, cutoff: Time) {
    for id in (0..builder.profile().threads.len()).map(ThreadId::new) {
        let count = builder.profile()[id].states.partition_point(|slice| slice.end <= cutoff);
        if count > 0 {
            builder.thread(id).states.drop_front(count);
        }
    }
}

/// A label that reaches past `cutoff` is cut there, and a timed call keeps its duration. A slice that
/// ends at it may still be open.
fn drop_annotations(builder: &mut Builder, cutoff: Time) {
    for id in (0..builder.profile().threads.len()).map(ThreadId::new) {
        let thread = &builder.profile()[id];
        let markers = thread.markers.partition_point(|marker| marker.time <= cutoff);
        let mut firsts = thread.lanes.iter().flatten().filter_map(|row| row.first());
        if markers == 0 && firsts.all(|slice| slice.start >= cutoff) {
            continue;
        }
        builder.thread(id).markers.drop_front(markers);
        let mut lanes = std::mem::take(&mut builder.thread(id).lanes);
        let profile = builder.profile();
        let is_cut = |slice: &&Slice| {
            let function = profile[profile[slice.stack].frame].function;
            slice.start < cutoff && profile[function].kind == FunctionKind::Label
        };
        for row in lanes.iter_mut().flatten() {
            row.drop_front(row.partition_point(|slice| slice.end < cutoff));
            if let Some(&first) = row.first().filter(is_cut) {
                row.set(0, Slice { start: cutoff, ..first });
            }
        }
        builder.thread(id).lanes = lanes;
    }
    for id in (0..builder.profile().counters.len()).map(CounterId::new) {
        let points = builder.profile()[id].points.partition_point(|point| point.time <= cutoff);
        if points > 0 {
            builder.counter(id).points.drop_front(points);
        }
    }
}

fn oldest_annotation(profile: &Profile) -> Option<Time> {
    let rows = profile.threads.iter().flat_map(|thread| thread.lanes.iter().flatten());
    let slices = rows.filter_map(|row| Some(row.first()?.start));
    let markers = profile.threads.iter().filter_map(|thread| Some(thread.markers.first()?.time));
    let points = profile.counters.iter().filter_map(|counter| Some(counter.points.first()?.time));
    slices.chain(markers).chain(points).min()
}

fn end_of_oldest_eighth(oldest: Option<Time>, now: Time) -> Time {
    oldest.map_or(now, |oldest| oldest + (now - oldest) / 8)
}

fn warn_once(builder: &mut Builder, trouble: Trouble) {
    if !trouble.is_reported(builder) {
        trouble.report(builder, 1);
    }
}

impl Usage {
    fn of(profile: &Profile) -> Self {
        let mut usage = Self::default();
        let sample_bytes =
            SAMPLE_BYTES + profile.metrics.len().saturating_sub(5) * size_of::<i64>();
        for thread in &profile.threads {
            usage.states += thread.states.len() * size_of::<StateSlice>();
            usage.rows += thread.samples.len() * sample_bytes;
            // A thread that the ring has left behind still holds its last chunk of each column.
            if thread.is_empty() {
                usage.tables += thread.samples.times().dropped().min(CHUNK_ROWS) * SAMPLE_BYTES
                    + thread.states.dropped().min(CHUNK_ROWS) * size_of::<StateSlice>();
            }
            let slices: usize = thread.lanes.iter().flatten().map(|row| row.len()).sum();
            usage.annotations +=
                thread.markers.len() * size_of::<Marker>() + slices * size_of::<Slice>();
        }
        let points: usize = profile.counters.iter().map(|counter| counter.points.len()).sum();
        usage.annotations += points * size_of::<Point>();
        usage.rows += usage.states + usage.annotations;
        // Each row counts with its entries in the builder's index and in our caches.
        usage.tables += profile.stacks.len() * 32
            + profile.frames.len() * 96
            + profile.functions.len() * 48
            + profile.tag_sets.len() * 128
            + profile.libraries.len() * 512
            + profile.strings.bytes()
            + (profile.threads.len() + profile.counters.len()) * 2 * size_of::<Thread>();
        usage
    }
}
