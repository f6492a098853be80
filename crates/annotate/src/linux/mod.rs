//! Each call updates its table first and writes its record second. So a recorder that reads the
//! tables at some time, and applies the records from then on, misses nothing.

#![allow(unsafe_code)]

mod code_log;
mod offer;
mod process;
mod steering;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub use self::code_log::{load_code, unload_code};
pub use self::steering::{end_phase, end_recording, set_paused, set_thread_paused};
use crate::channel::{Channel, Full, Kind, LONGEST_TEXT, RING_WORDS, Record, Slot, cut};

/// A thread's end of the channel.
#[derive(Clone, Copy)]
struct Writer {
    channel: &'static Channel,
    slot: &'static Slot,
}

/// The name is at `address`, and ends at a NUL or after `longest` bytes. `name` is only called
/// during a recording, which spares C strings their measuring.
#[inline]
pub fn push_label<'a>(
    address: *const u8,
    longest: usize,
    category: u32,
    name: impl FnOnce() -> &'a [u8],
) {
    // The rare cases are calls in last place, so that the usual one saves no registers.
    match process::WRITER.get() {
        Some(writer) => writer.push_label(address, longest, category, name),
        None => push_first_label(address, longest, category, name),
    }
}

#[cold]
#[inline(never)]
fn push_first_label<'a>(
    address: *const u8,
    longest: usize,
    category: u32,
    name: impl FnOnce() -> &'a [u8],
) {
    if let Some(writer) = process::writer() {
        writer.push_label(address, longest, category, name);
    }
}

#[inline]
pub fn pop_label() {
    let Some(writer) = process::WRITER.get() else { return };
    let depth = writer.slot.depth.load(Relaxed);
    if depth > 0 {
        writer.slot.depth.store(depth - 1, Release);
        if writer.is_heard() {
            writer.send_pop(depth - 1);
        }
    }
}

#[cfg(feature = "c-api")]
pub fn thread_for_header() -> *const [*const (); 3] {
    process::FOR_HEADER.with(|thread| thread.as_ptr().cast_const())
}

pub fn tag(key: &[u8]) -> Option<Vec<u8>> {
    let [_, value] = process::writer()?.slot.tags.iter().find(|[known, _]| known.is(key))?;
    Some(value.bytes().collect())
}

pub fn set_tag(key: &[u8], value: Option<&[u8]>) {
    let Some(writer) = process::writer().filter(|_| !key.is_empty()) else { return };
    let row_of = |key| writer.slot.tags.iter().find(|[known, _]| known.is(key));
    let Some(value) = value else {
        if let Some([known, _]) = row_of(key) {
            known.set(&[]);
            send(Kind::ClearTag, 0, &[], key);
        }
        return;
    };
    let Some([known, place]) = row_of(key).or_else(|| row_of(&[])) else {
        return writer.channel.refuse(Full::Tags);
    };
    place.set(value);
    known.set(key);
    if writer.is_heard() {
        writer.send(Kind::Tag, cut(key).len() as u64, &[], &[cut(key), cut(value)].concat());
    }
}

pub fn send(kind: Kind, number: u64, words: &[u64], text: &[u8]) {
    if let Some(writer) = process::writer().filter(|writer| writer.is_heard()) {
        writer.send(kind, number, words, cut(text));
    }
}

pub fn is_recording() -> bool {
    process::writer().is_some_and(Writer::is_heard)
}

pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes one timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

impl Writer {
    #[inline]
    fn is_heard(self) -> bool {
        self.channel.recorder.load(Relaxed) != 0
    }

    #[inline(always)]
    fn push_label<'a>(
        self,
        address: *const u8,
        longest: usize,
        category: u32,
        name: impl FnOnce() -> &'a [u8],
    ) {
        let depth = self.slot.depth.load(Relaxed);
        if let Some([place, details]) = self.slot.labels.get(depth as usize) {
            place.store(address as u64, Relaxed);
            details.store((longest.min(LONGEST_TEXT) as u64) << 32 | u64::from(category), Relaxed);
        }
        self.slot.depth.store(depth.wrapping_add(1), Release);
        if self.is_heard() {
            self.send_push(depth, category, name);
        }
    }

    #[inline(never)]
    fn send_push<'a>(self, depth: u32, category: u32, name: impl FnOnce() -> &'a [u8]) {
        self.send(Kind::Push, u64::from(depth) << 32 | u64::from(category), &[], cut(name()));
    }

    #[inline(never)]
    fn send_pop(self, depth: u32) {
        self.send(Kind::Pop, depth.into(), &[], &[]);
    }

    #[inline(always)]
    fn send(self, kind: Kind, number: u64, words: &[u64], text: &[u8]) {
        let (slot, record) = (self.slot, Record { kind, number, words, text });
        // A flood of labels leaves room for the calls that steer.
        let steers = matches!(kind, Kind::Phase | Kind::Pause | Kind::PauseThread | Kind::End);
        let room = if steers { RING_WORDS } else { RING_WORDS - RING_WORDS / 16 };
        let mut head = slot.head.load(Relaxed);
        if head.wrapping_sub(slot.tail.load(Acquire)) > (room - record.word_count()) as u64 {
            return slot.dropped.store(slot.dropped.load(Relaxed).wrapping_add(1), Release);
        }
        record.encode(slot.tid.load(Relaxed), now(), |word| {
            slot.ring[head as usize % RING_WORDS].store(word, Relaxed);
            head = head.wrapping_add(1);
        });
        slot.head.store(head, Release);
    }
}
