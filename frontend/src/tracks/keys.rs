//! The keys under which the user's choices for tracks are kept.
//!
//! A key is made of names, so it means the same in another profile. Where several tracks have one
//! name, all but the first add their id, as in `Renderer\t#7`.

use std::collections::{HashMap, HashSet};

use flamewatch_protocol::Summary;

/// Each by id.
#[derive(Default)]
pub struct Keys {
    pub processes: HashMap<u32, String>,
    /// A process's only thread shares its track, and so its key.
    pub threads: HashMap<u32, String>,
    pub counters: HashMap<u32, String>,
}

impl Keys {
    pub fn of(summary: &Summary) -> Self {
        let (mut keys, mut taken) = (Self::default(), HashSet::new());
        let mut distinct = |key: String, id: u32| match taken.insert(key.clone()) {
            true => key,
            false => format!("{key}\t#{id}"),
        };
        for process in &summary.processes {
            let outer = distinct(process.name.clone(), process.id);
            for thread in &process.threads {
                let key = match process.threads.len() {
                    1 if !process.name.is_empty() => outer.clone(),
                    _ => distinct(format!("{outer}\t{}", thread.label), thread.id),
                };
                keys.threads.insert(thread.id, key);
            }
            for counter in &process.counters {
                let key = distinct(format!("{outer}\t{}", counter.name), counter.id);
                keys.counters.insert(counter.id, key);
            }
            keys.processes.insert(process.id, outer);
        }
        keys
    }
}
