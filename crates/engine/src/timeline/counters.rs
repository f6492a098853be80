//! A counter's values, by pixel.

use flamewatch_profile::{Counter, Profile};
use flamewatch_protocol::CounterGraph;

use super::Axis;

pub fn graph(profile: &Profile, counter: &Counter, axis: &Axis) -> CounterGraph {
    let points = &counter.points;
    // The last value holds as long as its process shows signs of life, and never into the future.
    let threads = profile.threads.iter().filter(|thread| thread.process == counter.process);
    let life = threads.filter_map(|thread| thread.bounds()).map(|bounds| bounds.end).max();
    let life = life.or_else(|| Some(profile.bounds()?.end));
    let last = life.max(points.last().map(|point| point.time));
    let mut next = points.partition_point(|point| point.time <= axis.range.start);
    let pixels = (0..axis.width).map(|x| {
        last.filter(|&last| axis.time(x) <= last)?;
        // The value that holds as the pixel starts counts too.
        let from = next.saturating_sub(1);
        let end = axis.time(x + 1);
        if points.get(next).is_some_and(|point| point.time < end) {
            next = points.partition_point(|point| point.time < end);
        }
        let values = points.range(from..next).map(|point| (point.value, point.value));
        values.reduce(|(low, high), (value, _)| (low.min(value), high.max(value)))
    });
    CounterGraph { pixels: pixels.collect() }
}
