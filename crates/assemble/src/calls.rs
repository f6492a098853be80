//! Makes each timed call a slice of its thread.

use std::sync::Arc;

use flamewatch_profile::{Builder, FunctionKind, Lane, Slice, StackId, StringId, Time};

use crate::{Assembler, Host, Trouble};

/// A call that is over.
#[derive(Debug, PartialEq, Eq)]
pub enum Call {
    /// `path` holds the timed calls around it, and last its own function.
    Timed { start: Time, end: Time, path: Vec<Arc<str>> },
    /// Its return was not seen.
    Untimed,
}

impl<H: Host> Assembler<H> {
    pub(crate) fn add_call(&mut self, tid: u32, call: Call) {
        let is_recording = self.is_recording(tid);
        let Some(thread) = self.threads.get(&tid).filter(|_| is_recording) else { return };
        let builder = &mut self.rows.builder;
        let (Call::Timed { start, end, path }, Some(row)) = (call, thread.row) else {
            return Trouble::UntimedCalls.report(builder, 1);
        };
        // The rows of open labels are theirs alone.
        let depth = thread.context.depth() + path.len().saturating_sub(1);
        let stack = path.iter().fold(StackId::ROOT, |parent, name| below(builder, parent, name));
        let rows = &mut builder.thread(row).lanes[Lane::User as usize];
        let is_taken = |row: &usize| rows[*row].last().is_some_and(|last| last.end > start);
        let free = depth + (depth..rows.len()).take_while(is_taken).count();
        rows.resize_with(rows.len().max(free + 1), Default::default);
        rows[free].push(Slice { start, end, stack, args: StringId::EMPTY, unfinished: false });
    }
}

/// Its kind tells a call from a label, which a ring may cut short.
fn below(builder: &mut Builder, parent: StackId, name: &str) -> StackId {
    let frame = builder.named_frame(name, FunctionKind::Native, None);
    builder.stack(parent, frame)
}
