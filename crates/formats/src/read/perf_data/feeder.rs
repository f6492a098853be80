//! Gives events their metrics and build ids, and hands them to the assembler.

use flamewatch_assemble::{self as assemble, Assembler, FileId, KERNEL_IMAGE, Map, Weight};
use flamewatch_profile::{Builder, MetricId, Profile, Tag, TagsId};
use hashbrown::HashMap;

use super::attribute::field;
use super::event::{Event, Kind, Sample};
use super::header::Header;
use crate::build::code_source::CodeSource;
use crate::build::file_host::FileHost;
use crate::build::perf_events::{self, without_modifiers};

pub(super) struct Feeder<'a> {
    assembler: Assembler<FileHost<'a>>,
    count: MetricId,
    /// By index into the header's attributes.
    events: HashMap<usize, (MetricId, TagsId)>,
    /// The last total of each counter that samples read.
    totals: HashMap<u64, u64>,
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
            totals: HashMap::new(),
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
        let mut kind = match kind {
            Kind::Sample(sample) => assemble::Kind::Sample(self.weigh(sample, header)),
            // Every CPU's idle task is number 0.
            Kind::Task(assemble::Kind::Switch(_)) if tid <= 0 => return,
            Kind::Task(kind) => kind,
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
        self.assembler.apply(assemble::Event { time, pid: pid as u32, tid: tid as u32, kind });
    }

    pub fn finish(self, header: &Header) -> Profile {
        let mut builder = FileHost::finish(self.assembler);
        perf_events::warn_of_lost(&mut builder, self.lost_records.max(self.lost_samples));
        builder.warn("hardware_trace", header.has_hardware_trace.into(), || {
            "The hardware trace was left out. `perf script --itrace` turns it into samples.".into()
        });
        perf_events::warn_of_several(&mut builder, self.events.len());
        builder.meta().timed = header.attributes.iter().any(|event| event.has(field::TIME));
        builder.meta().facts = header.facts();
        builder.finish()
    }

    fn weigh(&mut self, mut sample: Sample, header: &Header) -> Box<assemble::Sample> {
        let mut weights = vec![(self.count, 1)];
        let event = self.event(sample.event, header);
        let weight = |count: u64| count.try_into().unwrap_or(i64::MAX);
        if sample.counts.is_empty() {
            weights.extend(event.map(|(metric, _)| (metric, weight(sample.period))));
        }
        for (id, total) in sample.counts {
            let Some(&index) = header.events.get(&id) else { continue };
            let count = total.saturating_sub(self.totals.insert(id, total).unwrap_or(0));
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
        if !perf_events::has_room(builder, self.events.len()) {
            return None;
        }
        let (attribute, label) = (&header.attributes[index], header.attributes[index].label());
        let is_free = |name: &&str| builder.profile().metric_named(name).is_none();
        let numbered = format!("{label} ({index})");
        let name =
            [without_modifiers(&label), &label].into_iter().find(is_free).unwrap_or(&numbered);
        let mut tags = Vec::new();
        if header.attributes.iter().filter(|event| !event.is_dummy()).count() > 1 {
            tags.push(Tag { key: builder.string("event"), value: builder.string(name) });
        }
        let event = (builder.metric(name, attribute.unit()), builder.tags(tags));
        Some(*self.events.entry(index).or_insert(event))
    }
}

const TRUNCATED: &str = "Stacks that could not be followed to their root are under [truncated]. \
                         They pass through a missing binary, or are deeper than the copy that perf \
                         took, which `--call-graph dwarf,65528` makes larger.";

/// The header lists the build ids that the mappings lack.
fn add_build_id(map: &mut Map, header: &Header) {
    let listed = if map.path.starts_with(KERNEL_IMAGE) { KERNEL_IMAGE } else { map.file_path() };
    if let Some(id) = header.build_ids.get(listed).filter(|id| !id.is_empty())
        && !matches!(map.file, FileId::BuildId(_))
    {
        map.file = FileId::BuildId(id.clone());
    }
}
