//! The labels and tags in force on one thread.
//!
//! While the thread is recorded, the slice of the label at depth `n` is the last of row `n`, and is
//! stretched to the present for each snapshot. So it needs no id, and a compaction cannot lose it.

use std::collections::BTreeMap;

use flamewatch_annotate::channel::{LABELS, TAGS};
use flamewatch_profile::{
    Builder, FunctionKind, Lane, Slice, StackId, StringId, Tag, TagsId, ThreadId,
};

use crate::ledger::Place;
use crate::rows::Rows;
use crate::trouble::Trouble;
use crate::{Annotation, Label};

#[derive(Default)]
pub(crate) struct Context {
    /// Outermost first, each with the stack that ends in it.
    labels: Vec<(Label, StackId)>,
    tags: BTreeMap<String, String>,
    /// `None` after a change.
    tags_id: Option<TagsId>,
    /// Where its slices are open. `None` while the thread is not recorded.
    row: Option<ThreadId>,
}

impl Context {
    /// For the thread of a forked child.
    pub fn inherited(&self) -> Self {
        Self { labels: self.labels.clone(), tags: self.tags.clone(), tags_id: None, row: None }
    }

    /// What the thread's stacks start from.
    pub fn root(&self) -> StackId {
        self.labels.last().map_or(StackId::ROOT, |&(_, stack)| stack)
    }

    pub fn depth(&self) -> usize {
        self.labels.len()
    }

    pub fn place(&mut self, builder: &mut Builder) -> Place {
        (self.root(), self.tags(builder))
    }

    fn tags(&mut self, builder: &mut Builder) -> TagsId {
        *self.tags_id.get_or_insert_with(|| {
            let tags = self.tags.iter();
            let tags = tags.map(|(k, v)| Tag { key: builder.string(k), value: builder.string(v) });
            let tags = tags.collect();
            builder.tags(tags)
        })
    }

    /// Passes over the kinds that are not about labels or tags.
    pub fn apply(&mut self, rows: &mut Rows, annotation: Annotation) {
        match annotation {
            // The tables were read between the push and its record.
            Annotation::Push(depth, label)
                if self.labels.get(depth).is_some_and(|l| l.0 == label) =>
            {
                self.pop_to(rows, depth + 1);
            }
            Annotation::Push(depth, label) => {
                self.pop_to(rows, depth);
                self.push(rows, label);
            }
            Annotation::Pop(depth) => self.pop_to(rows, depth),
            Annotation::Tag(key, value) => {
                self.tags.remove(&key);
                self.tags.extend(value.filter(|_| self.tags.len() < TAGS).map(|it| (key, it)));
                self.tags_id = None;
            }
            Annotation::ThreadState { labels, tags } => {
                let is_same = |((old, _), new): &(&(Label, StackId), &Label)| {
                    old.category == new.category && (new.name.is_empty() || old.name == new.name)
                };
                let kept = self.labels.iter().zip(&labels).take_while(is_same).count();
                self.pop_to(rows, kept);
                labels.into_iter().skip(kept).for_each(|label| self.push(rows, label));
                (self.tags, self.tags_id) = (tags.into_iter().collect(), None);
            }
            _ => {}
        }
    }

    /// Cuts its open slices off, and goes on with them on `row`.
    pub fn draw_on(&mut self, rows: &mut Rows, row: Option<ThreadId>) {
        if row != self.row {
            self.stretch(rows);
            self.row = row;
            (0..self.labels.len()).for_each(|depth| self.open_slice(rows, depth));
        }
    }

    pub fn stretch(&self, rows: &mut Rows) {
        (0..self.labels.len()).for_each(|depth| self.end_slice(rows, depth, true));
    }

    /// After a compaction, in which its row moved to `row`.
    pub fn relocate(&mut self, builder: &mut Builder, row: Option<ThreadId>) {
        (self.row, self.tags_id) = (self.row.and(row), None);
        let mut parent = StackId::ROOT;
        for (label, stack) in &mut self.labels {
            parent = label.below(builder, parent);
            *stack = parent;
        }
    }

    fn push(&mut self, rows: &mut Rows, label: Label) {
        if self.labels.len() == LABELS {
            return Trouble::TooManyLabels.report(&mut rows.builder, 1);
        }
        let stack = label.below(&mut rows.builder, self.root());
        self.labels.push((label, stack));
        self.open_slice(rows, self.labels.len() - 1);
    }

    fn pop_to(&mut self, rows: &mut Rows, depth: usize) {
        (depth..self.labels.len()).for_each(|depth| self.end_slice(rows, depth, false));
        self.labels.truncate(depth);
    }

    fn open_slice(&self, rows: &mut Rows, depth: usize) {
        let Some(thread) = self.row else { return };
        let (start, stack) = (rows.now(), self.labels[depth].1);
        let lane = &mut rows.builder.thread(thread).lanes[Lane::User as usize];
        lane.resize_with(lane.len().max(depth + 1), Default::default);
        lane[depth].push(Slice {
            start,
            end: start,
            stack,
            args: StringId::EMPTY,
            unfinished: true,
        });
    }

    fn end_slice(&self, rows: &mut Rows, depth: usize, unfinished: bool) {
        let Some(thread) = self.row else { return };
        let now = rows.now();
        let lane = &mut rows.builder.thread(thread).lanes[Lane::User as usize];
        if let Some(slice) = lane.get_mut(depth).and_then(|row| row.last_mut()) {
            (slice.end, slice.unfinished) = (now, unfinished);
        }
    }
}

impl Label {
    pub(super) fn below(&self, builder: &mut Builder, parent: StackId) -> StackId {
        let name = if self.name.is_empty() { "[label]" } else { &self.name };
        let frame = builder.named_frame(name, FunctionKind::Label, self.category);
        builder.stack(parent, frame)
    }
}
