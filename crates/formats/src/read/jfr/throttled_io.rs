//! Estimates the reads and writes that the JVM dropped. Since JDK 25 it keeps only so many a second,
//! and does not count the others.
//!
//! A thread that waits for I/O is in native code, where it is sampled. So a native sample inside a
//! read or a write that no event covers stands for dropped ones.

use flamewatch_profile::{Builder, FunctionId, Profile, StackId, Time};
use hashbrown::HashMap;

use super::samples::{IO_WAIT, Sample};
use super::settings::Settings;

struct Kind {
    event: &'static str,
    /// Part of the names of the methods that are timed, in lower case.
    verb: &'static str,
    /// The classes of those methods.
    classes: &'static [&'static str],
}

const SOCKETS: &[&str] = &[
    "java.net.Socket$SocketInputStream",
    "java.net.Socket$SocketOutputStream",
    "sun.nio.ch.SocketChannelImpl",
    "sun.nio.ch.SocketInputStream",
    "sun.nio.ch.SocketOutputStream",
];
const FILES: &[&str] = &[
    "java.io.FileInputStream",
    "java.io.FileOutputStream",
    "java.io.RandomAccessFile",
    "sun.nio.ch.FileChannelImpl",
];
/// The JVM leaves these out of an event's stack, as it does the timed classes.
const WRAPPERS: [&str; 4] = [
    "java.io.InputStream",
    "java.io.OutputStream",
    "sun.nio.ch.ChannelInputStream",
    "sun.nio.ch.ChannelOutputStream",
];
const KINDS: [Kind; 4] = [
    Kind { event: "jdk.SocketRead", verb: "read", classes: SOCKETS },
    Kind { event: "jdk.SocketWrite", verb: "write", classes: SOCKETS },
    Kind { event: "jdk.FileRead", verb: "read", classes: FILES },
    Kind { event: "jdk.FileWrite", verb: "write", classes: FILES },
];

/// The throttle lets a fifth of a second's events through in each window of this length.
const WINDOW: Time = 200_000_000;

#[derive(Default)]
pub(super) struct ThrottledIo {
    /// By kind: the index of a thread, an end and a start.
    events: [Vec<(usize, Time, Time)>; KINDS.len()],
    /// With the Java id of the thread.
    native_samples: Vec<(Sample, i64)>,
}

impl ThrottledIo {
    pub fn add_event(&mut self, name: &str, start: Time, sample: Sample) {
        if let Some(kind) = KINDS.iter().position(|kind| kind.event == name) {
            self.events[kind].push((sample.thread.index(), sample.time, start));
        }
    }

    pub fn add_native_sample(&mut self, sample: Sample, java_id: i64) {
        self.native_samples.push((sample, java_id));
    }

    pub fn finish(mut self, builder: &mut Builder, settings: &Settings) {
        self.native_samples.sort_by_key(|(sample, _)| sample.time);
        let period = settings.period("jdk.NativeMethodSample");
        let weights =
            period.map(|period| weights(&self.native_samples, period)).unwrap_or_default();
        for (kind, events) in KINDS.iter().zip(&mut self.events) {
            if !settings.throttle(kind.event).is_some_and(|rate| reaches(events, rate)) {
                continue;
            }
            builder.warn("throttled_events", 1, || {
                format!(
                    "The JVM's throttle dropped I/O events, so part of io_wait is estimated from \
                     native samples. Record with {}#throttle=off to keep them all.",
                    kind.event
                )
            });
            events.sort_unstable();
            let callers = kind.callers(builder.profile());
            for (&(sample, _), &weight) in self.native_samples.iter().zip(&weights) {
                let Some(stack) = callers[sample.stack.index()] else { continue };
                let (thread, time) = (sample.thread.index(), sample.time);
                let next = events.get(events.partition_point(|it| (it.0, it.1) < (thread, time)));
                if !next.is_some_and(|&(other, _, start)| other == thread && start <= time) {
                    Sample { stack, ..sample }.push(builder, [(IO_WAIT, weight)]);
                }
            }
        }
    }
}

/// Whether some window is full.
fn reaches(events: &[(usize, Time, Time)], per_second: f64) -> bool {
    let quota = (per_second * WINDOW as f64 / 1e9).max(1.0) as usize;
    let mut ends = Vec::from_iter(events.iter().map(|&(_, end, _)| end));
    ends.sort_unstable();
    ends.windows(quota).any(|ends| ends[quota - 1] - ends[0] <= WINDOW)
}

/// The time that each sample stands for. In each period the JVM samples one thread in native code,
/// and it goes round them in the order of their ids. So a sample stands for a round. That is taken
/// from the round before, since its own is longer for having it in it.
fn weights(samples: &[(Sample, i64)], period: Time) -> Vec<Time> {
    let (mut weights, mut previous_round, mut round) = (Vec::new(), period, period);
    for (index, &(sample, id)) in samples.iter().enumerate() {
        let (before, id_before) = samples[index.saturating_sub(1)];
        let gap = sample.time - before.time;
        // A period with no sample was a round of its own. But where many threads are in native
        // code, such a gap only means that the sampler was late.
        let late = previous_round.saturating_add(round).max(period.saturating_mul(2));
        if gap == 0 || gap >= late {
            (previous_round, round) = (period, period);
        } else if id <= id_before {
            (previous_round, round) = (round, gap);
        } else {
            round = round.saturating_add(gap);
        }
        weights.push(previous_round);
    }
    weights
}

impl Kind {
    /// By stack: if it is inside a timed method, the stack that an event would have.
    fn callers(&self, profile: &Profile) -> Vec<Option<StackId>> {
        let mut roles: HashMap<FunctionId, (bool, bool)> = HashMap::new();
        let (mut callers, mut outside) = (vec![None], vec![StackId::ROOT]);
        for (index, stack) in profile.stacks.iter().enumerate().skip(1) {
            let function = profile[stack.frame].function;
            let (is_timed, is_hidden) = *roles.entry(function).or_insert_with(|| {
                let name = &profile[profile[function].name];
                let (class, method) = name.rsplit_once('.').unwrap_or_default();
                let is_own = self.classes.contains(&class);
                let is_timed = is_own && method.to_ascii_lowercase().contains(self.verb);
                (is_timed, is_own || WRAPPERS.contains(&class))
            });
            let parent = stack.parent.index();
            outside.push(if is_hidden { outside[parent] } else { StackId::new(index) });
            callers.push(callers[parent].or(is_timed.then_some(outside[index])));
        }
        callers
    }
}
