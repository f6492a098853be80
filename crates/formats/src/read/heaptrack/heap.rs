//! Replays allocations and frees in one pass. A trace gets a row for each tick of heaptrack's clock
//! in which it allocated, so memory does not grow with the allocations.

use flamewatch_profile::{
    Builder, CounterId, Metric, MetricId, Point, ProcessId, StackId, TagsId, ThreadId, Time,
};

pub(super) struct Heap {
    process: ProcessId,
    thread: ThreadId,
    metrics: [MetricId; 5],
    counters: [CounterId; 2],
    /// A size, and a position in `sites`.
    kinds: Vec<Option<(i64, usize)>>,
    /// By the number of a trace.
    sites: Vec<Site>,
    /// In time order. Those from `tick_start` on belong to the present tick.
    rows: Vec<Row>,
    tick_start: usize,
    time: Time,
    held: i64,
    held_most_in_tick: i64,
    peak: Peak,
    /// The kind that was allocated last. A free sets it to 0, which is also a kind's number, since
    /// `heaptrack_print` does and the totals are to agree.
    last_kind: usize,
}

#[derive(Clone, Copy, Default)]
struct Peak {
    bytes: i64,
    /// How many times the heap has been larger than ever.
    number: u64,
    time: Time,
}

#[derive(Clone, Default)]
struct Site {
    stack: StackId,
    held: i64,
    /// What it held at the peak of this number. If there was a later one, it has not changed since.
    at_peak: (u64, i64),
    newest_row: Option<usize>,
    /// Its newest row with bytes that were not freed.
    leaking_row: Option<usize>,
}

#[derive(Clone, Copy, Default)]
struct Row {
    time: Time,
    site: usize,
    allocated: i64,
    allocations: i64,
    temporary: i64,
    leaked: i64,
    /// The site's row before this one with bytes that were not freed.
    earlier: Option<usize>,
}

impl Heap {
    pub fn new(builder: &mut Builder) -> Self {
        let process = builder.add_process(None, "");
        let metrics = [
            ("allocated", Metric::BYTES),
            ("allocations", "allocations"),
            ("temporary", "allocations"),
            ("leaked", Metric::BYTES),
            ("peak", Metric::BYTES),
        ];
        let counters = ["Heap", "Resident memory"];
        Self {
            process,
            thread: builder.add_thread(process, None, "All threads"),
            metrics: metrics.map(|(name, unit)| builder.metric(name, unit)),
            counters: counters.map(|name| builder.add_counter(process, name, Metric::BYTES)),
            kinds: Vec::new(),
            sites: Vec::new(),
            rows: Vec::new(),
            tick_start: 0,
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
        self.kinds.push(kind.map(|(size, (site, _))| (size, site)));
        let (_, (site, stack)) = kind?;
        self.sites.resize(self.sites.len().max(site + 1), Site::default());
        self.sites[site].stack = stack;
        Some(())
    }

    #[inline]
    pub fn allocate(&mut self, kind: usize) -> Option<()> {
        let (size, number) = (*self.kinds.get(kind)?)?;
        self.held = self.held.checked_add(size)?;
        let site = &mut self.sites[number];
        site.change(size, self.peak.number);
        let position = site.newest_row.filter(|&row| row >= self.tick_start).unwrap_or_else(|| {
            self.rows.push(Row { time: self.time, site: number, ..Row::default() });
            self.rows.len() - 1
        });
        let row = &mut self.rows[position];
        site.newest_row = Some(position);
        if site.leaking_row != Some(position) {
            row.earlier = site.leaking_row.replace(position);
        }
        row.allocated = row.allocated.saturating_add(size);
        row.allocations += 1;
        row.leaked += size;
        self.held_most_in_tick = self.held_most_in_tick.max(self.held);
        if self.held > self.peak.bytes {
            self.peak = Peak { bytes: self.held, number: self.peak.number + 1, time: self.time };
        }
        self.last_kind = kind;
        Some(())
    }

    /// The file does not say which of a trace's allocations is freed, so the newest go first.
    #[inline]
    pub fn free(&mut self, kind: usize) -> Option<()> {
        let (mut size, number) = (*self.kinds.get(kind)?)?;
        let site = Some(&mut self.sites[number]).filter(|site| site.held >= size)?;
        self.rows[site.newest_row?].temporary += i64::from(self.last_kind == kind);
        self.last_kind = 0;
        self.held -= size;
        site.change(-size, self.peak.number);
        while size > 0 {
            let row = &mut self.rows[site.leaking_row?];
            let freed = size.min(row.leaked);
            (row.leaked, size) = (row.leaked - freed, size - freed);
            if row.leaked == 0 {
                site.leaking_row = row.earlier;
            }
        }
        Some(())
    }

    pub fn tick(&mut self, builder: &mut Builder, time: Time) {
        self.point(builder, 0, self.held_most_in_tick as f64);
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
        let (before, after) =
            self.rows.split_at(self.rows.partition_point(|row| row.time <= self.peak.time));
        let add_rows = |builder: &mut Builder, rows: &[Row]| {
            for row in rows {
                let leaked = match row.leaked > 0 && is_suppressed[row.site] {
                    true => builder.metric("suppressed", Metric::BYTES),
                    false => leaked,
                };
                let weights = [
                    (allocated, row.allocated),
                    (allocations, row.allocations),
                    (temporary, row.temporary),
                    (leaked, row.leaked),
                ];
                let samples = &mut builder.thread(self.thread).samples;
                samples.push(row.time, self.sites[row.site].stack, &weights, TagsId::NONE);
            }
        };
        add_rows(builder, before);
        for site in &self.sites {
            let (number, then) = site.at_peak;
            let bytes = if number == self.peak.number { then } else { site.held };
            if bytes > 0 {
                let samples = &mut builder.thread(self.thread).samples;
                samples.push(self.peak.time, site.stack, &[(peak, bytes)], TagsId::NONE);
            }
        }
        add_rows(builder, after);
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
