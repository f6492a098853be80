//! Makes a thread of each profile in a speedscope file, and a metric of each kind of unit.

use flamewatch_profile::{
    Builder, Lane, Metric, MetricId, StackId, StringId, TagsId, ThreadId, Time,
};
use hashbrown::HashMap;

use super::stacks::Stacks;
use super::{Edge, Event, Part, Unit};
use crate::error::{ImportError, Result};
use crate::input::time;

pub(super) fn add(
    builder: &mut Builder,
    mut parts: Vec<Part>,
    stacks: &Stacks,
    active: usize,
) -> Result<()> {
    let active = parts.get(active).filter(|part| part.has_data()).map(Part::unit);
    parts.retain(Part::has_data);
    parts.iter_mut().for_each(|part| sort_calls(&mut part.events));
    // Only slices can show events as they are, so those with no unit are put on the clock too.
    let only_slices = parts.iter().all(|p| p.samples.is_empty() && p.unit() != Unit::Bytes)
        && parts.iter().all(|part| part.unit().is_time() == parts[0].unit().is_time());
    let timed = only_slices || parts.iter().all(|part| part.unit().is_time());
    builder.meta().timed = timed;
    if !only_slices {
        builder.meta().default_metric = active.unwrap_or(parts[0].unit()).metric(builder);
        for part in &parts {
            let metric = part.unit().metric(builder);
            builder.widen_metric(metric, part.decimals());
        }
    }
    let process = builder.add_process(None, "");
    for (sort_index, part) in (0..).zip(parts) {
        builder.warn("no_unit", (timed && !part.unit().is_time()).into(), || {
            "The file gives its events no unit. Each step is shown as a nanosecond.".into()
        });
        let thread = builder.add_thread(process, None, &part.name);
        builder.thread(thread).sort_index = sort_index;
        let metric = (!only_slices).then(|| part.unit().metric(builder));
        let decimals = metric.map_or(0, |metric| builder.profile()[metric].decimals);
        let mut rows = Rows { builder, part: &part, stacks, thread, metric, decimals, timed };
        rows.add_samples()?;
        rows.add_events()?;
    }
    Ok(())
}

/// Some writers list the calls inside a frame in another order than they ran. Each call moves with
/// all that it holds, so events of the same time still nest. Events that do not nest stay as they are.
fn sort_calls(events: &mut Vec<Event>) {
    if events.is_sorted_by(|a, b| a.at <= b.at) {
        return;
    }
    // By event, with the outermost level last: the calls directly inside it, and then its close.
    let (mut inside, mut open) = (vec![Vec::new(); events.len() + 1], Vec::new());
    for (index, event) in events.iter().enumerate() {
        inside[open.last().copied().unwrap_or(events.len())].push(index);
        match event.edge {
            Edge::Open => open.push(index),
            Edge::Close if open.pop().is_some_and(|top| events[top].frame == event.frame) => {}
            Edge::Close => return,
        }
    }
    let key = |n: usize| if events[n].edge == Edge::Open { events[n].at } else { f64::INFINITY };
    let (mut sorted, mut next) = (Vec::with_capacity(events.len()), vec![events.len()]);
    while let Some(index) = next.pop() {
        sorted.extend(events.get(index));
        inside[index].sort_by(|&a, &b| key(a).total_cmp(&key(b)));
        next.extend(inside[index].iter().rev());
    }
    *events = sorted;
}

impl Unit {
    fn is_time(self) -> bool {
        !matches!(self, Self::Bytes | Self::None)
    }

    fn metric(self, builder: &mut Builder) -> MetricId {
        match self {
            Self::Bytes => builder.metric(Metric::BYTES, Metric::BYTES),
            Self::None => builder.metric("weight", "count"),
            _ => builder.metric("time", Metric::NANOSECONDS),
        }
    }
}

impl Part {
    fn unit(&self) -> Unit {
        self.unit.unwrap_or(Unit::None)
    }

    /// As many as its numbers need, up to a millionth.
    fn decimals(&self) -> u8 {
        const MOST: u8 = 6;
        let weights = (0..self.weight_count).map(|row| self.weights.get(row));
        let numbers = weights.chain(self.events.iter().map(|event| event.at));
        let needed = |least: u8, number: f64| {
            let is_whole = |&decimals: &u8| {
                let factor = 10f64.powi(decimals.into());
                (number * factor).round() / factor == number
            };
            (least..MOST).find(is_whole).unwrap_or(MOST)
        };
        if self.unit().is_time() { 0 } else { numbers.fold(0, needed) }
    }
}

struct Rows<'a> {
    builder: &'a mut Builder,
    part: &'a Part,
    stacks: &'a Stacks,
    thread: ThreadId,
    /// `None` if the slices' own time is the weight.
    metric: Option<MetricId>,
    decimals: u8,
    timed: bool,
}

impl Rows<'_> {
    /// A number of the file's as a time or a stored weight.
    #[inline]
    fn scaled(&self, value: f64) -> Result<i64> {
        let scaled = match self.part.unit() {
            Unit::Seconds => time::from_milliseconds(value * 1e3),
            Unit::Milliseconds => time::from_milliseconds(value),
            Unit::Microseconds => time::from_microseconds(value),
            _ => time::checked((value * 10f64.powi(self.decimals.into())).round() as i64),
        };
        scaled.ok_or_else(too_large)
    }

    fn add_samples(&mut self) -> Result<()> {
        let Some(metric) = self.metric.filter(|_| !self.part.samples.is_empty()) else {
            return Ok(());
        };
        let (part, count) = (self.part, self.builder.sample_count_metric());
        let mut skipped = part.samples.len().abs_diff(part.weight_count) as u64;
        let mut time = if self.timed { self.scaled(part.start)? } else { 0 };
        if self.timed {
            // A sample's time is the end of its span, so a row with no weight marks the start.
            self.push(time, StackId::ROOT, &[(metric, 0)]);
        }
        for (row, &list) in part.samples.iter().enumerate().take(part.weight_count) {
            let weight = self.scaled(part.weights.get(row))?;
            if weight < 0 {
                skipped += 1;
                continue;
            }
            if self.timed {
                time = time::add(time, weight).ok_or_else(too_large)?;
            }
            self.push(time, self.stacks.stack(list), &[(metric, weight), (count, 1)]);
        }
        self.builder.warn("skipped_rows", skipped, || {
            "Samples with no weight or a negative one, and weights with no sample, were left out."
                .into()
        });
        Ok(())
    }

    #[inline]
    fn push(&mut self, time: Time, stack: StackId, weights: &[(MetricId, i64)]) {
        let time = if self.timed { time } else { 0 };
        self.builder.thread(self.thread).samples.push(time, stack, weights, TagsId::NONE);
    }

    fn add_events(&mut self) -> Result<()> {
        // The frames that are open, with their stacks, and how often each is among them.
        let (mut open, mut counts) = (Vec::<(u32, StackId)>::new(), HashMap::<u32, u32>::new());
        let mut now = Time::MIN;
        for event in &self.part.events {
            let Some(frame) = self.stacks.frame(self.builder, event.frame) else { continue };
            let time = self.scaled(event.at)?.max(now);
            self.weigh(open.last().map(|top| top.1), now, time);
            now = time;
            if event.edge == Edge::Open {
                let parent = open.last().map_or(StackId::ROOT, |top| top.1);
                let stack = self.metric.map_or(parent, |_| self.builder.stack(parent, frame));
                open.push((event.frame, stack));
                *counts.entry(event.frame).or_default() += 1;
                if self.timed {
                    self.builder.begin_slice(self.thread, Lane::User, now, frame, StringId::EMPTY);
                }
            } else if counts.get(&event.frame).is_some_and(|&count| count > 0) {
                // What it called and left open ends with it.
                while let Some((frame, _)) = open.pop() {
                    *counts.entry(frame).or_default() -= 1;
                    if self.timed {
                        self.builder.end_slice(self.thread, Lane::User, now, StringId::EMPTY);
                    }
                    if frame == event.frame {
                        break;
                    }
                }
            } else {
                self.builder.warn("stray_slice_ends", 1, || {
                    "Events that close a frame which is not open were left out.".into()
                });
            }
        }
        if let Some(&(_, stack)) = open.last() {
            let end = self.scaled(self.part.end)?.max(now);
            self.weigh(Some(stack), now, end);
            for _ in open.iter().filter(|_| self.timed) {
                self.builder.end_slice(self.thread, Lane::User, end, StringId::EMPTY);
            }
            self.builder.warn("unfinished_slices", open.len() as u64, || {
                "Frames that were never closed end with their profile.".into()
            });
        }
        Ok(())
    }

    /// Beside samples or bytes, the span between two events counts as a sample does.
    fn weigh(&mut self, stack: Option<StackId>, from: Time, to: Time) {
        if let Some((stack, metric)) = stack.zip(self.metric).filter(|_| to > from) {
            self.push(to, stack, &[(metric, to - from)]);
        }
    }
}

#[cold]
fn too_large() -> ImportError {
    ImportError::OverLimit { what: "a time or a weight", limit: "2^62" }
}
