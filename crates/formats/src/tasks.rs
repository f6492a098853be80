//! Finds a profile's processes and threads by the numbers that a file knows them by.

use flamewatch_profile::{Builder, ProcessId, ThreadId};
use hashbrown::HashMap;

#[derive(Default)]
pub(crate) struct Tasks {
    processes: HashMap<Option<i64>, ProcessId>,
    threads: HashMap<(Option<i64>, i64), ThreadId>,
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
        let thread = builder.add_thread(process, Some(tid), "");
        self.threads.insert((pid, tid), thread);
        thread
    }
}

/// The last name wins.
pub(crate) fn name_thread(builder: &mut Builder, thread: ThreadId, name: &str) {
    if builder.profile()[thread].name != name {
        builder.thread(thread).name = name.into();
    }
}

/// Gives each process that has no name the name of its main thread, as Linux does.
pub(crate) fn name_processes(builder: &mut Builder) {
    for id in (0..builder.profile().threads.len()).map(ThreadId::new) {
        let thread = &builder.profile()[id];
        let process = &builder.profile()[thread.process];
        if process.name.is_empty() && process.pid.is_some() && process.pid == thread.tid {
            let (process, name) = (thread.process, thread.name.clone());
            builder.process(process).name = name;
        }
    }
}
