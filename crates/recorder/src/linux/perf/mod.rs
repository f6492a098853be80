//! The sampler on `perf_event_open`. Its thread does nothing but drain the rings.
//!
//! An inherited event cannot be mapped for all CPUs at once, so each stream has a ring on each
//! CPU, and each thread that is attached has an event for each ring.

pub(super) mod breakpoints;
mod decode;
mod events;
mod hit_cost;
mod ring;
mod schedule;
mod short_tasks;
mod visits;
mod wakes;

use std::io;
use std::mem::{Discriminant, discriminant};
use std::os::fd::AsFd;
use std::time::Duration;

use flamewatch_assemble::{Event, Kind, Weight};
use flamewatch_profile::{State, Time};
use hashbrown::HashMap;
use linux_perf_event_reader::{RawEventRecord, RecordParseInfo, RecordType};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::resource::{Resource, getrlimit};
use perf_event_open_sys::bindings::perf_event_attr;

pub(crate) use self::events::PerfEvent;
use self::events::{Events, Stream};
use self::ring::Ring;
use self::schedule::Schedule;
use self::short_tasks::ShortTasks;
use self::visits::Visits;
use self::wakes::Wakes;
use super::attach::attach;
use super::captures::mark_waits;
use super::sampling::{BatchSender, OFFER_EVERY};
use super::{MILLISECOND, now, proc};
use crate::control::Control;
use crate::plan::Plan;
use crate::{Error, Feature, Limit, Settings};

/// A record gets its time a little before it shows in its ring.
const WRITE_DELAY: Time = 5 * MILLISECOND;
/// A sample ring should hold the samples of this long.
const RING_SPAN: Time = 80 * MILLISECOND;
/// The sampler can be kept from a CPU for this long.
const SHORTEST_SPAN: Time = 8 * MILLISECOND;
const SMALLEST_STACK: usize = 4 << 10;
const SMALLEST_RING: usize = 128 << 10;
const LARGEST_RING: usize = 16 << 20;
const ALL_RINGS: usize = 256 << 20;
/// A few forks or exits wake the sampler, which may have to start the fine timer.
const TASK_BYTES_TO_WAKE: usize = 512;
/// With the fine timer and the twins, each thread takes this many descriptors on each CPU.
const STREAMS: u64 = 6;
const SPARE_DESCRIPTORS: u64 = 512;
/// Tells the control's bell from the rings.
const BELL: u64 = 1;

/// One stream on one CPU.
struct Channel {
    stream: Stream,
    cpu: u16,
    layout: RecordParseInfo,
    ring: Ring,
    events: Events,
    /// The fine timer, in a ring of samples.
    fine: Option<Events>,
    /// Added to the kernel's times, it gives ours.
    clock_offset: Time,
}

/// By tid, CPU and timer, the id of the event whose samples count. The others are its doubles.
type Sources = HashMap<u32, HashMap<(u16, Discriminant<Weight>), u64>>;

pub(super) fn sample(
    plan: &Plan,
    control: &Control,
    sender: &mut BatchSender,
) -> Result<(), Error> {
    // The samples' rings take as much of the lockable memory as is left.
    let mut wakes = Wakes::new(plan, control)?;
    let mut channels = open_channels(plan)?;
    let alarms = alarms(&channels, plan, control)
        .map_err(|cause| Error::system("wait for perf events", cause))?;
    for ring in wakes.iter().flat_map(Wakes::alarms) {
        alarms.add(ring, EpollEvent::new(EpollFlags::EPOLLIN, 0)).ok();
    }
    let attached =
        attach(plan, |_, tid| channels.iter_mut().try_for_each(|it| it.follow(tid, plan)))?;
    let (mut events, mut sources) = (attached.events, attached.overlaps.then(Sources::new));
    if plan.captures() {
        control.captures.notice(&events);
    }
    let mut sampling = !plan.starts_paused() || plan.awaits_program();
    // A launched program's events start at its `exec`.
    if !plan.launched {
        set_sampling(&channels, sampling);
    }
    sender.announce_start();

    let (mut offered, mut short_tasks, mut is_fine) = (now(), ShortTasks::default(), false);
    let (mut schedule, mut is_urgent) = (Schedule::new(plan.period()), false);
    let mut visits = Visits::new();
    // With slack, the sampler would be late for the samples that it foresees.
    nix::sys::prctl::set_timerslack(1).ok();
    loop {
        let is_over = control.ended().is_some();
        if sampling != (!is_over && control.wants_samples(plan)) {
            sampling = !sampling;
            set_sampling(&channels, sampling);
            // The recording has resumed a moment before its samples do.
            events.push(Event {
                time: offered,
                pid: 0,
                tid: 0,
                kind: Kind::LosingSamplesUntil(now()),
            });
        }
        let time = now();
        let known = events.len();
        channels.iter_mut().for_each(|channel| channel.drain(&mut events, sources.as_mut()));
        if plan.captures() {
            control.captures.notice(&events[known..]);
            if control.captures.add_to(&mut events[known..]) {
                let switches = channels.iter_mut().filter(|it| it.stream == Stream::Switches);
                switches.for_each(|channel| channel.drain(&mut events, None));
                mark_waits(&mut events[known..]);
            }
            // A visit takes the thread's CPU for a moment, which puts its next sample off.
            if visits.update(&events[known..]) {
                schedule.forget();
            }
            let is_foreseen = schedule.update(&events[known..], time) && !is_fine;
            if (control.captures.are_urgent() && !is_foreseen) != is_urgent && !is_over {
                let began = now();
                is_urgent = !is_urgent;
                swap_twins(&mut channels, sampling, is_fine, |channel| {
                    let known = events.len();
                    channel.drain(&mut events, sources.as_mut());
                    control.captures.add_to(&mut events[known..]);
                    sources.iter_mut().flat_map(Sources::values_mut).for_each(|ids| {
                        ids.retain(|&(cpu, _), _| cpu != channel.cpu);
                    });
                });
                listen_to_samples(&channels, &alarms, plan, is_fine || is_urgent);
                schedule.rest_after(now() - began, now());
            }
        }
        wakes.iter_mut().for_each(|wakes| wakes.update(control, &mut events, known));
        let wants_fine = short_tasks.update(&events[known..], time) && sampling;
        short_tasks.protect_spawners(&events[known..]);
        if wants_fine != is_fine && !is_over {
            is_fine = wants_fine;
            events.extend(set_fine(&channels, is_fine));
            listen_to_samples(&channels, &alarms, plan, is_fine || is_urgent);
        }
        if is_over {
            sender.send_last(events, time - WRITE_DELAY);
            return Ok(());
        }
        let next_look = sender.copy_stacks(&mut events);
        if time - offered >= OFFER_EVERY {
            sender.offer(&mut events, time - WRITE_DELAY);
            offered = time;
        }
        let longest = (next_look.min(offered + OFFER_EVERY) - now()).max(0) / MILLISECOND + 1;
        if wait(&alarms, longest as u16, schedule.next_look(now())) {
            control.silence_bell();
        }
    }
}

/// Waits for an alarm, and says whether the bell has rung. `deadline` is kept to the microsecond.
fn wait(alarms: &Epoll, mut milliseconds: u16, deadline: Time) -> bool {
    if deadline < Time::MAX {
        let limit = (deadline - now()).clamp(0, Time::from(milliseconds) * MILLISECOND);
        let mut source = [PollFd::new(alarms.0.as_fd(), PollFlags::POLLIN)];
        if ppoll(&mut source, Some(Duration::from_nanos(limit as u64).into()), None) == Ok(0) {
            return false;
        }
        milliseconds = 0;
    }
    let mut rung = [EpollEvent::empty(); 16];
    let count = alarms.wait(&mut rung, milliseconds).unwrap_or(0);
    rung[..count].iter().any(|alarm| alarm.data() == BELL)
}

/// Says why perf events cannot follow these processes, if they have too many threads.
pub(crate) fn descriptor_limit(pids: &[u32]) -> Option<Limit> {
    let threads = super::attach::threads_under(pids, true).len() as u64;
    let needed = threads * proc::cpus().len() as u64 * STREAMS + SPARE_DESCRIPTORS;
    let (allowed, _) = getrlimit(Resource::RLIMIT_NOFILE).ok()?;
    (needed > allowed).then(|| Limit {
        effect: "Perf events cannot follow this many threads.".into(),
        cause: format!(
            "{threads} threads take {needed} file descriptors, and {allowed} are allowed."
        ),
        command: Some(format!("sudo prlimit --pid $$ --nofile={needed}:{needed}")),
    })
}

fn set_sampling(channels: &[Channel], is_on: bool) {
    let samplers = channels.iter().filter(|channel| channel.stream.pauses());
    samplers.for_each(|channel| channel.events.set_enabled(is_on));
}

/// Gives the event that tells of the change, if there is a fine timer.
fn set_fine(channels: &[Channel], is_on: bool) -> Option<Event> {
    let mut period = None;
    for timers in channels.iter().filter_map(|channel| channel.fine.as_ref()) {
        period = Some(timers.attributes.sample_period as Time);
        timers.set_enabled(is_on);
    }
    let kind = Kind::FineSampling(Some(period?).filter(|_| is_on));
    Some(Event { time: now(), pid: 0, tid: 0, kind })
}

/// Changes between the events that wake the sampler and those that do not. `between` is called for
/// each ring of samples while neither writes to it.
fn swap_twins(
    channels: &mut [Channel],
    is_sampling: bool,
    is_fine: bool,
    mut between: impl FnMut(&mut Channel),
) {
    for channel in channels.iter_mut().filter(|channel| channel.stream == Stream::Samples) {
        channel.events.swap();
        channel.fine.iter_mut().for_each(Events::swap);
        between(channel);
        channel.events.set_enabled(is_sampling);
        channel.fine.iter().for_each(|timers| timers.set_enabled(is_fine));
    }
}

/// For the rings that are not among the alarms for good.
fn listen_to_samples(channels: &[Channel], alarms: &Epoll, plan: &Plan, is_on: bool) {
    for channel in channels.iter().filter(|channel| channel.is_steady(plan)) {
        let (ring, readable) = (&channel.ring.owner, EpollEvent::new(EpollFlags::EPOLLIN, 0));
        if is_on { alarms.add(ring, readable) } else { alarms.delete(ring) }.ok();
    }
}

/// The bell, and the rings that can fill up between two offers.
fn alarms(channels: &[Channel], plan: &Plan, control: &Control) -> nix::Result<Epoll> {
    let alarms = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    alarms.add(control.bell(), EpollEvent::new(EpollFlags::EPOLLIN, BELL))?;
    for channel in channels.iter().filter(|channel| !channel.is_steady(plan)) {
        alarms.add(&channel.ring.owner, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
    }
    Ok(alarms)
}

/// What a busy CPU writes to its sample ring in this time.
fn sample_bytes(plan: &Plan, span: Time) -> usize {
    (plan.stack_size() as usize + 256) * (span / plan.interval) as usize
}

/// A whole stack matters less than the samples that it would push out of a small ring, since its
/// outer frames are copied apart. A size that the user chose is kept.
fn most_stack(plan: &Plan, ring: usize) -> u32 {
    if plan.settings.stack_size != Settings::default().stack_size {
        return u32::MAX;
    }
    let samples = (SHORTEST_SPAN / plan.interval).max(1) as usize;
    (ring / samples).max(SMALLEST_STACK) as u32 & !7
}

/// Halves the rings until they fit in the memory that this user may lock.
fn open_channels(plan: &Plan) -> Result<Vec<Channel>, Error> {
    let cpus = proc::cpus();
    let streams = [Stream::Tasks, Stream::Switches, Stream::Samples, Stream::Faults];
    let wanted = |stream: &Stream| match stream {
        Stream::Switches => plan.has(Feature::OffCpu),
        Stream::Faults => plan.fault_period().is_some(),
        _ => true,
    };
    let streams: Vec<_> =
        streams.into_iter().filter(wanted).map(|it| (it, it.attributes(plan))).collect();

    let span = sample_bytes(plan, RING_SPAN);
    let share = 1 << (ALL_RINGS / cpus.len()).ilog2();
    let mut size = span.next_power_of_two().clamp(LARGEST_RING / 4, LARGEST_RING).min(share);
    loop {
        let pairs = streams.iter().flat_map(|stream| cpus.iter().map(move |&cpu| (stream, cpu)));
        let open = |(&(stream, attributes), cpu)| Channel::new(stream, attributes, cpu, size);
        match pairs.map(open).collect::<io::Result<Vec<Channel>>>() {
            Ok(mut channels) => {
                let fine = plan.fine_period().map(|_| Stream::Fine.attributes(plan));
                for channel in channels.iter_mut().filter(|it| it.stream == Stream::Samples) {
                    let fitted = |mut attributes: perf_event_attr| {
                        attributes.sample_stack_user =
                            attributes.sample_stack_user.min(most_stack(plan, channel.ring.size()));
                        attributes
                    };
                    let fine = fine.map(fitted);
                    channel.events.attributes = fitted(channel.events.attributes);
                    channel.events.twins = plan.captures().then(Vec::new);
                    channel.fine = fine.map(|attributes| Events::new(attributes, plan.captures()));
                }
                return Ok(channels);
            }
            Err(error) if !matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => {
                return Err(Error::system("open perf events", error));
            }
            Err(_) if size > SMALLEST_RING => size /= 2,
            Err(_) => {
                return Err(Error::NotAllowed(
                    "There is too little lockable memory for the sample buffers. End other \
                     recordings, raise the limit (ulimit -l), or use --sampler ptrace."
                        .into(),
                ));
            }
        }
    }
}

impl Channel {
    fn new(
        stream: Stream,
        attributes: perf_event_attr,
        cpu: u16,
        sample_ring: usize,
    ) -> io::Result<Self> {
        // With these shares, two CPUs fit 4 MiB each in the usual limit, and 32 CPUs 512 KiB.
        let size = match stream {
            Stream::Samples | Stream::Fine => sample_ring,
            Stream::Faults => sample_ring / 2,
            Stream::Tasks => (sample_ring / 32).max(64 << 10),
            Stream::Switches => (sample_ring / 16).max(64 << 10),
        };
        let wake_at = if stream == Stream::Tasks { TASK_BYTES_TO_WAKE } else { size / 3 };
        let (ring, layout) = (Ring::new(cpu, size, wake_at)?, decode::layout(&attributes));
        let (events, clock_offset) = (Events::new(attributes, false), proc::monotonic_offset());
        Ok(Self { stream, cpu, layout, ring, events, fine: None, clock_offset })
    }

    /// A clock takes one sample in an interval on each CPU, however many threads run. A ring that
    /// holds enough of those need not wake the sampler.
    fn is_steady(&self, plan: &Plan) -> bool {
        let is_clock = self.stream == Stream::Samples && plan.event.is_clock();
        is_clock && self.ring.size() >= sample_bytes(plan, RING_SPAN)
    }

    fn follow(&mut self, tid: u32, plan: &Plan) -> io::Result<()> {
        let event = self.events.follow(tid, self.cpu, &self.ring)?;
        if !plan.launched && !self.stream.pauses() {
            events::set_enabled(event, true);
        }
        self.fine.iter_mut().try_for_each(|fine| fine.follow(tid, self.cpu, &self.ring).map(drop))
    }

    fn drain(&mut self, events: &mut Vec<Event>, mut sources: Option<&mut Sources>) {
        let (cpu, known) = (self.cpu, events.len());
        let fine_period = self.fine.as_ref().map(|fine| fine.attributes.sample_period as i64);
        let room = self.ring.drain(|kind, flags, body| {
            let record = RawEventRecord::new(RecordType(kind), flags, body, self.layout);
            let Some(mut event) = decode::decode(&record, cpu, self.stream.loss()) else { return };
            event.time += self.clock_offset;
            if let Kind::Sample(sample) = &mut event.kind
                && matches!(sample.weight, Weight::Period(period) if Some(period) == fine_period)
            {
                sample.weight = Weight::Fine;
            }
            match (&mut sources, &event.kind) {
                (Some(sources), Kind::Sample(sample)) => {
                    let (id, timer) =
                        (record.id().unwrap_or(0), (cpu, discriminant(&sample.weight)));
                    if *sources.entry(event.tid).or_default().entry(timer).or_insert(id) != id {
                        return;
                    }
                }
                (Some(sources), Kind::Exit) => drop(sources.remove(&event.tid)),
                // Events that start at `exec` have missed the switch that gave the thread its CPU.
                (_, Kind::Exec(_)) => {
                    let running = Event { kind: Kind::Switch(State::Running { cpu }), ..event };
                    return events.extend([event, running]);
                }
                _ => {}
            }
            events.push(event);
        });
        // The kernel tells of a loss only with its next record, which is too late for the gap.
        if self.stream == Stream::Samples
            && room < self.events.attributes.sample_stack_user as usize + 256
            && let Some(&Event { time, .. }) = events[known..].last()
        {
            events.push(Event { time, pid: 0, tid: 0, kind: Kind::LosingSamplesUntil(now()) });
        }
    }
}
