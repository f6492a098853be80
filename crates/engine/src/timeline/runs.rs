//! Rows of slices, markers or scheduler states, with those under a pixel merged.

use std::ops::Range;

use flamewatch_profile::*;
use flamewatch_protocol::Run;
use hashbrown::HashMap;

use super::{Axis, events, skip_while};
use crate::scope::Scope;

/// How many of a pixel's events are probed to choose its name and colour, unless a filter needs them all.
const PROBES: usize = 8;

pub struct Runs<'a> {
    scope: &'a Scope<'a>,
    classifier: &'a Classifier,
    axis: &'a Axis,
    names: Vec<String>,
    name_ids: HashMap<Name, u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Name {
    Function(FunctionId),
    Running(u16),
    Text(&'static str),
}

pub struct Appearance {
    name: Name,
    category: u16,
    hidden: bool,
    unfinished: bool,
}

/// The events of a row are in order and never overlap.
pub trait Event {
    fn time(&self) -> Range<Time>;
    fn looks(&self, runs: &Runs) -> Appearance;
}

impl Event for Slice {
    fn time(&self) -> Range<Time> {
        self.start..self.end
    }

    fn looks(&self, runs: &Runs) -> Appearance {
        let looks =
            runs.named(runs.scope.profile[self.stack].frame, runs.classifier.of_stack(self.stack));
        Appearance { unfinished: self.unfinished, ..looks }
    }
}

impl Event for Marker {
    fn time(&self) -> Range<Time> {
        self.time..self.time
    }

    fn looks(&self, runs: &Runs) -> Appearance {
        runs.named(self.frame, events::marker_pair(runs.scope.profile, self))
    }
}

impl Event for StateSlice {
    fn time(&self) -> Range<Time> {
        self.start..self.end
    }

    fn looks(&self, _: &Runs) -> Appearance {
        let (name, category) = match self.state {
            State::Running { cpu } => (Name::Running(cpu), 0),
            State::Runnable => (Name::Text("Runnable"), 1),
            State::Blocked => (Name::Text("Blocked"), 2),
            State::Uninterruptible => (Name::Text("Blocked, uninterruptible"), 3),
        };
        Appearance { name, category, hidden: false, unfinished: false }
    }
}

impl<'a> Runs<'a> {
    pub fn new(scope: &'a Scope<'a>, classifier: &'a Classifier, axis: &'a Axis) -> Self {
        Self { scope, classifier, axis, names: Vec::new(), name_ids: HashMap::new() }
    }

    pub fn into_names(self) -> Vec<String> {
        self.names
    }

    pub fn of<T: Event>(&mut self, row: &Column<T>) -> Vec<Run> {
        let axis = self.axis;
        let is_wide = |event: &T| length(&event.time()) as f64 >= axis.pixel;
        let mut next = row.partition_point(|event| event.time().end < axis.range.start);
        let end = row.partition_point(|event| event.time().start <= axis.range.end);
        let mut runs: Vec<Run> = Vec::new();
        let mut can_extend = false;
        while next < end {
            let first = next;
            next += 1;
            let is_narrow = !is_wide(&row[first]);
            let pixel_end = axis.time(axis.x(row[first].time().start) as usize + 1);
            if is_narrow && next < end && row[next].time().start < pixel_end {
                next = skip_while(row, next..end, |event| event.time().start < pixel_end);
                // Only the last of a pixel's events can reach far beyond it.
                next -= usize::from(is_wide(&row[next - 1]));
            }
            let Some(run) = self.run(row, first..next) else { continue };
            let is_crowd = run.count > 1;
            match runs.last_mut() {
                Some(last) if can_extend && is_crowd && joins(last, &run, axis.pixel) => {
                    last.time.end = run.time.end;
                    last.count = last.count.saturating_add(run.count);
                }
                _ => runs.push(run),
            }
            can_extend = is_crowd;
        }
        runs
    }

    /// `None` if the filter hides them all.
    fn run<T: Event>(&mut self, row: &Column<T>, rows: Range<usize>) -> Option<Run> {
        let scope = self.scope;
        let is_filtered = scope.search.is_active() || !scope.filter.hidden_categories.is_empty();
        let longest = || {
            let probes = rows.clone().step_by(rows.len().div_ceil(PROBES));
            probes.max_by_key(|&index| length(&row[index].time())).map(|index| index..index + 1)
        };
        let probes = if is_filtered { rows.clone() } else { longest()? };
        let matches = |looks: &Appearance| matches!(looks.name, Name::Function(id) if scope.search.matches_function(id));
        let mut count = rows.len();
        let probes = probes.map(|index| (index, row[index].looks(self)));
        let shown = probes.filter(|(_, looks)| {
            count -= usize::from(looks.hidden);
            !looks.hidden
        });
        let (index, looks) =
            shown.max_by_key(|(index, looks)| (matches(looks), length(&row[*index].time())))?;
        let (first, last) = if count == 1 { (index, index) } else { (rows.start, rows.end - 1) };
        Some(Run {
            time: row[first].time().start..row[last].time().end,
            count: count as u32,
            index: (row.dropped() + index) as u32,
            name: self.name_id(looks.name),
            category: looks.category,
            unfinished: looks.unfinished,
            matches: matches(&looks),
        })
    }

    fn named(&self, frame: FrameId, pair: PairId) -> Appearance {
        let (name, category) =
            (Name::Function(self.scope.profile[frame].function), self.scope.category(pair));
        Appearance {
            name,
            category: category.0,
            hidden: self.scope.hides(category),
            unfinished: false,
        }
    }

    fn name_id(&mut self, name: Name) -> u32 {
        *self.name_ids.entry(name).or_insert_with(|| {
            let profile = self.scope.profile;
            self.names.push(match name {
                Name::Function(id) => profile[profile[id].name].into(),
                Name::Running(State::UNKNOWN_CPU) => "Running".into(),
                Name::Running(cpu) => format!("Running on CPU {cpu}"),
                Name::Text(text) => text.into(),
            });
            self.names.len() as u32 - 1
        })
    }
}

/// Whether two crowded pixels would be drawn as one band anyway.
fn joins(left: &Run, right: &Run, pixel: f64) -> bool {
    (left.category, left.matches) == (right.category, right.matches)
        && (length(&(left.time.end..right.time.start)) as f64) < pixel
}

pub fn length(time: &Range<Time>) -> Time {
    time.end.saturating_sub(time.start)
}
