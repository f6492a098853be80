//! async-profiler's calls of `malloc` and `free`. A file lists them out of order, and a free can be
//! chunks away from its allocation, so they are paired at the end.

use flamewatch_profile::{Builder, Time};
use hashbrown::HashMap;

use super::samples::{ALLOCATED, ALLOCATIONS, LEAKED, Sample};

#[derive(Default)]
pub(super) struct NativeMemory {
    /// With an address and a size.
    allocations: Vec<(Sample, i64, i64)>,
    /// By address, the time of its last free.
    frees: HashMap<i64, Time>,
}

impl NativeMemory {
    pub fn allocate(&mut self, sample: Sample, address: i64, size: i64) {
        self.allocations.push((sample, address, size));
    }

    pub fn free(&mut self, time: Time, address: i64) {
        let last = self.frees.entry(address).or_insert(time);
        *last = time.max(*last);
    }

    pub fn finish(mut self, builder: &mut Builder) {
        // With `--nofree` nothing is known of leaks.
        let has_frees = !self.frees.is_empty();
        self.allocations.sort_by_key(|(sample, ..)| sample.time);
        // Only the last allocation at an address can still be there.
        let last: HashMap<i64, usize> = self.allocations.iter().map(|it| it.1).zip(0..).collect();
        for (index, &(sample, address, size)) in self.allocations.iter().enumerate() {
            let is_freed = self.frees.get(&address).is_some_and(|&time| time >= sample.time);
            let leaked = if has_frees && last[&address] == index && !is_freed { size } else { 0 };
            sample.push(builder, [(ALLOCATED, size), (ALLOCATIONS, 1), (LEAKED, leaked)]);
        }
        if has_frees && !self.allocations.is_empty() {
            builder.metric(LEAKED.0, LEAKED.1);
        }
    }
}
