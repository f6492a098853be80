//! Follows a thread's chain of frames as quickly as can be, and judges nothing.
//!
//! The thread may be running, so the time between the first read and the last must be short. A walk
//! therefore starts by reading, in one call, all the memory that the thread's last walk needed.
//! Neighbouring blocks are one piece of that call, which the kernel copies in nearly one instant.

use flamewatch_symbols::MOST_FRAMES;
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use super::objects::{Objects, TAG_BITS};
use crate::Memory;
use crate::memory::Fields;

const BLOCK: usize = 1024;
/// From 3.11 frames lie in a stack, so the blocks after those in use are often needed next time.
const SPARE_BLOCKS: usize = 2;
/// From 3.12, the `owner` of the frame that each call of the evaluation loop keeps on the C stack.
const ENTRY_OWNER: u8 = 3;

#[derive(Clone, Copy, Debug)]
pub(super) struct RawFrame {
    pub address: u64,
    pub code: u64,
    pub instruction: u64,
    /// It is the first frame of a call of the evaluation loop.
    pub is_first: bool,
    /// Where that call keeps its entry frame, from 3.12.
    pub anchor: Option<u64>,
    /// The piece of memory that it was copied with.
    pub piece: usize,
}

#[derive(Default)]
pub(super) struct Chain {
    /// Outermost first.
    pub frames: Vec<RawFrame>,
    /// It has more frames than any stack may, and the outer ones are left out.
    pub is_cut: bool,
}

/// One thread's walks.
#[derive(Default)]
pub(super) struct Walker {
    /// What the last walk used, in that order.
    pieces: Vec<(u64, usize)>,
}

struct Snapshot<'a> {
    memory: &'a dyn Memory,
    bytes: Vec<u8>,
    /// By address.
    blocks: HashMap<u64, Block>,
    steps: usize,
}

struct Block {
    /// Where in `bytes` it starts, and where its piece does.
    start: usize,
    piece: usize,
    /// The step at which the walk first used it.
    first_use: Option<usize>,
}

impl Walker {
    /// `None` if the chain leads nowhere. It is empty if `state` is no longer that of `pthread`.
    pub fn walk(&mut self, objects: Objects<'_>, (state, pthread): (u64, u64)) -> Option<Chain> {
        let mut snapshot = Snapshot::of(objects.memory, &self.pieces);
        let layout = objects.layout;
        let mut follow = || {
            let mut frame = snapshot.word(state, layout.current_frame).unwrap_or(0);
            if snapshot.word(state, layout.thread_id) != Some(pthread) {
                return Some(Chain::default());
            }
            match layout.minor {
                11 => frame = snapshot.word(frame, 8)?,
                12 => frame = snapshot.word(frame, 0)?,
                _ => {}
            }
            snapshot.chain_from(objects, frame)
        };
        let chain = follow();
        self.pieces = snapshot.used_pieces();
        chain
    }
}

impl<'a> Snapshot<'a> {
    fn of(memory: &'a dyn Memory, pieces: &[(u64, usize)]) -> Self {
        let (bytes, mut blocks, mut piece) = (memory.gather(pieces), HashMap::new(), 0);
        for &(address, len) in pieces {
            let offsets = (0..len).step_by(BLOCK).filter(|at| piece + at + BLOCK <= bytes.len());
            let block = |offset| Block { start: piece + offset, piece, first_use: None };
            blocks.extend(offsets.map(|offset| (address + offset as u64, block(offset))));
            piece += len;
        }
        Self { memory, bytes, blocks, steps: 0 }
    }

    fn used_pieces(self) -> Vec<(u64, usize)> {
        let mut blocks: Vec<_> = self.blocks.into_iter().collect();
        blocks.sort_unstable_by_key(|&(address, _)| address);
        let (mut pieces, mut spares) = (Vec::<(usize, u64, usize)>::new(), 0);
        for (address, Block { first_use, .. }) in blocks {
            spares = if first_use.is_some() { 0 } else { spares + 1 };
            match pieces.last_mut().filter(|(_, start, len)| address - start == *len as u64) {
                Some((step, _, len)) if spares <= SPARE_BLOCKS => {
                    (*step, *len) = (first_use.unwrap_or(*step).min(*step), *len + BLOCK);
                }
                _ => pieces.extend(first_use.map(|step| (step, address, BLOCK))),
            }
        }
        pieces.sort_unstable();
        pieces.into_iter().map(|(_, address, len)| (address, len)).collect()
    }

    fn chain_from(&mut self, objects: Objects<'_>, mut address: u64) -> Option<Chain> {
        let (minor, at) = (objects.layout.minor, objects.layout.frame);
        let (mut chain, mut milestone) = (Chain::default(), 0);
        for step in 1..=MOST_FRAMES {
            if address == 0 {
                break;
            }
            // Comparing with ever rarer milestones finds a loop of any length.
            (address != milestone).then_some(())?;
            milestone = if step.is_power_of_two() { address } else { milestone };
            let entry = if minor < 11 { 1 } else { self.byte(address, at.entry)? };
            if minor < 12 || entry < ENTRY_OWNER {
                chain.frames.push(RawFrame {
                    address,
                    code: self.word(address, at.code)? & !TAG_BITS,
                    instruction: self.word(address, at.instruction)?,
                    is_first: minor < 12 && entry != 0,
                    anchor: None,
                    piece: self.block_of(address)?.piece,
                });
            } else if let Some(first) = chain.frames.last_mut().filter(|last| !last.is_first) {
                (first.is_first, first.anchor) = (true, Some(address));
            }
            address = self.word(address, at.previous)?;
        }
        chain.is_cut = address != 0;
        chain.frames.reverse();
        (chain.is_cut || chain.frames.first().is_none_or(|root| root.is_first)).then_some(chain)
    }

    fn word(&mut self, base: u64, offset: u64) -> Option<u64> {
        let address = base.checked_add(offset).filter(|address| address % 8 == 0)?;
        let start = self.block_of(address)?.start;
        self.bytes.u64_at(start as u64 + address % BLOCK as u64)
    }

    fn byte(&mut self, base: u64, offset: u64) -> Option<u8> {
        Some(self.word(base, offset & !7)?.to_le_bytes()[offset as usize & 7])
    }

    fn block_of(&mut self, address: u64) -> Option<&Block> {
        let address = address - address % BLOCK as u64;
        let block = match self.blocks.entry(address) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let start = self.bytes.len();
                self.bytes.extend(self.memory.array::<BLOCK>(address)?);
                new.insert(Block { start, piece: start, first_use: None })
            }
        };
        self.steps += 1;
        block.first_use.get_or_insert(self.steps);
        Some(block)
    }
}
