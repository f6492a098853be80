//! The profile under construction, and its clock.

use std::f64::consts::GOLDEN_RATIO;

use flamewatch_profile::{
    Builder, Column, Frame, FrameId, FunctionKind, Metric, MetricId, Profile, StackId, StateSlice,
    ThreadId, Time,
};
use hashbrown::HashMap;

use crate::ledger::Place;
use crate::{Options, Timing, Trouble};

/// Every snapshot copies them, and a program can pause itself without end.
const MOST_PAUSES: usize = 10_000;
const MOST_FRACTIONS: usize = 1 << 16;

pub(crate) struct Rows {
    pub builder: Builder,
    /// The times of the rows that are kept, over all threads, by [`Ring`]. A row is one entry for
    /// each sample that it counts. No two rows have the same time.
    pub entry_times: Column<Time>,
    pub extra_times: Column<Time>,
    last_row: Option<Time>,
    pub timing: Timing,
    /// The period of fine samples, while they come.
    pub fine_period: Option<Time>,
    /// Samples were lost up to this time, so a missing one says nothing of the kernel.
    pub lost_until: Time,
    /// By stack, the CPU time in rows that is not counted in whole samples yet.
    uncounted: HashMap<StackId, Time>,
    /// The threads' leftovers are being written. As samples, they would push real ones out.
    pub is_closing_ring: bool,
    /// All samples so far, and those of them in a hidden kernel that are not in a warning yet.
    samples: i64,
    pub unreported_in_kernel: i64,
    /// Waits of one length were caught in different places, so their shares rest on the reads.
    pub has_mixed_waits: bool,
    /// Never goes back, so rows are in order even if an event comes late.
    clock: Time,
    paused: bool,
    /// How many frames the last snapshot had.
    published_frames: usize,
    /// For the fields of [`Weights`], in order. `None` is a metric that this recording lacks.
    metrics: [Option<MetricId>; 6],
}

/// The name of a made-up frame.
pub(crate) type Label = (&'static str, FunctionKind);

/// Whether a row that counts no sample still counts toward the size of a ring.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ring {
    Entry,
    /// It only closes an account. Thousands can come at once, as when a pool of threads is paused.
    Extra,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Weights {
    pub samples: i64,
    pub cpu: Time,
    pub blocked: Time,
    pub wall: Time,
    pub events: i64,
    pub caused: Time,
}

impl Rows {
    pub fn new(options: &Options) -> Self {
        let mut builder = Builder::default();
        builder.meta().clone_from(&options.meta);
        let (timing, origin) = (options.timing.unwrap_or_default(), options.meta.origin);
        let metrics = [
            (options.is_live(), Metric::SAMPLES, Metric::SAMPLES),
            (options.is_live(), "cpu", Metric::NANOSECONDS),
            (timing.states, "blocked", Metric::NANOSECONDS),
            (timing.states, "wall", Metric::NANOSECONDS),
            (timing.event.is_some(), timing.event.unwrap_or_default(), "events"),
            (timing.states, Metric::CAUSED, Metric::NANOSECONDS),
        ]
        .map(|(wanted, name, unit)| wanted.then(|| builder.metric(name, unit)));
        let paused = options.starts_paused;
        builder.paused().extend(paused.then_some(origin..origin));
        if let Some(event) = metrics[4] {
            builder.meta().default_metric = event;
        }
        Self {
            builder,
            entry_times: Column::default(),
            extra_times: Column::default(),
            last_row: None,
            timing,
            fine_period: None,
            lost_until: Time::MIN,
            uncounted: HashMap::new(),
            is_closing_ring: false,
            samples: 0,
            unreported_in_kernel: 0,
            has_mixed_waits: false,
            clock: origin,
            paused,
            published_frames: 0,
            metrics,
        }
    }

    /// Whether time that got no sample was spent in the kernel.
    pub fn hides_kernel(&self) -> bool {
        self.timing.kernel_hidden && self.timing.timed_samples && self.clock > self.lost_until
    }

    /// The warning starts once the hidden kernel holds a fifth of the samples.
    pub fn warn_of_hidden_kernel(&mut self) {
        let (trouble, count) = (Trouble::HiddenKernelCallers, self.unreported_in_kernel);
        if (count >= 100 && count * 5 >= self.samples) || trouble.is_reported(&self.builder) {
            trouble
                .report(&mut self.builder, std::mem::take(&mut self.unreported_in_kernel) as u64);
        }
    }

    /// How many samples this CPU time is worth. Each stack carries its own fraction over, since a
    /// shared one would fall in step with a program that repeats itself.
    pub fn samples_in(&mut self, stack: StackId, cpu: Time) -> i64 {
        if !self.timing.timed_samples || self.is_closing_ring {
            return 0;
        }
        if self.uncounted.len() == MOST_FRACTIONS {
            self.uncounted.clear();
        }
        // Evenly spread starts make rounding fair to stacks that have less than one sample.
        let (interval, start) =
            (self.timing.interval, 0.5 + self.uncounted.len() as f64 * GOLDEN_RATIO);
        let left = self.uncounted.entry(stack).or_insert((start.fract() * interval as f64) as Time);
        let time = *left + cpu;
        *left = time % interval;
        time / interval
    }

    pub fn now(&self) -> Time {
        self.clock
    }

    pub fn advance(&mut self, time: Time) {
        self.clock = self.clock.max(time);
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    pub fn pause(&mut self) {
        // A sample may have this very time.
        self.clock += 1;
        if self.builder.paused().len() == MOST_PAUSES {
            self.builder.paused().drain(..MOST_PAUSES / 2);
        }
        self.builder.paused().push(self.clock..self.clock);
        self.paused = true;
    }

    pub fn resume(&mut self) {
        self.extend_pause();
        self.paused = false;
    }

    pub fn snapshot(&mut self) -> Profile {
        self.extend_pause();
        self.builder.meta().end = Some(self.clock);
        self.published_frames = self.builder.profile().frames.len();
        self.builder.snapshot()
    }

    /// Readers of snapshots start afresh only if they have seen the old name.
    pub fn rename_frame(&mut self, id: FrameId, frame: Frame) {
        if id.index() < self.published_frames {
            self.builder.rename_frame(id, frame);
        } else {
            self.builder.replace_new_frame(id, frame);
        }
    }

    pub fn push_sample(
        &mut self,
        thread: ThreadId,
        (stack, tags): Place,
        weights: Weights,
        ring: Ring,
    ) {
        if self.last_row == Some(self.clock) {
            self.clock += 1;
        }
        self.last_row = Some(self.clock);
        let Weights { samples, cpu, blocked, wall, events, caused } = weights;
        self.samples += samples;
        let (mut given, mut count) = ([(MetricId::default(), 0); 6], 0);
        for (metric, weight) in
            self.metrics.into_iter().zip([samples, cpu, blocked, wall, events, caused])
        {
            if let Some(metric) = metric {
                given[count] = (metric, weight);
                count += 1;
            }
        }
        self.builder.thread(thread).samples.push(self.clock, stack, &given[..count], tags);
        match ring {
            _ if samples > 0 => (0..samples).for_each(|_| self.entry_times.push(self.clock)),
            Ring::Entry => self.entry_times.push(self.clock),
            Ring::Extra => self.extra_times.push(self.clock),
        }
    }

    /// One made-up frame, below a thread's labels.
    pub fn label(&mut self, (root, tags): Place, (name, kind): Label) -> Place {
        let frame = self.builder.named_frame(name, kind, None);
        (self.builder.stack(root, frame), tags)
    }

    pub fn push_state(&mut self, thread: ThreadId, slice: StateSlice) {
        self.builder.thread(thread).states.push(slice);
    }

    fn extend_pause(&mut self) {
        if let Some(span) = self.builder.paused().last_mut().filter(|_| self.paused) {
            span.end = self.clock;
        }
    }
}
