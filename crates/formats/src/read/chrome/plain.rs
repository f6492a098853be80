//! Events as another core hands them over. Most have few members, and are then kept in few bytes.

use std::ops::Range;

use flamewatch_profile::{ThreadId, Time};

use super::Event;
use super::record::Record;
use crate::input::{Elements, Scanner};

/// A place in the piece of text that was scanned, which is far shorter than 4 GiB.
type Place = Range<u32>;

pub(super) enum Scanned {
    Plain(Plain),
    /// It must be scanned again, from this place.
    Other(usize),
}

pub(super) struct Plain {
    phase: u8,
    name: Place,
    category: Place,
    pid: Place,
    tid: Place,
    args: Place,
    time: Time,
    duration: Option<Time>,
}

impl Elements for Vec<Scanned> {
    #[inline]
    fn scan(&mut self, scanner: &mut Scanner) -> Option<()> {
        let (mut record, start) = (Record::default(), scanner.offset());
        record.scan(scanner)?;
        self.push(Plain::of(&record, scanner).map_or(Scanned::Other(start), Scanned::Plain));
        Some(())
    }
}

impl Plain {
    #[inline]
    fn of(record: &Record, scanner: &Scanner) -> Option<Self> {
        (!record.has_rare_members && !matches!(record.phase, 0 | b'M')).then_some(())?;
        let Event { phase, name, category, args, time, duration, .. } =
            record.event(ThreadId::default())?;
        let place = |text| scanner.place_of(text).map(|it| it.start as u32..it.end as u32);
        let (name, category, args) = (place(name)?, place(category)?, place(args)?);
        let (pid, tid) = (place(record.pid)?, place(record.tid)?);
        Some(Self { phase, name, category, pid, tid, args, time, duration })
    }

    /// The pid and the tid, as written.
    #[inline]
    pub fn ids<'a>(&self, piece: &'a str) -> [&'a str; 2] {
        [at(piece, &self.pid), at(piece, &self.tid)]
    }

    #[inline]
    pub fn event<'a>(&self, piece: &'a str, thread: ThreadId) -> Event<'a> {
        let [name, category, args] =
            [&self.name, &self.category, &self.args].map(|it| at(piece, it));
        let Self { phase, time, duration, .. } = *self;
        Event { phase, name, category, thread, time, duration, args, ..Event::default() }
    }
}

#[inline]
fn at<'a>(piece: &'a str, place: &Place) -> &'a str {
    &piece[place.start as usize..place.end as usize]
}
