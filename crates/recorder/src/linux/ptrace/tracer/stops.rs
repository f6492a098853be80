//! What happens at each stop of a thread, and how it goes on.

use flamewatch_profile::Time;

use super::super::wire::Reason;
use super::Tracer;
use super::calls::{self, Request, Stop};
use super::machine::Machine;
use super::mending::{may_be_cut, mend};
use super::programs::{Program, wanted_by};
use super::signals::{Disposition, FAULTS};
use super::threads::Rested;
use super::transfers::{Known, control_buffer};
use crate::linux::now;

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
                Stop::Exited => self.hand_to_parent(tid, None),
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
                let (pid, maker) = (thread.pid, self.processes.get(&tid).and_then(|it| it.maker));
                self.sample(tid, None);
                self.forget(tid);
                if tid == pid { self.hand_to_parent(pid, maker) } else { calls::collect(tid) }
            }
            Stop::Exec => {
                self.sample(tid, None);
                self.start_program(tid);
                self.resume(tid, 0);
            }
            Stop::Clone => {
                // The new one makes a stop of its own, but its maker may speak of it sooner.
                if let Some(new) = calls::other_tid(tid) {
                    if !self.threads.contains_key(&new) {
                        self.adopt(new);
                    }
                    self.processes.entry(new).and_modify(|child| child.maker = Some(tid));
                }
                self.sample(tid, Machine::of(tid).as_ref());
                self.resume(tid, 0);
            }
            Stop::Call => self.at_call(tid, was_interrupted),
            Stop::Interrupted | Stop::Signal(_) | Stop::Suspended => {
                self.on_the_way_out(tid, stop);
            }
        }
        self.release_held();
    }

    /// The thread is about to return to its own code, or to a signal handler.
    fn on_the_way_out(&mut self, tid: u32, stop: Stop) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let (pid, retry) = (thread.pid, thread.retry.take());
        let machine = retry.as_ref().map_or_else(|| Machine::of(tid), |retry| retry.undo(tid));
        let mut signal = if let Stop::Signal(signal) = stop { signal } else { 0 };
        if let Some(machine) = machine {
            let (call, is_sampled) = (machine.call(), thread.hit.is_some() && signal == 0);
            thread.takes_control_data |=
                call.is_some_and(|it| control_buffer((pid, tid), it).is_some());
            let is_our_doing = match signal {
                0 => stop == Stop::Interrupted,
                libc::SIGPIPE if thread.socket_errors.has_raised(call) => {
                    signal = 0;
                    false
                }
                // The call has raised these itself, and would do so again.
                libc::SIGPIPE | libc::SIGXFSZ => false,
                _ if FAULTS.contains(&signal) => {
                    signal = self.meet_fault(pid, tid, &machine, signal);
                    false
                }
                _ => {
                    call.as_ref().is_some_and(may_be_cut) && Disposition::of(tid, signal).ignores()
                }
            };
            if is_our_doing {
                let known = retry.map(|retry| retry.known).unwrap_or_default();
                self.mend(tid, machine, Known { is_sampled, ..known });
            }
            self.sample(tid, Some(&machine));
        }
        match stop {
            Stop::Suspended if !self.is_leaving(tid) => drop(calls::request(tid, Request::Listen)),
            _ => self.resume(tid, signal),
        }
    }

    fn mend(&mut self, tid: u32, machine: Machine, known: Known) -> Option<()> {
        let is_leaving = self.is_leaving(tid);
        let (thread, call) = (self.threads.get_mut(&tid)?, machine.call().filter(may_be_cut)?);
        // A sample is of a running thread, so a wait that it cuts has only just begun.
        let is_new = thread.hit.is_some() && call.result < 0;
        if thread.began.is_none() && !is_new && !self.is_finishing {
            thread.began = Some(thread.waited_since(tid, call));
        }
        let (began, room) = (thread.began.filter(|_| !is_leaving), thread.control_room);
        let retry = mend((thread.pid, tid), machine, began, Known { room, ..known })?;
        // Whoever wants the process is about to cut the call anyway.
        if is_leaving {
            return retry.undo(tid).map(drop);
        }
        if let Some(deadline) = retry.deadline {
            self.timed.insert(tid);
            self.next_deadline = self.next_deadline.min(deadline);
        }
        thread.retry = Some(retry);
        if self.is_finishing {
            thread.leave_wait_alone(tid);
        }
        Some(())
    }

    fn at_call(&mut self, tid: u32, was_interrupted: bool) {
        let (machine, is_leaving) = (Machine::of(tid), self.is_leaving(tid));
        let (Some(thread), Some(machine), Some(call)) =
            (self.threads.get_mut(&tid), machine, machine.and_then(|it| it.call()))
        else {
            return self.resume(tid, 0);
        };
        if let Some(restart) = &mut thread.restart {
            if restart.advance(tid, machine, call) {
                self.let_go(tid, tid, Reason::Privileged);
            }
            return self.resume(tid, 0);
        }
        // A call that is cut can only be mended on the way out, so we ask for a stop there.
        let mut needs_stop = was_interrupted;
        let (ids, mut own) = ((thread.pid, tid), call);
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
                own = retry.call;
                thread.socket_errors.note_retry(ids, own, call.result);
                if retry.is_timed_per_piece && call.result > 0 {
                    thread.began = Some(now());
                }
                thread.retry.take_if(|_| !needs_stop);
            }
            None if call.is_beginning() => {
                (thread.began, thread.control_room) = (Some(now()), control_buffer(ids, call));
                let wanted = wanted_by(tid, call).and_then(|it| Some(self.threads.get(&it)?.pid));
                if let Some(pid) = wanted {
                    self.let_go(pid, tid, Reason::WantedByAnotherTracer);
                    // Collected, it no longer shows as a stop that waits for us.
                    calls::collect(tid);
                    return self.held.push((tid, pid));
                }
            }
            None => {
                thread.socket_errors.settle(tid, &machine, call);
                thread.watched_calls = thread.watched_calls.saturating_sub(1);
            }
        }
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        if needs_stop && (!is_leaving || may_be_cut(&call)) {
            thread.interrupt(tid);
            return drop(calls::request(tid, Request::Continue(0)));
        }
        if thread.hit.is_some() {
            self.sample(tid, Machine::of(tid).as_ref());
        }
        // If a signal has cut the call, its stop comes next, and needs to know when the call began.
        self.go_on(tid, 0, !call.is_beginning() && may_be_cut(&own));
    }

    fn resume(&mut self, tid: u32, signal: i32) {
        self.go_on(tid, signal, false);
    }

    fn go_on(&mut self, tid: u32, signal: i32, must_step: bool) {
        if self.is_leaving(tid) {
            self.bury(tid);
            // If it has been killed meanwhile, its exit comes as that of an unknown thread.
            calls::request(tid, Request::Detach(signal)).ok();
            return self.forget(tid);
        }
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let Some(process) = self.processes.get(&thread.pid) else { return };
        thread.rested = Rested { turns: thread.read_progress(tid).turns, wait: None };
        let step = must_step || thread.must_step() || process.program == Program::Tracing;
        (thread.is_stepping, thread.began) = (step, thread.began.filter(|_| step));
        calls::request(tid, if step { Request::Step(signal) } else { Request::Continue(signal) })
            .ok();
    }

    /// Cuts the waits that have outlasted their descriptors' timeouts. Mending then ends them.
    pub(super) fn end_late_waits(&mut self, time: Time) {
        self.next_deadline = Time::MAX;
        self.timed.retain(|&tid| {
            let Some(thread) = self.threads.get_mut(&tid) else { return false };
            let Some(deadline) = thread.retry.as_ref().and_then(|it| it.deadline) else {
                return false;
            };
            match deadline <= time {
                true => thread.interrupt(tid),
                false => self.next_deadline = self.next_deadline.min(deadline),
            }
            deadline > time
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
