//! Samples the heap of a launched program and its children, through a preloaded hook.
//!
//! The hook is in `crates/sdk/heap`. A thread of ours empties the channel, so that a busy pump
//! loses nothing, and so that a Python thread that holds still for its frames is soon let go.

mod channel;
mod programs;
mod reader;

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flamewatch_assemble::{Event, Kind};
use flamewatch_profile::{Builder, Time};

use self::channel::{HookFile, sleep_on};
use self::programs::Programs;
use self::reader::Reader;
use super::launch::preload::{self, Keeper};
use super::{MILLISECOND, spawn};
use crate::control::{Control, lock};
use crate::plan::Plan;
use crate::{Error, Target};

const READ_EVERY: Duration = Duration::from_millis(10);
const FORGET_EVERY: Time = 200 * MILLISECOND;

pub(crate) struct Heap {
    shared: Arc<(HookFile, Mutex<Reader>)>,
    programs: Programs,
    /// What `programs` has found since the last read.
    found: Vec<Event>,
    forgotten: Time,
    _keeper: Option<Keeper>,
}

impl Heap {
    /// Adds the hook to a launch, if memory is to be recorded and the program can load it.
    pub fn prepare(plan: &mut Plan, target: &mut Target) -> Result<Option<Self>, Error> {
        let launch = match target {
            _ if !plan.settings.memory => return Ok(None),
            Target::Launch(launch) if preload::can_load(launch) => launch,
            _ if plan.fault_period().is_some() => return Ok(None),
            _ => {
                return Err(Error::NotAllowed(
                    "The memory of a running or static program takes perf events, and this \
                     recording would use ptrace. See `flamewatch doctor`, or leave out --memory."
                        .into(),
                ));
            }
        };
        plan.samples_heap = true;
        let failed = |cause| Error::system("prepare to sample the heap", cause);
        let hook = HookFile::new().map_err(failed)?;
        let keeper = preload::add_to(launch, hook.file).map_err(failed)?;
        let shared = Arc::new((hook, Mutex::new(Reader::new(plan))));
        let (programs, found) = Default::default();
        Ok(Some(Self { shared, programs, found, forgotten: 0, _keeper: keeper }))
    }

    /// The thread ends with the recording, or with this.
    pub fn start(&self, control: &Arc<Control>) -> Result<(), Error> {
        let (shared, control) = (Arc::downgrade(&self.shared), control.clone());
        let run = move || {
            super::sampling::ask_for_prompt_wakeups();
            while let Some(shared) = shared.upgrade().filter(|_| control.ended().is_none()) {
                let channel = shared.0.channel();
                let bell = channel.bell.load(SeqCst);
                lock(&shared.1).read(channel, &control);
                sleep_on(&channel.bell, bell, READ_EVERY);
            }
        };
        spawn("heap", run).map(drop)
    }

    /// Follows the programs that start. It must see each of the sampler's events once.
    pub fn notice(&mut self, events: &[Event], builder: &mut Builder) {
        for &Event { time, pid, tid, ref kind } in events {
            let maps = match kind {
                Kind::Exec(_) => {
                    lock(&self.shared.1).execs.insert(pid, time);
                    continue;
                }
                Kind::Map(map) => std::slice::from_ref(&**map),
                Kind::Maps(maps) => maps,
                _ => continue,
            };
            for _ in maps.iter().filter(|map| self.programs.notice(tid, map, builder)) {
                self.found.push(Event { time, pid, tid, kind: Kind::OwnAllocator });
            }
        }
    }

    /// All that the hooks have said so far.
    pub fn read(&mut self, control: &Control) -> Vec<Event> {
        let mut reader = lock(&self.shared.1);
        let mut events = reader.take_events();
        reader.read(self.shared.0.channel(), control);
        events.append(&mut reader.take_events());
        events.append(&mut self.found);
        events
    }

    /// Events up to `horizon` have been applied.
    pub fn forget_ended(&mut self, horizon: Time, is_live: impl Fn(u32) -> bool) {
        if horizon > self.forgotten + FORGET_EVERY {
            self.forgotten = horizon;
            lock(&self.shared.1).forget_ended(self.shared.0.channel(), horizon, is_live);
        }
    }
}
