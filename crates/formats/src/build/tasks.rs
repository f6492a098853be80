//! Finds a profile's processes and threads by the numbers that a file knows them by.

use flamewatch_profile::{Builder, ProcessId, ThreadId};
use hashbrown::HashMap;

#[derive(Default)]
pub(crate) struct Tasks {
    processes: HashMap<Option<i64>, ProcessId>,
    threads: HashMap<(Option<i64>, i64), ThreadId>,
    /// The latest thread with each tid.
    tids: HashMap<i64, ThreadId>,
    tracks: HashMap<(ProcessId, String), ThreadId>,
    labels: HashMap<ProcessId, String>,
}

impl Tasks {
    pub fn process(&mut self, builder: &mut Builder, pid: Option<i64>) -> ProcessId {
        *self.processes.entry(pid).or_insert_with(|| builder.add_process(pid, ""))
    }

    pub fn thread(&mut self, builder: &mut Builder, pid: Option<i64>, tid: i64) -> ThreadId {
        if let Some(&thread) = self.threads.get(&(pid, tid)) {
            return thread;
        }
        let process = self.process(builder, pid);
        let orphan = self.threads.remove(&(None, tid));
        let thread = orphan.unwrap_or_else(|| builder.add_thread(process, Some(tid), ""));
        builder.thread(thread).process = process;
        self.threads.insert((pid, tid), thread);
        self.tids.insert(tid, thread);
        thread
    }

    /// The kernel names a thread by its tid alone. Its process may turn up later.
    pub fn by_tid(&mut self, builder: &mut Builder, tid: i64) -> ThreadId {
        self.tids.get(&tid).copied().unwrap_or_else(|| self.thread(builder, None, tid))
    }

    /// Puts a thread whose process was unknown in this one.
    pub fn adopt(&mut self, builder: &mut Builder, thread: ThreadId, pid: i64) {
        let thread = &builder.profile()[thread];
        if let (None, Some(tid), 1..) = (builder.profile()[thread.process].pid, thread.tid, pid) {
            self.thread(builder, Some(pid), tid);
        }
    }

    /// Stands in for a thread, to hold events that belong to none.
    pub fn track(&mut self, builder: &mut Builder, process: ProcessId, name: &str) -> ThreadId {
        let track = self.tracks.entry((process, name.into()));
        *track.or_insert_with(|| builder.add_thread(process, None, name))
    }

    /// A label, such as a tab's title, tells processes of one name apart.
    pub fn label_process(&mut self, process: ProcessId, label: &str) {
        self.labels.insert(process, label.into());
    }

    /// Puts main threads in their processes, and names a process that has no name after its main
    /// thread, as Linux does.
    pub fn finish(mut self, builder: &mut Builder) {
        for id in (0..builder.profile().threads.len()).map(ThreadId::new) {
            let Some(tid) = builder.profile()[id].tid else { continue };
            let Some(&process) = self.processes.get(&Some(tid)) else { continue };
            self.adopt(builder, id, tid);
            let (thread, profile) = (&builder.profile()[id], builder.profile());
            if thread.process == process && profile[process].name.is_empty() {
                builder.process(process).name = thread.name.clone();
            }
        }
        for (process, label) in self.labels.into_iter().filter(|(_, label)| !label.is_empty()) {
            let name = &mut builder.process(process).name;
            *name = if name.is_empty() { label } else { format!("{name} ({label})") };
        }
    }
}

/// The last name wins.
pub(crate) fn name_thread(builder: &mut Builder, thread: ThreadId, name: &str) {
    if builder.profile()[thread].name != name {
        builder.thread(thread).name = name.into();
    }
}
