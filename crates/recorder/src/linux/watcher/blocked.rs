//! Reads the stacks of threads that blocked lately, and what they wait on.

use std::io;

use flamewatch_assemble::{BlockedStack, Holder, Kind, Trouble, UserStack, WaitTarget};
use flamewatch_profile::Time;
use flamewatch_symbols::Registers;
use hashbrown::HashMap;

use super::holders::{Holders, Link};
use super::targets::Targets;
use super::wake_sites::WakeSites;
use crate::control::Control;
use crate::linux::blocked_calls::{Call, CallFiles};
use crate::linux::now;
use crate::linux::stack_copies::whole_stack;
use crate::plan::Plan;
use crate::{Feature, Sampler};

const LONGEST_REPETITION: Time = 200_000;

pub(super) struct BlockedStacks<'a> {
    plan: &'a Plan,
    control: &'a Control,
    files: CallFiles,
    targets: Targets,
    holders: Holders,
    wake_sites: WakeSites,
    /// By tid, the threads that this round has looked at, with the calls that they were in.
    round: HashMap<u32, Option<Call>>,
    /// How many locks it has followed to their holders, which costs about as much as a look.
    followed: usize,
    was_refused: bool,
}

impl<'a> BlockedStacks<'a> {
    pub fn new(plan: &'a Plan, control: &'a Control) -> Self {
        let (files, targets, holders, wake_sites, round) = Default::default();
        Self {
            plan,
            control,
            files,
            targets,
            holders,
            wake_sites,
            round,
            followed: 0,
            was_refused: false,
        }
    }

    /// Gives the number of threads looked at, locks followed and descriptors named, which cost alike.
    pub fn read(&mut self) -> Time {
        let mut threads = Vec::new();
        let time = now();
        self.control.watched().blocked.retain(|&tid, watch| {
            threads.push((watch.pid, tid));
            watch.looks = watch.looks.saturating_sub(1);
            watch.looks > 0 || time < watch.until
        });
        self.round.clear();
        for (pid, tid) in threads {
            // The files of a thread that is exiting pass to root.
            if !self.round.contains_key(&tid)
                && let Err(error) = self.look_at(pid, tid)
                && error.raw_os_error() == Some(libc::EPERM)
                && !std::mem::replace(&mut self.was_refused, true)
            {
                self.control.post(pid, tid, Kind::Trouble(Trouble::BlockedStacksRefused, 1));
            }
        }
        self.files.close_all_but(|tid| self.round.contains_key(tid));
        (self.round.len() + std::mem::take(&mut self.followed) + self.targets.take_links_read())
            as Time
    }

    fn look_at(&mut self, pid: u32, tid: u32) -> io::Result<()> {
        let read = now();
        self.round.insert(tid, None);
        let stack = match self.files.read(pid, tid)? {
            Some(call) => self
                .read_stack(pid, tid, call, read)
                .or_else(|| self.read_repetition(pid, tid, call, read)),
            None => None,
        };
        self.control.post_reading(pid, tid, stack.unwrap_or(Kind::Awake(read)));
        Ok(())
    }

    /// Under ptrace each read stands for a span of time, so those that a thread spoils by waking
    /// would be taken from short waits alone. It is read again if it goes straight back to that wait.
    fn read_repetition(&mut self, pid: u32, tid: u32, spoilt: Call, read: Time) -> Option<Kind> {
        let end = (self.plan.sampler == Sampler::Ptrace).then(|| now() + LONGEST_REPETITION)?;
        loop {
            std::thread::yield_now();
            match self.files.read(pid, tid).ok()? {
                Some(call) if (call.pc, call.sp) != (spoilt.pc, spoilt.sp) => return None,
                Some(call) => return self.read_stack(pid, tid, call, read),
                None if now() > end => return None,
                None => {}
            }
        }
    }

    /// `None` if the thread has moved on during the read.
    fn read_stack(&mut self, pid: u32, tid: u32, call: Call, read: Time) -> Option<Kind> {
        let bytes = whole_stack(pid, tid, call.sp, self.plan.stack_size());
        let user = UserStack { registers: Registers::new(call.pc, call.sp), bytes };
        let capture = self.control.captures.of_blocked(pid, tid, &user, call.futex());
        let target = self.plan.has(Feature::WaitsOn).then(|| self.target(pid, tid, call)).flatten();
        self.files.read(pid, tid).ok()?.filter(|&later| later == call)?;
        self.round.insert(tid, Some(call));
        if self.plan.settings.wakers && matches!(target, Some(WaitTarget::Futex { .. })) {
            let sites = self.wake_sites.of(pid, tid, call.pc, &user.bytes);
            self.control.watched().wake_sites.extend(sites.into_iter().map(|site| (pid, site)));
        }
        Some(Kind::Blocked(BlockedStack { user, capture, read, target }.into()))
    }

    fn target(&mut self, pid: u32, tid: u32, call: Call) -> Option<WaitTarget> {
        let lock = call.futex().and_then(|futex| self.control.captures.lock_at(pid, tid, futex));
        let Some(lock) = lock else { return self.targets.of(self.control, pid, tid, &call) };
        let holder = self.holder(pid, Link { tid, call, lock }).unwrap_or(Holder::Nobody);
        Some(WaitTarget::Lock { address: lock.address, name: lock.name, holder })
    }

    /// A blocked holder's stack is sent first, unless this round has sent it already.
    fn holder(&mut self, pid: u32, link: Link) -> Option<Holder> {
        let read = now();
        self.followed += 1;
        let (holder, call) = self.holders.follow(self.control, &mut self.files, pid, link)?;
        self.control.keep_watching(pid, link.tid);
        match (&holder, call) {
            (&Holder::Blocked { tid }, Some(call)) if self.round.get(&tid) != Some(&Some(call)) => {
                self.round.insert(tid, Some(call));
                let stack = self.read_stack(pid, tid, call, read)?;
                self.control.post_reading(pid, tid, stack);
            }
            (&Holder::Running { lock, .. }, _) if self.plan.sampler == Sampler::Ptrace => {
                self.control.watched().held_locks.insert((pid, lock));
            }
            _ => {}
        }
        Some(holder)
    }
}
