//! Converts a thread's markers to slices and instants.
//!
//! Intervals that are the thread's own work nest, and become user slices. Waits, spans of other
//! things and whatever does not nest become async slices.

use std::cmp::Reverse;

use flamewatch_profile::{Builder, FunctionKind, Lane, Marker, Span, ThreadId, Time};
use hashbrown::HashMap;
use serde_json::Value;

use super::Clock;
use super::allocations::{Allocations, Heap};
use super::payload::{Context, Payload, Schemas, text};
use super::samples::warn_of_untimed_rows;
use super::stacks::Categories;
use super::table::Table;

/// Types that are work, though their schemas do not say that they nest.
const WORK: &[&str] = &["Styles", "GCSlice", "CCSlice", "FileIO", "IdlePurge"];
/// Types that are not, for files whose schemas never say.
const NOT_WORK: &[&str] = &[
    "Network",
    "IPC",
    "Awake",
    "UserTiming",
    "CSSAnimation",
    "CSSTransition",
    "GCMajor",
    "CC",
    "MainThreadLongTask",
    "Text",
];

enum Phase {
    Instant(f64),
    Interval(f64, f64),
    Start(f64),
    End(f64),
}

pub(super) struct MarkerSource<'a> {
    pub table: &'a Table,
    pub schemas: &'a Schemas<'a>,
    pub categories: &'a Categories,
    pub context: Context<'a>,
    pub clock: Clock,
}

struct Interval {
    span: Span,
    is_work: bool,
}

impl MarkerSource<'_> {
    pub fn add_to(&self, builder: &mut Builder, thread: ThreadId, allocations: &mut Allocations) {
        let [names, data, categories] = ["name", "data", "category"].map(|name| &self.table[name]);
        let mut intervals: Vec<Interval> = Vec::new();
        let mut open: HashMap<&str, Vec<usize>> = HashMap::new();
        let mut without_start: Vec<usize> = Vec::new();
        let mut first = builder.profile()[thread].bounds().map_or(Time::MAX, |bounds| bounds.start);
        for row in 0..names.len() {
            let payload = data.json(row).and_then(|text| serde_json::from_str(text).ok());
            let payload: Payload = payload.unwrap_or_default();
            let Some((phase, start, end)) = self.phase(row, &payload).and_then(|p| self.times(p))
            else {
                warn_of_untimed_rows(builder, 1);
                continue;
            };
            first = first.min(start);
            if let Some(heap) = Heap::of_marker(&payload) {
                allocations.add_marker(builder, (heap, start), payload, &self.context);
                continue;
            }
            let (name, schema) =
                (self.context.strings.get(names.index(row)), self.schemas.of(&payload));
            let is_work = self.is_work(&payload, schema);
            let label = (schema["name"] == name).then(|| self.context.label(&payload, schema));
            let category = self.categories.get(categories.index(row), None);
            let label = label.flatten();
            let frame = builder.named_frame(
                label.as_deref().unwrap_or(name),
                FunctionKind::Label,
                category,
            );
            let args = self.context.arguments(builder.profile(), payload, schema).intern(builder);
            let span = Span { start, end: Some(end), frame, args };
            match phase {
                Phase::Instant(_) => {
                    builder.thread(thread).markers.push(Marker { time: start, frame, args });
                }
                Phase::Interval(..) => intervals.push(Interval { span, is_work }),
                Phase::Start(_) => {
                    open.entry(name).or_default().push(intervals.len());
                    intervals.push(Interval { span: Span { end: None, ..span }, is_work });
                }
                Phase::End(_) => match open.get_mut(name).and_then(Vec::pop) {
                    Some(index) => {
                        let begun = &mut intervals[index].span;
                        (begun.end, begun.args) = (Some(end), builder.join_args(begun.args, args));
                    }
                    None => {
                        without_start.push(intervals.len());
                        intervals.push(Interval { span, is_work: false });
                    }
                },
            }
        }
        // These began before the profile did.
        without_start.into_iter().for_each(|index| intervals[index].span.start = first);
        // Unless the file says that it nests, a start whose end was lost must not hold all the rest.
        for interval in intervals.iter_mut().filter(|interval| interval.span.end.is_none()) {
            interval.is_work &= self.schemas.tell_nesting;
        }
        add_intervals(builder, thread, intervals);
    }

    fn phase(&self, row: usize, payload: &Payload) -> Option<Phase> {
        let number = |column: &str| self.table[column].number(row);
        if self.table.has("phase") {
            return Some(match self.table["phase"].index(row)? {
                0 => Phase::Instant(number("startTime")?),
                1 => Phase::Interval(number("startTime")?, number("endTime")?),
                2 => Phase::Start(number("startTime")?),
                _ => Phase::End(number("endTime")?),
            });
        }
        // Older markers have one time, and say the rest in their payload.
        let field = |key: &str| payload.get(key).and_then(Value::as_f64);
        Some(match (text(payload, "interval"), field("startTime").zip(field("endTime"))) {
            ("start", _) => Phase::Start(number("time")?),
            ("end", _) => Phase::End(number("time")?),
            (_, Some((start, end))) if start < end => Phase::Interval(start, end),
            _ => Phase::Instant(number("time")?),
        })
    }

    fn times(&self, phase: Phase) -> Option<(Phase, Time, Time)> {
        let (start, end) = match phase {
            Phase::Interval(start, end) => (start, end),
            Phase::Instant(time) | Phase::Start(time) | Phase::End(time) => (time, time),
        };
        Some((phase, self.clock.at(start)?, self.clock.at(end)?))
    }

    fn is_work(&self, payload: &Payload, schema: &Value) -> bool {
        let kind = text(payload, "type");
        match self.schemas.tell_nesting {
            true => schema["isStackBased"] == true || WORK.contains(&kind),
            false => !NOT_WORK.contains(&kind),
        }
    }
}

fn add_intervals(builder: &mut Builder, thread: ThreadId, mut intervals: Vec<Interval>) {
    let end_of = |span: &Span| span.end.unwrap_or(Time::MAX);
    intervals.sort_by_key(|interval| (interval.span.start, Reverse(end_of(&interval.span))));
    let mut open_ends: Vec<Time> = Vec::new();
    for (group, Interval { span, is_work }) in (0..).zip(intervals) {
        while open_ends.pop_if(|end| *end <= span.start).is_some() {}
        if is_work && open_ends.last().is_none_or(|&outer| end_of(&span) <= outer) {
            open_ends.push(end_of(&span));
            builder.add_slice(thread, Lane::User, span);
        } else {
            builder.add_async_slice(thread, group, span);
        }
    }
}
