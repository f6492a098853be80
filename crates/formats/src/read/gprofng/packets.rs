//! An experiment's binary files. Each packet starts with its size and its kind, 16 bits each.
//!
//! ```text
//! frame packet: size, kind, header size u32, id u64, parts…
//! part:         size u32, kind u32, id u64, addresses…, and if linked the id of the callers' part
//! ```

use flamewatch_profile::Time;
use hashbrown::HashMap;

use super::log::Table;
use crate::input::Fields;
use crate::input::time;

/// The collector fills a block at a time, and leaves zeros in what it did not need.
const BLOCK_BYTES: usize = 16384;
const FRAME_PACKET: u16 = 11;
const PART_PACKET: u16 = 17;
const NATIVE_STACK: u32 = 1;
const JAVA_STACK: u32 = 2;
const LINKED: u32 = 1 << 31;
/// Eight times what the collector can record. It also ends a circle of links.
const MAX_DEPTH: usize = 16384;

/// The collector grows its files by whole pages.
pub(super) fn is_cut_off(file: &[u8]) -> bool {
    !file.len().is_multiple_of(4096)
}

fn packets(bytes: &[u8]) -> impl Iterator<Item = (u16, Fields<'_>)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        loop {
            let mut header = Fields(bytes).at(offset);
            let (size, kind) = (usize::from(header.u16()?), header.u16()?);
            if size >= 4 {
                offset += size;
                return Some((kind, Fields(bytes.get(offset - size..offset)?)));
            }
            offset = (offset + 1).next_multiple_of(BLOCK_BYTES);
        }
    })
}

/// A packet of a table.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    table: &'a Table<'a>,
    bytes: Fields<'a>,
}

pub(super) fn rows<'a>(table: &'a Table, bytes: &'a [u8]) -> impl Iterator<Item = Row<'a>> {
    // The higher bits flag Java and OpenMP threads.
    let own = packets(bytes)
        .filter(|&(kind, _)| kind <= 0xff && u64::from(kind & 0x1f) == table.packet_kind);
    own.map(move |(_, bytes)| Row { table, bytes })
}

impl Row<'_> {
    pub fn get(self, field: &str) -> Option<u64> {
        let &(offset, is_wide) = self.table.fields.get(field)?;
        if is_wide {
            self.bytes.at(offset).u64()
        } else {
            self.bytes.at(offset).u32().map(u64::from)
        }
    }

    pub fn time(self) -> Option<Time> {
        time::checked(self.get("TSTAMP")?)
    }
}

/// `data.frameinfo`: the stacks that rows name by id.
#[derive(Default)]
pub(super) struct Stacks<'a> {
    /// The first part of each.
    starts: HashMap<u64, u64>,
    /// Addresses, and the next part.
    parts: HashMap<u64, (&'a [u8], Option<u64>)>,
    pub has_java: bool,
}

impl<'a> Stacks<'a> {
    pub fn parse(bytes: &'a [u8]) -> Self {
        let mut stacks = Self::default();
        for (kind, packet) in packets(bytes) {
            match kind {
                FRAME_PACKET => stacks.add_frame(packet),
                PART_PACKET => stacks.add_part(packet).map(drop),
                _ => None,
            };
        }
        stacks
    }

    /// Leaf first. The collector has already moved each caller's onto its call instruction.
    pub fn addresses(&self, id: u64, is_32_bit: bool) -> Vec<u64> {
        let first = self.starts.get(&id).and_then(|part| self.parts.get(part));
        let parts = std::iter::successors(first, |(_, next)| self.parts.get(&(*next)?));
        let words = parts.flat_map(|(bytes, _)| bytes.chunks_exact(if is_32_bit { 4 } else { 8 }));
        // The marks for a broken stack are small negative numbers in either size.
        let widen = |word: u32| if word > u32::MAX - 4 { word as i32 as u64 } else { word.into() };
        let address = |word| Fields(word).u64().or_else(|| Fields(word).u32().map(widen));
        words.take(MAX_DEPTH).filter_map(address).collect()
    }

    fn add_frame(&mut self, packet: Fields<'a>) -> Option<()> {
        let (mut rest, id) = (packet.at(packet.at(4).u32()? as usize), packet.at(8).u64()?);
        loop {
            let size = rest.at(0).u32()?;
            let part = Fields(rest.bytes(size.into())?);
            match part.at(4).u32()? & !LINKED {
                NATIVE_STACK => {
                    let first = self.add_part(part)?;
                    self.starts.insert(id, first);
                }
                JAVA_STACK => self.has_java = true,
                _ => {}
            }
        }
    }

    /// One without addresses only refers to another. Gives its id.
    fn add_part(&mut self, part: Fields<'a>) -> Option<u64> {
        let (id, mut addresses, mut next) = (part.at(8).u64()?, part.at(16).0, None);
        if part.at(4).u32()? & LINKED != 0
            && let Some((own, link)) = addresses.split_last_chunk()
        {
            (addresses, next) = (own, Some(u64::from_le_bytes(*link)));
        }
        if addresses.len() >= 8 {
            self.parts.insert(id, (addresses, next));
        }
        Some(id)
    }
}
