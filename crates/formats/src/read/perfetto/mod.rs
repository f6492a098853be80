//! Perfetto's protobuf: a run of packets, each a tag, a length and a message.

mod bundles;
mod clocks;
mod schema;
mod sequence;
mod tracks;

use std::io::{self, BufRead, BufReader, Read};

use flamewatch_profile::Profile;
use hashbrown::HashMap;
use prost::Message;

use self::clocks::{BOOT_TIME, Clocks};
use self::schema::{Packet, text};
use self::sequence::Sequence;
use self::tracks::Tracks;
use crate::build::trace::Trace;
use crate::error::{ImportError, Result};
use crate::input::Budget;
use crate::input::time;
use crate::limits;

const PACKET_TAG: u8 = 0x0a;
const STATE_CLEARED: u32 = 1;

/// There is no magic number, and the tag is a line feed. So the first packets must make sense.
pub(crate) fn recognise(head: &[u8]) -> bool {
    let is_binary = head.iter().any(|&byte| byte < b'\t' || (0x0e..0x1b).contains(&byte));
    let (mut rest, mut packet) = (head, Vec::new());
    for whole in 0..4 {
        match next_packet(&mut rest, &mut packet, 0) {
            Ok(true) if Packet::decode(&packet[..]).is_ok() => {}
            Ok(false) => return is_binary && whole > 0,
            Err(ImportError::CutOff { .. }) => {
                return is_binary && (whole > 0 || packet.len() > 127);
            }
            _ => return false,
        }
    }
    is_binary
}

pub(crate) fn read(input: &mut dyn Read, budget: &Budget) -> Result<Profile> {
    let mut reader = Reader { trace: Trace::new("perfetto"), ..Reader::default() };
    let result = reader.read_packets(input, Some(budget));
    let Reader { mut trace, tracks, .. } = reader;
    tracks.finish(&mut trace);
    trace.finish(result)
}

/// False at the end. `number` counts from 0, and is for errors.
fn next_packet(input: &mut impl BufRead, packet: &mut Vec<u8>, number: u64) -> Result<bool> {
    let place = || format!("in packet {}", number + 1);
    let mut bytes = input.by_ref().bytes();
    match bytes.next().transpose()? {
        None => return Ok(false),
        Some(PACKET_TAG) => {}
        Some(_) => {
            return Err(ImportError::Damaged { place: place(), cause: "it has no tag".into() });
        }
    }
    let mut length = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.next().ok_or_else(|| ImportError::CutOff { place: place() })??;
        length |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    limits::PACKET.check(length)?;
    packet.clear();
    if input.take(length).read_to_end(packet)? < length as usize {
        return Err(ImportError::CutOff { place: place() });
    }
    Ok(true)
}

#[derive(Default)]
struct Reader {
    trace: Trace,
    clocks: Clocks,
    sequences: HashMap<u32, Sequence>,
    tracks: Tracks,
    packets: u64,
}

impl Reader {
    /// There is no `budget` inside a compressed packet, which may hold no other.
    fn read_packets(&mut self, input: &mut dyn Read, budget: Option<&Budget>) -> Result<()> {
        let (mut input, mut bytes) = (BufReader::with_capacity(64 << 10, input), Vec::new());
        while next_packet(&mut input, &mut bytes, self.packets)? {
            self.packets += 1;
            match (Packet::decode(&bytes[..]), budget) {
                (Ok(packet), _)
                    if packet.deflated_packets.is_empty() && packet.zstd_packets.is_empty() =>
                {
                    self.add_packet(packet);
                }
                (Ok(packet), Some(budget)) => self.read_compressed(&packet, budget)?,
                _ => self.skip_packet(),
            }
        }
        Ok(())
    }

    fn read_compressed(&mut self, packet: &Packet, budget: &Budget) -> Result<()> {
        let decoder: io::Result<Box<dyn Read>> = match &packet.deflated_packets[..] {
            [] => zstd::Decoder::new(&packet.zstd_packets[..]).map(|d| Box::new(d) as _),
            deflated => Ok(Box::new(flate2::bufread::ZlibDecoder::new(deflated))),
        };
        if self.read_packets(&mut budget.charging(1, decoder?), None).is_err() {
            self.skip_packet();
        }
        budget.check()
    }

    fn skip_packet(&mut self) {
        let number = self.packets;
        self.trace.builder.warn("damaged_packets", 1, || {
            format!(
                "Packets that could not be decoded were left out. The first is packet {number}."
            )
        });
    }

    fn add_packet(&mut self, packet: Packet) {
        let Self { trace, clocks, tracks, .. } = self;
        let sequence = self.sequences.entry(packet.sequence).or_default();
        if packet.incremental_state_cleared || packet.sequence_flags & STATE_CLEARED != 0 {
            *sequence = Sequence::default();
        }
        if let Some(defaults) = packet.defaults {
            sequence.clock_id = defaults.clock_id;
            sequence.track_uuid = defaults.track_event.map_or(0, |event| event.track_uuid);
        }
        packet.interned_data.inspect(|data| sequence.intern(data));
        let clock = packet.clock_id.or(sequence.clock_id).unwrap_or(BOOT_TIME);
        let mut time = packet.timestamp.and_then(|at| clocks.time(packet.sequence, clock, at));
        packet.clock_snapshot.inspect(|snapshot| clocks.add_snapshot(packet.sequence, snapshot));

        if let Some(track) = packet.track {
            tracks.describe(trace, *track);
        }
        if let Some(process) = packet.process {
            tracks::describe_process(trace, &process);
        }
        if let Some(thread) = packet.thread {
            sequence.thread = Some(tracks::describe_thread(trace, &thread));
            sequence.microseconds = thread.reference_microseconds;
        }
        if let Some(event) = packet.track_event {
            let stepped = event.delta_microseconds.map(|d| sequence.microseconds.saturating_add(d));
            sequence.microseconds = stepped.unwrap_or(sequence.microseconds);
            if let Some(microseconds) = stepped.or(event.absolute_microseconds) {
                time = time::checked(i128::from(microseconds) * 1000);
            }
            match time {
                Some(time) => tracks.add_event(trace, sequence, time, *event),
                None => trace.skip_event(),
            }
        }
        if let Some(bundle) = packet.ftrace_events {
            bundles::add_bundle(trace, &bundle, sequence, |at| clocks.time(0, BOOT_TIME, at));
        }
        packet.process_tree.inspect(|tree| bundles::add_process_tree(trace, tree));
        if let Some(name) = packet.system_info.and_then(|info| info.utsname) {
            let system = [name.system, name.release, name.machine].join(&b' ');
            trace.builder.meta().facts = vec![("System".into(), text(&system).into())];
        }
        let samples = packet.perf_sample.or(packet.streaming_profile).or(packet.heap_profile);
        trace.builder.warn("samples_left_out", samples.is_some().into(), || {
            "Perfetto's own CPU and heap samples were left out. Its `traceconv` tool converts them."
                .into()
        });
    }
}
