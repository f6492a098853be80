//! Turns what the ticks see of a thread into states whose totals are true.
//!
//! On a busy machine, the tracer and a thread with short waits often wake together, so too many
//! ticks find that thread runnable. The scheduler's own accounts show by how much, and that time is
//! given back: the first tick of a later run still counts as blocked.

use flamewatch_profile::Time;

use super::threads::Progress;

/// In intervals. Little is carried over, so that it is given back near where it was taken.
const MOST_EXCESS: Time = 4;
/// Chance goes both ways, and must be able to cancel out.
const MOST_SHORTFALL: Time = 64;

#[derive(Default)]
pub(super) struct ShownState {
    running_since: Option<Time>,
    /// The thread's time on a CPU and in its queue when it was last seen asleep.
    awake: Option<Time>,
    /// How much more than that it has been shown as running.
    excess: Time,
    has_given_back: bool,
}

impl ShownState {
    /// For a tick at which the thread is runnable. Says whether it now starts to show as running.
    pub fn wakes(&mut self, time: Time, interval: Time) -> bool {
        if self.running_since.is_some() {
            return false;
        }
        self.has_given_back = self.excess >= interval && !self.has_given_back;
        self.running_since = (!self.has_given_back).then_some(time);
        !self.has_given_back
    }

    /// For a tick at which it is asleep, and its accounts therefore exact. Says whether it was shown
    /// as running.
    pub fn sleeps(&mut self, time: Time, progress: Progress, interval: Time) -> bool {
        let (since, awake) = (self.running_since.take(), progress.cpu_time + progress.delay);
        // A kernel without `schedstat` counts no turns, and no time in the queue.
        if let Some(before) = self.awake.replace(awake).filter(|_| progress.turns > 0) {
            let excess = self.excess + since.map_or(0, |since| time - since) - (awake - before);
            self.excess = excess.clamp(-MOST_SHORTFALL * interval, MOST_EXCESS * interval);
        }
        self.has_given_back = false;
        since.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 3,000 ticks of which every third finds the thread runnable, how many show it as running.
    fn shown(awake_percent: Time) -> usize {
        let mut state = ShownState::default();
        let is_shown = |tick: &Time| {
            let progress = Progress { cpu_time: 0, delay: tick * awake_percent, turns: 1 };
            if tick % 3 == 0 {
                return state.wakes(100 * tick, 100);
            }
            state.sleeps(100 * tick, progress, 100);
            false
        };
        (1..=3000).filter(is_shown).count()
    }

    #[test]
    fn running_time_is_held_to_the_schedulers_accounts() {
        assert_eq!([shown(10) / 10, shown(20) / 10, shown(40) / 10], [30, 60, 100]);
    }
}
