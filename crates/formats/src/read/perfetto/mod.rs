//! Perfetto's protobuf: a run of packets, each a tag, a length and a message.

mod bundles;
mod callstacks;
mod clocks;
mod heap;
mod profile_schema;
mod samples;
mod schema;
mod sequence;
mod tracks;

use std::io::{self, BufRead, BufReader, Read};

use flamewatch_profile::{Profile, Time};
use hashbrown::HashMap;
use prost::Message;

use self::clocks::{BOOT_TIME, Clocks, MONOTONIC_COARSE};
use self::heap::Heaps;
use self::samples::Samples;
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
const NEEDS_STATE: u32 = 2;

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
    reader.into_trace().finish(result)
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
    samples: Samples,
    heaps: Heaps,
    packets: u64,
    has_overflowed: bool,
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

    fn add_packet(&mut self, mut packet: Packet) {
        self.follow_sequence(&packet);
        let Self { trace, clocks, tracks, .. } = self;
        let sequence = self.sequences.entry(packet.sequence).or_default();
        if let Some(defaults) = packet.defaults.take() {
            sequence.set_defaults(*defaults);
        }
        packet.interned_data.take().inspect(|data| sequence.intern(data));
        let clock = packet.clock_id.or(sequence.clock_id).unwrap_or(BOOT_TIME);
        let time = packet.timestamp.and_then(|at| clocks.time(packet.sequence, clock, at));
        packet.clock_snapshot.take().inspect(|it| clocks.add_snapshot(packet.sequence, it));

        // Descriptions refer to nothing that a loss could have taken.
        if let Some(track) = packet.track.take() {
            return tracks.describe(trace, *track);
        }
        if let Some(process) = &packet.process {
            tracks::describe_process(trace, process);
        }
        if let Some(thread) = &packet.thread {
            sequence.thread = Some(tracks::describe_thread(trace, thread));
            sequence.microseconds = Some(thread.reference_microseconds);
        }
        if packet.sequence_flags & NEEDS_STATE != 0 && !sequence.is_whole {
            sequence.microseconds = None;
            return trace.builder.warn("skipped_events", 1, || {
                "Events were left out, because their names and times were in packets that the \
                 tracer lost. Record with a larger buffer, or with a shorter `clear_period_ms`."
                    .into()
            });
        }
        self.add_content(packet, time);
    }

    /// Takes note of lost packets, and of a writer that starts afresh.
    fn follow_sequence(&mut self, packet: &Packet) {
        let Self { trace, sequences, samples, .. } = self;
        // The service also flags the first packet of every sequence.
        if let Some(sequence) = sequences.get_mut(&packet.sequence).filter(|_| packet.follows_loss)
        {
            (sequence.is_whole, sequence.microseconds) = (false, None);
            self.clocks.forget_steps(packet.sequence);
            self.tracks.end_slices_at_loss(trace, packet.sequence);
            trace.lose_events(1);
        }
        let sequence = sequences.entry(packet.sequence).or_insert_with(Sequence::new);
        if packet.incremental_state_cleared || packet.sequence_flags & STATE_CLEARED != 0 {
            let (callstacks, symbols) = (&mut sequence.callstacks, &mut samples.symbols);
            self.heaps.finish_dumps(trace, packet.sequence, callstacks, symbols);
            *sequence = Sequence::new();
            sequence.is_whole = true;
        }
    }

    fn add_content(&mut self, packet: Packet, mut time: Option<Time>) {
        let Self { trace, clocks, samples, heaps, .. } = self;
        let sequence = self.sequences.entry(packet.sequence).or_default();
        if let Some(event) = packet.track_event {
            let stepped = event.delta_microseconds.map(|step| sequence.advance(step));
            if let Some(microseconds) = stepped.or(event.absolute_microseconds.map(Some)) {
                time = microseconds.and_then(|it| time::checked(i128::from(it) * 1000));
            }
            return match time {
                Some(time) => {
                    self.tracks.add_event(trace, (packet.sequence, sequence), time, *event)
                }
                None => trace.skip_event(),
            };
        }
        if let Some(bundle) = packet.ftrace_events {
            bundles::add_bundle(trace, &bundle, sequence, |at| clocks.time(0, BOOT_TIME, at));
        }
        packet.process_tree.inspect(|tree| bundles::add_process_tree(trace, tree));
        if let Some(name) = packet.system_info.and_then(|info| info.utsname) {
            let system = [name.system, name.release, name.machine].join(&b' ');
            trace.builder.meta().facts = vec![("System".into(), text(&system).into())];
        }
        let mut buffers = packet.statistics.iter().flat_map(|it| &it.buffers);
        self.has_overflowed |= buffers.any(|it| it.chunks_overwritten | it.chunks_discarded != 0);

        packet.perf_sample.inspect(|it| samples.add_perf_sample(trace, sequence, time, it));
        packet.stack_sample.inspect(|it| samples.add_stack_sample(trace, sequence, time, it));
        if let Some(profile) = packet.streaming_profile {
            samples.add_streaming_profile(trace, sequence, clocks, &profile);
        }
        if let Some(module) = packet.module_symbols {
            samples.symbols.add(*module);
        }
        if let Some(profile) = packet.heap_profile {
            sequence.callstacks.intern_own_tables(&profile);
            for dump in profile.dumps {
                let own = dump.timestamp.and_then(|at| clocks.time(0, MONOTONIC_COARSE, at));
                heaps.add_dump(packet.sequence, own.or(time).unwrap_or(0), dump);
            }
            if !profile.is_continued {
                let (callstacks, symbols) = (&mut sequence.callstacks, &mut samples.symbols);
                heaps.finish_dumps(trace, packet.sequence, callstacks, symbols);
            }
        }
    }

    fn into_trace(self) -> Trace {
        let Self { mut trace, mut samples, mut heaps, .. } = self;
        self.tracks.finish(&mut trace);
        let mut sequences = Vec::from_iter(self.sequences);
        sequences.sort_unstable_by_key(|&(id, _)| id);
        for (id, mut sequence) in sequences {
            heaps.finish_dumps(&mut trace, id, &mut sequence.callstacks, &mut samples.symbols);
        }
        heaps.finish(&mut trace);
        samples.finish(&mut trace.builder);
        // What is lost at a buffer's very start or end leaves no gap in any sequence.
        let has_said = trace.builder.warnings().iter().any(|it| it.kind == "lost_events");
        trace.lose_events((self.has_overflowed && !has_said).into());
        trace.builder.meta().wall_clock_offset = self.clocks.wall_clock_offset();
        trace
    }
}
