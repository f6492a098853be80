//! Either Firefox format as it was written. Keys come in any order and tables refer to each other,
//! so all is read before most of it is converted.

use std::sync::Arc;

use flamewatch_profile::{StringId, Strings};
use serde::Deserialize;
use serde_json::Value;

use super::allocations::Heap;
use super::early::Early;
use super::table::Table;
use crate::error::Result;
use crate::input::{Json, Scanner, Str, Text, first_value};
use crate::limits;

/// The bit that says whether a row has a value in a column, from processed versions 71 and 75.
const FRAME_FLAGS: &[(&str, usize)] = &[("address", 2), ("lib", 2), ("category", 4), ("line", 16)];
const FUNCTION_FLAGS: &[(&str, usize)] =
    &[("resource", 4), ("source", 8), ("lineNumber", 16), ("columnNumber", 32)];

/// A processed profile, or one process of a Gecko profile.
#[derive(Default)]
pub(super) struct File {
    pub meta: Arc<Value>,
    /// Sorted by address. `None` until they have been read.
    pub libs: Option<Arc<[Lib]>>,
    pub shared: Tables,
    pub threads: Vec<Thread>,
    pub counters: Vec<Counter>,
    pub paused: Vec<PausedRange>,
    pub processes: Vec<File>,
    /// It was inside a recording of Firefox's old Performance panel.
    pub from_devtools: bool,
}

#[derive(Default)]
pub(super) struct Thread {
    /// The members that are strings, numbers or flags.
    pub about: Value,
    pub libs: Vec<Lib>,
    pub tables: Tables,
    /// Its place among the threads whose tables were passed on early, which leaves it none.
    pub early: Option<usize>,
    pub samples: Table,
    pub markers: Table,
    pub paused: Vec<PausedRange>,
    pub allocations: Vec<(Heap, Table)>,
}

/// Each belongs to a thread in older versions, and is shared in newer ones.
#[derive(Default)]
pub(super) struct Tables {
    pub strings: StringArray,
    pub stacks: Table,
    pub frames: Table,
    pub functions: Table,
    pub resources: Table,
    pub sources: Table,
}

#[derive(Default)]
pub(super) struct StringArray(Strings);

#[derive(Default)]
pub(super) struct Counter {
    pub about: Value,
    pub samples: Table,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Lib {
    pub name: Option<String>,
    pub path: Option<String>,
    pub code_id: Option<String>,
    pub breakpad_id: Option<String>,
    #[serde(deserialize_with = "address")]
    pub start: u64,
    #[serde(deserialize_with = "address")]
    pub end: u64,
    #[serde(deserialize_with = "address")]
    pub offset: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PausedRange {
    pub start_time: Option<f64>,
    pub end_time: Option<f64>,
}

impl File {
    /// After an error, `self` holds the threads that were whole.
    pub fn read(&mut self, json: &mut Json, depth: u8, early: &mut Early) -> Result<()> {
        limits::PROCESS_DEPTH.check(depth)?;
        json.object(|json, key| match key {
            "meta" => json.value().map(|meta| self.meta = Arc::new(meta)),
            "libs" => maybe_quoted(json, |json| json.list()).map(|mut libs: Vec<Lib>| {
                libs.sort_by_key(|lib| lib.start);
                self.libs = Some(libs.into());
            }),
            "shared" => json.object(|json, key| self.shared.read_member(json, key)),
            "pausedRanges" => json.list().map(|paused| self.paused = paused),
            "counters" => json.array(|json| {
                let mut counter = Counter::default();
                counter.read(json, false).map(|()| self.counters.push(counter))
            }),
            "processes" => json.array(|json| self.read_process(json, depth, early)),
            "threads" => json.array(|json| match json.peek()? {
                Some(b'"') => self.read_process(json, depth, early),
                _ => {
                    let mut thread = Thread::read(json)?;
                    early.offer(self, &mut thread)?;
                    self.threads.push(thread);
                    Ok(())
                }
            }),
            "profile" => {
                self.from_devtools = true;
                self.read(json, depth + 1, early)
            }
            _ => json.skip(),
        })
    }

    fn read_process(&mut self, json: &mut Json, depth: u8, early: &mut Early) -> Result<()> {
        let mut process = Self::default();
        let result = maybe_quoted(json, |json| process.read(json, depth + 1, early));
        self.processes.push(process);
        result
    }

    pub fn has_samples(&self) -> bool {
        self.threads.iter().any(|thread| thread.samples["stack"].len() > 0)
            || self.processes.iter().any(Self::has_samples)
    }

    /// Whether any thread arrived, with the tables that name its samples.
    pub fn has_whole_thread(&self) -> bool {
        let has_names = |it: &Tables| {
            let has_functions = it.frames.has("location") || it.functions.has("name");
            it.stacks.has("frame") && has_functions
        };
        let has_strings = |it: &Tables| !it.strings.is_empty();
        let is_whole = |thread: &Thread| {
            let tables = [&thread.tables, &self.shared];
            thread.early.is_some()
                || tables.into_iter().any(has_names) && tables.into_iter().any(has_strings)
        };
        self.threads.iter().any(is_whole) || self.processes.iter().any(Self::has_whole_thread)
    }
}

/// A file that has been through JavaScript may have its addresses as floats.
fn address<'de, D: serde::Deserializer<'de>>(json: D) -> std::result::Result<u64, D::Error> {
    let value = Value::deserialize(json)?;
    Ok(value.as_u64().or(value.as_f64().map(|address| address as u64)).unwrap_or(0))
}

/// The oldest versions put some JSON inside strings.
fn maybe_quoted<T>(json: &mut Json, read: impl FnOnce(&mut Json) -> Result<T>) -> Result<T> {
    if json.peek()? != Some(b'"') {
        return read(json);
    }
    let inner: String = json.value()?;
    read(&mut Json(&mut Text::new(&mut inner.as_bytes())))
}

impl Thread {
    pub fn strings<'a>(&'a self, shared: &'a StringArray) -> &'a StringArray {
        if self.tables.strings.is_empty() { shared } else { &self.tables.strings }
    }

    fn read(json: &mut Json) -> Result<Self> {
        let mut thread = Self::default();
        json.object(|json, key| match key {
            "name" | "processName" | "processType" | "pid" | "tid" | "processStartupTime" => {
                json.value().map(|value| thread.about[key] = value)
            }
            "libs" => json.list().map(|libs| thread.libs = libs),
            "samples" => Table::read(json).map(|table| thread.samples = table),
            "markers" => Table::read(json).map(|table| thread.markers = table),
            "pausedRanges" => json.list().map(|paused| thread.paused = paused),
            "jsAllocations" | "nativeAllocations" => {
                let heap = if key == "jsAllocations" { Heap::JavaScript } else { Heap::Native };
                Table::read(json).map(|table| thread.allocations.push((heap, table)))
            }
            _ => thread.tables.read_member(json, key),
        })?;
        Ok(thread)
    }
}

impl Tables {
    fn read_member(&mut self, json: &mut Json, key: &str) -> Result<()> {
        let table = match key {
            "stringTable" | "stringArray" => return self.strings.read(json),
            "stackTable" => &mut self.stacks,
            "frameTable" => &mut self.frames,
            "funcTable" => &mut self.functions,
            "resourceTable" => &mut self.resources,
            "sources" => &mut self.sources,
            _ => return json.skip(),
        };
        *table = Table::read(json)?;
        match key {
            "frameTable" => table.unpack_flags("inlineDepth", FRAME_FLAGS),
            "funcTable" => table.unpack_flags("isJS", FUNCTION_FLAGS),
            _ => {}
        }
        Ok(())
    }
}

impl StringArray {
    fn read(&mut self, json: &mut Json) -> Result<()> {
        let quick = |this: &mut Self, scanner: &mut Scanner| {
            this.0.push(&scanner.string()?);
            Some(())
        };
        json.long_array(self, quick, Self::read_one)
    }

    fn read_one(&mut self, json: &mut Json) -> Result<()> {
        json.parse(|text| {
            let string = first_value::<Option<Str>>(text)?;
            Ok(string.map(|(s, length)| (self.0.push(&s.unwrap_or_default()), length)))
        })?;
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.count() == 1
    }

    /// Empty if there is no such string.
    pub fn get(&self, index: Option<usize>) -> &str {
        // Row 0 of `Strings` is taken.
        let index = index.filter(|&index| index < self.0.count() - 1);
        index.map_or("", |index| &self.0[StringId::new(index + 1)])
    }
}

impl Counter {
    /// Before Gecko 29 and processed 48, the samples are in a group or a list of one group.
    fn read(&mut self, json: &mut Json, in_group: bool) -> Result<()> {
        json.object(|json, key| match key {
            "samples" => Table::read(json).map(|table| self.samples = table),
            _ if in_group => json.skip(),
            "sample_groups" | "sampleGroups" => match json.peek()? {
                Some(b'[') => json.array(|json| self.read(json, true)),
                _ => self.read(json, true),
            },
            _ => json.value().map(|value| self.about[key] = value),
        })
    }
}
