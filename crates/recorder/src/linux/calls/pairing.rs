//! Pairs the entries of calls with their exits. A call that cannot be paired beyond doubt gets no
//! duration.
//!
//! A call is known by its *slot*: the address on the stack that holds its return address. Every entry
//! is seen, so an exit belongs to the latest entry with its slot. A call that an exception or
//! `longjmp` has ended stays open until its slot is used again, or the thread is seen further out.

use std::ops::Range;
use std::sync::Arc;

use flamewatch_assemble::{Call, Event, Kind};
use flamewatch_profile::Time;
use hashbrown::HashMap;

/// Calls that are nested deeper are counted, and not timed.
const DEEPEST: usize = 512;
const WORD: u64 = 8;

/// A thread at a breakpoint.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stop {
    pub time: Time,
    pub pid: u32,
    pub tid: u32,
    pub pc: u64,
    pub sp: u64,
    /// The word at the stack pointer: the return address, at an entry or a `ret`.
    pub word: u64,
    /// The registers that a call preserves. They tell coroutines apart that take turns on one stack.
    pub preserved: [u64; 6],
}

#[derive(Default)]
pub(super) struct Pairing {
    /// By tid, outermost first.
    open: HashMap<u32, Vec<(Arc<str>, Stop)>>,
    /// By pid and slot, the tid of its latest entry. A coroutine may move from thread to thread.
    entered_by: HashMap<(u32, u64), u32>,
    /// Times in which hits may be missing.
    gaps: Vec<Range<Time>>,
    /// The end of the latest gap that has been forgotten.
    whole_since: Time,
    pub events: Vec<Event>,
}

impl Pairing {
    pub fn enter(&mut self, name: &Arc<str>, stop: Stop) {
        let open = self.open.entry(stop.tid).or_default();
        // One timed function may end by jumping to another, and then they share a slot.
        let is_over = |(other, entry): &(Arc<str>, Stop)| {
            entry.sp < stop.sp || entry.sp == stop.sp && (other == name || entry.word != stop.word)
        };
        let kept = open.iter().position(is_over).unwrap_or(open.len());
        self.abandon(stop.tid, kept, stop.time);
        let open = self.open.entry(stop.tid).or_default();
        if open.len() == DEEPEST {
            return self.events.push(event(&stop, stop.time, Call::Untimed));
        }
        open.push((name.clone(), stop));
        self.entered_by.insert((stop.pid, stop.sp), stop.tid);
    }

    /// The thread is about to run a `ret` of the function. Says whether a call was timed.
    pub fn leave(&mut self, name: &Arc<str>, stop: Stop) -> bool {
        self.close(name, stop, Time::MIN)
    }

    /// The thread is at a return address of the function, and all other ways there have been
    /// watched since `since`. Says whether a call was timed.
    pub fn arrive(&mut self, name: &Arc<str>, stop: Stop, since: Time) -> bool {
        self.close(name, Stop { sp: stop.sp.wrapping_sub(WORD), word: stop.pc, ..stop }, since)
    }

    /// Wherever the thread is, the calls below its stack pointer are over.
    pub fn pass(&mut self, stop: Stop) {
        let open = self.open.get(&stop.tid).map_or(&[][..], Vec::as_slice);
        self.abandon(stop.tid, open.partition_point(|(_, entry)| entry.sp >= stop.sp), stop.time);
    }

    pub fn end_thread(&mut self, tid: u32, time: Time) {
        self.abandon(tid, 0, time);
        self.open.remove(&tid);
    }

    pub fn end_all(&mut self, time: Time) {
        Vec::from_iter(self.open.keys().copied())
            .into_iter()
            .for_each(|it| self.end_thread(it, time));
    }

    pub fn add_gap(&mut self, gap: Range<Time>) {
        self.gaps.push(gap);
    }

    /// No earlier stop will come.
    pub fn forget_gaps_before(&mut self, time: Time) {
        let past = self.gaps.extract_if(.., |gap| gap.end < time);
        self.whole_since = past.fold(self.whole_since, |since, gap| since.max(gap.end));
    }

    fn close(&mut self, name: &Arc<str>, exit: Stop, since: Time) -> bool {
        self.pass(exit);
        let Some(open) = self.open.get_mut(&exit.tid) else { return false };
        let Some(depth) = open.iter().rposition(|it| it.0 == *name && it.1.sp == exit.sp) else {
            return false;
        };
        let path = open[..=depth].iter().map(|(name, _)| name.clone()).collect();
        let (_, entry) = open.remove(depth);
        let is_timed = (entry.word, entry.preserved) == (exit.word, exit.preserved)
            && self.entered_by.get(&(exit.pid, exit.sp)) == Some(&exit.tid)
            && entry.time >= since.max(self.whole_since)
            && self.gaps.iter().all(|gap| gap.end < entry.time || exit.time < gap.start);
        if open.last().is_none_or(|(_, outer)| outer.sp != entry.sp) {
            self.release(&entry);
        }
        let call = if is_timed {
            Call::Timed { start: entry.time, end: exit.time, path }
        } else {
            Call::Untimed
        };
        self.events.push(event(&exit, exit.time, call));
        is_timed
    }

    /// Gives up on all but the thread's outermost `kept` calls.
    fn abandon(&mut self, tid: u32, kept: usize, time: Time) {
        let over = self.open.get_mut(&tid).map(|open| open.split_off(kept));
        for (_, entry) in over.into_iter().flatten() {
            self.release(&entry);
            self.events.push(event(&entry, time, Call::Untimed));
        }
    }

    fn release(&mut self, entry: &Stop) {
        if self.entered_by.get(&(entry.pid, entry.sp)) == Some(&entry.tid) {
            self.entered_by.remove(&(entry.pid, entry.sp));
        }
    }
}

fn event(&Stop { pid, tid, .. }: &Stop, time: Time, call: Call) -> Event {
    Event { time, pid, tid, kind: Kind::Call(Box::new(call)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A step is `STEP:TID:SP`, and its time is its place. `f` and `g` enter those functions, `F`
    /// and `G` run their `ret`, `>` arrives at the return address of `f`, `.` passes elsewhere, `!`
    /// loses hits, and `x` is an `F` with other registers. `?` in the result is an untimed call.
    #[track_caller]
    fn check(script: &str, expected: &str) {
        let (mut pairing, [f, g]) = (Pairing::default(), ["f", "g"].map(Arc::from));
        for (time, step) in (0..).zip(script.split(' ')) {
            let number = |place| step.split(':').nth(place).map_or(0, |it| it.parse().unwrap());
            let (tid, sp) = (number(1) as u32, number(2));
            let stop = Stop { time, pid: 1, tid, pc: 77, sp, word: 77, ..Stop::default() };
            match &step[..1] {
                "f" => pairing.enter(&f, stop),
                "g" => pairing.enter(&g, stop),
                "F" => _ = pairing.leave(&f, stop),
                "G" => _ = pairing.leave(&g, stop),
                "x" => _ = pairing.leave(&f, Stop { preserved: [1; 6], ..stop }),
                ">" => _ = pairing.arrive(&f, stop, 1),
                "." => pairing.pass(stop),
                _ => pairing.add_gap(time..time),
            }
            pairing.forget_gaps_before(time - 1);
        }
        pairing.end_all(99);
        let describe = |event: &Event| match &event.kind {
            Kind::Call(call) => match &**call {
                Call::Timed { start, end, path } => format!("{}:{start}-{end}", path.concat()),
                Call::Untimed => "?".into(),
            },
            _ => unreachable!(),
        };
        assert_eq!(Vec::from_iter(pairing.events.iter().map(describe)).join(" "), expected);
        assert!(pairing.entered_by.is_empty());
    }

    #[test]
    fn recursion_and_threads_pair_by_slot() {
        check("f:1:800 f:2:400 f:1:760 F:1:760 F:2:400 F:1:800", "ff:2-3 f:1-4 f:0-5");
    }

    #[test]
    fn a_call_that_was_unwound_takes_no_later_exit() {
        check("f:1:800 f:1:800 F:1:800", "? f:1-2");
        check("f:1:800 f:1:760 f:1:720 F:1:800", "? ? f:0-3");
        check(".:1:808 f:1:800 .:1:808 >:1:808", "?");
    }

    #[test]
    fn a_return_address_ends_only_the_calls_that_began_while_it_was_watched() {
        check("f:1:800 >:1:808 f:1:800 >:1:808 >:1:808", "? f:2-3");
    }

    #[test]
    fn an_exit_without_its_entry_is_no_call() {
        check("F:1:800 f:1:800 F:1:760 F:1:800", "f:1-3");
    }

    #[test]
    fn no_call_spans_lost_hits() {
        check("f:1:800 ! F:1:800 f:1:800 F:1:800", "? f:3-4");
        check("f:1:800 ! .:2:8 .:2:8 .:2:8 F:1:800", "?");
    }

    #[test]
    fn coroutines_do_not_end_each_others_calls() {
        check("f:1:800 F:2:800 f:2:800 F:1:800", "? ?");
        check("f:1:800 x:1:800", "?");
    }

    #[test]
    fn a_tail_call_between_timed_functions_ends_both() {
        check("f:1:800 g:1:800 G:1:800 F:1:800", "fg:1-2 f:0-3");
    }
}
