//! Gives events their metrics and build ids, and hands them to the assembler.

use flamewatch_assemble::{self as assemble, Assembler, FileId, KERNEL_IMAGE, Map, Weight};
use flamewatch_profile::{Builder, MetricId, Profile, Tag, TagsId};
use hashbrown::HashMap;

use super::attribute::{Attribute, field};
use super::deferred::Deferred;
use super::event::{Event, Kind, Sample};
use super::header::Header;
use crate::build::code_source::CodeSource;
use crate::build::file_host::FileHost;
use crate::build::perf_events::{self, DEFAULT_MAX_FRAMES, EventMetrics, OFF_CPU_FRAMES};

pub(super) struct Feeder<'a> {
    assembler: Assembler<FileHost<'a>>,
    count: MetricId,
    /// By index into the header's attributes.
    events: HashMap<usize, (MetricId, TagsId)>,
    metrics: EventMetrics,
    /// The last total of each counter that samples read: by id and, if it is inherited, by tid.
    totals: HashMap<(u64, Option<u32>), u64>,
    deferred: Deferred,
    /// Of all call chains so far.
    deepest: usize,
    lost_records: u64,
    lost_samples: u64,
    has_data: bool,
}

impl<'a> Feeder<'a> {
    pub fn new(source: &'a dyn CodeSource) -> Self {
        let mut assembler = FileHost::assembler("perf-data", source, TRUNCATED);
        // Until the file says where the kernel lies, its code is shown by address.
        let kernel =
            Map { start: 0, end: 0, offset: 0, path: KERNEL_IMAGE.into(), file: FileId::Unknown };
        let kind = assemble::Kind::KernelMap(kernel.into());
        assembler.apply(assemble::Event { time: 0, pid: 0, tid: 0, kind });
        Self {
            count: assembler.builder().sample_count_metric(),
            assembler,
            events: HashMap::new(),
            metrics: EventMetrics::default(),
            totals: HashMap::new(),
            deferred: Deferred::default(),
            deepest: 0,
            lost_records: 0,
            lost_samples: 0,
            has_data: false,
        }
    }

    pub fn builder(&mut self) -> &mut Builder {
        self.assembler.builder()
    }

    pub fn has_data(&self) -> bool {
        self.has_data
    }

    /// Call it again when a pipe has added to the header.
    pub fn take_header(&mut self, header: &Header) {
        let host = &mut self.assembler.host;
        host.machine.clone_from(&header.machine);
        host.arch = header.arch().unwrap_or(host.arch);
        host.shares_clock = header.attributes.first().is_some_and(|event| event.has_chosen_clock);
    }

    pub fn apply(&mut self, Event { time, pid, tid, kind }: Event, header: &Header) {
        let (pid, tid, is_idle) = (pid as u32, tid as u32, tid <= 0);
        let (mut kind, cookie) = match kind {
            Kind::Sample(mut sample) => {
                sample.stacks.is_chain_cut = self.is_at_limit(&sample, header);
                let cookie = sample.cookie;
                (assemble::Kind::Sample(self.weigh(sample, tid, header)), cookie)
            }
            Kind::DeferredChain { cookie, chain } => {
                let ready = self.deferred.add_chain(tid, cookie, chain);
                return ready.into_iter().for_each(|event| self.assembler.apply(event));
            }
            Kind::Throttle => return self.builder().warn("throttled", 1, || THROTTLED.into()),
            // Every CPU's idle task is number 0.
            Kind::Task(assemble::Kind::Switch(_)) if is_idle => return,
            Kind::Task(kind) => (kind, None),
            Kind::LostRecords(count) => {
                return self.lost_records = self.lost_records.saturating_add(count);
            }
            Kind::LostSamples(count) => {
                return self.lost_samples = self.lost_samples.saturating_add(count);
            }
            Kind::Other => return,
        };
        match &mut kind {
            assemble::Kind::Map(map) | assemble::Kind::KernelMap(map) => add_build_id(map, header),
            assemble::Kind::Sample(_) | assemble::Kind::Switch(_) => self.has_data = true,
            _ => {}
        }
        let event = assemble::Event { time, pid, tid, kind };
        match cookie {
            Some(cookie) => {
                let ready = self.deferred.add_sample(cookie, event);
                ready.into_iter().for_each(|event| self.assembler.apply(event));
            }
            None => self.assembler.apply(event),
        }
    }

    pub fn finish(mut self, header: &Header) -> Profile {
        self.deferred.finish().for_each(|event| self.assembler.apply(event));
        let mut builder = FileHost::finish(self.assembler);
        perf_events::warn_of_lost(&mut builder, self.lost_records.max(self.lost_samples));
        builder.warn("hardware_trace", header.has_hardware_trace.into(), || {
            "The hardware trace was left out. `perf script --itrace` turns it into samples.".into()
        });
        if !self.metrics.is_empty() && !header.attributes.iter().any(Attribute::has_call_graphs) {
            perf_events::warn_of_no_call_graphs(&mut builder);
        }
        self.metrics.finish(&mut builder);
        builder.meta().wall_clock_offset = header.wall_clock_offset;
        builder.meta().timed = header.attributes.iter().any(|event| event.has(field::TIME));
        builder.meta().facts = header.facts();
        builder.finish()
    }

    /// A deeper chain than the default allows shows that the kernel's limit had been raised.
    fn is_at_limit(&mut self, sample: &Sample, header: &Header) -> bool {
        let attribute = &header.attributes[sample.event];
        self.deepest = self.deepest.max(sample.depth);
        match attribute.max_frames {
            _ if attribute.is_off_cpu() => sample.depth == OFF_CPU_FRAMES,
            Some(stated) => sample.depth == stated,
            None => sample.depth == DEFAULT_MAX_FRAMES && self.deepest == DEFAULT_MAX_FRAMES,
        }
    }

    fn weigh(&mut self, mut sample: Sample, tid: u32, header: &Header) -> Box<assemble::Sample> {
        let attribute = &header.attributes[sample.event];
        // A sample of a sleeping thread is not counted among those of running ones.
        let mut weights = vec![(self.count, (!attribute.is_off_cpu()).into())];
        let event = self.event(sample.event, header);
        let weight = |count: u64| count.try_into().unwrap_or(i64::MAX);
        if sample.counts.is_empty() {
            weights.extend(event.map(|(metric, _)| (metric, weight(sample.period))));
        }
        for (id, total) in sample.counts {
            let Some(&index) = header.events.get(&id) else { continue };
            let before = self.totals.insert((id, attribute.is_inherited.then_some(tid)), total);
            // A total that fell is that of a new thread with an old tid.
            let count = total.checked_sub(before.unwrap_or(0)).unwrap_or(total);
            weights.extend(self.event(index, header).map(|(metric, _)| (metric, weight(count))));
        }
        sample.stacks.weight = Weight::Given(weights, event.map_or(TagsId::NONE, |(_, tags)| tags));
        sample.stacks
    }

    /// Its metric and, where there are several events, the tag that picks its samples.
    fn event(&mut self, index: usize, header: &Header) -> Option<(MetricId, TagsId)> {
        let builder = self.assembler.builder();
        if let Some(&known) = self.events.get(&index) {
            return Some(known);
        }
        let (attribute, mut label) = (&header.attributes[index], header.attributes[index].label());
        if header.attributes[..index].iter().any(|earlier| attribute.repeats(earlier)) {
            label = format!("{label} ({index})");
        }
        let metric = match attribute.is_off_cpu() {
            true => perf_events::off_cpu_metric(builder),
            false => self.metrics.metric(builder, &label, attribute.unit())?,
        };
        let mut tags = Vec::new();
        if header.attributes.iter().filter(|event| !event.is_dummy()).count() > 1 {
            let name = builder.profile()[metric].name.clone();
            tags.push(Tag { key: builder.string("event"), value: builder.string(&name) });
        }
        Some(*self.events.entry(index).or_insert((metric, builder.tags(tags))))
    }
}

const TRUNCATED: &str = "Stacks that could not be followed to their root are under [truncated]. \
                         They pass through a missing binary, or are deeper than perf followed \
                         them. Record with `--call-graph dwarf,65528`, or for frame pointers raise \
                         `sysctl kernel.perf_event_max_stack`.";

const THROTTLED: &str = "The kernel held samples back because they came too fast, so busy \
                         stretches weigh too little. Lower perf's rate (-F).";

/// The header lists the build ids that the mappings lack.
fn add_build_id(map: &mut Map, header: &Header) {
    let listed = if map.path.starts_with(KERNEL_IMAGE) { KERNEL_IMAGE } else { map.file_path() };
    if let Some(id) = header.build_ids.get(listed).filter(|id| !id.is_empty())
        && !matches!(map.file, FileId::BuildId(_))
    {
        map.file = FileId::BuildId(id.clone());
    }
}
