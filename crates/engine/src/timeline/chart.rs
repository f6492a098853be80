//! The stack chart: one thread's slices, and below them its stacks in time order.
//!
//! Neighbouring samples that share a node share its box. Of the samples in one pixel, the first
//! stands for all.

use std::ops::Range;

use flamewatch_profile::{Classifier, Lane, ThreadId, Time};
use flamewatch_protocol::{self as protocol, ChartWindow, EventRef, Flame, FlameBox, NodeKey};
use hashbrown::HashMap;

use super::graph::Scale;
use super::runs::{Runs, length};
use super::{Axis, skip_rows};
use crate::calls::labels;
use crate::calls::nodes::{CallNodes, DROPPED};
use crate::scope::Scope;

pub fn stack_chart(
    scope: &Scope,
    classifier: &Classifier,
    nodes: &CallNodes,
    window: &ChartWindow,
) -> Flame {
    let (profile, thread) = (scope.profile, ThreadId(window.thread));
    let Some(range) = scope
        .filter
        .range
        .clone()
        .or(profile.bounds())
        .filter(|_| thread.index() < profile.threads.len())
    else {
        return Flame::default();
    };
    let axis = Axis::new(&range, window.width);
    let mut chart = Chart {
        scope,
        axis: &axis,
        rows: window.depth,
        flame: Flame::default(),
        labels: HashMap::new(),
    };
    chart.add(NodeKey::Thread(thread.0), &axis.range, FlameBox::default());
    chart.add_slices(classifier, thread);
    chart.add_stacks(classifier, nodes, thread);
    let mut flame = chart.flame;
    flame.matched = scope.search.is_active().then_some(0.0);
    flame.boxes.truncate(if flame.boxes.len() > 1 { usize::MAX } else { 0 });
    flame
}

struct Chart<'a> {
    scope: &'a Scope<'a>,
    axis: &'a Axis,
    rows: u32,
    flame: Flame,
    labels: HashMap<NodeKey, u32>,
}

impl Chart<'_> {
    fn add_slices(&mut self, classifier: &Classifier, thread: ThreadId) {
        let (profile, mut depth) = (self.scope.profile, 1);
        let mut runs = Runs::new(self.scope, classifier, self.axis);
        for (index, row) in (0..).zip(profile[thread].rows(Lane::User)) {
            let runs = runs.of(row);
            if depth >= self.rows {
                self.flame.deeper |= !runs.is_empty();
                return;
            }
            for run in &runs {
                let function =
                    profile[profile[row[run.index as usize - row.dropped()].stack].frame].function;
                let looks = FlameBox { depth, category: run.category, ..FlameBox::default() };
                let place = self.add(NodeKey::Function(function.0), &run.time, looks);
                self.flame.events.push((
                    place,
                    EventRef {
                        thread: thread.0,
                        row: Some((protocol::Lane::User, index)),
                        index: run.index,
                    },
                ));
            }
            depth += u32::from(!runs.is_empty());
        }
    }

    fn add_stacks(&mut self, classifier: &Classifier, nodes: &CallNodes, thread: ThreadId) {
        let (scope, axis) = (self.scope, self.axis);
        let Some(metric) = scope.sample_metric() else { return };
        let (samples, scale) = (&scope.profile[thread].samples, Scale::new(scope.profile, metric));
        // An empty row parts the stacks from the slices.
        let top =
            self.flame.boxes.last().map_or(0, |last| last.depth + u32::from(last.depth > 0)) + 1;
        // The boxes of the last sample, outermost first: node, box, start.
        let mut open: Vec<(u32, u32, Time)> = Vec::new();
        let (mut path, mut reached) = (Vec::new(), Time::MIN);
        let mut spans = scope.spans(thread).into_iter().map(|span| samples.rows_in(&span));
        let mut rows = 0..0;
        loop {
            rows.start = skip_rows(rows.clone(), |row| samples.times().at(row) <= reached);
            let Some(row) = rows.next() else {
                let Some(next) = spans.next() else { return };
                rows = next;
                continue;
            };
            let (time, stack) = (samples.times().at(row), samples.stacks().at(row));
            let (leaf, pair) = (nodes.of_stack[stack.index()], classifier.of_stack(stack));
            let counts = samples.weights(metric).get(row) > 0 && leaf != DROPPED;
            if !counts || !scope.shows(pair) || !scope.accepts(samples.tags().get(row)) {
                continue;
            }
            let category = scope.category(pair);
            let span = scale.span(samples.weights(metric).get(row));
            let mut start = time.saturating_sub(span);
            // Sample times jitter, so a small gap is no pause in the work.
            if start.saturating_sub(reached)
                < scale.interval.saturating_mul(2).max(axis.pixel as Time)
            {
                start = reached;
            } else {
                open.clear();
            }
            reached = time.max(start.saturating_add(axis.pixel as Time).min(axis.range.end));
            path.clear();
            path.extend(
                std::iter::successors(Some(leaf), |&node| Some(nodes.nodes[node as usize].parent))
                    .take_while(|&node| node != 0),
            );
            path.reverse();
            let room = self.rows.saturating_sub(top) as usize;
            self.flame.deeper |= path.len() > room;
            path.truncate(room);
            open.truncate(
                open.iter().zip(&path).take_while(|((open, ..), node)| open == *node).count(),
            );
            open.iter().for_each(|&(_, place, start)| self.stretch(place, &(start..reached)));
            for (depth, &id) in path.iter().enumerate().skip(open.len()) {
                let (node, parent) =
                    (nodes.nodes[id as usize], open.last().map_or(0, |&(_, place, _)| place));
                let category = if id == leaf { category } else { scope.category(node.category) };
                let counted = path.get(depth + usize::from(node.key.is_box()));
                let looks = FlameBox {
                    parent,
                    depth: top + open.len() as u32,
                    category: category.0,
                    inlined: node.inlined,
                    folded: counted.map_or(0, |&id| nodes.nodes[id as usize].folded),
                    ..FlameBox::default()
                };
                open.push((id, self.add(node.key, &(start..reached), looks), start));
            }
        }
    }

    fn add(&mut self, key: NodeKey, time: &Range<Time>, looks: FlameBox) -> u32 {
        let label =
            labels::place_in(&mut self.flame.labels, &mut self.labels, self.scope.profile, key);
        self.flame.boxes.push(FlameBox {
            label: Some(label),
            matches: self.scope.search.matches_node(key),
            ..looks
        });
        let place = self.flame.boxes.len() as u32 - 1;
        self.stretch(place, time);
        place
    }

    fn stretch(&mut self, place: u32, time: &Range<Time>) {
        let width = self.axis.width as f64;
        let [left, right] = [time.start, time.end].map(|time| self.axis.x(time).clamp(0.0, width));
        let flame_box = &mut self.flame.boxes[place as usize];
        (flame_box.x, flame_box.width) =
            ((left / width) as f32, ((right - left).max(1.0) / width) as f32);
        flame_box.total = length(time) as f64;
    }
}
