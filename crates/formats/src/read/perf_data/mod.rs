//! `perf.data`, as a file or in pipe mode.
//!
//! The layout is read here and not by linux-perf-data, which allocates whatever size a file states,
//! and cannot open a recording that was cut off or killed.

mod attribute;
mod deferred;
mod event;
mod feeder;
mod header;
mod records;

use std::io::{BufReader, Read};

use flamewatch_profile::Profile;

use self::event::Event;
use self::feeder::Feeder;
use self::header::Header;
use self::records::{Record, Records};
use crate::build::code_source::CodeSource;
use crate::build::cut_off::keep_if_cut_off;
use crate::error::{ImportError, Result};
use crate::input::{Content, Fields};

const PIPE_HEADER_BYTES: u64 = 16;
const FINISHED_ROUND: u32 = 68;
/// Some writers never end a round. Past this, the older half of what waits is taken to be in order.
const MAX_WAITING_BYTES: usize = 256 << 20;

pub(crate) fn recognise(head: &[u8]) -> bool {
    head.starts_with(b"PERFILE2")
}

pub(crate) fn read(mut content: Content, source: &dyn CodeSource) -> Result<Profile> {
    if Fields(&content.head).at(8).u64() == Some(PIPE_HEADER_BYTES) {
        content.reader.read_exact(&mut [0; PIPE_HEADER_BYTES as usize])?;
        let records = Records::new(content.reader, PIPE_HEADER_BYTES, None, content.budget);
        return assemble(Header::default(), records, source);
    }
    // Build ids follow the samples, and are needed to unwind them.
    let budget = content.budget;
    let mut file = BufReader::new(content.into_file()?);
    let (header, data) = Header::read(&mut file)?;
    // perf writes the size last, so one that was killed leaves 0.
    let end = if data.is_empty() { u64::MAX } else { data.end };
    assemble(header, Records::new(Box::new(file), data.start, Some(end), budget), source)
}

fn assemble(mut header: Header, mut records: Records, source: &dyn CodeSource) -> Result<Profile> {
    let (mut feeder, mut order) = (Feeder::new(source), TimeOrder::default());
    feeder.take_header(&header);
    let ending = loop {
        let record = match records.next() {
            Ok(Some(record)) => record,
            ending => break ending.map(drop),
        };
        let ready = match record {
            Record { kind: FINISHED_ROUND, .. } => order.finish_round(),
            record if record.is_from_perf() => {
                header.take(record)?;
                feeder.take_header(&header);
                continue;
            }
            record => match event::decode(record, &header, order.newest) {
                Some(event) => order.add(event, record.body.0.len()),
                None => {
                    feeder.builder().warn("damaged_records", 1, || {
                        "Records that do not fit their event's layout were left out.".into()
                    });
                    continue;
                }
            },
        };
        order.take(ready).for_each(|event| feeder.apply(event, &header));
    };
    order.take(order.waiting.len()).for_each(|event| feeder.apply(event, &header));
    let has_data = feeder.has_data();
    let cut_off = ImportError::CutOff { place: "after its samples".into() };
    let ending = ending.and(if header.is_cut_off { Err(cut_off) } else { Ok(()) });
    match ending {
        Err(ImportError::Damaged { place, cause }) if has_data => {
            feeder.builder().warn("damaged", 1, || {
                format!("The file is damaged {place}: {cause}. All that comes before was kept.")
            });
        }
        ending => keep_if_cut_off(feeder.builder(), ending, has_data)?,
    }
    if has_data { Ok(feeder.finish(&header)) } else { Err(header.why_no_samples()) }
}

/// perf empties each CPU's buffer in turn, and then marks a round. No later event is older than the
/// newest of the round before.
#[derive(Default)]
struct TimeOrder {
    /// With each one's size in the file.
    waiting: Vec<(Event, usize)>,
    waiting_bytes: usize,
    newest: i64,
    newest_of_last_round: i64,
    /// Since the last sort. Waiting for as many as were left over keeps all sorting near linear.
    added: usize,
}

impl TimeOrder {
    /// Gives how many events are ready, as does [`Self::finish_round`].
    fn add(&mut self, event: Event, bytes: usize) -> usize {
        let bytes = bytes + size_of::<Event>();
        self.newest = self.newest.max(event.time);
        self.waiting.push((event, bytes));
        self.waiting_bytes += bytes;
        self.added += 1;
        if self.waiting_bytes > MAX_WAITING_BYTES { self.waiting.len() / 2 } else { 0 }
    }

    fn finish_round(&mut self) -> usize {
        let settled = std::mem::replace(&mut self.newest_of_last_round, self.newest);
        if self.added * 2 < self.waiting.len() {
            return 0;
        }
        self.added = 0;
        self.waiting.iter().filter(|(event, _)| event.time <= settled).count()
    }

    /// The oldest `count`. Events of the same time keep their order.
    fn take(&mut self, count: usize) -> impl Iterator<Item = Event> {
        if count > 0 {
            self.waiting.sort_by_key(|(event, _)| event.time);
        }
        self.waiting.drain(..count).map(|(event, bytes)| {
            self.waiting_bytes -= bytes;
            event
        })
    }
}
