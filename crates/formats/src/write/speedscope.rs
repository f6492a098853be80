//! Writes speedscope's JSON: a profile for each thread, evented for slices and else sampled.

use std::collections::BTreeMap;
use std::io::{self, Write};

use flamewatch_profile::{
    FrameId, FunctionId, Lane, Metric, MetricSource, Profile, Slice, StackId, ThreadId, Time,
};
use serde_json::json;

use super::size::FrameCount;
use super::{ExportOptions, timeline};
use crate::input::decimal::Decimal;

pub(super) fn write(profile: &Profile, _: &ExportOptions, out: &mut dyn Write) -> io::Result<()> {
    let weigh = |thread| {
        let mut sum = 0i64;
        let add = |_, weight| sum = sum.saturating_add(weight);
        profile.each_weight(profile.meta.default_metric, thread, None, add);
        (thread, sum)
    };
    let threads: Vec<(ThreadId, i64)> =
        profile.listed_threads().into_iter().map(weigh).filter(|&(_, sum)| sum > 0).collect();
    let heaviest = (0..threads.len()).rev().max_by_key(|&index| threads[index].1);
    let heaviest = heaviest.ok_or_else(super::nothing_to_write)?;
    check_size(profile, threads.iter().map(|&(thread, _)| thread))?;

    write!(out, r#"{{"$schema":"https://www.speedscope.app/file-format-schema.json","#)?;
    write!(out, r#""exporter":"flamewatch@{}","#, env!("CARGO_PKG_VERSION"))?;
    if !profile.meta.product.is_empty() {
        write!(out, r#""name":{},"#, json!(profile.meta.product))?;
    }
    write!(out, r#""activeProfileIndex":{heaviest},"profiles":["#)?;
    let numbers = vec![String::new(); profile.functions.len()];
    let mut writer = Writer { profile, out, numbers, used: Vec::new() };
    for (index, &(thread, weight)) in threads.iter().enumerate() {
        write!(writer.out, "{}", comma(index))?;
        writer.thread(thread, weight)?;
    }
    write!(writer.out, r#"],"shared":{{"frames":["#)?;
    writer.frames()?;
    writeln!(out, "]}}}}")
}

/// Slices that nest are written as events, which list no stacks.
fn check_size(profile: &Profile, threads: impl Iterator<Item = ThreadId>) -> io::Result<()> {
    let (metric, mut frames) = (profile.meta.default_metric, FrameCount::new(profile, true));
    for id in threads {
        if profile[metric].source == MetricSource::Samples {
            timeline::samples(profile, &profile[id], metric).for_each(|it| frames.add(it.stack));
        } else if events(profile, id).is_none() {
            self_times(profile, id).into_keys().for_each(|stack| frames.add(stack));
        }
    }
    frames.check()
}

fn self_times(profile: &Profile, thread: ThreadId) -> BTreeMap<StackId, i64> {
    let mut sums: BTreeMap<StackId, i64> = BTreeMap::new();
    profile.each_weight(profile.meta.default_metric, thread, None, |stack, weight| {
        let sum = sums.entry(stack).or_default();
        *sum = sum.saturating_add(weight);
    });
    sums.retain(|_, sum| *sum > 0);
    sums
}

fn comma(index: usize) -> &'static str {
    if index == 0 { "" } else { "," }
}

struct Writer<'a> {
    profile: &'a Profile,
    out: &'a mut dyn Write,
    /// By function: its index among the file's frames, as text. Empty until it is used.
    numbers: Vec<String>,
    used: Vec<FunctionId>,
}

impl Writer<'_> {
    fn thread(&mut self, id: ThreadId, weight: i64) -> io::Result<()> {
        let (profile, metric) = (self.profile, self.profile.meta.default_metric);
        let unit = match profile[metric].unit.as_str() {
            unit @ (Metric::NANOSECONDS | Metric::BYTES) => unit,
            _ => "none",
        };
        write!(self.out, r#"{{"name":{},"unit":"{unit}","#, json!(profile[id].label()))?;
        if profile[metric].source == MetricSource::Samples {
            let samples = || timeline::samples(profile, &profile[id], metric);
            return self.sampled(|| samples().map(|sample| (sample.stack, sample.weight)), weight);
        }
        if let Some(events) = events(profile, id) {
            return self.evented(&events);
        }
        let sums = self_times(profile, id);
        let weight = sums.values().copied().fold(0, i64::saturating_add);
        self.sampled(|| sums.iter().map(|(&stack, &sum)| (stack, sum)), weight)
    }

    fn sampled<I: Iterator<Item = (StackId, i64)>>(
        &mut self,
        samples: impl Fn() -> I,
        weight: i64,
    ) -> io::Result<()> {
        let profile = self.profile;
        let decimals = profile[profile.meta.default_metric].decimals;
        let end = Decimal(weight, decimals);
        write!(self.out, r#""type":"sampled","startValue":0,"endValue":{end},"samples":["#)?;
        let (mut frames, mut text) = (Vec::new(), String::new());
        for (index, (stack, _)) in samples().enumerate() {
            frames.clear();
            frames.extend(profile.frames_of(stack));
            text.clear();
            text.extend([comma(index), "["]);
            for (index, &frame) in frames.iter().rev().enumerate() {
                text.extend([comma(index), self.number(frame)]);
            }
            text.push(']');
            self.out.write_all(text.as_bytes())?;
        }
        write!(self.out, r#"],"weights":["#)?;
        for (index, (_, weight)) in samples().enumerate() {
            write!(self.out, "{}{}", comma(index), Decimal(weight, decimals))?;
        }
        write!(self.out, "]}}")
    }

    fn evented(&mut self, events: &[Event]) -> io::Result<()> {
        // A date in nanoseconds would not fit JavaScript's numbers.
        let origin = self.profile.meta.origin;
        let at = |event: &Event| event.time.saturating_sub(origin);
        let [start, end] = [events.first(), events.last()].map(|event| event.map_or(0, at));
        write!(self.out, r#""type":"evented","startValue":{start},"endValue":{end},"events":["#)?;
        for (index, event) in events.iter().enumerate() {
            let (kind, frame) = (event.kind, self.number(event.frame).to_owned());
            let (comma, at) = (comma(index), at(event));
            write!(self.out, r#"{comma}{{"type":"{kind}","frame":{frame},"at":{at}}}"#)?;
        }
        write!(self.out, "]}}")
    }

    fn number(&mut self, frame: FrameId) -> &str {
        let function = self.profile[frame].function;
        let number = &mut self.numbers[function.index()];
        if number.is_empty() {
            *number = self.used.len().to_string();
            self.used.push(function);
        }
        number
    }

    fn frames(&mut self) -> io::Result<()> {
        let profile = self.profile;
        for (index, function) in self.used.iter().map(|&id| profile[id]).enumerate() {
            let mut frame = json!({ "name": profile[function.name] });
            let library = function.library.map(|library| profile[library].name.as_str());
            if let Some(file) = Some(&profile[function.file]).filter(|f| !f.is_empty()).or(library)
            {
                frame["file"] = json!(file);
            }
            if function.line > 0 {
                frame["line"] = json!(function.line);
            }
            if function.column > 0 {
                frame["col"] = json!(function.column);
            }
            write!(self.out, "{}{frame}", comma(index))?;
        }
        Ok(())
    }
}

struct Event {
    kind: char,
    time: Time,
    frame: FrameId,
}

/// The slices that have a length, or `None` unless they nest strictly, as speedscope demands.
fn events(profile: &Profile, thread: ThreadId) -> Option<Vec<Event>> {
    let thread = &profile[thread];
    let lane = if thread.rows(Lane::User).is_empty() { Lane::Kernel } else { Lane::User };
    let mut slices: Vec<&Slice> = thread.slices(lane).filter(|s| s.start < s.end).collect();
    // They come row by row, so a parent stays before a child that starts with it.
    slices.sort_by_key(|slice| slice.start);
    let event = |kind, time, slice: &Slice| Event { kind, time, frame: profile[slice.stack].frame };
    let (mut events, mut open) = (Vec::new(), Vec::<&Slice>::new());
    for slice in slices {
        while let Some(ended) = open.pop_if(|outer| outer.end <= slice.start) {
            events.push(event('C', ended.end, ended));
        }
        let (parent, end) = open.last().map_or((StackId::ROOT, Time::MAX), |s| (s.stack, s.end));
        if profile[slice.stack].parent != parent || slice.end > end {
            return None;
        }
        events.push(event('O', slice.start, slice));
        open.push(slice);
    }
    events.extend(open.into_iter().rev().map(|slice| event('C', slice.end, slice)));
    Some(events)
}
