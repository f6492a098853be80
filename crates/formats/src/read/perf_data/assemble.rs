//! Turns events, in time order, into the rows of a profile.

use flamewatch_profile::{
    Builder, FunctionKind, Library, MetricId, Profile, StackId, Tag, TagsId, Time,
};
use flamewatch_symbols::Unwinder;
use hashbrown::HashMap;

use super::attribute::field;
use super::event::{Event, Kind, Map, Sample};
use super::header::Header;
use super::tasks::Tasks;
use crate::build::names::{UNKNOWN, truncated_frame};
use crate::build::native_code::{CodeSource, Kernel, Modules};
use crate::build::perf_events::{self, without_modifiers};

pub(super) struct Assembler<'a> {
    pub builder: Builder,
    source: &'a dyn CodeSource,
    modules: Modules<'a>,
    kernel: Kernel,
    tasks: Tasks,
    unwinder: Option<Unwinder>,
    count: MetricId,
    /// By index into the header's attributes.
    events: HashMap<usize, (MetricId, TagsId)>,
    /// The last total of each counter that samples read.
    totals: HashMap<u64, u64>,
    lost_records: u64,
    lost_samples: u64,
    has_data: bool,
    now: Time,
}

impl<'a> Assembler<'a> {
    pub fn new(source: &'a dyn CodeSource) -> Self {
        let mut builder = Builder::new("perf-data", false);
        Self {
            count: builder.sample_count_metric(),
            builder,
            source,
            modules: Modules::new(source),
            kernel: Kernel::default(),
            tasks: Tasks::default(),
            unwinder: None,
            events: HashMap::new(),
            totals: HashMap::new(),
            lost_records: 0,
            lost_samples: 0,
            has_data: false,
            now: 0,
        }
    }

    pub fn has_data(&self) -> bool {
        self.has_data
    }

    pub fn apply(&mut self, Event { time, pid, tid, kind }: Event, header: &Header) {
        let (builder, tasks) = (&mut self.builder, &mut self.tasks);
        self.now = self.now.max(time);
        match kind {
            Kind::Sample(sample) => self.sample(time, pid, tid, *sample, header),
            Kind::Map(map) => self.map(pid, *map, header),
            Kind::Fork { parent_pid, parent_tid, shares_code } => {
                tasks.fork(builder, (pid, tid), (parent_pid, parent_tid), shares_code);
            }
            Kind::Name { name, is_exec } => tasks.name(builder, pid, tid, name, is_exec),
            Kind::Exit => tasks.switch(builder, tid, time, None),
            // Every CPU's idle task is number 0.
            Kind::Switch(state) if tid > 0 => {
                tasks.thread(builder, pid, tid);
                tasks.switch(builder, tid, time, Some(state));
                self.has_data = true;
            }
            Kind::LostRecords(count) => self.lost_records = self.lost_records.saturating_add(count),
            Kind::LostSamples(count) => self.lost_samples = self.lost_samples.saturating_add(count),
            Kind::Switch(_) | Kind::Other => {}
        }
    }

    pub fn finish(mut self, header: &Header) -> Profile {
        let builder = &mut self.builder;
        self.tasks.finish(builder, self.now);
        self.modules.warn_of_missing(builder);
        perf_events::warn_of_lost(builder, self.lost_records.max(self.lost_samples));
        builder.warn("hardware_trace", header.has_hardware_trace.into(), || {
            "The hardware trace was left out. `perf script --itrace` turns it into samples.".into()
        });
        perf_events::warn_of_several(builder, self.events.len());
        builder.meta().timed = header.attributes.iter().any(|event| event.has(field::TIME));
        builder.meta().facts = header.facts();
        self.builder.finish()
    }

    fn map(&mut self, pid: i32, mut map: Map, header: &Header) {
        let path = map.path.strip_suffix(" (deleted)").unwrap_or(&map.path);
        let listed = if path.starts_with(Kernel::NAME) { Kernel::NAME } else { path };
        let build_id = map.build_id.take().or_else(|| header.build_ids.get(listed).cloned());
        let library = Library { build_id: build_id.unwrap_or_default(), ..Library::at(path) };
        match map.in_kernel {
            true => self.kernel.map(map.addresses, map.offset, library),
            false => {
                self.tasks.process(&mut self.builder, pid).map(&mut self.modules, map, library)
            }
        }
    }

    fn sample(&mut self, time: Time, pid: i32, tid: i32, mut sample: Sample, header: &Header) {
        self.has_data = true;
        let thread = self.tasks.thread(&mut self.builder, pid, tid);
        self.tasks.process(&mut self.builder, pid).catch_up(self.source, header, pid, time);
        let stack = self.stack(pid, &mut sample, header);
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
        let tags = event.map_or(TagsId::NONE, |(_, tags)| tags);
        self.builder.thread(thread).samples.push(time, stack, &weights, tags);
    }

    fn stack(&mut self, pid: i32, sample: &mut Sample, header: &Header) -> StackId {
        let (builder, mut stack) = (&mut self.builder, StackId::ROOT);
        let code = &self.tasks.process(builder, pid).code;
        let is_in_kernel = !sample.kernel.is_empty();
        into_calls(&mut sample.kernel);
        into_calls(&mut sample.user);
        // In `exec` and `exit` the registers outlive the memory that they point to.
        if let Some(registers) =
            sample.registers.filter(|it| !is_in_kernel || code.is_mapped(it.pc))
            && let Some(arch) = header.arch().filter(|_| !sample.stack.is_empty())
        {
            let unwinder = self.unwinder.get_or_insert_with(|| Unwinder::new(arch));
            let code_at = |address| self.modules.code_at(code, address);
            if !unwinder.unwind(registers, &sample.stack, &code_at, &mut sample.user) {
                builder.warn("truncated_stacks", 1, || TRUNCATED.into());
                let root = truncated_frame(builder);
                stack = builder.stack(stack, root);
            }
        }
        for &address in sample.user.iter().rev() {
            let frame = self.modules.frame(builder, code, address);
            stack = builder.stack(stack, frame);
        }
        for &address in sample.kernel.iter().rev() {
            let frame = self.kernel.frame(builder, self.source, &header.machine, address);
            stack = builder.stack(stack, frame);
        }
        if stack == StackId::ROOT {
            let frame = builder.named_frame(UNKNOWN, FunctionKind::Native, None);
            stack = builder.stack(stack, frame);
        }
        stack
    }

    /// Its metric and, where there are several events, the tag that picks its samples.
    fn event(&mut self, index: usize, header: &Header) -> Option<(MetricId, TagsId)> {
        let builder = &mut self.builder;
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

/// A return address may belong to the next line, or the next function.
fn into_calls(addresses: &mut [u64]) {
    addresses.iter_mut().skip(1).for_each(|address| *address = address.wrapping_sub(1));
}
