//! A process's executable mappings. Nothing tells a tracer of changes, so it has to look.

use flamewatch_assemble::Map;
use flamewatch_profile::Time;
use flamewatch_runtimes::Capture;
use flamewatch_symbols::Registers;

use super::super::wire::Report;
use crate::linux::captures::Program;
use crate::linux::{MILLISECOND, now, proc};

/// Catches a library that was rebuilt and loaded again, with the same size and path.
const MAPS_EXPIRE: Time = 500 * MILLISECOND;
const LOCKS_LAST: Time = 2000 * MILLISECOND;
const MOST_LOCKS: usize = 8;

#[derive(Default)]
pub(super) struct Space {
    /// By address.
    maps: Vec<Map>,
    virtual_bytes: u64,
    read: Time,
    /// Holds the cost down for a process whose size keeps changing.
    rest_until: Time,
    program: Program,
    /// The program has seen these mappings.
    is_noticed: bool,
    /// The locks that threads have waited for lately, and when. The latest is last.
    locks: Vec<(u64, Time)>,
}

impl Space {
    /// Reads them again if the process's size has changed.
    pub fn follow_size(&mut self, tid: u32, virtual_bytes: u64) -> Option<Report> {
        let is_stale = virtual_bytes != self.virtual_bytes || now() > self.read + MAPS_EXPIRE;
        (is_stale && now() >= self.rest_until).then_some(())?;
        self.virtual_bytes = virtual_bytes;
        self.read(tid)
    }

    /// Reads them again unless every file that a sample points into is still where it was.
    pub fn follow_sample(&mut self, tid: u32, pc: u64, stack: &[u8]) -> Option<Report> {
        let Some(running) = self.index_of(pc) else { return self.read(tid) };
        let mut used = vec![running];
        let code = self.maps.first()?.start..self.maps.last()?.end;
        for word in stack.as_chunks().0 {
            let word = u64::from_ne_bytes(*word);
            if word >= code.start && word < code.end {
                used.extend(self.index_of(word).filter(|index| !used.contains(index)));
            }
        }
        let has_moved = |&index: &usize| {
            let Map { start, end, path, .. } = &self.maps[index];
            path.starts_with('/')
                && !std::fs::read_link(format!("/proc/{tid}/map_files/{start:x}-{end:x}"))
                    .is_ok_and(|now| now.as_os_str() == path.as_str())
        };
        used.iter().any(has_moved).then(|| self.read(tid))?
    }

    /// For a thread that is stopped.
    pub fn capture(&mut self, tid: u32, registers: &Registers, stack: &[u8]) -> Option<Capture> {
        if !std::mem::replace(&mut self.is_noticed, true) {
            for map in &self.maps {
                self.program.notice(tid, map);
            }
        }
        self.program.capture(tid, (registers, stack), true, None)
    }

    pub fn watch_lock(&mut self, address: u64) {
        self.locks.retain(|&(other, _)| other != address);
        self.locks.push((address, now()));
        self.locks.drain(..self.locks.len().saturating_sub(MOST_LOCKS));
    }

    /// For a thread that is stopped.
    pub fn locks_held_by(&mut self, tid: u32) -> Vec<u64> {
        self.locks.retain(|&(_, seen)| seen > now() - LOCKS_LAST);
        let locks = self.locks.iter().map(|&(address, _)| address);
        locks.filter(|&address| self.program.holds(tid, address)).collect()
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        let index = self.maps.partition_point(|map| map.start <= address).checked_sub(1)?;
        (address < self.maps[index].end).then_some(index)
    }

    fn read(&mut self, tid: u32) -> Option<Report> {
        self.read = now();
        let maps = proc::maps(tid);
        self.rest_until = self.read + (20 * (now() - self.read)).min(MAPS_EXPIRE / 10);
        (maps != self.maps && !maps.is_empty()).then(|| {
            (self.maps, self.is_noticed) = (maps, false);
            Report::Maps(self.maps.iter().map(Into::into).collect())
        })
    }
}
