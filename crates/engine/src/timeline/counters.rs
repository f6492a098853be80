//! A counter's values, by pixel.

use flamewatch_profile::Counter;
use flamewatch_protocol::CounterGraph;

use super::Axis;

pub fn graph(counter: &Counter, axis: &Axis) -> CounterGraph {
    let points = &counter.points;
    let mut next = points.partition_point(|point| point.time <= axis.range.start);
    let pixels = (0..axis.width).map(|x| {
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
