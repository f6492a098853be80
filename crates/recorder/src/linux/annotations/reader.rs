//! Reads one process's channel. The memory is the program's, so nothing in it is trusted.

#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::fence;

use flamewatch_annotate::channel::{Channel, LONGEST_TEXT, MAGIC, RING_WORDS, Slot, Text};
use flamewatch_profile::Time;
use hashbrown::HashMap;

use super::decode::{self, Raw};
use crate::annotation::Annotation;
use crate::event::{Event, Kind};
use crate::linux::{now, proc};
use crate::trouble::Trouble;

/// For one read of all channels: about 40,000 labels.
const WORD_BUDGET: usize = 1 << 18;
/// Each costs time for every thread of its process.
const PAUSES_PER_READ: usize = 1000;
/// A longer log of code takes several reads.
const LOG_WORDS_PER_READ: usize = 1 << 16;
/// What reading one label's name from the program counts for.
const WORDS_PER_NAME: usize = 64;

/// What one read of all channels gives.
pub(super) struct Harvest<'a> {
    events: &'a mut Vec<Event>,
    origin: Time,
    words_left: usize,
    pauses: usize,
    dropped: u64,
    bad: u64,
    taken: u64,
}

pub(super) struct Reader {
    pub pid: u32,
    pub opened: Time,
    /// The tables are to be read, since records may be missing.
    pub doubts_labels: bool,
    doubts_pauses: bool,
    mapping: Mapping,
    recorder: u64,
    /// When its tables count from, until they have been read once.
    found_at: Option<Time>,
    /// Ours for each of its tids, if it has a pid namespace of its own.
    tids: Option<HashMap<u32, u32>>,
    /// By slot: how far we have read, and its count of drops then.
    places: Vec<(u64, u64)>,
    dropped: u64,
    /// As `Channel::log_end`.
    log_read: u64,
    is_retired: bool,
}

struct Mapping(NonNull<Channel>);

// SAFETY: a channel is all atomics.
unsafe impl Send for Mapping {}

impl<'a> Harvest<'a> {
    pub fn new(events: &'a mut Vec<Event>, origin: Time) -> Self {
        Self { events, origin, words_left: WORD_BUDGET, pauses: 0, dropped: 0, bad: 0, taken: 0 }
    }

    pub fn report_trouble(self) {
        let troubles = [
            (Trouble::DroppedAnnotations, self.dropped),
            (Trouble::BadAnnotations, self.bad),
            (Trouble::AnnotationsTaken, self.taken),
        ];
        for (trouble, count) in troubles.into_iter().filter(|&(_, count)| count > 0) {
            // Dated back, since the last read comes after the recording's end.
            let (time, kind) = (self.origin, Kind::Trouble(trouble, count));
            self.events.push(Event { time, pid: 0, tid: 0, kind });
        }
    }

    fn add(&mut self, time: Time, pid: u32, tid: u32, annotation: Annotation) {
        self.events.push(Event { time, pid, tid, kind: Kind::Annotation(annotation.into()) });
    }

    fn take_pause(&mut self) -> bool {
        self.pauses += 1;
        self.dropped = self.dropped.saturating_add((self.pauses > PAUSES_PER_READ).into());
        self.pauses <= PAUSES_PER_READ
    }

    fn spend(&mut self, words: usize) {
        self.words_left = self.words_left.saturating_sub(words);
    }

    fn count_drops(&mut self, counted: &mut u64, count: u64) -> bool {
        let new = count.saturating_sub(std::mem::replace(counted, count));
        self.dropped = self.dropped.saturating_add(new);
        new > 0
    }
}

impl Reader {
    /// `inner_pid` is the pid as the process sees it, if it is still there.
    /// `is_for_us` judges the id that the channel is written for, and when it was made.
    pub fn open(
        pid: u32,
        inner_pid: Option<u32>,
        file: &File,
        recorder: u64,
        is_for_us: impl Fn(u64, Time) -> bool,
        found_at: Time,
    ) -> Option<Self> {
        let mapping = Mapping::of(file)?;
        let channel = mapping.channel();
        let is_ready = channel.magic.load(Acquire) == MAGIC;
        let owner = channel.pid.load(Relaxed);
        (is_ready && inner_pid.is_none_or(|inner| inner == owner)).then_some(())?;
        // What it wrote for an earlier recorder, or could not, is passed over.
        let is_late =
            !is_for_us(channel.recorder.load(SeqCst), channel.created.load(Relaxed) as Time);
        let skip = |slot: &Slot| (slot.head.load(Acquire), slot.dropped.load(Relaxed));
        let (mut places, mut dropped) = (Vec::new(), 0);
        if is_late {
            places.extend(used_slots(channel).map(skip));
            used_slots(channel).zip(&places).for_each(|(slot, at)| slot.tail.store(at.0, Release));
            dropped = channel.dropped.load(Relaxed);
        }
        channel.recorder.store(recorder, SeqCst);
        Some(Self {
            pid,
            opened: now(),
            doubts_labels: is_late,
            doubts_pauses: is_late,
            found_at: is_late.then_some(found_at),
            tids: (owner != pid).then(|| [(owner, pid)].into()),
            mapping,
            recorder,
            places,
            dropped,
            log_read: 0,
            is_retired: false,
        })
    }

    pub fn retire_if_older(&mut self, exec: Time) {
        self.is_retired |= (self.mapping.channel().created.load(Relaxed) as Time) < exec;
    }

    /// Says whether there may be more later.
    pub fn read(&mut self, harvest: &mut Harvest<'_>) -> bool {
        if self.mapping.channel().recorder.load(Relaxed) != self.recorder {
            harvest.taken += 1;
            return false;
        }
        if harvest.words_left == 0 {
            return true;
        }
        if let Some(tids) = &mut self.tids {
            let known: Vec<u32> = tids.values().copied().collect();
            let inner = |tid| Some((proc::Status::of(tid)?.last_number("NSpid")?, tid));
            let new = proc::tids(self.pid).into_iter().filter(|tid| !known.contains(tid));
            tids.extend(new.filter_map(inner));
        }
        self.read_log(harvest);
        let slots = used_slots(self.mapping.channel()).count();
        self.places.resize(self.places.len().max(slots), (0, 0));
        let doubts_labels = std::mem::take(&mut self.doubts_labels);
        for index in 0..slots {
            let lost = self.read_ring(index, harvest);
            self.doubts_pauses |= lost;
            if (lost || doubts_labels) && !self.is_retired {
                self.read_thread_tables(index, harvest);
            }
        }
        let dropped = self.mapping.channel().dropped.load(Acquire);
        self.doubts_pauses |= harvest.count_drops(&mut self.dropped, dropped);
        if std::mem::take(&mut self.doubts_pauses) && !self.is_retired {
            self.read_pauses(harvest);
        }
        self.found_at = None;
        !self.is_retired
    }

    /// Says whether records were lost.
    fn read_ring(&mut self, index: usize, harvest: &mut Harvest<'_>) -> bool {
        let (slot, (tail, dropped)) =
            (&self.mapping.channel().slots[index], &mut self.places[index]);
        if harvest.words_left == 0 && self.found_at.is_none() {
            return false;
        }
        let lost = harvest.count_drops(dropped, slot.dropped.load(Acquire));
        let head = slot.head.load(Acquire);
        let start = std::mem::replace(tail, head);
        let len = head.wrapping_sub(start);
        let is_sane = len <= RING_WORDS as u64;
        let word = |at| slot.ring[start.wrapping_add(at) as usize % RING_WORDS].load(Relaxed);
        let words: Vec<u64> = (0..if is_sane { len } else { 0 }).map(word).collect();
        if len > 0 {
            slot.tail.store(head, Release);
        }
        let is_whole = self.decode(&words, harvest) == words.len() && is_sane;
        harvest.bad += u64::from(!is_whole);
        lost || !is_whole
    }

    fn read_log(&mut self, harvest: &mut Harvest<'_>) {
        let channel = self.mapping.channel();
        let end = channel.log_end.load(Acquire);
        let generation = end >> 32;
        let start = if self.log_read >> 32 == generation { self.log_read as u32 } else { 0 };
        let new = channel.log.get(start as usize..end as u32 as usize).unwrap_or_default();
        let words: Vec<u64> =
            new.iter().take(LOG_WORDS_PER_READ).map(|w| w.load(Relaxed)).collect();
        fence(Acquire);
        if channel.log_end.load(Relaxed) >> 32 != generation {
            return;
        }
        let is_all = words.len() == new.len();
        let used = self.decode(&words, harvest);
        let is_rubbish = used < words.len() && (used == 0 || is_all);
        harvest.bad += u64::from(is_rubbish);
        self.log_read =
            if is_rubbish { end } else { generation << 32 | (u64::from(start) + used as u64) };
    }

    /// Gives how many of the words were whole records.
    fn decode(&mut self, words: &[u64], harvest: &mut Harvest<'_>) -> usize {
        harvest.spend(words.len());
        let (mut rest, mut earliest, latest) = (words, harvest.origin, now());
        while let Some(record) = Raw::take(&mut rest) {
            earliest = record.time.min(latest).max(earliest);
            match record.annotation(|tid| self.outer_tid(tid)) {
                Some(Annotation::Pause(_) | Annotation::PauseThread(..))
                    if !harvest.take_pause() =>
                {
                    self.doubts_pauses = true;
                }
                Some(said) => harvest.add(earliest, self.pid, self.outer_tid(record.tid), said),
                None => harvest.bad += 1,
            }
        }
        words.len() - rest.len()
    }

    fn read_thread_tables(&self, index: usize, harvest: &mut Harvest<'_>) {
        let (time, slot) =
            (self.found_at.unwrap_or_else(now), &self.mapping.channel().slots[index]);
        let tid = self.outer_tid(slot.tid.load(Acquire));
        // Names are read from this thread's memory, so it must be the program's own.
        if proc::thread_stat(self.pid, tid).is_none() {
            return;
        }
        let labels = slot.labels.iter().take(slot.depth.load(Acquire) as usize).map(|row| {
            let [address, details] = row.each_ref().map(|word| word.load(Relaxed));
            let name =
                proc::read_stack(tid, address, (details >> 32).min(LONGEST_TEXT as u64) as u32);
            decode::label(name.split(|&byte| byte == 0).next().unwrap_or_default(), details)
        });
        let labels: Vec<_> = labels.collect();
        harvest.spend(labels.len() * WORDS_PER_NAME);
        let text = |text: &Text| decode::text(&text.bytes().collect::<Vec<u8>>());
        let tags = slot.tags.iter().map(|[key, value]| (text(key), text(value)));
        let tags = tags.filter(|(key, _)| !key.is_empty()).collect();
        harvest.add(time, self.pid, tid, Annotation::ThreadState { labels, tags });
    }

    fn read_pauses(&self, harvest: &mut Harvest<'_>) {
        let (time, channel) = (self.found_at.unwrap_or_else(now), self.mapping.channel());
        let tids = channel.paused_threads.iter().map(|tid| tid.load(Acquire));
        let threads = tids.filter(|&tid| tid != 0).map(|tid| self.outer_tid(tid)).collect();
        let process = channel.paused.load(Acquire) != 0;
        harvest.add(time, self.pid, self.pid, Annotation::Pauses { process, threads });
        if channel.ended_for.load(Acquire) == self.recorder {
            harvest.add(time, self.pid, self.pid, Annotation::End);
        }
    }

    fn outer_tid(&self, tid: u32) -> u32 {
        self.tids.as_ref().map_or(tid, |tids| tids.get(&tid).copied().unwrap_or(0))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        _ = self.mapping.channel().recorder.compare_exchange(self.recorder, 0, SeqCst, SeqCst);
    }
}

fn used_slots(channel: &Channel) -> impl Iterator<Item = &Slot> {
    channel.slots.iter().take(channel.slots_used.load(Acquire) as usize)
}

impl Mapping {
    /// Refuses any file whose pages could vanish under us, which would raise SIGBUS.
    fn of(file: &File) -> Option<Self> {
        let (fd, size) = (file.as_raw_fd(), size_of::<Channel>());
        // SAFETY: zeros are a valid statfs, fstatfs writes one, and the mapping replaces nothing.
        unsafe {
            let (seals, mut system) = (libc::fcntl(fd, libc::F_GET_SEALS), std::mem::zeroed());
            let is_sound = seals >= 0
                && seals & libc::F_SEAL_SHRINK != 0
                && libc::fstatfs(fd, &mut system) == 0
                && system.f_type as u64 == libc::TMPFS_MAGIC as u64
                && file.metadata().ok()?.len() == size as u64;
            is_sound.then_some(())?;
            let access = libc::PROT_READ | libc::PROT_WRITE;
            let memory = libc::mmap(std::ptr::null_mut(), size, access, libc::MAP_SHARED, fd, 0);
            NonNull::new(memory.cast()).filter(|_| memory != libc::MAP_FAILED).map(Self)
        }
    }

    fn channel(&self) -> &Channel {
        // SAFETY: it is mapped until we drop, and any bytes are a valid channel.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is our mapping, and no reference to it outlives `self`.
        unsafe { libc::munmap(self.0.as_ptr().cast(), size_of::<Channel>()) };
    }
}
