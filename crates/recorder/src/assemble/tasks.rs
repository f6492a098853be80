//! The lives of processes and threads.

use std::collections::BTreeSet;

use flamewatch_profile::{CounterId, ProcessId, State, TagsId, ThreadId, Time};

use super::Assembler;
use super::address_space::AddressSpace;
use super::annotations::{Context, Said};
use super::jit_files::JitFiles;
use super::ledger::{Ledger, Settling};
use crate::event::{Found, Map};
use crate::linux::{MILLISECOND, proc};
use crate::{Feature, Sampler};

/// A process that did less than this before `exec` only existed to start the new program.
const SAMPLES_OF_A_PROGRAM: u64 = 10;
/// A new thread has its parent's name, and usually changes it within this time.
const TIME_TO_TAKE_A_NAME: Time = 20 * MILLISECOND;
/// The kernel cuts names to this many bytes.
const LONGEST_NAME: usize = 15;

pub(super) struct Process {
    pub name: String,
    /// It was forked, and has not started a program of its own.
    has_parents_name: bool,
    /// It was launched, and has mapped nothing yet. The kernel is still freeing its copy of our
    /// memory, which takes the longer the more profiles are open.
    is_shedding_ours: bool,
    pub tids: BTreeSet<u32>,
    /// Made with its first thread's row.
    pub row: Option<ProcessId>,
    pub counters: Option<[CounterId; 2]>,
    pub space: AddressSpace,
    pub jit: JitFiles,
    pub said: Said,
    pub libraries_changed: bool,
    pub samples: u64,
}

pub(super) struct Thread {
    pub pid: u32,
    name: String,
    /// When it was created, until the filters have judged its name.
    unjudged_since: Option<Time>,
    pub row: Option<ThreadId>,
    pub ledger: Ledger,
    pub context: Context,
    /// By its own program.
    pub is_paused: bool,
}

impl Process {
    fn new(name: String, jit: JitFiles) -> Self {
        Self {
            name,
            has_parents_name: false,
            is_shedding_ours: false,
            tids: BTreeSet::new(),
            row: None,
            counters: None,
            space: AddressSpace::default(),
            jit,
            said: Said::default(),
            libraries_changed: true,
            samples: 0,
        }
    }
}

impl Assembler {
    pub(super) fn found(&mut self, pid: u32, tid: u32, found: Found) {
        let jit = JitFiles::new(&self.plan, pid, found.born);
        // The ptrace sampler hears of the `exec` only once that is over.
        let is_shedding_ours =
            self.plan.launched && self.plan.sampler == Sampler::Perf && self.plan.roots == [pid];
        let new = || Process { is_shedding_ours, ..Process::new(found.process_name, jit) };
        self.processes.entry(pid).or_insert_with(new);
        self.add_thread(pid, tid, found.name, found.state);
        self.select(tid);
    }

    pub(super) fn fork(&mut self, pid: u32, tid: u32, parent_pid: u32, parent_tid: u32) {
        let Some(parent) = self.processes.get(&parent_pid) else { return };
        let name = self.threads.get(&parent_tid).map_or(&parent.name, |t| &t.name).clone();
        let is_child = !self.processes.contains_key(&pid) && self.plan.has(Feature::Children);
        if is_child {
            let said = parent.said.inherited(self.rows.now());
            let jit = JitFiles::new(&self.plan, pid, self.rows.now()).inheriting(&parent.jit);
            let (space, blank) = (parent.space.clone(), Process::new(parent.name.clone(), jit));
            self.processes.insert(pid, Process { space, said, has_parents_name: true, ..blank });
        }
        self.add_thread(pid, tid, name, State::Runnable);
        if is_child
            && let Some(context) = self.threads.get(&parent_tid).map(|it| it.context.inherited())
            && let Some(thread) = self.threads.get_mut(&tid)
        {
            thread.context = context;
            thread.ledger.tags = thread.context.tags(&mut self.rows.builder);
        }
        if self.filters.is_empty() {
            self.select(tid);
        }
    }

    /// A sample came from a thread that is not being recorded. Its birth may have been lost.
    pub(super) fn adopt(&mut self, pid: u32, tid: u32) {
        let known = self.processes.contains_key(&pid);
        if !self.threads.contains_key(&tid)
            && (known || self.plan.has(Feature::Children))
            && let Some(found) = proc::found(pid, tid)
        {
            self.found(pid, tid, found);
            if !known {
                self.map(pid, tid, &proc::maps(tid), true);
            }
        }
        self.judge(tid);
    }

    /// Has the filters judge a new thread now, instead of waiting for its name.
    pub(super) fn judge(&mut self, tid: u32) {
        if self.threads.get(&tid).is_some_and(|thread| thread.unjudged_since.is_some()) {
            self.select(tid);
        }
    }

    pub(super) fn exec(&mut self, pid: u32, name: String) {
        if !self.processes.contains_key(&pid) {
            return;
        }
        // The thread that called exec takes the pid as its tid, and is the only one left.
        self.add_thread(pid, pid, name.clone(), State::Runnable);
        for tid in self.processes[&pid].tids.clone().into_iter().filter(|&tid| tid != pid) {
            self.exit(pid, tid);
        }
        let (Some(process), Some(thread)) =
            (self.processes.get_mut(&pid), self.threads.get_mut(&pid))
        else {
            return;
        };
        (process.space, process.libraries_changed) = (AddressSpace::default(), true);
        process.jit.start_program();
        process.said.start_program(self.rows.now());
        std::mem::take(&mut thread.context).stretch(&mut self.rows);
        (thread.ledger.tags, thread.is_paused) = (TagsId::NONE, false);
        if std::mem::take(&mut process.samples) >= SAMPLES_OF_A_PROGRAM {
            thread.ledger.record_on(&mut self.rows, None);
            (process.row, process.counters, thread.row) = (None, None, None);
        }
        process.has_parents_name = false;
        self.name_process(pid, &name);
        self.rename(pid, name);
    }

    pub(super) fn rename(&mut self, tid: u32, name: String) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        thread.name.clone_from(&name);
        if self.processes.get(&tid).is_some_and(|process| process.has_parents_name) {
            self.name_process(tid, &name);
        }
        self.select(tid);
    }

    pub(super) fn exit(&mut self, pid: u32, tid: u32) {
        let Some(process) = self.processes.get_mut(&pid) else {
            // A child that is not recorded still has the variables that ask for a perf map.
            if tid == pid && self.plan.launched {
                JitFiles::new(&self.plan, pid, self.rows.builder.profile().meta.origin).finish(tid);
            }
            return;
        };
        if let Some(mut thread) = self.threads.remove(&tid) {
            thread.ledger.settle(&mut self.rows, Settling::Final, 0);
            thread.context.stretch(&mut self.rows);
        }
        process.tids.remove(&tid);
        if process.tids.is_empty() {
            if process.jit.finish(tid) {
                self.stacks.frames.name_generated_code(&mut self.rows.builder, &mut process.jit);
            }
            let is_target = self.plan.roots.contains(&pid);
            self.library_news.insert(pid, is_target.then(|| process.space.libraries(pid)));
            self.processes.remove(&pid);
        }
    }

    pub(super) fn map(&mut self, pid: u32, tid: u32, maps: &[Map], replace: bool) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let earlier = if replace { std::mem::take(&mut process.space) } else { Default::default() };
        let mut whole_name = None;
        for map in maps {
            let module = earlier.module_of(map).or_else(|| self.modules.open(tid, map));
            if let Some(library) = module.as_ref().map(|module| &module.library) {
                process.libraries_changed = true;
                if process.name.len() == LONGEST_NAME && library.name.starts_with(&process.name) {
                    whole_name = Some(library.name.clone());
                }
            }
            process.jit.notice(tid, map, module.is_none());
            process.space.insert(map, module);
        }
        if std::mem::take(&mut process.is_shedding_ours) {
            self.select(pid);
        }
        whole_name.inspect(|name| self.name_process(pid, name));
    }

    /// After a loss of records, `/proc` is the only way to catch up.
    pub(super) fn read_tasks_again(&mut self) {
        for (tid, pid) in self.threads.iter().map(|(&tid, t)| (tid, t.pid)).collect::<Vec<_>>() {
            match proc::found(pid, tid) {
                Some(found) => self.rename(tid, found.name),
                None => self.exit(pid, tid),
            }
        }
        for (pid, tid) in self.live_processes() {
            self.map(pid, tid, &proc::maps(tid), false);
        }
    }

    pub(super) fn select_unnamed_threads(&mut self) {
        let latest = self.rows.now() - TIME_TO_TAKE_A_NAME;
        let is_due = |thread: &Thread| thread.unjudged_since.is_some_and(|since| since < latest);
        let due = self.threads.iter().filter(|(_, thread)| is_due(thread));
        for tid in due.map(|(&tid, _)| tid).collect::<Vec<_>>() {
            self.select(tid);
        }
    }

    /// The thread's row, which is made at the first call.
    pub(super) fn row_of(&mut self, tid: u32) -> Option<ThreadId> {
        let thread = self.threads.get_mut(&tid)?;
        let process = self.processes.get_mut(&thread.pid)?;
        let builder = &mut self.rows.builder;
        let pid = Some(thread.pid.into());
        let owner = *process.row.get_or_insert_with(|| builder.add_process(pid, &process.name));
        let add = || builder.add_thread(owner, Some(tid.into()), "");
        let row = *thread.row.get_or_insert_with(add);
        builder.thread(row).name.clone_from(&thread.name);
        builder.thread(row).sort_index = if tid == thread.pid { -1 } else { 0 };
        Some(row)
    }

    /// Does nothing for a thread that is known, since attaching can report a thread twice.
    fn add_thread(&mut self, pid: u32, tid: u32, name: String, state: State) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.tids.insert(tid);
        let now = self.rows.now();
        let ledger = Ledger::new(state, now);
        let thread = Thread {
            pid,
            name,
            unjudged_since: Some(now),
            row: None,
            ledger,
            context: Context::default(),
            is_paused: false,
        };
        self.threads.entry(tid).or_insert(thread);
    }

    /// Starts or stops recording a thread, as its name, the filters and its program say.
    pub(super) fn select(&mut self, tid: u32) {
        let Some(name) = self.threads.get(&tid).map(|t| t.name.to_lowercase()) else { return };
        let wanted = self.filters.is_empty() || self.filters.iter().any(|part| name.contains(part));
        let is_early = self.processes.get(&tid).is_some_and(|process| process.is_shedding_ours);
        let row = wanted.then(|| self.row_of(tid)).flatten();
        let row = row.filter(|_| !is_early && !self.is_muted(tid));
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.unjudged_since = None;
            thread.ledger.record_on(&mut self.rows, row);
            let drawn = row.filter(|_| !self.rows.is_paused());
            thread.context.draw_on(&mut self.rows, drawn);
        }
    }

    fn name_process(&mut self, pid: u32, name: &str) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.name = name.into();
        process.row.inspect(|&row| self.rows.builder.process(row).name = name.into());
    }
}
