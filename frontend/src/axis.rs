//! The timeline's time axis: pixels, ticks, zooming and panning.

use std::ops::Range;

/// Nanoseconds across the whole width, at the closest zoom.
const SHORTEST: i64 = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Axis {
    pub range: Range<i64>,
    pub width: f64,
}

pub fn length(range: &Range<i64>) -> i64 {
    range.end.saturating_sub(range.start)
}

impl Axis {
    pub fn x(&self, time: i64) -> f64 {
        time.saturating_sub(self.range.start) as f64 / self.pixel()
    }

    pub fn time(&self, x: f64) -> i64 {
        self.range.start.saturating_add((x * self.pixel()).round() as i64)
    }

    /// Nanoseconds.
    pub fn pixel(&self) -> f64 {
        length(&self.range).max(1) as f64 / self.width.max(1.0)
    }

    /// A round step at least `spacing` pixels long, and its multiples from `origin` that are in view.
    pub fn ticks(&self, origin: i64, spacing: f64) -> (i64, impl Iterator<Item = i64>) {
        let least = (self.pixel() * spacing).ceil() as i64;
        let power = 10i64.pow(least.max(1).ilog10());
        let steps = [1, 2, 5].map(|factor| power.saturating_mul(factor));
        let step =
            steps.into_iter().find(|&step| step >= least).unwrap_or(power.saturating_mul(10));
        // A recording's first event comes a little after its zero, whose label still fits.
        let from = self.time(-3.0);
        let first = from.saturating_add(origin.saturating_sub(from).rem_euclid(step));
        let ticks = std::iter::successors(Some(first), move |tick| tick.checked_add(step));
        (step, ticks.take_while(|&tick| tick < self.range.end))
    }

    /// Keeps the time under `x` where it is. A `factor` below 1 zooms in.
    pub fn zoomed(&self, x: f64, factor: f64, limits: &Range<i64>) -> Range<i64> {
        let scaled = length(&self.range) as f64 * factor;
        let new_length = (if factor > 1.0 { scaled.ceil() } else { scaled } as i64).max(SHORTEST);
        let shift = (length(&self.range) - new_length) as f64 * x / self.width.max(1.0);
        within(self.range.start.saturating_add(shift.round() as i64), new_length, limits)
    }

    pub fn panned(&self, pixels: f64, limits: &Range<i64>) -> Range<i64> {
        within(self.time(pixels), length(&self.range), limits)
    }
}

/// A view with `time` in its middle half.
pub fn around(time: &Range<i64>, limits: &Range<i64>) -> Range<i64> {
    let margin = (length(time) / 2).max(SHORTEST);
    within(time.start.saturating_sub(margin), length(time).saturating_add(2 * margin), limits)
}

fn within(start: i64, wanted: i64, limits: &Range<i64>) -> Range<i64> {
    let length = wanted.min(length(limits));
    let start = start.min(limits.end.saturating_sub(length)).max(limits.start);
    start..start.saturating_add(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3_600_000_000_000;

    #[test]
    fn zooms_from_hours_to_nanoseconds_and_back() {
        let limits = HOUR..3 * HOUR;
        let mut axis = Axis { range: limits.clone(), width: 1000.0 };
        for _ in 0..200 {
            axis.range = axis.zoomed(250.0, 0.8, &limits);
        }
        assert_eq!(length(&axis.range), SHORTEST);
        assert!((axis.time(250.0) - (HOUR + HOUR / 2)).abs() < 100);
        for _ in 0..200 {
            axis.range = axis.zoomed(900.0, 1.25, &limits);
        }
        assert_eq!(axis.range, limits);
    }

    #[test]
    fn panning_stops_at_the_limits() {
        let axis = Axis { range: 100..200, width: 100.0 };
        assert_eq!(
            [-500.0, 30.0, 500.0].map(|x| axis.panned(x, &(0..300))),
            [0..100, 130..230, 200..300]
        );
    }

    #[test]
    fn ticks_count_from_the_origin() {
        let axis = Axis { range: 1030..1130, width: 400.0 };
        let (step, ticks) = axis.ticks(1003, 70.0);
        assert_eq!((step, ticks.collect::<Vec<_>>()), (20, vec![1043, 1063, 1083, 1103, 1123]));
    }

    #[test]
    fn a_tick_just_left_of_the_view_is_kept() {
        let first = |start| Axis { range: start..10_000, width: 1000.0 }.ticks(0, 70.0).1.next();
        assert_eq!([first(20), first(50)], [Some(0), Some(1000)]);
    }
}
