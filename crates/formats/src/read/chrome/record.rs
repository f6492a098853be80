//! An element of `traceEvents`, `samples` or `stackFrames`, as writers spell it.

use flamewatch_profile::ThreadId;

use super::Event;
use crate::input::time;
use crate::input::{Scanner, Str};

/// Writers disagree on whether ids and times are numbers or strings, so those stay as JSON text.
/// What the record lacks is empty.
#[derive(Default)]
pub(super) struct Record<'a> {
    /// 0 if it is not one letter.
    pub phase: u8,
    pub name: Option<Str<'a>>,
    pub cat: Option<Str<'a>>,
    pub pid: &'a str,
    pub tid: &'a str,
    pub ts: &'a str,
    dur: &'a str,
    pub args: &'a str,
    id: &'a str,
    local_id: &'a str,
    global_id: &'a str,
    scope: &'a str,
    bp: &'a str,
    bind_id: &'a str,
    flow_in: bool,
    flow_out: bool,
    /// A key of `stackFrames`.
    pub sf: &'a str,
    pub parent: &'a str,
    pub weight: Option<f64>,
    /// flamewatch's own export adds these three, for what the format has no place for.
    pub lane: Option<Str<'a>>,
    unit: Option<Str<'a>>,
    unfinished: bool,
    /// It may have one of the members from `id` on.
    pub has_rare_members: bool,
}

/// A number or a string, without its quotes.
pub(super) fn bare(json: &str) -> &str {
    json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(json)
}

impl<'a> Record<'a> {
    /// `None` if the next value is not a whole record.
    #[inline(always)]
    pub fn scan(&mut self, scanner: &mut Scanner<'a>) -> Option<()> {
        scanner.object(
            #[inline(always)]
            |scanner, key| {
                if scanner.null() {
                    return Some(());
                }
                match key {
                    "ph" => {
                        self.phase =
                            if let &[phase] = scanner.string()?.as_bytes() { phase } else { 0 }
                    }
                    "name" => self.name = Some(scanner.string()?),
                    "cat" | "category" => self.cat = Some(scanner.string()?),
                    "pid" => self.pid = scanner.raw()?,
                    "tid" => self.tid = scanner.raw()?,
                    "ts" => self.ts = scanner.raw()?,
                    "dur" => self.dur = scanner.raw()?,
                    "args" => self.args = scanner.raw()?,
                    // Chrome gives nearly every event some of these, which are not used.
                    "tts" | "tdur" | "s" => _ = scanner.raw()?,
                    _ => return self.scan_rarer_member(scanner, key),
                }
                Some(())
            },
        )
    }

    fn scan_rarer_member(&mut self, scanner: &mut Scanner<'a>, key: &str) -> Option<()> {
        self.has_rare_members = true;
        let text = match key {
            "id" => &mut self.id,
            "scope" => &mut self.scope,
            "bp" => &mut self.bp,
            "bind_id" => &mut self.bind_id,
            "sf" => &mut self.sf,
            "parent" => &mut self.parent,
            "id2" => return scanner.object(|scanner, key| self.scan_scoped_id(scanner, key)),
            "flow_in" => return scanner.value().map(|flag| self.flow_in = flag),
            "flow_out" => return scanner.value().map(|flag| self.flow_out = flag),
            "unfinished" => return scanner.raw().map(|flag| self.unfinished = flag == "true"),
            "weight" => return scanner.value().map(|weight| self.weight = weight),
            "lane" => return scanner.string().map(|lane| self.lane = Some(lane)),
            "unit" => return scanner.string().map(|unit| self.unit = Some(unit)),
            _ => &mut "",
        };
        scanner.raw().map(|raw| *text = raw)
    }

    fn scan_scoped_id(&mut self, scanner: &mut Scanner<'a>, key: &str) -> Option<()> {
        match (key, scanner.raw()?) {
            (_, "null") => {}
            ("local", id) => self.local_id = id,
            ("global", id) => self.global_id = id,
            _ => {}
        }
        Some(())
    }

    #[inline(always)]
    pub fn event(&self, thread: ThreadId) -> Option<Event<'_>> {
        let id = [self.local_id, self.global_id].into_iter().find(|id| !id.is_empty());
        let has_flow = !self.bind_id.is_empty();
        Some(Event {
            phase: self.phase,
            name: self.name.as_deref().unwrap_or_default(),
            category: self.cat.as_deref().unwrap_or_default(),
            thread,
            time: time::from_microseconds_text(self.ts)?,
            duration: time::from_microseconds_text(self.dur).filter(|_| !self.unfinished),
            args: self.args,
            id: bare(id.unwrap_or(self.id)),
            id_scope: bare(self.scope),
            id_is_local: !self.local_id.is_empty(),
            binds_to_enclosing: bare(self.bp) == "e",
            flow: has_flow.then(|| (bare(self.bind_id), self.flow_in, self.flow_out)),
            unit: self.unit.as_deref().unwrap_or_default(),
        })
    }
}
