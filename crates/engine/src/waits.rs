//! Joins waits to their causes, by the lock that both name in their tag `waits-on`.

use std::cmp::Reverse;
use std::ops::Range;

use flamewatch_profile::*;
use flamewatch_protocol::{Party, StackLine, WaitDetails, WaitInfo, WaitRef, Waits};
use hashbrown::{HashMap, HashSet};

use crate::findings::evidence::threads_named;
use crate::findings::sites::{MOST_CALLEES, Sites, heaviest};
use crate::scope::Scope;

const MOST_FRAMES: usize = 64;
const NEAREST_STATES: usize = 4;
const MOST_TARGETS: u32 = 1000;
/// No two rows have the same time, so those of a wait's end may come this much after it.
const ROW_DELAY: Time = 1000;
/// The recorder writes the time of uncaught waits in lumps that are longer than this.
const LUMP: Time = 300_000_000;

#[derive(Clone, Copy)]
pub struct Row {
    /// Empty if it is not known.
    pub target: StringId,
    pub thread: ThreadId,
    pub stack: StackId,
    pub weight: Time,
}

pub struct Joiner<'a> {
    pub scope: &'a Scope<'a>,
    pub classifier: &'a Classifier,
    pub sites: &'a Sites<'a>,
}

impl Joiner<'_> {
    /// The selection's waiting, by what it waits on.
    pub fn by_target(&self, most: u32) -> Waits {
        let scope = self.scope;
        let mut rows = self.waiting(&scope.threads, &scope.range());
        let total = sum(&rows);
        rows.retain(|row| row.target != StringId::EMPTY);
        rows.sort_by_key(|row| row.target);
        let mut groups = Vec::from_iter(rows.chunk_by(|a, b| a.target == b.target));
        groups.sort_by_cached_key(|rows| Reverse(sum(rows)));
        let caused = self.caused(&scope.range());
        let listed = groups.iter().take(most.min(MOST_TARGETS) as usize);
        let targets = listed.filter_map(|rows| self.join(rows, &caused)).collect();
        Waits { total, target_count: groups.len() as u32, targets }
    }

    pub fn details(&self, WaitRef { thread, time }: WaitRef) -> Option<WaitDetails> {
        let (profile, id) = (self.scope.profile, ThreadId(thread));
        let thread = profile.threads.get(id.index())?;
        let time = wait_at(thread, time)?;
        let during = time.start.saturating_add(1)..time.end.saturating_add(ROW_DELAY);
        let samples = &thread.samples;
        let weights = profile.metric_named("blocked").map(|metric| samples.weights(metric));
        let is_its_own = |&row: &usize| {
            let (written, weight) = (samples.times().at(row), weights.map_or(0, |it| it.get(row)));
            let longest = written.saturating_sub(time.start).saturating_add(ROW_DELAY).max(LUMP);
            (1..=longest).contains(&weight)
        };
        let wait = samples.rows_in(&during).find(is_its_own).and_then(|row| {
            let target = profile.wait_target(samples.tags().get(row)).unwrap_or(StringId::EMPTY);
            let (stack, weight) = (samples.stacks().at(row), time.end.saturating_sub(time.start));
            self.join(&[Row { target, thread: id, stack, weight }], &self.caused(&during))
        });
        let wait = wait.filter(|wait| !wait.waiters.function.is_empty() || !wait.target.is_empty());
        Some(WaitDetails { time: Some(time), thread: thread.label(), wait })
    }

    /// The lock that these threads wait for most in this function, and who holds it.
    pub fn lock_in(
        &self,
        function: FunctionId,
        threads: &[ThreadId],
        range: &Range<Time>,
    ) -> Option<WaitInfo> {
        let mut rows = self.waiting(threads, range);
        rows.retain(|row| {
            self.sites.function(row.stack) == Some(function) && self.is_lock(row.stack)
        });
        let (target, _) = heaviest(rows.iter().map(|row| (row.target, row.weight)))?;
        rows.retain(|row| row.target == target);
        self.join(&rows, &self.caused(range))
    }

    pub fn waiting(&self, threads: &[ThreadId], range: &Range<Time>) -> Vec<Row> {
        self.rows("blocked", threads, range, |tags| self.scope.accepts(tags))
    }

    /// By any thread, selected or not.
    pub fn caused(&self, range: &Range<Time>) -> Vec<Row> {
        let threads = Vec::from_iter((0..self.scope.profile.threads.len()).map(ThreadId::new));
        self.rows(Metric::CAUSED, &threads, range, |_| true)
    }

    /// All of `waiting` have the same target.
    pub fn join(&self, waiting: &[Row], caused: &[Row]) -> Option<WaitInfo> {
        let (profile, target) = (self.scope.profile, waiting.first()?.target);
        // Two processes can each have a lock of one name.
        let processes: HashSet<_> = waiting.iter().map(|row| profile[row.thread].process).collect();
        let is_cause = |row: &&Row| {
            row.target == target
                && target != StringId::EMPTY
                && processes.contains(&profile[row.thread].process)
        };
        let (stack, _) = heaviest(waiting.iter().map(|row| (row.stack, row.weight)))?;
        Some(WaitInfo {
            target: profile[target].into(),
            is_lock: self.is_lock(stack),
            waiters: self.party(waiting.to_vec())?,
            holders: self.party(caused.iter().filter(is_cause).copied().collect()),
        })
    }

    fn is_lock(&self, stack: StackId) -> bool {
        self.scope.category(self.classifier.of_stack(stack)) == Category::Locks.into()
    }

    fn rows(
        &self,
        metric: &str,
        threads: &[ThreadId],
        range: &Range<Time>,
        accepts: impl Fn(TagsId) -> bool,
    ) -> Vec<Row> {
        let profile = self.scope.profile;
        let Some(metric) = profile.metric_named(metric) else { return Vec::new() };
        let mut sums: HashMap<_, Time> = HashMap::new();
        for &thread in threads.iter().take_while(|_| !self.scope.is_cancelled()) {
            let samples = &profile[thread].samples;
            let weights = samples.weights(metric);
            if matches!(weights, SparseColumn::Uniform { value: 0, .. }) {
                continue;
            }
            for row in samples.rows_in(range).filter(|&row| weights.get(row) > 0) {
                let key = (thread, samples.stacks().at(row), samples.tags().get(row));
                let sum = sums.entry(key).or_default();
                *sum = sum.saturating_add(weights.get(row));
            }
        }
        let row = |((thread, stack, tags), weight)| {
            let target = profile.wait_target(tags).unwrap_or(StringId::EMPTY);
            accepts(tags).then_some(Row { target, thread, stack, weight })
        };
        sums.into_iter().filter_map(row).collect()
    }

    fn party(&self, mut rows: Vec<Row>) -> Option<Party> {
        let (profile, weight) = (self.scope.profile, sum(&rows));
        let site = |row: &Row| self.sites.function(row.stack);
        let (function, function_weight) = heaviest(rows.iter().map(|row| (site(row), row.weight)))?;
        rows.retain(|row| site(row) == function);
        let (stack, _) = heaviest(rows.iter().map(|row| (row.stack, row.weight)))?;
        rows.sort_by_key(|row| row.thread);
        let mut by_thread = Vec::from_iter(rows.chunk_by(|a, b| a.thread == b.thread));
        by_thread.sort_by_cached_key(|rows| Reverse(sum(rows)));
        let threads = Vec::from_iter(by_thread.iter().map(|rows| rows[0].thread));
        Some(Party {
            weight,
            function: function.map_or("", |it| &profile[profile[it].name]).into(),
            function_weight,
            name: threads_named(profile, &threads),
            threads: threads.iter().map(|thread| thread.0).collect(),
            stack: self.lines(stack, function),
        })
    }

    fn lines(&self, stack: StackId, site: Option<FunctionId>) -> Vec<StackLine> {
        let profile = self.scope.profile;
        let frames = || profile.frames_of(stack).map(|frame| &profile[frame]);
        let depth = frames().take(MOST_CALLEES).position(|frame| Some(frame.function) == site);
        let line = |frame: &Frame| {
            let function = &profile[frame.function];
            let place = match (crate::names::file_name(&profile[function.file]), frame.line) {
                ("", _) => function.library.map_or("", |it| &profile[it].name).into(),
                (file, 0) => file.into(),
                (file, line) => format!("{file}:{line}"),
            };
            let is_foreign = self.sites.rules.all()[frame.function.index()].is_some();
            StackLine { name: profile[function.name].into(), place, is_foreign }
        };
        frames().skip(depth.unwrap_or(0).saturating_sub(1)).take(MOST_FRAMES).map(line).collect()
    }
}

/// A recording draws a long wait in several slices.
fn wait_at(thread: &Thread, time: Time) -> Option<Range<Time>> {
    let states = &thread.states;
    let is_wait = |it: &&StateSlice| matches!(it.state, State::Blocked | State::Uninterruptible);
    // In a pixel of the timeline, waits lie among other states.
    let first = states.partition_point(|slice| slice.end <= time);
    let index =
        (first..states.len()).take(NEAREST_STATES).find(|&index| is_wait(&&states[index]))?;
    let slice = &states[index];
    let mut wait = slice.start..slice.end;
    for slice in (0..index).rev().map(|index| &states[index]).take_while(is_wait) {
        wait.start = if slice.end == wait.start { slice.start } else { break };
    }
    for slice in states.range(index + 1..states.len()).take_while(is_wait) {
        wait.end = if slice.start == wait.end { slice.end } else { break };
    }
    Some(wait)
}

fn sum(rows: &[Row]) -> Time {
    rows.iter().fold(0, |sum, row| sum.saturating_add(row.weight))
}
