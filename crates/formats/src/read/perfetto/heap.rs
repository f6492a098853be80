//! heapprofd's dumps. Each holds the running totals of every stack since profiling began.

use flamewatch_profile::{Metric, StackId, ThreadId, Time};
use hashbrown::HashMap;

use super::callstacks::{Callstacks, Symbols};
use super::profile_schema::{HeapDump, HeapSample};
use super::samples::{warn_of_stop, weight};
use super::schema::text;
use crate::build::totals::OBJECTS;
use crate::build::trace::Trace;

/// The Java heap, whose profiler reports no frees.
const ART_HEAP: &[u8] = b"com.android.art";

#[derive(Default)]
pub(super) struct Heaps {
    /// By sequence, with their times. A dump's call stacks may follow it, in later packets.
    waiting: HashMap<u32, Vec<(Time, HeapDump)>>,
    /// By sequence, heap and call stack id. A stack that the profiler forgets returns with a new id.
    latest: HashMap<(u32, ThreadId, u64), Latest>,
}

struct Latest {
    time: Time,
    stack: StackId,
    totals: HeapSample,
    reports_frees: bool,
}

impl Heaps {
    pub fn add_dump(&mut self, sequence: u32, time: Time, dump: HeapDump) {
        self.waiting.entry(sequence).or_default().push((time, dump));
    }

    /// Gives each stack a row for what it allocated since the dump before.
    pub fn finish_dumps(
        &mut self,
        trace: &mut Trace,
        sequence: u32,
        callstacks: &mut Callstacks,
        symbols: &mut Symbols,
    ) {
        for (time, dump) in self.waiting.remove(&sequence).unwrap_or_default() {
            let has_failed = dump.buffer_overran || dump.buffer_corrupted || dump.client_error != 0;
            warn_of_stop(&mut trace.builder, has_failed || dump.was_rejected || dump.hit_guardrail);
            let process = trace.tasks.process(&mut trace.builder, dump.pid.try_into().ok());
            let name = if dump.heap_name.is_empty() { &b"malloc"[..] } else { &dump.heap_name };
            let heap = trace.tasks.track(&mut trace.builder, process, &text(name));
            for totals in dump.samples {
                let (builder, iid) = (&mut trace.builder, totals.callstack_iid);
                let stack = callstacks.stack(builder, symbols, iid);
                let (bytes, count) = (totals.allocated, totals.allocations);
                let latest = Latest { time, stack, totals, reports_frees: name != ART_HEAP };
                let before = self.latest.insert((sequence, heap, iid), latest);
                let before = before.map(|it| it.totals).unwrap_or_default();
                if bytes > before.allocated {
                    let count = count.saturating_sub(before.allocations);
                    let weights = [
                        (builder.metric("allocated", Metric::BYTES), bytes - before.allocated),
                        (builder.metric("allocations", OBJECTS), count),
                    ];
                    let weights = weights.map(|(metric, amount)| (metric, weight(amount)));
                    trace.add_sample(heap, time, stack, &weights);
                }
            }
        }
    }

    /// Gives each stack a row for what it held in its last dump. Perfetto shows that first.
    pub fn finish(self, trace: &mut Trace) {
        let mut all = Vec::from_iter(self.latest);
        all.sort_unstable_by_key(|&(key, _)| key);
        for ((_, heap, _), Latest { time, stack, totals, reports_frees }) in all {
            let (name, bytes) = match totals.at_peak {
                Some(bytes) => ("peak", bytes),
                None if reports_frees => ("leaked", totals.allocated.saturating_sub(totals.freed)),
                None => continue,
            };
            let metric = trace.builder.metric(name, Metric::BYTES);
            if bytes > 0 {
                trace.add_sample(heap, time, stack, &[(metric, weight(bytes))]);
                trace.builder.meta().default_metric = metric;
            }
        }
    }
}
