//! With `--call-graph fp,defer`, a sample in the kernel has a cookie in place of its user frames.
//! Those come in a record of their own, when the thread returns to user space.

use std::collections::BTreeMap;

use flamewatch_assemble::{Event, Kind};

/// By tid.
#[derive(Default)]
pub(super) struct Deferred(BTreeMap<u32, Entry>);

/// A thread's latest entry into the kernel.
#[derive(Default)]
struct Entry {
    cookie: u64,
    /// Once it has come. The thread may yet be sampled on its way out.
    chain: Option<Vec<u64>>,
    waiting: Vec<Event>,
}

impl Deferred {
    /// Each method returns the samples that need wait no longer.
    pub fn add_sample(&mut self, cookie: u64, sample: Event) -> Vec<Event> {
        self.update(sample.tid, cookie, |entry| entry.waiting.push(sample))
    }

    pub fn add_chain(&mut self, tid: u32, cookie: u64, chain: Vec<u64>) -> Vec<Event> {
        self.update(tid, cookie, |entry| entry.chain = Some(chain))
    }

    pub fn finish(self) -> impl Iterator<Item = Event> {
        self.0.into_values().flat_map(|mut entry| entry.release())
    }

    fn update(&mut self, tid: u32, cookie: u64, change: impl FnOnce(&mut Entry)) -> Vec<Event> {
        let (entry, mut ready) = (self.0.entry(tid).or_default(), Vec::new());
        if entry.cookie != cookie {
            ready = std::mem::replace(entry, Entry { cookie, ..Entry::default() }).release();
        }
        change(entry);
        if entry.chain.is_some() {
            ready.extend(entry.release());
        }
        ready
    }
}

impl Entry {
    fn release(&mut self) -> Vec<Event> {
        for event in &mut self.waiting {
            match (&mut event.kind, &self.chain) {
                (Kind::Sample(sample), Some(chain)) => sample.chain.clone_from(chain),
                (Kind::Sample(sample), None) => sample.is_chain_cut = true,
                _ => {}
            }
        }
        std::mem::take(&mut self.waiting)
    }
}
