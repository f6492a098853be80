//! What each kind of Flight Recorder event becomes. Those that describe the machine, such as its
//! environment and its processes, are never read.

use flamewatch_profile::{
    Builder, CategoryPair, CounterId, FunctionKind, Lane, Marker, Metric, Point, ProcessId,
    Profile, Span, ThreadId, Time,
};
use hashbrown::HashMap;

use super::allocations::Allocations;
use super::chunk::{Chunk, Header, Value};
use super::native_memory::NativeMemory;
use super::samples::*;
use super::settings::Settings;
use super::stacks::{Stacks, class_name};
use super::threads::{Threads, thread_name};
use super::throttled_io::ThrottledIo;
use super::wall_clock::WallClock;
use crate::build::arguments::Arguments;
use crate::input::time;

pub(super) struct Recording {
    pub builder: Builder,
    process: ProcessId,
    threads: Threads,
    counters: HashMap<&'static str, CounterId>,
    settings: Settings,
    /// Holds for one chunk.
    stacks: Stacks,
    /// These four need the whole recording.
    allocations: Allocations,
    native_memory: NativeMemory,
    throttled_io: ThrottledIo,
    wall_clock: WallClock,
    has_events: bool,
}

#[derive(Clone, Copy)]
struct Event<'c, 'a> {
    value: Value<'c, 'a>,
    start: Time,
    duration: Time,
}

impl Recording {
    pub fn new() -> Self {
        let mut builder = Builder::new("jfr", true);
        // Each chunk's header gives its start as a date.
        builder.meta().wall_clock_offset = Some(0);
        let process = builder.add_process(None, "java");
        Self {
            builder,
            process,
            threads: Threads::new(process),
            counters: HashMap::new(),
            settings: Settings::default(),
            stacks: Stacks::default(),
            allocations: Allocations::default(),
            native_memory: NativeMemory::default(),
            throttled_io: ThrottledIo::default(),
            wall_clock: WallClock::default(),
            has_events: false,
        }
    }

    pub fn has_events(&self) -> bool {
        self.has_events
    }

    pub fn add(&mut self, header: &Header, chunk: &Chunk) {
        self.stacks = Stacks::default();
        self.threads.begin_chunk();
        self.settings.update(chunk);
        for event in chunk.events() {
            let added = event.and_then(|event| self.add_event(header, event));
            self.builder.warn("skipped_events", added.is_none().into(), || {
                "Events that make no sense were left out.".into()
            });
        }
    }

    pub fn finish(self) -> Profile {
        let Self { mut builder, settings, .. } = self;
        self.allocations.finish(&mut builder);
        self.native_memory.finish(&mut builder);
        self.throttled_io.finish(&mut builder, &settings);
        self.wall_clock.finish(&mut builder);
        let default = BY_INTEREST.iter().find_map(|(name, _)| builder.profile().metric_named(name));
        let count = builder.sample_count_metric();
        builder.meta().default_metric = default.unwrap_or(count);
        let async_profilers = settings.cpu_interval.or(settings.wall_interval);
        builder.meta().interval = async_profilers.or(settings.period("jdk.ExecutionSample"));
        builder.finish()
    }

    /// `None` if it makes no sense.
    fn add_event(&mut self, header: &Header, value: Value) -> Option<()> {
        let event = || {
            let start = header.time(value.integer("startTime")?)?;
            let duration = header.duration(value.integer("duration").unwrap_or(0).max(0))?;
            time::add(start, duration).map(|_| Event { value, start, duration })
        };
        let size = |name| value.integer(name).filter(|&size| size >= 0);
        let name = value.declared().name.as_str();
        match name {
            "jdk.ExecutionSample" => self.execution_sample(event()?)?,
            "profiler.WallClockSample" => self.wall_sample(event()?, size("samples")?)?,
            "jdk.NativeMethodSample" => {
                let sample = self.add_sample(event()?, "", [(NATIVE_SAMPLES, 1)]);
                let id = value.field("sampledThread").and_then(|it| it.integer("javaThreadId"));
                self.throttled_io.add_native_sample(sample, id.unwrap_or(0));
            }
            "jdk.CPUTimeSample" => {
                self.add_sample(event()?, "", [(CPU, header.duration(size("samplingPeriod")?)?)]);
            }
            "jdk.ObjectAllocationSample" => {
                let (weight, sample) = (size("weight")?, self.sample(event()?, "objectClass"));
                self.allocations.add(&mut self.builder, sample, weight);
            }
            "jdk.ThreadStart" | "jdk.ThreadAllocationStatistics" => {
                let Some(thread) = value.field("thread") else { return Some(()) };
                let thread = self.threads.of_constant(&mut self.builder, thread);
                self.allocations.note_total(thread, event()?.start, size("allocated").unwrap_or(0));
            }
            "jdk.ObjectAllocationInNewTLAB" | "jdk.ObjectAllocationOutsideTLAB" => {
                // The object that starts a buffer stands for all that will fill it.
                let object = size("allocationSize")?.max(1);
                let bytes = size("tlabSize").filter(|&size| size > 0).unwrap_or(object);
                let weights = [(TLAB_SPACE, bytes), (TLAB_OBJECTS, (bytes / object).max(1))];
                self.add_sample(event()?, "objectClass", weights);
            }
            "profiler.LiveObject" => {
                let start = header.time(value.integer("allocationTime")?)?;
                let weights = [(LIVE_SPACE, size("allocationSize")?), (LIVE_OBJECTS, 1)];
                self.add_sample(Event { value, start, duration: 0 }, "objectClass", weights);
            }
            "profiler.Malloc" => {
                let (address, size) = (value.integer("address")?, size("size")?);
                let sample = self.sample(event()?, "");
                self.native_memory.allocate(sample, address, size);
            }
            "profiler.Free" => self.native_memory.free(event()?.start, value.integer("address")?),
            "jdk.JavaMonitorEnter" => self.lock(event()?, "monitorClass"),
            "profiler.NativeLock" => self.lock(event()?, ""),
            // async-profiler records no other parks than those on a lock or a semaphore.
            "jdk.ThreadPark"
                if self.settings.is_async_profiler
                    || value.field("parkedClass").is_some_and(is_lock) =>
            {
                self.lock(event()?, "parkedClass");
            }
            "jdk.ThreadPark" => self.wait(event()?, "parkedClass"),
            "jdk.JavaMonitorWait" | "jdk.ThreadSleep" => self.wait(event()?, "monitorClass"),
            "jdk.FileRead" | "jdk.FileWrite" | "jdk.FileForce" | "jdk.SocketRead"
            | "jdk.SocketWrite" => {
                let event = event()?;
                let sample = self.add_sample(event, "", [(IO_WAIT, event.duration)]);
                self.throttled_io.add_event(name, event.start, sample);
            }
            "jdk.MethodTrace" => self.traced_call(event()?)?,
            // A concurrent collection outlasts others, so only the pauses nest.
            "jdk.GarbageCollection" => self.collection(event()?, Lane::Async),
            "jdk.GCPhasePause" | "jdk.GCPhasePauseLevel1" => self.collection(event()?, Lane::User),
            "jdk.GCHeapSummary" => {
                self.point("Java heap", Metric::BYTES, event()?, size("heapUsed")? as f64);
            }
            "jdk.CPULoad" => {
                let load = value.float("jvmUser")? + value.float("jvmSystem")?;
                let percent = Some((load * 1e4).round() / 100.0).filter(|load| load.is_finite())?;
                self.point("CPU, of all cores", "percent", event()?, percent);
            }
            "jdk.JVMInformation" => self.describe(value),
            "jdk.DataLoss" => self.builder.warn("lost_events", 1, || {
                "The JVM lost events. Record with a larger -XX:FlightRecorderOptions:memorysize."
                    .into()
            }),
            "jdk.CPUTimeSamplesLost" => {
                self.builder.warn("lost_samples", size("lostSamples")? as u64, || {
                    "The JVM's CPU-time sampler lost samples, so the metric cpu is too low. Record \
                     with a longer jdk.CPUTimeSample#throttle."
                        .into()
                });
            }
            // A message alone is nothing to show.
            "profiler.Log" => {
                let had_events = self.has_events;
                self.custom(event()?);
                self.has_events = had_events;
            }
            _ if name.starts_with("jdk.") || name == "profiler.ProcessSample" => {}
            _ => self.custom(event()?),
        }
        Some(())
    }

    /// `class` names the field that becomes the sample's tag.
    fn sample(&mut self, event: Event, class: &str) -> Sample {
        let builder = &mut self.builder;
        let class = Some(class).filter(|name| !name.is_empty());
        self.has_events = true;
        Sample {
            thread: self.threads.of_event(builder, event.value),
            time: event.start + event.duration,
            stack: self.stacks.of_event(builder, event.value),
            tags: self.stacks.tags(builder, class.and_then(|name| event.value.field(name))),
        }
    }

    fn add_sample<const N: usize>(
        &mut self,
        event: Event,
        class: &str,
        weights: [(Measure, i64); N],
    ) -> Sample {
        let sample = self.sample(event, class);
        sample.push(&mut self.builder, weights);
        sample
    }

    /// async-profiler also writes wall-clock samples as these. Beside them, the samples of its CPU
    /// sampler are in the state `STATE_DEFAULT`.
    fn execution_sample(&mut self, event: Event) -> Option<()> {
        let settings = &self.settings;
        let state = settings.is_async_profiler.then(|| event.value.text("state")).flatten();
        let interval = settings.cpu_interval.filter(|_| settings.is_async_profiler);
        match state.as_deref() {
            Some("STATE_SLEEPING") => self.wall_sample(event, 1),
            Some("STATE_RUNNABLE") if settings.wall_interval.is_some() => {
                self.wall_sample(event, 1)
            }
            _ => {
                self.add_sample(event, "", [(SAMPLES, 1), (CPU, interval.unwrap_or(0))]);
                Some(())
            }
        }
    }

    fn wall_sample(&mut self, event: Event, count: i64) -> Option<()> {
        let is_asleep = event.value.text("state")? == "STATE_SLEEPING";
        let first = self.sample(event, "");
        self.wall_clock.add(&mut self.builder, &self.settings, first, count, is_asleep)
    }

    fn wait(&mut self, event: Event, class: &str) {
        self.add_sample(event, class, [(WAIT, event.duration)]);
    }

    fn lock(&mut self, event: Event, class: &str) {
        let sample = self.add_sample(event, class, [(LOCK_WAIT, event.duration), (CONTENTIONS, 1)]);
        let mut arguments = Arguments::default();
        if let Some(class) = event.value.field(class) {
            arguments.add("class", &class_name(class));
        }
        if let Some(owner) = event.value.field("previousOwner").and_then(thread_name) {
            arguments.add("held by", &owner);
        }
        let span = self.span(event, "Waiting for a lock", Some(CategoryPair::Locks), arguments);
        self.nested_slice(sample.thread, span);
    }

    fn traced_call(&mut self, event: Event) -> Option<()> {
        let method = event.value.field("method")?;
        let name = format!("{}.{}", class_name(method.field("type")?), method.text("name")?);
        let span = self.span(event, &name, None, Arguments::default());
        let thread = self.threads.of_event(&mut self.builder, event.value);
        self.nested_slice(thread, span);
        Some(())
    }

    fn nested_slice(&mut self, thread: ThreadId, span: Span) {
        self.slice(
            thread,
            if self.threads.is_shared(thread) { Lane::Async } else { Lane::User },
            span,
        );
    }

    fn collection(&mut self, event: Event, lane: Lane) {
        let mut arguments = Arguments::default();
        event.value.text("cause").inspect(|cause| arguments.add("cause", cause));
        event.value.integer("gcId").inspect(|id| arguments.add("collection", id));
        let name = event.value.text("name").unwrap_or("GC".into());
        let span = self.span(event, &name, Some(CategoryPair::GCCC), arguments);
        let track = self.threads.track(&mut self.builder, "Garbage collection");
        self.slice(track, lane, span);
    }

    /// An event that the program itself defines, or marks through async-profiler.
    fn custom(&mut self, event: Event) {
        const MAX_ARGUMENTS: usize = 32;
        let (value, mut arguments) = (event.value, Arguments::default());
        let names = value.declared().fields.iter().take(MAX_ARGUMENTS).map(|it| it.name.as_str());
        for name in names.filter(|name| !["startTime", "duration"].contains(name)) {
            value.integer(name).inspect(|number| arguments.add(name, number));
            value.float(name).inspect(|number| arguments.add(name, number));
            value.text(name).inspect(|text| arguments.add(name, text));
        }
        let kind = value.declared().name.as_str();
        let tag = value.text("tag").filter(|tag| kind == "profiler.Span" && !tag.is_empty());
        let span = self.span(event, tag.as_deref().unwrap_or(kind), None, arguments);
        let thread = self.threads.of_event(&mut self.builder, value);
        if event.duration > 0 {
            return self.slice(thread, Lane::Async, span);
        }
        let marker = Marker { time: span.start, frame: span.frame, args: span.args };
        self.builder.thread(thread).markers.push(marker);
        self.has_events = true;
    }

    fn span(
        &mut self,
        event: Event,
        name: &str,
        category: Option<CategoryPair>,
        arguments: Arguments,
    ) -> Span {
        let frame = self.builder.named_frame(name, FunctionKind::Label, category.map(Into::into));
        let args = arguments.intern(&mut self.builder);
        Span { start: event.start, end: Some(event.start + event.duration), frame, args }
    }

    fn slice(&mut self, thread: ThreadId, lane: Lane, span: Span) {
        self.builder.add_slice(thread, lane, span);
        self.has_events = true;
    }

    fn point(&mut self, name: &'static str, unit: &str, event: Event, value: f64) {
        let add = || self.builder.add_counter(self.process, name, unit);
        let counter = *self.counters.entry(name).or_insert_with(add);
        self.builder.counter(counter).points.push(Point { time: event.start, value });
    }

    fn describe(&mut self, event: Value) {
        self.builder.process(self.process).pid = event.integer("pid");
        let meta = self.builder.meta();
        meta.product = event.text("javaArguments").unwrap_or_default().into();
        meta.facts = Vec::from_iter(event.text("jvmVersion").map(|jvm| ("JVM".into(), jvm.into())));
    }
}

/// A thread also parks to wait for work, and that is no contention.
fn is_lock(class: Value) -> bool {
    let name = class.text("name").unwrap_or_default();
    let lock = name.strip_prefix("java/util/concurrent/locks/").unwrap_or_default();
    lock.starts_with("Reentrant") || lock == "StampedLock"
}
