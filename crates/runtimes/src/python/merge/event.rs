//! Python's frames for a page fault.
//!
//! A later instant is as fair a sample of time as an earlier one, but it says nothing about who took
//! a fault. Even the same function may have another caller by then.

use std::sync::LazyLock;

use super::{Native, SAVED_WORDS, TRUNCATED, label};
use crate::{Capture, Lag, Merged, NamedFrame};

static MOVED_ON: LazyLock<NamedFrame> = LazyLock::new(|| label("[Python, moved on]"));

impl Native<'_> {
    /// Gives all frames if the interpreter has not stirred since the sample. Otherwise it gives at
    /// most the function that the sample itself points to.
    pub(super) fn merge_event<'c>(&self, capture: &'c Capture, merged: &mut Vec<Merged<'c>>) {
        let (frames, later) = (&capture.stack.frames, capture.later());
        let Some((first, last)) = self.loops().next().zip(self.loops().last()) else {
            return;
        };
        let is_copied = self.memory_of(last).is_some_and(|own| {
            let start = own.start.saturating_sub(8 * SAVED_WORDS).max(self.stack.copy.start);
            later.start <= start && own.end <= later.end()
        });
        let ran = |frame, lag| is_copied && self.ran(last, frame, later, lag);
        if frames.last().is_some_and(|leaf| ran(leaf, Lag::Waited)) {
            return self.merge(capture, Lag::Ran, merged);
        }
        let leaf = frames.iter().rev().find(|frame| ran(frame, Lag::Ran));
        merged.extend((!self.stack.is_whole).then(|| Merged::Named(&TRUNCATED)));
        merged.extend(self.kept(0..first).chain([Merged::Named(&MOVED_ON)]));
        merged.extend(self.kept(first..last).chain(leaf.map(|leaf| Merged::Named(&leaf.named))));
        merged.extend(self.kept(last..self.frames.len()));
    }
}
