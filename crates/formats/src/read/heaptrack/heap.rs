//! Replays allocations and frees in one pass. A trace gets a row for each tick of heaptrack's clock
//! in which it allocated, and one for each later tick that frees some of that. So memory does not
//! grow with the allocations.

use std::num::NonZeroU32;

use flamewatch_profile::{
    Builder, CounterId, Holding, Metric, MetricId, Point, ProcessId, StackId, TagsId, ThreadId,
    Time,
};

pub(super) struct Heap {
    process: ProcessId,
    thread: ThreadId,
    metrics: [MetricId; 5],
    counters: [CounterId; 2],
    kinds: Vec<Option<(i64, Position)>>,
    /// The traces that allocate. Most are only callers, and would spread these out in memory.
    sites: Vec<Site>,
    /// By the number of a trace.
    site_positions: Vec<Option<Position>>,
    /// In time order. Those from `tick_start` on belong to the present tick.
    rows: Vec<Row>,
    /// In time order, of rows of earlier ticks.
    frees: Vec<Free>,
    /// The time of each earlier tick, and where its rows and its frees end.
    ticks: Vec<(Time, usize, usize)>,
    tick_start: usize,
    first_free_of_tick: usize,
    time: Time,
    held: i64,
    held_most_in_tick: i64,
    peak: Peak,
    /// The kind that was allocated last. A free sets it to 0, which is also a kind's number, since
    /// `heaptrack_print` does and the totals are to agree.
    last_kind: usize,
}

/// In `sites`, `rows` or `frees`, counted from 1. They are read at random, so their size sets the speed.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Position(NonZeroU32);

#[derive(Clone, Copy, Default)]
struct Peak {
    bytes: i64,
    /// How many times the heap has been larger than ever.
    number: u64,
    /// The number of its tick.
    tick: usize,
}

#[derive(Default)]
struct Site {
    trace: u32,
    stack: StackId,
    held: i64,
    /// What it held at the peak of this number. If there was a later one, it has not changed since.
    at_peak: (u64, i64),
    newest_row: Option<Position>,
    /// Its newest row with bytes that were not freed.
    leaking_row: Option<Position>,
    newest_free: Option<Position>,
}

struct Free {
    row: Position,
    bytes: i64,
}

struct Row {
    site: Position,
    /// The site's row before this one with bytes that were not freed.
    earlier: Option<Position>,
    allocated: i64,
    leaked: i64,
    allocations: u32,
    temporary: u32,
}

impl Heap {
    pub fn new(builder: &mut Builder) -> Self {
        let process = builder.add_process(None, "");
        let metrics = [
            builder.metric("allocated", Metric::BYTES),
            builder.metric("allocations", "allocations"),
            builder.metric("temporary", "allocations"),
            builder.memory_metric("leaked", Holding::Leaked),
            builder.memory_metric("peak", Holding::Peak),
        ];
        let counters = ["Heap", "Resident memory"];
        Self {
            process,
            thread: builder.add_thread(process, None, "All threads"),
            metrics,
            counters: counters.map(|name| builder.add_counter(process, name, Metric::BYTES)),
            kinds: Vec::new(),
            sites: Vec::new(),
            site_positions: Vec::new(),
            rows: Vec::new(),
            ticks: Vec::new(),
            frees: Vec::new(),
            tick_start: 0,
            first_free_of_tick: 0,
            time: 0,
            held: 0,
            held_most_in_tick: 0,
            peak: Peak::default(),
            last_kind: 0,
        }
    }

    pub fn describe(&self, builder: &mut Builder, command: &str) {
        let process = builder.process(self.process);
        process.command = command.split(' ').map(String::from).collect();
        process.name = process.command[0].rsplit('/').next().unwrap_or_default().into();
    }

    /// From a size and a trace.
    pub fn add_kind(&mut self, kind: Option<(i64, (usize, StackId))>) -> Option<()> {
        let kind = kind.and_then(|(size, (trace, stack))| Some((size, self.site(trace, stack)?)));
        self.kinds.push(kind);
        kind.map(drop)
    }

    fn site(&mut self, trace: usize, stack: StackId) -> Option<Position> {
        self.site_positions.resize(self.site_positions.len().max(trace + 1), None);
        if self.site_positions[trace].is_none() {
            let site = Site { trace: trace.try_into().ok()?, stack, ..Site::default() };
            self.site_positions[trace] = Position::push(&mut self.sites, site);
        }
        self.site_positions[trace]
    }

    #[inline]
    pub fn allocate(&mut self, kind: usize) -> Option<()> {
        let (size, number) = (*self.kinds.get(kind)?)?;
        let site = &mut self.sites[number.index()];
        let has_room = |row: &Position| {
            row.index() >= self.tick_start && self.rows[row.index()].allocations < u32::MAX
        };
        let position = site.newest_row.filter(has_room).or_else(|| {
            let (allocated, leaked, allocations, temporary) = (0, 0, 0, 0);
            let row =
                Row { site: number, earlier: None, allocated, leaked, allocations, temporary };
            Position::push(&mut self.rows, row)
        })?;
        self.held = self.held.checked_add(size)?;
        site.change(size, self.peak.number);
        let row = &mut self.rows[position.index()];
        site.newest_row = Some(position);
        if site.leaking_row != Some(position) {
            row.earlier = site.leaking_row.replace(position);
        }
        row.allocated = row.allocated.saturating_add(size);
        row.allocations += 1;
        row.leaked += size;
        self.held_most_in_tick = self.held_most_in_tick.max(self.held);
        if self.held > self.peak.bytes {
            self.peak =
                Peak { bytes: self.held, number: self.peak.number + 1, tick: self.ticks.len() };
        }
        self.last_kind = kind;
        Some(())
    }

    /// The file does not say which of a trace's allocations is freed, so the newest go first.
    #[inline]
    pub fn free(&mut self, kind: usize) -> Option<()> {
        let (mut size, number) = (*self.kinds.get(kind)?)?;
        let site = Some(&mut self.sites[number.index()]).filter(|site| site.held >= size)?;
        let newest = site.newest_row?;
        if std::mem::take(&mut self.last_kind) == kind {
            let temporary = &mut self.rows[newest.index()].temporary;
            *temporary = temporary.saturating_add(1);
        }
        self.held -= size;
        site.change(-size, self.peak.number);
        while size > 0 {
            let position = site.leaking_row?;
            let row = &mut self.rows[position.index()];
            let freed = size.min(row.leaked);
            (row.leaked, size) = (row.leaked - freed, size - freed);
            if row.leaked == 0 {
                site.leaking_row = row.earlier;
            }
            if position.index() < self.tick_start {
                let is_same = |free: &Position| {
                    free.index() >= self.first_free_of_tick
                        && self.frees[free.index()].row == position
                };
                let known = site.newest_free.filter(is_same);
                site.newest_free = known
                    .or_else(|| Position::push(&mut self.frees, Free { row: position, bytes: 0 }));
                self.frees[site.newest_free?.index()].bytes += freed;
            }
        }
        Some(())
    }

    pub fn tick(&mut self, builder: &mut Builder, time: Time) {
        self.point(builder, 0, self.held_most_in_tick as f64);
        self.ticks.push((self.time, self.rows.len(), self.frees.len()));
        self.first_free_of_tick = self.frees.len();
        self.time = self.time.max(time);
        (self.tick_start, self.held_most_in_tick) = (self.rows.len(), self.held);
    }

    pub fn resident(&self, builder: &mut Builder, bytes: u64) {
        self.point(builder, 1, bytes as f64);
    }

    fn point(&self, builder: &mut Builder, counter: usize, value: f64) {
        builder.counter(self.counters[counter]).points.push(Point { time: self.time, value });
    }

    /// `is_suppressed` is by the number of a trace.
    pub fn finish(mut self, builder: &mut Builder, is_suppressed: &[bool]) {
        self.tick(builder, self.time);
        let [allocated, allocations, temporary, leaked, peak] = self.metrics;
        // What each row held at the end of its tick, and what each site holds so far.
        let mut kept: Vec<i64> = self.rows.iter().map(|row| row.leaked).collect();
        self.frees.iter().for_each(|free| kept[free.row.index()] += free.bytes);
        let mut held = vec![0; self.sites.len()];
        let (mut first_row, mut first_free) = (0, 0);
        for (tick, &(time, rows_end, frees_end)) in self.ticks.iter().enumerate() {
            for index in std::mem::replace(&mut first_row, rows_end)..rows_end {
                let (row, kept) = (&self.rows[index], kept[index]);
                let site = &self.sites[row.site.index()];
                let hidden = if is_suppressed[site.trace as usize] { row.leaked } else { 0 };
                let weights = [
                    (allocated, row.allocated),
                    (allocations, row.allocations.into()),
                    (temporary, row.temporary.into()),
                    (leaked, kept - hidden),
                    (peak, kept),
                    (
                        if hidden > 0 { builder.metric("suppressed", Metric::BYTES) } else { peak },
                        hidden,
                    ),
                ];
                let weights = &weights[..5 + usize::from(hidden > 0)];
                builder.thread(self.thread).samples.push(time, site.stack, weights, TagsId::NONE);
                held[row.site.index()] += kept;
            }
            for free in &self.frees[std::mem::replace(&mut first_free, frees_end)..frees_end] {
                let site = self.rows[free.row.index()].site.index();
                let taken = self.ticks.partition_point(|tick| tick.1 <= free.row.index());
                let (age, stack) = (time - self.ticks[taken].0, self.sites[site].stack);
                let weights = [(leaked, -free.bytes), (peak, -free.bytes)];
                builder.thread(self.thread).samples.push_aged(
                    time,
                    age,
                    stack,
                    &weights,
                    TagsId::NONE,
                );
                held[site] -= free.bytes;
            }
            if tick == self.peak.tick {
                self.add_peak(builder, peak, time, &held);
            }
        }
    }

    /// The peak came and went within a tick. It gets the nanosecond after that tick's rows.
    fn add_peak(&self, builder: &mut Builder, metric: MetricId, time: Time, held: &[i64]) {
        let samples = &mut builder.thread(self.thread).samples;
        for (age, sign) in [(0, 1), (1, -1)] {
            for (site, held) in self.sites.iter().zip(held) {
                let (number, then) = site.at_peak;
                let more = if number == self.peak.number { then } else { site.held } - held;
                if more != 0 {
                    let (time, weights) = (time.saturating_add(1 + age), [(metric, sign * more)]);
                    samples.push_aged(time, age, site.stack, &weights, TagsId::NONE);
                }
            }
        }
    }
}

impl Position {
    /// `None` if the table is full.
    #[inline]
    fn push<T>(table: &mut Vec<T>, row: T) -> Option<Self> {
        let position = NonZeroU32::new((table.len() + 1).try_into().ok()?)?;
        table.push(row);
        Some(Self(position))
    }

    #[inline]
    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

impl Site {
    /// Its first change after a peak notes what it held then. So a peak costs no visit to each site.
    #[inline]
    fn change(&mut self, bytes: i64, peak: u64) {
        if self.at_peak.0 != peak {
            self.at_peak = (peak, self.held);
        }
        self.held += bytes;
    }
}
