//! Finds the threads that are on a CPU at a tick, and samples them once they have stopped.

use std::fs::File;
use std::io::Read;

use flamewatch_profile::Time;

use super::super::wire::{Report, Samples};
use super::Tracer;
use super::calls;
use super::machine::{Call, Machine};
use super::threads::{Progress, Thread};
use crate::linux::stack_copies::{frame_chain, whole_stack};
use crate::linux::{MILLISECOND, now, proc};

/// A thread that has not run for this long is only looked at in rounds.
const TIME_TO_IDLE: Time = 200 * MILLISECOND;
/// Rounds take at most one part in this many of each interval.
const ROUND_SHARE: Time = 12;
/// About what it takes to wake a thread and to stop it again.
const SWITCH_TIME: Time = 40_000;

/// One thread leaves a CPU and the next takes it within this time, by the scheduler's clock.
const HANDOVER: Time = 2_000;

/// Our own turn on a CPU at a tick.
#[derive(Clone, Copy)]
struct Turn {
    cpu: Option<usize>,
    began: Option<Time>,
}

/// Where a runnable thread was at a tick.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    OnAnotherCpu,
    /// It was running until we took its CPU.
    Displaced,
    /// It was waiting for our CPU already.
    Queued,
    /// One of those two, on a kernel that does not tell which.
    OnOurCpu,
}

/// A tick at which a thread was running or runnable.
#[derive(Clone, Copy)]
pub(super) struct Hit {
    time: Time,
    progress: Progress,
    cpu: u16,
    place: Place,
    /// It has had page faults since the tick before.
    is_faulting: bool,
}

impl Tracer {
    /// Time up to a pause is reported as unsampled, and time in a pause is not reported.
    pub(super) fn set_sampling(&mut self, is_sampling: bool) {
        if std::mem::replace(&mut self.is_sampling, is_sampling) == is_sampling {
            return;
        }
        self.visits.start_afresh();
        for (&tid, thread) in self.threads.iter_mut().filter(|(_, thread)| !thread.is_dead) {
            let progress = thread.read_progress(tid);
            self.active.extend((progress != thread.progress).then_some(tid));
            let owed = thread.account.settle(progress.cpu_time);
            thread.hit = None;
            if !is_sampling {
                if !self.active.contains(&tid)
                    && let Some(rename) = thread.look_for_rename(tid)
                {
                    self.outbox.report(thread.pid, tid, rename);
                }
                let unsampled = Report::Unsampled(owed + self.weights.empty_pool());
                self.outbox.report(thread.pid, tid, unsampled);
            }
        }
    }

    pub(super) fn tick(&mut self, time: Time) {
        let turn = Turn::present();
        self.visits.start_afresh();
        self.continue_round();
        // All are read before any is interrupted, so that none stays stopped meanwhile.
        let active: Vec<u32> = self.active.iter().copied().collect();
        let moved: Vec<_> = active.into_iter().filter_map(|tid| self.look(tid, time)).collect();
        for (tid, has_run) in moved {
            self.catch(tid, has_run, time, turn);
        }
    }

    /// Interrupts the thread that the visit's timer has displaced, if it is one of ours.
    pub(super) fn end_visit(&mut self, time: Time) {
        let turn = Turn::present();
        for tid in self.visits.end().into_iter().flat_map(|(_, tids)| tids) {
            let Some(thread) = self.threads.get_mut(&tid).filter(|it| it.hit.is_none()) else {
                continue;
            };
            let Some(stat) = proc::thread_stat(thread.pid, tid).filter(|it| it.state == b'R')
            else {
                continue;
            };
            let place = turn.place_of(thread.pid, tid, stat.cpu);
            if matches!(place, Place::Displaced | Place::OnOurCpu) {
                let is_faulting = thread.is_faulting || thread.faults != stat.faults;
                let progress = thread.read_progress(tid);
                thread.take_hit(tid, Hit { time, progress, cpu: stat.cpu, place, is_faulting });
            }
        }
    }

    /// Looks at some of the threads that have been idle, and goes on from there the next time.
    fn continue_round(&mut self) {
        if self.round.is_empty() {
            self.round.extend(self.threads.keys().filter(|&tid| !self.active.contains(tid)));
        }
        let deadline = now() + self.settings.interval / ROUND_SHARE;
        while let Some(tid) = self.round.pop() {
            if self.threads.get(&tid).is_some_and(|it| it.read_progress(tid) != it.progress) {
                self.active.insert(tid);
            }
            if now() > deadline {
                return;
            }
        }
    }

    /// Gives the thread if it may be running, and whether it has run since the last tick.
    fn look(&mut self, tid: u32, time: Time) -> Option<(u32, bool)> {
        let Some(thread) = self.threads.get_mut(&tid).filter(|thread| !thread.is_dead) else {
            self.active.remove(&tid);
            return None;
        };
        let progress = thread.read_progress(tid);
        // Without `schedstat` there are no turns, and only the thread's state can tell.
        let has_run = std::mem::replace(&mut thread.progress, progress) != progress;
        if has_run {
            thread.progressed = time;
        } else if thread.cpu.is_none() && time - thread.progressed > TIME_TO_IDLE {
            self.active.remove(&tid);
            // Its maker may have named it after it had begun to wait.
            let stat = proc::thread_stat(thread.pid, tid);
            if let Some(rename) = stat.and_then(|stat| follow_name(thread, tid, stat.name, false)) {
                self.outbox.report(thread.pid, tid, rename);
            }
        }
        (has_run || thread.cpu.is_some() || progress.turns == 0).then_some((tid, has_run))
    }

    /// Reports the thread's state, and interrupts it if it is running.
    fn catch(&mut self, tid: u32, has_run: bool, time: Time, turn: Turn) -> Option<()> {
        let thread = self.threads.get_mut(&tid)?;
        let (pid, progress) = (thread.pid, thread.progress);
        let space = self.processes.get_mut(&pid)?.space.as_mut()?;
        let stat = proc::thread_stat(pid, tid)?;
        let is_running = stat.state == b'R';
        let is_faulting = std::mem::replace(&mut thread.faults, stat.faults) != stat.faults;
        thread.is_faulting = is_faulting;
        let has_had_no_turn = progress.turns != 0 && progress.turns == thread.rested.turns;
        if thread.hit.is_none() {
            let overdue = self.weights.overdue(&mut thread.account, progress.cpu_time);
            self.outbox.report(pid, tid, Report::Unsampled(overdue));
            let has_room = !self.outbox.is_behind();
            let is_visited = has_room
                && self.weights.can_wait_for_visit(&thread.account, progress.cpu_time)
                && self.visits.plan(tid, &stat);
            let may_be_hit = is_running && !has_had_no_turn && has_room && !is_visited;
            let place = may_be_hit.then(|| turn.place_of(pid, tid, stat.cpu));
            if let Some(place) = place.filter(|&place| place != Place::Queued) {
                thread.take_hit(tid, Hit { time, progress, cpu: stat.cpu, place, is_faulting });
            }
        }

        let mut report = |report| self.outbox.report(pid, tid, report);
        if stat.is_zombie() {
            // The exit of a process's only thread comes as a stop.
            if tid == pid && stat.threads > 1 {
                thread.take_rename().map(&mut report);
                self.bury(tid);
            }
            return None;
        }
        space.follow_size(tid, stat.virtual_bytes).map(&mut report);
        follow_name(thread, tid, stat.name, is_running).map(&mut report);
        let interval = self.settings.interval;
        let has_woken = match is_running {
            true => thread.shown.wakes(time, interval),
            // One that ran and blocked again since the last tick may now be blocked elsewhere.
            false => !thread.shown.sleeps(time, progress, interval) && has_run,
        };
        if has_woken {
            report(Report::Running { cpu: stat.cpu });
        }
        thread.cpu = is_running.then_some(stat.cpu);
        if !is_running {
            report(Report::Blocked);
            thread.note_wait(tid);
        }
        Some(())
    }

    /// For a thread that has stopped. `machine` is `None` where it has no caller left.
    pub(super) fn sample(&mut self, tid: u32, machine: Option<&Machine>) -> Option<()> {
        let thread = self.threads.get_mut(&tid)?;
        let (hit, pid) = (thread.hit.take()?, thread.pid);
        let (progress, call) = (thread.read_progress(tid), machine.and_then(Machine::call));
        hit.was_on_cpu(progress, call).then_some(())?;
        let (weight, count) = self.weights.sample(&mut thread.account, progress.cpu_time)?;

        let (registers, mut stack, mut chain) = (machine.map(Machine::registers), vec![], vec![]);
        let (mut capture, mut held_locks) = (None, Vec::new());
        if let Some(registers) = &registers {
            stack = whole_stack(pid, tid, registers.sp, self.settings.stack_size);
            chain = frame_chain(tid, &registers.unpacked(), &stack);
            let innermost = &stack[..stack.len().min(self.settings.stack_size as usize)];
            let space = self.processes.get_mut(&pid)?.space.as_mut()?;
            if let Some(maps) = space.follow_sample(tid, registers.pc, innermost) {
                self.outbox.report(pid, tid, maps);
            }
            if self.settings.captures {
                capture = space.capture(tid, &registers.unpacked(), &stack);
            }
            held_locks = space.locks_held_by(tid);
        }
        let has_faulted = |machine: &Machine| hit.is_faulting && machine.may_have_faulted();
        let in_kernel = call.is_some() || machine.is_none_or(has_faulted);
        self.visits.note_sample(in_kernel);
        let samples = Samples {
            registers,
            chain,
            capture,
            held_locks,
            in_kernel,
            cpu: hit.cpu,
            weight,
            count,
        };
        self.outbox.report_with(pid, tid, Report::Samples(samples.into()), &stack);
        Some(())
    }
}

impl Turn {
    /// Only right before anything else has called the scheduler, which would move `began`.
    fn present() -> Self {
        Self { began: last_on_cpu("self"), cpu: calls::our_cpu() }
    }

    fn place_of(self, pid: u32, tid: u32, cpu: u16) -> Place {
        if self.cpu != Some(cpu.into()) {
            return Place::OnAnotherCpu;
        }
        match self.began.and_then(|began| Some(began - last_on_cpu(&format!("{pid}/task/{tid}"))?))
        {
            Some(gap) if gap.abs() <= HANDOVER => Place::Displaced,
            Some(_) => Place::Queued,
            None => Place::OnOurCpu,
        }
    }
}

/// When the scheduler last gave the thread a CPU, took it away or charged it, by that CPU's clock.
fn last_on_cpu(thread: &str) -> Option<Time> {
    let mut bytes = [0; 256];
    let len = File::open(format!("/proc/{thread}/sched")).ok()?.read(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes[..len]);
    // Milliseconds, with six decimals.
    let line = text.split_once("\nse.exec_start")?.1.split_once('\n')?.0;
    line.split_once(':')?.1.trim().replace('.', "").parse().ok()
}

impl Hit {
    /// A thread that only waited for a CPU stops where it was woken, which is not where it works.
    fn was_on_cpu(&self, at_stop: Progress, call: Option<Call>) -> bool {
        if at_stop.turns == self.progress.turns || self.place == Place::Displaced {
            return true;
        }
        let waited_before = at_stop.delay - self.progress.delay > now() - self.time + SWITCH_TIME;
        let has_worked = at_stop.cpu_time - self.progress.cpu_time > SWITCH_TIME;
        !waited_before
            && !call.is_some_and(only_waits)
            && (self.place == Place::OnOurCpu || has_worked)
    }
}

fn only_waits(call: Call) -> bool {
    const FUTEX_WAITS: [i32; 2] = [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET];
    match call.number {
        libc::SYS_futex => FUTEX_WAITS.contains(&(call.arguments[1] as i32 & libc::FUTEX_CMD_MASK)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait | libc::SYS_poll | libc::SYS_select | libc::SYS_pause => true,
        libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 | libc::SYS_ppoll | libc::SYS_pselect6 => {
            true
        }
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_restart_syscall => true,
        libc::SYS_rt_sigtimedwait | libc::SYS_rt_sigsuspend => true,
        libc::SYS_wait4 | libc::SYS_waitid => true,
        _ => false,
    }
}

/// Notes the thread's name, and gives the report of a new one once that counts.
fn follow_name(thread: &mut Thread, tid: u32, name: String, is_running: bool) -> Option<Report> {
    thread.note_name(name);
    (thread.is_renamed && !is_running && !may_be_in_exec(thread, tid)).then_some(())?;
    thread.take_rename()
}

/// The kernel tells a thread's system call only while it is blocked.
fn may_be_in_exec(thread: &Thread, tid: u32) -> bool {
    let is_exec = |call: Call| matches!(call.number, libc::SYS_execve | libc::SYS_execveat);
    thread.blocked_call(tid).is_ok_and(|call| call.is_none_or(is_exec))
}
