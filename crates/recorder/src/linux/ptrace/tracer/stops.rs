//! What happens at each stop of a thread, and how it goes on.

use flamewatch_profile::Time;

use super::super::wire::Reason;
use super::Tracer;
use super::calls::{self, Request, Stop};
use super::machine::Machine;
use super::mending::{may_be_cut, mend};
use super::programs::{Program, wanted_by};
use super::transfers::{Control, control_buffer};
use crate::linux::{now, proc};

const IGNORED_BY_DEFAULT: [i32; 4] = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];

impl Tracer {
    pub(super) fn handle(&mut self, tid: u32, stop: Stop) {
        if stop == Stop::Exec {
            calls::collect(tid);
            self.take_over(tid);
        } else if stop != Stop::Exited && !self.threads.contains_key(&tid) {
            self.adopt(tid);
        }
        let Some(thread) = self.threads.get_mut(&tid) else {
            return match stop {
                Stop::Exited => calls::collect(tid),
                Stop::Signal(signal) => drop(calls::request(tid, Request::Detach(signal))),
                _ => drop(calls::request(tid, Request::Detach(0))),
            };
        };
        if stop != Stop::Exec
            && let Some(rename) = thread.take_rename()
        {
            self.outbox.report(thread.pid, tid, rename);
        }
        // The kernel takes any stop for the one that an interrupt asked for.
        let was_interrupted = std::mem::take(&mut thread.is_interrupted);
        match stop {
            Stop::Exited => {
                self.sample(tid, None);
                self.forget(tid);
                calls::collect(tid);
            }
            Stop::Exec => {
                self.sample(tid, None);
                self.start_program(tid);
                self.resume(tid, 0);
            }
            Stop::Clone => {
                // The new one makes a stop of its own, but its maker may speak of it sooner.
                if let Some(new) = calls::other_tid(tid).filter(|it| !self.threads.contains_key(it))
                {
                    self.adopt(new);
                }
                self.sample(tid, Machine::of(tid).as_ref());
                self.resume(tid, 0);
            }
            Stop::Call => self.at_call(tid, was_interrupted),
            Stop::Interrupted | Stop::Signal(_) | Stop::Suspended => {
                self.on_the_way_out(tid, stop, was_interrupted);
            }
        }
        self.release_held();
    }

    /// The thread is about to return to its own code, or to a signal handler.
    fn on_the_way_out(&mut self, tid: u32, stop: Stop, was_interrupted: bool) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let retry = thread.retry.take();
        let machine = retry.as_ref().map_or_else(|| Machine::of(tid), |retry| retry.undo(tid));
        if let Some(machine) = machine {
            let is_our_doing = match stop {
                // The call has raised these itself, and would do so again.
                Stop::Signal(libc::SIGPIPE | libc::SIGXFSZ) => false,
                Stop::Signal(signal) if machine.call().as_ref().is_some_and(may_be_cut) => {
                    ignores(tid, signal)
                }
                stop => stop == Stop::Interrupted,
            };
            let is_leaving = self.processes.get(&thread.pid).is_some_and(|it| it.is_leaving);
            thread.takes_control_data |=
                machine.call().is_some_and(|call| control_buffer(tid, call).is_some());
            if is_our_doing {
                let clear = retry.as_ref().map_or(0, |retry| retry.clear);
                let control = Control { room: thread.control_room, clear };
                let began = match retry {
                    _ if self.is_finishing || is_leaving => None,
                    Some(retry) => retry.began,
                    None if was_interrupted => None,
                    None => Some(wait_began(thread.rested, thread.read_progress(tid).turns)),
                };
                thread.retry = mend(thread.pid, tid, machine, began, control);
                if thread.retry.as_ref().is_some_and(|retry| retry.deadline.is_some()) {
                    self.timed.insert(tid);
                }
            }
            // Whoever wants the process is about to cut the call anyway.
            if is_leaving && let Some(retry) = thread.retry.take() {
                retry.undo(tid);
            }
            self.sample(tid, Some(&machine));
        }
        match stop {
            Stop::Signal(signal) => self.resume(tid, signal),
            Stop::Suspended if !self.is_leaving(tid) => drop(calls::request(tid, Request::Listen)),
            _ => self.resume(tid, 0),
        }
    }

    fn at_call(&mut self, tid: u32, was_interrupted: bool) {
        let (machine, is_leaving) = (Machine::of(tid), self.is_leaving(tid));
        let (Some(thread), Some(call)) =
            (self.threads.get_mut(&tid), machine.and_then(|it| it.call()))
        else {
            return self.resume(tid, 0);
        };
        if let (Some(restart), Some(machine)) = (&mut thread.restart, machine) {
            if restart.advance(tid, machine, call) {
                self.let_go(tid, tid, Reason::Privileged);
            }
            return self.resume(tid, 0);
        }
        // A call that is cut can only be mended on the way out, so we ask for a stop there.
        let mut needs_stop = was_interrupted;
        match &mut thread.retry {
            Some(retry) if !retry.has_entered => {
                retry.has_entered = true;
                if was_interrupted {
                    thread.interrupt(tid);
                }
                return drop(calls::request(tid, Request::Step(0)));
            }
            Some(retry) => {
                needs_stop |= retry.finish(tid, call.result);
                thread.retry.take_if(|_| !needs_stop);
            }
            None => {
                if call.is_beginning() {
                    thread.control_room = control_buffer(tid, call);
                }
                let wanted = wanted_by(tid, call).and_then(|it| Some(self.threads.get(&it)?.pid));
                if let Some(pid) = wanted {
                    self.let_go(pid, tid, Reason::WantedByAnotherTracer);
                    // Collected, it no longer shows as a stop that waits for us.
                    calls::collect(tid);
                    return self.held.push((tid, pid));
                }
            }
        }
        if needs_stop && (!is_leaving || may_be_cut(&call)) {
            self.threads.entry(tid).and_modify(|thread| thread.interrupt(tid));
            return drop(calls::request(tid, Request::Continue(0)));
        }
        if self.threads.get(&tid).is_some_and(|thread| thread.hit.is_some()) {
            self.sample(tid, Machine::of(tid).as_ref());
        }
        self.resume(tid, 0);
    }

    fn resume(&mut self, tid: u32, signal: i32) {
        if self.is_leaving(tid) {
            self.bury(tid);
            // If it has been killed meanwhile, its exit comes as that of an unknown thread.
            calls::request(tid, Request::Detach(signal)).ok();
            return self.forget(tid);
        }
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        thread.rested = (thread.read_progress(tid).turns, 0);
        let is_watched = thread.takes_control_data
            || self.processes.get(&thread.pid).is_some_and(|it| it.program == Program::Tracing);
        let step = is_watched || thread.retry.is_some() || thread.restart.is_some();
        calls::request(tid, if step { Request::Step(signal) } else { Request::Continue(signal) })
            .ok();
    }

    /// Cuts the waits that have outlasted their sockets' timeouts. Mending then ends them.
    pub(super) fn end_late_waits(&mut self, time: Time) {
        self.timed.retain(|&tid| {
            let Some(thread) = self.threads.get_mut(&tid) else { return false };
            let deadline = thread.retry.as_ref().and_then(|retry| retry.deadline);
            if deadline.is_some_and(|deadline| deadline <= time) {
                thread.interrupt(tid);
            }
            deadline.is_some()
        });
    }

    /// Lets each held thread go on once the others of the process that it wants are free.
    pub(super) fn release_held(&mut self) {
        for (tid, pid) in std::mem::take(&mut self.held) {
            let is_free = |other: u32| other == tid || self.held.iter().any(|&(it, _)| it == other);
            let mut threads = self.threads.iter();
            match threads.any(|(&other, it)| it.pid == pid && !it.is_dead && !is_free(other)) {
                true => self.held.push((tid, pid)),
                false => self.resume(tid, 0),
            }
        }
    }

    fn is_leaving(&self, tid: u32) -> bool {
        let process = self.threads.get(&tid).and_then(|thread| self.processes.get(&thread.pid));
        process.is_some_and(|process| process.is_leaving)
    }
}

/// No earlier than the wait really began, so that it never ends early.
fn wait_began((turns_then, since): (u64, Time), turns: u64) -> Time {
    let has_only_woken_for_this = since != 0 && turns == turns_then + 1;
    if has_only_woken_for_this { since } else { now() }
}

/// Alone, the program would never have been sent such a signal.
fn ignores(tid: u32, signal: i32) -> bool {
    let status = proc::Status::of(tid);
    let has = |set| {
        status.as_ref().and_then(|it| it.mask(set)).is_some_and(|it| it >> (signal - 1) & 1 == 1)
    };
    has("SigIgn") || (IGNORED_BY_DEFAULT.contains(&signal) && !has("SigCgt"))
}
