//! Writes pprof's protobuf, a field at a time: every metric as a sample type, and tags as labels.

use std::collections::BTreeMap;
use std::io::{self, Write};

use flamewatch_profile::{
    Address, AddressKind, FrameId, FunctionId, LibraryId, MetricId, MetricSource, Profile, StackId,
    TagsId, ThreadId,
};
use hashbrown::{HashMap, HashSet};
use prost::Message;
use prost::encoding::{message, string, uint64};

use super::ExportOptions;
use super::size::FrameCount;
use crate::pprof::schema::{Function, Label, Line, Location, Mapping, Sample, ValueType, field};
use crate::pprof::units;

/// Each library gets a made-up range of addresses of this size.
const MAPPING_SIZE: u64 = 1 << 36;
const THREAD_KEY: &str = "thread";
/// Go gives each allocation's size under this key, and pprof's filters need it as a number.
const SIZE_KEY: &str = "bytes";

pub(super) fn write(profile: &Profile, _: &ExportOptions, out: &mut dyn Write) -> io::Result<()> {
    let threads = profile.listed_threads();
    let sums_by_thread = Vec::from_iter(threads.iter().map(|&thread| sums(profile, thread)));
    let mut frames = FrameCount::new(profile, false);
    sums_by_thread.iter().flatten().for_each(|&((stack, _), _)| frames.add(stack));
    frames.check()?;
    let mut writer = Writer {
        profile,
        buffer: Vec::new(),
        strings: HashMap::new(),
        is_written: vec![false; profile.frames.len()],
        functions: HashSet::new(),
        libraries: BTreeMap::new(),
    };
    writer.strings.insert(String::new(), 0);
    string::encode(field::STRING, &String::new(), &mut writer.buffer);
    writer.header();
    let mut is_empty = true;
    for (&thread, sums) in threads.iter().zip(sums_by_thread) {
        let name = (threads.len() > 1).then(|| profile[thread].label());
        for ((stack, tags), values) in sums {
            is_empty = false;
            writer.sample(stack, tags, values, name.as_deref());
            out.write_all(&writer.buffer)?;
            writer.buffer.clear();
        }
    }
    if is_empty {
        return Err(super::nothing_to_write());
    }
    writer.mappings();
    out.write_all(&writer.buffer)
}

/// A value for each metric, for each stack and set of tags that has weight.
fn sums(profile: &Profile, thread: ThreadId) -> Vec<((StackId, TagsId), Vec<i64>)> {
    let mut sums: HashMap<(StackId, TagsId), Vec<i64>> = HashMap::new();
    let mut add = |key, metric: MetricId, weight: i64| {
        let values = sums.entry(key).or_insert_with(|| vec![0; profile.metrics.len()]);
        values[metric.index()] = values[metric.index()].saturating_add(weight);
    };
    let samples = &profile[thread].samples;
    for (row, stack) in samples.stacks().iter().enumerate() {
        let key = (stack, samples.tags().get(row));
        samples.weights_of(row).for_each(|(metric, weight)| add(key, metric, weight));
    }
    let metrics = (0..profile.metrics.len()).map(MetricId::new);
    for metric in metrics.filter(|&id| profile[id].source == MetricSource::SliceSelfTime) {
        profile.each_weight(metric, thread, None, |stack, weight| {
            add((stack, TagsId::NONE), metric, weight);
        });
    }
    // Children that overlap each other can outlast their parent.
    sums.values_mut().flatten().for_each(|value| *value = (*value).max(0));
    let mut sums: Vec<_> = sums.into_iter().filter(|sum| sum.1.iter().any(|&n| n > 0)).collect();
    sums.sort_unstable_by_key(|&(key, _)| key);
    sums
}

/// An id in the file is a row number plus one. Strings and rows are written at their first use.
struct Writer<'a> {
    profile: &'a Profile,
    buffer: Vec<u8>,
    strings: HashMap<String, u64>,
    /// By frame.
    is_written: Vec<bool>,
    functions: HashSet<FunctionId>,
    /// Whether any of its frames has a name.
    libraries: BTreeMap<LibraryId, bool>,
}

impl Writer<'_> {
    fn add(&mut self, field: u32, message: &impl Message) {
        message::encode(field, message, &mut self.buffer);
    }

    fn string(&mut self, text: &str) -> u64 {
        let next = self.strings.len() as u64;
        *self.strings.entry_ref(text).or_insert_with(|| {
            string::encode(field::STRING, &text.to_owned(), &mut self.buffer);
            next
        })
    }

    fn header(&mut self) {
        let profile = self.profile;
        for metric in &profile.metrics {
            let (name, unit) = (self.string(&metric.name), self.string(&units::written(metric)));
            self.add(field::SAMPLE_TYPE, &ValueType { name, unit });
        }
        if let Some(default) = profile.metrics.get(profile.meta.default_metric.index()) {
            let name = self.string(&default.name);
            uint64::encode(field::DEFAULT_TYPE, &name, &mut self.buffer);
        }
        if let Some(start @ 1..) = profile.meta.wall_clock_start() {
            uint64::encode(field::START, &start.unsigned_abs(), &mut self.buffer);
        }
        if let Some(bounds) = profile.bounds() {
            uint64::encode(field::DURATION, &bounds.end.abs_diff(bounds.start), &mut self.buffer);
        }
    }

    fn sample(&mut self, mut stack: StackId, tags: TagsId, values: Vec<i64>, thread: Option<&str>) {
        let (profile, mut sample) = (self.profile, Sample { values, ..Sample::default() });
        while stack != StackId::ROOT {
            sample.leaf_first.push(self.location(profile[stack].frame));
            stack = profile[stack].parent;
        }
        let tags = profile[tags].iter().map(|tag| (&profile[tag.key], &profile[tag.value]));
        let thread = thread.filter(|_| tags.clone().all(|(key, _)| key != THREAD_KEY));
        for (key, value) in tags.chain(thread.map(|name| (THREAD_KEY, name))) {
            let mut label = Label { key: self.string(key), ..Label::default() };
            match value.parse() {
                Ok(number @ 1..) if key == SIZE_KEY => label.number = number,
                _ => label.text = self.string(value),
            }
            sample.labels.push(label);
        }
        self.add(field::SAMPLE, &sample);
    }

    fn location(&mut self, id: FrameId) -> u64 {
        let mut location = Location { id: u64::from(id.0) + 1, ..Location::default() };
        if std::mem::replace(&mut self.is_written[id.index()], true) {
            return location.id;
        }
        let (profile, frame) = (self.profile, self.profile[id]);
        let function = profile[frame.function];
        // pprof can name an address only from its offset in the file, which few sources give.
        let offset = frame.address.filter(|address| {
            address.kind == AddressKind::FileOffset
                && profile[function.name].starts_with("0x")
                && function.library.is_some()
                && address.value < MAPPING_SIZE
        });
        let offset = offset.map(Address::instruction);
        if let Some(library) = function.library {
            *self.libraries.entry(library).or_default() |= offset.is_none();
            location.mapping = u64::from(library.0) + 1;
        }
        match offset {
            Some(offset) => location.address = location.mapping * MAPPING_SIZE + offset,
            None => {
                let line = |id: FrameId| {
                    let (frame, function) = (profile[id], profile[profile[id].function]);
                    // Only a line has a column here, so a frame with no line gives its function's.
                    let is_start = frame.line == 0 && function.column > 0;
                    let (line, column) =
                        if is_start { (function.line, function.column) } else { (frame.line, 0) };
                    let function = self.function(frame.function);
                    Line { function, line: line.into(), column: column.into() }
                };
                location.innermost_first = profile.inline_chain(id).map(line).collect();
            }
        }
        self.add(field::LOCATION, &location);
        location.id
    }

    fn function(&mut self, function: FunctionId) -> u64 {
        let (profile, id) = (self.profile, u64::from(function.0) + 1);
        if self.functions.insert(function) {
            let function = profile[function];
            let [name, file] = [function.name, function.file].map(|id| self.string(&profile[id]));
            // With a symbol that equals the name, pprof would cut the name's brackets out.
            let row = Function { id, name, symbol: 0, file, start_line: function.line.into() };
            self.add(field::FUNCTION, &row);
        }
        id
    }

    fn mappings(&mut self) {
        let profile = self.profile;
        let mut libraries = Vec::from_iter(std::mem::take(&mut self.libraries));
        // The first stands for the program.
        libraries.sort_by_key(|&(id, _)| {
            profile[id].name.starts_with('[') || profile[id].name.contains(".so")
        });
        for (id, has_functions) in libraries {
            let (library, id) = (&profile[id], u64::from(id.0) + 1);
            let path = if library.path.is_empty() { &library.name } else { &library.path };
            let (path, build_id) = (self.string(path), self.string(&library.build_id));
            let (start, limit) = (id * MAPPING_SIZE, (id + 1) * MAPPING_SIZE);
            let mapping =
                Mapping { id, start, limit, file_offset: 0, path, build_id, has_functions };
            self.add(field::MAPPING, &mapping);
        }
    }
}
