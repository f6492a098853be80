//! speedscope's JSON: shared frames, and profiles that are each sampled or evented, in their own unit.

mod stacks;
mod threads;

use flamewatch_profile::{Builder, Profile, SparseColumn};
use serde::Deserialize;

use self::stacks::Stacks;
use crate::build::cut_off::keep_if_cut_off;
use crate::error::{ImportError, Result};
use crate::input::{Json, Str, Text, first_value};

pub(crate) fn recognise(key: &str, start: &str) -> bool {
    matches!(key, "profiles" | "activeProfileIndex")
        || key == "$schema" && start.contains("speedscope")
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let mut builder = Builder::new("speedscope", false);
    let (mut stacks, mut parts, mut active) = (Stacks::default(), Vec::new(), None);
    let result = Json(text).object(|json, key| match key {
        "shared" => json.object(|json, key| match key {
            "frames" => stacks.read_frames(json, &mut builder),
            _ => json.skip(),
        }),
        "profiles" => json.array(|json| {
            let mut part = Part::default();
            let result = json.object(|json, key| part.read(json, key, &mut stacks, &mut builder));
            parts.push(part);
            result
        }),
        "activeProfileIndex" => json.value().map(|index: Option<f64>| active = index),
        "name" => string(json).map(|name| builder.meta().product = name),
        "exporter" => {
            let fact = Some(string(json)?).filter(|exporter| !exporter.is_empty());
            builder.meta().facts.extend(fact.map(|exporter| ("Written by".into(), exporter)));
            Ok(())
        }
        _ => json.skip(),
    });
    let result = result.and_then(|()| Json(text).end(&mut builder));
    let has_data = parts.iter().any(Part::has_data);
    keep_if_cut_off(&mut builder, result, has_data && stacks.has_frames())?;
    if !has_data {
        return Err(ImportError::NoData { what: "the speedscope file has no samples or events" });
    }
    if !stacks.has_frames() {
        let cause = "it has no `shared.frames`".into();
        return Err(ImportError::Damaged { place: "in its outermost object".into(), cause });
    }
    threads::add(&mut builder, parts, &stacks, active.unwrap_or(0.0) as usize)?;
    Ok(builder.finish())
}

/// One of the file's `profiles`. What its numbers mean may be said after them.
#[derive(Default)]
struct Part {
    name: String,
    unit: Option<Unit>,
    start: f64,
    end: f64,
    /// The numbers that [`Stacks`] gave them.
    samples: Vec<u32>,
    weights: SparseColumn<f64>,
    weight_count: usize,
    events: Vec<Event>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Unit {
    Nanoseconds,
    Microseconds,
    Milliseconds,
    Seconds,
    Bytes,
    #[serde(other)]
    None,
}

#[derive(Clone, Copy, Deserialize)]
struct Event {
    #[serde(rename = "type")]
    edge: Edge,
    at: f64,
    frame: u32,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
enum Edge {
    #[serde(rename = "O")]
    Open,
    #[serde(rename = "C")]
    Close,
}

impl Part {
    fn read(
        &mut self,
        json: &mut Json,
        key: &str,
        stacks: &mut Stacks,
        builder: &mut Builder,
    ) -> Result<()> {
        match key {
            "name" => self.name = string(json)?,
            "unit" => self.unit = json.value()?,
            "startValue" => self.start = json.value::<Option<f64>>()?.unwrap_or(0.0),
            "endValue" => self.end = json.value::<Option<f64>>()?.unwrap_or(0.0),
            "samples" => json.array(|json| {
                stacks.read_list(json, builder).map(|list| self.samples.push(list))
            })?,
            "weights" => json.numbers(|weight| {
                self.weights.push(weight);
                self.weight_count += 1;
            })?,
            "events" => json.array(|json| json.value().map(|event| self.events.push(event)))?,
            _ => json.skip()?,
        }
        Ok(())
    }

    fn has_data(&self) -> bool {
        !self.events.is_empty() || !self.samples.is_empty() && self.weight_count > 0
    }
}

/// `null` is the empty string.
fn string(json: &mut Json) -> Result<String> {
    json.parse(|text| {
        let value = first_value::<Option<Str>>(text)?;
        Ok(value.map(|(value, length)| (value.unwrap_or_default().0.into_owned(), length)))
    })
}
