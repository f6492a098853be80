//! The sampler on `perf_event_open`. Its thread does nothing but drain the rings.
//!
//! An inherited event cannot be mapped for all CPUs at once, so each stream has a ring on each
//! CPU, and each thread that is attached has an event for each ring.

mod decode;
mod events;
mod ring;
mod short_tasks;

use std::io;
use std::os::fd::OwnedFd;

use flamewatch_assemble::{Event, Kind, Weight};
use flamewatch_profile::{State, Time};
use hashbrown::HashMap;
use linux_perf_event_reader::{RawEventRecord, RecordParseInfo, RecordType};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::resource::{Resource, getrlimit};
use perf_event_open_sys::bindings::perf_event_attr;

pub(crate) use self::events::PerfEvent;
use self::events::Stream;
use self::ring::Ring;
use self::short_tasks::ShortTasks;
use super::attach::attach;
use super::sampling::{BatchSender, OFFER_EVERY};
use super::{MILLISECOND, now, proc};
use crate::control::Control;
use crate::plan::Plan;
use crate::{Error, Feature, Limit};

/// A record gets its time a little before it shows in its ring.
const WRITE_DELAY: Time = 5 * MILLISECOND;
/// A sample ring should hold the samples of this long.
const RING_SPAN: Time = 80 * MILLISECOND;
const SMALLEST_RING: usize = 128 << 10;
const LARGEST_RING: usize = 16 << 20;
const ALL_RINGS: usize = 256 << 20;
/// A few forks or exits wake the sampler, which may have to start the fine timer.
const TASK_BYTES_TO_WAKE: usize = 512;
/// With the fine timer, each thread takes a descriptor for this many streams on each CPU.
const STREAMS: u64 = 4;
const SPARE_DESCRIPTORS: u64 = 512;
/// Tells the control's bell from the rings.
const BELL: u64 = 1;

/// One stream on one CPU.
struct Channel {
    stream: Stream,
    cpu: u16,
    attributes: perf_event_attr,
    layout: RecordParseInfo,
    ring: Ring,
    events: Vec<OwnedFd>,
    /// The fine timer, in a ring of samples.
    fine: Option<(perf_event_attr, Vec<OwnedFd>)>,
    /// Added to the kernel's times, it gives ours.
    clock_offset: Time,
}

/// By tid, CPU and timer, the id of the event whose samples count. The others are its doubles.
type Sources = HashMap<u32, HashMap<(u16, bool), u64>>;

pub(super) fn sample(
    plan: &Plan,
    control: &Control,
    sender: &mut BatchSender,
) -> Result<(), Error> {
    let mut channels = open_channels(plan)?;
    let alarms = alarms(&channels, plan, control)
        .map_err(|cause| Error::system("wait for perf events", cause))?;
    let attached =
        attach(plan, |_, tid| channels.iter_mut().try_for_each(|it| it.follow(tid, plan)))?;
    let (mut events, mut sources) = (attached.events, attached.overlaps.then(Sources::new));
    let mut sampling = !plan.starts_paused() || plan.awaits_program();
    // A launched program's events start at its `exec`.
    if !plan.launched {
        set_sampling(&channels, sampling);
    }
    sender.announce_start();

    let (mut offered, mut short_tasks, mut is_fine) = (now(), ShortTasks::default(), false);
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
        let wants_fine = short_tasks.update(&events[known..], time) && sampling;
        short_tasks.protect_spawners(&events[known..]);
        if wants_fine != is_fine && !is_over {
            is_fine = wants_fine;
            events.extend(set_fine(&channels, &alarms, plan, is_fine));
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
        let mut rung = [EpollEvent::empty(); 16];
        let count = alarms.wait(&mut rung, longest as u16).unwrap_or(0);
        if rung[..count].iter().any(|alarm| alarm.data() == BELL) {
            control.silence_bell();
        }
    }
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
    let samplers = channels.iter().filter(|channel| channel.stream == Stream::Samples);
    samplers.flat_map(|it| &it.events).for_each(|event| events::set_enabled(event, is_on));
}

/// Gives the event that tells of the change, if there is a fine timer.
fn set_fine(channels: &[Channel], alarms: &Epoll, plan: &Plan, is_on: bool) -> Option<Event> {
    let mut period = None;
    for channel in channels {
        let Some((attributes, timers)) = &channel.fine else { continue };
        period = Some(attributes.sample_period as Time);
        timers.iter().for_each(|timer| events::set_enabled(timer, is_on));
        // Otherwise the ring is among the alarms for good.
        if channel.is_steady(plan) {
            let (ring, readable) = (&channel.ring.owner, EpollEvent::new(EpollFlags::EPOLLIN, 0));
            if is_on { alarms.add(ring, readable) } else { alarms.delete(ring) }.ok();
        }
    }
    let kind = Kind::FineSampling(Some(period?).filter(|_| is_on));
    Some(Event { time: now(), pid: 0, tid: 0, kind })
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

/// Halves the rings until they fit in the memory that this user may lock.
fn open_channels(plan: &Plan) -> Result<Vec<Channel>, Error> {
    let cpus = proc::cpus();
    let streams = [Stream::Tasks, Stream::Switches, Stream::Samples];
    let wanted = |stream: &Stream| *stream != Stream::Switches || plan.has(Feature::OffCpu);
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
                    channel.fine = fine.map(|attributes| (attributes, Vec::new()));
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
            Stream::Tasks => (sample_ring / 32).max(64 << 10),
            Stream::Switches => (sample_ring / 16).max(64 << 10),
        };
        let wake_at = if stream == Stream::Tasks { TASK_BYTES_TO_WAKE } else { size / 3 };
        let (ring, layout) = (Ring::new(cpu, size, wake_at)?, decode::layout(&attributes));
        let (events, clock_offset) = (Vec::new(), proc::monotonic_offset());
        Ok(Self { stream, cpu, attributes, layout, ring, events, fine: None, clock_offset })
    }

    /// A clock takes one sample in an interval on each CPU, however many threads run. A ring that
    /// holds enough of those need not wake the sampler.
    fn is_steady(&self, plan: &Plan) -> bool {
        let is_clock = self.stream == Stream::Samples && plan.event.is_clock();
        is_clock && self.ring.size() >= sample_bytes(plan, RING_SPAN)
    }

    fn follow(&mut self, tid: u32, plan: &Plan) -> io::Result<()> {
        let event = events::open(&mut self.attributes, tid, Some(self.cpu))?;
        events::send_to(&event, &self.ring.owner)?;
        if !plan.launched && self.stream != Stream::Samples {
            events::set_enabled(&event, true);
        }
        self.events.push(event);
        if let Some((attributes, timers)) = &mut self.fine {
            let timer = events::open(attributes, tid, Some(self.cpu))?;
            events::send_to(&timer, &self.ring.owner)?;
            timers.push(timer);
        }
        Ok(())
    }

    fn drain(&mut self, events: &mut Vec<Event>, mut sources: Option<&mut Sources>) {
        let (cpu, known) = (self.cpu, events.len());
        let fine_period = self.fine.as_ref().map(|(attributes, _)| attributes.sample_period as i64);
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
                        (record.id().unwrap_or(0), (cpu, matches!(sample.weight, Weight::Fine)));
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
            && room < self.attributes.sample_stack_user as usize + 256
            && let Some(&Event { time, .. }) = events[known..].last()
        {
            events.push(Event { time, pid: 0, tid: 0, kind: Kind::LosingSamplesUntil(now()) });
        }
    }
}
