//! The sampler on `perf_event_open`. Its thread does nothing but drain the rings.
//!
//! An inherited event cannot be mapped for all CPUs at once, so each stream has a ring on each
//! CPU, and each thread that is attached has an event for each ring.

mod decode;
mod events;
mod ring;

use std::io;
use std::os::fd::OwnedFd;

use flamewatch_assemble::{Event, Kind};
use flamewatch_profile::{State, Time};
use hashbrown::HashMap;
use linux_perf_event_reader::{RawEventRecord, RecordParseInfo, RecordType};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use perf_event_open_sys::bindings::perf_event_attr;

pub(crate) use self::events::PerfEvent;
use self::events::Stream;
use self::ring::Ring;
use super::attach::attach;
use super::sampling::{Feed, OFFER_EVERY};
use super::{MILLISECOND, now, proc};
use crate::control::Control;
use crate::plan::Plan;
use crate::{Error, Feature};

/// A record gets its time a little before it shows in its ring.
const WRITE_DELAY: Time = 5 * MILLISECOND;
/// A sample ring should hold the samples of this long.
const RING_SPAN: Time = 80 * MILLISECOND;
const SMALLEST_RING: usize = 128 << 10;
const LARGEST_RING: usize = 16 << 20;
const ALL_RINGS: usize = 256 << 20;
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
}

/// By tid and CPU, the id of the event whose samples count. The others are its doubles.
type Sources = HashMap<u32, HashMap<u16, u64>>;

pub(super) fn sample(plan: &Plan, control: &Control, feed: &mut Feed) -> Result<(), Error> {
    let mut channels = open_channels(plan)?;
    let alarms = alarms(&channels, plan, control)
        .map_err(|cause| Error::system("wait for perf events", cause))?;
    let attached =
        attach(plan, |_, tid| channels.iter_mut().try_for_each(|it| it.follow(tid, plan)))?;
    let (mut events, mut sources) = (attached.events, attached.overlaps.then(Sources::new));
    feed.announce_start();

    // A launched program's events start at its `exec`.
    let mut sampling = plan.launched && (!plan.starts_paused() || plan.awaits_program());
    let mut offered = now();
    loop {
        let is_over = control.ended().is_some();
        if sampling != (!is_over && control.wants_samples(plan)) {
            sampling = !sampling;
            let samplers = channels.iter().filter(|channel| channel.stream == Stream::Samples);
            samplers.flat_map(|it| &it.events).for_each(|it| events::set_enabled(it, sampling));
        }
        let time = now();
        channels.iter_mut().for_each(|channel| channel.drain(&mut events, sources.as_mut()));
        if is_over {
            feed.send_last(events, time - WRITE_DELAY);
            return Ok(());
        }
        if time - offered >= OFFER_EVERY {
            feed.offer(&mut events, time - WRITE_DELAY);
            offered = time;
        }
        let longest = (offered + OFFER_EVERY - now()).max(0) / MILLISECOND + 1;
        let mut rung = [EpollEvent::empty(); 16];
        let count = alarms.wait(&mut rung, longest as u16).unwrap_or(0);
        if rung[..count].iter().any(|alarm| alarm.data() == BELL) {
            control.silence_bell();
        }
    }
}

/// The bell, and the rings that can fill up between two offers.
fn alarms(channels: &[Channel], plan: &Plan, control: &Control) -> nix::Result<Epoll> {
    let alarms = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    alarms.add(control.bell(), EpollEvent::new(EpollFlags::EPOLLIN, BELL))?;
    for Channel { stream, ring, .. } in channels {
        // A clock takes one sample in an interval on each CPU, however many threads run.
        let is_steady = *stream == Stream::Samples && plan.event.is_clock();
        if !is_steady || ring.size() < sample_bytes(plan, RING_SPAN) {
            alarms.add(&ring.owner, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
        }
    }
    Ok(alarms)
}

/// What a busy CPU writes to its sample ring in this time.
fn sample_bytes(plan: &Plan, span: Time) -> usize {
    (plan.stack_size() as usize + 256) * (span / plan.interval) as usize
}

/// Halves the rings until they fit in the memory that this user may lock.
fn open_channels(plan: &Plan) -> Result<Vec<Channel>, Error> {
    let cpus = proc::online_cpus();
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
            Ok(channels) => return Ok(channels),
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
            Stream::Samples => sample_ring,
            Stream::Tasks => (sample_ring / 32).max(64 << 10),
            Stream::Switches => (sample_ring / 16).max(64 << 10),
        };
        let (ring, layout) = (Ring::new(cpu, size)?, decode::layout(&attributes));
        Ok(Self { stream, cpu, attributes, layout, ring, events: Vec::new() })
    }

    fn follow(&mut self, tid: u32, plan: &Plan) -> io::Result<()> {
        let event = events::open(&mut self.attributes, tid, Some(self.cpu))?;
        events::send_to(&event, &self.ring.owner)?;
        if !plan.launched && self.stream != Stream::Samples {
            events::set_enabled(&event, true);
        }
        self.events.push(event);
        Ok(())
    }

    fn drain(&mut self, events: &mut Vec<Event>, mut sources: Option<&mut Sources>) {
        let cpu = self.cpu;
        self.ring.drain(|kind, flags, body| {
            let record = RawEventRecord::new(RecordType(kind), flags, body, self.layout);
            let Some(event) = decode::decode(&record, cpu, self.stream.loss()) else { return };
            match (&mut sources, &event.kind) {
                (Some(sources), Kind::Sample(_)) => {
                    let id = record.id().unwrap_or(0);
                    if *sources.entry(event.tid).or_default().entry(cpu).or_insert(id) != id {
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
    }
}
