//! What each kind of Flight Recorder event becomes. Those that describe the machine, such as its
//! environment and its processes, are never read.

use flamewatch_profile::{
    Builder, CategoryPair, CounterId, FunctionKind, Lane, Marker, Metric, MetricId, Point,
    ProcessId, Profile, Span, ThreadId, Time,
};
use hashbrown::HashMap;

use super::chunk::{Chunk, Header, Value};
use super::stacks::{Stacks, class_name};
use crate::build::arguments::Arguments;
use crate::input::time;

/// A metric's name and unit.
type Measure = (&'static str, &'static str);

const SAMPLES: Measure = (Metric::SAMPLES, Metric::SAMPLES);
const NATIVE_SAMPLES: Measure = ("native_samples", Metric::SAMPLES);
const CPU: Measure = ("cpu", Metric::NANOSECONDS);
const ALLOCATED: Measure = ("alloc_space", Metric::BYTES);
const SAMPLED_OBJECTS: Measure = ("sampled_objects", "objects");
const TLAB_SPACE: Measure = ("tlab_space", Metric::BYTES);
const TLAB_OBJECTS: Measure = ("tlab_objects", "objects");
const LOCK_WAIT: Measure = ("lock_wait", Metric::NANOSECONDS);
const CONTENTIONS: Measure = ("contentions", "contentions");
const WAIT: Measure = ("wait", Metric::NANOSECONDS);
const IO_WAIT: Measure = ("io_wait", Metric::NANOSECONDS);

/// The default metric is the first of these that the recording has.
const BY_INTEREST: [Measure; 8] =
    [SAMPLES, CPU, ALLOCATED, TLAB_SPACE, LOCK_WAIT, NATIVE_SAMPLES, IO_WAIT, WAIT];

pub(super) struct Recording {
    pub builder: Builder,
    process: ProcessId,
    threads: HashMap<ThreadKey, ThreadId>,
    counters: HashMap<&'static str, CounterId>,
    /// These two hold for one chunk.
    stacks: Stacks,
    thread_constants: HashMap<usize, ThreadId>,
    has_events: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ThreadKey {
    Java(i64),
    Native(i64),
    /// Stands for events of no one thread.
    Track(&'static str),
}

/// There can be millions, so they share a track.
const VIRTUAL_THREADS: ThreadKey = ThreadKey::Track("Virtual threads");
const COLLECTOR: ThreadKey = ThreadKey::Track("Garbage collection");

#[derive(Clone, Copy)]
struct Event<'c, 'a> {
    value: Value<'c, 'a>,
    start: Time,
    duration: Time,
}

impl Recording {
    pub fn new() -> Self {
        let mut builder = Builder::new("jfr", true);
        Self {
            process: builder.add_process(None, "java"),
            builder,
            threads: HashMap::new(),
            counters: HashMap::new(),
            stacks: Stacks::default(),
            thread_constants: HashMap::new(),
            has_events: false,
        }
    }

    pub fn has_events(&self) -> bool {
        self.has_events
    }

    pub fn add(&mut self, header: &Header, chunk: &Chunk) {
        (self.stacks, self.thread_constants) = Default::default();
        let sample_type = chunk.metadata.types.iter().find(|it| it.name == "jdk.ExecutionSample");
        let sample_type = sample_type.map(|declared| declared.id as i64);
        for event in chunk.events() {
            let added = event.and_then(|event| self.add_event(header, event, sample_type));
            self.builder.warn("skipped_events", added.is_none().into(), || {
                "Events that make no sense were left out.".into()
            });
        }
    }

    pub fn finish(mut self) -> Profile {
        let profile = self.builder.profile();
        let default = BY_INTEREST.iter().find_map(|(name, _)| profile.metric_named(name));
        // Without it, every row would be reported as an execution sample.
        let count = self.builder.sample_count_metric();
        self.builder.meta().default_metric = default.unwrap_or(count);
        self.builder.finish()
    }

    /// `None` if it makes no sense.
    fn add_event(&mut self, header: &Header, value: Value, sample_type: Option<i64>) -> Option<()> {
        let event = || {
            let start = header.time(value.integer("startTime")?)?;
            let duration = header.duration(value.integer("duration").unwrap_or(0).max(0))?;
            time::add(start, duration).map(|_| Event { value, start, duration })
        };
        let size = |name| value.integer(name).filter(|&size| size >= 0);
        match value.declared().name.as_str() {
            "jdk.ExecutionSample" => self.sample(event()?, "", [(SAMPLES, 1)]),
            "jdk.NativeMethodSample" => self.sample(event()?, "", [(NATIVE_SAMPLES, 1)]),
            "jdk.CPUTimeSample" => {
                self.sample(event()?, "", [(CPU, header.duration(size("samplingPeriod")?)?)]);
            }
            "jdk.ObjectAllocationSample" => {
                let weights = [(ALLOCATED, size("weight")?), (SAMPLED_OBJECTS, 1)];
                self.sample(event()?, "objectClass", weights);
            }
            "jdk.ObjectAllocationInNewTLAB" | "jdk.ObjectAllocationOutsideTLAB" => {
                // The object that starts a buffer stands for all that will fill it.
                let object = size("allocationSize")?.max(1);
                let bytes = size("tlabSize").unwrap_or(object);
                let weights = [(TLAB_SPACE, bytes), (TLAB_OBJECTS, (bytes / object).max(1))];
                self.sample(event()?, "objectClass", weights);
            }
            "jdk.JavaMonitorEnter" => self.lock(event()?, "monitorClass"),
            "jdk.ThreadPark" if value.field("parkedClass").is_some_and(is_lock) => {
                self.lock(event()?, "parkedClass");
            }
            "jdk.ThreadPark" => self.wait(event()?, "parkedClass", WAIT),
            "jdk.JavaMonitorWait" | "jdk.ThreadSleep" => self.wait(event()?, "monitorClass", WAIT),
            "jdk.FileRead" | "jdk.FileWrite" | "jdk.FileForce" | "jdk.SocketRead"
            | "jdk.SocketWrite" => self.wait(event()?, "", IO_WAIT),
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
            "jdk.ActiveSetting" if value.integer("id") == sample_type => self.setting(value),
            "jdk.DataLoss" => self.builder.warn("lost_events", 1, || {
                "The JVM lost events. Record with a larger -XX:FlightRecorderOptions:memorysize."
                    .into()
            }),
            name if name.starts_with("jdk.") || name.starts_with("profiler.") => {}
            _ => self.custom(event()?),
        }
        Some(())
    }

    /// `class` names the field that becomes the sample's tag.
    fn sample<const N: usize>(&mut self, event: Event, class: &str, weights: [(Measure, i64); N]) {
        let (thread, builder) = (self.thread_of(event.value), &mut self.builder);
        let weights: [(MetricId, i64); N] =
            weights.map(|((name, unit), weight)| (builder.metric(name, unit), weight));
        let stack = self.stacks.of_event(builder, event.value);
        let class = Some(class).filter(|name| !name.is_empty());
        let tags = self.stacks.tags(builder, class.and_then(|name| event.value.field(name)));
        // A sample's time is the end of what it weighs.
        builder.thread(thread).samples.push(event.start + event.duration, stack, &weights, tags);
        self.has_events = true;
    }

    fn wait(&mut self, event: Event, class: &str, measure: Measure) {
        self.sample(event, class, [(measure, event.duration)]);
    }

    fn lock(&mut self, event: Event, class: &str) {
        self.sample(event, class, [(LOCK_WAIT, event.duration), (CONTENTIONS, 1)]);
        let mut arguments = Arguments::default();
        if let Some(class) = event.value.field(class) {
            arguments.add("class", &class_name(class));
        }
        if let Some(owner) = event.value.field("previousOwner").and_then(thread_name) {
            arguments.add("held by", &owner);
        }
        let thread = self.thread_of(event.value);
        let is_shared = self.threads.get(&VIRTUAL_THREADS) == Some(&thread);
        let span = self.span(event, "Waiting for a lock", Some(CategoryPair::Locks), arguments);
        self.slice(thread, if is_shared { Lane::Async } else { Lane::User }, span);
    }

    fn collection(&mut self, event: Event, lane: Lane) {
        let mut arguments = Arguments::default();
        event.value.text("cause").inspect(|cause| arguments.add("cause", cause));
        event.value.integer("gcId").inspect(|id| arguments.add("collection", id));
        let name = event.value.text("name").unwrap_or("GC".into());
        let span = self.span(event, &name, Some(CategoryPair::GCCC), arguments);
        let track = self.thread(COLLECTOR, None);
        self.slice(track, lane, span);
    }

    /// An event that the program itself defines.
    fn custom(&mut self, event: Event) {
        const MAX_ARGUMENTS: usize = 32;
        let (value, mut arguments) = (event.value, Arguments::default());
        let names = value.declared().fields.iter().take(MAX_ARGUMENTS).map(|it| it.name.as_str());
        for name in names.filter(|name| !["startTime", "duration"].contains(name)) {
            value.integer(name).inspect(|number| arguments.add(name, number));
            value.float(name).inspect(|number| arguments.add(name, number));
            value.text(name).inspect(|text| arguments.add(name, text));
        }
        let span = self.span(event, &value.declared().name, None, arguments);
        let thread = self.thread_of(value);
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

    fn setting(&mut self, event: Value) {
        let period =
            event.text("value").filter(|_| event.text("name").as_deref() == Some("period"));
        let milliseconds = period.and_then(|text| text.strip_suffix("ms")?.trim().parse().ok());
        let interval = milliseconds.and_then(time::from_milliseconds).filter(|&time| time > 0);
        self.builder.meta().interval = interval.or(self.builder.meta().interval);
    }

    fn thread_of(&mut self, event: Value) -> ThreadId {
        let is_sampled = event.declared().fields.iter().any(|field| field.name == "sampledThread");
        let Some(thread) = event.field(if is_sampled { "sampledThread" } else { "eventThread" })
        else {
            return self.thread(ThreadKey::Track("Unknown thread"), None);
        };
        if let Some(&known) = self.thread_constants.get(&thread.identity()) {
            return known;
        }
        let tid = thread.integer("osThreadId").filter(|&tid| tid > 0);
        let id = match thread.integer("javaThreadId") {
            _ if thread.integer("virtual") == Some(1) => self.thread(VIRTUAL_THREADS, None),
            java_id => {
                let native = ThreadKey::Native(tid.unwrap_or(0));
                let id =
                    self.thread(java_id.filter(|&id| id > 0).map_or(native, ThreadKey::Java), tid);
                self.builder.thread(id).name = thread_name(thread).unwrap_or_default();
                id
            }
        };
        self.thread_constants.insert(thread.identity(), id);
        id
    }

    fn thread(&mut self, key: ThreadKey, tid: Option<i64>) -> ThreadId {
        let name = if let ThreadKey::Track(name) = key { name } else { "" };
        *self.threads.entry(key).or_insert_with(|| self.builder.add_thread(self.process, tid, name))
    }
}

fn thread_name(thread: Value) -> Option<String> {
    let names = ["javaName", "osName"].into_iter().filter_map(|field| thread.text(field));
    names.map(String::from).find(|name| !name.is_empty())
}

/// A thread also parks to wait for work, and that is no contention.
fn is_lock(class: Value) -> bool {
    let name = class.text("name").unwrap_or_default();
    let lock = name.strip_prefix("java/util/concurrent/locks/").unwrap_or_default();
    lock.starts_with("Reentrant") || lock == "StampedLock"
}
