//! Reads one process's channel. The memory is the program's, so nothing in it is trusted.

use std::fs::File;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::fence;

use flamewatch_annotate::channel::{Channel, Full, LONGEST_TEXT, MAGIC, RING_WORDS, Slot, Text};
use flamewatch_assemble::{Annotation, Event, Kind, Trouble};
use flamewatch_profile::Time;
use hashbrown::HashMap;

use super::decode::{self, Raw};
use super::mapping::Mapping;
use crate::linux::{memory, now, proc};

/// For one read of all channels: about 40,000 labels.
const WORD_BUDGET: usize = 1 << 18;
/// Each costs time for every thread of its process.
const PAUSES_PER_READ: usize = 1000;
/// A longer log of code takes several reads.
const LOG_WORDS_PER_READ: usize = 1 << 16;
/// What reading one label's name from the program counts for.
const WORDS_PER_NAME: usize = 64;
const REFUSALS: [(Full, Trouble); 3] = [
    (Full::Slots, Trouble::TooManyAnnotators),
    (Full::Tags, Trouble::TooManyTags),
    (Full::Log, Trouble::TooMuchCode),
];

/// What one read of all channels gives.
pub(super) struct Harvest<'a> {
    events: &'a mut Vec<Event>,
    origin: Time,
    words_left: usize,
    pauses: usize,
    troubles: Vec<(Trouble, u64)>,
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
    /// As `Channel::refused`, when last read.
    refused: [u64; 3],
    /// As `Channel::log_end`.
    log_read: u64,
    is_retired: bool,
}

impl<'a> Harvest<'a> {
    pub fn new(events: &'a mut Vec<Event>, origin: Time) -> Self {
        Self { events, origin, words_left: WORD_BUDGET, pauses: 0, troubles: Vec::new() }
    }

    pub fn report_trouble(self) {
        for (trouble, count) in self.troubles {
            // Dated back, since the last read comes after the recording's end.
            let (time, kind) = (self.origin, Kind::Trouble(trouble, count));
            self.events.push(Event { time, pid: 0, tid: 0, kind });
        }
    }

    pub fn count(&mut self, trouble: Trouble, count: u64) {
        match self.troubles.iter_mut().find(|(known, _)| *known == trouble) {
            Some((_, sum)) => *sum = sum.saturating_add(count),
            None => self.troubles.extend((count > 0).then_some((trouble, count))),
        }
    }

    fn add(&mut self, time: Time, pid: u32, tid: u32, annotation: Annotation) {
        self.events.push(Event { time, pid, tid, kind: Kind::Annotation(annotation.into()) });
    }

    fn take_pause(&mut self) -> bool {
        self.pauses += 1;
        self.count(Trouble::DroppedAnnotations, (self.pauses > PAUSES_PER_READ).into());
        self.pauses <= PAUSES_PER_READ
    }

    fn spend(&mut self, words: usize) {
        self.words_left = self.words_left.saturating_sub(words);
    }

    /// Says whether the program's own count has grown.
    fn count_growth(&mut self, trouble: Trouble, counted: &mut u64, count: u64) -> bool {
        let new = count.saturating_sub(std::mem::replace(counted, count));
        self.count(trouble, new);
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
        let (mut places, mut refused) = (Vec::new(), [0; 3]);
        if is_late {
            places.extend(used_slots(channel).map(skip));
            used_slots(channel).zip(&places).for_each(|(slot, at)| slot.tail.store(at.0, Release));
            refused = channel.refused.each_ref().map(|count| count.load(Relaxed));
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
            refused,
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
            harvest.count(Trouble::AnnotationsTaken, 1);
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
        for (full, trouble) in REFUSALS {
            let count = self.mapping.channel().refused[full as usize].load(Acquire);
            // A thread that has no slot can still pause.
            self.doubts_pauses |=
                harvest.count_growth(trouble, &mut self.refused[full as usize], count);
        }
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
        let lost =
            harvest.count_growth(Trouble::DroppedAnnotations, dropped, slot.dropped.load(Acquire));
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
        harvest.count(Trouble::BadAnnotations, (!is_whole).into());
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
        harvest.count(Trouble::BadAnnotations, is_rubbish.into());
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
                None => harvest.count(Trouble::BadAnnotations, 1),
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
            let name = memory::read(tid, address, (details >> 32).min(LONGEST_TEXT as u64) as u32);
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
