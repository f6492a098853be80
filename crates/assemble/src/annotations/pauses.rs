//! A thread is sampled only when the owner, its process and the thread itself all let it be.
//! The profile shows a pause while that leaves no thread at all.

use crate::{Assembler, Host, Settling};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum PauseState {
    #[default]
    Running,
    Paused,
    /// Another process started a paused recording, which this one or the owner has yet to do.
    Waiting,
    Ended,
}

impl<H: Host> Assembler<H> {
    /// Says, once, that a program has started a recording that began paused.
    pub fn take_started_by_program(&mut self) -> bool {
        std::mem::take(&mut self.started_by_program)
    }

    /// Some process is left, and each has ended its data.
    pub fn is_ended_by_programs(&self) -> bool {
        let mut processes = self.processes.values();
        processes.len() > 0
            && processes.all(|process| process.annotations.pause_state == PauseState::Ended)
    }

    pub(crate) fn pause_by_owner(&mut self, paused: bool) {
        (self.paused_by_owner, self.awaits_program) = (paused, false);
        let waiting = self
            .processes
            .iter()
            .filter(|(_, it)| it.annotations.pause_state == PauseState::Waiting);
        for pid in waiting.map(|(&pid, _)| pid).collect::<Vec<_>>() {
            self.set_pause_state(pid, PauseState::Running);
        }
        self.update_pause();
    }

    /// Call it when threads come, go, pause or resume.
    pub(crate) fn update_pause(&mut self) {
        let mut tids = self.threads.keys();
        let all_paused = tids.len() > 0 && tids.all(|&tid| self.is_muted(tid));
        let paused = self.paused_by_owner || all_paused;
        if paused == self.rows.is_paused() || self.threads.is_empty() && !self.paused_by_owner {
            return;
        }
        self.settle_threads(Settling::Final);
        if !paused {
            self.rows.resume();
        }
        for thread in self.threads.values_mut() {
            let row = thread.row.filter(|_| thread.ledger.is_recorded() && !paused);
            thread.context.draw_on(&mut self.rows, row);
        }
        if paused {
            self.rows.pause();
            self.has_skipped_time = true;
        }
    }

    pub(crate) fn is_muted(&self, tid: u32) -> bool {
        self.threads.get(&tid).is_some_and(|thread| {
            let process = self.processes.get(&thread.pid);
            thread.is_paused
                || process.is_some_and(|it| it.annotations.pause_state != PauseState::Running)
        })
    }

    pub(super) fn pause_process(&mut self, pid: u32, caller: u32, paused: bool) {
        let starts = !paused && std::mem::take(&mut self.awaits_program);
        if starts {
            let others = self.processes.iter().filter(|(other, process)| {
                **other != pid && process.annotations.pause_state == PauseState::Running
            });
            for other in others.map(|(&other, _)| other).collect::<Vec<_>>() {
                self.set_pause_state(other, PauseState::Waiting);
            }
            (self.paused_by_owner, self.started_by_program) = (false, true);
        }
        if self.set_pause_state(pid, if paused { PauseState::Paused } else { PauseState::Running })
            || starts
        {
            self.announce(pid, caller, if paused { "Paused" } else { "Resumed" });
        }
    }

    pub(super) fn pause_thread(&mut self, pid: u32, caller: u32, tid: u32, paused: bool) {
        let thread = self.threads.get_mut(&tid);
        let Some(thread) = thread.filter(|it| it.pid == pid && it.is_paused != paused) else {
            return;
        };
        thread.is_paused = paused;
        self.select(tid);
        let verb = if paused { "paused" } else { "resumed" };
        self.announce(pid, caller, &format!("Thread {tid} {verb}"));
    }

    pub(super) fn restore_pauses(&mut self, pid: u32, paused: bool, threads: &[u32]) {
        let Some(process) = self.processes.get(&pid) else { return };
        let tids = process.tids.clone();
        if let Some(&first) = tids.first()
            && paused != (process.annotations.pause_state == PauseState::Paused)
        {
            self.pause_process(pid, first, paused);
        }
        tids.into_iter().for_each(|tid| self.pause_thread(pid, tid, tid, threads.contains(&tid)));
    }

    pub(super) fn end_process(&mut self, pid: u32, caller: u32) {
        self.set_pause_state(pid, PauseState::Ended);
        self.announce(pid, caller, "Ended");
    }

    /// Says whether that changed anything.
    fn set_pause_state(&mut self, pid: u32, pause_state: PauseState) -> bool {
        let process = self.processes.get_mut(&pid);
        let Some(process) = process.filter(|it| it.annotations.pause_state != pause_state) else {
            return false;
        };
        process.annotations.pause_state = pause_state;
        process.tids.clone().into_iter().for_each(|tid| self.select(tid));
        true
    }

    fn announce(&mut self, pid: u32, caller: u32, what: &str) {
        let name = self.processes.get(&pid).map_or("", |process| &process.name);
        self.mark(caller, &format!("{what} by {name} (pid {pid})"), "");
        self.update_pause();
    }
}
