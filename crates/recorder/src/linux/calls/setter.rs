//! The thread that finds functions and sets their breakpoints. It reads binaries without holding the
//! timers' lock, so that hits are taken meanwhile.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard};

use flamewatch_profile::Time;
use flamewatch_symbols::{Arch, Boundaries};
use nix::poll::{PollFd, PollFlags, poll};

use super::finder::{self, Code, Finder};
use super::timer::Timer;
use super::timers::{CAPTURE, NOT_TIMED, Timers};
use crate::control::{Control, lock};
use crate::linux::attach::threads_under;
use crate::linux::perf::breakpoints::Breakpoints;
use crate::linux::{MILLISECOND, now};
use crate::plan::Plan;
use crate::{Error, Feature, Sampler};

const LOOK_EVERY_MS: u8 = 10;
/// How often the exits are chosen again when no new caller has shown up.
const REVIEW_EVERY: Time = 250 * MILLISECOND;
/// A function takes an entry and at least one exit.
const FEWEST_SLOTS: usize = 2;

pub(super) enum Request {
    /// Opens the rings, before the sampler takes the memory that may be locked.
    Prepare,
    /// These functions, and no others. With `may_load_later`, one that is not found is waited for.
    Time {
        names: Vec<Arc<str>>,
        may_load_later: bool,
    },
    End,
}

pub(super) type Requests = Receiver<(Request, Sender<Result<(), Error>>)>;

pub(super) struct Setter {
    pub plan: Arc<Plan>,
    pub control: Arc<Control>,
    pub timers: Arc<Mutex<Timers>>,
    pub finder: Finder,
    pub alarms: Vec<OwnedFd>,
}

impl Setter {
    pub fn run(mut self, requests: &Requests) {
        crate::linux::sampling::ask_for_prompt_wakeups();
        let mut reviewed = now();
        while self.control.ended().is_none() {
            let is_idle = self.timers().names.is_empty();
            let request = if is_idle { requests.recv().ok() } else { requests.try_recv().ok() };
            match request {
                Some((Request::Prepare, answer)) => _ = answer.send(self.prepare()),
                Some((Request::Time { names, may_load_later }, answer)) => {
                    _ = answer.send(self.time(&names, may_load_later));
                }
                Some((Request::End, _)) => break,
                None if is_idle => break,
                None => {
                    let alarm = |ring| PollFd::new(OwnedFd::as_fd(ring), PollFlags::POLLIN);
                    poll(&mut Vec::from_iter(self.alarms.iter().map(alarm)), LOOK_EVERY_MS).ok();
                }
            }
            self.timers().set_paused(!self.control.wants_samples(&self.plan));
            self.timers().drain();
            self.search_new_code();
            let is_due = now() > reviewed + REVIEW_EVERY;
            reviewed = if is_due { now() } else { reviewed };
            self.review_exits(is_due);
        }
        self.timers().all.iter_mut().for_each(Timer::end);
    }

    fn timers(&self) -> MutexGuard<'_, Timers> {
        lock(&self.timers)
    }

    fn prepare(&mut self) -> Result<(), Error> {
        let cause = match () {
            () if self.timers().breakpoints.is_some() => return Ok(()),
            () if Arch::NATIVE != Arch::X86_64 => "Calls can be timed only on x86-64.",
            () if self.plan.sampler != Sampler::Perf => {
                "Timing calls takes perf events, and this recording uses ptrace. Leave out \
                 --sampler ptrace, or see `flamewatch doctor` for how to allow them."
            }
            () => {
                let breakpoints = Breakpoints::new("--time-calls", &self.control.slots, CAPTURE)?;
                self.alarms = breakpoints.alarms().flat_map(|it| it.try_clone_to_owned()).collect();
                self.timers().breakpoints = Some(breakpoints);
                return Ok(());
            }
        };
        Err(Error::NotAllowed(format!("{cause} A label around the call works everywhere.")))
    }

    /// If a function is not found or is refused, those that were timed before still are.
    fn time(&mut self, names: &[Arc<str>], may_load_later: bool) -> Result<(), Error> {
        if !names.is_empty() {
            self.prepare()?;
        }
        let (since, code) =
            (now(), Vec::from_iter(self.pids().into_iter().map(|it| (it, Code::of(it)))));
        let (mut found, mut missing) = (Vec::new(), Vec::new());
        for name in names {
            let known = found.len();
            for (pid, code) in &code {
                found.extend(self.finder.function(code, name)?.map(|it| (name, *pid, code, it)));
            }
            if found.len() == known {
                let profile = self.control.published().profile.clone();
                let mut of_roots = code.iter().filter(|(pid, _)| self.plan.roots.contains(pid));
                let caller = finder::seen_inlined_into(&profile, name).or_else(|| {
                    of_roots.find_map(|(_, code)| self.finder.inlined_into(code, name))
                });
                if caller.is_some() || !may_load_later {
                    return Err(finder::missing(name, caller));
                }
                missing.push((name.clone(), finder::missing(name, None)));
            }
        }
        let earlier = self.timers().names.clone();
        self.timers().keep_only(names);
        for (place, (name, pid, code, function)) in found.iter().enumerate() {
            let later = found[place + 1..].iter().filter(|other| other.1 == *pid).count();
            let reserved = later * FEWEST_SLOTS;
            self.add_timer(name, (*pid, *code, since), function, reserved)
                .inspect_err(|_| self.timers().keep_only(&earlier))?;
        }
        let mut timers = self.timers();
        (timers.names, timers.missing) = (names.into(), missing);
        Ok(())
    }

    /// Those that daemonised are no longer below the roots.
    fn pids(&self) -> Vec<u32> {
        let below = threads_under(&self.plan.roots, self.plan.has(Feature::Children));
        let known = self.control.watched().processes.clone();
        let mut pids: Vec<u32> = below.into_iter().chain(known).map(|(pid, _)| pid).collect();
        pids.sort_unstable();
        pids.dedup();
        pids
    }

    /// Leaves `reserved` slots free for other functions.
    fn add_timer(
        &self,
        name: &Arc<str>,
        (pid, code, since): (u32, &Code, Time),
        function: &Boundaries,
        reserved: usize,
    ) -> Result<(), Error> {
        if self.timers().has_timer(name, pid) {
            return Ok(());
        }
        let slots =
            self.control.slots.free(&[pid]).saturating_sub(reserved + function.entries.len());
        if slots == 0 {
            let cause = match reserved {
                0 => self.control.slots.none_free(&[pid]).to_string(),
                _ => "Each function takes at least two of a thread's four hardware breakpoints. \
                      Time fewer at once."
                    .into(),
            };
            return Err(Error::NotAllowed(format!(
                "The calls of {name:?} cannot be timed. {cause}"
            )));
        }
        let mut timer = Timer::new(name.clone(), pid, since, function.clone(), slots);
        while let Some((site, is_direct)) = timer.unread_site() {
            timer.add_guards(site, self.finder.guards(code, name, site, is_direct));
        }
        let mut timers = self.timers();
        timers.arm(&mut timer)?;
        if timer.may_miss_threads() {
            let message = "Threads that started while timing began may have calls that are not \
                           counted. Launch the program with --time-calls.";
            timers.warn("lost_calls", message.into());
        }
        timers.missing.retain(|(other, _)| other != name);
        if !timers.timed.contains(name) {
            timers.timed.push(name.clone());
        }
        timers.all.push(timer);
        Ok(())
    }

    /// In a child's program, or in a library that was loaded late.
    fn search_new_code(&mut self) {
        let (pids, names) = {
            let mut timers = self.timers();
            (std::mem::take(&mut timers.unsearched), timers.names.clone())
        };
        for (pid, name) in pids.into_iter().flat_map(|pid| names.iter().map(move |it| (pid, it))) {
            let is_recorded = self.plan.has(Feature::Children) || self.plan.roots.contains(&pid);
            if !is_recorded || self.timers().has_timer(name, pid) {
                continue;
            }
            let (since, code) = (now(), Code::of(pid));
            let Some(found) = self.finder.function(&code, name).transpose() else { continue };
            let outcome = found.and_then(|it| self.add_timer(name, (pid, &code, since), &it, 0));
            let mut timers = self.timers();
            timers.missing.retain(|(other, _)| other != name);
            match outcome {
                Err(error) => timers.warn(NOT_TIMED, error.to_string()),
                Ok(()) => timers.warn("early_calls", format!(
                    "The first calls of {name:?} may not be counted, since its program or library \
                     was loaded while the recording ran. Launch that program itself."
                )),
            }
        }
        // Timing may have been switched off meanwhile.
        let mut timers = self.timers();
        let names = timers.names.clone();
        timers.keep_only(&names);
    }

    /// Reads the code of one new caller of each function, and moves its exits if that helps.
    fn review_exits(&self, is_due: bool) {
        let describe = |timer: &Timer| {
            let pid = *timer.pids.iter().min().filter(|_| timer.may_change())?;
            let site = timer.unread_site();
            (is_due || site.is_some()).then(|| (timer.name.clone(), timer.since, pid, site))
        };
        let reviews: Vec<_> = self.timers().all.iter().filter_map(describe).collect();
        for (name, since, pid, site) in reviews {
            let read = |(site, is_direct)| {
                (site, self.finder.guards(&Code::of(pid), &name, site, is_direct))
            };
            let guards = site.map(read);
            let mut timers = self.timers();
            let is_it = |it: &Timer| it.name == name && it.since == since && it.pids.contains(&pid);
            let Some(place) = timers.all.iter().position(|it| is_it(it) && it.may_change()) else {
                continue;
            };
            let mut timer = timers.all.remove(place);
            guards.into_iter().for_each(|(site, guards)| timer.add_guards(site, guards));
            // Where a slot has been taken meanwhile, calls are still counted.
            _ = timers.arm(&mut timer);
            timers.all.insert(place, timer);
        }
    }
}
