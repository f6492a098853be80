//! Turns context switches and wake-ups into each thread's states.
//!
//! A trace may be filtered or have gaps, so a state that no event explains is left blank.

use flamewatch_profile::{Builder, State, StateSlice, ThreadId, Time};
use hashbrown::HashMap;

#[derive(Default)]
pub(crate) struct Scheduler {
    events: Vec<(Time, Event)>,
    /// Of the kernel's last event of any kind. States that are still open end here.
    end: Option<Time>,
}

/// The idle task is no thread.
pub(crate) struct Switch {
    pub cpu: u16,
    /// Also `None` where the file leaves it to follow from the switch before.
    pub previous: Option<ThreadId>,
    /// `None` if the thread has exited.
    pub previous_state: Option<State>,
    pub next: Option<ThreadId>,
    /// Whether `previous` was left out.
    pub is_compact: bool,
}

enum Event {
    Switch(Switch),
    Wake(ThreadId),
}

impl Switch {
    /// From the kernel's bits. What lies above the low byte marks preemption.
    pub fn state_from_bits(bits: i64) -> Option<State> {
        match bits & 0xff {
            0 => Some(State::Runnable),
            bits if bits & 0x30 != 0 => None,
            bits if bits & 0x02 != 0 => Some(State::Uninterruptible),
            _ => Some(State::Blocked),
        }
    }
}

impl Scheduler {
    pub fn reach(&mut self, time: Time) {
        self.end = self.end.max(Some(time));
    }

    pub fn switch(&mut self, time: Time, switch: Switch) {
        self.events.push((time, Event::Switch(switch)));
    }

    pub fn wake(&mut self, time: Time, thread: ThreadId) {
        self.events.push((time, Event::Wake(thread)));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub(super) fn add_to(mut self, builder: &mut Builder) {
        self.events.sort_by_key(|&(time, _)| time);
        let Some(end) = self.events.last().and_then(|&(last, _)| self.end.max(Some(last))) else {
            return;
        };
        let open = vec![None; builder.profile().threads.len()];
        let mut states = States { builder, open };
        let mut on_cpu: HashMap<u16, Option<ThreadId>> = HashMap::new();
        for (time, event) in self.events {
            match event {
                Event::Switch(Switch { cpu, previous, previous_state, next, is_compact }) => {
                    let running = Some(State::Running { cpu });
                    let expected = on_cpu.insert(cpu, next).flatten();
                    let expected = expected.filter(|&thread| states.of(thread) == running);
                    let previous = if is_compact { expected } else { previous };
                    states.enter(expected.filter(|_| expected != previous), time, None);
                    states.enter(previous, time, previous_state);
                    states.enter(next, time, running);
                }
                Event::Wake(thread) => {
                    if !matches!(states.of(thread), Some(State::Running { .. } | State::Runnable)) {
                        states.enter(Some(thread), time, Some(State::Runnable));
                    }
                }
            }
        }
        for thread in (0..states.open.len()).map(ThreadId::new) {
            states.enter(Some(thread), end, None);
        }
    }
}

struct States<'a> {
    builder: &'a mut Builder,
    /// By thread.
    open: Vec<Option<(Time, State)>>,
}

impl States<'_> {
    fn of(&self, thread: ThreadId) -> Option<State> {
        self.open[thread.index()].map(|(_, state)| state)
    }

    fn enter(&mut self, thread: Option<ThreadId>, time: Time, state: Option<State>) {
        let Some(thread) = thread else { return };
        let ended = std::mem::replace(&mut self.open[thread.index()], state.map(|s| (time, s)));
        if let Some((start, state)) = ended
            && (start < time || matches!(state, State::Running { .. }))
        {
            self.builder.thread(thread).states.push(StateSlice { start, end: time, state });
        }
    }
}
