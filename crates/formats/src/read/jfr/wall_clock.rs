//! async-profiler's wall-clock samples, which it takes of every thread, asleep or not.

use flamewatch_profile::{Builder, State, StateSlice, ThreadId, Time};

use super::samples::{BLOCKED, CPU, SAMPLES, Sample, WALL};
use super::settings::Settings;
use crate::input::time;

/// One event stands for up to 1,000 samples of a sleep. A row for each would cost too much, and a
/// single row would put the whole sleep in or out of a selection.
const MOST_ROWS: i64 = 64;

#[derive(Default)]
pub(super) struct WallClock {
    /// With the interval that each was sampled at.
    states: Vec<(ThreadId, StateSlice, Time)>,
}

impl WallClock {
    /// `first` is the earliest of `count` equal samples. `None` if that makes no sense.
    pub fn add(
        &mut self,
        builder: &mut Builder,
        settings: &Settings,
        first: Sample,
        count: i64,
        is_asleep: bool,
    ) -> Option<()> {
        let interval = settings.wall_interval.unwrap_or(Settings::DEFAULT_WALL_INTERVAL);
        let end = time::add(first.time, count.checked_mul(interval).filter(|_| count > 0)?)?;
        // Beside a CPU sampler, these would count a running thread twice.
        let is_work = i64::from(!is_asleep && !settings.has_cpu_sampler);
        let rows = count.min(MOST_ROWS);
        for row in 0..rows {
            let (before, through) = (count * row / rows, count * (row + 1) / rows);
            let (samples, time) = (through - before, (through - before) * interval);
            let weights = [
                (SAMPLES, is_work * samples),
                (CPU, is_work * time),
                (WALL, time),
                (BLOCKED, i64::from(is_asleep) * time),
            ];
            Sample { time: first.time + (through - 1) * interval, ..first }.push(builder, weights);
        }
        let state =
            if is_asleep { State::Blocked } else { State::Running { cpu: State::UNKNOWN_CPU } };
        self.states.push((first.thread, StateSlice { start: first.time, end, state }, interval));
        Some(())
    }

    /// A state lasts until the thread's next sample, unless one is missing in between.
    pub fn finish(mut self, builder: &mut Builder) {
        self.states.sort_by_key(|(thread, slice, _)| (thread.index(), slice.start));
        for states in self.states.chunk_by(|a, b| a.0 == b.0) {
            let (thread, mut open, _) = states[0];
            for &(_, next, interval) in &states[1..] {
                let is_adjacent = next.start - open.end < interval;
                if is_adjacent && next.state == open.state {
                    open.end = next.end;
                    continue;
                }
                let end = if is_adjacent { next.start } else { open.end };
                builder.thread(thread).states.push(StateSlice { end, ..open });
                open = next;
            }
            builder.thread(thread).states.push(open);
        }
    }
}
