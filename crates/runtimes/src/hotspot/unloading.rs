//! Tells when the JVM has unloaded classes, from the counters that it keeps for `jstat`.
//!
//! The counters lie in one block: a prologue, and then entries that each give their own length and
//! the offsets of their name and value.

use flamewatch_profile::Time;

use super::Vm;
use crate::memory::Fields;

const NAMES: [&[u8]; 2] = [b"java.cls.loadedClasses\0", b"java.cls.unloadedClasses\0"];
/// The usual size of the block. Both counters are made early.
const SEARCHED_BYTES: usize = 32 << 10;
const FIRST_ENTRY: u64 = 24;
const NAME_OFFSET: u64 = 4;
const VALUE_OFFSET: u64 = 16;

#[derive(Clone, Copy, Default)]
pub struct ClassCounts {
    loaded: u64,
    unloaded: u64,
}

#[derive(Default)]
pub struct Unloading {
    /// Of the counters. `Some(None)` if the JVM keeps none.
    addresses: Option<Option<[u64; 2]>>,
    counts: ClassCounts,
    last: Last,
}

#[derive(Default)]
enum Last {
    #[default]
    Never,
    /// While the sample with this time of reading was named, and so at any time until the next.
    During(Time),
    Before(Time),
}

impl ClassCounts {
    /// Whether a class can have made way for another and come back, since the `earlier` counts. It
    /// may have been read after it went, and again before its return was counted.
    pub fn allow_two_swaps(self, earlier: Self) -> bool {
        self.loaded != earlier.loaded && self.unloaded != earlier.unloaded
    }
}

impl Unloading {
    /// The counts, and a time since which no class has gone. `None` if one has only just.
    ///
    /// A class is counted before its memory is reused, so call this after reading the class.
    pub fn settled(&mut self, vm: Vm<'_>) -> Option<(ClassCounts, Time)> {
        let counts = self.read_counts(vm).unwrap_or(self.counts);
        if std::mem::replace(&mut self.counts, counts).unloaded != counts.unloaded {
            self.last = Last::During(vm.times.read);
        } else if matches!(self.last, Last::During(read) if read < vm.times.read) {
            self.last = Last::Before(vm.times.read);
        }
        match self.last {
            Last::Never => Some((counts, Time::MIN)),
            Last::During(_) => None,
            Last::Before(time) => Some((counts, time)),
        }
    }

    pub fn noticed(&self) -> Option<Time> {
        match self.last {
            Last::Never => None,
            Last::During(time) | Last::Before(time) => Some(time),
        }
    }

    fn read_counts(&mut self, vm: Vm<'_>) -> Option<ClassCounts> {
        let addresses = (*self.addresses.get_or_insert_with(|| find_counters(vm)))?;
        let values = vm.memory.gather(&addresses.map(|address| (address, 8)));
        Some(ClassCounts { loaded: values.u64_at(0)?, unloaded: values.u64_at(8)? })
    }
}

fn find_counters(vm: Vm<'_>) -> Option<[u64; 2]> {
    let start = vm.layout.counters?.value(vm.memory)?;
    let block = vm.memory.gather(&[(start, SEARCHED_BYTES)]);
    let field = |entry: u64, offset| Some(entry + u64::from(block.u32_at(entry + offset)?));
    let find = |name| {
        let next = |&entry: &u64| field(entry, 0).filter(|&next| next > entry);
        let has_name = |&entry: &u64| {
            let text = field(entry, NAME_OFFSET).and_then(|at| block.get(at as usize..));
            text.is_some_and(|text| text.starts_with(name))
        };
        let entry = std::iter::successors(field(0, FIRST_ENTRY), next).find(has_name)?;
        start.checked_add(field(entry, VALUE_OFFSET)?)
    };
    Some([find(NAMES[0])?, find(NAMES[1])?])
}
