//! The sampled blocks that are live. Each stands for the blocks that were not sampled too.

use flamewatch_profile::{Block, Builder, CounterId, HeapMetrics, Metric, Point, ProcessId};
use hashbrown::HashMap;

use super::{Site, SiteMut};
use crate::rows::Rows;

const COUNTER: &str = "Heap";

pub(super) struct Heap {
    metrics: HeapMetrics,
    /// By pid.
    programs: HashMap<u32, Program>,
    /// By block, its pid.
    owners: HashMap<u32, u32>,
    /// What went during a pause, and whether it was freed or only its process ended.
    late: Vec<(Block, bool)>,
    /// Carries the fractions of estimated counts over, so that rounding them is fair.
    uncounted: f64,
}

#[derive(Default)]
struct Program {
    /// Each with the bytes that are left of it, since a mapping can go in parts.
    blocks: HashMap<u32, (Block, i64)>,
    bytes: i64,
    counter: Option<CounterId>,
    is_hidden: bool,
}

impl Heap {
    pub fn new(builder: &mut Builder) -> Self {
        Self {
            metrics: HeapMetrics::new(builder, "allocations"),
            programs: HashMap::new(),
            owners: HashMap::new(),
            late: Vec::new(),
            uncounted: 0.5,
        }
    }

    pub fn allocate(
        &mut self,
        rows: &mut Rows,
        (pid, id): (u32, u32),
        site: Site,
        size: u64,
        chance: f64,
    ) {
        let (Site { thread, stack, tags }, time) = (site, rows.now());
        let (bytes, count) =
            ((size as f64 / chance).round() as i64, self.uncounted + chance.recip());
        self.uncounted = count.fract();
        let block = Block { thread, time, stack, tags, bytes, count: count as i64 };
        self.metrics.allocate(&mut rows.builder, &block);
        rows.extra_times.push(time);
        let program = self.programs.entry(pid).or_default();
        program.bytes = program.bytes.saturating_add(bytes);
        program.blocks.insert(id, (block, bytes));
        self.owners.insert(id, pid);
    }

    /// A block that was not recorded is passed over.
    pub fn free(&mut self, rows: &mut Rows, id: u32, share_left: f64) {
        let Some(program) = self.owners.get(&id).and_then(|pid| self.programs.get_mut(pid)) else {
            return;
        };
        let Some((block, left)) = program.blocks.get_mut(&id) else { return };
        let bytes = (*left - (block.bytes as f64 * share_left) as i64).max(0);
        let freed =
            Block { bytes, count: if share_left > 0.0 { 0 } else { block.count }, ..*block };
        (*left, program.bytes) = (*left - bytes, program.bytes - bytes);
        if share_left <= 0.0 {
            program.blocks.remove(&id);
            self.owners.remove(&id);
        }
        self.late.push((freed, true));
        if !rows.is_paused() {
            self.write_late_frees(rows);
        }
    }

    pub fn hide(&mut self, pid: u32) {
        self.programs.entry(pid).or_default().is_hidden = true;
    }

    pub fn end_program(&mut self, rows: &mut Rows, pid: u32) {
        for (id, (block, bytes)) in self.programs.remove(&pid).into_iter().flat_map(|it| it.blocks)
        {
            self.owners.remove(&id);
            self.late.push((Block { bytes, ..block }, false));
        }
        if !rows.is_paused() {
            self.write_late_frees(rows);
        }
    }

    pub fn write_late_frees(&mut self, rows: &mut Rows) {
        let time = rows.now();
        for (block, is_freed) in self.late.drain(..) {
            let write = if is_freed { HeapMetrics::free } else { HeapMetrics::abandon };
            write(self.metrics, &mut rows.builder, &block, time);
        }
    }

    pub fn write_counters(&mut self, rows: &mut Rows, row_of: impl Fn(u32) -> Option<ProcessId>) {
        let (time, builder) = (rows.now(), &mut rows.builder);
        for (&pid, program) in &mut self.programs {
            let Some(process) = row_of(pid).filter(|_| !program.is_hidden) else { continue };
            let counter = *program.counter.get_or_insert_with(|| {
                let known = builder.profile().counters.iter().rposition(|it| {
                    it.process == process && it.name == COUNTER && it.unit == Metric::BYTES
                });
                known.map_or_else(
                    || builder.add_counter(process, COUNTER, Metric::BYTES),
                    CounterId::new,
                )
            });
            builder.counter(counter).points.push(Point { time, value: program.bytes as f64 });
        }
    }

    pub fn forget_counters(&mut self) {
        self.programs.values_mut().for_each(|program| program.counter = None);
    }

    pub fn sites(&mut self) -> impl Iterator<Item = SiteMut<'_>> {
        let live = self.programs.values_mut().flat_map(|program| program.blocks.values_mut());
        let blocks =
            live.map(|(block, _)| block).chain(self.late.iter_mut().map(|(block, _)| block));
        blocks.map(|block| (&mut block.thread, &mut block.stack, &mut block.tags))
    }
}
