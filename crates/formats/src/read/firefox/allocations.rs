//! Firefox's sampled allocations. Gecko writes them as markers, and the processed format as tables.

use flamewatch_profile::{
    Block, Builder, HeapMetrics, Metric, StackId, Tag, TagsId, ThreadId, Time,
};
use hashbrown::HashMap;
use serde_json::Value;

use super::Clock;
use super::payload::{Context, Payload, text};
use super::samples::{times, warn_of_untimed_rows};
use super::stacks::warn_of_broken_links;
use super::table::Table;
use crate::build::totals::OBJECTS;

pub(super) const ALLOCATED: &str = HeapMetrics::ALLOCATED;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Heap {
    JavaScript,
    Native,
}

/// One thread's. Firefox puts the native ones of a whole process on its main thread.
#[derive(Default)]
pub(super) struct Allocations {
    rows: Vec<Row>,
    /// The row of each block that has not been freed, by address.
    live: HashMap<u64, usize>,
}

struct Row {
    time: Time,
    stack: StackId,
    tags: TagsId,
    /// Below zero for a free.
    bytes: i64,
    /// Only a block with an address can be seen to stay or to go.
    has_address: bool,
    freed: Option<Time>,
}

impl Heap {
    pub fn of_marker(payload: &Payload) -> Option<Self> {
        match text(payload, "type") {
            "JS allocation" => Some(Self::JavaScript),
            "Native allocation" => Some(Self::Native),
            _ => None,
        }
    }

    fn tags(self, builder: &mut Builder, class: &str) -> TagsId {
        let heap = if self == Self::Native { "native" } else { "js" };
        let pairs = [("heap", heap), ("class", class)].into_iter().filter(|it| !it.1.is_empty());
        let tags = pairs.map(|(k, v)| Tag { key: builder.string(k), value: builder.string(v) });
        let tags = tags.collect();
        builder.tags(tags)
    }
}

impl Allocations {
    pub fn add_marker(
        &mut self,
        builder: &mut Builder,
        (heap, time): (Heap, Time),
        mut payload: Payload,
        context: &Context,
    ) {
        let stack = context.take_stack(&mut payload).unwrap_or(StackId::ROOT);
        let number = |key: &str| payload.get(key).and_then(Value::as_f64);
        let tags = heap.tags(builder, text(&payload, "className"));
        self.add(time, stack, tags, number("size"), number("memoryAddress"));
    }

    pub fn add_table(
        &mut self,
        builder: &mut Builder,
        (heap, table): &(Heap, Table),
        stacks: &[StackId],
        clock: Clock,
    ) {
        let [stack, size, address, class] =
            ["stack", "weight", "memoryAddress", "className"].map(|name| &table[name]);
        for (row, time) in times(table, clock).take(size.len()).enumerate() {
            let Some(time) = time else {
                warn_of_untimed_rows(builder, 1);
                continue;
            };
            let stack = stack.index(row).map_or(Some(StackId::ROOT), |i| stacks.get(i).copied());
            warn_of_broken_links(builder, stack.is_none().into());
            let tags = heap.tags(builder, class.json(row).unwrap_or_default().trim_matches('"'));
            let stack = stack.unwrap_or(StackId::ROOT);
            self.add(time, stack, tags, size.number(row), address.number(row));
        }
    }

    fn add(
        &mut self,
        time: Time,
        stack: StackId,
        tags: TagsId,
        size: Option<f64>,
        address: Option<f64>,
    ) {
        let (bytes, address) = (size.unwrap_or(0.0) as i64, address.map(f64::to_bits));
        // An address that is given out again was freed, even if the profile lacks that.
        if let Some(row) = address.and_then(|address| self.live.remove(&address)) {
            self.rows[row].freed = Some(time);
        }
        let block = address.filter(|_| bytes >= 0);
        self.live.extend(block.map(|address| (address, self.rows.len())));
        self.rows.push(Row { time, stack, tags, bytes, has_address: block.is_some(), freed: None });
    }

    pub fn add_to(self, builder: &mut Builder, thread: ThreadId) {
        for Row { time, stack, tags, bytes, has_address, freed } in self.rows {
            if has_address {
                let metrics = HeapMetrics::new(builder, OBJECTS);
                let block = Block { thread, time, stack, tags, bytes, count: 1 };
                metrics.allocate(builder, &block);
                freed.inspect(|&time| metrics.free(builder, &block, time));
                continue;
            }
            let weights = match bytes {
                ..0 => vec![(builder.metric("freed", Metric::BYTES), bytes.saturating_neg())],
                _ => vec![
                    (builder.metric(ALLOCATED, Metric::BYTES), bytes),
                    (builder.metric("allocations", OBJECTS), 1),
                ],
            };
            builder.thread(thread).samples.push(time, stack, &weights, tags);
        }
    }
}
