//! The sampler's thread, and the bounded queue from it to the pump.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use flamewatch_assemble::{Event, Kind, Trouble};
use flamewatch_profile::Time;

use super::stack_copies::Copier;
use super::{Family, Listeners, MILLISECOND, now, perf, ptrace, spawn};
use crate::control::Control;
use crate::plan::Plan;
use crate::{Ending, Error, Sampler};

/// How often a sampler offers what it has, even if that is nothing.
pub(super) const OFFER_EVERY: Time = 20 * MILLISECOND;
/// An open page asks about each snapshot, which costs more than all the sampling.
const PUBLISH_EVERY: Time = 130 * MILLISECOND;
/// Stacks are unwound before this many pile up, while the CPU's caches still hold them.
const HELD_BYTES: usize = 2 << 20;
const QUEUE_BYTES: usize = 64 << 20;

pub(crate) struct Batch {
    pub events: Vec<Event>,
    /// No later batch holds an event from before this time.
    pub horizon: Time,
    pub is_to_publish: bool,
    bytes: usize,
}

/// The pump's end. Dropping it ends the recording and lets go of the targets.
pub(crate) struct Sampling {
    pub origin: Time,
    batches: Receiver<Batch>,
    queued_bytes: Arc<AtomicUsize>,
    control: Arc<Control>,
    thread: Option<JoinHandle<i32>>,
}

/// The sampler's end.
pub(super) struct BatchSender {
    started: Sender<Result<Time, Error>>,
    /// `None` after the last.
    batches: Option<Sender<Batch>>,
    queued_bytes: Arc<AtomicUsize>,
    control: Arc<Control>,
    listeners: Listeners,
    copier: Copier,
    /// How many of the events that wait to be taken the copier has seen.
    noticed: usize,
    /// The horizon of the last offer.
    offered: Time,
    family: Option<Family>,
    /// Of the events that were offered and not taken.
    held_count: usize,
    held_bytes: usize,
    /// The horizons of the last batch, and of the last one to publish.
    sent: Time,
    published: Time,
}

/// Returns once the targets are being followed.
pub(crate) fn start_sampler(
    plan: &Arc<Plan>,
    control: &Arc<Control>,
    listeners: Listeners,
    family: Option<Family>,
) -> Result<Sampling, Error> {
    let ((started, outcome), (to_pump, batches)) = (channel(), channel());
    let queued_bytes = Arc::new(AtomicUsize::new(0));
    let mut sender = BatchSender {
        started,
        batches: Some(to_pump),
        queued_bytes: queued_bytes.clone(),
        control: control.clone(),
        listeners,
        copier: Copier::new(control.stack_requests.clone()),
        noticed: 0,
        offered: 0,
        family,
        held_count: 0,
        held_bytes: 0,
        sent: 0,
        published: 0,
    };
    let (plan, shared) = (plan.clone(), control.clone());
    let thread = spawn("sampler", move || {
        ask_for_prompt_wakeups();
        let sample = if plan.sampler == Sampler::Perf { perf::sample } else { ptrace::sample };
        if let Err(error) = sample(&plan, &shared, &mut sender) {
            sender.started.send(Err(error)).ok();
        }
        nix::unistd::gettid().as_raw()
    })?;
    let mut sampling = Sampling {
        origin: 0,
        batches,
        queued_bytes,
        control: control.clone(),
        thread: Some(thread),
    };
    let failed = |_| Error::System("The sampler failed as it started.".into());
    sampling.origin = outcome.recv().map_err(failed)??;
    Ok(sampling)
}

impl Sampling {
    /// `None` after the last.
    pub fn next_batch(&self) -> Option<Batch> {
        let batch = self.batches.recv().ok()?;
        self.queued_bytes.fetch_sub(batch.bytes, Relaxed);
        Some(batch)
    }
}

impl Drop for Sampling {
    fn drop(&mut self) {
        self.control.end(Ending::Stopped);
        let Some(Ok(tid)) = self.thread.take().map(JoinHandle::join) else { return };
        // The kernel detaches a thread's tracees as it exits, which is just after it is joined.
        let exists = || std::path::Path::new(&format!("/proc/self/task/{tid}")).exists();
        let deadline = now() + 1000 * MILLISECOND;
        while exists() && now() < deadline {
            std::thread::sleep(Duration::from_micros(100));
        }
    }
}

impl BatchSender {
    /// The recording's time zero is now.
    pub fn announce_start(&self) {
        self.started.send(Ok(now())).ok();
    }

    /// Adds copies of the stacks that go beyond the new samples. Gives the time at which to bring
    /// more samples, if that is sooner than the next offer.
    pub fn copy_stacks(&mut self, events: &mut Vec<Event>) -> Time {
        self.copier.notice(&events[self.noticed..]);
        let backlog = self.queued_bytes.load(Relaxed) as f64 / QUEUE_BYTES as f64;
        self.copier.copy(self.offered, backlog, events);
        self.noticed = events.len();
        self.copier.next_look()
    }

    /// Takes the events, or leaves them to be offered again with more. Waking the pump costs more
    /// than its work on a few dozen samples, so those wait for the next snapshot.
    pub fn offer(&mut self, events: &mut Vec<Event>, horizon: Time) {
        self.copy_stacks(events);
        if self.copier.has_just_begun() {
            return;
        }
        self.offered = horizon;
        let new = &events[self.held_count..];
        self.control.watch_blocked(new);
        self.family.iter_mut().for_each(|family| family.notice(new, horizon));
        self.held_count = events.len();
        self.held_bytes += new.iter().map(Event::bytes).sum::<usize>();
        // A binary that was just mapped, above all, must be opened while it exists.
        let can_wait =
            |event: &Event| matches!(event.kind, Kind::Sample(_) | Kind::Switch(_) | Kind::Wake(_));
        if horizon >= self.published + PUBLISH_EVERY
            || self.held_bytes > HELD_BYTES
            || !new.iter().all(can_wait)
            || self.control.pump_is_eager()
            || self.control.flush_wanted() > self.sent
            || self.listeners.have_callers()
        {
            self.send(std::mem::replace(events, Vec::with_capacity(self.held_count)), horizon);
        }
    }

    pub fn send_last(&mut self, events: Vec<Event>, horizon: Time) {
        if let Some(mut family) = self.family.take() {
            family.notice(&events[self.held_count..], horizon);
        }
        self.send(events, horizon);
        self.batches = None;
    }

    /// If the pump has fallen far behind, what can be spared is dropped and counted.
    fn send(&mut self, mut events: Vec<Event>, horizon: Time) {
        let queued = self.queued_bytes.load(Relaxed);
        if queued > QUEUE_BYTES {
            let samples = events.extract_if(.., |it| matches!(it.kind, Kind::Sample(_))).count();
            let switches = events.extract_if(.., |it| matches!(it.kind, Kind::Switch(_))).count();
            let wakes = events.extract_if(.., |it| matches!(it.kind, Kind::Wake(_))).count();
            let is_task = |it: &mut Event| it.pid != 0 && queued > 2 * QUEUE_BYTES;
            let tasks = events.extract_if(.., is_task).count();
            let losses = [
                (Trouble::LostSamples, samples),
                (Trouble::LostSwitches, switches),
                (Trouble::MissedWakes, wakes),
                (Trouble::LostTaskRecords, tasks),
            ];
            let losses = losses.into_iter().filter(|&(_, count)| count > 0);
            let kinds = losses.map(|(trouble, count)| Kind::Trouble(trouble, count as u64));
            let kinds =
                kinds.chain([Kind::LosingSamplesUntil(horizon), Kind::MissingWakesUntil(horizon)]);
            events.extend(kinds.map(|kind| Event { time: self.sent, pid: 0, tid: 0, kind }));
            events.shrink_to_fit();
        }
        let bytes = events.iter().map(Event::bytes).sum();
        self.queued_bytes.fetch_add(bytes, Relaxed);
        (self.held_count, self.held_bytes, self.sent) = (0, 0, horizon);
        let is_to_publish = horizon >= self.published + PUBLISH_EVERY;
        self.noticed = 0;
        if is_to_publish {
            self.published = horizon;
        }
        if let Some(batches) = &self.batches {
            batches.send(Batch { events, horizon, is_to_publish, bytes }).ok();
        }
    }
}

/// Asks for short time slices, with which Linux 6.12 and later run a waking thread at once, and
/// for a higher priority, which only root gets. Being refused costs nothing but precision.
#[allow(unsafe_code)]
pub(super) fn ask_for_prompt_wakeups() {
    // SAFETY: getpriority takes no pointers.
    let present = unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) };
    for sched_nice in [present, present.min(-10)] {
        let attributes = libc::sched_attr {
            size: size_of::<libc::sched_attr>() as u32,
            sched_policy: libc::SCHED_OTHER as u32,
            sched_flags: 0,
            sched_nice,
            sched_priority: 0,
            sched_runtime: 300_000,
            sched_deadline: 0,
            sched_period: 0,
        };
        // SAFETY: the kernel reads one sched_attr, whose size it is told.
        unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
    }
}
