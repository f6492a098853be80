//! Writes slices and instants as markers.
//!
//! The Firefox Profiler shows only the fields that a schema lists, so each set of argument names
//! gets a schema of its own.

use std::collections::BTreeMap;
use std::io::{self, Write};

use flamewatch_profile::{CategoryPair, FrameId, Lane, Profile, StringId, Thread, Time};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::tables::{Numbered, Tables};
use super::{Table, milliseconds};

const INSTANT: u8 = 0;
const INTERVAL: u8 = 1;
const INTERVAL_START: u8 = 2;

/// Whether its markers nest, and each field's label and format.
type Schema = (bool, Vec<(String, &'static str)>);

pub(super) struct Schemas(Numbered<Schema>);

struct Row {
    start: Time,
    end: Option<Time>,
    phase: u8,
    frame: FrameId,
    args: StringId,
    nests: bool,
}

impl Schemas {
    pub fn new() -> Self {
        let mut schemas = Numbered::default();
        // One schema that nests tells a reader that those which do not say so do not.
        schemas.of((true, Vec::new()));
        Self(schemas)
    }

    pub fn write_markers<'a>(
        &mut self,
        profile: &'a Profile,
        thread: &Thread,
        tables: &mut Tables<'a>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut rows: Vec<Row> = rows(profile, thread).collect();
        rows.sort_by_key(|row| row.start);
        let categories = rows.iter().map(|row| {
            tables.category(profile[row.frame].category.unwrap_or(CategoryPair::Other.into())).0
        });
        let since_start = |time: Time| milliseconds(time.saturating_sub(profile.meta.origin));
        Table::begin(out, rows.len())?
            .column("category", categories)?
            .column(
                "name",
                rows.iter().map(|row| tables.strings.of(profile.frame_name(row.frame))),
            )?
            .column("startTime", rows.iter().map(|row| since_start(row.start)))?
            .column("endTime", rows.iter().map(|row| row.end.map(since_start)))?
            .column("phase", rows.iter().map(|row| row.phase))?
            .column("data", rows.iter().map(|row| self.payload(&profile[row.args], row.nests)))?
            .end()
    }

    /// Its keys are numbered, since the Firefox Profiler gives many names a meaning of its own.
    fn payload(&mut self, args: &str, nests: bool) -> Map<String, Value> {
        // Parsed, a long list would take many times its bytes.
        let args: BTreeMap<String, &RawValue> = serde_json::from_str(args).unwrap_or_default();
        let (mut fields, mut payload) = (Vec::new(), Map::new());
        for (label, raw) in args {
            let text = raw.get();
            let plain = (!text.starts_with(['[', '{'])).then(|| serde_json::from_str(text).ok());
            let (format, value) = match plain.flatten() {
                Some(Value::Number(number)) if number.is_f64() => ("decimal", number.into()),
                Some(value @ Value::Number(_)) => ("integer", value),
                Some(value @ Value::String(_)) => ("string", value),
                _ => ("string", text.into()),
            };
            payload.insert(field_key(fields.len()), value);
            fields.push((label, format));
        }
        payload.insert("type".into(), schema_name(self.0.of((nests, fields))).into());
        payload
    }

    pub fn describe(&self) -> Value {
        let describe = |(index, (nests, fields)): (usize, &Schema)| {
            let fields = fields.iter().enumerate().map(|(index, (label, format))| {
                json!({ "key": field_key(index), "label": label, "format": format })
            });
            json!({
                "name": schema_name(index),
                "display": ["marker-chart", "marker-table"],
                "isStackBased": nests,
                "fields": fields.collect::<Value>(),
            })
        };
        self.0.rows.iter().enumerate().map(describe).collect()
    }
}

fn schema_name(index: usize) -> String {
    format!("Event{index}")
}

fn field_key(index: usize) -> String {
    format!("field{index}")
}

fn rows<'a>(profile: &'a Profile, thread: &'a Thread) -> impl Iterator<Item = Row> + 'a {
    let slices = Lane::ALL.into_iter().flat_map(move |lane| {
        thread.slices(lane).map(move |slice| Row {
            start: slice.start,
            end: (!slice.unfinished).then_some(slice.end),
            phase: if slice.unfinished { INTERVAL_START } else { INTERVAL },
            frame: profile[slice.stack].frame,
            args: slice.args,
            nests: lane != Lane::Async,
        })
    });
    slices.chain(thread.markers.iter().map(|marker| Row {
        start: marker.time,
        end: None,
        phase: INSTANT,
        frame: marker.frame,
        args: marker.args,
        nests: false,
    }))
}
