//! Decides how much of a chain of frames to believe.
//!
//! A running thread reuses a frame's memory within a microsecond, so a walk can show a callee under
//! a caller that came after it. Such a read is *torn*. Nearly always that callee has returned: the
//! pointer to the innermost frame was read first, and the thread has left that depth since.
//!
//! - A call that is still running is believed if both frames were copied in one piece, or if the
//!   caller's text mentions the callee.
//! - A call that has returned is believed if it was lately seen running.
//! - Any call is believed if it has been seen while the thread stood still, or if further walks
//!   show it too.
//!
//! Where no walk is believed whole, the outer part is kept and the rest is marked.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::code::{Code, Codes};
use super::objects::Objects;
use super::walk::{Chain, RawFrame};
use crate::Thread;
use crate::capture::CapturedStack;

/// How many more walks follow one that is in doubt.
const MORE_WALKS: usize = 5;
/// This many walks must show a call for it to count this time.
const WITNESSES: usize = 3;
/// A call that is seen running vouches for this many sightings after its return, and for no more,
/// so that one mistake does not last.
const CREDIT: u8 = 8;
const MOST_CALLS: usize = 1 << 17;

#[derive(Default)]
pub(super) struct Stacks {
    codes: Codes,
    /// The ids of callers and their callees. The caller of a thread's first frame is 0.
    proven: HashSet<(u64, u64)>,
    credit: HashMap<(u64, u64), u8>,
}

impl Stacks {
    /// `first` is the walk that was made already, and `walk` makes another.
    pub fn read(
        &mut self,
        objects: Objects<'_>,
        thread: &Thread<'_>,
        first: Option<Chain>,
        mut walk: impl FnMut() -> Option<Chain>,
    ) -> CapturedStack {
        self.codes.start_round();
        if self.proven.len() + self.credit.len() > MOST_CALLS {
            self.credit.clear();
            self.proven.clear();
        }
        let mut best = CapturedStack { is_torn: true, ..CapturedStack::default() };
        if let Some(chain) = &first {
            best = self.believe(objects, thread, chain, &[]);
        }
        if !best.is_torn || thread.is_still {
            return best;
        }
        let later: Vec<Chain> = (0..MORE_WALKS).filter_map(|_| walk()).collect();
        for chain in first.iter().chain(&later).filter(|chain| !chain.frames.is_empty()) {
            let stack = self.believe(objects, thread, chain, &later);
            if !stack.is_torn {
                best = stack;
                break;
            }
            if stack.frames.len() > best.frames.len() {
                best = stack;
            }
        }
        CapturedStack { was_read_again: true, ..best }
    }

    fn believe(
        &mut self,
        objects: Objects<'_>,
        thread: &Thread<'_>,
        chain: &Chain,
        witnesses: &[Chain],
    ) -> CapturedStack {
        self.codes.check(objects, &chain.frames);
        let mut stack = CapturedStack { is_cut: chain.is_cut, is_torn: true, ..Default::default() };
        let (mut caller, mut has_returned) = (None::<(Arc<Code>, &RawFrame)>, false);
        for (depth, raw) in chain.frames.iter().enumerate() {
            let Some(code) = self.codes.of(objects, raw, thread.folder) else { return stack };
            if code.is_shim() {
                continue;
            }
            let Some((frame, is_at_end)) = code.frame(objects, raw) else { return stack };
            has_returned |= is_at_end;
            let call = (caller.as_ref().map_or(0, |(caller, _)| caller.id), code.id);
            let is_plausible = if has_returned {
                let credit = self.credit.get_mut(&call).filter(|credit| **credit > 0);
                credit.map(|credit| *credit -= 1).is_some()
            } else {
                let is_plausible = caller.as_ref().map_or(chain.is_cut, |(caller, outer)| {
                    outer.piece == raw.piece || caller.mentions(&code)
                });
                if is_plausible {
                    let credit = self.credit.entry(call).or_default();
                    *credit = credit.saturating_add(CREDIT);
                }
                is_plausible
            };
            if !is_plausible && !self.proven.contains(&call) {
                let seen = witnesses.iter().filter(|it| has_same_call(it, chain, depth)).count();
                // A generator forgets its caller as it yields, and then looks like a first frame.
                let has_yielded = caller.is_none() && code.is_resumable;
                if !thread.is_still && (has_yielded || seen < WITNESSES) {
                    return stack;
                }
                if !has_yielded && (thread.is_still || seen == MORE_WALKS) {
                    self.proven.insert(call);
                }
            }
            stack.frames.push(frame);
            caller = Some((code, raw));
        }
        CapturedStack { is_torn: false, ..stack }
    }
}

/// Whether both have the same code at `depth`, called from the same instruction.
fn has_same_call(one: &Chain, other: &Chain, depth: usize) -> bool {
    let call = |chain: &Chain| {
        let caller = depth.checked_sub(1).and_then(|depth| chain.frames.get(depth));
        let caller = caller.map(|frame| (frame.address, frame.code, frame.instruction));
        Some((caller, chain.frames.get(depth)?.code))
    };
    call(one) == call(other)
}
