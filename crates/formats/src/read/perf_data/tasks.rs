//! The processes and threads of a recording, as they fork, map code and exec.

use flamewatch_profile::{
    Builder, FunctionKind, Library, ProcessId, State, StateSlice, ThreadId, Time,
};
use flamewatch_symbols::{JitFormat, JitReader};
use hashbrown::HashMap;

use super::event::Map;
use super::header::Header;
use crate::build::native_code::{CodeSource, Modules, ProcessCode};

/// A task stays after it exits, since samples of its last steps follow. A fork replaces it.
#[derive(Default)]
pub(super) struct Tasks {
    processes: HashMap<i32, Process>,
    threads: HashMap<i32, Thread>,
}

pub(super) struct Process {
    row: ProcessId,
    pub code: ProcessCode,
    generates_code: bool,
    has_read_perf_map: bool,
    /// Those that are mapped, and whether each has been read.
    jitdumps: HashMap<String, bool>,
}

struct Thread {
    row: ThreadId,
    pid: i32,
    state: Option<(Time, State)>,
}

impl Tasks {
    pub fn process(&mut self, builder: &mut Builder, pid: i32) -> &mut Process {
        let new = || Process::new(builder.add_process(known(pid), ""));
        self.processes.entry(pid).or_insert_with(new)
    }

    pub fn thread(&mut self, builder: &mut Builder, pid: i32, tid: i32) -> ThreadId {
        match self.threads.get(&tid) {
            // A thread that is almost gone has lost its pid.
            Some(thread) if thread.pid == pid || pid == -1 => thread.row,
            _ => self.add_thread(builder, pid, tid, if tid == 0 { "swapper" } else { "" }),
        }
    }

    /// `shares_code` is false where perf describes a process that was already running.
    pub fn fork(
        &mut self,
        builder: &mut Builder,
        (pid, tid): (i32, i32),
        (parent_pid, parent_tid): (i32, i32),
        shares_code: bool,
    ) {
        let parent = self.threads.get(&parent_tid).map(|thread| &builder.profile()[thread.row]);
        let name = parent.map(|thread| thread.name.clone()).unwrap_or_default();
        if pid == tid {
            let mut process = Process::new(builder.add_process(known(pid), &name));
            if let Some(parent) = self.processes.get(&parent_pid).filter(|_| shares_code) {
                (process.code, process.generates_code) =
                    (parent.code.forked(), parent.generates_code);
            }
            self.processes.insert(pid, process);
        }
        self.add_thread(builder, pid, tid, &name);
    }

    pub fn name(&mut self, builder: &mut Builder, pid: i32, tid: i32, name: String, is_exec: bool) {
        let (thread, process) = (self.thread(builder, pid, tid), self.process(builder, pid));
        if is_exec {
            *process = Process::new(process.row);
        }
        if pid == tid {
            builder.process(process.row).name.clone_from(&name);
        }
        builder.thread(thread).name = name;
    }

    /// `None` ends the thread's states.
    pub fn switch(&mut self, builder: &mut Builder, tid: i32, time: Time, state: Option<State>) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.enter(builder, time, state);
        }
    }

    pub fn finish(&mut self, builder: &mut Builder, time: Time) {
        self.threads.values_mut().for_each(|thread| thread.enter(builder, time, None));
    }

    fn add_thread(&mut self, builder: &mut Builder, pid: i32, tid: i32, name: &str) -> ThreadId {
        let process = self.process(builder, pid).row;
        let row = builder.add_thread(process, known(tid), name);
        self.threads.insert(tid, Thread { row, pid, state: None });
        row
    }
}

fn known(id: i32) -> Option<i64> {
    (id >= 0).then_some(id.into())
}

impl Thread {
    fn enter(&mut self, builder: &mut Builder, time: Time, state: Option<State>) {
        let time = self.state.map_or(time, |(since, _)| time.max(since));
        if let Some((start, state)) = std::mem::replace(&mut self.state, state.map(|s| (time, s))) {
            builder.thread(self.row).states.push(StateSlice { start, end: time, state });
        }
    }
}

impl Process {
    fn new(row: ProcessId) -> Self {
        let (code, jitdumps) = (ProcessCode::new(FunctionKind::Script), HashMap::new());
        Self { row, code, generates_code: false, has_read_perf_map: false, jitdumps }
    }

    pub fn map(&mut self, modules: &mut Modules, map: Map, library: Library) {
        const ANONYMOUS: [&str; 7] =
            ["//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "/memfd:", "[heap", "[anon"];
        let is_anonymous = ANONYMOUS.iter().any(|start| library.path.starts_with(start));
        self.generates_code |= is_anonymous;
        if library.name == "libjvm.so" {
            self.code.language = FunctionKind::Java;
        } else if library.name.starts_with("jit-") && library.name.ends_with(".dump") {
            // A runtime maps its jitdump file only to tell profilers of it.
            self.jitdumps.entry(library.path.clone()).or_default();
        }
        let module = (!is_anonymous).then(|| modules.add(library, map.evidence));
        self.code.map(map.addresses, map.offset, module);
    }

    /// Makes the names of generated code right for `time`.
    pub fn catch_up(&mut self, source: &dyn CodeSource, header: &Header, pid: i32, time: Time) {
        let mut read = |path: &str, format| {
            let bytes = source.jit_file(&header.machine, path).unwrap_or_default();
            JitReader::new(format).feed(&bytes, 0, &mut self.code.generated);
        };
        if self.generates_code && !std::mem::replace(&mut self.has_read_perf_map, true) {
            read(&format!("/tmp/perf-{pid}.map"), JitFormat::PerfMap);
        }
        for (path, is_read) in self.jitdumps.iter_mut().filter(|(_, is_read)| !**is_read) {
            read(path, JitFormat::Jitdump);
            *is_read = true;
        }
        let shares_clock = header.attributes.first().is_some_and(|event| event.has_chosen_clock);
        self.code.generated.advance(if shares_clock { time } else { Time::MAX });
    }
}
