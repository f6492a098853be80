//! Settings resolved against the machine and the target.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use flamewatch_assemble::{MemoryOptions, Options, Timing};
use flamewatch_profile::{Meta, Time};

use crate::linux::{Access, PerfEvent, descriptor_limit, machine, now, proc, wants_own_perf_map};
use crate::{Error, Feature, Limit, Sampler, Settings, Target};

const FINE_SAMPLES_PER_SAMPLE: Time = 10;
const SHORTEST_FINE_PERIOD: Time = 50_000;
/// One page fault in this many is sampled. A prime cannot fall in step with a buffer's size.
const FAULT_PERIOD: u32 = 61;

#[derive(Debug)]
pub(crate) struct Plan {
    /// With the interval, the sampler and the features filled in.
    pub settings: Settings,
    pub sampler: Sampler,
    pub interval: Time,
    pub event: &'static PerfEvent,
    /// The pids that were asked for, or the launched one.
    pub roots: Vec<u32>,
    pub launched: bool,
    /// The launched program gets the heap hook.
    pub samples_heap: bool,
    /// Node.js writes its perf map only because we asked, so we remove it.
    pub removes_perf_maps: bool,
    /// Why ptrace is used though nobody asked for it.
    pub fallback: Option<Limit>,
    pub command: Vec<String>,
}

impl Plan {
    pub fn new(target: &Target, mut settings: Settings) -> Result<Self, Error> {
        let event = PerfEvent::named(settings.event.as_deref())?;
        let access = Access::probe();
        let is_open = settings.sampler.is_none() && event.is_clock();
        let crowd = match target {
            Target::Attach(pids) if is_open && access.may_fall_back() => descriptor_limit(pids),
            _ => None,
        };
        let best = if crowd.is_some() { Some(Sampler::Ptrace) } else { access.best_sampler() };
        let sampler = settings.sampler.or(best).unwrap_or(Sampler::Perf);
        access.check_sampler(sampler)?;
        access.check_event(event, sampler)?;
        let fallback = access.perf_limit().or(crowd).filter(|_| settings.sampler.is_none());
        settings.features = Some(choose_features(&settings, &access, sampler)?);
        settings.sampler = Some(sampler);
        check_wakers(&settings, fallback.as_ref())?;
        let usual = Duration::from_millis(if sampler == Sampler::Perf { 1 } else { 5 });
        let interval = nanoseconds(*settings.interval.get_or_insert(usual));

        let (roots, command) = match target {
            Target::Launch(launch) => {
                let words = launch.command.iter().map(|word| word.to_string_lossy().into());
                (Vec::new(), words.collect())
            }
            Target::Attach(pids) => {
                let Some(&first) = pids.first() else {
                    return Err(Error::Setting("No process was named. Give a pid.".into()));
                };
                pids.iter().try_for_each(|&pid| access.check_process(pid, sampler))?;
                (pids.clone(), proc::command_line(first))
            }
        };
        let launched = matches!(target, Target::Launch(_));
        let removes_perf_maps =
            matches!(target, Target::Launch(launch) if !wants_own_perf_map(launch));
        Ok(Self {
            settings,
            sampler,
            interval,
            event,
            roots,
            launched,
            samples_heap: false,
            removes_perf_maps,
            fallback,
            command,
        })
    }

    pub fn features(&self) -> &[Feature] {
        self.settings.features.as_deref().unwrap_or_default()
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features().contains(&feature)
    }

    /// Whether a runtime's frames are captured with each sample.
    pub fn captures(&self) -> bool {
        self.has(Feature::Jit) && self.has(Feature::Stackwalk)
    }

    pub fn starts_paused(&self) -> bool {
        self.settings.paused || self.settings.delay.is_some_and(|delay| !delay.is_zero())
    }

    /// A program may start the recording, and its samples must be there from that instant on.
    pub fn awaits_program(&self) -> bool {
        self.settings.paused && self.has(Feature::Annotations)
    }

    /// The interval, put off by an uneven 0.9%, so that it cannot fall in step with a program that
    /// works by the clock.
    pub fn period(&self) -> Time {
        self.interval + self.interval / 109
    }

    /// Of the timer for short-lived tasks. `None` if there is none.
    pub fn fine_period(&self) -> Option<Time> {
        let period = (self.period() / FINE_SAMPLES_PER_SAMPLE).max(SHORTEST_FINE_PERIOD);
        // The kernel throttles an event that comes too often within one of its ticks.
        let most = proc::sysctl("kernel/perf_event_max_sample_rate").unwrap_or(0) / 2;
        let period = period.max(1_000_000_000 / most.max(1));
        let is_useful = self.event.is_clock() && self.has(Feature::OffCpu);
        (is_useful && period * 2 < self.period()).then_some(period)
    }

    /// `None` if page faults are not sampled.
    pub fn fault_period(&self) -> Option<u32> {
        (self.settings.memory && self.sampler == Sampler::Perf).then_some(FAULT_PERIOD)
    }

    /// How many bytes of stack a sample copies.
    pub fn stack_size(&self) -> u32 {
        if self.has(Feature::Stackwalk) { self.settings.stack_size & !7 } else { 0 }
    }

    pub fn options(&self, origin: Time) -> Options {
        let timing = Timing {
            interval: if self.sampler == Sampler::Perf { self.period() } else { self.interval },
            event: (!self.event.is_clock()).then_some(self.event.name),
            states: self.has(Feature::OffCpu),
            exact: self.sampler == Sampler::Perf,
            timed_samples: self.event.follows_cpu_time(),
            kernel_hidden: !self.has(Feature::Kernel),
        };
        Options {
            meta: self.meta(origin),
            timing: Some(timing),
            roots: self.roots.clone(),
            // The ptrace sampler hears of the `exec` only once that is over.
            starts_in_exec: self.launched && self.sampler == Sampler::Perf,
            follows_children: self.has(Feature::Children),
            walks_stacks: self.has(Feature::Stackwalk),
            thread_filters: self.settings.threads.clone(),
            has_wakes: self.settings.wakers,
            starts_paused: self.starts_paused(),
            awaits_program: self.awaits_program(),
            entries: self.settings.entries,
            memory_limit: self.settings.memory_limit,
            memory: MemoryOptions {
                heap: self.samples_heap,
                fault_period: self.fault_period(),
                page_size: proc::page_size() as u32,
                starts_late: !self.launched || self.starts_paused(),
            },
        }
    }

    fn meta(&self, origin: Time) -> Meta {
        let program = self.command.first().filter(|_| self.launched);
        let launched = program.and_then(|path| Path::new(path).file_name()?.to_str());
        let product = launched.map(String::from).or_else(|| Some(proc::stat(self.roots[0])?.name));
        let list = |words: Vec<String>| words.join(", ");
        let facts = [
            ("Command", self.command.join(" ")),
            ("Process ids", list(self.roots.iter().map(u32::to_string).collect())),
            ("Machine", machine()),
            ("Sampler", self.sampler.name().into()),
            ("Event", self.event.name.into()),
            ("Interval", format!("{} ms", self.interval as f64 / 1e6)),
            ("Features", list(self.features().iter().map(Feature::to_string).collect())),
            ("Thread filters", list(self.settings.threads.clone())),
            ("Entries", self.settings.entries.map(|n| n.to_string()).unwrap_or_default()),
        ];
        let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
        Meta {
            format: "flamewatch".into(),
            product: product.unwrap_or_default(),
            timed: true,
            origin,
            end: Some(origin),
            wall_clock_offset: UNIX_EPOCH
                .elapsed()
                .ok()
                .map(|since| since.as_nanos() as Time - now()),
            interval: Some(self.interval),
            facts: facts.map(|(name, value)| (name.into(), value)).collect(),
            ..Meta::default()
        }
    }
}

fn check_wakers(settings: &Settings, fallback: Option<&Limit>) -> Result<(), Error> {
    let features = settings.features.as_deref().unwrap_or_default();
    let has_waits = [Feature::OffCpu, Feature::WaitsOn].iter().all(|it| features.contains(it));
    match fallback {
        _ if !settings.wakers || (settings.sampler == Some(Sampler::Perf) && has_waits) => Ok(()),
        Some(limit) => Err(Error::NotAllowed(format!("--wakers takes perf events. {limit}"))),
        None => Err(Error::Setting(
            "--wakers takes the perf sampler and the features off-cpu and waits-on. Leave out the \
             option that turns one of them off."
                .into(),
        )),
    }
}

fn choose_features(
    settings: &Settings,
    access: &Access,
    sampler: Sampler,
) -> Result<Vec<Feature>, Error> {
    let mut chosen = Vec::new();
    for feature in Feature::ALL.into_iter().filter(|it| !settings.no_features.contains(it)) {
        let named = settings.features.as_ref().map(|named| named.contains(&feature));
        match (named, access.feature_limit(feature, sampler)) {
            (Some(true), Some(limit)) => {
                let message = format!("The feature {feature} is not allowed here. {limit}");
                return Err(Error::NotAllowed(message));
            }
            (Some(true) | None, None) => chosen.push(feature),
            _ => {}
        }
    }
    Ok(chosen)
}

/// Capped far enough below the largest time that adding a few cannot overflow.
pub(crate) fn nanoseconds(duration: Duration) -> Time {
    duration.as_nanos().min(Time::MAX as u128 / 8) as Time
}
