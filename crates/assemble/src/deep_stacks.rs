//! Completes a stack that goes beyond its sample, from copies made a little earlier and later.
//!
//! Outer frames live long, but a copy from another instant may still show other callers. So it
//! counts only if it has the sample's outermost return addresses and leads from them to the root,
//! and the copies around it do not contradict it. Where they show one frame under different
//! callers, as two recursions with one layout do, that frame is a *fork*. A sample passes a fork
//! only if the copies on both sides of it agree, and never where callers change faster than copies
//! are made.

use std::collections::VecDeque;
use std::ops::Range;

use flamewatch_profile::{StackId, Time};
use flamewatch_symbols::{Edge, Memory, StackFrame, WalkEnd};
use hashbrown::HashMap;

use crate::{MILLISECOND, StackCopy};

/// A copy further from a sample than this only counts if one on the other side agrees with it.
const NEAR: Time = 30 * MILLISECOND;
/// On a busy machine, copies can be this far apart.
const FAR: Time = 300 * MILLISECOND;
/// At a fork, the copies on either side of a sample must be this close to each other.
const NEAR_AT_FORK: Time = 12 * MILLISECOND;
const COPIES_BEFORE: usize = 5;
const COPIES_AFTER: usize = 10;
/// Bounds the work for one sample.
const MOST_WALKS: usize = 5;
/// Callers that last for no more copies than this can also come and go between two copies.
const SHORT_RUN: usize = 2;
const FORKS_LAST: Time = 5000 * MILLISECOND;
const MOST_FORKS: usize = 1024;
/// The return addresses in this much of the sample's own copy must be in the other too.
const OVERLAP: u64 = 4 << 10;
/// A caller further from the sample's own copy than this is on another stack.
const LARGEST_STACK: u64 = 4 << 20;
/// How much of a stack to ask for beyond the address that a walk wanted.
const MARGIN: u64 = 16 << 10;

/// What is known of one thread's outer frames.
#[derive(Default)]
pub(crate) struct OuterStack {
    /// Oldest first.
    copies: VecDeque<StackCopy>,
    /// By the address of a frame, and of the slot that holds its return address.
    forks: HashMap<(u64, u64), Fork>,
    pub interned: Interned,
}

/// The last deep stack, root first. The next one mostly starts with the same rows.
#[derive(Default)]
pub(crate) struct Interned {
    pub root: StackId,
    pub since: Time,
    pub rows: Vec<(u64, StackId)>,
}

struct Fork {
    seen: Time,
    /// When its callers were last seen to change too quickly.
    restless: Option<Time>,
}

/// A sample whose walk left its own copy.
pub(crate) struct Unfinished<'a> {
    pub time: Time,
    pub own: Memory<'a>,
    /// Leaf first.
    pub frames: &'a [StackFrame],
    /// What the walk wanted to read.
    pub wanted: u64,
}

/// Walks on from an [`Edge`] in a copy, and says whether its first step needs a direct call.
pub(crate) type Resume<'a> = dyn FnMut(Memory<'_>, bool, &mut Vec<StackFrame>) -> WalkEnd + 'a;

impl Unfinished<'_> {
    /// The memory that is worth copying for later samples, if a walk wanted `address`.
    pub fn range_for(&self, address: u64) -> Range<u64> {
        let start = if self.is_on_own_stack() { self.own.start } else { self.wanted };
        let start = start.saturating_sub(OVERLAP / 4);
        let length = address.saturating_sub(start).min(LARGEST_STACK);
        start..start.saturating_add(2 * length + MARGIN)
    }

    fn is_on_own_stack(&self) -> bool {
        self.wanted.checked_sub(self.own.start).is_some_and(|distance| distance < LARGEST_STACK)
    }

    /// The frames that tie another copy to this sample.
    fn witnesses(&self) -> &[StackFrame] {
        let overlap = self.own.end().saturating_sub(OVERLAP)..self.own.end();
        let is_witness = |frame: &&StackFrame| {
            self.is_on_own_stack() && frame.slot.is_some_and(|it| overlap.contains(&it.address))
        };
        let count = self.frames.iter().rev().take_while(is_witness).count();
        &self.frames[self.frames.len() - count..]
    }

    /// The key of the fork that there would be below each frame of `callers`.
    fn keys<'c>(&self, callers: &'c [StackFrame]) -> impl Iterator<Item = (u64, u64)> + 'c {
        let callees = self.frames.last().copied().into_iter().chain(callers.iter().copied());
        let slot = |caller: &StackFrame| caller.slot.map_or(0, |slot| slot.address);
        callees.zip(callers).map(move |(callee, caller)| (callee.address, slot(caller)))
    }
}

/// What the copies around a sample say of its callers.
#[derive(Default)]
pub(crate) struct Candidates {
    /// Each leads to the root. No two are equal.
    callers: Vec<Vec<StackFrame>>,
    /// For each copy, its time and which of `callers` it shows.
    shown: Vec<(Time, Option<usize>)>,
    /// Where a walk left one of the copies too.
    pub beyond: Option<Box<Edge>>,
}

impl OuterStack {
    pub fn add(&mut self, copy: StackCopy, now: Time) {
        self.forget_before(now);
        self.copies.push_back(copy);
    }

    /// Says whether anything is left.
    pub fn forget_before(&mut self, now: Time) -> bool {
        let old = self.copies.partition_point(|copy| copy.read < now - NEAR);
        self.copies.drain(..old.saturating_sub(1));
        self.copies.pop_front_if(|copy| copy.read < now - FAR);
        self.forks.retain(|_, fork| fork.seen > now - FORKS_LAST);
        !self.copies.is_empty() || !self.forks.is_empty()
    }

    pub fn candidates(&self, sample: &Unfinished<'_>, resume: &mut Resume<'_>) -> Candidates {
        let next = self.copies.partition_point(|copy| copy.read <= sample.time);
        let around = next.saturating_sub(COPIES_BEFORE)..self.copies.len().min(next + COPIES_AFTER);
        let mut copies: Vec<_> = self.copies.range(around).collect();
        copies.retain(|copy| copy.read.abs_diff(sample.time) <= FAR as u64);
        copies.sort_by_key(|copy| copy.read.abs_diff(sample.time));

        let (witnesses, mut found, mut walks) = (sample.witnesses(), Candidates::default(), 0);
        let last = &sample.frames[sample.frames.len().saturating_sub(1)..];
        for &StackCopy { read, start, ref bytes } in copies {
            let copy = Memory { start, bytes };
            let fits = copy.word(sample.wanted).is_some() && copy.holds(witnesses);
            let mut shown = found.callers.iter().position(|it| fits && copy.holds(it));
            if fits && shown.is_none() && walks < MOST_WALKS {
                walks += 1;
                // A large frame or a switch of stacks leaves little to compare.
                let is_tied = last.iter().any(|it| it.slot.is_some()) && copy.holds(last);
                let mut callers = Vec::new();
                match resume(copy, !is_tied, &mut callers) {
                    WalkEnd::Root => {
                        shown = found.callers.iter().position(|known| *known == callers);
                        if shown.is_none() {
                            shown = Some(found.callers.len());
                            found.callers.push(callers);
                        }
                    }
                    WalkEnd::Outside(edge) => found.beyond = Some(edge),
                    WalkEnd::Lost => {}
                }
            }
            found.shown.push((read, shown));
        }
        found.shown.sort_unstable();
        found
    }

    /// The sample's callers, leaf first, if there is no reason to doubt them.
    pub fn choose(
        &mut self,
        sample: &Unfinished<'_>,
        mut found: Candidates,
    ) -> Option<Vec<StackFrame>> {
        self.note_forks(sample, &found);
        let next = found.shown.partition_point(|&(read, _)| read <= sample.time);
        let (before, after) = (found.shown[..next].last(), found.shown.get(next));
        let agreed = before.zip(after).filter(|(before, after)| before.1 == after.1);
        let counts = |side: &&(Time, _)| agreed.is_some() || (side.0 - sample.time).abs() <= NEAR;
        let chosen =
            [after, before].into_iter().flatten().filter(counts).find_map(|side| side.1)?;
        let is_bracketed = agreed.is_some_and(|(before, after)| after.0 - before.0 <= NEAR_AT_FORK);
        let is_contested = found.callers.len() > 1;
        let callers = found.callers.swap_remove(chosen);
        let passes = |fork: &Fork| {
            is_bracketed && fork.restless.is_none_or(|time| time < sample.time - FORKS_LAST)
        };
        let passes_forks = self.forks.is_empty()
            || sample.keys(&callers).filter_map(|key| self.forks.get(&key)).all(passes);
        (passes_forks && (is_bracketed || !is_contested)).then_some(callers)
    }

    fn note_forks(&mut self, sample: &Unfinished<'_>, found: &Candidates) {
        if found.callers.len() < 2 {
            return;
        }
        let shown: Vec<usize> = found.shown.iter().filter_map(|&(_, shown)| shown).collect();
        let runs: Vec<&[usize]> = shown.chunk_by(|own, next| own == next).collect();
        // The first and the last run may go on outside the copies that were looked at.
        let is_short = |run: usize| run > 0 && run + 1 < runs.len() && runs[run].len() <= SHORT_RUN;
        for run in 1..runs.len() {
            let [old, new] = [run - 1, run].map(|run| &found.callers[runs[run][0]]);
            let same = old.iter().zip(new).take_while(|(old, new)| old == new).count();
            let Some(key) = sample.keys(new).nth(same) else { continue };
            if self.forks.len() < MOST_FORKS || self.forks.contains_key(&key) {
                let fork = self.forks.entry(key).or_insert(Fork { seen: 0, restless: None });
                fork.seen = sample.time;
                if is_short(run - 1) || is_short(run) {
                    fork.restless = Some(sample.time);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use flamewatch_symbols::Slot;

    use super::*;

    const SP: u64 = 0x7000;
    const RECURSION: u64 = 0x100;

    fn frame(slot: u64, word: u64) -> StackFrame {
        StackFrame { address: word - 1, slot: Some(Slot { address: slot, word }) }
    }

    /// A copy is made every 2 ms. Each letter is the caller of the recursion in one copy, and `.`
    /// is a copy without the recursion. Gives the caller of a sample before each copy, or `?`.
    fn completed(copies: &str) -> String {
        let mut stack = OuterStack::default();
        for (nth, letter) in (1..).zip(copies.bytes()) {
            let inner = if letter == b'.' { 0 } else { RECURSION };
            let bytes = [inner, letter.into()].map(u64::to_le_bytes).concat();
            stack.add(StackCopy { read: 2 * nth * MILLISECOND, start: SP, bytes }, 0);
        }
        let (bytes, frames) = (RECURSION.to_le_bytes(), [frame(SP, RECURSION)]);
        let mut resume = |copy: Memory<'_>, _, callers: &mut Vec<StackFrame>| {
            callers.push(frame(SP + 8, copy.word(SP + 8).unwrap()));
            WalkEnd::Root
        };
        let caller = |nth: Time| {
            let (time, own) = ((2 * nth + 1) * MILLISECOND, Memory { start: SP, bytes: &bytes });
            let sample = Unfinished { time, own, frames: &frames, wanted: SP + 8 };
            let found = stack.candidates(&sample, &mut resume);
            stack.choose(&sample, found).map_or('?', |it| char::from(it[0].address as u8 + 1))
        };
        (0..copies.len() as Time).map(caller).collect()
    }

    #[test]
    fn one_copy_on_either_side_completes_a_stack_that_nothing_contradicts() {
        assert_eq!(completed("aaaa"), "aaaa");
        assert_eq!(completed("...a.."), "???aa?");
    }

    #[test]
    fn where_callers_take_turns_both_sides_must_agree() {
        assert_eq!(completed("aaaabbbbaaaa"), "?aaa?bbb?aaa");
    }

    #[test]
    fn callers_that_change_between_copies_are_not_believed_afterwards() {
        let copies = format!("aaab{}", "a".repeat(30));
        assert_eq!(completed(&copies), "?".repeat(34));
    }
}
