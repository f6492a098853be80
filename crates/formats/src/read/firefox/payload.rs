//! Turns a marker's payload into arguments that people can read, by the marker's schema.

use flamewatch_profile::{FrameId, Profile, StackId};
use hashbrown::HashMap;
use serde_json::{Map, Value};

use super::file::StringArray;
use crate::build::arguments::Arguments;

pub(super) type Payload = Map<String, Value>;

/// A marker's stack is for telling where it came from, and its leaf end does that.
const MAX_STACK_NAMES: usize = 64;

pub(super) struct Schemas<'a> {
    by_type: HashMap<&'a str, &'a Value>,
    /// Newer files say which markers nest as calls do.
    pub tell_nesting: bool,
}

/// What a payload's indexes refer to.
pub(super) struct Context<'a> {
    pub strings: &'a StringArray,
    pub stacks: &'a [StackId],
}

impl<'a> Schemas<'a> {
    pub fn new(meta: &'a Value) -> Self {
        let all = meta["markerSchema"].as_array().into_iter().flatten();
        let by_type: HashMap<_, _> = all.filter_map(|s| Some((s["name"].as_str()?, s))).collect();
        Self { tell_nesting: by_type.values().any(|s| s["isStackBased"] == true), by_type }
    }

    /// Null if there is none.
    pub fn of(&self, payload: &Payload) -> &'a Value {
        self.by_type.get(text(payload, "type")).copied().unwrap_or(&Value::Null)
    }
}

pub(super) fn text<'a>(payload: &'a Payload, key: &str) -> &'a str {
    payload.get(key).and_then(Value::as_str).unwrap_or_default()
}

impl Context<'_> {
    /// The schema's fields in its order and with its labels, then whatever else the payload has.
    pub fn arguments(&self, profile: &Profile, mut payload: Payload, schema: &Value) -> Arguments {
        let mut arguments = Arguments::default();
        if text(&payload, "type") == "CompositorScreenshot" {
            payload.remove("url");
        }
        for key in ["type", "interval", "startTime", "endTime", "innerWindowID"] {
            if fields(schema).all(|field| field["key"] != key) {
                payload.remove(key);
            }
        }
        let stack = self.take_stack(&mut payload);
        for field in fields(schema) {
            let Some(key) = field["key"].as_str() else { continue };
            if let Some(value) = payload.remove(key).filter(|value| !value.is_null()) {
                let label = field["label"].as_str().unwrap_or(key);
                arguments.add(label, &self.formatted(value, &field["format"]));
            }
        }
        for (key, value) in payload.iter().filter(|(_, value)| !value.is_null()) {
            arguments.add(key, value);
        }
        if let Some(stack) = stack {
            let frames = profile.frames_of(stack).take(MAX_STACK_NAMES);
            arguments.add("Stack", &frames.map(|f| frame_label(profile, f)).collect::<Vec<_>>());
        }
        arguments
    }

    pub fn take_stack(&self, payload: &mut Payload) -> Option<StackId> {
        let (key, index) = match (payload.get("stack"), payload.get("cause")) {
            (Some(Value::Object(thread)), _) => {
                let samples = thread.get("samples")?;
                let column = samples["schema"]["stack"].as_u64()?;
                ("stack", samples["data"][0][column as usize].as_u64())
            }
            (_, Some(Value::Object(cause))) => ("cause", cause.get("stack")?.as_u64()),
            _ => return None,
        };
        payload.remove(key);
        self.stacks.get(index? as usize).copied()
    }

    /// A marker that is named after its type, such as `DOMEvent`, has a better name in its
    /// schema's label: one field, such as `{marker.data.eventType}`.
    pub fn label(&self, payload: &Payload, schema: &Value) -> Option<String> {
        let key =
            schema["chartLabel"].as_str()?.strip_prefix("{marker.data.")?.strip_suffix('}')?;
        let format = fields(schema).find(|field| field["key"] == key).map(|f| &f["format"]);
        match self.formatted(payload.get(key)?.clone(), format.unwrap_or(&Value::Null)) {
            Value::String(label) if !label.is_empty() => Some(label),
            _ => None,
        }
    }

    fn formatted(&self, value: Value, format: &Value) -> Value {
        let (Some(number), Some(format)) = (value.as_f64(), format.as_str()) else { return value };
        Value::String(match format {
            "unique-string" | "flow-id" | "terminating-flow-id" => {
                self.strings.get(value.as_u64().map(|index| index as usize)).into()
            }
            "duration" | "time" | "milliseconds" | "seconds" => duration(number * 1e6),
            "microseconds" => duration(number * 1e3),
            "nanoseconds" => duration(number),
            "bytes" => scaled(number, 1024.0, &["B", "KiB", "MiB", "GiB"]),
            "percentage" => format!("{}%", (number * 1e4).round() / 100.0),
            _ => return value,
        })
    }
}

/// An address says nothing without its library.
fn frame_label(profile: &Profile, frame: FrameId) -> String {
    let (function, name) = (profile[profile[frame].function], profile.frame_name(frame));
    let library = function.library.filter(|_| function.unnamed);
    library.map_or_else(|| name.into(), |library| format!("{}+{name}", profile[library].name))
}

/// They are `data` before processed version 55.
fn fields(schema: &Value) -> impl Iterator<Item = &Value> {
    schema["fields"].as_array().or(schema["data"].as_array()).into_iter().flatten()
}

fn duration(nanoseconds: f64) -> String {
    scaled(nanoseconds, 1000.0, &["ns", "µs", "ms", "s"])
}

fn scaled(mut number: f64, step: f64, mut units: &[&str]) -> String {
    while number.abs() >= step && units.len() > 1 {
        (number, units) = (number / step, &units[1..]);
    }
    format!("{} {}", (number * 1e3).round() / 1e3, units[0])
}
