//! The lives of processes and threads.

use std::collections::BTreeSet;

use flamewatch_profile::{Builder, CounterId, ProcessId, State, ThreadId, Time};
use flamewatch_runtimes::Runtimes;

use crate::address_space::AddressSpace;
use crate::annotations::{Annotations, Context};
use crate::cpu_clocks::Account;
use crate::generated::Generated;
use crate::ledger::{Ledger, Settling};
use crate::titles::TitleWatch;
use crate::{Assembler, Found, Host, Kind, MILLISECOND, Map, UNKNOWN_ID};

/// A process that did less than this before `exec` only existed to start the new program.
const SAMPLES_OF_A_PROGRAM: u64 = 10;
/// A new thread has its parent's name, and usually changes it within this time.
const TIME_TO_TAKE_A_NAME: Time = 20 * MILLISECOND;
/// The kernel cuts names to this many bytes.
pub(crate) const LONGEST_NAME: usize = 15;

pub(crate) struct Process {
    pub name: String,
    parent_pid: Option<u32>,
    pub command: Vec<String>,
    pub title_watch: Option<TitleWatch>,
    /// It has not started a program of its own, so it goes by its main thread's name.
    has_parents_name: bool,
    /// It was launched, and has mapped nothing yet. The kernel is still freeing its copy of the
    /// launcher's memory, which takes the longer the more profiles are open.
    is_in_first_exec: bool,
    pub tids: BTreeSet<u32>,
    /// Made with its first thread's row.
    pub row: Option<ProcessId>,
    pub counters: [Option<CounterId>; 2],
    pub space: AddressSpace,
    pub generated: Generated,
    pub runtimes: Runtimes,
    pub annotations: Annotations,
    pub libraries_changed: bool,
    pub samples: u64,
    pub account: Account,
}

pub(crate) struct Thread {
    pub pid: u32,
    pub name: String,
    /// The name is as long as the kernel allows, and no runtime has been asked for the rest.
    pub is_name_cut: bool,
    /// Attaching may find a thread whose fork is still on its way.
    may_be_forked_yet: bool,
    /// When it was created, until the filters have been applied to its name.
    unfiltered_since: Option<Time>,
    pub row: Option<ThreadId>,
    pub ledger: Ledger,
    pub context: Context,
    /// By its own program.
    pub is_paused: bool,
}

impl Process {
    fn new(name: String, generated: Generated) -> Self {
        Self {
            name,
            parent_pid: None,
            command: Vec::new(),
            title_watch: None,
            has_parents_name: true,
            is_in_first_exec: false,
            tids: BTreeSet::new(),
            row: None,
            counters: [None; 2],
            space: AddressSpace::default(),
            generated,
            runtimes: Runtimes::default(),
            annotations: Annotations::default(),
            libraries_changed: true,
            samples: 0,
            account: Account::from_birth(),
        }
    }

    pub fn describe(&self, builder: &mut Builder) {
        let Some(row) = self.row.map(|row| builder.process(row)) else { return };
        row.name.clone_from(&self.name);
        row.command.clone_from(&self.command);
        row.parent_pid = self.parent_pid.map(i64::from);
    }
}

impl<H: Host> Assembler<H> {
    pub(crate) fn found(&mut self, pid: u32, tid: u32, found: Found) {
        let Found { name, process_name, state, born, parent_pid, command } = found;
        let is_launched = self.options.starts_in_exec && self.options.roots == [pid];
        self.has_older_processes |=
            !self.processes.contains_key(&pid) && self.options.roots != [pid];
        self.processes.entry(pid).or_insert_with(|| Process {
            account: if is_launched { Account::from_birth() } else { Account::default() },
            parent_pid,
            command,
            has_parents_name: process_name.is_empty(),
            is_in_first_exec: is_launched,
            ..Process::new(process_name, Generated::new(pid, born))
        });
        self.add_thread(pid, tid, name, state);
        if let Some(state @ State::Running { .. }) = state {
            self.switch(tid, state);
        }
        self.select(tid);
    }

    pub(crate) fn fork(&mut self, pid: u32, tid: u32, parent_pid: u32, parent_tid: u32) {
        // Its tid is in use if the earlier thread's exit was lost, or is kept as a file's are.
        if let Some(earlier) = self.threads.get(&tid)
            && !(earlier.may_be_forked_yet && earlier.pid == pid)
        {
            let earlier_pid = earlier.pid;
            self.remove_thread(earlier_pid, tid);
            if tid == pid {
                self.remove_process(pid);
            }
        }
        let now = self.rows.now();
        let parent = self.processes.get(&parent_pid);
        let name = self.threads.get(&parent_tid).map(|thread| &thread.name);
        let name = name.or(parent.map(|parent| &parent.name)).cloned().unwrap_or_default();
        let is_child = !self.processes.contains_key(&pid) && self.options.follows_children;
        if is_child {
            let child = match parent {
                Some(parent) => Process {
                    command: parent.command.clone(),
                    title_watch: Some(TitleWatch::new(now)),
                    space: parent.space.clone(),
                    runtimes: parent.runtimes.forked(),
                    annotations: parent.annotations.inherited(now),
                    ..Process::new(
                        parent.name.clone(),
                        parent.generated.forked(&mut self.host, pid, now),
                    )
                },
                None if self.options.is_live() => return,
                None => Process::new(String::new(), Generated::new(pid, now)),
            };
            let parent_pid =
                Some(parent_pid).filter(|&parent| parent != pid && parent != UNKNOWN_ID);
            self.processes.insert(pid, Process { parent_pid, ..child });
        }
        self.add_thread(pid, tid, name, Some(State::Runnable));
        let inherited = self.threads.get_mut(&parent_tid).map(|parent| {
            parent.ledger.note_fork();
            parent.context.inherited()
        });
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        thread.may_be_forked_yet = false;
        thread.ledger.note_fork();
        if let Some(context) = inherited.filter(|_| is_child) {
            thread.context = context;
            thread.ledger.set_labels(thread.context.place(&mut self.rows.builder));
        }
        if self.filters.is_empty() {
            self.select(tid);
        }
    }

    /// A file need not tell of a task's birth, so any event introduces its task. Gives the pid,
    /// which a thread that is almost gone has lost.
    pub(crate) fn introduce(&mut self, pid: u32, tid: u32, kind: &Kind) -> u32 {
        if matches!(kind, Kind::Found(_) | Kind::Fork { .. } | Kind::Exit | Kind::KernelMap(_)) {
            return pid;
        }
        match self.threads.get(&tid).map(|thread| thread.pid) {
            Some(known) if known == pid || pid == UNKNOWN_ID => return known,
            // Other events may yet mention the earlier thread's process, so that stays.
            Some(earlier) => self.remove_thread(earlier, tid),
            None => {}
        }
        // Every CPU's idle task is number 0.
        let name = if tid == 0 { "swapper" } else { "" };
        self.found(pid, tid, Found { name: name.into(), ..Found::default() });
        pid
    }

    /// A sample came from a thread that is not being recorded. Its birth may have been lost.
    pub(crate) fn adopt(&mut self, pid: u32, tid: u32) {
        let known = self.processes.contains_key(&pid);
        if !self.threads.contains_key(&tid)
            && (known || self.options.follows_children)
            && let Some(found) = self.host.thread(pid, tid)
        {
            self.found(pid, tid, found);
            if !known {
                self.map(pid, tid, &self.host.maps(tid), true);
            }
        }
        self.filter_new_thread(tid);
    }

    /// Applies the filters to a new thread now, instead of waiting for its name.
    pub(crate) fn filter_new_thread(&mut self, tid: u32) {
        if self.threads.get(&tid).is_some_and(|thread| thread.unfiltered_since.is_some()) {
            self.select(tid);
        }
    }

    pub(crate) fn exec(&mut self, pid: u32, name: String) {
        if !self.processes.contains_key(&pid) {
            return;
        }
        self.memory.end_program(&mut self.rows, pid);
        // The thread that called exec takes the pid as its tid, and is the only one left.
        self.add_thread(pid, pid, name.clone(), Some(State::Runnable));
        for tid in self.processes[&pid].tids.clone().into_iter().filter(|&tid| tid != pid) {
            self.remove_thread(pid, tid);
        }
        let (Some(process), Some(thread)) =
            (self.processes.get_mut(&pid), self.threads.get_mut(&pid))
        else {
            return;
        };
        // A launched program was found with its command line, and has no name before this.
        if !thread.name.is_empty() {
            let now = self.host.thread(pid, pid).filter(|now| now.process_name == name);
            process.command = now.map(|now| now.command).unwrap_or_default();
        }
        (process.space, process.libraries_changed) = (AddressSpace::default(), true);
        process.generated.start_program();
        process.runtimes = Runtimes::default();
        process.annotations.start_program(self.rows.now());
        std::mem::take(&mut thread.context).stretch(&mut self.rows);
        thread.ledger.set_labels(Default::default());
        thread.is_paused = false;
        if std::mem::take(&mut process.samples) >= SAMPLES_OF_A_PROGRAM {
            thread.ledger.record_on(&mut self.rows, None);
            (process.row, process.counters, thread.row) = (None, [None; 2], None);
        }
        (process.has_parents_name, process.title_watch) = (false, None);
        self.name_process(pid, &name);
        self.rename(pid, name);
    }

    pub(crate) fn rename(&mut self, tid: u32, name: String) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        thread.is_name_cut = name.len() == LONGEST_NAME;
        // A sampler may tell of the kernel's name after a runtime has given the rest of it.
        if !(thread.is_name_cut && thread.pid != tid && thread.name.starts_with(&name)) {
            thread.name.clone_from(&name);
        }
        if self.processes.get(&tid).is_some_and(|process| process.has_parents_name) {
            self.name_process(tid, &name);
        }
        self.select(tid);
    }

    pub(crate) fn exit(&mut self, pid: u32, tid: u32) {
        if !self.options.is_live() {
            // In a file, samples of a task's last steps follow its exit. It stays until a fork.
            if let Some(thread) = self.threads.get_mut(&tid) {
                thread.ledger.switch(&mut self.rows, None);
                thread.may_be_forked_yet = false;
            }
            return;
        }
        self.remove_thread(pid, tid);
        match self.processes.get(&pid) {
            Some(process) if process.tids.is_empty() => self.remove_process(pid),
            // A child that is not recorded may have written a perf map all the same.
            None if tid == pid => {
                let born = self.options.meta.origin;
                Generated::new(pid, born).finish(&mut self.rows, &mut self.host);
            }
            _ => {}
        }
    }

    fn remove_thread(&mut self, pid: u32, tid: u32) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        if process.tids.remove(&tid)
            && let Some(mut thread) = self.threads.remove(&tid)
        {
            thread.ledger.settle(&mut self.rows, Settling::Final, 0);
            thread.context.stretch(&mut self.rows);
            let cpu_time = thread.ledger.cpu_time(&self.rows);
            process.account.settled += cpu_time;
            self.family.settled += cpu_time;
        }
    }

    pub(crate) fn remove_process(&mut self, pid: u32) {
        let tids = self.processes.get(&pid).map(|process| process.tids.clone());
        tids.into_iter().flatten().for_each(|tid| self.remove_thread(pid, tid));
        let Some(mut process) = self.processes.remove(&pid) else { return };
        self.memory.end_program(&mut self.rows, pid);
        process.generated.finish(&mut self.rows, &mut self.host);
        let is_target = self.options.roots.contains(&pid);
        self.library_news.insert(pid, is_target.then(|| process.space.libraries(pid)));
    }

    pub(crate) fn map(&mut self, pid: u32, tid: u32, maps: &[Map], replace: bool) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let earlier = if replace { std::mem::take(&mut process.space) } else { Default::default() };
        let (mut whole_name, reads_runtimes) = (None, self.host.memory(tid).is_some());
        for map in maps {
            let add = || self.stacks.modules.add(&self.host, tid, map, self.options.is_live());
            let module = earlier.module_of(map).or_else(add);
            if let Some(name) = module.as_ref().map(|module| module.name()) {
                process.libraries_changed = true;
                if process.name.len() == LONGEST_NAME && name.starts_with(&process.name) {
                    whole_name = Some(name.to_owned());
                }
            }
            process.generated.notice(&mut self.host, tid, map, module.is_none());
            if let Some(module) = module.as_ref().filter(|_| reads_runtimes) {
                module.find_runtime(map, process.space.program().is_none(), &mut process.runtimes);
            }
            process.space.insert(map, module);
        }
        if std::mem::take(&mut process.is_in_first_exec) {
            self.select(pid);
        }
        whole_name.inspect(|name| self.name_process(pid, name));
    }

    /// After a loss of records, asking the host is the only way to catch up.
    pub(crate) fn read_tasks_again(&mut self) {
        for (tid, pid) in self.threads.iter().map(|(&tid, t)| (tid, t.pid)).collect::<Vec<_>>() {
            match self.host.thread(pid, tid) {
                Some(found) => self.rename(tid, found.name),
                None => self.exit(pid, tid),
            }
        }
        for (pid, tid) in self.live_processes() {
            self.map(pid, tid, &self.host.maps(tid), false);
        }
    }

    pub(crate) fn select_unnamed_threads(&mut self) {
        let latest = self.rows.now() - TIME_TO_TAKE_A_NAME;
        let is_due = |thread: &Thread| thread.unfiltered_since.is_some_and(|since| since < latest);
        let due = self.threads.iter().filter(|(_, thread)| is_due(thread));
        for tid in due.map(|(&tid, _)| tid).collect::<Vec<_>>() {
            self.select(tid);
        }
    }

    /// The thread's row, which is made at the first call.
    pub(crate) fn row_of(&mut self, tid: u32) -> Option<ThreadId> {
        let thread = self.threads.get_mut(&tid)?;
        let process = self.processes.get_mut(&thread.pid)?;
        let builder = &mut self.rows.builder;
        let known = |id: u32| (id != UNKNOWN_ID).then_some(id.into());
        let owner = match process.row {
            Some(row) => row,
            None => {
                let row = *process.row.insert(builder.add_process(known(thread.pid), ""));
                process.describe(builder);
                row
            }
        };
        let add = || builder.add_thread(owner, known(tid), "");
        let row = *thread.row.get_or_insert_with(add);
        builder.thread(row).name.clone_from(&thread.name);
        builder.thread(row).sort_index = if tid == thread.pid { -1 } else { 0 };
        Some(row)
    }

    /// Does nothing for a thread that is known, since attaching can report a thread twice.
    fn add_thread(&mut self, pid: u32, tid: u32, name: String, state: Option<State>) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.tids.insert(tid);
        let now = self.rows.now();
        let ledger = Ledger::new(state.filter(|_| self.rows.timing.states), now);
        let thread = Thread {
            pid,
            is_name_cut: name.len() == LONGEST_NAME,
            name,
            may_be_forked_yet: true,
            unfiltered_since: Some(now),
            row: None,
            ledger,
            context: Context::default(),
            is_paused: false,
        };
        self.threads.entry(tid).or_insert(thread);
    }

    /// Starts or stops recording a thread, as its name, the filters and its program say.
    pub(crate) fn select(&mut self, tid: u32) {
        let Some(name) = self.threads.get(&tid).map(|t| t.name.to_lowercase()) else { return };
        let wanted = self.filters.is_empty() || self.filters.iter().any(|part| name.contains(part));
        let is_early = self.processes.get(&tid).is_some_and(|process| process.is_in_first_exec);
        let row = wanted.then(|| self.row_of(tid)).flatten();
        let is_muted = self.is_muted(tid);
        self.has_skipped_time |= is_muted || !wanted;
        if self.options.roots == [tid] {
            self.target_row = row;
        }
        let row = row.filter(|_| !is_early && !is_muted);
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.unfiltered_since = None;
            thread.ledger.record_on(&mut self.rows, row);
            let drawn = row.filter(|_| !self.rows.is_paused());
            thread.context.draw_on(&mut self.rows, drawn);
        }
    }

    fn name_process(&mut self, pid: u32, name: &str) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.name = name.into();
        process.describe(&mut self.rows.builder);
    }
}
