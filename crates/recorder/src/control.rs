//! The state that a recording's threads and its owner share.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use flamewatch_assemble::{Event, Kind, MILLISECOND};
use flamewatch_profile::{Profile, State, Time};
use hashbrown::{HashMap, HashSet};
use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::linux::Captures;
use crate::linux::{Slots, StackRequests, WakeSite};
use crate::plan::Plan;
use crate::{Buffer, Ending, Error, LoadedLibrary, now};

/// The watcher learns of a wait some 20 ms late, so it catches a short one only if it is still
/// watching the thread since an earlier wait.
const WATCH_TIME: Time = 600 * MILLISECOND;
const FEWEST_LOOKS: u8 = 3;
/// Past this many events, the pump is so far behind that readings are left out.
const MOST_READINGS: usize = 4096;

#[derive(Debug)]
pub(crate) struct Control {
    /// Events get their time under this lock, so none can arrive after its time has been passed.
    inbox: Mutex<Vec<Event>>,
    paused: AtomicBool,
    /// The owner has paused or resumed, which overrules a delay.
    steered: AtomicBool,
    end: OnceLock<(Time, Ending)>,
    flush_wanted: AtomicI64,
    /// The pump wants each batch at once, however little it holds.
    pump_is_eager: AtomicBool,
    /// Tells the sampler of a pause, a resume or the end.
    bell: EventFd,
    pub stack_requests: Arc<StackRequests>,
    pub captures: Captures,
    pub slots: Arc<Slots>,
    watched: Mutex<Watched>,
    newly_blocked: Condvar,
    published: Mutex<Published>,
    news: Condvar,
}

/// What the watcher is asked to look at.
#[derive(Debug, Default)]
pub(crate) struct Watched {
    /// Threads that blocked lately, by tid.
    pub blocked: HashMap<u32, Watch>,
    /// Up to this time, they are worth reading more often.
    pub hurry_until: Time,
    /// The locks of running holders, each with its pid, that the tracer has yet to be told of.
    pub held_locks: HashSet<(u32, u64)>,
    /// Where the sampler has yet to be asked to look for wakers, each with its pid.
    pub wake_sites: HashSet<(u32, WakeSite)>,
    /// Each pid, with one of its live threads.
    pub processes: Vec<(u32, u32)>,
}

/// It lasts until both its time and its looks are used up.
#[derive(Debug)]
pub(crate) struct Watch {
    pub pid: u32,
    pub until: Time,
    pub looks: u8,
}

#[derive(Debug, Default)]
pub(crate) struct Published {
    pub profile: Arc<Profile>,
    pub buffer: Buffer,
    pub libraries: BTreeMap<u32, Vec<LoadedLibrary>>,
    /// The latest flush that has been served.
    pub flushed: Time,
    pub ending: Option<Ending>,
}

impl Control {
    pub fn new(paused: bool) -> Result<Self, Error> {
        let bell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        Ok(Self {
            inbox: Mutex::default(),
            paused: paused.into(),
            steered: false.into(),
            end: OnceLock::new(),
            flush_wanted: 0.into(),
            pump_is_eager: true.into(),
            bell: bell.map_err(|cause| Error::system("start recording", cause))?,
            stack_requests: Arc::default(),
            captures: Captures::default(),
            slots: Arc::default(),
            watched: Mutex::default(),
            newly_blocked: Condvar::new(),
            published: Mutex::default(),
            news: Condvar::new(),
        })
    }

    pub fn post(&self, pid: u32, tid: u32, kind: Kind) {
        let mut inbox = lock(&self.inbox);
        if self.end.get().is_none() {
            inbox.push(Event { time: now(), pid, tid, kind });
        }
    }

    /// For what the watcher reads again and again.
    pub fn post_reading(&self, pid: u32, tid: u32, kind: Kind) {
        if lock(&self.inbox).len() < MOST_READINGS {
            self.post(pid, tid, kind);
        }
    }

    pub fn take_posted(&self) -> Vec<Event> {
        std::mem::take(&mut lock(&self.inbox))
    }

    pub fn set_paused(&self, paused: bool) {
        let mut inbox = lock(&self.inbox);
        let is_first = !self.steered.swap(true, SeqCst);
        if self.end.get().is_none() && (self.paused.swap(paused, SeqCst) != paused || is_first) {
            let kind = if paused { Kind::Pause } else { Kind::Resume };
            inbox.push(Event { time: now(), pid: 0, tid: 0, kind });
            self.ring();
        }
    }

    pub fn end_delay(&self) {
        if !self.steered.load(SeqCst) {
            self.set_paused(false);
        }
    }

    /// The pump has already resumed, at the time of the program's call. If the owner has spoken
    /// since, that is on its way to the pump.
    pub fn started_by_program(&self) {
        let _inbox = lock(&self.inbox);
        if !self.steered.load(SeqCst) {
            self.paused.store(false, SeqCst);
        }
    }

    /// Samples are taken, and thrown away, while a program may yet start the recording.
    pub fn wants_samples(&self, plan: &Plan) -> bool {
        !self.is_paused() || (plan.awaits_program() && !self.steered.load(SeqCst))
    }

    pub fn is_paused(&self) -> bool {
        self.paused.load(SeqCst)
    }

    /// The first call decides.
    pub fn end(&self, ending: Ending) {
        self.end_at(now(), ending);
    }

    /// For an end that is noticed a moment after it has come.
    pub fn end_at(&self, time: Time, ending: Ending) {
        self.end.get_or_init(|| (time, ending));
        self.ring();
    }

    pub fn ended(&self) -> Option<(Time, Ending)> {
        self.end.get().copied()
    }

    pub fn ask_for_flush(&self) -> Time {
        let time = now();
        self.flush_wanted.fetch_max(time, SeqCst);
        time
    }

    pub fn flush_wanted(&self) -> Time {
        self.flush_wanted.load(SeqCst)
    }

    pub fn set_pump_eager(&self, is_eager: bool) {
        self.pump_is_eager.store(is_eager, SeqCst);
    }

    pub fn pump_is_eager(&self) -> bool {
        self.pump_is_eager.load(SeqCst)
    }

    pub fn bell(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }

    pub fn silence_bell(&self) {
        self.bell.read().ok();
    }

    fn ring(&self) {
        self.bell.write(1).ok();
    }

    pub fn watched(&self) -> MutexGuard<'_, Watched> {
        lock(&self.watched)
    }

    /// Done as events are read, not as they are applied, so that the watcher looks sooner.
    pub fn watch_blocked(&self, events: &[Event]) {
        let blocked = &mut self.watched().blocked;
        let was_empty = blocked.is_empty();
        let until = now() + WATCH_TIME;
        for Event { pid, tid, kind, .. } in events {
            if matches!(kind, Kind::Switch(State::Blocked) | Kind::Found(_) | Kind::Rename(_)) {
                blocked.insert(*tid, Watch { pid: *pid, until, looks: FEWEST_LOOKS });
            } else if matches!(kind, Kind::Exit) {
                blocked.remove(tid);
            }
        }
        if was_empty && !blocked.is_empty() {
            self.newly_blocked.notify_one();
        }
    }

    /// For a wait whose cause can change while it lasts.
    pub fn keep_watching(&self, pid: u32, tid: u32) {
        let watch = Watch { pid, until: now() + WATCH_TIME, looks: FEWEST_LOOKS };
        self.watched().blocked.insert(tid, watch);
    }

    /// Returns once there is a blocked thread to look at, or after `limit`.
    pub fn wait_for_blocked(&self, limit: Duration) {
        let is_idle = |watched: &mut Watched| watched.blocked.is_empty();
        drop(self.newly_blocked.wait_timeout_while(self.watched(), limit, is_idle));
    }

    pub fn published(&self) -> MutexGuard<'_, Published> {
        lock(&self.published)
    }

    pub fn publish(&self, change: impl FnOnce(&mut Published)) {
        change(&mut self.published());
        self.news.notify_all();
    }

    /// Also returns once the final profile is out.
    pub fn wait_until(&self, done: impl Fn(&Published) -> bool) -> Arc<Profile> {
        let waiting = |published: &mut Published| published.ending.is_none() && !done(published);
        let published = self.news.wait_while(self.published(), waiting);
        published.unwrap_or_else(PoisonError::into_inner).profile.clone()
    }
}

/// A panic in one thread must not cost the owner the profile so far.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
