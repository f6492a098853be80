//! Follows a launched program's descendants, to know when the recording is over.
//!
//! A program that daemonises exits having done next to nothing, and what it leaves is followed
//! until that exits. A program that did its own work, such as a build, may leave a helper that
//! idles for hours. That is followed only for as long as it stays busy.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, TrySendError, sync_channel};
use std::sync::{Arc, Weak};
use std::time::Duration;

use flamewatch_assemble::{Event, Kind, Trouble};
use flamewatch_profile::Time;
use hashbrown::HashMap;
use nix::time::ClockId;
use nix::unistd::Pid;

use super::Child;
use super::node::Logs;
use crate::control::Control;
use crate::linux::sampling::OFFER_EVERY;
use crate::linux::{MILLISECOND, now, privilege, proc, read_clock, spawn};
use crate::plan::Plan;
use crate::{Ending, Error, Feature, Sampler};

/// A program that used more CPU time than this, with its children, did not just start a daemon.
const WORK_OF_A_LAUNCHER: Time = 1000 * MILLISECOND;
/// Processes are idle if they use under 1% of a CPU for this long.
const TIME_TO_IDLE: Time = 1000 * MILLISECOND;
const MOST_CHANGES: usize = 1 << 16;

/// The sampler's end. Dropping it waits for the last litter to be removed.
pub(crate) struct Family {
    child: Child,
    /// Those that the queue has not taken yet.
    changes: Vec<(Time, u32, Change)>,
    news: Option<SyncSender<News>>,
    thread: Option<std::thread::JoinHandle<()>>,
}

enum Change {
    Fork,
    Exec,
    Exit,
}

struct News {
    changes: Vec<(Time, u32, Change)>,
    horizon: Time,
}

struct Follower {
    child: Child,
    control: Weak<Control>,
    follows_children: bool,
    sampler: Sampler,
    /// By pid, each one's start time, which tells it from a later process.
    descendants: HashMap<u32, Time>,
    /// When we last found one gone. It may have forked just before.
    last_gone: Time,
    last_exit: Time,
    /// When their CPU time was last added up, and the sum.
    usage: Option<(Time, Time)>,
    logs: Option<Logs>,
}

impl Family {
    pub fn follow(
        plan: &Plan,
        control: &Arc<Control>,
        child: Child,
        logs: Option<Logs>,
    ) -> Result<Self, Error> {
        let (news, queue) = sync_channel(64);
        let follower = Follower {
            child: child.clone(),
            control: Arc::downgrade(control),
            follows_children: plan.has(Feature::Children),
            sampler: plan.sampler,
            descendants: HashMap::new(),
            last_gone: 0,
            last_exit: 0,
            usage: None,
            logs,
        };
        let thread = Some(spawn("family", move || follower.run(&queue))?);
        Ok(Self { child, changes: Vec::new(), news: Some(news), thread })
    }

    /// No later call has an event from before `horizon`.
    pub fn notice(&mut self, events: &[Event], horizon: Time) {
        let change = |event: &Event| match event.kind {
            _ if event.pid != event.tid => None,
            Kind::Fork { .. } => Some((event.time, event.pid, Change::Fork)),
            Kind::Exec(_) => Some((event.time, event.pid, Change::Exec)),
            Kind::Exit => Some((event.time, event.pid, Change::Exit)),
            _ => None,
        };
        let room = MOST_CHANGES - self.changes.len();
        self.changes.extend(events.iter().filter_map(change).take(room));
        if self.changes.is_empty() && self.child.exit_status().is_none() {
            return;
        }
        let news = News { changes: std::mem::take(&mut self.changes), horizon };
        if let Some(Err(TrySendError::Full(news))) = self.news.as_ref().map(|it| it.try_send(news))
        {
            self.changes = news.changes;
        }
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        self.news = None;
        self.thread.take().map(std::thread::JoinHandle::join);
    }
}

impl Follower {
    fn run(mut self, queue: &Receiver<News>) {
        loop {
            let is_sweeping = self.logs.as_ref().is_some_and(Logs::may_appear);
            let rest = if is_sweeping { OFFER_EVERY as u64 } else { u64::MAX };
            let news = queue.recv_timeout(Duration::from_nanos(rest));
            if let Ok(News { changes, .. }) = &news {
                changes.iter().for_each(|(time, pid, change)| self.apply(*time, *pid, change));
            }
            let is_over = matches!(news, Err(RecvTimeoutError::Disconnected));
            self.logs.iter_mut().for_each(|logs| logs.sweep(is_over));
            match news {
                Ok(news) => drop(self.end_if_all_are_done(news.horizon)),
                Err(_) if is_over => return,
                Err(_) => {}
            }
        }
    }

    fn apply(&mut self, time: Time, pid: u32, change: &Change) {
        let stat = proc::thread_stat(pid, pid);
        let alive = stat.as_ref().filter(|stat| !stat.process_is_gone());
        match (change, alive) {
            (Change::Exec, _) => self.logs.iter_mut().for_each(|logs| logs.expect(pid)),
            (Change::Fork, Some(stat)) if self.follows_children => {
                self.descendants.insert(pid, stat.started);
            }
            (Change::Fork, _) => self.last_gone = now(),
            (Change::Exit, None) => {
                self.descendants.remove(&pid);
                self.last_exit = self.last_exit.max(time);
                self.last_gone = self.last_gone.max(time);
            }
            // The kernel closes the perf events of a process that gains privileges, as at its exit.
            (Change::Exit, Some(stat)) => {
                if self.sampler == Sampler::Perf && !stat.is_exiting && privilege::has_gained(pid) {
                    self.complain(Trouble::PrivilegedProgram, 1);
                }
            }
        }
        if self.descendants.len() >= MOST_CHANGES {
            self.forget_the_gone();
        }
    }

    fn end_if_all_are_done(&mut self, horizon: Time) -> Option<()> {
        let (exited, work) = self.child.exit_time_and_work()?;
        let control = self.control.upgrade().filter(|_| horizon >= exited)?;
        self.forget_the_gone();
        self.child.set_survivors(self.descendants.len());
        if self.descendants.is_empty() && horizon >= self.last_gone {
            control.end_at(exited.max(self.last_exit), Ending::TargetsGone);
        } else if work > WORK_OF_A_LAUNCHER && control.ended().is_none() && self.are_idle() {
            self.complain(Trouble::LeftRunning, self.descendants.len() as u64);
            control.end(Ending::TargetsGone);
        }
        Some(())
    }

    fn forget_the_gone(&mut self) {
        let before = self.descendants.len();
        self.descendants.retain(|&pid, &mut started| {
            let stat = proc::thread_stat(pid, pid);
            stat.is_some_and(|stat| stat.started == started && !stat.process_is_gone())
        });
        if self.descendants.len() < before {
            (self.last_gone, self.last_exit) = (now(), now());
        }
    }

    fn are_idle(&mut self) -> bool {
        if self.usage.is_some_and(|(since, _)| now() < since + TIME_TO_IDLE) {
            return false;
        }
        let clock =
            |&pid: &u32| read_clock(ClockId::pid_cpu_clock_id(Pid::from_raw(pid as i32)).ok()?);
        let used: Time = self.descendants.keys().filter_map(clock).sum();
        self.usage.replace((now(), used)).is_some_and(|(since, before)| {
            self.last_gone < since && used - before < TIME_TO_IDLE / 100
        })
    }

    fn complain(&self, trouble: Trouble, count: u64) {
        self.control.upgrade().inspect(|control| control.post(0, 0, Kind::Trouble(trouble, count)));
    }
}
