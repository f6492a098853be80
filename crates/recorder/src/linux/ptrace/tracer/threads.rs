//! The lives of traced threads and processes.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use flamewatch_profile::Time;

use super::super::wire::{Reason, Report};
use super::Tracer;
use super::calls::{self, Request};
use super::machine::Call;
use super::mending::Retry;
use super::programs::Program;
use super::restart::Restart;
use super::socket_errors::SocketErrors;
use super::space::Space;
use super::states::ShownState;
use super::ticks::Hit;
use super::transfers::{ControlBuffer, control_buffer};
use super::weights::Account;
use crate::linux::blocked_calls::CallFiles;
use crate::linux::{now, proc};

pub(super) struct Process {
    /// `None` in a launched program before its `exec`, which is not sampled.
    pub space: Option<Space>,
    pub program: Program,
    /// Each of its threads is let go at its next stop.
    pub is_leaving: bool,
    /// The thread that made it.
    pub maker: Option<u32>,
    /// It has looked for a debugger, and takes us for one.
    pub has_found_us: bool,
    pub threads: usize,
}

#[derive(Default)]
pub(super) struct Thread {
    pub pid: u32,
    pub name: String,
    /// `name` is not reported yet. `exec` sets the new program's name well before its stop, so a
    /// name only counts once the thread has been seen outside that call.
    pub is_renamed: bool,
    schedstat: Option<File>,
    pub account: Account,
    /// At the last tick that looked at it, and when that last differed.
    pub progress: Progress,
    pub progressed: Time,
    /// Its page faults at that tick, and whether they had risen since the one before.
    pub faults: u64,
    pub is_faulting: bool,
    /// The CPU that it was last seen running on.
    pub cpu: Option<u16>,
    pub shown: ShownState,
    pub rested: Rested,
    /// It stops as it enters or leaves a system call.
    pub is_stepping: bool,
    /// When its present call began, if it has stopped at every step since.
    pub began: Option<Time>,
    /// It stops at so many more calls.
    pub watched_calls: u32,
    pub socket_errors: SocketErrors,
    pub hit: Option<Hit>,
    /// It owes us a stop, at which its system call may need mending.
    pub is_interrupted: bool,
    pub retry: Option<Retry>,
    /// It has been found waiting for a whole message with control data. Such a call can only be
    /// resumed with its descriptors if it was seen to begin, so the thread stops at every call.
    pub takes_control_data: bool,
    /// The room for control data in its present call.
    pub control_room: Option<ControlBuffer>,
    pub restart: Option<Box<Restart>>,
    /// Its exit is reported. A main thread stays a zombie until the others have exited.
    pub is_dead: bool,
}

/// When a thread was last known to have no CPU.
#[derive(Clone, Copy, Default)]
pub(super) struct Rested {
    pub turns: u64,
    /// The call in which it was then found blocked, and the time.
    pub wait: Option<(Call, Time)>,
}

impl Rested {
    /// A thread that has run since may be in another wait with the same arguments.
    pub fn note_turns(&mut self, turns: u64) {
        self.wait.take_if(|_| turns != self.turns);
    }
}

/// The numbers of `/proc/PID/task/TID/schedstat`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Progress {
    /// Exact once the thread has left its CPU, and else up to a kernel tick old.
    pub cpu_time: Time,
    /// How long it has waited for a CPU.
    pub delay: Time,
    /// How often it has been given one.
    pub turns: u64,
}

impl Thread {
    /// Whether the program would be harmed if we exited now.
    pub fn needs_us(&self) -> bool {
        !self.is_dead && (self.is_interrupted || self.retry.is_some() || self.restart.is_some())
    }

    /// Once the recording is over, so that we need not see the wait through.
    pub fn leave_wait_alone(&mut self, tid: u32) {
        if self.retry.take_if(|retry| retry.can_end_alone(tid)).is_some() {
            self.began = None;
        }
    }

    /// Whether it must stop as it enters or leaves a system call.
    pub fn must_step(&self) -> bool {
        self.takes_control_data
            || self.watched_calls > 0
            || self.socket_errors.is_owed()
            || self.retry.is_some()
            || self.restart.is_some()
    }

    pub fn interrupt(&mut self, tid: u32) {
        self.is_interrupted = calls::request(tid, Request::Interrupt).is_ok();
    }

    /// A sleeping thread's call is left alone.
    pub fn interrupt_if_awake(&mut self, tid: u32) {
        let is_awake = |stat: proc::Stat| matches!(stat.state, b'R' | b'D' | b't');
        if !self.is_interrupted && proc::thread_stat(self.pid, tid).is_some_and(is_awake) {
            self.rested.note_turns(self.read_progress(tid).turns);
            self.interrupt(tid);
        }
    }

    /// For a thread that has stopped in `call`. No earlier than that began, so that no timeout ends early.
    pub fn waited_since(&self, tid: u32, call: Call) -> Time {
        let has_only_woken_for_this = |&(seen, _): &(Call, Time)| {
            seen == Call { result: 0, ..call }
                && self.read_progress(tid).turns == self.rested.turns + 1
        };
        self.rested.wait.filter(has_only_woken_for_this).map_or_else(now, |(_, since)| since)
    }

    /// It is sampled at its next stop.
    pub fn take_hit(&mut self, tid: u32, hit: Hit) {
        self.hit = Some(hit);
        // A retry ends in a stop anyway.
        if self.retry.is_none() {
            self.interrupt(tid);
        }
    }

    /// The system call in which it is blocked.
    pub fn blocked_call(&self, tid: u32) -> io::Result<Option<Call>> {
        let call = CallFiles::default().read(self.pid, tid)?;
        Ok(call.map(|it| Call { number: it.number, arguments: it.arguments, result: 0 }))
    }

    /// For a thread that has been found blocked. A call that waits for control data still shows its
    /// room for that. The thread is then stopped, so that its further calls are seen to begin.
    pub fn note_wait(&mut self, tid: u32) -> Option<()> {
        let (call, turns) = (self.blocked_call(tid).ok().flatten(), self.progress.turns);
        self.rested = Rested { turns, wait: call.map(|call| (call, now())) };
        (!self.takes_control_data).then_some(())?;
        let room = control_buffer((self.pid, tid), call?)?;
        let has_slept_on = proc::thread_stat(self.pid, tid)?.state == b'S'
            && self.read_progress(tid).turns == turns;
        has_slept_on.then(|| {
            (self.takes_control_data, self.control_room) = (true, Some(room));
            self.interrupt(tid);
        })
    }

    pub fn note_name(&mut self, name: String) {
        if name != self.name {
            (self.name, self.is_renamed) = (name, true);
        }
    }

    pub fn take_rename(&mut self) -> Option<Report> {
        std::mem::take(&mut self.is_renamed).then(|| Report::Rename(self.name.clone()))
    }

    /// A thread that no tick has looked at lately may have been given a name meanwhile.
    pub fn look_for_rename(&mut self, tid: u32) -> Option<Report> {
        self.note_name(proc::thread_stat(self.pid, tid)?.name);
        self.take_rename()
    }

    /// A kernel without `schedstat` only gives CPU time in ticks of 10 ms.
    pub fn read_progress(&self, tid: u32) -> Progress {
        let mut bytes = [0; 80];
        let len = match &self.schedstat {
            Some(file) => file.read_at(&mut bytes, 0),
            None => open_schedstat(self.pid, tid).and_then(|file| file.read_at(&mut bytes, 0)),
        };
        let text = std::str::from_utf8(&bytes[..len.unwrap_or(0)]).unwrap_or_default();
        let mut numbers = text.split(' ').map(|number| number.trim_end().parse().unwrap_or(0));
        let mut next = || numbers.next().unwrap_or(0);
        match (next(), next(), next()) {
            (_, _, 0) => {
                let cpu_time = proc::thread_stat(self.pid, tid).map_or(0, |stat| stat.cpu_time);
                Progress { cpu_time, ..Progress::default() }
            }
            (cpu_time, delay, turns) => Progress { cpu_time, delay, turns: turns as u64 },
        }
    }
}

fn open_schedstat(pid: u32, tid: u32) -> io::Result<File> {
    File::open(format!("/proc/{pid}/task/{tid}/schedstat"))
}

impl Tracer {
    pub(super) fn seize(&mut self, pid: u32, tid: u32) -> io::Result<()> {
        let program = match self.processes.get(&pid) {
            Some(process) => process.program,
            None if self.settings.is_launch => Program::Ordinary,
            None => self.programs.of(tid, false),
        };
        if program == Program::Not64Bit {
            if tid == pid {
                self.outbox.report(pid, tid, Report::LetGo(Reason::Not64Bit));
            }
            self.outbox.report(pid, tid, Report::Exit);
            return Ok(());
        }
        let mut options =
            libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACESYSGOOD;
        if self.settings.follows_children {
            options |= libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK;
        }
        calls::request(tid, Request::Seize(options))?;
        let space = (!self.settings.is_launch).then(Space::default);
        let thread = self.add(pid, tid, space, program);
        // The recorder has found this name itself.
        thread.name = proc::thread_stat(pid, tid).map(|stat| stat.name).unwrap_or_default();
        thread.progress = thread.read_progress(tid);
        thread.account = Account::opened_at(thread.progress.cpu_time);
        // Its system calls can only be watched from a stop on.
        if program == Program::Tracing {
            thread.interrupt(tid);
        }
        thread.note_wait(tid);
        Ok(())
    }

    /// Takes in a new thread or child, which the kernel has attached for us.
    pub(super) fn adopt(&mut self, tid: u32) {
        let is_ours = |it: &proc::Status| it.last_number("TracerPid") == Some(std::process::id());
        let Some(status) = proc::Status::of(tid).filter(is_ours) else { return };
        let pid = status.last_number("Tgid").unwrap_or(tid);
        let parent_pid = if pid == tid { status.last_number("PPid").unwrap_or(0) } else { pid };
        let program = match self.processes.get(&parent_pid) {
            Some(parent) => parent.program,
            None => self.programs.of(tid, false),
        };
        let thread = self.add(pid, tid, Some(Space::default()), program);
        if let (true, Program::Opaque { first_calls }) = (pid == tid, program) {
            thread.watched_calls = first_calls;
        }
        self.active.insert(tid);
        self.outbox.report(pid, tid, Report::Fork { parent_pid });
    }

    /// `space` and `program` count only for a process's first thread.
    fn add(&mut self, pid: u32, tid: u32, space: Option<Space>, program: Program) -> &mut Thread {
        let new = Process {
            space,
            program,
            is_leaving: false,
            maker: None,
            has_found_us: false,
            threads: 0,
        };
        self.processes.entry(pid).or_insert(new).threads += 1;
        let keeps_file = self.threads.len() < self.most_files;
        let schedstat = keeps_file.then(|| open_schedstat(pid, tid).ok()).flatten();
        let thread = Thread { pid, schedstat, progressed: now(), ..Thread::default() };
        self.threads.entry(tid).insert(thread).into_mut()
    }

    /// The thread that called `exec` is the only one left, and has taken the pid for its tid.
    pub(super) fn take_over(&mut self, pid: u32) {
        let former = calls::other_tid(pid).filter(|&former| former != pid);
        if let Some(mut thread) = former.and_then(|former| self.threads.remove(&former)) {
            thread.schedstat = open_schedstat(pid, pid).ok();
            if self.threads.insert(pid, thread).is_some() {
                self.processes.entry(pid).and_modify(|process| process.threads -= 1);
            }
        }
    }

    pub(super) fn start_program(&mut self, pid: u32) {
        let (Some(process), Some(thread)) =
            (self.processes.get_mut(&pid), self.threads.get_mut(&pid))
        else {
            return;
        };
        if process.space.replace(Space::default()).is_none() {
            thread.account = Account::opened_at(thread.read_progress(pid).cpu_time);
        }
        self.active.insert(pid);
        thread.name = proc::thread_stat(pid, pid).map(|stat| stat.name).unwrap_or_default();
        (thread.is_renamed, thread.retry) = (false, None);
        (thread.takes_control_data, thread.control_room) = (false, None);
        (thread.watched_calls, process.has_found_us) = (0, false);
        self.outbox.report(pid, pid, Report::Exec(thread.name.clone()));
        process.program = self.programs.of(pid, true);
        match process.program {
            Program::Ordinary | Program::Opaque { .. } | Program::Tracing => {}
            Program::Not64Bit => self.let_go(pid, pid, Reason::Not64Bit),
            Program::Privileged => {
                thread.restart = Restart::new(pid).map(Box::new);
                if thread.restart.is_none() {
                    self.let_go(pid, pid, Reason::Privileged);
                }
            }
        }
    }

    /// Has every thread of the process stop, to be detached. `stopped` has done so already.
    pub(super) fn let_go(&mut self, pid: u32, stopped: u32, reason: Reason) {
        let Some(process) = self.processes.get_mut(&pid).filter(|it| !it.is_leaving) else {
            return;
        };
        process.is_leaving = true;
        self.outbox.report(pid, pid, Report::LetGo(reason));
        for (&tid, thread) in &mut self.threads {
            if thread.pid == pid && tid != stopped {
                thread.interrupt(tid);
            }
        }
    }

    /// Closes the thread's account, and reports its exit.
    pub(super) fn bury(&mut self, tid: u32) {
        let is_last = self.threads.len() == 1;
        let Some(thread) = self.threads.get_mut(&tid).filter(|it| !it.is_dead) else { return };
        (thread.is_dead, thread.cpu) = (true, None);
        let pid = thread.pid;
        if self.is_sampling && self.processes.get(&pid).is_some_and(|it| it.space.is_some()) {
            if let Some(rename) = thread.look_for_rename(tid) {
                self.outbox.report(pid, tid, rename);
            }
            let cpu_time = thread.read_progress(tid).cpu_time;
            let own = self.weights.close(&mut thread.account, cpu_time);
            let pooled = if is_last { self.weights.empty_pool() } else { 0 };
            self.outbox.report(pid, tid, Report::Unsampled(own + pooled));
        }
        self.outbox.report(pid, tid, Report::Exit);
    }

    pub(super) fn forget(&mut self, tid: u32) {
        self.bury(tid);
        self.active.remove(&tid);
        let Some(Thread { pid, .. }) = self.threads.remove(&tid) else { return };
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.threads -= 1;
        if process.threads == 0 {
            self.processes.remove(&pid);
        }
    }

    /// A main thread that exits before the others never makes the stop that we wait for.
    pub(super) fn forget_dead_leaders(&mut self) {
        let is_dead = |&pid: &u32| {
            self.threads.get(&pid).is_some_and(Thread::needs_us)
                && proc::thread_stat(pid, pid).is_some_and(|it| it.is_zombie() && it.threads > 1)
        };
        for pid in self.processes.keys().copied().filter(is_dead).collect::<Vec<_>>() {
            self.bury(pid);
        }
        self.release_held();
    }
}
