//! Times each call of a function with hardware breakpoints, at its entry and at its [`exits`].
//!
//! ```text
//! owner ── names ──> setter thread ── sets, drains ──> timers <── pairs hits up to its horizon ── pump
//! ```

mod exits;
mod finder;
mod pairing;
mod setter;
mod timer;
mod timers;

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

use flamewatch_assemble::{Event, MILLISECOND};
use flamewatch_profile::{Builder, Meta, Time, Warning};

use self::finder::Finder;
use self::setter::{Request, Setter};
use self::timers::{NOT_TIMED, Timers};
use super::spawn;
use crate::Error;
use crate::control::{Control, lock};
use crate::plan::Plan;

/// The kinds of warning that are written afresh for each snapshot.
const WARNINGS: [&str; 4] = [NOT_TIMED, "lost_calls", "early_calls", "inlined_calls"];
const SEEK_INLINED_EVERY: Time = 1000 * MILLISECOND;

/// Clones share the timers. The thread ends with the recording, or once all clones are gone.
#[derive(Clone)]
pub(crate) struct Calls {
    timers: Arc<Mutex<Timers>>,
    requests: Sender<(Request, Sender<Result<(), Error>>)>,
    /// When the samples were last searched for inlined copies.
    searched: Time,
}

impl Calls {
    pub fn start(plan: &Arc<Plan>, control: &Arc<Control>) -> Result<Self, Error> {
        let (timers, (requests, asked)) = (Arc::<Mutex<Timers>>::default(), channel());
        let setter = Setter {
            plan: plan.clone(),
            control: control.clone(),
            timers: timers.clone(),
            finder: Finder::new(plan.settings.symbol_dirs.clone()),
            alarms: Vec::new(),
        };
        spawn("calls", move || setter.run(&asked))?;
        let calls = Self { timers, requests, searched: 0 };
        if !plan.settings.time_calls.is_empty() {
            calls.ask(Request::Prepare)?;
        }
        Ok(calls)
    }

    /// Times these functions from now on, and no others.
    pub fn time(&self, names: &[String], may_load_later: bool) -> Result<(), Error> {
        if names.iter().any(|name| name.trim().is_empty()) {
            return Err(Error::Setting("The function to time has no name. Give one.".into()));
        }
        let is_first = |&(place, name): &(usize, &String)| !names[..place].contains(name);
        let names = names.iter().enumerate().filter(is_first).map(|(_, it)| it.as_str().into());
        self.ask(Request::Time { names: names.collect(), may_load_later })
    }

    /// For a launched program, which stands still if it `is_held`.
    pub fn time_from_start(&self, names: &[String], is_held: bool) -> Result<(), Error> {
        if !is_held {
            let message = "The first timed calls may not be counted, since the program could not \
                           be held at its start. That takes ptrace: see `flamewatch doctor`.";
            lock(&self.timers).warn("early_calls", message.into());
        }
        self.time(names, true)
    }

    /// Those that are being timed, or waited for.
    pub fn names(&self) -> Vec<String> {
        lock(&self.timers).names.iter().map(ToString::to_string).collect()
    }

    /// So that the first calls after a pause need not wait for the setter to notice its end.
    pub fn resume(&self) {
        lock(&self.timers).set_paused(false);
    }

    /// The calls that have ended up to `horizon`. `events` are all others up to then, in time order.
    pub fn until(&self, horizon: Time, events: &[Event]) -> Vec<Event> {
        lock(&self.timers).calls_until(horizon, events)
    }

    /// Events up to `horizon` have been applied.
    pub fn forget_ended(&self, horizon: Time, is_live: impl Fn(u32) -> bool) {
        for timer in lock(&self.timers).all.iter_mut().filter(|timer| timer.since < horizon) {
            timer.pids.retain(|&pid| is_live(pid));
            if timer.pids.is_empty() {
                timer.end();
            }
        }
    }

    /// Takes the breakpoints away, frees the rings, and gives the calls that are still running.
    pub fn finish(&mut self, time: Time) -> Vec<Event> {
        let mut timers = lock(&self.timers);
        (timers.all, timers.breakpoints, self.searched) = (Vec::new(), None, 0);
        // The setter may be waiting for a request.
        _ = self.requests.send((Request::End, channel().0));
        timers.finish(time)
    }

    /// Brings the profile's facts and warnings up to date.
    pub fn describe(&mut self, builder: &mut Builder) {
        let (mut timers, time) = (lock(&self.timers), super::now());
        if time > self.searched + SEEK_INLINED_EVERY {
            self.searched = time;
            for name in timers.timed.clone() {
                if finder::seen_inlined_into(builder.profile(), &name).is_some() {
                    timers.warn(
                        "inlined_calls",
                        format!(
                            "Some uses of {name:?} are inlined, and those are neither counted nor \
                         timed. Mark it noinline (#[inline(never)] in Rust)."
                        ),
                    );
                }
            }
        }
        let facts = &mut builder.meta().facts;
        facts.retain(|(label, _)| label != Meta::TIMED_FUNCTION);
        facts.extend(timers.timed.iter().map(|it| (Meta::TIMED_FUNCTION.into(), it.to_string())));
        let missing = timers.missing.iter().map(|(_, error)| error.to_string());
        let missing = missing.map(|message| Warning { kind: NOT_TIMED.into(), count: 1, message });
        builder.warnings().retain(|warning| !WARNINGS.contains(&warning.kind.as_str()));
        builder.warnings().extend(timers.warnings.iter().cloned().chain(missing));
    }

    fn ask(&self, request: Request) -> Result<(), Error> {
        let (answer, answered) = channel();
        _ = self.requests.send((request, answer));
        answered.recv().unwrap_or_else(|_| Err(Error::Target("The recording is over.".into())))
    }
}

impl std::fmt::Debug for Calls {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Calls").field(&self.names()).finish()
    }
}
