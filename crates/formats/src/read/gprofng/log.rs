//! `log.xml` and `map.xml`. The collector prints an element to a line and escapes nothing, so a
//! command with `<` or `&` in it would stop an XML parser.

use flamewatch_profile::Time;
use hashbrown::HashMap;

use crate::input::time;

#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    pub name: &'a str,
    rest: &'a str,
}

/// Files are padded with NUL.
pub(super) fn elements(text: &str) -> impl Iterator<Item = Element<'_>> {
    text.split(['\n', '\0']).filter_map(|line| {
        let line = line.trim().strip_prefix('<')?;
        let (name, rest) = line.split_at(line.find([' ', '>'])?);
        Some(Element { name, rest })
    })
}

impl<'a> Element<'a> {
    pub fn get(self, attribute: &str) -> Option<&'a str> {
        let (_, value) = self.rest.split_once(&format!(" {attribute}=\""))?;
        Some(value.split_once('"')?.0)
    }

    pub fn number(self, attribute: &str) -> Option<u64> {
        let text = self.get(attribute)?.trim_start_matches('+');
        text.strip_prefix("0x")
            .map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16))
            .ok()
    }

    /// From the start of the run, except in the element that gives that start.
    pub fn time(self) -> Option<Time> {
        time::from_seconds(self.get("tstamp")?)
    }

    fn text(self) -> Option<&'a str> {
        Some(self.rest.strip_prefix('>')?.rsplit_once("</")?.0)
    }
}

#[derive(Default)]
pub(super) struct Log<'a> {
    pub pid: Option<u64>,
    pub command: &'a str,
    pub host: &'a str,
    pub system: &'a str,
    pub version: &'a str,
    pub is_32_bit: bool,
    /// On the clock of the packets.
    pub start: Time,
    pub unix_seconds: u64,
    pub tables: Vec<Table<'a>>,
    /// Sample points, pauses and the like.
    pub events: Vec<Element<'a>>,
}

/// A file of packets, and their layout.
pub(super) struct Table<'a> {
    pub name: &'a str,
    pub tick_microseconds: u64,
    pub packet_kind: u64,
    /// Each field's offset, and whether it has 64 bits and not 32.
    pub fields: HashMap<&'a str, (usize, bool)>,
}

impl<'a> Log<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut log = Self::default();
        elements(text).for_each(|element| _ = log.add(element));
        log
    }

    fn add(&mut self, element: Element<'a>) -> Option<()> {
        match element.name {
            "collector" => self.version = element.text()?,
            "system" => (self.host, self.system) = (element.get("hostname")?, element.get("os")?),
            "process" => match element.text() {
                Some(command) => self.command = command,
                None => {
                    self.pid = self.pid.or(element.number("pid"));
                    self.is_32_bit |= element.number("wsize") == Some(32);
                }
            },
            "profile" => self.tables.push(Table {
                name: element.get("name")?,
                tick_microseconds: element.number("ptimer").unwrap_or(0),
                packet_kind: 0,
                fields: HashMap::new(),
            }),
            "profpckt" => self.tables.last_mut()?.packet_kind = element.number("kind")?,
            "field" => {
                let offset = usize::try_from(element.number("offset")?).ok()?;
                let place = (offset, element.get("type")?.ends_with("64"));
                self.tables.last_mut()?.fields.insert(element.get("name")?, place);
            }
            "event" if element.get("kind")? == "run" => {
                (self.start, self.unix_seconds) = (element.time()?, element.number("time")?);
            }
            "event" => self.events.push(element),
            _ => {}
        }
        Some(())
    }
}
