//! An element of `traceEvents`, `samples` or `stackFrames`, as writers spell it.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Event;
use crate::input::Str;
use crate::time;

/// Writers disagree on whether ids and times are numbers or strings, so those stay as text.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Record<'a> {
    #[serde(borrow)]
    pub ph: Option<Str<'a>>,
    pub name: Option<Str<'a>>,
    #[serde(alias = "category")]
    pub cat: Option<Str<'a>>,
    pub pid: Option<&'a RawValue>,
    pub tid: Option<&'a RawValue>,
    pub ts: Option<&'a RawValue>,
    dur: Option<&'a RawValue>,
    pub args: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    id2: Option<ScopedId<'a>>,
    scope: Option<&'a RawValue>,
    bp: Option<&'a RawValue>,
    bind_id: Option<&'a RawValue>,
    flow_in: bool,
    flow_out: bool,
    /// A key of `stackFrames`.
    pub sf: Option<&'a RawValue>,
    pub parent: Option<&'a RawValue>,
    pub weight: Option<f64>,
    /// flamewatch's own export adds these two, for what the format has no place for.
    pub lane: Option<Str<'a>>,
    unit: Option<Str<'a>>,
}

#[derive(Deserialize)]
struct ScopedId<'a> {
    #[serde(borrow)]
    local: Option<&'a RawValue>,
    global: Option<&'a RawValue>,
}

/// A number or a string, without its quotes. Empty if there is none.
pub(super) fn bare(value: Option<&RawValue>) -> &str {
    value.map_or("", |value| value.get().trim_matches('"'))
}

impl Record<'_> {
    pub fn phase(&self) -> u8 {
        match self.ph.as_deref().map(str::as_bytes) {
            Some(&[phase]) => phase,
            _ => 0,
        }
    }

    /// All but its thread.
    pub fn event(&self) -> Option<Event<'_>> {
        let local = self.id2.as_ref().and_then(|id| id.local);
        let global = self.id2.as_ref().and_then(|id| id.global);
        Some(Event {
            phase: self.phase(),
            name: self.name.as_deref().unwrap_or_default(),
            category: self.cat.as_deref().unwrap_or_default(),
            time: time::from_json_microseconds(self.ts?)?,
            duration: self.dur.and_then(time::from_json_microseconds),
            args: self.args.map_or("", RawValue::get),
            id: bare(local.or(global).or(self.id)),
            id_scope: bare(self.scope),
            id_is_local: local.is_some(),
            binds_to_enclosing: bare(self.bp) == "e",
            flow: self.bind_id.map(|id| (bare(Some(id)), self.flow_in, self.flow_out)),
            unit: self.unit.as_deref().unwrap_or_default(),
            ..Event::default()
        })
    }
}
