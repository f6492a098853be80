//! Turns slices that arrive in any order into rows.
//!
//! A slice's parent is the innermost slice that wholly holds it, and its row is the first free one
//! below its parent's. So slices that overlap without nesting all stay, each with its own times.

use std::cmp::Reverse;

use crate::{Column, FrameId, Slice, StackId, StringId, Time, growth};

/// A slice that has no row yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: Time,
    /// `None` if it never ended.
    pub end: Option<Time>,
    /// Gives the name and the category.
    pub frame: FrameId,
    /// The text of a JSON object, or empty.
    pub args: StringId,
}

/// What has arrived for one lane of one thread.
#[derive(Debug, Default)]
pub(crate) struct Pending {
    whole: Vec<Entry>,
    edges: Vec<Edge>,
    arrivals: u32,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    start: Time,
    end: Time,
    frame: FrameId,
    args: StringId,
    /// When its begin and its end arrived. They settle ties in time.
    began: u32,
    ended: u32,
    /// Only slices of one group nest.
    group: u32,
    unfinished: bool,
    /// Has no length, and is known to come before the longer slices that start with it.
    leads: bool,
}

#[derive(Clone, Copy, Debug)]
struct Edge {
    time: Time,
    arrival: u32,
    /// `None` for an end.
    begins: Option<FrameId>,
    args: StringId,
}

#[derive(Debug, Default)]
pub(crate) struct NestingErrors {
    pub stray_ends: u64,
    pub unfinished: u64,
    pub overlaps: u64,
}

impl Pending {
    #[inline]
    pub fn add(&mut self, span: Span, group: u32) {
        let arrival = self.arrive();
        self.whole.push(Entry {
            end: span.end.unwrap_or(span.start).max(span.start),
            unfinished: span.end.is_none(),
            group,
            ..Entry::open(span.start, span.frame, span.args, arrival)
        });
    }

    pub fn edge(&mut self, time: Time, begins: Option<FrameId>, args: StringId) {
        let arrival = self.arrive();
        self.edges.push(Edge { time, arrival, begins, args });
    }

    fn arrive(&mut self) -> u32 {
        self.arrivals = self.arrivals.wrapping_add(1);
        self.arrivals
    }

    /// Matches each end with the latest open begin.
    pub fn pair_edges(
        &mut self,
        errors: &mut NestingErrors,
        mut join_args: impl FnMut(StringId, StringId) -> StringId,
    ) {
        let mut edges = std::mem::take(&mut self.edges);
        edges.sort_by_key(|edge| edge.time);
        let (mut open, mut parents): (Vec<usize>, Vec<Option<usize>>) = Default::default();
        let first = self.whole.len();
        for edge in edges {
            if let Some(frame) = edge.begins {
                parents.push(open.last().copied());
                open.push(self.whole.len());
                growth::check_depth(open.len());
                self.whole.push(Entry::open(edge.time, frame, edge.args, edge.arrival));
            } else if let Some(index) = open.pop() {
                let entry = &mut self.whole[index];
                (entry.end, entry.ended, entry.unfinished) = (edge.time, edge.arrival, false);
                entry.args = join_args(entry.args, edge.args);
            } else {
                errors.stray_ends += 1;
            }
        }
        for (index, parent) in (first..).zip(parents) {
            let Entry { start, end, unfinished, .. } = self.whole[index];
            let is_first =
                parent.is_none_or(|p| self.whole[p].start < start || self.whole[p].leads);
            self.whole[index].leads = start == end && !unfinished && is_first;
        }
    }

    pub fn last_time(&self) -> Option<Time> {
        self.whole.iter().map(|entry| entry.end).max()
    }

    /// `stack` interns a frame below a parent. Unfinished slices end at `profile_end`.
    pub fn into_rows(
        self,
        profile_end: Time,
        errors: &mut NestingErrors,
        mut stack: impl FnMut(StackId, FrameId) -> StackId,
    ) -> Vec<Column<Slice>> {
        let mut entries = self.whole;
        for entry in entries.iter_mut().filter(|entry| entry.unfinished) {
            (entry.end, entry.ended) = (profile_end.max(entry.start), u32::MAX);
            errors.unfinished += 1;
        }
        put_parents_first(&mut entries);
        entries.sort_unstable_by_key(Entry::order);

        let mut rows: Vec<Column<Slice>> = Vec::new();
        let mut row_ends = RowEnds::default();
        let mut open_by_group: hashbrown::HashMap<u32, Vec<(Entry, usize, StackId)>> =
            Default::default();
        for entry in entries {
            let open = open_by_group.entry(entry.group).or_default();
            let mut overlaps = false;
            while let Some((outer, ..)) = open.pop_if(|(outer, ..)| !outer.holds(&entry)) {
                overlaps |= outer.end > entry.start;
            }
            errors.overlaps += u64::from(overlaps);
            let (below, parent) = open.last().map_or((0, StackId::ROOT), |o| (o.1 + 1, o.2));
            let row = row_ends.take(below, entry.start, entry.end);
            let Entry { start, end, args, unfinished, .. } = entry;
            let slice = Slice { start, end, stack: stack(parent, entry.frame), args, unfinished };
            if rows.len() <= row {
                growth::check_depth(open.len() + 1);
                rows.resize_with(row + 1, Column::default);
            }
            rows[row].push(slice);
            open.push((entry, row, slice.stack));
        }
        rows
    }
}

/// Many tracers write a slice when it ends, after those inside it. One pass from the back, holding
/// each slice until those inside it have gone by, puts such a list in order. Sorting then only
/// has to check it.
fn put_parents_first(entries: &mut [Entry]) {
    let (mut held, mut placed) = (Vec::<Entry>::new(), entries.len());
    for row in (0..entries.len()).rev() {
        let entry = entries[row];
        while let Some(later) = held.pop_if(|held| held.order() > entry.order()) {
            placed -= 1;
            entries[placed] = later;
        }
        held.push(entry);
    }
    entries[..placed].copy_from_slice(&held);
}

impl Entry {
    fn order(&self) -> impl Ord + use<> {
        (self.start, !self.leads, Reverse(self.end), self.began)
    }

    fn open(start: Time, frame: FrameId, args: StringId, arrival: u32) -> Self {
        let (began, ended) = (arrival, arrival);
        Self {
            start,
            end: start,
            frame,
            args,
            began,
            ended,
            group: 0,
            unfinished: true,
            leads: false,
        }
    }

    /// `inner` starts no earlier. At the very end, it is inside only if it arrived before that end.
    fn holds(&self, inner: &Self) -> bool {
        inner.end <= self.end && (inner.start < self.end || inner.began < self.ended)
    }
}

/// When each row becomes free, as a tree of minimums, so that thousands of rows stay cheap.
struct RowEnds {
    /// Node `n` has the children `2n` and `2n + 1`; the second half are the rows.
    tree: Vec<Time>,
}

impl Default for RowEnds {
    fn default() -> Self {
        Self { tree: vec![Time::MIN; 2] }
    }
}

impl RowEnds {
    /// Occupies the first row from `from` on that is free at `start`.
    #[inline]
    fn take(&mut self, from: usize, start: Time, end: Time) -> usize {
        loop {
            let Some(mut node) = self.first_free(from, start) else {
                self.grow();
                continue;
            };
            let row = node - self.tree.len() / 2;
            self.tree[node] = end;
            while node > 1 {
                node /= 2;
                self.tree[node] = self.tree[2 * node].min(self.tree[2 * node + 1]);
            }
            return row;
        }
    }

    #[inline]
    fn first_free(&self, from: usize, time: Time) -> Option<usize> {
        let rows = self.tree.len() / 2;
        let mut node = rows + from;
        while *self.tree.get(node)? > time {
            // Climb while this is a right child, then step to the subtree on the right.
            node >>= node.trailing_ones();
            if node == 0 {
                return None;
            }
            node += 1;
        }
        while node < rows {
            node = 2 * node + usize::from(self.tree[2 * node] > time);
        }
        Some(node)
    }

    fn grow(&mut self) {
        let rows = self.tree.len() / 2;
        let mut tree = vec![Time::MIN; 4 * rows];
        tree[2 * rows..3 * rows].copy_from_slice(&self.tree[rows..]);
        for node in (1..2 * rows).rev() {
            tree[node] = tree[2 * node].min(tree[2 * node + 1]);
        }
        self.tree = tree;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sort that follows would hide a mistake here, but for the time that it takes.
    #[test]
    fn slices_that_were_written_as_they_ended_need_no_sorting() {
        let mut pending = Pending::default();
        for (start, end) in [(2, 3), (4, 5), (1, 6), (7, 8), (0, 9), (11, 12), (10, 13)] {
            pending
                .add(Span { start, end: Some(end), frame: FrameId(0), args: StringId::EMPTY }, 0);
        }
        put_parents_first(&mut pending.whole);
        let starts: Vec<Time> = pending.whole.iter().map(|entry| entry.start).collect();
        assert_eq!(starts, [0, 1, 2, 4, 7, 10, 11]);
    }
}
