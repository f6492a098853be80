//! The breakpoints of one function, in one process and those that fork from it.

use std::ops::Range;
use std::sync::Arc;

use flamewatch_assemble::{Event, Kind};
use flamewatch_profile::Time;
use flamewatch_symbols::Boundaries;
use hashbrown::{HashMap, HashSet};

use super::exits::{self, Site};
use super::pairing::{Pairing, Stop};
use crate::Error;
use crate::linux::now;
use crate::linux::perf::breakpoints::{Breakpoint, Breakpoints};

/// The callers that are counted, and those of them whose code is read, beside the busiest.
const MOST_CALLERS: usize = 256;
const MOST_SITES: usize = 16;
/// Each change of exits costs the calls that are running, so it is not done without end.
const MOST_CHANGES: u32 = 24;
/// A share of fewer calls says little.
const FEWEST_CALLS: u64 = 20;

pub(super) struct Timer {
    pub name: Arc<str>,
    pub pids: HashSet<u32>,
    /// When the process's mappings were read.
    pub since: Time,
    /// When its breakpoints were taken away. Hits from before then may still come.
    pub ended: Option<Time>,
    function: Boundaries,
    /// How many the exits may take.
    slots: usize,
    /// The entries first.
    breakpoints: Vec<(u64, Breakpoint)>,
    /// For each return address, when it was watched with all its guards.
    watched: HashMap<u64, Range<Time>>,
    /// By return address.
    calls: HashMap<u64, u64>,
    guards: HashMap<u64, Option<Vec<u64>>>,
    /// The calls that began, and those that were timed, while only `ret` instructions were watched.
    by_returns: (u64, u64),
    watches_sites: bool,
    changes: u32,
}

impl Timer {
    /// It has no breakpoints yet.
    pub fn new(name: Arc<str>, pid: u32, since: Time, function: Boundaries, slots: usize) -> Self {
        let is_few =
            function.direct_sites.len() <= slots && !exits::has_few_returns(&function, slots);
        Self {
            name,
            pids: [pid].into(),
            since,
            ended: None,
            slots,
            breakpoints: Vec::new(),
            watched: HashMap::new(),
            calls: function.direct_sites.iter().filter(|_| is_few).map(|&site| (site, 0)).collect(),
            function,
            guards: HashMap::new(),
            by_returns: (0, 0),
            watches_sites: false,
            changes: 0,
        }
    }

    pub fn entries(&self) -> &[u64] {
        &self.function.entries
    }

    pub fn may_miss_threads(&self) -> bool {
        self.breakpoints.iter().any(|(_, breakpoint)| breakpoint.may_miss_threads)
    }

    /// The busiest caller whose code has not been read, and whether it calls the function directly.
    pub fn unread_site(&self) -> Option<(u64, bool)> {
        let unread = self.calls.iter().filter(|(site, _)| !self.guards.contains_key(*site));
        let (&site, calls) =
            unread.max_by_key(|&(_, calls)| calls).filter(|_| self.may_change())?;
        let is_due = self.guards.len() < MOST_SITES || self.calls.values().max() == Some(calls);
        is_due.then(|| (site, self.function.direct_sites.contains(&site)))
    }

    pub fn add_guards(&mut self, site: u64, guards: Option<Vec<u64>>) {
        self.guards.insert(site, guards);
    }

    pub fn may_change(&self) -> bool {
        let is_settled = exits::has_few_returns(&self.function, self.slots);
        !is_settled && self.ended.is_none() && self.changes < MOST_CHANGES
    }

    /// Sets the entries, and the exits that suit the calls so far. No exit may be at one of `avoided`.
    pub fn arm(&mut self, breakpoints: &Breakpoints, avoided: &[u64]) -> Result<(), Error> {
        let site = |(&address, &calls): (&u64, &u64)| {
            let guards = self.guards.get(&address).cloned().flatten();
            let guards = guards.filter(|guards| guards.iter().all(|it| !avoided.contains(it)));
            Site { address, guards, calls }
        };
        let sites: Vec<Site> = self.calls.iter().map(site).collect();
        let (began, timed) = self.by_returns;
        let share = (began >= FEWEST_CALLS).then(|| timed as f64 / began as f64);
        let exits = exits::choose(&self.function, &sites, self.slots, share);
        let wanted = [&self.function.entries[..], &exits.addresses].concat();
        let is_set = |address: &u64| self.breakpoints.iter().any(|(set, _)| set == address);
        let is_watched = |site: &u64| self.watched.get(site).is_some_and(|it| it.end == Time::MAX);
        if wanted.iter().all(is_set) && exits.sites.iter().all(is_watched) {
            return Ok(());
        }
        self.changes += 1;
        self.watches_sites = !exits.sites.is_empty();
        let dropped = self.watched.iter_mut().filter(|(site, _)| !exits.sites.contains(*site));
        dropped.for_each(|(_, watched)| watched.end = watched.end.min(now()));
        self.breakpoints.retain(|(address, _)| wanted.contains(address));
        let pids = Vec::from_iter(self.pids.iter().copied());
        for address in wanted {
            if self.breakpoints.iter().all(|(set, _)| *set != address) {
                self.breakpoints.push((address, breakpoints.set(&pids, address)?));
            }
        }
        for site in exits.sites {
            if self.watched.get(&site).is_none_or(|watched| watched.end != Time::MAX) {
                self.watched.insert(site, now()..Time::MAX);
            }
        }
        Ok(())
    }

    /// No exit is ever seen while an entry could be missed.
    pub fn set_enabled(&self, is_on: bool) {
        let set = |(_, breakpoint): &(u64, Breakpoint)| breakpoint.set_enabled(is_on);
        match is_on {
            true => self.breakpoints.iter().for_each(set),
            false => self.breakpoints.iter().rev().for_each(set),
        }
    }

    pub fn end(&mut self) {
        self.ended.get_or_insert(now());
        self.breakpoints.clear();
    }

    pub fn notice(&mut self, Event { time, pid, kind, .. }: &Event) {
        match kind {
            _ if *time <= self.since => {}
            Kind::Fork { parent_pid, .. } if self.pids.contains(parent_pid) => {
                _ = self.pids.insert(*pid)
            }
            Kind::Exec(_) => _ = self.pids.remove(pid),
            // Its library was unloaded, and other code may take its place.
            Kind::Map(map) if self.entries().iter().any(|it| (map.start..map.end).contains(it)) => {
                self.pids.remove(pid);
            }
            _ => {}
        }
        if self.pids.is_empty() {
            self.end();
        }
    }

    pub fn take(&mut self, stop: Stop, pairing: &mut Pairing) {
        let is_running = stop.time > self.since && self.ended.is_none_or(|end| stop.time < end);
        if !is_running || !self.pids.contains(&stop.pid) {
            return;
        }
        let Boundaries { entries, returns, tail_returns, direct_sites, .. } = &self.function;
        let by_returns = u64::from(!self.watches_sites);
        if let Some(watched) = self.watched.get(&stop.pc).filter(|it| it.contains(&stop.time)) {
            pairing.arrive(&self.name, stop, watched.start);
        }
        if entries.contains(&stop.pc) {
            pairing.enter(&self.name, stop);
            self.by_returns.0 += by_returns;
            if self.calls.len() < MOST_CALLERS || self.calls.contains_key(&stop.word) {
                *self.calls.entry(stop.word).or_default() += 1;
            }
        }
        // A call that was not direct may have gone straight to the tail callee.
        let is_exit = returns.contains(&stop.pc)
            || tail_returns.contains(&stop.pc) && direct_sites.contains(&stop.word);
        if is_exit && pairing.leave(&self.name, stop) {
            self.by_returns.1 += by_returns;
        }
    }
}
