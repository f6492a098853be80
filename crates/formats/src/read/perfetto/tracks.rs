//! Track events, and the tree of tracks that says where each belongs.
//!
//! A thread's own track holds its user slices. Slices on any other track are async.

use flamewatch_profile::{Metric, Point, ProcessId, Span, ThreadId, Time};
use hashbrown::HashMap;

use super::schema::{self, Counter, LegacyEvent, TrackEvent, text};
use super::sequence::Sequence;
use crate::build::tasks;
use crate::build::trace::{AsyncEdge, FlowStep, Trace};
use crate::input::time;
use crate::read::chrome::Event;

const BEGIN: i32 = 1;
const END: i32 = 2;
const INSTANT: i32 = 3;
const COUNTER: i32 = 4;
const MAX_TRACK_DEPTH: usize = 64;

#[derive(Default)]
pub(super) struct Tracks {
    by_uuid: HashMap<u64, Track>,
    /// Events that came before the description of their track.
    waiting: Vec<Resolved>,
    /// By sequence.
    open: HashMap<u32, OpenSlices>,
}

/// Those that a writer has begun on its own track, and not ended.
#[derive(Default)]
struct OpenSlices {
    count: usize,
    track: u64,
    thread: Option<ThreadId>,
    last_time: Time,
}

#[derive(Default)]
struct Track {
    name: String,
    parent: u64,
    owner: Option<Owner>,
    counter: Option<Counter>,
    counter_total: f64,
}

#[derive(Clone, Copy)]
enum Owner {
    Thread(ThreadId),
    Process(ProcessId),
}

/// An event with its interned parts looked up, which must happen before its sequence moves on.
#[derive(Default)]
struct Resolved {
    event: TrackEvent,
    time: Time,
    name: String,
    category: String,
    args: String,
    default_track: u64,
    sequence_thread: Option<ThreadId>,
}

pub(super) fn describe_process(trace: &mut Trace, process: &schema::Process) -> ProcessId {
    let id = trace.tasks.process(&mut trace.builder, Some(process.pid.into()));
    let known = trace.builder.process(id);
    known.sort_index = process.sort_index.into();
    if !process.command.is_empty() {
        known.command = command_line(&process.command);
    }
    match process.command.first() {
        _ if process.name.starts_with(b"/") => known.name = program_name(&process.name),
        _ if !process.name.is_empty() => known.name = text(&process.name).into(),
        Some(command) if known.name.is_empty() => known.name = program_name(command),
        _ => {}
    }
    process.labels.iter().for_each(|label| trace.tasks.label_process(id, &text(label)));
    id
}

pub(super) fn command_line(words: &[Vec<u8>]) -> Vec<String> {
    words.iter().map(|word| text(word).into()).collect()
}

/// Chrome names a process by its whole command line, in which `--type` tells its job.
pub(super) fn program_name(command: &[u8]) -> String {
    let command = text(command);
    let path = command.split(' ').next().unwrap_or_default();
    let name = path.strip_prefix('/').and_then(|path| path.rsplit('/').next()).unwrap_or(path);
    let job = command.split(' ').find_map(|word| word.strip_prefix("--type="));
    job.map_or_else(|| name.into(), |job| format!("{name} {job}"))
}

pub(super) fn describe_thread(trace: &mut Trace, thread: &schema::Thread) -> ThreadId {
    let id = trace.tasks.thread(&mut trace.builder, Some(thread.pid.into()), thread.tid);
    trace.builder.thread(id).sort_index = thread.sort_index.into();
    if !thread.name.is_empty() {
        tasks::name_thread(&mut trace.builder, id, &text(&thread.name));
    }
    id
}

impl Tracks {
    pub fn describe(&mut self, trace: &mut Trace, description: schema::Track) {
        let track = self.by_uuid.entry(description.uuid).or_default();
        let names = [&description.name, &description.static_name, &description.atrace_name];
        if let Some(name) = names.into_iter().find(|name| !name.is_empty()) {
            track.name = text(name).into();
        }
        let process = description.process.map(|p| Owner::Process(describe_process(trace, &p)));
        let thread = description.thread.map(|t| Owner::Thread(describe_thread(trace, &t)));
        (track.owner, track.parent) = (thread.or(process), description.parent_uuid);
        track.counter = description.counter;
    }

    pub fn add_event(
        &mut self,
        trace: &mut Trace,
        (id, sequence): (u32, &Sequence),
        time: Time,
        event: TrackEvent,
    ) {
        let resolved = Resolved {
            name: sequence.name(&event),
            category: sequence.category(&event),
            args: sequence.arguments(&event),
            default_track: sequence.track_uuid,
            sequence_thread: sequence.thread,
            event,
            time,
        };
        self.open.entry(id).or_default().follow(&resolved);
        self.place_or_wait(trace, resolved);
    }

    /// Their ends may be among the lost packets, and they would then hold all that comes later. So
    /// they end where the writer was last heard from.
    pub fn end_slices_at_loss(&mut self, trace: &mut Trace, sequence: u32) {
        let open = self.open.remove(&sequence).unwrap_or_default();
        for _ in 0..open.count {
            let end = Resolved {
                event: TrackEvent { kind: END, ..TrackEvent::default() },
                time: open.last_time,
                default_track: open.track,
                sequence_thread: open.thread,
                ..Resolved::default()
            };
            self.place_or_wait(trace, end);
        }
    }

    fn place_or_wait(&mut self, trace: &mut Trace, resolved: Resolved) {
        match self.owner(resolved.track()) {
            Some(_) => self.place(trace, &resolved),
            None => self.waiting.push(resolved),
        }
    }

    pub fn finish(mut self, trace: &mut Trace) {
        std::mem::take(&mut self.waiting).iter().for_each(|event| self.place(trace, event));
    }

    /// The nearest thread or process above a track. `None` if a track on the way is not yet known.
    fn owner(&self, mut uuid: u64) -> Option<Option<Owner>> {
        for _ in 0..MAX_TRACK_DEPTH {
            match self.by_uuid.get(&uuid) {
                Some(Track { owner: Some(owner), .. }) => return Some(Some(*owner)),
                _ if uuid == 0 => break,
                track => uuid = track?.parent,
            }
        }
        Some(None)
    }

    /// A track that is under no thread gets one of its own name, else goes to the writing thread.
    fn thread(&self, trace: &mut Trace, resolved: &Resolved) -> ThreadId {
        let process = match self.owner(resolved.track()).flatten() {
            Some(Owner::Thread(thread)) => return thread,
            Some(Owner::Process(process)) => process,
            None => trace.tasks.process(&mut trace.builder, None),
        };
        let writer = match self.owner(resolved.default_track).flatten() {
            Some(Owner::Thread(thread)) => Some(thread),
            _ => resolved.sequence_thread,
        };
        match (self.by_uuid.get(&resolved.track()).map_or("", |track| &track.name), writer) {
            ("", Some(writer)) => writer,
            ("", None) => trace.tasks.track(&mut trace.builder, process, "Events"),
            (name, _) => trace.tasks.track(&mut trace.builder, process, name),
        }
    }

    fn place(&mut self, trace: &mut Trace, resolved: &Resolved) {
        let Resolved { event: source, name, category, args, time, .. } = resolved;
        if source.kind == COUNTER {
            return self.count(trace, resolved);
        }
        let (uuid, thread) = (resolved.track(), self.thread(trace, resolved));
        let on_thread = match self.by_uuid.get(&uuid) {
            Some(track) => matches!(track.owner, Some(Owner::Thread(_))),
            None => uuid == 0 && resolved.sequence_thread.is_some(),
        };
        let event = Event { name, category, args, thread, time: *time, ..Event::default() };
        match (source.kind, &source.legacy) {
            (BEGIN | END, _) if !on_thread => {
                let begins = source.kind == BEGIN;
                let Span { frame, args, .. } = event.span(trace, if begins { name } else { "" });
                let key = trace.key(format_args!("track {uuid}"));
                let edge = AsyncEdge { key, thread, time: *time, frame, args };
                return if begins {
                    trace.async_slices.begin(edge)
                } else {
                    trace.async_slices.end(edge)
                };
            }
            (BEGIN, _) => Event { phase: b'B', ..event }.add_to(trace),
            (END, _) => Event { phase: b'E', ..event }.add_to(trace),
            (_, Some(legacy)) if source.kind != INSTANT => {
                add_legacy(trace, Event { ..event }, legacy)
            }
            _ => Event { phase: b'i', ..event }.add_to(trace),
        }
        let passing =
            source.flow_ids.iter().chain(&source.old_flow_ids).map(|id| (id, FlowStep::Pass));
        let ending = source.terminating_flow_ids.iter().chain(&source.old_terminating_flow_ids);
        for (id, step) in passing.chain(ending.map(|id| (id, FlowStep::Finish))) {
            let key = trace.key(format_args!("flow {id}"));
            event.add_flow_step(trace, key, step);
        }
    }

    fn count(&mut self, trace: &mut Trace, resolved: &Resolved) {
        let process = match self.owner(resolved.track()).flatten() {
            Some(Owner::Thread(thread)) => trace.builder.profile()[thread].process,
            Some(Owner::Process(process)) => process,
            None => trace.tasks.process(&mut trace.builder, None),
        };
        let Some(Track { name, counter: Some(counter), counter_total, .. }) =
            self.by_uuid.get_mut(&resolved.track())
        else {
            return trace.skip_event();
        };
        let event = &resolved.event;
        let value = event.double_counter_value.unwrap_or(event.counter_value as f64);
        let before = if counter.is_incremental { *counter_total } else { 0.0 };
        *counter_total = before + value * counter.multiplier.unwrap_or(1) as f64;
        let unit = match counter.unit {
            1 => Metric::NANOSECONDS.into(),
            3 => Metric::BYTES.into(),
            _ => text(&counter.unit_name),
        };
        let name = if name.is_empty() { &format!("Counter {}", resolved.track()) } else { &*name };
        trace.count(process, name, &unit, Point { time: resolved.time, value: *counter_total });
    }
}

impl OpenSlices {
    fn follow(&mut self, resolved: &Resolved) {
        if resolved.track() != resolved.default_track {
            return;
        }
        (self.track, self.thread) = (resolved.default_track, resolved.sequence_thread);
        self.last_time = self.last_time.max(resolved.time);
        let legacy = resolved.event.legacy.as_ref().filter(|it| it.tid_override.is_none());
        match (resolved.event.kind, legacy.and_then(|it| u8::try_from(it.phase).ok())) {
            (BEGIN, _) | (0, Some(b'B')) => self.count += 1,
            (END, _) | (0, Some(b'E')) => self.count = self.count.saturating_sub(1),
            _ => {}
        }
    }
}

impl Resolved {
    fn track(&self) -> u64 {
        self.event.track_uuid.unwrap_or(self.default_track)
    }
}

/// An event of Chrome's older model, which it still writes for some kinds.
fn add_legacy(trace: &mut Trace, event: Event, legacy: &LegacyEvent) {
    let writer = &trace.builder.profile()[event.thread];
    let pid = legacy.pid_override.map(i64::from).or(trace.builder.profile()[writer.process].pid);
    let thread = match legacy.tid_override {
        Some(tid) => trace.tasks.thread(&mut trace.builder, pid, tid.into()),
        None => event.thread,
    };
    let id = legacy.local_id.or(legacy.global_id).or(legacy.unscoped_id);
    let flow_id = legacy.bind_id.map(|id| id.to_string());
    let direction = legacy.flow_direction;
    Event {
        phase: legacy.phase.try_into().unwrap_or(0),
        thread,
        duration: legacy.microseconds.and_then(|d| time::checked(i128::from(d) * 1000)),
        id: &id.map(|id| format!("{id:#x}")).unwrap_or_default(),
        id_scope: &text(&legacy.id_scope),
        id_is_local: legacy.local_id.is_some(),
        binds_to_enclosing: legacy.bind_to_enclosing,
        flow: flow_id.as_deref().map(|id| (id, direction & 1 != 0, direction & 2 != 0)),
        ..event
    }
    .add_to(trace);
}
