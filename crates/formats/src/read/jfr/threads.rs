//! The threads that events name.

use flamewatch_profile::{Builder, ProcessId, ThreadId};
use hashbrown::HashMap;

use super::chunk::Value;

pub(super) struct Threads {
    process: ProcessId,
    by_key: HashMap<Key, ThreadId>,
    /// By the identity of a constant, so it holds for one chunk.
    by_constant: HashMap<usize, ThreadId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Java(i64),
    Native(i64),
    /// Stands for events of no one thread.
    Track(&'static str),
}

/// There can be millions, so they share a track.
const VIRTUAL_THREADS: Key = Key::Track("Virtual threads");

impl Threads {
    pub fn new(process: ProcessId) -> Self {
        Self { process, by_key: HashMap::new(), by_constant: HashMap::new() }
    }

    pub fn begin_chunk(&mut self) {
        self.by_constant.clear();
    }

    pub fn of_event(&mut self, builder: &mut Builder, event: Value) -> ThreadId {
        let is_sampled = event.declared().fields.iter().any(|field| field.name == "sampledThread");
        match event.field(if is_sampled { "sampledThread" } else { "eventThread" }) {
            Some(thread) => self.of_constant(builder, thread),
            None => self.track(builder, "Unknown thread"),
        }
    }

    pub fn of_constant(&mut self, builder: &mut Builder, thread: Value) -> ThreadId {
        if let Some(&known) = self.by_constant.get(&thread.identity()) {
            return known;
        }
        let tid = thread.integer("osThreadId").filter(|&tid| tid > 0);
        let id = if thread.integer("virtual") == Some(1) {
            self.find(builder, VIRTUAL_THREADS, None)
        } else {
            let java_id = thread.integer("javaThreadId").filter(|&id| id > 0);
            let id =
                self.find(builder, java_id.map_or(Key::Native(tid.unwrap_or(0)), Key::Java), tid);
            builder.thread(id).name = thread_name(thread).unwrap_or_default();
            id
        };
        self.by_constant.insert(thread.identity(), id);
        id
    }

    pub fn track(&mut self, builder: &mut Builder, name: &'static str) -> ThreadId {
        self.find(builder, Key::Track(name), None)
    }

    /// Its events overlap freely.
    pub fn is_shared(&self, thread: ThreadId) -> bool {
        self.by_key.get(&VIRTUAL_THREADS) == Some(&thread)
    }

    fn find(&mut self, builder: &mut Builder, key: Key, tid: Option<i64>) -> ThreadId {
        let name = if let Key::Track(name) = key { name } else { "" };
        *self.by_key.entry(key).or_insert_with(|| builder.add_thread(self.process, tid, name))
    }
}

pub(super) fn thread_name(thread: Value) -> Option<String> {
    let names = ["javaName", "osName"].into_iter().filter_map(|field| thread.text(field));
    names.map(String::from).find(|name| !name.is_empty())
}
