//! Writes Chrome's trace-event JSON.
//!
//! The format has no place for kernel slices, scheduler states or pauses. They are written as
//! ordinary events, which any viewer shows, with a member `lane` by which flamewatch knows them.

mod v8_profile;

use std::fmt::{self, Display};
use std::io::{self, Write};

use flamewatch_profile::{
    FrameId, Lane, ProcessId, Profile, Slice, State, StringId, ThreadId, Time,
};
use hashbrown::HashSet;

use self::v8_profile::Spacing;
use super::ExportOptions;
use super::frame_tree::FrameTree;
use super::timeline::parent_of;
use crate::input::decimal::Decimal;

/// Viewers read times as floats, which are exact to the nanosecond up to about here.
const LATEST_EXACT_TIME: Time = 1 << 52;

pub(super) fn write(profile: &Profile, _: &ExportOptions, out: &mut dyn Write) -> io::Result<()> {
    super::size::check_events(profile, true)?;
    let origin = profile.meta.origin;
    let zero = if origin.unsigned_abs() > LATEST_EXACT_TIME as u64 { origin } else { 0 };
    write!(out, r#"{{"metadata":{{"product":{}"#, Quoted(&profile.meta.product))?;
    // The gaps between samples do not give the rate of a program that often waits.
    if let Some(interval) = profile.meta.interval {
        write!(out, r#","sampleIntervalNanoseconds":{interval}"#)?;
    }
    write!(out, "}},")?;
    // PyTorch's member says what the date was at time zero. clang's also says that times were moved.
    match profile.meta.wall_clock_offset.and_then(|offset| offset.checked_add(zero)) {
        Some(date) if zero == 0 => write!(out, r#""baseTimeNanoseconds":{date},"#)?,
        Some(date) => write!(out, r#""beginningOfTime":{},"#, Decimal(date, 3))?,
        None => {}
    }
    write!(out, r#""traceEvents":["#)?;
    let mut writer = Writer {
        profile,
        out,
        zero,
        pids: distinct(profile.processes.iter().map(|process| (0, process.pid))),
        tids: distinct(profile.threads.iter().map(|thread| (thread.process.0, thread.tid))),
        events: 0,
    };
    let threads = profile.listed_threads();
    writer.write_names(&threads)?;
    let (spacing, mut tree) = (Spacing::of(profile), FrameTree::new(profile));
    for &thread in &threads {
        writer.write_slices(thread)?;
        writer.write_async_slices(thread)?;
        writer.write_states(thread)?;
        if let Some(spacing) = spacing {
            writer.write_samples(thread, spacing, &mut tree)?;
        }
    }
    if let Some((&thread, bounds)) = threads.first().zip(profile.bounds())
        && bounds.start == zero
    {
        writer.write_hint('I', thread, bounds.start, "Profile starts")?;
        writer.write_hint('I', thread, bounds.end, "Profile ends")?;
    }
    writer.write_counters()?;
    writer.write_flows()?;
    for (&thread, pause) in threads.first().into_iter().cycle().zip(&profile.paused) {
        writer.write_span(thread, "paused", "Paused", pause.start, pause.end)?;
    }
    writeln!(writer.out, "\n]}}")
}

struct Writer<'a> {
    profile: &'a Profile,
    out: &'a mut dyn Write,
    zero: Time,
    pids: Vec<i64>,
    tids: Vec<i64>,
    events: u64,
}

impl Writer<'_> {
    /// Leaves the event's object open.
    fn begin(&mut self, phase: char, pid: i64, tid: i64, time: Time) -> io::Result<()> {
        let comma = if self.events == 0 { "" } else { "," };
        self.events += 1;
        let time = Decimal(time.saturating_sub(self.zero), 3);
        write!(self.out, "{comma}\n{{\"ph\":\"{phase}\",\"pid\":{pid},\"tid\":{tid},\"ts\":{time}")
    }

    fn begin_on(&mut self, phase: char, thread: ThreadId, time: Time) -> io::Result<()> {
        let pid = self.pids[self.profile[thread].process.index()];
        self.begin(phase, pid, self.tids[thread.index()], time)
    }

    /// An event of no length that is there only for DevTools, which takes a trace's bounds from its
    /// slices and instants, but not from those at time zero.
    fn write_hint(
        &mut self,
        phase: char,
        thread: ThreadId,
        at: Time,
        name: &str,
    ) -> io::Result<()> {
        self.begin_on(phase, thread, if at == self.zero { at + 1 } else { at })?;
        let extent = if phase == 'X' { r#""dur":0"# } else { r#""s":"t""# };
        write!(self.out, r#",{extent},"name":"{name}","cat":"hint","lane":"hint","args":{{}}}}"#)
    }

    fn end_with_label(&mut self, frame: FrameId, args: StringId) -> io::Result<()> {
        let (profile, categories) = (self.profile, &self.profile.categories);
        let category =
            profile[frame].category.map_or("", |c| categories.label(categories.category(c)));
        let args = if args == StringId::EMPTY { "{}" } else { &profile[args] };
        let (name, category) = (Quoted(profile.frame_name(frame)), Quoted(category));
        write!(self.out, r#","name":{name},"cat":{category},"args":{args}}}"#)
    }

    fn write_names(&mut self, threads: &[ThreadId]) -> io::Result<()> {
        let profile = self.profile;
        let mut processes: Vec<ProcessId> = threads.iter().map(|&id| profile[id].process).collect();
        processes.extend(profile.counters.iter().map(|counter| counter.process));
        processes.sort_unstable();
        processes.dedup();
        for id in processes {
            let pid = self.pids[id.index()];
            self.write_name("process", (pid, pid), &profile[id].name, profile[id].sort_index)?;
        }
        for &id in threads {
            let ids = (self.pids[profile[id].process.index()], self.tids[id.index()]);
            self.write_name("thread", ids, &profile[id].name, profile[id].sort_index)?;
        }
        Ok(())
    }

    fn write_name(&mut self, of: &str, ids: (i64, i64), name: &str, order: i64) -> io::Result<()> {
        if !name.is_empty() {
            self.begin('M', ids.0, ids.1, self.zero)?;
            write!(self.out, r#","name":"{of}_name","args":{{"name":{}}}}}"#, Quoted(name))?;
        }
        if order != 0 {
            self.begin('M', ids.0, ids.1, self.zero)?;
            write!(self.out, r#","name":"{of}_sort_index","args":{{"sort_index":{order}}}}}"#)?;
        }
        Ok(())
    }

    fn write_slices(&mut self, thread: ThreadId) -> io::Result<()> {
        let profile = self.profile;
        for (lane, member) in [(Lane::User, ""), (Lane::Kernel, r#","lane":"kernel""#)] {
            for slice in profile[thread].slices(lane) {
                // DevTools would give a begin with no end no length at all.
                let open = if slice.unfinished { r#","unfinished":true"# } else { "" };
                let length = Decimal(slice.end.saturating_sub(slice.start), 3);
                self.begin_on('X', thread, slice.start)?;
                write!(self.out, r#","dur":{length}{open}{member}"#)?;
                self.end_with_label(profile[slice.stack].frame, slice.args)?;
            }
        }
        for marker in profile[thread].markers.iter() {
            // DevTools knows only this older spelling of an instant.
            self.begin_on('I', thread, marker.time)?;
            write!(self.out, r#","s":"t""#)?;
            self.end_with_label(marker.frame, marker.args)?;
        }
        Ok(())
    }

    /// A slice has its parent's id, which makes it nest.
    fn write_async_slices(&mut self, thread: ThreadId) -> io::Result<()> {
        let (profile, rows) = (self.profile, self.profile[thread].rows(Lane::Async));
        let mut ids: Vec<Vec<u64>> = vec![Vec::new(); rows.len()];
        for (depth, row) in rows.iter().enumerate() {
            for slice @ &Slice { start, end, stack, args, unfinished } in row.iter() {
                let parent = parent_of(profile, &rows[..depth], slice);
                let id = parent.map_or(self.events, |(depth, index)| ids[depth][index]);
                ids[depth].push(id);
                let edges = [('b', start, args), ('e', end, StringId::EMPTY)];
                for &(phase, time, args) in &edges[..if unfinished { 1 } else { 2 }] {
                    self.begin_on(phase, thread, time)?;
                    write!(self.out, r#","id":"{id:#x}""#)?;
                    self.end_with_label(profile[stack].frame, args)?;
                }
            }
        }
        Ok(())
    }

    fn write_states(&mut self, thread: ThreadId) -> io::Result<()> {
        self.profile[thread].states.iter().try_for_each(|slice| {
            let name = match slice.state {
                State::Running { cpu: State::UNKNOWN_CPU } => "Running",
                State::Running { cpu } => &format!("Running on CPU {cpu}"),
                State::Runnable => "Runnable",
                State::Blocked => "Blocked",
                State::Uninterruptible => "Uninterruptible",
            };
            self.write_span(thread, "state", name, slice.start, slice.end)
        })
    }

    /// Async, since it need not nest among the slices.
    fn write_span(
        &mut self,
        thread: ThreadId,
        lane: &str,
        name: &str,
        start: Time,
        end: Time,
    ) -> io::Result<()> {
        let members =
            format!(r#","name":"{name}","cat":"{lane}","lane":"{lane}","id":{}"#, thread.0);
        self.begin_on('b', thread, start)?;
        write!(self.out, r#"{members},"dur":{}}}"#, Decimal(end.saturating_sub(start), 3))?;
        self.begin_on('e', thread, end)?;
        write!(self.out, "{members}}}")
    }

    fn write_counters(&mut self) -> io::Result<()> {
        let mut seen = HashSet::new();
        for (index, counter) in self.profile.counters.iter().enumerate() {
            let is_new = seen.insert((counter.process, &counter.name));
            let id = if is_new { String::new() } else { format!(r#","id":{index}"#) };
            let members = format!(
                r#","name":{},"unit":{}{id}"#,
                Quoted(&counter.name),
                Quoted(&counter.unit)
            );
            let pid = self.pids[counter.process.index()];
            for point in counter.points.iter().filter(|point| point.value.is_finite()) {
                self.begin('C', pid, pid, point.time)?;
                write!(self.out, r#"{members},"args":{{"value":{:?}}}}}"#, point.value)?;
            }
        }
        Ok(())
    }

    fn write_flows(&mut self) -> io::Result<()> {
        for (id, flow) in self.profile.flows.iter().enumerate() {
            for (phase, end) in [('s', flow.from), ('f', flow.to)] {
                self.begin_on(phase, end.thread, end.time)?;
                let name = Quoted(&self.profile[flow.name]);
                write!(self.out, r#","name":{name},"cat":"flow","id":{id},"bp":"e"}}"#)?;
            }
        }
        Ok(())
    }
}

/// Each id as it is, unless it is missing or taken within its scope. Then a number that is free.
fn distinct(ids: impl Iterator<Item = (u32, Option<i64>)> + Clone) -> Vec<i64> {
    let given: HashSet<i64> = ids.clone().filter_map(|(_, id)| id).collect();
    let (mut spare, mut seen) = ((1..).filter(|id| !given.contains(id)), HashSet::new());
    let distinct = ids.map(|(scope, id)| id.filter(|&id| seen.insert((scope, id))));
    distinct.map(|id| id.or_else(|| spare.next()).unwrap_or_default()).collect()
}

/// Shows text as a JSON string.
struct Quoted<'a>(&'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&serde_json::to_string(self.0).map_err(|_| fmt::Error)?)
    }
}
