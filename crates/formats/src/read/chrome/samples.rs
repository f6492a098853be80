//! The format's own samples: `P` events and the `samples` array, which refer to `stackFrames`.

use flamewatch_profile::{FunctionKind, Metric, TagsId, ThreadId, Time};
use hashbrown::HashMap;

use super::record::{Record, bare};
use crate::build::trace::Trace;
use crate::build::v8::CallTree;

#[derive(Default)]
pub(super) struct Samples {
    ids: HashMap<String, i64>,
    tree: CallTree,
    rows: Vec<Row>,
}

struct Row {
    owner: Owner,
    time: Time,
    node: i64,
    weight: i64,
}

#[derive(Clone, Copy)]
pub(super) enum Owner {
    Thread(ThreadId),
    /// The `samples` array gives no pid, and may come before the events that do.
    Tid(i64),
}

impl Samples {
    fn node(&mut self, id: &str) -> i64 {
        let next = self.ids.len() as i64;
        *self.ids.entry_ref(id).or_insert(next)
    }

    pub fn add_frame(&mut self, trace: &mut Trace, id: &str, record: &Record) {
        let category = record.cat.as_ref().map(|name| trace.builder.category(name, "", ""));
        let name = record.name.as_deref().unwrap_or_default();
        let frame = trace.builder.named_frame(name, FunctionKind::Native, category);
        let id = self.node(id);
        let parent = (!record.parent.is_empty()).then(|| self.node(bare(record.parent)));
        self.tree.add(id, parent, Some(frame));
    }

    pub fn add(&mut self, owner: Owner, time: Time, record: &Record) {
        let (node, weight) = (self.node(bare(record.sf)), record.weight.unwrap_or(1.0) as i64);
        self.rows.push(Row { owner, time, node, weight });
    }

    pub fn add_to(mut self, trace: &mut Trace) {
        let builder = &mut trace.builder;
        let is_weighted = self.rows.iter().any(|row| row.weight != 1);
        for Row { owner, time, node, weight } in self.rows {
            let thread = match owner {
                Owner::Thread(thread) => thread,
                Owner::Tid(tid) => trace.tasks.by_tid(builder, tid),
            };
            let count = builder.sample_count_metric();
            let own = if is_weighted { builder.metric("weight", Metric::SAMPLES) } else { count };
            let stack = self.tree.stack(builder, node);
            let weights = [(count, 1), (own, weight)];
            builder.thread(thread).samples.push(time, stack, &weights, TagsId::NONE);
        }
    }
}
