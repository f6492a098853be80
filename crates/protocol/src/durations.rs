//! How long the slices of one name took.

use serde::{Deserialize, Serialize};

/// Of the finished slices that touch the selection, in nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Durations {
    pub count: u32,
    pub median: i64,
    pub p95: i64,
    pub p99: i64,
    pub max: i64,
    /// How many the filter's own selection by duration keeps, if it has one for this name.
    pub selected: Option<u32>,
    /// From the shortest slice to the longest, in even steps of their logarithm.
    pub bins: Vec<DurationBin>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DurationBin {
    /// Its slices took longer than this.
    pub above: i64,
    pub up_to: i64,
    pub count: u32,
}

impl Durations {
    /// How many took longer than one of the bins' limits.
    pub fn slower_than(&self, limit: i64) -> u32 {
        self.bins.iter().filter(|bin| bin.above >= limit).map(|bin| bin.count).sum()
    }

    /// The limit above which the slow end lies: where the widest run of empty bins past the median
    /// ends, else where the slowest twentieth starts. `None` if all are in one bin.
    pub fn tail(&self) -> Option<i64> {
        let first = self.bins.iter().position(|bin| bin.above >= self.median)?;
        let later = &self.bins[first..];
        let runs = later.chunk_by(|a, b| (a.count == 0) == (b.count == 0));
        // A few outliers must not hide a larger group of slow ones, so a gap counts for what it cuts off.
        let worth = |gap: &&[DurationBin]| {
            let beyond = later.iter().filter(|bin| bin.above >= gap[0].up_to);
            beyond.map(|bin| f64::from(bin.count) * bin.up_to as f64).sum::<f64>()
                * gap.len() as f64
        };
        let gaps = runs.filter(|run| run[0].count == 0);
        let widest = gaps.max_by(|a, b| worth(a).total_cmp(&worth(b)));
        let of_twentieth = || later.iter().find(|bin| bin.up_to >= self.p95).map(|bin| bin.above);
        widest.and_then(|gap| Some(gap.last()?.up_to)).or_else(of_twentieth)
    }
}
