//! What each kind of table weighs.

use flamewatch_profile::{Builder, HeapMetrics, Metric, MetricId, Time};
use hashbrown::HashMap;

use super::log::Table;
use super::packets::{Row, rows};

/// A row that goes into the profile.
pub(super) struct Sample {
    pub time: Time,
    pub tid: u64,
    pub stack: u64,
    pub weights: Vec<(MetricId, i64)>,
    /// For a free, which has the thread and the stack of its allocation.
    pub age: Option<Time>,
}

/// Adds a table's metrics, and its samples to `all`. Says whether its kind is known.
pub(super) fn add_samples(
    builder: &mut Builder,
    table: &Table,
    bytes: &[u8],
    all: &mut Vec<Sample>,
) -> bool {
    let rows = rows(table, bytes);
    match table.name {
        "profile" => {
            let (count, cpu) =
                (builder.sample_count_metric(), builder.metric("cpu", Metric::NANOSECONDS));
            let tick = table.tick_microseconds.saturating_mul(1000);
            all.extend(rows.filter_map(|row| {
                sample(row, &[(count, 1), (cpu, row.get("NTICK")?.saturating_mul(tick))])
            }));
        }
        "synctrace" => {
            let waits = builder.metric("lock-waits", "waits");
            let time = builder.metric("lock-wait", Metric::NANOSECONDS);
            all.extend(rows.filter_map(|row| {
                let waited = row.get("TSTAMP")?.saturating_sub(row.get("SRQST")?);
                sample(row, &[(waits, 1), (time, waited)])
            }));
        }
        "heaptrace" => add_allocations(builder, rows.collect(), all),
        _ => return false,
    }
    true
}

fn sample(row: Row, weights: &[(MetricId, u64)]) -> Option<Sample> {
    let weights =
        weights.iter().map(|&(metric, weight)| (metric, weight.try_into().unwrap_or(i64::MAX)));
    let (time, tid, stack) = (row.time()?, row.get("LWPID")?, row.get("FRINFO")?);
    Some(Sample { time, tid, stack, weights: weights.collect(), age: None })
}

fn add_allocations(builder: &mut Builder, mut rows: Vec<Row>, all: &mut Vec<Sample>) {
    const MALLOC: u64 = 0;
    const FREE: u64 = 1;
    const REALLOC: u64 = 2;
    let metrics = HeapMetrics::new(builder, "objects");
    // By address, the sample and the size.
    let mut live: HashMap<u64, (usize, i64)> = HashMap::new();
    rows.sort_by_cached_key(|row| row.time());
    for row in rows {
        let (kind, address) = (row.get("HTYPE"), row.get("HVADDR"));
        let freed = match kind {
            Some(FREE) => address,
            Some(REALLOC) => row.get("HOVADDR"),
            _ => None,
        };
        if let Some((index, size)) = freed.and_then(|address| live.remove(&address)) {
            let Sample { time: taken, tid, stack, .. } = all[index];
            let time = row.time().unwrap_or(taken).max(taken);
            let age = time.saturating_sub(taken);
            let weights = metrics.of_free(size, 1, age).into();
            all.push(Sample { time, tid, stack, weights, age: Some(age) });
        }
        if let (Some(MALLOC | REALLOC), Some(address @ 1..), Some(size)) =
            (kind, address, row.get("HSIZE"))
            && let Some(sample) = sample(row, &[])
        {
            let size = size.try_into().unwrap_or(i64::MAX);
            live.insert(address, (all.len(), size));
            all.push(Sample { weights: metrics.of_allocation(size, 1).into(), ..sample });
        }
    }
}
