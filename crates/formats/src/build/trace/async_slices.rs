//! Pairs the begins and ends of async slices, which may be on different threads.

use flamewatch_profile::{Builder, FrameId, Span, StringId, ThreadId, Time};
use hashbrown::HashMap;

use super::Key;

#[derive(Default)]
pub(crate) struct AsyncSlices {
    /// With whether it begins a slice.
    edges: Vec<(AsyncEdge, bool)>,
}

pub(crate) struct AsyncEdge {
    /// Slices with one key nest.
    pub key: Key,
    pub thread: ThreadId,
    pub time: Time,
    /// An end with a name closes the innermost slice of that name; one without, the innermost.
    pub frame: FrameId,
    pub args: StringId,
}

impl AsyncSlices {
    pub fn begin(&mut self, edge: AsyncEdge) {
        self.edges.push((edge, true));
    }

    pub fn end(&mut self, edge: AsyncEdge) {
        self.edges.push((edge, false));
    }

    /// Each slice goes to the thread that began it.
    pub(super) fn add_to(mut self, builder: &mut Builder) {
        self.edges.sort_by_key(|(edge, _)| edge.time);
        let mut slices: Vec<(ThreadId, Key, Span)> = Vec::new();
        // Each open slice is in two lists, and is dropped from the other one when next met.
        let mut open: HashMap<(Key, StringId), Vec<usize>> = HashMap::new();
        let mut stray = 0;
        for (AsyncEdge { key, thread, time, frame, args }, begins) in self.edges {
            let profile = builder.profile();
            let name = profile[profile[frame].function].name;
            if begins {
                for name in [name, StringId::EMPTY] {
                    open.entry((key, name)).or_default().push(slices.len());
                }
                slices.push((thread, key, Span { start: time, end: None, frame, args }));
                continue;
            }
            let candidates = open.entry((key, name)).or_default();
            let is_open = |index: usize| slices[index].2.end.is_none();
            while candidates.pop_if(|index| !is_open(*index)).is_some() {}
            // Ids are global, but many programs count them from 1 in each process.
            let is_local =
                |index: usize| profile[slices[index].0].process == profile[thread].process;
            let local = candidates.iter().rev().take(64).find(|&&i| is_open(i) && is_local(i));
            match local.or(candidates.last()) {
                Some(&index) => {
                    let span = &mut slices[index].2;
                    (span.end, span.args) = (Some(time), builder.join_args(span.args, args));
                }
                None => stray += 1,
            }
        }
        for (thread, key, span) in slices {
            builder.add_async_slice(thread, key.0, span);
        }
        builder.warn("stray_async_ends", stray, || {
            "Async ends with no begin were left out. Those slices began before the trace did."
                .into()
        });
    }
}
