//! What one writer's packets share: interned names and defaults.

use flamewatch_profile::ThreadId;
use hashbrown::HashMap;
use serde_json::{Value, json};

use super::callstacks::Callstacks;
use super::profile_schema::{CounterDescriptor, StackSampleDefaults, TaskContext, Timebase};
use super::schema::{
    Annotation, Defaults, Interned, InternedData, NestedValue, SourceLocation, TrackEvent, text,
};
use crate::build::arguments::Arguments;

#[derive(Default)]
pub(super) struct Sequence {
    /// No packet has been lost since the writer last cleared its state.
    pub is_whole: bool,
    pub clock_id: Option<u32>,
    pub track_uuid: u64,
    /// Before there were tracks, a sequence had a thread, and a time that each event advanced.
    pub thread: Option<ThreadId>,
    /// `None` once a step has been lost.
    pub microseconds: Option<i64>,
    pub callstacks: Callstacks,
    pub timebase: Option<Timebase>,
    pub sample_defaults: StackSampleDefaults,
    pub tasks: HashMap<u64, TaskContext>,
    pub counters: HashMap<u64, CounterDescriptor>,
    pub kernel_symbols: Names,
    categories: Names,
    event_names: Names,
    annotation_names: Names,
    annotation_strings: Names,
    source_locations: Names,
}

#[derive(Default)]
pub(super) struct Names(HashMap<u64, String>);

impl Names {
    pub fn get(&self, iid: u64) -> Option<&str> {
        self.0.get(&iid).map(String::as_str)
    }

    pub fn extend(&mut self, entries: &[Interned]) {
        self.extend_with(entries, |bytes| text(bytes).into());
    }

    pub fn extend_with(&mut self, entries: &[Interned], decode: fn(&[u8]) -> String) {
        self.0.extend(entries.iter().map(|entry| (entry.iid, decode(&entry.text))));
    }

    fn or_inline(&self, iid: Option<u64>, inline: &[u8]) -> String {
        iid.and_then(|iid| self.get(iid)).map_or_else(|| text(inline).into(), String::from)
    }
}

impl Sequence {
    pub fn new() -> Self {
        Self { microseconds: Some(0), ..Self::default() }
    }

    pub fn set_defaults(&mut self, defaults: Defaults) {
        self.clock_id = defaults.clock_id;
        self.track_uuid = defaults.track_event.map_or(0, |event| event.track_uuid);
        self.timebase = defaults.perf_sample.and_then(|it| it.timebase);
        self.sample_defaults = defaults.stack_sample.unwrap_or_default();
    }

    pub fn advance(&mut self, microseconds: i64) -> Option<i64> {
        self.microseconds = self.microseconds?.checked_add(microseconds);
        self.microseconds
    }

    pub fn intern(&mut self, data: &InternedData) {
        self.callstacks.intern(data);
        self.tasks.extend(data.tasks.iter().map(|it| (it.iid, it.clone())));
        self.counters.extend(data.counters.iter().map(|it| (it.iid, it.clone())));
        self.categories.extend(&data.categories);
        self.event_names.extend(&data.event_names);
        self.annotation_names.extend(&data.annotation_names);
        self.annotation_strings.extend(&data.annotation_strings);
        self.kernel_symbols.extend(&data.kernel_symbols);
        self.source_locations.0.extend(data.source_locations.iter().map(|l| (l.iid, describe(l))));
    }

    pub fn name(&self, event: &TrackEvent) -> String {
        let iid = event.name_iid.or_else(|| event.legacy.as_ref()?.name_iid);
        self.event_names.or_inline(iid, &event.name)
    }

    pub fn category(&self, event: &TrackEvent) -> String {
        let interned = event.category_iids.iter().filter_map(|&iid| self.categories.get(iid));
        let inline = event.categories.iter().map(|name| text(name));
        interned.map(Into::into).chain(inline).collect::<Vec<_>>().join(",")
    }

    pub fn arguments(&self, event: &TrackEvent) -> String {
        let mut arguments = Arguments::default();
        for (name, value) in event.annotations.iter().map(|annotation| self.member(annotation)) {
            arguments.add(&name, &value);
        }
        let location = |iid: Option<u64>| self.source_locations.get(iid?).map(String::from);
        let source =
            event.source_location.as_ref().map(describe).or(location(event.source_location_iid));
        let posted_from = location(event.task.as_ref().map(|task| task.posted_from_iid));
        for (name, value) in [("source", source), ("posted from", posted_from)] {
            value.inspect(|value| arguments.add(name, value));
        }
        arguments.into_text()
    }

    fn member(&self, annotation: &Annotation) -> (String, Value) {
        let name = self.annotation_names.or_inline(annotation.name_iid, &annotation.name);
        (name, self.value(annotation))
    }

    /// The decoder limits how deep annotations nest.
    fn value(&self, annotation: &Annotation) -> Value {
        match annotation {
            Annotation { flag: Some(flag), .. } => json!(flag),
            Annotation { unsigned: Some(number), .. } => json!(number),
            Annotation { signed: Some(number), .. } => json!(number),
            Annotation { double: Some(number), .. } => json!(number),
            Annotation { pointer: Some(address), .. } => json!(format!("{address:#x}")),
            Annotation { string: Some(string), .. } => json!(text(string)),
            Annotation { string_iid: Some(iid), .. } => json!(self.annotation_strings.get(*iid)),
            Annotation { nested: Some(nested), .. } => nested_value(nested),
            Annotation { json: Some(json), .. } => {
                serde_json::from_slice(json).unwrap_or_else(|_| json!(text(json)))
            }
            Annotation { members, elements, .. } if elements.is_empty() => {
                members.iter().map(|member| self.member(member)).collect()
            }
            Annotation { elements, .. } => elements.iter().map(|e| self.value(e)).collect(),
        }
    }
}

fn nested_value(value: &NestedValue) -> Value {
    match value {
        NestedValue { flag: Some(flag), .. } => json!(flag),
        NestedValue { signed: Some(number), .. } => json!(number),
        NestedValue { double: Some(number), .. } => json!(number),
        NestedValue { string: Some(string), .. } => json!(text(string)),
        NestedValue { keys, values, elements, .. } if elements.is_empty() => {
            keys.iter().map(|key| text(key)).zip(values.iter().map(nested_value)).collect()
        }
        NestedValue { elements, .. } => elements.iter().map(nested_value).collect(),
    }
}

fn describe(location: &SourceLocation) -> String {
    format!("{} ({}:{})", text(&location.function), text(&location.file), location.line)
}
