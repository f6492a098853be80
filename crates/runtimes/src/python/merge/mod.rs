//! Puts captured Python frames in the place of the evaluation loop's native frames.
//!
//! Each call of the loop runs a *run* of Python frames: one up to 3.10, and later any number. A
//! running thread is captured a little after its sample, so the two may disagree. The Python frames
//! are then those of the later instant, and native frames stand among them only where the thread's
//! stack still has them. The sample's other native frames follow a marker:
//!
//! ```text
//! sample:  main  loop      sorted  loop  long_add
//! capture:       <module> report
//! merged:  main  <module> report  [interpreter, a moment earlier]  sorted  long_add
//! ```

mod event;
mod history;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use flamewatch_profile::FunctionKind;
use flamewatch_symbols::{Memory, StackFrame};

use self::history::History;
use crate::capture::CapturedFrame;
use crate::{Capture, Function, Lag, Merged, NamedFrame, NativeStack};

/// A function saves its caller's registers in at most this many words below its return address.
const SAVED_WORDS: u64 = 6;
const MOST_FRAME_WORDS: usize = 1024;
const LEAVES_KEPT: usize = 64;

static NOT_READ: LazyLock<NamedFrame> = LazyLock::new(|| label("[Python, not read]"));
static EARLIER: LazyLock<NamedFrame> = LazyLock::new(|| label("[a moment earlier]"));
/// It is no label, so that it is folded away with the interpreter's frames below it.
static EARLIER_INSIDE: LazyLock<NamedFrame> =
    LazyLock::new(|| made_up("[interpreter, a moment earlier]", FunctionKind::Native));
static TRUNCATED: LazyLock<NamedFrame> = LazyLock::new(|| label("[truncated]"));
static GIL: LazyLock<NamedFrame> = LazyLock::new(|| label("[waiting for the GIL]"));

/// Where the interpreter's machine code is.
#[derive(Clone, Debug, Default)]
pub(super) struct Interpreter {
    pub code: Range<u64>,
    /// The parts of the evaluation loop. There are none if the binary exports nothing.
    pub evaluation: Vec<Range<u64>>,
    /// The instructions of the innermost functions of the latest captures.
    pub leaves: VecDeque<Range<u64>>,
    pub history: RefCell<History>,
}

/// A sample's native frames, outermost first.
struct Native<'a> {
    frames: Vec<StackFrame>,
    stack: &'a NativeStack<'a>,
    interpreter: &'a Interpreter,
}

impl Interpreter {
    pub fn evaluates_at(&self, address: u64) -> bool {
        self.evaluation.iter().any(|part| part.contains(&address))
    }

    /// Outermost first. `None` if the thread was not running Python.
    pub fn merge<'c>(
        &mut self,
        stack: &NativeStack<'_>,
        capture: Option<(&'c Capture, Lag)>,
    ) -> Option<Vec<Merged<'c>>> {
        if let Some(leaf) = capture.and_then(|(capture, _)| capture.stack.frames.last()) {
            self.leaves.truncate(LEAVES_KEPT - 1);
            self.leaves.push_front(leaf.bytecode.clone());
        }
        let frames = stack.frames.iter().rev().copied().collect();
        let native = Native { frames, stack, interpreter: self };
        let mut merged = Vec::new();
        match capture.filter(|(capture, _)| !capture.stack.frames.is_empty()) {
            Some((capture, Lag::RanFromEvent)) => native.merge_event(capture, &mut merged),
            Some((capture, lag)) => native.merge(capture, lag, &mut merged),
            None => {
                let first = native.loops().next();
                if first.is_none() && !capture.is_some_and(|(it, _)| it.waits_for_interpreter) {
                    return None;
                }
                merged.extend((!stack.is_whole).then(|| Merged::Named(&TRUNCATED)));
                merged.extend(native.kept(0..first.unwrap_or(native.frames.len())));
                if let Some(first) = first {
                    merged.push(Merged::Named(&NOT_READ));
                    merged.extend(native.kept(first..native.frames.len()));
                }
            }
        }
        if capture.is_some_and(|(capture, _)| capture.waits_for_interpreter) {
            merged.push(Merged::Named(&GIL));
        }
        merged.iter().any(|frame| matches!(frame, Merged::Named(_))).then_some(merged)
    }
}

pub(super) fn is_not_read(frame: &Merged<'_>) -> bool {
    matches!(frame, Merged::Named(named) if std::ptr::eq(*named, &*NOT_READ))
}

impl Native<'_> {
    fn merge<'c>(&self, capture: &'c Capture, lag: Lag, merged: &mut Vec<Merged<'c>>) {
        let mut frames = &capture.stack.frames[..];
        let starts = (0..frames.len()).filter(|&index| index == 0 || frames[index].is_first);
        let starts: Vec<usize> = starts.collect();
        let end_of = |run: usize| starts.get(run + 1).copied().unwrap_or(frames.len());
        // Each has the index of a native frame, and the Python frames that it runs.
        let pairs = self.pair(capture, lag, &starts);
        let mut pairs: Vec<_> = pairs.map(|(run, at)| (at, starts[run]..end_of(run))).collect();

        let is_same_leaf = match pairs.last() {
            _ if lag == Lag::None => true,
            Some((at, run)) if run.end == frames.len() => {
                self.ran(*at, &frames[run.end - 1], capture.later(), lag)
            }
            _ => false,
        };
        let shows_wait = lag == Lag::Waited && !is_same_leaf;
        let mut history = self.interpreter.history.borrow_mut();
        if lag == Lag::Ran {
            history.note_stack(frames);
        } else if shows_wait {
            // Only outer frames are kept, which the thread had before and the sample points to.
            // Neither is enough, since pointers outlast their frames.
            let lasting = history.shared_depth(frames).unwrap_or(frames.len() - 1);
            let confirmed = pairs.iter().rev().find_map(|(at, run)| {
                run.clone().rfind(|&index| index < lasting && self.may_run(*at, &frames[index]))
            });
            frames = &frames[..confirmed.map_or(0, |index| index + 1)];
            pairs.retain(|(_, run)| run.start < frames.len());
        }

        let named = |run: Range<usize>| {
            let run = &frames[run.start.min(frames.len())..run.end.min(frames.len())];
            run.iter().map(|frame| Merged::Named(&frame.named))
        };
        let first = pairs.first().map(|pair| pair.0).or_else(|| self.loops().next());
        let (mut next, mut shown) = (0, 0);
        if self.stack.is_whole {
            // Without a loop to go by, the sample's frames are all outside Python.
            next = first.unwrap_or(self.frames.len());
            merged.extend(self.kept(0..next));
            if pairs.first().is_some_and(|(_, run)| run.start == 0) && !capture.stack.is_cut {
                history.note_callers(&frames[0], merged);
            }
            merged.extend(capture.stack.is_cut.then(|| Merged::Named(&TRUNCATED)));
            if first.is_none() && lag != Lag::None && self.has_known_loop() {
                return;
            }
        } else {
            // Python's own chain bridges the gap, and leads to a root that other samples showed.
            shown = pairs.first().map_or(frames.len(), |(_, run)| run.start);
            let root = frames[..shown].first().and_then(|root| history.callers_of(root));
            match root {
                Some(root) => {
                    merged.extend(root.iter().copied().map(Merged::Native).chain(named(0..shown)));
                    merged.push(Merged::Named(&TRUNCATED));
                }
                None => {
                    merged.extend([Merged::Named(&TRUNCATED)].into_iter().chain(named(0..shown)))
                }
            }
        }
        for (at, run) in pairs {
            merged.extend(
                named(shown..run.start).chain(self.kept(next..at)).chain(named(run.clone())),
            );
            (next, shown) = (at + 1, run.end);
        }
        merged.extend(named(shown..frames.len()));

        let rest = &self.frames[next..];
        let is_entering = self.loops().all(|at| at < next || at + 1 == self.frames.len());
        if capture.stack.is_torn || shows_wait {
            merged.push(Merged::Named(&NOT_READ));
        } else if !(is_same_leaf && (is_entering || lag == Lag::None))
            && self.kept(next..self.frames.len()).next().is_some()
        {
            let is_inside = rest.iter().all(|it| self.interpreter.code.contains(&it.address));
            merged.push(Merged::Named(if is_inside { &EARLIER_INSIDE } else { &EARLIER }));
        }
        merged.extend(self.kept(next..self.frames.len()));
    }

    /// The runs that a native frame is known to evaluate, each with that frame. Both ascend.
    fn pair(
        &self,
        capture: &Capture,
        lag: Lag,
        starts: &[usize],
    ) -> impl Iterator<Item = (usize, usize)> + use<> {
        let loops: Vec<usize> = self.loops().collect();
        let mut pairs = Vec::new();
        if capture.stack.frames.iter().any(|frame| frame.anchor.is_some()) {
            // Stacks grow down, so both lists descend.
            let frames = (0..self.frames.len()).filter_map(|at| Some((at, self.memory_of(at)?)));
            let mut frames = frames.peekable();
            for (run, &start) in starts.iter().enumerate() {
                let Some(anchor) = capture.stack.frames[start].anchor else { continue };
                while frames.next_if(|(_, memory)| memory.start > anchor).is_some() {}
                if let Some((at, _)) = frames.next_if(|(_, memory)| memory.contains(&anchor))
                    && (!self.has_known_loop() || loops.binary_search(&at).is_ok())
                {
                    pairs.push((run, at));
                }
            }
        } else {
            // A loop that has just been called has no frame yet. More spare loops than that belong
            // to another greenlet, or to frames that are cut off.
            let has_spares =
                lag == Lag::None && !capture.stack.is_torn && loops.len() > starts.len() + 1;
            let runs = 0..starts.len();
            if has_spares || !self.stack.is_whole || capture.stack.is_cut {
                pairs.extend(runs.rev().zip(loops.into_iter().rev()));
                pairs.reverse();
            } else {
                pairs.extend(runs.zip(loops));
            }
        }
        let later = capture.later();
        let has_returned = |frame: &StackFrame| {
            let slot =
                frame.slot.filter(|slot| lag != Lag::None && slot.address + 8 <= later.end());
            slot.is_some_and(|slot| later.word(slot.address) != Some(slot.word))
        };
        let last = self.frames.iter().position(has_returned).unwrap_or(usize::MAX);
        pairs.into_iter().take_while(move |&(_, at)| at <= last)
    }

    fn has_known_loop(&self) -> bool {
        !self.interpreter.evaluation.is_empty()
    }

    fn loops(&self) -> impl Iterator<Item = usize> {
        (0..self.frames.len()).filter(|&at| self.interpreter.evaluates_at(self.frames[at].address))
    }

    /// These frames, without those of the evaluation loop.
    fn kept<'c>(&self, range: Range<usize>) -> impl Iterator<Item = Merged<'c>> {
        let addresses = self.frames[range].iter().map(|frame| frame.address);
        addresses.filter(|&address| !self.interpreter.evaluates_at(address)).map(Merged::Native)
    }

    /// The stack memory of a frame, which lies between two return addresses.
    fn memory_of(&self, at: usize) -> Option<Range<u64>> {
        // On aarch64 a function saves its return address below its variables.
        let at = at.checked_sub(cfg!(target_arch = "aarch64").into())?;
        let end = self.frames[at.checked_sub(1)?].slot?.address;
        let start = self.frames[at].slot.map_or(self.stack.copy.start, |slot| slot.address);
        Some(start..end)
    }

    /// The words in which the loop at `at` can have kept the address of its next instruction: the
    /// registers, what its callees have saved of them, and its own frame. Some are out of date.
    fn pointers_of(&self, at: usize) -> impl Iterator<Item = u64> {
        let slots = self.frames[at..].iter().filter_map(|frame| frame.slot);
        let saved = slots.map(|slot| slot.address.saturating_sub(8 * SAVED_WORDS)..slot.address);
        let words = saved.chain(self.memory_of(at)).flat_map(words_in);
        self.stack
            .registers
            .values()
            .chain(words.filter_map(|address| self.stack.copy.word(address)))
    }

    fn may_run(&self, at: usize, frame: &CapturedFrame) -> bool {
        self.pointers_of(at).any(|word| frame.bytecode.contains(&word))
    }

    /// Whether the loop at `at` ran this frame at the sample already. It did if the loop has not
    /// stirred since, or if the thread ran on and the sample points into no other recent leaf.
    fn ran(&self, at: usize, frame: &CapturedFrame, later: Memory<'_>, lag: Lag) -> bool {
        let is_at_rest = self.memory_of(at).is_some_and(|own| {
            let mut words = words_in(
                own.start.saturating_sub(8 * SAVED_WORDS).max(self.stack.copy.start)..own.end,
            );
            words.all(|address| {
                later.word(address).is_none_or(|it| Some(it) == self.stack.copy.word(address))
            })
        });
        let is_rival = |word: u64| {
            !frame.bytecode.contains(&word)
                && self.interpreter.leaves.iter().any(|leaf| leaf.contains(&word))
        };
        self.may_run(at, frame)
            && (is_at_rest || lag == Lag::Ran && !self.pointers_of(at).any(is_rival))
    }
}

fn words_in(memory: Range<u64>) -> impl Iterator<Item = u64> {
    memory.step_by(8).take(MOST_FRAME_WORDS)
}

fn label(name: &str) -> NamedFrame {
    made_up(name, FunctionKind::Label)
}

fn made_up(name: &str, kind: FunctionKind) -> NamedFrame {
    let function =
        Arc::new(Function { name: name.into(), file: String::new(), first_line: 0, kind });
    NamedFrame { function, line: 0, inline_depth: 0 }
}

#[cfg(test)]
mod tests;
